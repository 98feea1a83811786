"""The standard normal's tails."""

import numpy as np
from scipy.special import erfcx, log_ndtr, ndtr, ndtri

from .arrays import Array

LOG_ROOT_2PI = 0.5 * np.log(2 * np.pi)
Z_95 = float(ndtri(0.975))  # standard errors to each side of a 95% interval
_FAR_TAIL = -20.0  # well before Φ underflows, near -37


def density(x: Array) -> Array:
    """φ(x)."""
    return np.exp(-0.5 * x * x - LOG_ROOT_2PI)


def log_cdf_and_mills(x: Array) -> tuple[Array, Array]:
    """log Φ(x) and the inverse Mills ratio φ(x) / Φ(x), for any finite x."""
    has_tail = x.size > 0 and x.min() < _FAR_TAIL
    central = np.maximum(x, _FAR_TAIL) if has_tail else x
    cdf = ndtr(central)
    value, ratio = np.log(cdf), density(central) / cdf
    if has_tail:
        # erfcx never underflows but costs three times ndtr, so it serves the tail alone.
        tail = x < _FAR_TAIL
        scaled = erfcx(x[tail] / -np.sqrt(2))
        value[tail] = np.log(0.5 * scaled) - 0.5 * x[tail] ** 2
        ratio[tail] = np.sqrt(2 / np.pi) / scaled
    return value, ratio


def log_cdf(x: Array) -> Array:
    """log Φ(x), in half the time of scipy's unless some x is far in the tail."""
    return log_ndtr(x) if x.size > 0 and x.min() < _FAR_TAIL else np.log(ndtr(x))


def probit_log_odds(x: Array) -> Array:
    """log Φ(x) - log Φ(-x)."""
    return log_cdf_and_mills(x)[0] - log_cdf_and_mills(-x)[0]


def mills(x: Array) -> Array:
    """λ(x) = φ(x) / Φ(x)."""
    return log_cdf_and_mills(x)[1]


def mills_slope(x: Array, ratio: Array) -> Array:
    """δ = -dλ/dx = λ (λ + x), from x and λ(x). It lies in (0, 1)."""
    return np.abs(ratio * (ratio + x))


def mills_curvature(x: Array, ratio: Array, slope: Array) -> Array:
    """λ″ = δ (2λ + x) - λ, from x, λ(x) and δ(x)."""
    return slope * (2 * ratio + x) - ratio
