"""From matches between points of equal rows to pairs of rows."""

import numpy as np

from .._numerics.arrays import Array, expand_ranges, run_lengths
from ..smoothing._points import SortedRows
from ._matches import PairMatches
from ._matching import Matching, MatchingDirection

MAX_PAIRS = 50_000_000


def weighted_pairs(matched: Matching) -> tuple[Array, Array, Array]:
    """Every row, each of its matches, and their pair's weight; tied rows share their matches."""
    parts = [
        _row_pairs(direction, scale * matched.n_matched)
        for direction, scale in zip(matched.directions, matched.scales, strict=True)
    ]
    rows, matches, weights = (np.concatenate(part) for part in zip(*parts, strict=True))
    order = np.lexsort([matches, rows])
    return rows[order], matches[order], weights[order]


def whole_pairs(direction: MatchingDirection, rng: np.random.Generator) -> tuple[Array, Array]:
    """A row and its match, for unweighted matching without replacement. Tied rows draw lots."""
    matches, targets, sources = (
        direction.matches,
        direction.targets,
        direction.donors.imputer.sources,
    )
    assert isinstance(matches, PairMatches)
    copies = np.rint(matches.amount).astype(np.intp)
    target, source = (
        direction.supported[matches.target].repeat(copies),
        matches.source.repeat(copies),
    )
    served = np.rint(direction.matched * targets.counts).astype(np.intp)
    row = targets.starts[target] + _ranks(target) % served[target]
    match = sources.starts[source] + _ranks(source)
    return _shuffled(targets, rng)[row], _shuffled(sources, rng)[match]


def _ranks(points: Array) -> Array:
    """For each entry, how many earlier ones have the same point."""
    order, ranks = points.argsort(kind="stable"), np.empty_like(points)
    ranks[order] = np.arange(len(points)) - points[order].searchsorted(points[order])
    return ranks


def _shuffled(group: SortedRows, rng: np.random.Generator) -> Array:
    """The rows, in a random order within each point."""
    return group.rows[np.lexsort([rng.random(len(group.rows)), group.to_rows(group.x)])]


def _row_pairs(direction: MatchingDirection, scale: float) -> tuple[Array, Array, Array]:
    """Each pair of points as all pairs of their rows: the row, its match and their weight."""
    targets, sources = direction.targets, direction.donors.imputer.sources
    target_rows = run_lengths(targets.starts, len(targets.rows))
    source_rows = run_lengths(sources.starts, len(sources.rows))
    n_pairs = direction.matches.n_row_pairs(target_rows[direction.supported], source_rows)
    if n_pairs > MAX_PAIRS:
        raise ValueError(
            f"The matches make {n_pairs:,.0f} pairs, more than the limit of {MAX_PAIRS:,}. Use "
            "weights_ instead."
        )
    target, source, share = direction.matches.pairs()
    target = direction.supported[target]
    pair, step = expand_ranges(np.zeros_like(target), target_rows[target] * source_rows[source])
    row, match = np.divmod(step, source_rows[source][pair])
    row, match = row + targets.starts[target][pair], match + sources.starts[source][pair]
    per_unit = scale * direction.share[target] * share / sources.points.weight[source]
    weight = per_unit[pair] * targets.weight[row] * sources.weight[match]
    return targets.rows[row], sources.rows[match], weight
