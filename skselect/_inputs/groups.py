"""Columns of X that divide the rows: the treatment, and exact-matching strata."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._numerics.arrays import Array
from ..exceptions import EstimationError
from .frame import Frame

FOLD_HINT = (
    "In cross-validation, use skselect.model_selection.TreatmentKFold: the default folds follow "
    "the row order."
)


@dataclass(frozen=True)
class Treatment:
    """The column of X that says who was treated."""

    column: int
    name: str
    values: tuple[Any, Any]  # untreated, treated

    def __str__(self) -> str:
        return f"{self.name} = {self.values[1]}"

    @classmethod
    def learn(cls, frame: Frame, j: int, treated_label: object, weight: Array) -> "Treatment":
        column = frame.column(j).require_complete()
        values = column.values if weight.all() else column.values[weight > 0]
        ends = [values.min(), values.max()]
        if ends[0] == ends[1]:
            raise EstimationError(
                f"{column.label}, the treatment, has one value only in these {len(values)} "
                f"sample(s), so one group is empty. {FOLD_HINT}"
            )
        if ((values != ends[0]) & (values != ends[1])).any():
            raise ValueError(
                f"{column.label}, the treatment, must have two values but has "
                f"{len(np.unique(values))}. If X comes from a ColumnTransformer, its columns have "
                "moved: name the treatment."
            )
        labels = [end.item() if column.levels is None else column.levels[end] for end in ends]
        if treated_label is None and column.is_text:
            raise ValueError(
                f"{column.label}, the treatment, holds text {labels}; set treated_label to one."
            )
        if treated_label is not None and treated_label not in labels:
            raise ValueError(f"treated_label={treated_label!r} is not among the values {labels}.")
        treated = max(labels) if treated_label is None else treated_label
        return cls(j, frame.names[j], (labels[labels[0] == treated], treated))

    def read(self, frame: Frame, weight: Array) -> Array:
        column = frame.column(self.column).require_complete()
        if column.levels is None and not any(isinstance(value, str) for value in self.values):
            # A scaler upstream need not round the same way twice.
            slack = 1e-6 * abs(float(self.values[1]) - float(self.values[0]))
            values = column.values.astype(float)
            other, treated = (np.abs(values - float(value)) <= slack for value in self.values)
        else:
            codes = column.codes_in(self.values)
            other, treated = codes == 0, codes == 1
        if not (other | treated | (weight == 0)).all():
            raise ValueError(f"{column.label}, the treatment, has values other than {self.values}.")
        return treated


@dataclass(frozen=True)
class Strata:
    """The combinations of values that the ``exact`` columns took at fit."""

    columns: tuple[int, ...]
    names: tuple[str, ...]
    levels: tuple[tuple[Any, ...], ...]
    combinations: tuple[Array, ...]  # after each column, the sorted keys seen so far

    @classmethod
    def learn(cls, frame: Frame, columns: list[int]) -> tuple["Strata", Array]:
        codes, levels, combinations = np.zeros(frame.n_rows, dtype=np.intp), [], []
        for j in columns:
            column = frame.ids(j)
            levels.append(column.levels or ())
            seen, codes = np.unique(codes * len(levels[-1]) + column.values, return_inverse=True)
            combinations.append(seen)
        names = tuple(frame.names[j] for j in columns)
        return cls(tuple(columns), names, tuple(levels), tuple(combinations)), codes

    def read(self, frame: Frame) -> Array:
        """Codes; every combination that fit did not see gets the one after the last."""
        codes, known = np.zeros(frame.n_rows, dtype=np.intp), np.ones(frame.n_rows, dtype=bool)
        for j, levels, seen in zip(self.columns, self.levels, self.combinations, strict=True):
            own = frame.ids(j).codes_in(levels)
            key = codes * len(levels) + own
            codes = seen.searchsorted(key).clip(max=len(seen) - 1)
            known &= (own >= 0) & (seen[codes] == key)
        return np.where(known, codes, len(self.combinations[-1]))
