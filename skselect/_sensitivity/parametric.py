"""The coefficients and means of a parametric selection model, across ρ."""

from dataclasses import dataclass

import numpy as np

from .._numerics.arrays import Array
from .._numerics.features import Features
from .._numerics.variance import variances
from .._numerics.weights import Weights
from ..selection._estimates import Estimate
from ..selection._problem import SelectionProblem
from ..selection._result import SelectionResult
from .rho_curve import POPULATION, UNSELECTED, Curves


@dataclass(frozen=True)
class Group:
    """Everyone (``side`` 0) or the unselected (-1), with their features as (k + 1, n)."""

    side: int
    weights: Weights
    outcome: Array
    selection: Array | None

    @classmethod
    def of(cls, side: int, rows: Array, problem: SelectionProblem, outcome: Features) -> "Group":
        def read(features: Features) -> Array:
            values = np.ones((len(features) + 1, len(rows)))
            features.read(rows, values[1:])
            return values

        selection = read(problem.selection) if side else None
        return cls(side, problem.weights.take(rows), read(outcome), selection)

    def mean(self, result: SelectionResult) -> Estimate:
        """The mean prediction μ. With G its gradient and V the parameters' covariance, its variance
        is Gᵀ V G - 2 Gᵀ V D, plus that of sampling the rows.

        D = mean (f / F)(-z·γ) · (prediction - μ) z, as who is unselected also sets γ.
        """
        params, total = result.estimates.params, self.weights.values.sum()
        share, place = self.weights.values / total, result.selection_place
        index = None if self.selection is None else params[place] @ self.selection
        mean = result.family.mean_slopes(
            params[result.place(0)] @ self.outcome, index, self.side, result.errors
        )
        value = float(share @ mean.value)
        gradient, shared = np.zeros((2, len(params)))
        gradient[result.place(0)] = self.outcome @ (share * mean.in_index)
        gradient[result.error_place] = mean.in_errors @ share
        if self.selection is not None and index is not None:
            hazard = result.law.hazard(-index, result.law.mills(-index))
            gradient[place] = self.selection @ (share * mean.in_selection)
            shared[place] = self.selection @ (share * hazard * (mean.value - value))
        [sampling] = variances((mean.value - value)[None] / total, self.weights)
        variance = gradient @ result.estimates.covariance @ (gradient - 2 * shared) + sampling
        return Estimate(value, float(np.sqrt(np.abs(variance))))


def parametric_curves(problem: SelectionProblem, rho: Array) -> Curves:
    """``problem`` holds ρ, and has one outcome equation."""
    [equation], weights = problem.outcome_equations.values(), problem.weights
    used, groups, notes = weights.values > 0, {}, []
    if not equation.rows.all():  # a Roy model has every outcome
        groups = {
            name: Group.of(side, np.flatnonzero(rows), problem, equation.outcome)
            for name, side, rows in ((POPULATION, 0, used), (UNSELECTED, -1, used & ~equation.rows))
        }
        if not np.isfinite(groups[UNSELECTED].outcome).all():
            groups = {}
            notes = ["There are no means: an outcome feature is missing on unselected rows."]

    points = []
    for result in problem.along_rho(rho):
        place = result.place(0)
        coef = np.column_stack([result.estimates.params[place], result.standard_errors[place]])
        point = np.vstack([coef[1:], coef[:1], *(group.mean(result) for group in groups.values())])
        points.append(point if result.converged else np.nan * point)
    estimates, standard_errors = np.transpose(points)
    if np.isnan(estimates).any():
        notes.append("At some values of rho the fit did not converge.")
    seen = np.average(equation.y[equation.rows], weights=weights.values[equation.rows])
    terms = (*equation.outcome_names, "intercept", *groups)
    return Curves(
        terms, estimates, standard_errors, weights.degrees_of_freedom, float(seen), tuple(notes)
    )
