"""The regressors: products of up to three ramps."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ..._numerics.arrays import Array, row_blocks
from ..._numerics.features import Features
from .ramps import Ramps

Term = tuple[int, ...]  # its ramps, in order
_BLOCK_ROWS = 4096


@dataclass(frozen=True)
class Filling:
    """A missing value becomes its column's mean, and a further column marks it."""

    means: Array  # (n_features,)
    marked: Array  # the features that had missing values

    @classmethod
    def learn(cls, values: Array, weight: Array) -> "Filling":
        is_known = np.isfinite(values)
        means = np.where(is_known, values, 0.0) @ weight / np.maximum(is_known @ weight, 1e-300)
        # Rounding must not make a constant column vary.
        least = values.min(axis=1, where=is_known, initial=np.finfo(float).max)
        most = values.max(axis=1, where=is_known, initial=0.0 - np.finfo(float).max)
        means = np.where(least <= most, means.clip(least, most), 0.0)
        return cls(means, np.flatnonzero(~is_known.all(axis=1)))

    def __call__(self, values: Array) -> Array:
        is_known = np.isfinite(values)
        if not self.marked.size and is_known.all():
            return values
        return np.vstack([np.where(is_known, values, self.means[:, None]), ~is_known[self.marked]])

    def names(self, feature_names: Sequence[str]) -> list[str]:
        return [*feature_names, *(f"({feature_names[j]} is missing)" for j in self.marked)]


def renumbered(ramps: Ramps, terms: Sequence[Term]) -> tuple[Ramps, tuple[Term, ...]]:
    """Only the ramps that the terms use, and the terms by those ramps' new positions."""
    used = sorted({ramp for term in terms for ramp in term})
    place = {ramp: i for i, ramp in enumerate(used)}
    return ramps.take(np.array(used, np.intp)), tuple(tuple(place[i] for i in t) for t in terms)


def multiply(ramps: Ramps, terms: Sequence[Term], columns: Array) -> Array:
    """The terms' values, (n_terms, n_rows)."""
    factors, values = ramps.values(columns), np.empty((len(terms), columns.shape[1]))
    for own, (first, *others) in zip(values, terms, strict=True):
        np.multiply(factors[first], factors[others[0]] if others else 1.0, out=own)
        for ramp in others[1:]:
            own *= factors[ramp]
    return values


@dataclass(frozen=True)
class Terms:
    """The terms that the search chose, then each other column's line."""

    filling: Filling
    ramps: Ramps
    terms: tuple[Term, ...]
    n_chosen: int
    limits: dict[int, tuple[float, float]]  # by position, of the products that could go further

    @classmethod
    def learn(
        cls, filling: Filling, ramps: Ramps, chosen: list[Term], others: list[Term], columns: Array
    ) -> "Terms":
        """A product may go beyond the values seen by their range, and no further."""
        ramps, terms = renumbered(ramps, chosen + others)
        largest = np.maximum(ramps.high - ramps.center, ramps.center - ramps.low) / ramps.scale
        limits = {}
        for i, own in enumerate(multiply(ramps, terms[: len(chosen)], columns)):
            low, high = own.min() - np.ptp(own), own.max() + np.ptp(own)
            if len(terms[i]) > 1 and largest[list(terms[i])].prod() > min(-low, high):
                limits[i] = low, high
        return cls(filling, ramps, terms, len(chosen), limits)

    def values(self, features: Array) -> Array:
        """From (n_features, n_rows) to (n_terms, n_rows)."""
        values = multiply(self.ramps, self.terms, self.filling(features))
        for i, (low, high) in self.limits.items():
            values[i].clip(low, high, out=values[i])
        return values

    def blocks(self, features: Features, rows: Array) -> Iterator[tuple[Array, Array]]:
        """A few of ``rows`` at a time, with the terms' values."""
        for block in row_blocks(len(rows), _BLOCK_ROWS):
            yield rows[block], self.values(features.take(rows[block]))

    def chosen_names(self, feature_names: Sequence[str]) -> list[str]:
        columns = self.filling.names(feature_names)
        return [
            " * ".join(self.ramps.name(ramp, columns) for ramp in term)
            for term in self.terms[: self.n_chosen]
        ]
