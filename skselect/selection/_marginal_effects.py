"""Average marginal effects in Heckman's model."""

from collections.abc import Callable

import numpy as np
from scipy.special import ndtr

from .._inputs.frame import Frame
from .._numerics.arrays import Array
from .._numerics.features import Features
from .._numerics.normal import density, mills, mills_slope
from ..tables import Table, inference_columns
from ._equations import Equations
from ._result import Report

# A function of the selection index, with its first two derivatives.
Curve = Callable[[Array], tuple[Array, Array, Array]]


def _probability(index: Array) -> tuple[Array, Array, Array]:
    height = density(index)
    return ndtr(index), height, -index * height


def _mills(index: Array) -> tuple[Array, Array, Array]:
    ratio = mills(index)
    slope = mills_slope(index, ratio)
    return ratio, -slope, slope * (2 * ratio + index) - ratio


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


def marginal_effects(
    report: Report, equations: Equations, is_dummy: Array, frame: Frame, weight: Array
) -> Table:
    both, params = equations.outcome + equations.selection, report.fit.params
    n_outcome, k = len(equations.outcome.names), len(equations.selection.names) + 1
    where = equations.selection.positions_in(both)
    population = np.zeros((len(both.names), 1 + len(params)))  # each effect, then its gradient
    own = np.arange(n_outcome)
    population[own, 0], population[own, 2 + k + own] = params[1 + k + own], 1.0
    selected, probability = population.copy(), np.zeros(population.shape)

    if report.is_corrected:
        features, weight = equations.selection.read_complete(frame), weight / weight.sum()
        source = np.array([column for column, _ in equations.selection.keys])
        siblings = {
            int(j): np.flatnonzero(source == source[j]) for j in np.flatnonzero(is_dummy[where])
        }
        effects, gradients = _index_effects(_probability, features, params[:k], siblings, weight)
        probability[where, : k + 1] = np.column_stack([effects, gradients])
        effects, gradients = _index_effects(_mills, features, params[:k], siblings, weight)
        selected[where, : k + 1] += report.fit.errors[0].mills * np.column_stack(
            [effects, gradients]
        )
        selected[where, 1:] += np.outer(effects, report.mills_gradient(0))

    rows = np.vstack([population[own], selected, probability[where]])
    index = [("population", both.names[j]) for j in own]
    index += [("selected", name) for name in both.names]
    index += [("selection probability", both.names[j]) for j in where]
    variance = ((rows[:, 1:] @ report.fit.covariance) * rows[:, 1:]).sum(axis=1)
    dummies = [name for name, flag in zip(both.names, is_dummy, strict=True) if flag]
    return Table(
        "Average marginal effects",
        ("effect on", "feature"),
        index,
        inference_columns(rows[:, 0], np.sqrt(np.where(variance > 0, variance, np.nan)), report.df),
        notes=[f"A change from 0 to 1: {', '.join(dummies)}."] * bool(dummies),
    )
