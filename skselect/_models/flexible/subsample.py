"""The rows that terms are chosen on."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..._numerics.arrays import Array, row_blocks, run_lengths, run_starts
from ..._numerics.features import Features
from ..._numerics.threads import sum_blocks
from ..._numerics.weights import Weights
from .strata import WeightedStrata

_BLOCK_ROWS = 8192
_RUN = 16  # with strata, neighbours are drawn together, since a row alone in one tells nothing


def independent_unit(weights: Weights) -> float:
    """The weight of one independent observation, on average. A resample's copies are one."""
    return float(weights.values @ weights.leaving / weights.values.sum())


@dataclass(frozen=True)
class Subsample:
    """Some rows, with weights that sum to their effective number."""

    rows: Array
    strata: WeightedStrata
    unit_share: Array  # the part of each row's weight that one independent observation has
    clusters: Array | None

    @classmethod
    def draw(
        cls, weights: Weights, strata: Array | None, ordered_rows: Callable[[], Array], size: float
    ) -> "Subsample":
        """All rows with weight or, of many, one to two times ``size`` observations.

        They are evenly spaced along ``ordered_rows``. That must give the rows with weight in an
        order that depends on their values alone, with each stratum's together.
        """
        step = int(round(weights.counts.sum()) / size + 1e-9)
        rows = np.flatnonzero(weights.values) if step < 2 else ordered_rows()
        kept = np.ones(len(rows))
        if step >= 2:
            kept = _kept_shares(weights.counts[rows].round(9), step, 1 if strata is None else _RUN)
            rows, kept = rows[kept > 0], kept[kept > 0]
        own = weights.take(rows)
        codes = None if strata is None else np.unique(strata[rows], return_inverse=True)[1]
        return cls(
            rows,
            WeightedStrata(own.values * kept / independent_unit(weights), codes),
            np.minimum(own.leaving / own.values / kept, 1.0),
            None if own.clusters is None else np.unique(own.clusters.codes, return_inverse=True)[1],
        )

    @classmethod
    def along(cls, key: Array, ties: Features, weights: Weights, size: float) -> "Subsample":
        """Evenly spaced along ``key``, and where that is equal, by the columns ``ties``."""

        def ordered_rows() -> Array:
            rows = np.flatnonzero(weights.values)
            rows = rows[key[rows].argsort()]
            return break_ties(rows, run_starts(key[rows], 1e-12), ties, weights.values[rows])

        return cls.draw(weights, None, ordered_rows, size)

    @property
    def weight(self) -> Array:
        return self.strata.weight

    def shared_variance(self, regressor: Array, residual: Array) -> float:
        """What clusters add to the variance of Σ w · regressor · residual.

        It is c · Σ w_i w_j x_i x_j over the pairs of observations within a cluster, where c is
        the mean product of those pairs' residuals.
        """
        if self.clusters is None or self._pair_weight < 1e-6:
            return 0.0
        covariance = max(self._over_pairs(self.weight * residual), 0.0) / self._pair_weight
        return covariance * max(self._over_pairs(self.weight * regressor), 0.0)

    @cached_property
    def _pair_weight(self) -> float:
        return self._over_pairs(self.weight)

    def _over_pairs(self, values: Array) -> float:
        assert self.clusters is not None
        sums = np.bincount(self.clusters, values)
        return float(sums @ sums - self.unit_share @ values**2)


def break_ties(rows: Array, starts: Array, columns: Features, weight: Array) -> Array:
    """``rows`` with each run in the order of its values' distance from the mean, in any units.

    The runs begin at ``starts``. ``weight`` goes with ``rows``, which index the ``columns``.
    """
    if len(starts) == len(rows):
        return rows

    def known(some: Array) -> Array:
        values = columns.take(some)
        values[~np.isfinite(values)] = 0.0
        return values

    origin, share = known(rows[:1]), weight / weight.sum()

    def moments(block: slice) -> tuple[Array, Array]:
        values = known(rows[block]) - origin
        return values @ share[block], values**2 @ share[block]

    shift, squares = sum_blocks(moments, row_blocks(len(rows), _BLOCK_ROWS))
    mean, variance = origin + shift[:, None], squares - shift**2
    precision = 1 / np.where(variance > 0, variance, 1.0)[:, None]
    sizes = run_lengths(starts, len(rows))
    tied = np.flatnonzero(np.repeat(sizes > 1, sizes))
    distances = [
        (precision * (known(rows[tied[block]]) - mean) ** 2).sum(axis=0)
        for block in row_blocks(len(tied), _BLOCK_ROWS)
    ]
    ordered = rows.copy()
    ordered[tied] = rows[tied[np.lexsort([np.hstack(distances), np.repeat(starts, sizes)[tied]])]]
    return ordered


def _kept_shares(counts: Array, step: int, run: int) -> Array:
    """The share of each row's observations in the middle run of every ``step`` runs."""
    periods, rest = np.divmod(np.append(0.0, np.cumsum(counts)) + run * (step // 2), run * step)
    return np.diff(periods * run + np.minimum(rest, run)) / np.maximum(counts, 1e-300)
