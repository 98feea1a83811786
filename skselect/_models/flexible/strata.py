"""Weighted means within strata, which give each stratum an intercept of its own."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..._numerics.arrays import Array

_ALL = slice(None)


@dataclass(frozen=True)
class WeightedStrata:
    """The rows' weights and strata. Without ``codes``, all rows are one stratum."""

    weight: Array  # (n_rows,)
    codes: Array | None  # (n_rows,) from 0

    @cached_property
    def totals(self) -> Array:
        """Each stratum's weight; infinite if it has none, so that its means are 0."""
        if self.codes is None:
            return self.weight.sum(keepdims=True)
        totals = np.bincount(self.codes, self.weight)
        return np.where(totals > 0, totals, np.inf)

    def add(self, sums: Array, values: Array, factor: Array, rows: Array | slice = _ALL) -> None:
        """Add factor · ``values``, (k, n_rows), to their strata's ``sums``, (k, n_strata)."""
        if self.codes is None:
            sums[:, 0] += values @ factor
            return
        codes = self.codes[rows]
        for total, own in zip(sums, values, strict=True):
            np.add.at(total, codes, own * factor)

    def to_rows(self, by_stratum: Array, rows: Array | slice = _ALL) -> Array:
        return by_stratum if self.codes is None else by_stratum[..., self.codes[rows]]

    def per_weight(self, values: Array, factor: Array) -> Array:
        """For each row, its stratum's Σ factor · values / Σ weight. ``values`` is (k, n_rows)."""
        sums = np.zeros((len(values), len(self.totals)))
        self.add(sums, values, factor)
        return self.to_rows(sums / self.totals)

    def demeaned(self, values: Array) -> Array:
        return values - self.per_weight(values, self.weight)
