"""Average marginal effects in Heckman's model."""

from collections.abc import Callable

import numpy as np

from .._inputs.frame import Frame
from .._numerics.arrays import Array
from .._numerics.features import Features
from ..tables import Table, inference_columns
from ._families.laws import slope_in_df
from ._result import SelectionResult

# A function of the selection index, with its first two derivatives.
Curve = Callable[[Array], tuple[Array, Array, Array]]


def _index_effects(
    curve: Curve, features: Features, coef: Array, siblings: dict[int, Array], weight: Array
) -> tuple[Array, Array]:
    """Each feature's average effect on a curve, and its gradient in the coefficients.

    ``siblings`` maps each dummy to all the dummies of its column.
    """
    index, columns = features.dot(coef[1:], coef[0]), list(features.columns())

    def sums(values: Array) -> Array:
        return np.append(weight @ values, features.weighted_sums(weight * values))

    _, first, second = curve(index)
    effects = coef[1:] * (weight @ first)
    gradients = np.outer(coef[1:], sums(second))
    gradients[:, 1:] += np.eye(len(features)) * (weight @ first)
    for j, group in siblings.items():
        if j == group[0]:
            base = index - sum(coef[1 + i] * columns[i].astype(float) for i in group)
            off, off_slope, _ = curve(base)
        on, on_slope, _ = curve(base + coef[1 + j])
        effects[j], gradients[j] = weight @ (on - off), sums(on_slope - off_slope)
        gradients[j, 1 + group] = 0.0
        gradients[j, 1 + j] = weight @ on_slope
    return effects, gradients


def marginal_effects(result: SelectionResult, frame: Frame, weight: Array) -> Table:
    """Each feature's mean effect on x·β, on x·β + ρσ·λ(z·γ) and on F(z·γ)."""
    equations, params, is_dummy = result.equations, result.estimates.params, result.report.is_dummy
    both, selection_at = equations.both, result.selection_place
    own, where = np.arange(len(equations.outcome.names)), equations.selection.positions_in(both)
    slopes_at = result.place(0).start + 1 + own
    # By what is affected (population, selected, probability) and by feature.
    effects, gradients = np.zeros((3, len(both.names))), np.zeros((3, len(both.names), len(params)))
    effects[:2, own], gradients[:2, own, slopes_at] = params[slopes_at], 1.0

    if result.is_corrected:
        features, weight = equations.selection.read_complete(frame), weight / weight.sum()
        source = np.array([column for column, _ in equations.selection.keys])
        siblings = {
            int(j): np.flatnonzero(source == source[j]) for j in np.flatnonzero(is_dummy[where])
        }
        on_index = (features, params[selection_at], siblings, weight)
        law, errors = result.law, result.errors
        effects[2, where], gradients[2, where, selection_at] = _index_effects(
            law.probability_slopes, *on_index
        )
        on_mills, through_index = _index_effects(law.mills_slopes, *on_index)
        mills_coef = errors["inverse_mills"].value
        gradients[2, where, -1] += slope_in_df(
            errors, lambda law: _index_effects(law.probability_slopes, *on_index)[0]
        )
        gradients[1, where, -1] += mills_coef * slope_in_df(
            errors, lambda law: _index_effects(law.mills_slopes, *on_index)[0]
        )
        effects[1, where] += mills_coef * on_mills
        gradients[1, where, selection_at] += mills_coef * through_index
        gradients[1, where] += np.outer(on_mills, result.mills_gradient(0))

    shown = {
        "population": own,
        "selected": np.arange(len(both.names)),
        "selection probability": where,
    }
    index = [(kind, both.names[j]) for kind, features_at in shown.items() for j in features_at]
    estimate = np.hstack([effects[i, at] for i, at in enumerate(shown.values())])
    variance = np.hstack(
        [result.delta_variance(gradients[i, at]) for i, at in enumerate(shown.values())]
    )
    dummies = [name for name, flag in zip(both.names, is_dummy, strict=True) if flag]
    return Table(
        "Average marginal effects",
        ("effect on", "feature"),
        index,
        inference_columns(estimate, np.sqrt(np.where(variance > 0, variance, np.nan)), result.df),
        notes=[f"A change from 0 to 1: {', '.join(dummies)}."] if dummies else [],
    )
