"""One column of any container, as numbers or as codes with their levels."""

import datetime
import numbers
from dataclasses import dataclass
from typing import Any

import narwhals as nw
import numpy as np

from .._numerics.arrays import Array
from .quantities import QUANTITY_AS_TEXT

MAX_LEVELS = 1000
_TEMPORAL = (datetime.date, datetime.time, datetime.timedelta, np.datetime64, np.timedelta64)
_MISSING_TYPES = ("NoneType", "NAType", "NaTType")  # by name, as pandas is optional
_TOO_WIDE_FOR_NUMPY = (nw.Decimal, nw.Int128, nw.UInt128)


class UnreadableColumnError(ValueError, TypeError):
    """A column of objects. scikit-learn's conventions ask for a ``TypeError`` here."""

    def __init__(self, label: str, kind: str) -> None:
        super().__init__(label, kind)

    def __str__(self) -> str:
        label, kind = self.args
        return (
            f"{label} holds {kind} objects, but each value of this argument must be a string or "
            "a number. Convert the column or leave it out."
        )


@dataclass(frozen=True)
class Column:
    """Numbers with NaN where missing or, if there are ``levels``, codes with -1 where missing."""

    label: str  # how errors refer to it
    values: Array
    levels: tuple[Any, ...] | None = None
    is_declared: bool = False  # of categorical dtype

    @property
    def missing(self) -> Array:
        return np.isnan(self.values) if self.levels is None else self.values < 0

    @property
    def is_text(self) -> bool:
        return any(isinstance(level, str | bytes) for level in self.levels or ())

    def refuse_dates(self) -> None:
        levels = self.levels or ()
        if any(isinstance(x, _TEMPORAL) or type(x).__name__ == "Period" for x in levels):
            raise ValueError(
                f"{self.label} holds dates or durations. Convert it to a number, such as years, "
                "or leave it out."
            )

    def refuse_objects(self) -> None:
        """Raise unless every level is text or a number."""
        self.refuse_dates()
        for level in self.levels or ():
            if not isinstance(level, str | bytes | numbers.Number | np.bool_):
                raise UnreadableColumnError(self.label, type(level).__name__)

    def numbers(self) -> Array:
        if self.levels is None:
            return self.values
        self.refuse_objects()
        if self.is_text:
            example = next(level for level in self.levels if isinstance(level, str | bytes))
            raise ValueError(
                f"{self.label} must be numeric but holds text, such as {example!r}. Convert it to "
                "numbers, with NaN where a value is missing."
            )
        return np.array([*self.levels, np.nan], dtype=float)[self.values]

    def coded(self) -> "Column":
        """With every distinct number as a level."""
        if self.levels is not None:
            return self
        levels, codes = np.unique(self.values, return_inverse=True)
        n_levels = np.count_nonzero(~np.isnan(levels))
        codes[codes >= n_levels] = -1
        return Column(self.label, codes, tuple(levels[:n_levels].tolist()))

    def codes_in(self, levels: tuple[Any, ...]) -> Array:
        """Codes for other levels: -1 where missing, -2 where not among them."""
        own = self.coded()
        if own.levels == levels:
            return own.values
        place = {level: code for code, level in enumerate(levels)}
        return np.array([*(place.get(level, -2) for level in own.levels or ()), -1])[own.values]

    def known_codes(self, levels: tuple[Any, ...], ignores_unknown: bool) -> Array:
        """``codes_in``, but a value that is not among the levels is an error unless ignored."""
        codes = self.codes_in(levels)
        if not ignores_unknown and codes.min() == -2:
            unseen = [level for level in self.coded().levels or () if level not in levels]
            raise ValueError(
                f"{self.label} has categories that fit did not see, such as {unseen[0]!r}. Group "
                "rare levels, or set handle_unknown='ignore' in a selection model or in a "
                "OneHotEncoder upstream."
            )
        return codes

    def feature_levels(self) -> tuple[Any, ...] | None:
        """The levels, if they are fit to be dummy-coded; None for numbers."""
        levels, n_rows = self.levels, len(self.values)
        if levels is None:
            return None
        if not self.is_declared:
            self._refuse_quantities(levels)
        if len(levels) > min(MAX_LEVELS, max(20, n_rows // 2)):
            raise ValueError(
                f"{self.label} has {len(levels):,} levels in {n_rows:,} rows, which looks like an "
                f"ID (the limit is {MAX_LEVELS:,} levels, and one for every two rows). Leave it "
                "out of the features, or group its levels."
            )
        if len(levels) < 2:  # it makes no dummy that could carry a missing value
            self.require_complete()
        return levels

    def _refuse_quantities(self, levels: tuple[Any, ...]) -> None:
        """Amounts, measures and dates would lose their order and size as dummies."""
        self.refuse_objects()
        found = [x for x in levels if not isinstance(x, str) or QUANTITY_AS_TEXT.fullmatch(x)]
        if levels and 2 * len(found) >= len(levels) and self.is_text:
            raise ValueError(
                f"{self.label} holds numbers as text, such as {found[0]!r}. Convert it to "
                "numbers, or give it a categorical dtype to get a dummy for each value."
            )

    def require_complete(self) -> "Column":
        count = np.count_nonzero(self.missing)
        if count:
            raise ValueError(
                f"{self.label} is missing (NaN) in {count} of {len(self.values)} rows. Fill or "
                "drop those rows first."
            )
        return self


def wrap(data: Any) -> Any:
    """A table or series of any library as narwhals's, and anything else as it is."""
    if isinstance(data, np.ndarray):  # asking narwhals takes a twentieth of a small fit's time
        return data
    return nw.from_native(data, allow_series=True, pass_through=True)


def read_column(data: Any, label: str, *, as_ids: bool = False) -> Column:
    """Read a series of any library, a masked or plain array, or a list.

    With ``as_ids``, numbers that float64 could round together are kept exact, as levels.
    """
    series = wrap(data)
    if not isinstance(series, nw.Series):
        return _read_array(as_array(data), label, as_ids)
    dtype, is_pandas = series.dtype, series.implementation.is_pandas_like()
    if dtype.is_numeric() or dtype == nw.Boolean:
        if dtype.is_float() or (dtype not in _TOO_WIDE_FOR_NUMPY and series.null_count() == 0):
            return Column(label, series.to_numpy())
        if not as_ids:
            return Column(label, series.cast(nw.Float64).to_numpy())
    elif dtype == nw.Categorical and _is_arrow(series):
        return _read_dictionary(series, label)
    elif dtype.is_nested():
        raise UnreadableColumnError(label, type(dtype).__name__)
    elif is_pandas and dtype != nw.Object:
        return _read_factorized(series, label)
    elif dtype in (nw.String, nw.Categorical, nw.Enum):
        return _read_strings(series, label)
    return _read_array(np.fromiter(series.to_list(), object, len(series)), label, as_ids)


def as_array(data: Any) -> Array:
    """An array in which numbers stay numbers beside text, and masked entries are missing."""
    if isinstance(data, np.ma.MaskedArray):
        is_numeric = data.dtype.kind in "biuf"
        return np.where(data.mask, np.nan, data.data if is_numeric else data.data.astype(object))
    array = np.asarray(data)
    if array.dtype.kind in "US" and not isinstance(data, np.ndarray):
        return np.asarray(data, dtype=object)
    return array


def _is_arrow(series: nw.Series[Any]) -> bool:
    return series.implementation.is_pyarrow() or hasattr(series.to_native().dtype, "pyarrow_dtype")


def _read_dictionary(series: nw.Series[Any], label: str) -> Column:
    """An Arrow dictionary, whose levels keep their order and their type."""
    arrow = series.to_arrow()
    arrow = arrow.combine_chunks() if hasattr(arrow, "chunks") else arrow
    indices = arrow.indices.cast("int64").fill_null(-1).to_numpy()
    used = np.unique(indices[indices >= 0])
    codes = np.where(indices < 0, -1, used.searchsorted(indices))
    return Column(label, codes, tuple(arrow.dictionary.take(used).to_pylist()), is_declared=True)


def _read_factorized(series: nw.Series[Any], label: str) -> Column:
    """A pandas series of text, categories, dates or sparse numbers."""
    is_declared = series.dtype in (nw.Categorical, nw.Enum)
    codes, levels = series.to_native().factorize(sort=True)
    column = Column(label, codes, tuple(levels.tolist()), is_declared)
    is_number = all(isinstance(level, numbers.Real | np.bool_) for level in levels)
    return Column(label, column.numbers()) if is_number and not is_declared else column


def _read_strings(series: nw.Series[Any], label: str) -> Column:
    text = series.cast(nw.String)
    levels = sorted(text.drop_nulls().unique().to_list())
    if isinstance(series.dtype, nw.Enum):
        present = set(levels)
        levels = [level for level in series.dtype.categories if level in present]
    codes = text.replace_strict(levels, range(len(levels)), return_dtype=nw.Int64).fill_null(-1)
    return Column(label, codes.to_numpy(), tuple(levels), series.dtype != nw.String)


def _read_array(array: Array, label: str, as_ids: bool) -> Column:
    if array.ndim != 1:
        raise ValueError(f"{label} should be a 1d array, got an array of shape {array.shape}.")
    if array.dtype.kind in "biuf":
        return Column(label, array)
    if array.dtype.kind == "c":
        raise ValueError(f"Complex data not supported in {label}.")
    items = list(array) if array.dtype.kind in "mM" else array.tolist()
    kinds = set(map(type, items))
    absent = {kind for kind in kinds if kind.__name__ in _MISSING_TYPES}
    if absent:
        items = [np.nan if type(item) in absent else item for item in items]
    if not as_ids and all(map(_is_number, kinds - absent)):
        values = np.array(items) if not absent else np.array(items, dtype=float)
        return Column(label, values if values.dtype.kind in "biu" else values.astype(float))
    try:
        levels = sorted({item for item in items if item == item}, key=lambda x: (str(type(x)), x))
    except (TypeError, ValueError):  # lists, dicts, arrays
        odd = min(kind.__name__ for kind in kinds - absent if not _is_number(kind))
        raise UnreadableColumnError(label, odd) from None
    place = {level: code for code, level in enumerate(levels)}
    return Column(label, np.array([place.get(item, -1) for item in items]), tuple(levels))


def _is_number(kind: type) -> bool:
    return issubclass(kind, numbers.Number | np.bool_) and not issubclass(kind, _TEMPORAL)
