"""Quantiles of a standard normal error among the rows that were selected."""

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.special import log_ndtr

from .._numerics.arrays import Array
from .._numerics.bivariate_normal import log_bivariate_cdf
from .._numerics.normal import LOG_ROOT_2PI, mills

_KNOTS = 512  # of a spline that is then right to 1e-6


def selected_quantile(index: Array, rho: float, level: float) -> Array:
    """The ``level`` quantile of e given u > -index, where corr(u, e) = rho and level ≤ 0.5.

    It solves Φ₂(e, index; -rho) = level · Φ(index), for each entry of ``index``.
    """
    if len(index) > _KNOTS:  # a smooth function of the index alone, and flat beyond 9
        index = np.minimum(index, 9.0)
        low, high = np.arcsinh([index.min() - 0.01, index.max() + 0.01])
        knots = np.sinh(np.linspace(low, high, _KNOTS))
        return CubicSpline(knots, selected_quantile(knots, rho, level))(index)
    a = float(np.arctanh(np.clip(rho, -0.999999, 0.999999)))
    goal, e = np.log(level) + log_ndtr(index), rho * mills(index)
    # The log of the distribution function is concave, so Newton's method converges from anywhere.
    for _ in range(100):
        log_cdf = log_bivariate_cdf(e, index, -a)
        log_density = log_ndtr(index * np.cosh(a) + e * np.sinh(a)) - e**2 / 2 - LOG_ROOT_2PI
        step = (goal - log_cdf) * np.exp(log_cdf - log_density)
        e = e + step
        if np.abs(step).max() < 1e-9:
            break
    return e
