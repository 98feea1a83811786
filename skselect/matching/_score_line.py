"""Propensity scores laid out on one line, a stretch for each exact-matching stratum.

With the strata far enough apart, every method that works on sorted positions respects them.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from .._numerics.arrays import Array, run_lengths, run_starts, run_sums, weighted_sd
from .._numerics.weights import Weights
from ..smoothing._kernels import KERNELS
from ..smoothing._points import SortedRows
from ..smoothing._smoother import SmoothingOptions
from ._kd_index import Places

# Log-odds this close are one score. Equal scores reached by different arithmetic differ by
# rounding, which depends on the order of the rows.
TIE = 1e-10


@dataclass(frozen=True)
class ScoreLine:
    """A position is a score plus its stratum's code times ``stride``."""

    on_probability: bool
    low: float  # the least and the greatest training score
    high: float
    stride: float = 0.0  # between strata; 0 if there are none

    @property
    def max_gap(self) -> float:
        """Positions further apart than this belong to different strata."""
        return self.stride / 2 if self.stride else np.inf

    def score(self, log_odds: Array) -> Array:
        return expit(log_odds) if self.on_probability else log_odds

    def place(self, score: Array, strata: Array | None) -> Array:
        """Positions of scores. Those far outside the training range stop short of the next
        stratum, and infinite ones become finite."""
        margin = self.stride / 8 if self.stride else 1e3 * (1 + self.high - self.low)
        score = np.minimum(np.maximum(score, self.low - margin), self.high + margin)
        return score if strata is None else score + strata * self.stride

    def strata(self, x: Array) -> Array:
        if not self.stride:
            return np.zeros(len(x), dtype=np.intp)
        return np.rint((x - (self.low + self.high) / 2) / self.stride).astype(np.intp)

    def scores(self, x: Array) -> Array:
        return x - self.strata(x) * self.stride if self.stride else x

    def tolerance(self, x: Array) -> Array:
        """How far rounding may have moved a position."""
        scale = np.abs(self.scores(x)) if self.on_probability else 1.0
        return 2 * TIE * scale + 1e-15 * np.abs(x)

    def sd(self, *groups: SortedRows) -> float:
        scores = np.concatenate([self.scores(group.x) for group in groups])
        weight = np.concatenate([group.points.weight for group in groups])
        unit = sum(group.weights.squares.sum() for group in groups) / weight.sum()
        return weighted_sd(scores, weight / unit)

    def stratum_totals(self, x: Array, values: Array) -> Array:
        """For each sorted position, the sum of ``values`` over its stratum."""
        starts = run_starts(self.strata(x))
        return np.repeat(run_sums(values, starts), run_lengths(starts, len(x)), axis=-1)


def lay_out(
    log_odds: Array,
    treated: Array,
    strata: Array | None,
    weights: Weights,
    y: Array,
    *,
    on_probability: bool,
    reach: float,
    coordinates: Places | None = None,
) -> tuple[ScoreLine, SortedRows, SortedRows]:
    """The line, then its comparison and its treated rows; those with a weight and a finite score.

    ``reach`` is the longest distance a method will look along the line, beyond a few ranges. With
    ``coordinates``, rows form one point only if those are equal too.
    """
    usable = np.isfinite(log_odds) & (weights.values > 0)
    if usable.all():
        rows = log_odds.argsort()
    else:
        rows = np.flatnonzero(usable)
        rows = rows[log_odds[rows].argsort()]
    x = log_odds[rows]
    starts = run_starts(x, TIE)
    if len(starts) < len(x):
        x = np.repeat(x[starts], run_lengths(starts, len(x)))
    x = expit(x) if on_probability else x

    stride = 0.0
    if strata is not None:
        stride = 2.0 ** np.ceil(np.log2(32 * (x[-1] - x[0]) + 4 * reach + 1))
    line = ScoreLine(on_probability, float(x[0]), float(x[-1]), stride)
    if strata is not None:
        x = line.place(x, strata[rows])
        order = x.argsort()
        x, rows = x[order], rows[order]
    is_treated = treated[rows]
    comparison, participants = (
        SortedRows.gather(x[members], rows[members], weights, y)
        for members in (np.flatnonzero(~is_treated), np.flatnonzero(is_treated))
    )
    if coordinates is not None:
        comparison, participants = (_parted(own, coordinates) for own in (comparison, participants))
    return line, comparison, participants


def _parted(group: SortedRows, coordinates: Places) -> SortedRows:
    """Each point, split into those of its rows that stand at the same place."""
    if len(group.x) == len(group.rows):
        return group
    x, sizes = group.to_rows(group.x), run_lengths(group.starts, len(group.rows))
    tied = np.flatnonzero(np.repeat(sizes > 1, sizes))
    places = coordinates[group.rows[tied]]
    values = np.hstack([places.axes, places.calipers]).round(9)
    # The distance from the centre orders them alike in any units.
    among_tied = np.lexsort([*values.T, np.linalg.norm(places.axes, axis=1).round(6), x[tied]])
    order, is_start = np.arange(len(x)), np.ones(len(x), dtype=bool)
    order[tied] = tied[among_tied]
    is_start[tied[1:]] = np.diff(np.column_stack([x[tied], values])[among_tied], axis=0).any(axis=1)
    starts = np.flatnonzero(is_start)
    return SortedRows(
        x[starts], starts, group.rows[order], group.weights.take(order), group.y[:, order]
    )


def pilot_smoothing(line: ScoreLine, sources: SortedRows) -> tuple[SmoothingOptions, float]:
    """A smoother that needs no search: Silverman's rule of thumb, 2.34 · sd · n^(-1/5)."""
    bandwidth = 2.34 * (line.sd(sources) or 1e-3) * max(sources.weights.effective_size, 1) ** -0.2
    return SmoothingOptions(KERNELS["epanechnikov"], max_gap=line.max_gap), bandwidth
