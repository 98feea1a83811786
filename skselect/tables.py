"""The one table type."""

import html
import numbers
import textwrap
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtr, stdtrit

from ._extras import require
from ._numerics.arrays import Array
from ._pickling import VersionedPickle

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
    """

    title: str
    index_names: tuple[str, ...]
    index: Sequence[tuple[Any, ...]]
    columns: Mapping[str, Any]
    facts: Mapping[str, Any] = field(default_factory=dict)
    notes: Sequence[str] = ()

    def __getitem__(self, column: str) -> Array:
        return np.asarray(self.columns[column])

    def to_frame(self) -> Any:
        """The rows as a pandas DataFrame, with the facts and notes in its ``attrs``."""
        pandas = require("pandas", "pandas")
        labels = [[row[level] for row in self.index] for level in range(len(self.index_names))]
        index = pandas.MultiIndex.from_arrays(labels, names=self.index_names)
        frame = pandas.DataFrame(
            {name: self[name] for name in self.columns},
            index=index if index.nlevels > 1 else index.get_level_values(0),
        )
        # Parquet stores attrs as JSON.
        facts = {k: v if isinstance(v, int | float) else str(v) for k, v in self.facts.items()}
        frame.attrs = {"facts": facts, "notes": list(self.notes)}
        return frame

    def _rows(self) -> list[list[str]]:
        """Cells as text. A group's heading is a row of one cell."""
        rows, group = [], None
        for i, labels in enumerate(self.index[:_MOST_SHOWN]):
            if len(labels) > 1 and labels[0] != group:
                group = labels[0]
                rows.append([_text(group)])
            cells = [_cell(name, values[i]) for name, values in self.columns.items()]
            rows.append([_text(labels[-1]), *cells])
        hidden = len(self.index) - _MOST_SHOWN
        if hidden > 0:
            rows.append([f"... and {hidden:,} more rows; see to_frame()"])
        return rows

    def __repr__(self) -> str:
        indent = "  " * (len(self.index_names) - 1)
        rows = [[self.index_names[-1], *map(_text, self.columns)]]
        rows += [[indent + row[0], *row[1:]] if row[1:] else row for row in self._rows()]
        widths = [max(map(len, cells)) for cells in zip(*(r for r in rows if r[1:]), strict=True)]
        lines = [
            "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]).rstrip()
            for row in rows
        ]
        rule, wrap = "-" * (sum(widths) + 2 * len(widths) - 2), max(sum(widths), 88)
        label_width = max(map(len, self.facts), default=0) + 2
        facts = [
            textwrap.fill(
                label.ljust(label_width) + _text(value), wrap, subsequent_indent=" " * label_width
            )
            for label, value in self.facts.items()
        ]
        notes = [textwrap.fill("* " + _text(n), wrap, subsequent_indent="  ") for n in self.notes]
        return "\n".join(
            [_text(self.title), *facts, rule, lines[0], rule, *lines[1:], rule, *notes]
        )

    def _repr_html_(self) -> str:
        return self.to_html()

    def to_html(self) -> str:
        """The table as HTML, with all text escaped."""

        def tag(name: str, text: object, style: str, span: int = 1) -> str:
            style = f"padding:2px 10px;{style}"
            return f'<{name} colspan="{span}" style="{style}">{html.escape(_text(text))}</{name}>'

        def table(rows: list[str]) -> str:
            body = "".join(f"<tr>{row}</tr>" for row in rows)
            return f'<table style="border-collapse:collapse;margin:6px 0">{body}</table>'

        left, right, rule = "text-align:left;", "text-align:right;", "border-bottom:1px solid gray;"
        rows = [tag("th", self.index_names[-1], left + rule)]
        rows[0] += "".join(tag("th", name, right + rule) for name in self.columns)
        label_style = left + "padding-left:24px" if len(self.index_names) > 1 else left
        for label, *cells in self._rows():
            numbers = "".join(
                tag("td", c, right + "font-variant-numeric:tabular-nums") for c in cells
            )
            heading = tag("th", label, left, len(self.columns) + 1)
            rows.append(tag("td", label, label_style) + numbers if cells else heading)
        facts = [
            tag("td", k, left + "opacity:.7") + tag("td", v, left) for k, v in self.facts.items()
        ]
        notes = "".join(f"<li>{html.escape(_text(note))}</li>" for note in self.notes)
        # The classes stop notebooks from reading a $ in a column's name as mathematics.
        return (
            '<div class="tex2jax_ignore mathjax_ignore" style="max-width:60em">'
            f"<strong>{html.escape(self.title)}</strong>{table(facts)}{table(rows)}"
            f'<ul style="font-size:90%">{notes}</ul></div>'
        )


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


def _cell(column: str, value: float) -> str:
    decimals = {"z": 2, "p_value": 3}.get(column, 1 if column.startswith("percent") else None)
    return _text(value) if decimals is None or np.isnan(value) else f"{value:,.{decimals}f}"


def critical_value(df: float) -> float:
    """Standard errors to each side of a 95% interval, by Student's t."""
    return float(stdtrit(df, 0.975))


def inference_columns(
    estimate: ArrayLike, standard_error: ArrayLike, df: float
) -> dict[str, Array]:
    """Estimates with tests of 0 and 95% intervals, by Student's t; normal if ``df`` is infinite."""
    estimate, standard_error = np.asarray(estimate, float), np.asarray(standard_error, float)
    z = estimate / np.where(standard_error > 0, standard_error, np.nan)
    margin = critical_value(df) * standard_error
    return {
        "estimate": estimate,
        "std_error": standard_error,
        "z": z,
        "p_value": 2 * stdtr(df, -np.abs(z)),
        "lower_95": estimate - margin,
        "upper_95": estimate + margin,
    }
