"""From a label's probability among the selected to its probability among everyone.

The label is 1 if f(x) + e > 0, and is seen if a + u > 0; e and u are standard normal with
correlation ρ. The selection index is a = ā(x) + r, where r comes from the excluded columns. Among
the selected rows with features x, u has a density in proportion to φ(u) · P(r > -ā - u), so

    q(x) = ∫ Φ((f + ρu) / √(1 - ρ²)) φ(u) P(r > -ā - u) du  /  ∫ φ(u) P(r > -ā - u) du.

That rises with f, so it can be inverted. r need not be normal: its own distribution is used.
"""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import map_coordinates
from scipy.special import ndtr, ndtri

from ..._numerics.arrays import Array, weighted_quantile
from ..._numerics.normal import density

_U_EDGES = np.linspace(-8.0, 8.0, 401)
_U = (_U_EDGES[1:] + _U_EDGES[:-1]) / 2
_F = np.linspace(-9.0, 9.0, 145)
_MOST_INDEX = 5.0  # of Φ⁻¹(q), where q is 3e-7 from 0 or 1
_G = np.linspace(-_MOST_INDEX, _MOST_INDEX, 81)
_N_CENTERS = 97
# Beyond these values of a, a row is selected almost never or almost surely.
_LOWEST_INDEX, _HIGHEST_INDEX = -4.0, 4.5


@dataclass(frozen=True)
class LabelShift:
    """f - Φ⁻¹(q) for one ρ, on a grid of Φ⁻¹(q) and ā."""

    centers: tuple[float, float]  # the grid's ends in ā
    table: Array  # (len(_G), _N_CENTERS)

    def __call__(self, selected_index: Array, center: Array) -> Array:
        """f, from Φ⁻¹(q) and ā."""
        low, high = self.centers
        places = [
            (selected_index.clip(_G[0], _G[-1]) - _G[0]) / (_G[1] - _G[0]),
            (center.clip(low, high) - low) / (high - low) * (_N_CENTERS - 1),
        ]
        return selected_index + map_coordinates(self.table, places, order=1, mode="nearest")


@dataclass(frozen=True)
class SelectedErrors:
    """The distribution of u among the selected, on a grid of u and ā."""

    centers: tuple[float, float]
    mass: Array  # (len(_U), _N_CENTERS); each column sums to 1
    chances: Array  # (_N_CENTERS,) of selection

    @classmethod
    def learn(cls, residual: Array, weight: Array) -> "SelectedErrors":
        """From r. P(r > -t) is averaged over each cell, as the slope of E[max(t + r, 0)]."""
        order = np.argsort(-residual)
        knots, share = -residual[order], weight[order] / weight.sum()
        least, most = weighted_quantile(knots, share * 1e6, [0.001, 0.999])
        centers = np.linspace(least + _LOWEST_INDEX, most + _HIGHEST_INDEX, _N_CENTERS)
        knots = np.append(knots, max(knots[-1], centers[-1]) + 2 * _U_EDGES[-1])
        area = np.append(0.0, np.cumsum(np.diff(knots) * np.cumsum(share)))
        chance = np.diff(np.interp(centers[:, None] + _U_EDGES, knots, area), axis=1).T
        mass = density(_U)[:, None] * chance
        chances = mass.sum(axis=0)
        return cls((centers[0], centers[-1]), mass / chances, chances)

    def chance(self, center: Array) -> Array:
        """The probability of selection at each ā."""
        return np.interp(center, np.linspace(*self.centers, _N_CENTERS), self.chances)

    def mean(self, center: Array) -> Array:
        """E[u], which is the mean Mills ratio, at each ā."""
        return np.interp(center, np.linspace(*self.centers, _N_CENTERS), _U @ self.mass)

    def shift(self, rho: float) -> LabelShift:
        margin = (_F[:, None] + rho * _U) / np.sqrt(1 - rho**2)
        # The less likely label's probability is the one that keeps its digits.
        tail = ndtr(-np.abs(margin))
        one, zero = (
            np.where(side, tail, 1 - tail) @ self.mass for side in (margin < 0, margin > 0)
        )
        index = np.sign(zero - one) * ndtri(np.maximum(np.minimum(one, zero), 1e-300))
        table = [np.interp(_G, own, _F - own) for own in index.T]
        return LabelShift(self.centers, np.array(table).T)
