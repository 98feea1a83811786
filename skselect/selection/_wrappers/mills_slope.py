"""The coefficient on the Mills ratio, from what the outcome features leave of y and of λ."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..._numerics.arrays import Array
from ..._numerics.normal import mills, mills_curvature, mills_slope
from ...exceptions import EstimationError
from .._fixed_two_step import sigma_at

NOT_IDENTIFIED = (
    "The inverse Mills ratio does not vary enough apart from the outcome features, so the "
    "correction is not identified. Use stronger excluded columns or a lower degree, or hold rho."
)


@dataclass(frozen=True)
class Slope:
    """Estimates, and the two ways in which each row moves them; both are (k, n_rows)."""

    coef: Array
    influence: Array  # through its outcome, per unit of weight
    through_index: Array  # the derivative in its selection index
    sigma: float


@dataclass(frozen=True)
class PartialResiduals:
    """On the selected rows: ỹ, and λ̃ for each power of λ."""

    y: Array  # (n,)
    powers: Array  # (degree, n)
    instruments: Array  # the same, or what a purge leaves of them
    index: Array  # (n,) of selection
    share: Array  # (n,) of the total weight, which is ``total``
    total: float

    @classmethod
    def of(
        cls, residuals: Array, instruments: Array, index: Array, weight: Array
    ) -> "PartialResiduals":
        """``residuals`` has y's first."""
        share = weight / weight.sum()
        residuals = residuals - (residuals @ share)[:, None]
        instruments = instruments - (instruments @ share)[:, None]
        return cls(residuals[0], residuals[1:], instruments, index, share, float(weight.sum()))

    @cached_property
    def _mills(self) -> tuple[Array, Array]:
        """λ and δ."""
        ratio = mills(self.index)
        return ratio, mills_slope(self.index, ratio)

    def estimate(self) -> Slope:
        """γ = (Σ t λ̃ᵀ)⁻¹ Σ t ỹ, with t the instruments.

        A rise in a row's index lowers its correction by δ · Σ d γ_d λ^(d-1).
        """
        moments = (self.instruments * self.share) @ self.powers.T
        if moments[0, 0] < 1e-14 or np.linalg.cond(moments) > 1e14:
            raise EstimationError(NOT_IDENTIFIED)
        lever, (ratio, slope) = np.linalg.solve(moments, self.instruments), self._mills
        coef = lever @ (self.share * self.y)
        error = self.y - coef @ self.powers
        fall = slope * np.polynomial.polynomial.polyval(ratio, coef * np.arange(1, len(coef) + 1))
        sigma = (
            np.sqrt(self.share @ (error**2 + coef[0] ** 2 * slope)) if len(coef) == 1 else np.nan
        )
        return Slope(coef, lever * error / self.total, lever * fall * self.share, float(sigma))

    def held_at(self, rho: float) -> Slope:
        """γ = ρσ, with σ and its moment condition as in the two-step with ρ held fixed."""
        (ratio, slope), left = self._mills, self.powers[0]
        variance, *means = (float(self.share @ own) for own in (self.y**2, left**2, slope))
        sigma = sigma_at(rho, variance, *means)
        coef = rho * sigma
        scale = coef / (2 * variance or np.inf)
        moment = self.y**2 - sigma**2 + coef**2 * (slope - left**2)
        shape = 2 * left * slope - mills_curvature(self.index, ratio, slope)
        through_index = scale * coef**2 * shape * self.share
        return Slope(
            np.array([coef]), scale * moment[None] / self.total, through_index[None], sigma
        )
