"""The one table type."""

import numbers
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtr, stdtrit

from ._extras import require
from ._numerics.arrays import Array
from ._pickling import VersionedPickle
from ._table_formats import Layout, as_html, as_latex, as_markdown, as_text

__all__ = ["Table"]

_MOST_SHOWN = 2000


@dataclass(frozen=True, repr=False, eq=False)
class Table(VersionedPickle):
    """Aligned text in a terminal, HTML in a notebook, a DataFrame through :meth:`to_frame`.

    ``table["estimate"]`` gives a column as an array.

    Attributes
    ----------
    title : str
    index_names : tuple of str
        One name, or two if the rows fall into groups.
    index : sequence of tuple
        Each row's labels.
    columns : mapping of str to array-like
    facts : mapping of str to object
        Shown above the rows.
    notes : sequence of str
        Shown below the rows.
    standard_errors : mapping of str to sequence
        By column; shown in parentheses beneath its values. None leaves a cell blank, here and in
        ``columns``.
    marks : mapping of str to sequence of str
        By column; shown after its values, such as stars.
    """

    title: str
    index_names: tuple[str, ...]
    index: Sequence[tuple[Any, ...]]
    columns: Mapping[str, Any]
    facts: Mapping[str, Any] = field(default_factory=dict)
    notes: Sequence[str] = ()
    standard_errors: Mapping[str, Sequence[float | None]] = field(default_factory=dict)
    marks: Mapping[str, Sequence[str]] = field(default_factory=dict)

    def __getitem__(self, column: str) -> Array:
        values = np.asarray(self.columns[column])
        return values.astype(float) if values.dtype == object else values

    def to_frame(self) -> Any:
        """The rows as a pandas DataFrame, with the facts and notes in its ``attrs``."""
        pandas = require("pandas", "pandas")
        labels = [[row[level] for row in self.index] for level in range(len(self.index_names))]
        index = pandas.MultiIndex.from_arrays(labels, names=self.index_names)
        columns = {}
        for name in self.columns:
            columns[name] = self[name]
            if name in self.standard_errors:
                columns[f"{name} std_error"] = np.array(self.standard_errors[name], dtype=float)
        frame = pandas.DataFrame(
            columns,
            index=index if index.nlevels > 1 else index.get_level_values(0),
        )
        # Parquet stores attrs as JSON.
        facts = {k: v if isinstance(v, int | float) else str(v) for k, v in self.facts.items()}
        frame.attrs = {"facts": facts, "notes": list(self.notes)}
        return frame

    def to_html(self) -> str:
        """The table as HTML, with all text escaped."""
        return as_html(self._layout(_MOST_SHOWN))

    def to_latex(self, title: str | None = None, label: str | None = None) -> str:
        """A ``table`` environment that needs no package, with all text escaped.

        ``title`` replaces the caption, and ``label`` is for ``\\ref``.
        """
        layout = self._layout()
        return as_latex(layout if title is None else replace(layout, title=_text(title)), label)

    def to_markdown(self) -> str:
        """A pipe table, with all text escaped."""
        return as_markdown(self._layout())

    def __repr__(self) -> str:
        return as_text(self._layout(_MOST_SHOWN))

    def _repr_html_(self) -> str:
        return self.to_html()

    def _layout(self, most_rows: int | None = None) -> Layout:
        rows, group = [], None
        for i, labels in enumerate(self.index[:most_rows]):
            if len(labels) > 1 and labels[0] != group:
                group = labels[0]
                rows.append([_text(group)])
            rows += self._lines(i)
        if most_rows is not None and len(self.index) > most_rows:
            rows.append([f"... and {len(self.index) - most_rows:,} more rows; see to_frame()"])
        return Layout(
            title=_text(self.title),
            header=list(map(_text, (self.index_names[-1], *self.columns))),
            rows=rows,
            facts={_text(label): _text(value) for label, value in self.facts.items()},
            notes=list(map(_text, self.notes)),
            is_grouped=len(self.index_names) > 1,
        )

    def _lines(self, i: int) -> list[list[str]]:
        """A row's values and, if it has any, its standard errors."""
        values, errors = [_text(self.index[i][-1])], [""]
        for name, column in self.columns.items():
            se = self.standard_errors[name][i] if name in self.standard_errors else None
            mark = self.marks[name][i] if name in self.marks else ""
            values.append(_cell(column[i], name, *map(str, self.index[i][:-1])) + mark)
            errors.append("" if se is None else f"({format_number(se)})")
        return [values, errors] if any(errors) else [values]


class ShownAsSummary(ABC):
    """A result that prints as its summary table."""

    @abstractmethod
    def summary(self) -> Table: ...

    def __repr__(self) -> str:
        return repr(self.summary())

    def _repr_html_(self) -> str:
        return self.summary().to_html()


def format_number(value: float) -> str:
    """Four significant digits, or more for a large number."""
    if np.isnan(value):
        return "."
    if value == 0 or 1000 <= abs(value) < 1e10:
        return f"{value + 0:,.0f}"
    return f"{value:#.4g}".rstrip(".")


def _text(value: object) -> str:
    if isinstance(value, numbers.Integral):
        return f"{int(value):,}"
    if isinstance(value, float):
        return format_number(value)
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(value))


def _cell(value: float | None, column: str, group: str = "") -> str:
    if value is None:
        return ""
    decimals = {"z": 2, "p_value": 3}.get(column, 1 if column.startswith("percent") else None)
    decimals = 3 if group.startswith("p-value") else decimals
    return _text(value) if decimals is None or np.isnan(value) else f"{value:,.{decimals}f}"


def critical_value(df: float) -> float:
    """Standard errors to each side of a 95% interval, by Student's t."""
    return float(stdtrit(df, 0.975))


def inference_columns(
    estimate: ArrayLike, standard_error: ArrayLike, df: float | Array
) -> dict[str, Array]:
    """Estimates with tests of 0 and 95% intervals, by Student's t; normal if ``df`` is infinite."""
    estimate, standard_error = np.asarray(estimate, float), np.asarray(standard_error, float)
    z = estimate / np.where(standard_error > 0, standard_error, np.nan)
    margin = stdtrit(df, 0.975) * standard_error
    return {
        "estimate": estimate,
        "std_error": standard_error,
        "z": z,
        "p_value": 2 * stdtr(df, -np.abs(z)),
        "lower_95": estimate - margin,
        "upper_95": estimate + margin,
    }
