"""Weighted ridge regression within strata, with exact leave-one-out fits."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy.linalg.blas import dtrmm

from ..._numerics.arrays import Array
from .strata import WeightedStrata

Blocks = Iterable[tuple[Array, Array]]  # some rows, and the regressors' values, (k, len(rows))


@dataclass(frozen=True)
class Moments:
    """Sums of products of x̃ and ỹ, which are x and y less their strata's means."""

    strata: WeightedStrata
    means: Array  # (k, n_strata)
    variance: Array  # (k,) about the overall mean
    gram: Array  # (k, k) Σ w x̃ x̃ᵀ
    cross: Array  # (n_outcomes, k) Σ w ỹ x̃ᵀ
    y: Array  # (n_outcomes, n_rows) ỹ

    @classmethod
    def measure(cls, blocks: Blocks, k: int, y: Array, strata: WeightedStrata) -> "Moments":
        """The regressors must be roughly centred, or the differences of sums lose digits."""
        y = strata.demeaned(y)
        sums, gram = np.zeros((k, len(strata.totals))), np.zeros((k, k))
        cross = np.zeros((len(y), k))
        for rows, values in blocks:
            weight = strata.weight[rows]
            strata.add(sums, values, weight, rows)
            cross += (y[:, rows] * weight) @ values.T
            scaled = values if (weight == 1).all() else values * np.sqrt(weight)
            gram += scaled @ scaled.T
        total, means = strata.weight.sum(), sums / strata.totals
        variance = gram.diagonal() / total - (sums.sum(axis=1) / total) ** 2
        return cls(strata, means, variance, gram - means @ sums.T, cross, y)

    def solve(self, penalty: Array) -> "Ridge":
        """β = A Σ w x̃ ỹ, with A = (Σ w x̃ x̃ᵀ + diag(penalty · variance))⁻¹."""
        is_varied = self.variance > 1e-10
        ridge = np.where(is_varied, penalty * self.variance, self.strata.weight.sum())
        root = np.linalg.inv(np.linalg.cholesky(self.gram + np.diag(ridge)))
        return Ridge(self.strata, self.means, root, self.cross @ root.T @ root)


@dataclass(frozen=True)
class Ridge:
    """The slopes. The intercepts are left to the caller."""

    strata: WeightedStrata
    means: Array  # (k, n_strata)
    root: Array  # (k, k) lower triangular, with rootᵀ · root = A
    coef: Array  # (n_outcomes, k) β

    def left_out(self, blocks: Blocks, y: Array, leaving: Array) -> tuple[Array, Array]:
        """x·β with β fitted without the weight ``leaving`` of the row itself; and s.

        That is x·β - s · (ỹ - x̃·β), where s = h / (1 - h - leaving / the stratum's weight) and
        h = leaving · x̃ᵀ A x̃. ``y`` is ỹ. Rows outside the blocks get 0.
        """
        fitted, stretch = np.zeros(y.shape), np.zeros(len(leaving))
        for rows, values in blocks:
            centred, left = values - self.strata.to_rows(self.means, rows), leaving[rows]
            residuals = y[:, rows] - self.coef @ centred
            whitened = dtrmm(1.0, self.root.T, centred.T, side=1, overwrite_b=True)
            leverage = left * np.einsum("nk,nk->n", whitened, whitened)
            rest = 1 - leverage - left / self.strata.to_rows(self.strata.totals, rows)
            stretch[rows] = own = leverage / np.where(rest > 1e-12, rest, np.inf)
            fitted[:, rows] = self.coef @ values - own * residuals
        return fitted, stretch

    def outcome_weights(self, blocks: Blocks, sums: Array) -> Array:
        """The weights c = w · x̃ᵀ A sums, (n_rows,), for which sums · β = Σ c · y."""
        direction = self.root.T @ (self.root @ sums)
        offsets, weights = direction @ self.means, np.zeros(len(self.strata.weight))
        for rows, values in blocks:
            weights[rows] = direction @ values - self.strata.to_rows(offsets, rows)
        return weights * self.strata.weight
