"""X in any container, read column by column without a copy."""

import copy
import math
from collections.abc import Iterable
from functools import cached_property
from typing import Any

import narwhals as nw
import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils import check_array
from sklearn.utils.validation import validate_data

from .._numerics.arrays import Array
from .._typing import Learner, TableLike
from .column import Column, as_array, read_column, wrap
from .formula import Derived, Formula, is_formula

MAX_DENSIFIED_VALUES = 500_000_000
_COPIED_VALUES = 1 << 18  # below this, converting a whole frame beats visiting its columns


class Frame:
    """A table or a matrix, with its columns' names.

    The columns that ``formulas`` derive follow X's own, from position ``n_columns`` on.
    """

    def __init__(self, X: TableLike, formulas: tuple[Formula, ...] = ()) -> None:
        self.native, self.formulas = X, formulas
        self.table = _as_table(X)
        self.array = _as_matrix(X) if self.table is None else None
        self.n_rows, self.n_columns = self.container.shape
        if self.n_rows == 0 or self.n_columns == 0:
            raise ValueError(f"X is empty: it has {self.n_rows} rows and {self.n_columns} columns.")
        self._columns: dict[int, Column] = {}
        self._replaced: set[int] = set()
        self._matrices: dict[str, Array] = {}  # by formula

    def with_formulas(self, specs: Iterable[object], ignores_unknown: bool = False) -> "Frame":
        """With those of the column specs that are formulas learnt from these rows."""
        texts = dict.fromkeys(str(spec) for spec in specs if is_formula(spec))
        if not texts:
            return self
        names = self.names[: self.n_columns]
        new = [Formula.learn(text, names, self.column, ignores_unknown) for text in texts]
        return Frame(self.native, (*self.formulas, *new))

    def with_column(self, j: int, column: Column) -> "Frame":
        """As if X held other values in one column."""
        other = copy.copy(self)
        kept = {i: own for i, own in self._columns.items() if i < self.n_columns}
        vars(other).update(_columns=kept | {j: column}, _replaced=self._replaced | {j})
        unmoved = [own.text for own in self.formulas if j not in own.data.needed]
        vars(other).update(_matrices={k: v for k, v in self._matrices.items() if k in unmoved})
        return other

    @cached_property
    def derived(self) -> list[tuple[Formula, Derived]]:
        """A term that several formulas share stands once."""
        found: dict[str, tuple[Formula, Derived]] = {}
        for formula in self.formulas:
            for term in formula.derived:
                found.setdefault(term.name, (formula, term))
        return list(found.values())

    def has_derived(self, columns: Iterable[int]) -> bool:
        return any(j >= self.n_columns for j in columns)

    def sources(self, columns: Iterable[int]) -> list[int]:
        """The columns of X that these are, or are derived from."""
        parts = (
            [j] if j < self.n_columns else self.derived[j - self.n_columns][1].sources
            for j in columns
        )
        return list(dict.fromkeys(j for part in parts for j in part))

    @property
    def container(self) -> Any:
        return self.array if self.table is None else self.native

    @cached_property
    def labels(self) -> list[Any]:
        return [] if self.table is None else self.table.columns

    @cached_property
    def has_names(self) -> bool:
        return self.table is not None and all(isinstance(label, str) for label in self.labels)

    @cached_property
    def names(self) -> list[str]:
        own = self.labels if self.has_names else [f"x{j}" for j in range(self.n_columns)]
        return own + [term.name for _, term in self.derived]

    @cached_property
    def numeric(self) -> Any:
        """All of X as one matrix, which may be sparse, if it is numeric and that is cheap."""
        matrix = self.array
        if self.table is not None:
            if self.n_rows * self.n_columns > _COPIED_VALUES:
                return None
            if not all(dtype.is_numeric() for dtype in self.table.schema.values()):
                return None
            matrix = self.table.to_numpy()
        return matrix if matrix is not None and matrix.dtype.kind in "biuf" else None

    def take(self, mask: Array) -> "Frame":
        return Frame(take_rows(self.container, np.flatnonzero(mask)), self.formulas)

    def is_matrix(self, columns: range) -> bool:
        """Whether :meth:`numbers` can give these columns."""
        is_own = columns.stop <= self.n_columns and not any(j in columns for j in self._replaced)
        return is_own and self.numeric is not None

    def numbers(self, columns: range) -> Array:
        """Adjacent columns of ``numeric``: a view, or a dense copy if it is sparse."""
        block = self.numeric[:, columns.start : columns.stop]
        if not sparse.issparse(block):
            return block
        if math.prod(block.shape) > MAX_DENSIFIED_VALUES:
            raise ValueError(
                f"The sparse columns of shape {block.shape} are too large to make dense (the limit "
                f"is {MAX_DENSIFIED_VALUES:,} values). Is an ID column being one-hot encoded?"
            )
        return block.toarray()

    def column(self, j: int) -> Column:
        if j not in self._columns:
            self._columns[j] = self._read(j, as_ids=False)
        return self._columns[j]

    def ids(self, j: int) -> Column:
        """A column that labels groups, with every distinct value as a level."""
        return self._read(j, as_ids=True).require_complete().coded()

    def _read(self, j: int, as_ids: bool) -> Column:
        data: Any
        if j >= self.n_columns:
            formula, term = self.derived[j - self.n_columns]
            if formula.text not in self._matrices:
                self._matrices[formula.text] = formula.read(self.column)
            data = self._matrices[formula.text][term.position]
        elif self.table is not None:
            data = self.table.get_column(self.labels[j])
        else:
            data = (
                self.container[:, j]
                if self.numeric is None
                else self.numbers(range(j, j + 1))[:, 0]
            )
        return read_column(data, f"Column {self.names[j]!r}", as_ids=as_ids)


