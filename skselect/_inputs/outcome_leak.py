"""Finding the outcome, or a monotone function of it, among the columns of X."""

import numpy as np
from scipy.special import gammaln

from .._numerics.arrays import Array, spread_rows
from .._numerics.features import Features

_SCREENED_ROWS = 256  # a look at this many clears nearly every column
_LEAST_ORDERS = np.log(1e9)  # a column can follow a shorter or flatter outcome by chance
_LEAST_VALUES = 20  # a coarser column may be a cause so strong that its groups never overlap


def refuse_outcome_columns(features: Features, y: Array, parameter: str) -> None:
    """Raise if a feature ranks the rows as an outcome does. ``y`` is (n_outcomes, n_rows)."""
    rows = spread_rows(features.n_rows, _SCREENED_ROWS)
    values = features.take(rows)
    for outcome in y:
        order = outcome[rows].argsort()
        steps = np.diff(values[:, order], axis=1)[:, np.diff(outcome[rows][order]) > 0]
        suspects = np.flatnonzero((steps >= 0).all(axis=1) | (steps <= 0).all(axis=1))
        columns = list(features.columns()) if suspects.size else []
        for j in suspects:
            if _ranks_alike(columns[j], outcome):
                raise ValueError(
                    f"Column {features.names[j]!r} is the outcome, or rises or falls with it "
                    "without exception. Holding it fixed would pull any effect toward 0. Drop it "
                    f"from X, or leave it out of {parameter}."
                )


def _ranks_alike(column: Array, y: Array) -> bool:
    """Whether y is a monotone function of the column, or the column a finely graded one of y."""
    cuts = np.quantile(y[spread_rows(len(y), _SCREENED_ROWS)], 0.5, method="lower")
    low, high = column[y <= cuts], column[y > cuts]
    if high.size and low.max() > high.min() and high.max() > low.min():
        return False  # spares the sort
    for signed in (column.astype(float), -column.astype(float)):
        order = np.lexsort([signed, y])
        rises, y_rises = np.diff(signed[order]), np.diff(y[order]) > 0
        if not (rises >= 0).all():
            continue
        both = np.flatnonzero((rises > 0) & y_rises)
        sizes = np.diff(np.concatenate([[-1], both, [len(y) - 1]]))
        is_function = len(both) == np.count_nonzero(y_rises) or len(both) >= _LEAST_VALUES
        return bool(is_function and gammaln(len(y) + 1) - gammaln(sizes + 1).sum() > _LEAST_ORDERS)
    return False
