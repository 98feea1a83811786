"""Matching without replacement that makes the most pairs, at the least total distance.

Targets and sources here are single observations, and each gets one partner at most.
"""

from collections.abc import Callable

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import min_weight_full_bipartite_matching

from .._numerics.arrays import Array, expand_ranges, run_lengths, run_starts
from ._kd_index import Candidates, KDIndex, Places

MAX_CANDIDATES = 30_000_000
_MAX_IN_REACH = 1_000_000_000  # pairs on a line, at a byte each
_NOT_THIS_SOURCE, _NOT_THIS_TARGET, _PAIR = 0, 1, 2
_FIRST_NEIGHBORS = 16
_RESOLUTION = 2.0**30  # distances become whole numbers up to this, so that sums are exact


def assign_on_line(
    targets: Array, sources: Array, strata: Callable[[Array], Array]
) -> tuple[Array, Array]:
    """For sorted positions on a line, by Karp and Li's (1975) method.

    Walk along the line, a step up at each source and down at each target. The points at which the
    walk crosses one level alternate in kind, and an optimum pairs them with each other. So each
    level with an odd number of them leaves out the one that saves the most.
    """
    x = np.append(targets, sources)
    order = x.argsort(kind="stable")
    is_source = order >= len(targets)
    level = np.cumsum(2 * is_source - 1) - is_source
    key = strata(x[order]) * (2 * len(x) + 1) + level
    by_level = key.argsort(kind="stable")
    order, starts = order[by_level], run_starts(key[by_level])
    sizes = run_lengths(starts, len(x))
    is_even = (np.arange(len(x)) - starts.repeat(sizes)) % 2 == 0
    steps = np.diff(x[order], prepend=0.0) * np.where(is_even, -1.0, 1.0)
    steps[starts] = 0.0
    cost = np.where(is_even, np.cumsum(steps), np.inf)  # of leaving a point out, but for a constant
    best = np.flatnonzero(cost == np.minimum.reduceat(cost, starts).repeat(sizes))
    is_kept = np.ones(len(x), dtype=bool)
    is_kept[order[best[best.searchsorted(starts[sizes % 2 == 1])]]] = False
    return np.flatnonzero(is_kept[: len(targets)]), np.flatnonzero(is_kept[len(targets) :])


def assign_within_reach(
    targets: Array, sources: Array, reach: Array, priority: Array
) -> tuple[Array, Array]:
    """For sorted positions on a line, where a pair is at most ``reach`` apart.

    Some optimum has no crossing pairs, so it aligns two sequences. With G(i, j) the most that the
    first i targets gain from the first j sources, and w a pair's worth,

        G(i, j) = max(G(i, j - 1), G(i - 1, j), G(i - 1, j - 1) + w - distance).
    """
    lo, hi = sources.searchsorted(targets - reach), sources.searchsorted(targets + reach, "right")
    _check_size((hi - lo).sum(), _MAX_IN_REACH)
    # One more pair adds at most the line's length to the total distance.
    worth = 2 * (np.ptp(np.append(targets, sources)) or 1.0) * priority
    gain, known, moves = np.zeros(len(sources) + 1), 0, []
    for x, own_worth, start, stop in zip(targets, worth, lo, hi, strict=True):
        gain[known : stop + 1], known = gain[known], stop
        paired = gain[start:stop] + (own_worth - np.abs(sources[start:stop] - x))
        band = gain[start + 1 : stop + 1]
        move = np.where(paired > band, _PAIR, _NOT_THIS_TARGET).astype(np.uint8)
        better = np.maximum(paired, band)
        np.maximum.accumulate(better, out=band)
        move[better < band] = _NOT_THIS_SOURCE
        moves.append(move.tobytes())
    return _trace_back(moves, lo.tolist(), len(sources))


