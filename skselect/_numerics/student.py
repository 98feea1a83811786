"""Student's t with unit scale: its log density and log distribution function, with derivatives."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.special import betaln, digamma, polygamma, stdtr

from .arrays import Array

_KNOTS = 96  # for each unit of asinh(x), of a spline that is then right to 1e-10
_MOST_REACH = 30
_LOG_STEP = 0.01
# Five-point differences for a first and a second derivative.
_STENCIL = np.array([[1, -8, 0, 8, -1], [-1, 16, -30, 16, -1]]) / 12 / [[_LOG_STEP], [_LOG_STEP**2]]


class Curve(NamedTuple):
    """A function of x and the degrees of freedom ν, with its first and second derivatives."""

    value: Array
    x: Array
    df: Array
    x_x: Array
    x_df: Array
    df_df: Array


def log_density(x: Array, df: float) -> Array:
    """-log B(ν / 2, 1 / 2) - log(ν) / 2 - (ν + 1) / 2 · log(1 + x² / ν)."""
    return -betaln(df / 2, 0.5) - np.log(df) / 2 - (df + 1) / 2 * np.log1p(x * x / df)


def log_cdf(x: Array, df: float | Array) -> Array:
    return np.log(np.maximum(stdtr(df, x), 1e-300))


def log_density_curve(x: Array, df: float) -> Curve:
    square, halves = x * x, np.array([df + 1, df]) / 2
    inverse = 1 / (df + square)
    first = digamma(halves) @ [0.5, -0.5] - 0.5 / df
    second = polygamma(1, halves) @ [0.25, -0.25] + 0.5 / df**2
    share = square * inverse / df
    return Curve(
        value=log_density(x, df),
        x=-(df + 1) * x * inverse,
        df=first + ((df + 1) * share - np.log1p(square / df)) / 2,
        x_x=(df + 1) * (square - df) * inverse**2,
        x_df=x * (1 - square) * inverse**2,
        df_df=second + share * (1 - (df + 1) * (1 / df + inverse) / 2),
    )


@lru_cache(maxsize=4)
def _table(df: float, reach: int) -> Array:
    """Cubic pieces, (4, 3, n), of log T and its two derivatives in ν, for |asinh(x)| < ``reach``.

    T is slow to compute and those derivatives have no closed form, but all are smooth in x.
    """
    knots = np.linspace(-reach, reach, 2 * reach * _KNOTS + 1)
    values = log_cdf(np.sinh(knots), df * np.exp(_LOG_STEP * np.arange(-2, 3))[:, None])
    once, twice = _STENCIL @ values
    spline = CubicSpline(knots, np.column_stack([values[2], once / df, (twice - once) / df**2]))
    return spline.c.transpose(0, 2, 1).copy()


def log_cdf_curve(x: Array, df: float) -> Curve:
    place = np.arcsinh(x).clip(-_MOST_REACH, _MOST_REACH)
    reach = int(np.abs(place).max()) + 1
    piece = ((place + reach) * _KNOTS).astype(np.intp)  # evenly spaced, so there is no search
    offset = place + reach - piece / _KNOTS
    cubic, square, line, constant = _table(df, reach).take(piece, axis=2, mode="clip")
    value, in_df, twice_in_df = ((cubic * offset + square) * offset + line) * offset + constant
    density = log_density_curve(x, df)
    ratio = np.exp(density.value - value)
    return Curve(
        value, ratio, in_df, ratio * (density.x - ratio), ratio * (density.df - in_df), twice_in_df
    )
