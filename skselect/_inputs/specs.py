"""Column specs, as ``ColumnTransformer`` takes them."""

import numbers

import numpy as np

from .._diagnostics import quoted
from .._typing import ColumnSpec
from .formula import is_formula
from .frame import Frame


def resolve_columns(spec: ColumnSpec, frame: Frame, parameter: str) -> list[int]:
    """Positions named by a name, a position, a list of either, a slice, a mask, a callable or a
    formula."""
    everything = range(frame.n_columns)
    if spec is None:
        return list(everything)
    if is_formula(spec):
        return _formula_columns(str(spec), frame, parameter)
    if callable(spec):
        spec = spec(frame.container)
    if isinstance(spec, slice):
        start, stop = spec.start, spec.stop
        start = _position(start, frame, parameter) if isinstance(start, str) else start
        stop = _position(stop, frame, parameter) + 1 if isinstance(stop, str) else stop
        return list(everything[start : stop : spec.step])
    items = list(spec) if np.iterable(spec) and not isinstance(spec, str) else [spec]
    if items and all(isinstance(item, bool | np.bool_) for item in items):
        if len(items) != frame.n_columns:
            raise ValueError(
                f"{parameter} is a mask of {len(items)} columns, but X has {frame.n_columns}."
            )
        return np.flatnonzero(items).tolist()
    positions = [_position(item, frame, parameter) for item in items]
    return (
        sorted(positions) if isinstance(spec, set | frozenset) else list(dict.fromkeys(positions))
    )


def resolve_features(
    spec: ColumnSpec, frame: Frame, parameter: str, treatment: int | None
) -> list[int]:
    """The same without the treatment's column, which is never a feature."""
    columns = [j for j in resolve_columns(spec, frame, parameter) if j != treatment]
    if treatment in frame.sources(columns):
        raise ValueError(f"{parameter} has a term that is made from the treatment.")
    return columns


def _formula_columns(text: str, frame: Frame, parameter: str) -> list[int]:
    formula = next((own for own in frame.formulas if own.text == text), None)
    if formula is None:
        raise ValueError(f"{parameter} takes columns, not a formula; got {text!r}.")
    place = {term.name: frame.n_columns + i for i, (_, term) in enumerate(frame.derived)}
    return [term if isinstance(term, int) else place[term.name] for term in formula.terms]


def resolve_column(spec: ColumnSpec, frame: Frame, parameter: str) -> int:
    positions = resolve_columns(spec, frame, parameter)
    if len(positions) != 1:
        raise ValueError(f"{parameter} must name one column of X, but names {len(positions)}.")
    return positions[0]


def _position(item: object, frame: Frame, parameter: str) -> int:
    if isinstance(item, str):
        if not frame.has_names:
            raise ValueError(
                f"{parameter} names the column {item!r}, but X has no column names that are "
                "strings. Pass such a DataFrame (in a Pipeline, call "
                "set_output(transform='pandas')) or use positions."
            )
        if item not in frame.labels:
            shown = quoted(frame.labels)
            hint = " A formula starts with ~." * ("~" in item or "+" in item)
            raise ValueError(
                f"{parameter} names the column {item!r}, but X has only {shown}.{hint}"
            )
        return frame.names.index(item)
    if not isinstance(item, numbers.Integral) or isinstance(item, bool):
        raise ValueError(f"{parameter} must hold column names or positions, not {item!r}.")
    if not -frame.n_columns <= int(item) < frame.n_columns:
        raise ValueError(
            f"{parameter} names position {item}, but X has n_features = {frame.n_columns}."
        )
    position, labels = int(item) % frame.n_columns, frame.labels
    if item in labels and labels[position] != item:
        raise ValueError(
            f"{parameter} holds {item}, which is the position of one column and the label of "
            "another. Give the columns names, for example with X.columns = X.columns.astype(str), "
            "and use those."
        )
    return position
