"""The support where both groups' densities pass a threshold."""

from dataclasses import dataclass, replace

import numpy as np

from .._numerics.arrays import (
    Array,
    run_lengths,
    run_starts,
    run_sums,
    value_at_rank,
    weighted_quantile,
    weighted_sd,
)
from ..smoothing._density import Density
from ..smoothing._points import Points, SortedRows
from ._score_line import ScoreLine
from ._support import Support

_CELLS_PER_BANDWIDTH = 16  # a density then bends by at most 0.4% of its peak within a cell
_HOLE_ROWS = 10  # chance leaves a gap empty of this many expected rows once in 20,000
_SCREENED_POINTS = 4000  # with fewer, evaluating the densities everywhere is quicker


def _half_width(line: ScoreLine, group: Points) -> float:
    """Silverman's rule for the biweight: 2.78 · min(sd, IQR / 1.349) · n^(-1/5), n by stratum."""
    scores, weight, n_strata = group.x, group.sizes, 1
    if line.stride:
        n_strata = len(run_starts(line.strata(scores)))
        order = line.scores(scores).argsort()
        scores, weight = line.scores(scores)[order], weight[order]
    if scores[-1] - scores[0] <= line.tolerance(group.x[-1:])[0]:
        return 0.0
    spread = weighted_sd(scores, weight)
    lower, upper = weighted_quantile(scores, weight, [0.25, 0.75])
    if upper - lower > 1e-9 * spread or (upper > lower and not line.stride):
        spread = min(spread, (upper - lower) / 1.349)
    return 2.78 * spread * max(weight.sum() / n_strata, 1) ** -0.2


def _density(line: ScoreLine, rows: SortedRows, width: float, is_donor: bool) -> Density:
    """A wide kernel spills across a gap in the scores. Where it puts many rows into a gap
    longer than itself, which has none to match to, the estimate is set to 0."""
    x, points = rows.x, rows.points
    weight, total = points.weight, points.weight.sum()
    if line.stride:
        weight, total = weight / line.stratum_totals(x, weight), 1.0
    density = Density(x, weight, total, width, np.empty(0))
    steps = np.diff(x)
    before = np.flatnonzero((steps > width) & (steps < line.max_gap) & is_donor)
    if before.size == 0:
        return density
    inward = np.array([0.1, 0.3, 0.5, 0.7, 0.9]) * np.minimum(steps[before, None] / 2, width)
    probes = np.hstack([x[before, None] + inward, x[before + 1, None] - inward])
    spilled = density(probes.ravel())[0].reshape(probes.shape).sum(axis=1) * 2 * inward[:, 0]
    spilled *= line.stratum_totals(x, points.sizes)[before] if line.stride else points.sizes.sum()
    low, high = x[before[spilled > _HOLE_ROWS]], x[before[spilled > _HOLE_ROWS] + 1]
    if low.size == 0:
        return density
    holes = np.column_stack([low + line.tolerance(low), high - line.tolerance(high)]).ravel()
    return replace(density, holes=holes)


def density_support(
    line: ScoreLine, rows: tuple[SortedRows, SortedRows], trim: float, donors: list[int]
) -> Support:
    """Heckman, Ichimura and Todd's rule: where both densities pass their ``trim`` quantile."""
    groups = rows[0].points, rows[1].points
    widths = [_half_width(line, group) for group in groups]
    widths = [width or max(widths) or 1e-6 for width in widths]  # a constant score has no spread
    densities = tuple(_density(line, rows[i], widths[i], i in donors) for i in (0, 1))
    cell = min(widths) / _CELLS_PER_BANDWIDTH
    comparison, treated = groups
    is_small = len(comparison.x) + len(treated.x) <= _SCREENED_POINTS

    # Only low densities matter, to the quantile and to the verdict; the rest are not computed.
    computed = [np.arange(len(group.x)) for group in groups] if is_small else []
    if not is_small:
        cells = [_bound_by_cell(densities, group.x, cell) for group in groups]
        ceiling = _threshold_ceiling(cells[1], treated.sizes, trim)
        computed = [bounds.below(ceiling) for bounds in cells]
    values = [
        np.array([density(group.x[where])[0] for density in densities])
        for group, where in zip(groups, computed, strict=True)
    ]

    positive, weight = values[1].min(axis=0) > 0, treated.sizes[computed[1]]
    total = treated.sizes.sum() - weight[~positive].sum()
    threshold = 1e-300
    if positive.any():
        pooled, pooled_weight = values[1][:, positive].ravel(), np.tile(weight[positive], 2)
        order = pooled.argsort()
        rank = np.array(trim * max(2 * total - 1, 0))
        quantile = value_at_rank(pooled[order], np.cumsum(pooled_weight[order]), rank)
        threshold = max(float(quantile) * (1 - 1e-9), threshold)

    passes = [np.ones(len(group.x), dtype=bool) for group in groups]
    for verdict, where, value in zip(passes, computed, values, strict=True):
        verdict[where] = value.min(axis=0) >= threshold
    fresh = tuple(map(replace, densities))  # without their tables
    return Support(line, *_intervals(groups, passes, cell), fresh, threshold)


@dataclass(frozen=True)
class _CellBounds:
    """Bounds on both densities over short runs of points."""

    starts: Array
    n_points: int
    lower: Array  # (2, n_cells), a row for each density
    upper: Array

    def below(self, ceiling: float) -> Array:
        """The points at which a density may be no higher than ``ceiling``."""
        lengths = run_lengths(self.starts, self.n_points)
        return np.flatnonzero(np.repeat(self.lower.min(axis=0) <= ceiling, lengths))


def _bound_by_cell(densities: tuple[Density, ...], x: Array, width: float) -> _CellBounds:
    """Bounds from each cell's end points and the largest curvature a biweight allows, 7.5."""
    starts = run_starts(np.floor((x - x[0]) / width))
    ends = np.array([x[starts], x[np.append(starts[1:], len(x)) - 1]])
    lower, upper = np.empty((2, 2, len(starts)))
    for i, density in enumerate(densities):
        value, mass = (part.reshape(-1, 2).T for part in density(ends.T.ravel()))
        slack = (ends[1] - ends[0]) ** 2 / 8 * 7.5 * mass.sum(axis=0) / density.bandwidth**3
        lower[i], upper[i] = value.min(axis=0) - slack, value.max(axis=0) + slack
    return _CellBounds(starts, len(x), lower, upper)


def _threshold_ceiling(cells: _CellBounds, weight: Array, trim: float) -> float:
    """An upper bound on the densities' ``trim`` quantile."""
    positive = cells.lower.min(axis=0) > 0
    upper = cells.upper[:, positive].ravel()
    order = upper.argsort()
    cumulative = np.cumsum(np.tile(run_sums(weight, cells.starts)[positive], 2)[order])
    return np.append(upper[order], np.inf)[cumulative.searchsorted(2 * trim * weight.sum() + 2)]


def _intervals(
    groups: tuple[Points, Points], passes: list[Array], max_step: float
) -> tuple[Array, Array]:
    """Runs of supported points with no unsupported point, and no long step, between them."""
    failed = np.sort(np.concatenate([g.x[~ok] for g, ok in zip(groups, passes, strict=True)]))
    x = np.concatenate([g.x[ok] for g, ok in zip(groups, passes, strict=True)])
    x.sort(kind="stable")  # merges the two sorted halves in linear time
    is_start = np.ones(len(x) + 1, dtype=bool)
    is_start[1:-1] = x[1:] - x[:-1] > max_step
    is_start[x.searchsorted(failed)] = True
    return x[is_start[:-1]], x[is_start[1:]]
