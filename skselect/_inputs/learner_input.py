"""The columns of X that are handed to a user's own learner."""

from dataclasses import dataclass
from typing import Any

import narwhals as nw
from sklearn.compose import ColumnTransformer

from .._numerics.arrays import Array
from .._typing import (
    Learner,
)
from .encoding import Encoding
from .frame import Frame


@dataclass(frozen=True)
class LearnerInput:
    """Dummy-coded float64 columns or, for a learner that holds a ``ColumnTransformer``, the
    columns as they came. A frame stays a frame, so that the learner can use the names."""

    columns: list[int]
    column_names: tuple[str, ...]
    encoding: Encoding | None

    @classmethod
    def learn(cls, frame: Frame, columns: list[int], learner: Learner) -> "LearnerInput":
        if not columns:
            raise ValueError(f"{type(learner).__name__} needs at least one feature column.")
        is_raw = any(isinstance(part, ColumnTransformer) for part in learner.get_params().values())
        names = tuple(frame.names[j] for j in columns)
        return cls(columns, names, None if is_raw else Encoding.learn(frame, columns))

    def read(self, frame: Frame, rows: Array | None = None) -> Any:
        """All rows; only the masked ``rows`` need be complete."""
        if self.encoding is None:
            if frame.table is None:
                return frame.container[:, self.columns]
            return frame.table[:, self.columns].to_native()
        values = self.encoding.read_complete(frame, rows).to_array()
        if frame.table is None or not frame.has_names:
            return values
        backend = frame.table.implementation
        return nw.from_numpy(values, list(self.encoding.names), backend=backend).to_native()
