"""Covariates that must not be matched on: the outcome, and products of the treatment."""

import numpy as np

from .._diagnostics import Diagnostic
from .._numerics.arrays import Array, spread_rows
from .._numerics.features import Features
from ..exceptions import IdentificationWarning, SeparationError

SEPARATION_WAY_OUT = (
    "No row has a counterpart in the other group. If the column was built from the treatment, as "
    "PolynomialFeatures ahead of the matcher does, move that step into propensity=Pipeline(...)."
)
_SCREENED_ROWS = 256  # a look at this many clears nearly every column


def refuse_treatment_products(features: Features, treated: Array) -> None:
    """Refuse a column that is constant in one group and never takes that value in the other.

    A product of the treatment and a signed covariate is such a column, yet no linear index
    separates on it, so the propensity model alone would not notice.
    """
    rows = spread_rows(features.n_rows, _SCREENED_ROWS)
    values = features.take(rows)
    for group in (treated, ~treated):
        own = values[:, group[rows]]
        suspects = np.flatnonzero((own == own[:, :1]).all(axis=1))
        columns = list(features.columns()) if suspects.size else []
        for j in suspects:
            is_same = columns[j] == columns[j][group.argmax()]
            n_group = np.count_nonzero(group)
            if n_group >= 10 and is_same[group].all() and is_same[~group].mean() < 0.01:
                raise SeparationError(
                    f"Column {features.names[j]!r} separates the two groups completely. "
                    f"{SEPARATION_WAY_OUT}"
                )


def linear_outcome_diagnostics(features: Features, y: Array) -> list[Diagnostic]:
    """Warn if the covariates add up to an outcome, as both ends of a change do."""
    rows = spread_rows(features.n_rows, 64 + 2 * len(features))
    if len(rows) < 2 * len(features) + 10:
        return []
    values = np.vstack([features.take(rows), y[:, rows]])
    values = values[np.isfinite(values).all(axis=1)]
    values -= values.mean(axis=1, keepdims=True)
    size = np.linalg.norm(values, axis=1, keepdims=True)
    values /= np.where(size > 0, size, 1.0)
    columns, outcomes = values[: -len(y)].T, values[-len(y) :].T
    residuals = outcomes - columns @ np.linalg.lstsq(columns, outcomes, rcond=None)[0]
    # An outcome with few values can be fitted on so few rows by chance.
    is_varied = np.array([2 * len(np.unique(own)) > len(rows) for own in outcomes.T])
    if not (is_varied & (np.linalg.norm(residuals, axis=0) < 1e-5)).any():
        return []
    message = (
        "The outcome is an exact linear function of the covariates, so matching on them leaves no "
        "room for an effect. Leave out any column that was measured after the treatment."
    )
    return [Diagnostic(message, IdentificationWarning)]
