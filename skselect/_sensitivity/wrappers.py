"""The means that a wrapper implies, across ρ.

A learner's own error has no standard error, so the means come from the nuisance fits, with each
selected row's residual added back at its odds of being unselected. The unselected rows' total is

    Σ (1 - s) · m₀ + s · (y - m₁) · (g / π - 1),

where m₀ and m₁ are the mean outcomes on either side of selection, π is the chance of selection
given the outcome features, and g is the population mean's slope in the selected mean.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtr

from .._inputs.frame import Frame
from .._models.nuisance import NuisanceFit, Request
from .._numerics.arrays import Array
from .._numerics.normal import density, mills, mills_slope
from .._numerics.variance import variances
from ..selection._checks import least_supported
from ..selection._families.probit import label_slopes
from ..selection._wrappers.base import WrapperProblem
from ..selection._wrappers.classifier import ClassifierProblem, calibrated_index
from ..selection._wrappers.first_stage import FirstStage
from ..selection._wrappers.label_shift import SelectedErrors
from ..selection._wrappers.mills_slope import PartialResiduals
from .rho_curve import POPULATION, UNSELECTED, Curves

_STEP = 0.05  # in Φ⁻¹(q), wide enough to span the shift's table
_NOTE = "The means come from the nuisance fits, so they differ a little from the learner's."


@dataclass(frozen=True)
class RowTerms:
    """Each row's term of the total at one ρ, and how the estimates of the first stage move it."""

    terms: Array
    through_index: Array  # the total's derivative in each row's selection index
    influence: Array  # of each row on the total, through γ and the nuisance fit


def wrapper_curves(problem: WrapperProblem, rho: Array) -> Curves:
    first, weight = FirstStage.fit(problem.inputs, problem.weights), problem.weights.values
    center_fit, errors = first.center()
    [center], selected = center_fit.held_out, problem.inputs.selected
    chance = errors.chance(center)
    odds = 1 / np.maximum(chance, least_supported(selected, problem.weights))
    if isinstance(problem, ClassifierProblem):
        at = _label_terms(first, errors, center, odds)
    else:
        at = _outcome_terms(first, odds)
    estimates, standard_errors = np.transpose(
        [_means(first, at(value)) for value in rho.tolist()], (1, 2, 0)
    )
    seen = float(np.average(problem.inputs.y[selected], weights=weight[selected]))
    df = problem.weights.degrees_of_freedom
    return Curves((POPULATION, UNSELECTED), estimates, standard_errors, df, seen, (_NOTE,))


def _means(first: FirstStage, rows: RowTerms) -> tuple[Array, Array]:
    """The population's and the unselected rows', and their standard errors."""
    weight, selected = first.weights.values, first.inputs.selected
    terms = np.array([rows.terms + np.nan_to_num(first.inputs.y), rows.terms])
    members = np.array([np.ones(len(weight)), ~selected])
    sizes = members @ weight
    means = terms @ weight / sizes
    influence = terms - means[:, None] * members + rows.influence
    influence += first.through_selection(rows.through_index[None])
    return means, np.sqrt(variances(influence / sizes[:, None], first.weights))


def _for_all_rows(first: FirstStage, targets: Array, for_residuals: bool) -> NuisanceFit:
    """A fit to the selected rows, with the others' predictions filled in."""
    inputs, request = first.inputs, Request(True, for_residuals, first_target_chooses_terms=True)
    fit = inputs.nuisance.fit(targets, first.selected_weights, first.score.index, request)
    predicted = np.where(inputs.selected, fit.held_out, fit.predictor.predict(Frame(inputs.X)))
    return replace(fit, held_out=predicted)


def _through_fit(first: FirstStage, fit: NuisanceFit, odds: Array, gain: Array | float) -> Array:
    """Each row's weight in the total through the fit, per unit of its own weight.

    It matters where the fit extrapolates to rows that the odds do not make up for.
    """
    weight = first.weights.values
    mass = weight * gain * (1 - first.inputs.selected * odds)
    return fit.target_weights(mass) / np.where(weight > 0, weight, 1.0)


def _outcome_terms(first: FirstStage, odds: Array) -> Callable[[float], RowTerms]:
    """The terms are A - γ·B, where only γ = ρσ depends on ρ."""
    index, weight = first.score.index, first.weights.values
    selected, rows = first.inputs.selected, first.rows
    targets = np.array([np.nan_to_num(first.inputs.y), mills(index)])
    fit = _for_all_rows(first, targets, for_residuals=True)
    fitted, lever = fit.held_out, _through_fit(first, fit, odds, 1.0)
    residuals, other_side = targets - fitted, mills(-index)
    plain, per_coef = np.where(
        selected, residuals * (odds - 1), fitted + np.outer([0, 1], other_side)
    )
    in_index = np.where(
        selected,
        mills_slope(index, targets[1]) * (odds - 1 + lever),
        -mills_slope(-index, other_side),
    )
    per_unit = -weight @ per_coef
    partial = PartialResiduals.of(
        residuals[:, rows], residuals[1:, rows], index[rows], weight[rows]
    )

    def at(rho: float) -> RowTerms:
        slope = partial.held_at(rho)
        own, through = first.on_all_rows(np.vstack([slope.influence, slope.through_index]))
        [coef] = slope.coef
        influence = per_unit * own + lever * (residuals[0] - coef * residuals[1])
        through_index = coef * weight * in_index + per_unit * through
        return RowTerms(plain - coef * per_coef, through_index, influence)

    return at


def _label_terms(
    first: FirstStage, errors: SelectedErrors, center: Array, odds: Array
) -> Callable[[float], RowTerms]:
    index, selected, labels = first.score.index, first.inputs.selected, first.inputs.y == 1
    fit = _for_all_rows(first, 1.0 * labels[None], for_residuals=False)
    selected_index = calibrated_index(first, fit).clip(-4, 4)
    residuals = labels - ndtr(selected_index)

    def at(rho: float) -> RowTerms:
        shift, terms, in_index = errors.shift(rho), *np.empty((2, len(index)))
        f, ahead = shift(selected_index, center), shift(selected_index + _STEP, center)
        gain = density(f) * (ahead - f) / _STEP / density(selected_index)
        for side, rows in ((1, selected), (-1, ~selected)):
            mean = label_slopes(f[rows], index[rows], side, rho)
            factor = 1 - gain[rows] * odds[rows] if side == 1 else 1.0
            terms[rows] = factor * (mean.value - labels[rows])
            in_index[rows] = factor * mean.in_selection
        influence = _through_fit(first, fit, odds, gain) * residuals
        return RowTerms(terms, first.weights.values * in_index, influence)

    return at
