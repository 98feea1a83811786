"""Intervals for a new outcome in Heckman's model."""

import numpy as np
from scipy.special import ndtri

from .._inputs.frame import Frame
from .._numerics.arrays import Array, row_blocks
from .._numerics.normal import mills, mills_slope
from ._result import SelectionResult
from ._selected_quantile import selected_quantile


def prediction_interval(result: SelectionResult, frame: Frame, side: int, level: float) -> Array:
    """The lower and upper bounds, (n_rows, 2), on one ``side`` of selection or for everyone.

    They are mean + q · √(σ² + v / (1 - ρ² δ)). q is a quantile of e / σ less its mean, whose
    variance is 1 - ρ² δ, and v is the variance of the estimated mean.
    """
    errors, tail = result.errors, (1 - level) / 2
    index, selection_index = result.indices(frame, side)
    mean, rho = result.family.mean(index, selection_index, side, errors), errors["rho"].value
    ratio = slope = np.zeros(frame.n_rows)
    offsets = np.array([[1.0], [-1.0]]) * ndtri(tail)
    if selection_index is None:
        side = 0
    else:
        margin, own = side * selection_index, side * rho
        ratio = mills(margin)
        slope = mills_slope(margin, ratio)
        bounds = [selected_quantile(margin, own, tail), -selected_quantile(margin, -own, tail)]
        offsets = np.array(bounds) - own * ratio
    uncertainty = _mean_variance(result, frame, side, side * ratio, slope) / (1 - rho**2 * slope)
    return (mean + offsets * np.sqrt(errors["sigma"].value ** 2 + uncertainty)).T


def _mean_variance(
    result: SelectionResult, frame: Frame, side: int, ratio: Array, slope: Array
) -> Array:
    """The delta method for x·β + ρσ·λ, whose gradient is (-ρσ δ z, x, λ) in (γ, β, ρσ)."""
    outcome, outcome_at = result.equations.outcome.read(frame), result.place(0)
    selection = result.equations.selection.read(frame) if side else None
    variance = np.empty(frame.n_rows)
    for rows in row_blocks(frame.n_rows, 2048):
        gradient = np.outer(result.mills_gradient(0), ratio[rows])
        gradient[outcome_at.start] = 1.0
        outcome.read(rows, gradient[outcome_at][1:])
        if selection is not None:
            own = gradient[result.selection_place]
            own[0] = 1.0
            selection.read(rows, own[1:])
            own *= -result.errors["inverse_mills"].value * slope[rows]
        variance[rows] = result.delta_variance(gradient.T)
    return np.abs(variance)
