"""Rows sorted along a line, with ties merged into weighted points."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from .._numerics.arrays import (
    Array,
    run_lengths,
    run_starts,
    run_sums,
    weighted_quantile,
    weighted_sd,
)
from .._numerics.weights import Weights


@dataclass(frozen=True)
class Points:
    """Distinct positions, each with the total weight and the mean outcomes of its rows."""

    x: Array  # (m,) increasing
    weight: Array  # (m,) positive
    mean: Array  # (n_outcomes, m)
    unit: float = 1.0  # the weight of one effective observation

    @property
    def sizes(self) -> Array:
        """The weights as effective observations, which sum to Kish's sample size."""
        return self.weight if self.unit == 1 else self.weight / self.unit

    def merged(self, first: Array) -> "Points":
        """Each run of points, from each position in ``first``, as one at its centre of mass."""
        weight = run_sums(self.weight, first)
        x, mean = (run_sums(v * self.weight, first) / weight for v in (self.x, self.mean))
        return Points(x, weight, mean, self.unit)

    def sd(self) -> float:
        return weighted_sd(self.x, self.sizes)

    def quantile(self, level: ArrayLike) -> Array:
        return weighted_quantile(self.x, self.sizes, level)


@dataclass(frozen=True)
class SortedRows:
    """Rows of positive weight in the order of their position ``x``."""

    x: Array  # (m,) the distinct positions
    starts: Array  # (m,) each position's first row
    rows: Array  # (n,) the caller's row numbers
    weights: Weights
    y: Array  # (n_outcomes, n)

    @classmethod
    def gather(cls, x: Array, rows: Array, weights: Weights, y: Array) -> "SortedRows":
        """``x`` and ``rows`` are sorted; the other arguments are in the caller's order."""
        starts = run_starts(x)
        distinct = x if len(starts) == len(x) else x[starts]
        small = np.int32 if y.shape[1] < 2**31 else np.intp
        return cls(distinct, starts.astype(small), rows, weights.take(rows), y.take(rows, axis=1))

    @property
    def weight(self) -> Array:
        return self.weights.values

    @cached_property
    def points(self) -> Points:
        unit = self.weights.typical_unit
        if len(self.x) == len(self.rows):
            return Points(self.x, self.weight, self.y, unit)
        weight = self.total(self.weight)
        return Points(self.x, weight, self.total(self.weight * self.y) / weight, unit)

    @cached_property
    def counts(self) -> Array:
        """Observations at each point."""
        return self.total(self.weights.counts)

    def with_outcomes(self, y: Array) -> "SortedRows":
        return replace(self, y=y)

    def total(self, by_row: Array) -> Array:
        """Sums over each point's rows, (..., n) to (..., m)."""
        return run_sums(by_row, self.starts)

    def to_rows(self, by_point: Array) -> Array:
        """Each point's value for each of its rows, (..., m) to (..., n)."""
        if len(self.x) == len(self.rows):
            return by_point
        return np.repeat(by_point, run_lengths(self.starts, len(self.rows)), axis=-1)

    def leaving_with_copies(self) -> Array:
        """``weights.leaving``, except that a point whose rows all have one outcome leaves whole.

        Such rows are copies, or one row with a weight, and would predict each other perfectly.
        """
        if len(self.x) == len(self.rows):
            return self.weight
        rounding = 1e-12 * np.ptp(self.y, axis=1, keepdims=True)  # of a regression's residuals
        differs = (np.abs(self.y - self.to_rows(self.y[:, self.starts])) > rounding).any(axis=0)
        is_pure = self.to_rows(~np.logical_or.reduceat(differs, self.starts))
        return np.where(is_pure, self.to_rows(self.points.weight), self.weights.leaving)