def _as_table(X: TableLike) -> nw.DataFrame[Any] | None:
    table = wrap(X)
    if isinstance(table, nw.LazyFrame):
        raise ValueError("X is a lazy frame. Call its collect method first.")
    return table if isinstance(table, nw.DataFrame) else None


def _as_matrix(X: TableLike) -> Any:
    if isinstance(X, sparse.sparray | sparse.spmatrix):
        return check_array(X.tocsr(), accept_sparse=True, ensure_all_finite=False, input_name="X")
    array = as_array(X)
    if array.ndim == 2 and array.size and array.dtype.kind != "c":
        return array
    return check_array(
        array, dtype=None, ensure_all_finite=False, input_name="X"
    )  # explains why not


def record_columns(estimator: BaseEstimator, X: TableLike) -> None:
    """Set ``n_features_in_`` and, for a table, its column names or other labels."""
    table = _as_table(X)
    labels = [] if table is None else table.columns
    n_names = sum(isinstance(label, str) for label in labels)
    if 0 < n_names < len(labels):
        raise ValueError(
            "X's column labels mix strings with other types. Make them all strings, for example "
            "with X.columns = X.columns.astype(str)."
        )
    validate_data(estimator, X, skip_check_array=True)
    if n_names:  # older scikit-learn does not see the names in current polars
        estimator.feature_names_in_ = np.array(labels, dtype=object)
    elif labels:
        estimator.column_labels_in_ = labels


def check_columns(estimator: Learner, frame: Frame) -> None:
    """Raise unless X has the columns that :func:`record_columns` saw."""
    check_labels(estimator, frame.native)
    known = getattr(estimator, "feature_names_in_", None)
    if known is not None and frame.table is not None and frame.has_names:
        if frame.names == known.tolist():
            return
        if not frame.table.implementation.is_pandas():
            raise ValueError(
                "The feature names should match those that were passed during fit, in the same "
                f"order: expected {known.tolist()}, got {frame.names}."
            )
    validate_data(estimator, frame.container, skip_check_array=True, reset=False)


def check_labels(estimator: Learner, X: TableLike) -> None:
    """scikit-learn checks names that are strings; this checks numbers and tuples."""
    known = getattr(estimator, "column_labels_in_", None)
    table = None if known is None else _as_table(X)
    if table is not None and table.columns != known:
        raise ValueError(
            "The column labels should match those that were passed during fit, in the same "
            f"order: expected {known}, got {table.columns}."
        )


def n_rows_of(data: Any) -> int:
    table = _as_table(data)
    sized = data if table is None else table
    shape = sized.shape if hasattr(sized, "shape") else as_array(data).shape
    if not shape:
        raise ValueError(f"X must be a table or an array; got {type(data).__name__}.")
    if shape[0] == 0:
        raise ValueError("X is empty: it has 0 rows.")
    return shape[0]


def take_rows(data: Any, rows: Array) -> Any:
    """Rows by position, in the container they came in."""
    wrapped = wrap(data)
    if isinstance(wrapped, nw.DataFrame | nw.Series):
        return wrapped[rows].to_native()
    if sparse.issparse(data):
        return data.tocsr()[rows]
    return as_array(data)[rows]


def stack_rows(first: Any, second: Any) -> Any:
    """One table or matrix above another of the same kind."""
    tables = [table for part in (first, second) if (table := _as_table(part)) is not None]
    if tables:
        return nw.concat(tables).to_native()
    return (sparse.vstack if sparse.issparse(first) else np.concatenate)([first, second])


def with_columns_from(X: TableLike, columns: list[int], rows: Array) -> TableLike:
    """A copy in which some columns have the values of other ``rows``."""
    frame = Frame(X)
    if frame.table is not None:
        series = [frame.table.get_column(frame.labels[j]) for j in columns]
        return frame.table.with_columns(own[rows] for own in series).to_native()
    if sparse.issparse(frame.container):
        is_moved = 1.0 * np.isin(np.arange(frame.n_columns), columns)
        return frame.container @ sparse.diags(1 - is_moved) + frame.container[rows] @ sparse.diags(
            is_moved
        )
    moved = frame.container.copy()
    moved[:, columns] = moved[:, columns][rows]
    return moved
