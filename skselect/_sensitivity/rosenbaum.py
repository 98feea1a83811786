"""Rosenbaum's bounds for Wilcoxon's signed-rank test on pairs.

If hidden selection makes one row of a pair up to Γ times as likely, in odds, to be the treated one,
the sum T of the positive differences' ranks q has at most the mean κ Σ q and then the variance
κ (1 - κ) Σ q², where κ = Γ / (1 + Γ).
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.optimize import brentq
from scipy.special import ndtr, ndtri
from scipy.stats import rankdata

from .._numerics.arrays import Array, expand_ranges
from .._numerics.normal import Z_95
from .._pickling import VersionedPickle
from ..tables import ShownAsSummary, Table


@dataclass(frozen=True)
class WalshAverages:
    """The means (d_i + d_j) / 2 for i ≤ j, which are too many to list."""

    values: Array  # the distinct d, in order
    counts: Array

    @cached_property
    def _cumulative(self) -> Array:
        return np.append(0, np.cumsum(self.counts))

    def _up_to(self, level: float) -> tuple[Array, float]:
        """For each value, the number of its partners with a mean up to ``level``; and the count."""
        ends = self.values.searchsorted(2 * level - self.values, "right")
        own = self.counts @ (ends > np.arange(len(ends)))
        return ends, (self.counts @ self._cumulative[ends] + own) / 2

    def at_rank(self, rank: float) -> float:
        """The value with ``rank`` means below it; between two, their midpoint."""
        size = self._cumulative[-1] * (self._cumulative[-1] + 1) / 2
        if not 0 < rank < size:
            return float(np.copysign(np.inf, rank - size / 2))
        return (self._smallest(np.ceil(rank)) + self._smallest(np.floor(rank) + 1)) / 2

    def _smallest(self, k: float) -> float:
        """Bisect until few means are left, and sort those."""
        low, high = 2 * self.values[0] - self.values[-1], self.values[-1]
        starts = np.zeros_like(self.counts)
        below = 0.0
        ends = np.full_like(self.counts, len(self.counts))
        while (ends - starts).sum() > 4 * len(ends) and low < (middle := (low + high) / 2) < high:
            partners, count = self._up_to(middle)
            if count < k:
                low, starts, below = middle, partners, count
            else:
                high, ends = middle, partners
        i, j = expand_ranges(starts, ends)
        means = (self.values[i] + self.values[j]) / 2
        counts = self.counts[i] * (self.counts[j] + (i == j)) / 2
        order = means.argsort()
        return float(means[order[np.cumsum(counts[order]).searchsorted(k - below)]])


@dataclass(frozen=True, repr=False, eq=False)
class RosenbaumBounds(ShownAsSummary, VersionedPickle):
    """Sensitivity of the pairs' signed-rank test, one-sided toward the side that they favour.

    Attributes
    ----------
    differences : ndarray
        Each pair's treated less untreated outcome.
    gamma : ndarray
        The values of Γ in :meth:`summary`.
    """

    differences: Array
    gamma: Array
    null: float = 0.0

    @cached_property
    def _unit(self) -> float:
        return float(np.abs(self.differences - self.null).max()) or 1.0

    @cached_property
    def _gaps(self) -> Array:
        """From the null, in units of the largest; to 12 digits, so that rounding parts no tie."""
        return ((self.differences - self.null) / self._unit).round(12)

    @cached_property
    def _sums(self) -> tuple[float, float, float]:
        """T, Σ q and Σ q². Zeros are ranked, and then count for nothing."""
        gaps = self._gaps
        ranks = rankdata(np.abs(gaps)) * (gaps != 0)
        return max(ranks @ (gaps > 0), ranks @ (gaps < 0)), ranks.sum(), ranks @ ranks

    def _deviate(self, gamma: float) -> float:
        (statistic, total, squares), share = self._sums, gamma / (1 + gamma)
        return (statistic - share * total) / np.sqrt(share * (1 - share) * squares or np.inf)

    def p_values(self, gamma: float) -> tuple[float, float]:
        """The least and the greatest p-value at Γ."""
        return float(ndtr(-self._deviate(1 / gamma))), float(ndtr(-self._deviate(gamma)))

    @property
    def gamma_to_overturn(self) -> float:
        """The Γ at which the greatest p-value is 0.05; 1 if it is already above that."""
        critical = ndtri(0.95)
        if self._deviate(1.0) <= critical:
            return 1.0
        return float(
            np.exp(brentq(lambda x: self._deviate(np.exp(x)) - critical, 0, 30, xtol=1e-13))
        )

    def summary(self) -> Table:
        """By Γ: the p-values, the range of Hodges and Lehmann's estimate, and its 95% interval."""
        walsh = WalshAverages(*np.unique(self._gaps, return_counts=True))
        n = len(self.differences)
        total, ties = n * (n + 1) / 2, walsh.counts.astype(float)
        squares = total * (2 * n + 1) / 3 - (ties**3 - ties).sum() / 12
        rows = []
        for gamma in self.gamma.tolist():
            low = total / (1 + gamma)
            lowest = low - Z_95 * np.sqrt(gamma * squares) / (1 + gamma)
            ranks = (low, total - low, lowest, total - lowest)
            shifts = [self.null + self._unit * walsh.at_rank(rank) for rank in ranks]
            rows.append([*self.p_values(gamma), *shifts])
        names = ("p_lower", "p_upper", "lower", "upper", "lower_95", "upper_95")
        return Table(
            "Rosenbaum's bounds",
            ("gamma",),
            list(zip(self.gamma.tolist())),
            dict(zip(names, np.transpose(rows), strict=True)),
            {"pairs": n, "significance is lost at gamma": self.gamma_to_overturn},
            ["The tests are one-sided. The estimate is a shift that is the same in all pairs."],
        )
