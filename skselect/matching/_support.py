"""The region of scores where treated and comparison rows are both found."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._numerics.arrays import Array, run_lengths, run_starts
from ..smoothing._density import Density
from ..smoothing._points import Points
from ._score_line import ScoreLine


@dataclass(frozen=True)
class Support:
    """Closed intervals of positions. A density support may reach a little beyond its intervals,
    which end at training scores, so the densities decide there."""

    line: ScoreLine
    starts: Array
    ends: Array
    densities: tuple[Density, ...] = ()
    threshold: float = 0.0

    def locate(self, x: Array) -> tuple[Array, Array]:
        """Whether each position is supported, and the nearest one that is (NaN if its stratum
        has none)."""
        inside = self.in_intervals(x)
        if inside.all():
            return inside, x
        others = np.flatnonzero(~inside)
        if self.densities:
            passes = [density(x[others])[0] >= self.threshold for density in self.densities]
            inside[others] = passes[0] & passes[1]
            others = others[~inside[others]]
        after, outside = self.starts.searchsorted(x[others]), x[others]
        above, below = self.starts.take(after, mode="clip"), self.ends.take(after - 1, mode="clip")
        edge = np.where(np.abs(above - outside) < np.abs(below - outside), above, below)
        nearest = x.copy()
        nearest[others] = np.where(np.abs(edge - outside) < self.line.max_gap, edge, np.nan)
        return inside, nearest

    def in_any_stratum(self, score: Array) -> Array:
        """Whether each score is supported somewhere."""
        if not self.line.stride:
            return self.locate(score)[0]
        starts, ends = (np.sort(self.line.scores(own)) for own in (self.starts, self.ends))
        return starts.searchsorted(score, "right") > ends.searchsorted(score)

    def in_intervals(self, x: Array) -> Array:
        starts, ends = self._padded
        return starts.searchsorted(x, "right") > ends.searchsorted(x)

    def covers(self, x: Array) -> Array:
        """``in_intervals`` for sorted positions, by looking the intervals up among them."""
        starts, ends = self._padded
        edges = np.column_stack([x.searchsorted(starts), x.searchsorted(ends, "right")]).ravel()
        lengths = np.diff(np.maximum.accumulate(edges), prepend=0, append=len(x))
        return np.repeat(np.arange(len(lengths)) % 2 == 1, lengths)

    @cached_property
    def _padded(self) -> tuple[Array, Array]:
        tolerance = self.line.tolerance
        return self.starts - tolerance(self.starts) / 4, self.ends + tolerance(self.ends) / 4


def _stratum_ranges(line: ScoreLine, group: Points) -> tuple[Array, Array, Array]:
    strata = line.strata(group.x)
    first = run_starts(strata)
    return strata[first], group.x[first], group.x[first + run_lengths(first, len(strata)) - 1]


def interval_support(
    line: ScoreLine, groups: tuple[Points, Points], bounds: tuple[float, float] | None
) -> Support:
    """Fixed ``bounds`` on the score, or else the overlap of the groups' ranges, in each stratum
    that holds both groups."""
    (strata0, low0, high0), (strata1, low1, high1) = (_stratum_ranges(line, g) for g in groups)
    shared, in0, in1 = np.intersect1d(strata0, strata1, assume_unique=True, return_indices=True)
    if bounds is None:
        starts, ends = np.maximum(low0[in0], low1[in1]), np.minimum(high0[in0], high1[in1])
    else:
        starts, ends = (line.place(np.full(len(shared), bound), shared) for bound in bounds)
    return Support(line, starts[starts <= ends], ends[starts <= ends])