def _trace_back(moves: list[bytes], starts: list[int], n_sources: int) -> tuple[Array, Array]:
    pairs, end = [], n_sources
    for target in reversed(range(len(moves))):
        start = starts[target]
        own = moves[target][: max(end - start, 0)].rstrip(bytes([_NOT_THIS_SOURCE]))
        end = min(end, start + len(own))
        if own and own[-1] == _PAIR:
            end -= 1
            pairs.append((target, end))
    slots, units = np.array(pairs[::-1], dtype=np.intp).reshape(-1, 2).T
    return slots, units


def assign(targets: Places, index: KDIndex, priority: Array) -> tuple[Array, Array]:
    """By scipy's sparse solver, on each target's nearest sources.

    The solution's prices show which targets might gain from a source further off. Those get longer
    lists until none might, so the result is the optimum over all pairs. If not all targets can be
    served, those of higher ``priority`` go first.
    """
    both = np.vstack([targets.axes, index.sources.axes])
    unit = (np.linalg.norm(np.ptp(both, axis=0)) or 1.0) / _RESOLUTION
    unmatched = _RESOLUTION * (len(targets) + 1) * priority
    sizes, reach = np.full(len(targets), _FIRST_NEIGHBORS), np.empty(len(targets))
    pending, edges = np.arange(len(targets)), np.empty((3, 0), dtype=np.int64)
    largest = np.bincount(index.sources.strata).max()
    while True:
        _check_size(edges.shape[1] + np.minimum(sizes[pending], largest).sum(), MAX_CANDIDATES)
        parts = [edges[:, ~np.isin(edges[0], pending)]]
        for size in np.unique(sizes[pending]).tolist():
            own = pending[sizes[pending] == size]
            found = index.query(targets[own], size)
            parts.append(_edges(found, own, unit))
            reach[own] = found.reach / unit
        edges = np.hstack(parts)
        graph = _graph(edges, len(index.sources), unmatched)
        partner = min_weight_full_bipartite_matching(graph)[1]
        pending = np.flatnonzero(_willingness(graph, partner) > reach + 2)
        if not pending.size:
            is_matched = partner < len(index.sources)
            return np.flatnonzero(is_matched), partner[is_matched]
        sizes[pending] *= 4


def _check_size(n_candidates: int, limit: int) -> None:
    if n_candidates > limit:
        raise ValueError(
            f"Optimal matching would need more than {limit:,} candidate pairs, as many "
            "rows compete for the same few. Split the problem with exact, or set optimal=False."
        )


def _edges(found: Candidates, targets: Array, unit: float) -> Array:
    """Target, source and cost. A cost is at least 1, as the solver reads 0 as no edge."""
    return np.array(
        [targets[found.target], found.source, np.rint(found.distance / unit) + 1], np.int64
    )


def _graph(edges: Array, n_sources: int, unmatched: Array) -> sparse.csr_array:
    """Each target also has a stand-in of its own, at the cost of going unmatched."""
    own = np.arange(len(unmatched))
    rows, columns = np.append(edges[0], own), np.append(edges[1], n_sources + own)
    entries = np.append(edges[2], unmatched), (rows.astype(np.int32), columns.astype(np.int32))
    return sparse.csr_array(entries, shape=(len(own), n_sources + len(own)))


def _willingness(graph: sparse.csr_array, partner: Array) -> Array:
    """What each target pays, in cost and price, at the least prices that leave it content.

    A target that would pay more than an unlisted source's distance might prefer that source.
    """
    paid = np.ravel(graph[np.arange(len(partner)), partner])
    prices, changed = np.zeros(graph.shape[1]), np.arange(len(partner))
    while changed.size:
        row, edge = expand_ranges(graph.indptr[changed], graph.indptr[changed + 1])
        before = prices[partner]
        np.maximum.at(prices, graph.indices[edge], (paid + before)[changed[row]] - graph.data[edge])
        changed = np.flatnonzero(prices[partner] > before)
    return paid + prices[partner]
