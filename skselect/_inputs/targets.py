"""What comes with X, row for row: outcomes, weights and clusters."""

import warnings

import narwhals as nw
import numpy as np
from sklearn.exceptions import DataConversionWarning

from .._diagnostics import quoted
from .._numerics.arrays import Array
from .._typing import TargetLike
from ..exceptions import EstimationError
from .column import Column, as_array, read_column, wrap


def _split(
    data: TargetLike | None, label: str, n_rows: int | None, as_ids: bool = False
) -> tuple[list[Column], list[str] | None]:
    """The columns of 1-D or 2-D data; their names, or None if it is 1-D."""
    if data is None:
        raise ValueError(f"This estimator requires {label} to be passed, but the target y is None.")
    wrapped = wrap(data)
    names, parts = None, [wrapped if isinstance(wrapped, nw.Series) else None]
    if isinstance(wrapped, nw.LazyFrame):
        raise ValueError(f"{label} is a lazy frame. Call its collect method first.")
    if isinstance(wrapped, nw.DataFrame):
        names, parts = [str(name) for name in wrapped.columns], list(wrapped.iter_columns())
    elif parts[0] is None:
        array = as_array(data)
        parts = list(array.T) if array.ndim == 2 else [array]  # type: ignore[list-item]
        names = [f"y{j}" for j in range(len(parts))] if array.ndim == 2 else None
    columns = [read_column(part, label, as_ids=as_ids) for part in parts]
    length = len(columns[0].values) if columns else 0
    if n_rows is not None and length != n_rows:
        raise ValueError(
            f"Found inconsistent numbers of samples: X has {n_rows} rows and {label} has {length}."
        )
    return columns, names


def read_vector(
    data: TargetLike | None, label: str, n_rows: int | None, *, as_ids: bool = False
) -> Column:
    columns, names = _split(data, label, n_rows, as_ids)
    if names is not None:
        if len(columns) != 1 or label != "y":
            raise ValueError(f"{label} should be a 1d array, but has {len(columns)} columns.")
        warnings.warn(
            "A column-vector y was passed when a 1d array was expected.",
            DataConversionWarning,
            stacklevel=4,
        )
    return columns[0]


def _finite(column: Column) -> Array:
    values = column.numbers().astype(float, copy=False)
    count = np.count_nonzero(np.isinf(values))
    if count:
        raise ValueError(
            f"{column.label} is infinite in {count} rows (the log of 0?). If those outcomes were "
            "not observed, set them to NaN."
        )
    return values


def read_outcome(y: TargetLike | None, n_rows: int | None, *, complete: bool = False) -> Array:
    """float64, NaN where the outcome was not observed."""
    column = read_vector(y, "y", n_rows)
    return _finite(column.require_complete() if complete else column)


def read_outcomes(y: TargetLike | None, n_rows: int) -> tuple[Array, list[str] | None]:
    """Complete outcomes, (n_outcomes, n_rows), and their names if y is 2-D."""
    columns, names = _split(y, "y", n_rows)
    values = [_finite(column.require_complete()) for column in columns]
    return values[0][None] if len(values) == 1 else np.array(values), names


def read_labels(y: TargetLike | None, n_rows: int | None) -> tuple[Array, Array]:
    """Sorted class labels, and each row's position among them; -1 where not observed."""
    column = read_vector(y, "y", n_rows).coded()
    classes, position = np.unique(np.array(column.levels), return_inverse=True)
    return classes, np.append(position, -1)[column.values]


def read_binary_outcome(y: TargetLike | None, weight: Array) -> tuple[Array, Array]:
    """The two labels, and by row 1 for the second, 0 for the first and NaN where not observed."""
    classes, codes = read_labels(y, len(weight))
    used = np.flatnonzero(np.bincount(codes + 1, weight, len(classes) + 1)[1:])
    if len(used) > 2:
        way_out = (
            ". Mark unobserved labels as NaN or None. If this comes from "
            "cross_val_predict(method='predict_proba'), which recodes NaN as a third class, use "
            "skselect.model_selection.cross_val_predict_proba instead."
        )
        if classes.dtype.kind == "f" and (classes != np.rint(classes)).any():
            way_out = ", and is continuous (Unknown label type); use a regressor."
        raise ValueError(
            f"Only binary classification is supported, but y has {len(used)} labels, "
            f"{quoted(classes[used])}{way_out}"
        )
    if len(used) == 0:
        raise EstimationError("No row is selected: every outcome in y is missing.")
    if len(used) == 1:
        raise EstimationError("The observed rows of y hold one class only; two are needed.")
    return classes[used], np.where(codes < 0, np.nan, codes == used[1])


def series_name(y: TargetLike | None) -> list[str] | None:
    """The name of a series that has one, in a list."""
    name = getattr(y, "name", None)
    return [name] if isinstance(name, str) and name else None
