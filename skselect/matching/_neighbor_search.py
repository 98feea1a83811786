"""Nearest neighbours along a line. Tied points always share a match equally."""

import numpy as np

from .._numerics.arrays import Array
from ..smoothing._points import SortedRows


def nearest_ranges(
    sources: SortedRows, targets: Array, n_neighbors: int, radius: float, tolerance: Array
) -> tuple[Array, Array]:
    """For each target, the least range of points that holds ``n_neighbors`` observations."""
    x, counts = sources.x, sources.counts
    lo = x.searchsorted(targets)
    hi, held = lo.copy(), np.zeros(len(targets))
    active: slice | Array = slice(None)
    for _ in range(n_neighbors):
        left, right, place = lo[active], hi[active], targets[active]
        below = np.where(left > 0, place - x[left - 1], np.inf)
        above = np.where(right < len(x), x.take(right, mode="clip") - place, np.inf)
        limit = np.minimum(np.minimum(below, above), min(radius, 1e300)) + tolerance[active]
        go_left, go_right = below <= limit, above <= limit
        held[active] += go_left * counts[left - 1] + go_right * counts.take(right, mode="clip")
        lo[active], hi[active] = left - go_left, right + go_right
        unfinished = (held[active] < n_neighbors) & (go_left | go_right)
        active = np.flatnonzero(unfinished) if isinstance(active, slice) else active[unfinished]
        if active.size == 0:
            break
    return lo, hi
