"""Columns of X as numeric features: numbers as they are, categories as dummies."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from .._numerics.arrays import Array
from .._numerics.features import Features
from .column import Column
from .frame import Frame

MAX_FEATURES = 5000


@dataclass(frozen=True)
class Encoding:
    """What was learnt about some columns at fit. The first level of a category is dropped."""

    columns: tuple[int, ...]
    column_names: tuple[str, ...]
    levels: tuple[tuple[Any, ...] | None, ...]
    ignores_unknown: bool = False  # a category that fit did not see sets no dummy

    @classmethod
    def learn(cls, frame: Frame, columns: list[int], ignores_unknown: bool = False) -> "Encoding":
        is_numeric = frame.numeric is not None
        levels = tuple(None if is_numeric else frame.column(j).feature_levels() for j in columns)
        names = tuple(frame.names[j] for j in columns)
        encoding = cls(tuple(columns), names, levels, ignores_unknown)
        if len(encoding.names) > MAX_FEATURES:
            raise ValueError(
                f"The columns make {len(encoding.names):,} features, more than the limit of "
                f"{MAX_FEATURES:,}. Is an ID column being one-hot encoded? Only a learner of your "
                "own can take more; give the built-in models a few columns."
            )
        return encoding

    @classmethod
    def numeric(cls, frame: Frame, column: int) -> "Encoding":
        """One column, which must hold numbers."""
        return cls((column,), (frame.names[column],), (None,))

    def __add__(self, other: "Encoding") -> "Encoding":
        """These columns, then the other's that are not among them."""
        own = set(self.columns)
        new = [i for i, j in enumerate(other.columns) if j not in own]
        return Encoding(
            self.columns + tuple(other.columns[i] for i in new),
            self.column_names + tuple(other.column_names[i] for i in new),
            self.levels + tuple(other.levels[i] for i in new),
            self.ignores_unknown,
        )

    def with_first_levels(self, least_levels: int = 1) -> "Encoding":
        """A dummy for every level: a placeholder takes the place of the one that is dropped."""
        levels = [(None, *own) if own and len(own) >= least_levels else own for own in self.levels]
        return replace(self, levels=tuple(levels))

    def feature_names(self, column_names: Iterable[str]) -> tuple[str, ...]:
        names: list[str] = []
        for name, levels in zip(column_names, self.levels, strict=True):
            names += [name] if levels is None else [f"{name}_{level}" for level in levels[1:]]
        return tuple(names)

    @cached_property
    def names(self) -> tuple[str, ...]:
        return self.feature_names(self.column_names)

    @cached_property
    def keys(self) -> list[tuple[int, int]]:
        """For each feature, its column and its level's code; 0 if the column is numeric."""
        return [
            (j, code)
            for j, levels in zip(self.columns, self.levels, strict=True)
            for code in ([0] if levels is None else range(1, len(levels)))
        ]

    def positions_in(self, other: "Encoding") -> Array:
        """Where each feature stands among the other's; -1 if it is not there."""
        place = {key: i for i, key in enumerate(other.keys)}
        return np.array([place.get(key, -1) for key in self.keys], dtype=np.intp)

    @cached_property
    def _runs(self) -> list[tuple[range, tuple[Any, ...] | None]]:
        """Adjacent numeric columns go together, as one view of a matrix."""
        runs: list[tuple[range, tuple[Any, ...] | None]] = []
        for j, levels in zip(self.columns, self.levels, strict=True):
            if runs and levels is None and runs[-1][1] is None and runs[-1][0].stop == j:
                runs[-1] = range(runs[-1][0].start, j + 1), None
            else:
                runs.append((range(j, j + 1), levels))
        return runs

    def read(self, frame: Frame) -> Features:
        """The features, with NaN where a value is missing."""
        pieces = []
        for run, levels in self._runs:
            if levels is not None:
                pieces.append(_dummies(frame.column(run.start), levels, self.ignores_unknown))
            elif frame.is_matrix(run):
                pieces.append(frame.numbers(run))
            else:
                pieces += [frame.column(j).numbers()[:, None] for j in run]
        return Features(tuple(pieces), self.names, frame.n_rows)

    def read_complete(self, frame: Frame, rows: Array | None = None) -> Features:
        """The features, which must be finite on the masked ``rows``, or on all."""
        features = self.read(frame)
        with np.errstate(invalid="ignore", over="ignore"):
            self.check(features, features.dot(np.ones(len(features))), rows)
        return features

    def index(
        self, frame: Frame, coef: Array, intercept: float, rows: Array | None = None
    ) -> Array:
        """intercept + features · coef; the product doubles as the check for missing values."""
        features = self.read(frame)
        with np.errstate(invalid="ignore"):
            product = features.dot(coef)
        self.check(features, product, rows)
        product += intercept
        return product

    def check(self, features: Features, product: Array, rows: Array | None = None) -> None:
        """If a ``product`` of the features is not finite, say which columns are to blame."""
        used = slice(None) if rows is None else rows
        if np.isfinite(product).all() or np.isfinite(product[used]).all():
            return
        name = dict(zip(self.columns, self.column_names, strict=True))
        counts = {
            name[j]: np.count_nonzero(~np.isfinite(values[used]))
            for (j, _), values in zip(self.keys, features.columns(), strict=True)
        }
        faults = [f"{name!r} in {count} rows" for name, count in counts.items() if count]
        raise ValueError(
            f"X has missing (NaN) or infinite values: column {', '.join(faults[:10])}. No row is "
            "dropped for you; drop them first, or fill them, as SimpleImputer ahead of this "
            "estimator does. A learner of your own would get them as they are."
            if faults
            else "X has values too large for float64 arithmetic; rescale them."
        )


def _dummies(column: Column, levels: tuple[Any, ...], ignores_unknown: bool) -> Array:
    codes = column.known_codes(levels, ignores_unknown)
    dummies = (np.arange(1, len(levels))[:, None] == codes).T
    return (
        dummies if codes.min() >= 0 else np.where(codes[:, None] == -1, np.float32("nan"), dummies)
    )
