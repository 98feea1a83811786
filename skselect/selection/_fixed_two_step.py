"""The two-step estimator with ρ held fixed, which needs no excluded column.

With ỹ and λ̃ the residuals of y and λ on x, and c = ρσ,

    β = the least-squares fit of y - c·λ on x,    σ² = Σ ỹ² / Σ (1 - ρ² (δ - λ̃²)).

At the two-step's own ρ these are its estimates. No sum over the rows depends on ρ, so a further
value of ρ costs no further pass.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._models.binary_choice import BinaryFit
from .._numerics.arrays import Array, block_diagonal
from .._numerics.normal import mills_curvature
from .._numerics.variance import Sandwich
from ._equation_design import EquationDesign, SelectionDesign
from ._estimates import SelectionEstimates
from ._two_step import (
    MillsMoments,
    Projection,
    SecondStep,
    mills_moments,
    project,
    two_step_estimates,
    unobserved_moments,
    with_mills,
)


def sigma_at(rho: float, outcome_variance: float, mills_variance: float, slope: float) -> float:
    """σ from the means of ỹ², λ̃² and δ."""
    return float(np.sqrt(outcome_variance / (1 - rho**2 * (slope - mills_variance))))


@dataclass(frozen=True)
class Residuals:
    """The regressions of y and of λ on an equation's outcome columns."""

    moments: MillsMoments
    outcome: Projection
    mills: Projection

    @classmethod
    def of(cls, equation: EquationDesign, selection: Array, *, sloped: bool) -> "Residuals":
        moments, columns = mills_moments(equation, selection, sloped=sloped), equation.n_coef
        outcome, mills = np.append(equation.last_column, 0.0), np.eye(len(moments.plain))[-1]
        return cls(moments, *(project(equation, moments, t, columns) for t in (outcome, mills)))

    @property
    def means(self) -> tuple[float, float, float]:
        """Of ỹ², λ̃² and δ."""
        total = self.moments.plain[0, 0]
        sums = self.outcome.squares, self.mills.squares, self.moments.slope_sum
        return sums[0] / total, sums[1] / total, sums[2] / total

    def step(self, rho: float) -> SecondStep:
        sigma = sigma_at(rho, *self.means)
        coef = self.outcome.coef - rho * sigma * self.mills.coef
        return SecondStep(coef, rho * sigma, sigma, rho, self.moments, self.outcome)


@dataclass(frozen=True)
class FixedTwoStep:
    """The estimates at any ρ, for a design with one outcome equation."""

    design: SelectionDesign
    probit: BinaryFit
    sandwich: Sandwich | None
    with_covariance: bool

    @property
    def _equation(self) -> EquationDesign:
        return self.design.equations[0]

    @cached_property
    def _residuals(self) -> Residuals:
        return Residuals.of(self._equation, self.probit.params, sloped=self.with_covariance)

    def at(self, rho: float) -> SelectionEstimates:
        step, covariance = self._residuals.step(rho), None
        if self.with_covariance and self.probit.maximum.converged:
            bread = self._bread(step)
            meat = self._classical_meat(step) if self.sandwich is None else self._meat(step)
            covariance = bread @ meat @ bread.T
        return two_step_estimates(self.design, self.probit, [step], covariance)

    def _bread(self, step: SecondStep) -> Array:
        """From the moment conditions to the errors of (γ, β, c).

        The conditions are the probit's score, Σ x e and m = Σ ỹ² - σ² + c² (δ - λ̃²). m has the
        slope -2 Σ ỹ² / σ in σ, and c² Σ g z in γ, where g = 2 λ̃ δ - λ″.
        """
        equation, own, c = self._equation, self._residuals, step.mills_coef
        covariance, k = self.probit.covariance, equation.n_coef
        assert own.moments.sloped is not None
        through_mills = c * own.moments.sloped[:k, :-1] @ equation.selection_map @ covariance
        through_sigma = c**2 * self._shape_sums[0] @ equation.selection_map @ covariance
        scale = c / (2 * own.outcome.squares or np.inf)
        of_c = scale * np.concatenate([through_sigma, np.zeros(k), [1.0]])
        of_coef = own.outcome.bread @ np.hstack([through_mills, np.eye(k, k + 1)])
        of_selection = np.hstack([covariance, np.zeros((len(covariance), k + 1))])
        return np.vstack([of_selection, of_coef - np.outer(own.mills.coef, of_c), of_c])

    @cached_property
    def _shape_sums(self) -> tuple[Array, float]:
        """Σ g · the design's columns, and Σ λ‴ + 2 δ² + 4 λ̃ (λ″ - λ̃ δ)."""
        equation, sums, quartic = self._equation, np.zeros(self._equation.design.width), 0.0
        coef = equation.selection_map @ self.probit.params
        for positions, block, slope in with_mills(equation, self.probit.params):
            index, ratio, weight = coef @ block[:-1], block[-1], equation.weight[positions]
            left = self._residuals.mills.residual @ block
            second = mills_curvature(index, ratio, slope)
            third = 2 * slope * (1 - slope) - second * (2 * ratio + index)
            sums += block[:-1] @ (weight * (2 * left * slope - second))
            quartic += weight @ (third + 2 * slope**2 + 4 * left * (second - left * slope))
        return sums, quartic

    def _classical_meat(self, step: SecondStep) -> Array:
        """From the error's cumulants among the selected: σ² - c² δ, c³ λ″ and c⁴ λ‴."""
        own, k, c = self._residuals, self._equation.n_coef, step.mills_coef
        (sums, quartic), moments = self._shape_sums, own.moments
        outcome = np.empty((k + 1, k + 1))
        outcome[:k, :k] = step.noise(self._equation)
        outcome[k, :k] = outcome[:k, k] = -(c**3) * sums[:k]
        outcome[k, k] = (
            2 * step.sigma**4 * moments.plain[0, 0]
            + 4 * (c * step.sigma) ** 2 * (own.mills.squares - moments.slope_sum)
            + c**4 * quartic
        )
        width = self.design.selection.design.width
        return block_diagonal(self.probit.maximum.last.information[:width, :width], outcome)

    def _meat(self, step: SecondStep) -> Array:
        k, c = self._equation.n_coef, step.mills_coef
        selection = np.eye(self.design.selection.design.width)
        combine = block_diagonal(
            selection, np.hstack([np.eye(k), -c * np.eye(k)]), np.array([[1.0, c**2]])
        )
        return combine @ self._parts_covariance @ combine.T

    @cached_property
    def _parts_covariance(self) -> Array:
        assert self.sandwich is not None
        return self.sandwich.meat(self._parts)

    def _parts(self) -> Iterator[tuple[slice | Array, Array]]:
        """Each row's z λ, x ỹ, x λ̃, and ỹ² and δ - λ̃² less their means."""
        equation, own, selection = self._equation, self._residuals, self.probit.params
        k, (outcome_variance, mills_variance, mean_slope) = equation.n_coef, own.means
        yield from unobserved_moments(self.design, selection, len(selection) + 2 * k + 2)
        for positions, block, slope in with_mills(equation, selection):
            y, ratio = own.outcome.residual @ block, own.mills.residual @ block
            parts = [
                equation.selection_map.T @ block[:-1] * block[-1],
                block[:k] * y,
                block[:k] * ratio,
                y**2 - outcome_variance,
                slope - ratio**2 - mean_slope + mills_variance,
            ]
            yield equation.design.source_rows(positions), np.vstack(parts)
