"""Checks on constructor and function arguments."""

import numbers
from collections.abc import Collection
from typing import Any

import numpy as np

from .._numerics.arrays import Array
from ..smoothing._kernels import KERNELS
from ..smoothing._smoother import SmoothingOptions

DEFAULT_TRIM = 0.02


def check_choice(name: str, value: Any, choices: Collection[Any]) -> None:
    if not isinstance(value, str | numbers.Number | np.bool_ | None) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}; got {value!r}.")


def check_count(name: str, value: Any, low: int, high: float = np.inf) -> None:
    is_whole = isinstance(value, numbers.Integral) and not isinstance(value, bool)
    if not is_whole or not low <= value <= high:
        bounds = f"at least {low}" if high == np.inf else f"from {low} to {high:,}"
        raise ValueError(f"{name} must be a whole number, {bounds}; got {value!r}.")


def check_number(name: str, value: Any, high: float = np.inf, *, allow_zero: bool = False) -> None:
    """The value must lie between 0 and ``high``."""
    is_real = isinstance(value, numbers.Real) and not isinstance(value, bool)
    if not is_real or not (0 < value < high or (allow_zero and value == 0)):
        bounds = "at least 0" if allow_zero else "above 0"
        bounds += f" and below {high}" if high < np.inf else " and finite"
        raise ValueError(f"{name} must be a number {bounds}; got {value!r}.")


def read_smoothing(kernel: Any, degree: Any, ridge: Any) -> SmoothingOptions:
    check_choice("kernel", kernel, KERNELS)
    check_count("degree", degree, 0, 1)
    check_choice("ridge", ridge, (True, False))
    return SmoothingOptions(KERNELS[kernel], int(degree), bool(ridge))


def read_bandwidth(bandwidth: Any, method: SmoothingOptions) -> str | float | Array:
    """A rule's name, a number, or an array of candidates."""
    if isinstance(bandwidth, str):
        if bandwidth not in ("cv", "plugin"):
            raise ValueError(
                f"bandwidth must be 'cv', 'plugin', a number or a list; got {bandwidth!r}."
            )
        if bandwidth == "plugin" and method.degree == 0:
            raise ValueError("bandwidth='plugin' is a rule for degree=1; use 'cv' with degree=0.")
        return bandwidth
    candidates = list(bandwidth) if np.iterable(bandwidth) else [bandwidth]
    for candidate in candidates or [bandwidth]:
        check_number("bandwidth", candidate)
    return np.unique(np.array(candidates, float)) if np.iterable(bandwidth) else float(bandwidth)


def read_support(support: Any, trim: Any) -> str | tuple[float, float] | None:
    check_number("trim", trim, 1, allow_zero=True)
    if isinstance(support, str) or not np.iterable(support):
        check_choice("support", support, ("density", "range", None))
    else:
        support = tuple(support)
        is_pair = len(support) == 2 and all(isinstance(end, numbers.Real) for end in support)
        if not is_pair or not 0 <= support[0] < support[1] <= 1:
            raise ValueError(
                f"support must be (low, high) with 0 <= low < high <= 1; got {support}."
            )
    if support != "density" and trim not in (0, DEFAULT_TRIM):
        raise ValueError(
            f"trim={trim} applies to support='density' only, not to support={support!r}."
        )
    return support


def read_prediction(model: Any, override: str | None, choices: Collection[str]) -> str:
    """The kind of prediction that a call asks for, or else the model's own."""
    kind = model.prediction if override is None else override
    check_choice("prediction", kind, choices)
    return kind
