"""Array aliases and small helpers shared by the numerical methods."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array = NDArray[Any]


def row_blocks(n_rows: int, size: int = 16384) -> Iterator[slice]:
    """Consecutive slices of at most ``size`` rows, so that temporaries stay in cache."""
    return (slice(start, min(start + size, n_rows)) for start in range(0, n_rows, size))


def spread_rows(n_rows: int, size: int) -> Array:
    """About ``size`` sorted positions that follow no period the row order might have."""
    if n_rows <= size:
        return np.arange(n_rows)
    steps = np.arange(size)
    jitter = steps**2 * 0.6180339887498949 % 1.0
    return (steps * n_rows // size) + (jitter * (n_rows // size)).astype(np.intp)


def expand_ranges(start: Array, stop: Array) -> tuple[Array, Array]:
    """All members of the ranges ``start[i]:stop[i]``, as (i, member) pairs."""
    length = stop - start
    owner = np.repeat(np.arange(len(start)), length)
    return owner, np.arange(len(owner)) + (stop - np.cumsum(length))[owner]


def range_sums(values: Array, start: Array, stop: Array, weight: Array | None = None) -> Array:
    """Σ weight · values[..., start[i]:stop[i]] for each i. The ranges must come in order.

    Differences of running sums would be quicker, but one outlier would spoil all that follow it.
    """
    span = slice(start.min(initial=values.shape[-1]), stop.max(initial=0))
    terms = values[..., span] if weight is None else values[..., span] * weight[span]
    padded = np.concatenate([terms, np.zeros((*terms.shape[:-1], 1))], axis=-1)
    edges = np.column_stack([start, stop]).ravel() - span.start
    return np.where(stop > start, np.add.reduceat(padded, edges, axis=-1)[..., ::2], 0.0)


def run_starts(values: Array, tolerance: float = 0.0) -> Array:
    """Where each run of equal values begins in a sorted array."""
    is_start = np.ones(len(values), dtype=bool)
    np.greater(values[1:] - values[:-1], tolerance, out=is_start[1:])
    return np.flatnonzero(is_start)


def run_sums(values: Array, starts: Array) -> Array:
    """Sums over runs along the last axis; ``values`` itself if no run is longer than 1."""
    if len(starts) == values.shape[-1]:
        return values
    return np.add.reduceat(values, starts, axis=-1)


def run_lengths(starts: Array, total: int) -> Array:
    return np.concatenate([starts[1:], [total]]) - starts


def weighted_sd(values: Array, weight: Array) -> float:
    """Standard deviation under frequency weights, with the n - 1 divisor."""
    total = weight.sum()
    deviation = values - weight @ values / total
    return float(np.sqrt(weight @ deviation**2 / (total - 1 if total >= 2 else total)))


def weighted_quantile(values: Array, weight: Array, level: ArrayLike) -> Array:
    """``np.quantile`` of sorted values, each repeated ``weight`` times."""
    cumulative = np.cumsum(weight)
    rank = np.asarray(level) * max(cumulative[-1] - 1, 0)
    return value_at_rank(values, cumulative, rank)


def value_at_rank(values: Array, cumulative: Array, rank: Array) -> Array:
    """Interpolate sorted values at a 0-based rank, given their cumulative counts."""
    whole = np.floor(rank)
    below = values.take(cumulative.searchsorted(whole, "right"), mode="clip")
    above = values.take(cumulative.searchsorted(whole + 1, "right"), mode="clip")
    return below + (rank - whole) * (above - below)


def block_diagonal(*blocks: Array) -> Array:
    """As scipy's ``block_diag``, whose checks take a twentieth of a small fit's time."""
    matrix = np.zeros((sum(map(len, blocks)), sum(block.shape[1] for block in blocks)))
    corner = matrix
    for block in blocks:
        height, width = block.shape
        corner[:height, :width] = block
        corner = corner[height:, width:]
    return matrix
