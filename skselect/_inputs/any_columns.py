"""Whatever a user's learner takes, as numbers for the built-in nuisance fits."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import narwhals as nw
import numpy as np
from scipy import sparse

from .._numerics.arrays import Array
from .._numerics.features import Features
from .column import Column, UnreadableColumnError, read_column
from .encoding import Encoding
from .frame import Frame

_MOST_SEARCHED = 200  # features, as the search costs their square for each row
_FEW_LEVELS = 20


@dataclass(frozen=True)
class ColumnValues:
    """Features, with NaN where missing."""

    searched: Features  # for curves and products
    others: Features  # too many for that
    indicators: sparse.csr_array | None  # categories with many levels, or a wide sparse X

    @property
    def is_wide(self) -> bool:
        return len(self.others) > 0 or self.indicators is not None


@dataclass(frozen=True)
class AnyColumns:
    """How to read all of a frame. Text counts as categories, and an unseen level as none."""

    searched: Encoding
    others: Encoding
    times: tuple[int, ...]
    many_levels: dict[int, tuple[Any, ...]]
    stays_sparse: bool

    @classmethod
    def learn(cls, frame: Frame, favoured: Collection[int] = ()) -> "AnyColumns":
        """If there are too many columns to search, only the ``favoured`` ones are."""
        times, levels = _sorted_by_kind(frame)
        many = {j: own for j, own in levels.items() if own and len(own) > _FEW_LEVELS}
        plain = [j for j in levels if j not in many]

        def encoding(columns: list[int]) -> Encoding:
            names, own = tuple(frame.names[j] for j in columns), tuple(levels[j] for j in columns)
            # With a dummy for every level, it does not matter which level comes first.
            return Encoding(tuple(columns), names, own, ignores_unknown=True).with_first_levels(3)

        searched, others = plain, []
        if len(plain) > _MOST_SEARCHED or len(encoding(plain).names) > _MOST_SEARCHED:
            searched = sorted(set(favoured) & set(plain))[:_MOST_SEARCHED]
            others = sorted(set(plain) - set(searched))
        stays_sparse = bool(others) and sparse.issparse(frame.container)
        others = [] if stays_sparse else others
        return cls(encoding(searched), encoding(others), times, many, stays_sparse)

    def read(self, frame: Frame) -> ColumnValues:
        searched = self.searched.read(frame)
        for j in self.times:
            searched += Features.single(_timestamps(frame, j), frame.names[j])
        blocks = [_indicators(frame.column(j), own) for j, own in self.many_levels.items()]
        indicators = sparse.csr_array(sparse.hstack(blocks, format="csr")) if blocks else None
        if self.stays_sparse:
            indicators = sparse.csr_array(frame.container)
        return ColumnValues(searched, self.others.read(frame), indicators)


def _sorted_by_kind(frame: Frame) -> tuple[tuple[int, ...], dict[int, tuple[Any, ...] | None]]:
    """The columns of dates, and each other column's levels; None if it holds numbers."""
    if frame.numeric is not None:
        return (), dict.fromkeys(range(frame.n_columns))
    dtypes = [] if frame.table is None else frame.table.schema.dtypes()
    times = tuple(j for j, dtype in enumerate(dtypes) if dtype in (nw.Date, nw.Datetime))
    try:
        return times, {j: frame.column(j).levels for j in range(frame.n_columns) if j not in times}
    except UnreadableColumnError as error:
        raise ValueError(
            f"{error.args[0]} holds {error.args[1]} objects, which the built-in nuisance fits "
            "cannot read. Spread it over numeric columns ahead of this estimator."
        ) from None


def _timestamps(frame: Frame, j: int) -> Array:
    if frame.table is None:
        raise ValueError(f"Column {j} held dates in fit, so X must be a DataFrame.")
    series = frame.table.get_column(frame.labels[j])
    return read_column(series.dt.timestamp("ms"), f"Column {frame.names[j]!r}").values


def _indicators(column: Column, levels: tuple[Any, ...]) -> sparse.csr_array:
    """One for each level, and one for a missing value."""
    codes = column.codes_in(levels)
    entries = (1.0 * (codes >= -1), np.maximum(codes + 1, 0), np.arange(len(codes) + 1))
    return sparse.csr_array(entries, shape=(len(codes), len(levels) + 1))
