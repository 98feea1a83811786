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


def whole_pairs(
    direction: MatchingDirection, n_shared: int | None, rng: np.random.Generator
) -> tuple[Array, Array]:
    """A row and one of its matches, without shares: tied rows draw lots.

    ``n_shared`` is the number of neighbours if they are matched with replacement.
    """
    targets, sources = direction.targets, direction.donors.imputer.sources
    row, match = _used_once(direction) if n_shared is None else _drawn(direction, n_shared, rng)
    return _shuffled(targets, rng)[row], _shuffled(sources, rng)[match]


def _used_once(direction: MatchingDirection) -> tuple[Array, Array]:
    """Positions among the sorted rows. A point's matches are dealt out to its rows in turn."""
    matches = direction.matches
    targets = direction.targets
    sources = direction.donors.imputer.sources
    assert isinstance(matches, PairMatches)
    copies = np.rint(matches.amount).astype(np.intp)
    target = direction.supported[matches.target].repeat(copies)
    source = matches.source.repeat(copies)
    served = np.rint(direction.matched * targets.counts).astype(np.intp)
    row = targets.starts[target] + _ranks(target) % served[target]
    return row, sources.starts[source] + _ranks(source)


def _drawn(
    direction: MatchingDirection, size: int, rng: np.random.Generator
) -> tuple[Array, Array]:
    """The same with replacement. Each row takes evenly spaced ones of all that it shares, from a
    random start, so each is as likely as the next and none is taken twice."""
    targets, sources = direction.targets, direction.donors.imputer.sources
    target, source, _ = direction.matches.pairs()
    lengths = run_lengths(sources.starts, len(sources.rows))[source]
    offered = np.bincount(direction.supported[target], lengths, len(targets.x)).astype(np.intp)
    first, count = targets.to_rows(np.cumsum(offered) - offered), targets.to_rows(offered)
    row, turn = expand_ranges(0 * count, np.minimum(count, size))
    spacing = count[row] / np.minimum(count[row], size)
    place = first[row] + ((turn + rng.random(len(count))[row]) * spacing).astype(np.intp)
    ends = np.cumsum(lengths)
    pair = ends.searchsorted(place, "right")
    return row, sources.starts[source[pair]] + place - (ends - lengths)[pair]


def _ranks(points: Array) -> Array:
    """For each entry, how many earlier ones have the same point."""
    order, ranks = points.argsort(kind="stable"), np.empty_like(points)
    ranks[order] = np.arange(len(points)) - points[order].searchsorted(points[order])
    return ranks


def _shuffled(group: SortedRows, rng: np.random.Generator) -> Array:
    """The rows, in a random order within each point."""
    return group.rows[np.lexsort([rng.random(len(group.rows)), group.to_rows(group.starts)])]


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
