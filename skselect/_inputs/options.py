"""Checks on constructor and function arguments."""

import numbers
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._numerics.arrays import Array
from .._typing import SupportSpec

MOST_RHO = 0.999


def check_choice(name: str, value: object, choices: Collection[Any]) -> None:
    if not isinstance(value, str | numbers.Number | np.bool_ | None) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}; got {value!r}.")


def check_count(name: str, value: int, low: int, high: float = np.inf) -> None:
    is_whole = isinstance(value, numbers.Integral) and not isinstance(value, bool)
    if not is_whole or not low <= value <= high:
        bounds = f"at least {low}" if high == np.inf else f"from {low} to {high:,}"
        raise ValueError(f"{name} must be a whole number, {bounds}; got {value!r}.")


def check_number(
    name: str, value: float, high: float = np.inf, *, allow_zero: bool = False
) -> None:
    """The value must lie between 0 and ``high``."""
    is_real = isinstance(value, numbers.Real) and not isinstance(value, bool)
    if not is_real or not (0 < value < high or (allow_zero and value == 0)):
        bounds = "at least 0" if allow_zero else "above 0"
        bounds += f" and below {high}" if high < np.inf else " and finite"
        raise ValueError(f"{name} must be a number {bounds}; got {value!r}.")


def read_support(support: SupportSpec, trim: float) -> str | tuple[float, float] | None:
    check_number("trim", trim, 1, allow_zero=True)
    if isinstance(support, str) or not np.iterable(support):
        check_choice("support", support, ("density", "range", None))
    else:
        ends = tuple(support)
        is_pair = len(ends) == 2 and all(isinstance(end, numbers.Real) for end in ends)
        if not is_pair or not 0 <= ends[0] < ends[1] <= 1:
            raise ValueError(f"support must be (low, high) with 0 <= low < high <= 1; got {ends}.")
        support = ends[0], ends[1]
    if support != "density" and trim != 0:
        raise ValueError(
            f"trim={trim} applies to support='density' only, not to support={support!r}."
        )
    return support


def read_prediction(own: str, override: str | None, choices: Collection[str]) -> str:
    """The kind of prediction that a call asks for, or else the model's own."""
    kind = own if override is None else override
    check_choice("prediction", kind, choices)
    return kind


def read_handle_unknown(handle_unknown: str) -> bool:
    """Whether a category that fit did not see is ignored."""
    check_choice("handle_unknown", handle_unknown, ("error", "ignore"))
    return handle_unknown == "ignore"


def read_rho(rho: float | None) -> float | None:
    if rho is None:
        return None
    if not isinstance(rho, numbers.Real) or isinstance(rho, bool) or not abs(rho) <= MOST_RHO:
        raise ValueError(
            f"rho must be None or a number from {-MOST_RHO} to {MOST_RHO}; got {rho!r}."
        )
    return float(rho)


def read_grid(name: str, values: ArrayLike, low: float, high: float) -> Array:
    """The distinct values, in order."""
    grid = np.unique(np.ravel(values))
    if grid.dtype.kind not in "iuf" or not (grid.size and low <= grid[0] and grid[-1] <= high):
        raise ValueError(f"{name} must hold numbers from {low:g} to {high:g}; got {values!r}.")
    return grid.astype(float)


def outcome_position(
    names: Sequence[str] | None, outcome: str | int, parameter: str = "outcome"
) -> int:
    """Of an outcome that is given by its name or its position; ``names`` is None if y was 1-D."""
    known = list(names or ())
    if isinstance(outcome, str) and outcome in known:
        return known.index(outcome)
    size = max(len(known), 1)
    if isinstance(outcome, numbers.Integral) and -size <= outcome < size:
        return int(outcome) % size
    raise ValueError(f"{parameter} must be a position or one of {known}; got {outcome!r}.")
