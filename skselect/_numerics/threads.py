"""Blocks of rows, shared out among threads.

The blocks, and the order in which their results are added, do not depend on the number of
threads. So neither does any digit of a result.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

import numpy as np

T = TypeVar("T")

_MOST_THREADS = 4  # between numpy's calls they take turns in the interpreter
_LEAST_BLOCKS = 4  # to repay handing them over

_pool: ContextVar[ThreadPoolExecutor | None] = ContextVar("skselect_pool", default=None)


@contextmanager
def block_threads(count: int) -> Iterator[None]:
    """Let passes that begin in this thread use up to ``count`` threads, which start on demand."""
    with ThreadPoolExecutor(min(count, _MOST_THREADS)) as pool:
        token = _pool.set(pool if count > 1 else None)
        try:
            yield
        finally:
            _pool.reset(token)


def map_blocks(function: Callable[[slice], T], blocks: Iterable[slice]) -> Iterator[T]:
    """``function`` of each block, in order."""
    blocks, pool = list(blocks), _pool.get()
    if pool is None or len(blocks) < _LEAST_BLOCKS:
        return map(function, blocks)
    errors = np.geterr()  # each thread has its own

    def run(block: slice) -> T:
        with np.errstate(**errors):
            return function(block)

    return pool.map(run, blocks)


def each_block(function: Callable[[slice], object], blocks: Iterable[slice]) -> None:
    """For a function that writes to its own block of some result."""
    for _ in map_blocks(function, blocks):
        pass


def sum_blocks(function: Callable[[slice], Sequence[Any]], blocks: Iterable[slice]) -> list[Any]:
    """Each of the values that ``function`` returns, summed over at least one block."""
    parts = map_blocks(function, blocks)
    totals = list(next(parts))
    for part in parts:
        totals = [total + own for total, own in zip(totals, part, strict=True)]
    return totals
