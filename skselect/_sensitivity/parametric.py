"""The coefficients and means of a parametric selection model, across ρ."""

from dataclasses import dataclass

import numpy as np

from .._numerics.arrays import Array
from .._numerics.features import Features
from .._numerics.variance import variances
from .._numerics.weights import Weights
from ..selection._averages import Rows
from ..selection._estimates import Estimate
from ..selection._problem import SelectionProblem
from ..selection._result import SelectionResult
from .rho_curve import POPULATION, UNSELECTED, Curves


@dataclass(frozen=True)
class Group:
    """Everyone (``side`` 0) or the unselected (-1)."""

    side: int
    weights: Weights
    rows: Rows  # their weights sum to 1

    @classmethod
    def of(cls, side: int, rows: Array, problem: SelectionProblem, outcome: Features) -> "Group":
        weights, selection = problem.weights.take(rows), problem.selection
        features = (outcome, selection if side else selection.leading(0))
        own, others = (Features.unnamed(each.take(rows)) for each in features)
        return cls(side, weights, Rows(own, others, weights.values / weights.values.sum()))

    def mean(self, result: SelectionResult) -> Estimate:
        """The mean prediction μ. With G its gradient and V the parameters' covariance, its variance
        is Gᵀ V G - 2 Gᵀ V D, plus that of sampling the rows.

        D = mean (f / F)(-z·γ) · (prediction - μ) z, as who is unselected also sets γ.
        """
        params, rows, place = result.estimates.params, self.rows, result.selection_place
        coef, selection = params[result.place(0)], params[place]
        index = rows.selection.dot(selection[1:], selection[0]) if self.side else None
        linear = rows.outcome.dot(coef[1:], coef[0])
        mean = result.family.mean_slopes(linear, index, self.side, result.errors)
        value, gradient = float(rows.weight @ mean.value), rows.gradient(result, mean)
        shared, deviation = np.zeros(len(params)), mean.value - value
        if index is not None:
            hazard = result.law.hazard(-index, result.law.mills(-index))
            shared[place] = rows.sums(rows.selection, hazard * deviation)
        [sampling] = variances(deviation[None] / self.weights.values.sum(), self.weights)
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
        if not np.isfinite(groups[UNSELECTED].rows.outcome.to_array()).all():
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
