"""What each row counts for, and which rows are independent of each other."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np

from .arrays import Array


@dataclass(frozen=True)
class Clusters:
    """Groups of rows whose errors may be correlated."""

    codes: Array  # (n_rows,) each row's cluster, from 0
    counts: Array  # (n_codes,) how often each is in the sample: 0 or 1, or more in a resample

    @property
    def size(self) -> int:
        return int(self.counts.sum())


@dataclass(frozen=True)
class Weights:
    """A row stands for ``values / unit`` observations, each of weight ``unit``.

    Without weights, and with frequencies, ``unit`` is 1. A sampling weight belongs to a single
    observation, so ``unit`` is that weight, and ``values`` is a multiple of it only in a resample.
    """

    values: Array  # (n_rows,) what each row counts for in a sum
    kind: Literal["none", "sampling", "frequency"] = "none"
    unit: Array | float = 1.0
    clusters: Clusters | None = None
    is_resample: bool = False

    @classmethod
    def sampling(cls, values: Array) -> "Weights":
        """Only the ratios of sampling weights have meaning, so they are held at a mean of 1."""
        relative = values / values.max()
        relative *= np.count_nonzero(relative) / relative.sum()
        return cls(relative, "sampling", np.where(relative > 0, relative, 1.0))

    def clustered(self, codes: Array) -> "Weights":
        return replace(self, clusters=Clusters(codes, 1.0 * (np.bincount(codes, self.values) > 0)))

    def take(self, rows: Array) -> "Weights":
        """The weights of some rows, given by position."""
        if self.kind == "none" and not self.is_resample:
            values = np.broadcast_to(1.0, len(rows))  # one number serves all rows
        else:
            values = self.values[rows]
        unit = self.unit[rows] if isinstance(self.unit, np.ndarray) else self.unit
        clusters = self.clusters and replace(self.clusters, codes=self.clusters.codes[rows])
        return Weights(values, self.kind, unit, clusters, self.is_resample)

    def masked(self, mask: Array) -> "Weights":
        """The same rows, with no weight outside the mask."""
        return replace(self, values=self.values * mask)

    @property
    def used_rows(self) -> Array | None:
        """Positions of the rows that count; None if all do."""
        return None if self.values.all() else np.flatnonzero(self.values)

    @property
    def counts(self) -> Array:
        """The number of observations in each row."""
        return self.values / self.unit if self.kind == "sampling" else self.values

    @property
    def squares(self) -> Array:
        """Each row's sum of its observations' squared weights, which multiplies its variance."""
        return self.values * self.unit if self.kind == "sampling" else self.values

    @property
    def leaving(self) -> Array:
        """The weight that leaves when one of a row's observations is held out.

        A resample's copies of a row leave together, or they would predict each other.
        """
        is_divisible = self.kind == "frequency" and not self.is_resample
        return np.minimum(self.values, 1.0) if is_divisible else self.values

    @cached_property
    def typical_unit(self) -> float:
        """Σ w² / Σ w over the observations: the weight that one effective observation has."""
        return float(self.squares.sum() / self.values.sum()) if self.kind == "sampling" else 1.0

    @property
    def effective_size(self) -> float:
        """Kish's (Σ w)² / Σ w² over the observations."""
        return float(self.values.sum()) / self.typical_unit

    @property
    def need_sandwich(self) -> bool:
        """Whether a model's own, classical covariance would be wrong."""
        return self.kind == "sampling" or self.clusters is not None

    @property
    def degrees_of_freedom(self) -> float:
        """Of t tests: one less than the clusters, or else infinite."""
        return np.inf if self.clusters is None else self.clusters.size - 1

    def resample(self, rng: np.random.Generator) -> "Weights":
        """Draw clusters, or else observations, with replacement."""
        if self.clusters is not None:
            clusters = replace(self.clusters, counts=_draw(self.clusters.counts > 0, rng))
            values = self.values * clusters.counts[clusters.codes]
            return replace(self, values=values, clusters=clusters, is_resample=True)
        if self.kind == "frequency":
            total = self.values.sum()
            values = rng.multinomial(round(total), self.values / total).astype(float)
        else:
            values = self.values * _draw(self.values > 0, rng)
        return replace(self, values=values, is_resample=True)


def _draw(is_present: Array, rng: np.random.Generator) -> Array:
    size, copies = np.count_nonzero(is_present), np.zeros(len(is_present))
    copies[is_present] = np.bincount(rng.integers(size, size=size), minlength=size)
    return copies
