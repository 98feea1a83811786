"""Chernozhukov, Cinelli, Newey, Sharma and Syrgkanis's bounds on an omitted confounder's bias.

    |bias| ≤ √(c_y · c_d / (1 - c_d)) · √(σ² ν²)

σ² is the outcome's residual variance, and ν² the mean square of the weights α for which the effect
is mean(α · y). The confounder explains a share c_y of σ², and a share c_d of the ν² that there
would be if it were seen.
"""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import brentq

from .._numerics.arrays import Array
from .._numerics.bounds import Bounds

MOST_SHARE = 0.999


def weight_moments(
    odds: Array, treated: Array, on_treated: Array, on_untreated: Array
) -> tuple[Array, Array]:
    """Each row's 2 m(α) - α² and its α². Both average to ν², and the first is not moved at first
    order by errors in the score.

    The effect is the mean of (D · on_treated + (1 - D) · on_untreated) · (y₁ - y₀).
    """
    if_treated, if_not = on_treated + on_untreated / odds, on_treated * odds + on_untreated
    squares = np.where(treated, if_treated, if_not) ** 2
    return 2 * np.where(treated, on_treated, on_untreated) * (
        if_treated + if_not
    ) - squares, squares


def bias_scale(squares: Array, moments: Array, weight: Array) -> tuple[float, Array]:
    """√(σ² ν²) from the rows' terms of each, and each row's influence on it."""
    sigma2, nu2 = np.average(squares, weights=weight), np.average(moments, weights=weight)
    scale = float(np.sqrt(sigma2 * nu2))
    change = nu2 * (squares - sigma2) + sigma2 * (moments - nu2)
    return scale, change / (2 * scale * weight.sum() or np.inf)


@dataclass(frozen=True)
class OmittedVariable:
    """An effect and the scale of its bias, with their covariance, (2, 2)."""

    effect: float
    scale: float
    covariance: Array
    df: float
    is_one_sided: bool

    def bounds(self, outcome_share: float, treatment_share: float) -> Bounds:
        factor = np.sqrt(outcome_share * treatment_share / (1 - treatment_share))
        ends = np.array([[1, -factor], [1, factor]])
        lower, upper = (ends @ [self.effect, self.scale]).tolist()
        lower_se, upper_se = np.sqrt(np.abs((ends @ self.covariance * ends).sum(axis=1))).tolist()
        return Bounds(lower, upper, lower_se, upper_se, self.df)

    def interval(self, outcome_share: float, treatment_share: float) -> tuple[float, float]:
        bounds = self.bounds(outcome_share, treatment_share)
        return bounds.one_sided(0.95) if self.is_one_sided else bounds.imbens_manski(0.95)

    def robustness_value(self, null: float) -> float:
        """The c_y = c_d at which a bound is ``null``: c² / (1 - c) = ((effect - null) / scale)²."""
        gap = abs(self.effect - null)
        return 2 * gap / (gap + float(np.hypot(gap, 2 * self.scale))) if gap else 0.0

    def value_to_insignificance(self, null: float) -> float:
        """The same for the interval."""

        def clearance(share: float) -> float:
            lower, upper = self.interval(share, share)
            return max(lower - null, null - upper)

        most = min(self.robustness_value(null), MOST_SHARE)
        if not clearance(0.0) > 0:
            return 0.0
        return most if clearance(most) >= 0 else brentq(clearance, 0.0, most, xtol=1e-14)
