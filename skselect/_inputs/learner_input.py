"""The columns of X that are handed to a user's own learner."""

from dataclasses import dataclass

import narwhals as nw
import numpy as np
from scipy import sparse

from .._diagnostics import quoted
from .._typing import Learner, TableLike
from .column import UnreadableColumnError
from .frame import Frame


@dataclass(frozen=True)
class LearnerInput:
    """Some columns as they came: in the same container, with their names, dtypes and gaps."""

    columns: list[int]
    column_names: tuple[str, ...]

    @classmethod
    def learn(cls, frame: Frame, columns: list[int], learner: Learner) -> "LearnerInput":
        if not columns:
            raise ValueError(f"{type(learner).__name__} needs at least one feature column.")
        return cls(columns, tuple(frame.names[j] for j in columns))

    def read(self, frame: Frame) -> TableLike:
        if frame.has_derived(self.columns):
            return self._with_derived(frame)
        if frame.table is not None:
            return frame.table[:, self.columns].to_native()
        first, size = self.columns[0], len(self.columns)
        is_run = self.columns == list(range(first, first + size))  # a slice is much quicker
        return frame.container[:, slice(first, first + size) if is_run else self.columns]

    def _with_derived(self, frame: Frame) -> TableLike:
        if frame.table is None or not frame.has_names:
            return np.column_stack([frame.column(j).numbers() for j in self.columns])
        derived = [
            nw.new_series(
                frame.names[j], frame.column(j).values, backend=frame.table.implementation
            )
            for j in self.columns
            if j >= frame.n_columns
        ]
        return frame.table.with_columns(derived)[:, list(self.column_names)].to_native()


def preparation_advice(X: TableLike, learner: str) -> str | None:
    """What X holds that many learners refuse, and the pipeline to write; None if it is plain."""
    if sparse.issparse(X):
        dense = "FunctionTransformer(lambda X: X.toarray())"
        return f"They are sparse. If it needs them dense, pass make_pipeline({dense}, {learner}())."
    frame = Frame(X)
    coded, incomplete = _awkward_columns(frame)
    found = [
        f"{what} in {quoted(frame.names[j] for j in columns)}"
        for what, columns in (("text or categories", coded), ("missing values", incomplete))
        if columns
    ]
    if not found:
        return None
    steps = "SimpleImputer(add_indicator=True)"
    if coded:
        listed = [frame.names[j] if frame.has_names else j for j in coded]
        encoder = f"OneHotEncoder(handle_unknown='ignore', sparse_output=False), {listed}"
        steps = f"make_column_transformer(({encoder}), remainder={steps})"
    return (
        f"They hold {' and '.join(found)}. If it cannot take those, pass "
        f"make_pipeline({steps}, {learner}())."
    )


def _awkward_columns(frame: Frame) -> tuple[list[int], list[int]]:
    """Those that are not numbers, and the numbers that are missing somewhere."""
    coded, incomplete = [], []
    for j in range(frame.n_columns):
        try:
            column = frame.column(j)
        except UnreadableColumnError:  # no encoder would help
            continue
        if column.levels is not None:
            coded.append(j)
        elif np.any(column.missing):
            incomplete.append(j)
    return coded, incomplete
