"""Which source points each target point is matched to."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._numerics.arrays import Array, expand_ranges, range_sums
from ..smoothing._points import SortedRows


@dataclass(frozen=True)
class Matches(ABC):
    """A target gives each source point a share; its shares sum to 1, or to 0 if it has none."""

    sources: SortedRows
    matched: Array  # (n_targets,) the fraction of each target point that found a match

    @abstractmethod
    def average(self, values: Array) -> Array:
        """Each target's Σ share · values, from (k, n_sources) to (k, n_targets)."""

    @abstractmethod
    def sums(self, values: Array) -> Array:
        """The same with each of its sources counted once."""

    @abstractmethod
    def spread(self, mass: Array, power: int = 1) -> Array:
        """Each source's Σ mass · (share / its weight) ** power, (n_targets,) to (n_sources,)."""

    @abstractmethod
    def n_found(self) -> Array:
        """The observations that each matched observation got, (n_targets,)."""

    @abstractmethod
    def pairs(self) -> tuple[Array, Array, Array]:
        """The target, the source and the share of every pair of points."""

    @abstractmethod
    def n_row_pairs(self, target_rows: Array, source_rows: Array) -> float:
        """How many pairs of rows there are, given the number of rows at each point."""


@dataclass(frozen=True)
class RangeMatches(Matches):
    """Each target takes the points ``lo:hi`` by their weights. Memory does not grow with pairs."""

    lo: Array
    hi: Array

    @cached_property
    def _per_unit(self) -> Array:
        total = range_sums(self.sources.points.weight, self.lo, self.hi)
        return np.divide(1.0, total, out=np.zeros(len(total)), where=total > 0)

    def average(self, values: Array) -> Array:
        return range_sums(values, self.lo, self.hi, self.sources.points.weight) * self._per_unit

    def sums(self, values: Array) -> Array:
        return range_sums(values, self.lo, self.hi)

    def spread(self, mass: Array, power: int = 1) -> Array:
        size, amount = len(self.sources.x) + 1, mass * self._per_unit**power

        def running(values: Array) -> Array:
            steps = np.bincount(self.lo, values, size) - np.bincount(self.hi, values, size)
            return np.cumsum(steps)[:-1]

        # The count is exact, so a point in no range gets 0 and not what rounding left over.
        return np.where(running(amount != 0) > 0, running(amount), 0.0)

    def n_found(self) -> Array:
        return range_sums(self.sources.counts, self.lo, self.hi)

    def pairs(self) -> tuple[Array, Array, Array]:
        target, source = expand_ranges(self.lo, self.hi)
        return target, source, self.sources.points.weight[source] * self._per_unit[target]

    def n_row_pairs(self, target_rows: Array, source_rows: Array) -> float:
        return float(target_rows @ range_sums(source_rows, self.lo, self.hi))


@dataclass(frozen=True)
class PairMatches(Matches):
    """Listed pairs, in each of which the target takes ``amount`` of the source's observations."""

    target: Array
    source: Array
    amount: Array
    demand: Array  # (n_targets,) observations at each target point

    @cached_property
    def _share(self) -> Array:
        taken = self.amount * (self.sources.points.weight / self.sources.counts)[self.source]
        return taken / np.bincount(self.target, taken)[self.target]

    def average(self, values: Array) -> Array:
        return self._by_target(self._share * values[:, self.source])

    def sums(self, values: Array) -> Array:
        return self._by_target(values[:, self.source])

    def _by_target(self, terms: Array) -> Array:
        return np.array([np.bincount(self.target, row, len(self.matched)) for row in terms])

    def spread(self, mass: Array, power: int = 1) -> Array:
        per_unit = self._share / self.sources.points.weight[self.source]
        return np.bincount(self.source, mass[self.target] * per_unit**power, len(self.sources.x))

    def n_found(self) -> Array:
        taken = np.bincount(self.target, self.amount, len(self.matched))
        return taken / np.where(self.matched > 0, self.demand * self.matched, 1.0)

    def pairs(self) -> tuple[Array, Array, Array]:
        return self.target, self.source, self._share

    def n_row_pairs(self, target_rows: Array, source_rows: Array) -> float:
        return float(target_rows[self.target] @ source_rows[self.source])
