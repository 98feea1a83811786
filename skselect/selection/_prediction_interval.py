"""Intervals for a new outcome in Heckman's model."""

import numpy as np

from .._inputs.frame import Frame
from .._numerics.arrays import Array, row_blocks
from ._families.base import MeanSlopes
from ._result import SelectionResult


def prediction_interval(result: SelectionResult, frame: Frame, side: int, level: float) -> Array:
    """The lower and upper bounds, (n_rows, 2), on one ``side`` of selection or for everyone.

    They are mean + q · √(σ² + v / (1 - ρ² δ)). q is a quantile of e / σ less its mean, whose
    variance is 1 - ρ² δ if it is normal, and v is the variance of the estimated mean.
    """
    errors, law, tail = result.errors, result.law, (1 - level) / 2
    index, selection_index = result.indices(frame, side)
    mean = result.family.mean_slopes(index, selection_index, side, errors)
    uncertainty = _mean_variance(result, frame, mean, selection_index is not None)
    offsets = np.array([[1.0], [-1.0]]) * law.quantile(tail)
    if selection_index is not None:
        margin, rho = side * selection_index, side * errors["rho"].value
        ratio, slope = law.mills_and_slope(margin)
        bounds = [sign * law.selected_quantile(margin, sign * rho, tail) for sign in (1, -1)]
        offsets = np.array(bounds) - rho * ratio
        uncertainty /= 1 + rho**2 * slope.clip(-1, 0)
    return (mean.value + offsets * np.sqrt(errors["sigma"].value ** 2 + uncertainty)).T


def _mean_variance(
    result: SelectionResult, frame: Frame, mean: MeanSlopes, has_selection: bool
) -> Array:
    """By the delta method."""
    parts = [(result.equations.outcome.read(frame), result.place(0), mean.in_index)]
    if has_selection:
        parts.append(
            (result.equations.selection.read(frame), result.selection_place, mean.in_selection)
        )
    variance = np.empty(frame.n_rows)
    for rows in row_blocks(frame.n_rows, 2048):
        gradient = np.zeros((len(result.labels), rows.stop - rows.start))
        gradient[result.error_place] = mean.in_errors[:, rows]
        for features, place, slope in parts:
            gradient[place.start] = 1.0
            features.read(rows, gradient[place][1:])
            gradient[place] *= slope[rows]
        variance[rows] = result.delta_variance(gradient.T)
    return np.abs(variance)
