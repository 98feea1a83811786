"""Threads, workers and warnings, handled so that the process is left as it was found."""

import threading
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from functools import cache
from typing import Any

from joblib import Parallel, delayed
from sklearn import config_context, get_config
from threadpoolctl import ThreadpoolController

from ._numerics.threads import block_threads

_is_muted = ContextVar("skselect_is_muted", default=False)
_taken_threads = ContextVar("skselect_taken_threads", default=1)  # from BLAS


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


@contextmanager
def threads_by_rows() -> Iterator[None]:
    """Take BLAS's threads for blocks of rows: our products are too narrow for it to share out.

    Whatever limits BLAS, as joblib does in its workers, therefore limits us. The limit is
    process-wide, so only the main thread sets it. Threads that set and restored it in overlapping
    turns would leave it at 1.
    """
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    count = min((library.num_threads for library in _blas().lib_controllers), default=1)
    token = _taken_threads.set(count)
    try:
        with _blas().limit(limits=1), block_threads(count):
            yield
    finally:
        _taken_threads.reset(token)


@contextmanager
def threads_for_learner() -> Iterator[None]:
    """Give back to BLAS what :func:`threads_by_rows` took, while a user's learner runs."""
    count = _taken_threads.get()
    with _blas().limit(limits=count) if count > 1 else nullcontext(), block_threads(1):
        yield


def warn(message: str, category: type[Warning], stacklevel: int) -> None:
    """Warn, unless inside :func:`muted`. ``stacklevel`` counts from the caller."""
    if not _is_muted.get():
        warnings.warn(message, category, stacklevel=stacklevel + 1)


def warn_of(diagnostics: Iterable[tuple[str, type[Warning] | None]], stacklevel: int) -> None:
    """Warn of each that has a category; the others are only notes."""
    for message, category in diagnostics:
        if category is not None:
            warn(message, category, stacklevel + 1)


@contextmanager
def muted() -> Iterator[None]:
    """Silence our own warnings in this thread. The warning filters are shared by all threads."""
    token = _is_muted.set(True)
    try:
        yield
    finally:
        _is_muted.reset(token)


def run_tasks(
    function: Callable[..., Any],
    tasks: Iterable[tuple[Any, ...]],
    n_jobs: int | None,
    **options: Any,
) -> Any:
    """``function(*task)`` for each task, under the caller's scikit-learn configuration.

    scikit-learn's own ``Parallel`` also rewrites the warning filters, which threads can garble.
    """
    config = get_config()
    calls = [delayed(_run_configured)(config, function, *task) for task in tasks]
    return Parallel(n_jobs, **options)(calls)


def _run_configured(config: dict[str, Any], function: Callable[..., Any], *args: Any) -> Any:
    with config_context(**config):
        return function(*args)
