"""The bivariate normal distribution function, with relative accuracy in the tails.

Plackett's identity dΦ₂/dρ = φ₂, written in t = atanh(ρ), has the smooth integrand

    exp(-A (1 + e^(-2t)) - B (1 + e^(2t))) / (2π cosh t),   A = (h + k)² / 8,  B = (h - k)² / 8.

Integrating from ρ = 0 shares its nodes among all rows and is fast, but cancels when the result
is tiny. Those rows are integrated from ρ = -1, where every term is positive.
"""

from functools import cache

import numpy as np
from scipy.special import log_ndtr, ndtr, roots_legendre

from .arrays import Array, row_blocks
from .threads import each_block

_BLOCK_VALUES = 100_000  # rows times nodes
_SMALL = 1e-5  # below this, the integral from ρ = 0 has cancelled too many digits
_NEGLIGIBLE = 34.0  # in log units below the integrand's peak


@cache
def _unit_rule(n_nodes: int) -> tuple[Array, Array]:
    nodes, weights = roots_legendre(n_nodes)
    return (nodes + 1) / 2, weights / 2


def log_bivariate_cdf(h: Array, k: Array, atanh_rho: float, sign: Array | None = None) -> Array:
    """log P(U < h, V < k) for standard normals with correlation ``tanh(atanh_rho)``.

    Where ``sign`` is -1, it is V > k instead. That turns the same integral's sign.
    """
    nodes, weights = _unit_rule(int(7 + 9 * abs(atanh_rho)))
    t = atanh_rho * nodes
    rates = (-1 - np.exp(t[:, None] * [-2, 2])) / 8
    weights = weights * (atanh_rho / (2 * np.pi)) / np.cosh(t)
    result, sign = np.empty(len(h)), np.ones(len(h)) if sign is None else sign

    def fill(rows: slice) -> None:
        x, y, side = h[rows], k[rows], sign[rows]
        exponent = rates @ np.square([x + y, x - y])
        # The floor keeps exp away from subnormal numbers, which are slow.
        np.maximum(exponent, -100.0, out=exponent)
        cdf = ndtr(x) * ndtr(side * y) + side * (weights @ np.exp(exponent, out=exponent))
        log_cdf = np.log(np.maximum(cdf, _SMALL), out=result[rows])
        small = np.flatnonzero(cdf < _SMALL)
        if small.size:
            log_cdf[small] = _log_tail(x[small], side[small] * y[small], side[small] * atanh_rho)

    each_block(fill, row_blocks(len(h), _BLOCK_VALUES // len(t)))
    return result


def _log_tail(h: Array, k: Array, end: Array) -> Array:
    """log Φ₂ by the integral from ρ = -1 to tanh(``end``), with nodes placed for each row."""
    a = np.maximum((h + k) ** 2 / 8, 1e-60)
    b = np.maximum((h - k) ** 2 / 8, 1e-60)

    # The range of z = e^(2t) in which a / z + b z is near its least value.
    peak = np.minimum(np.sqrt(a / b), np.exp(2 * end))
    least = a / peak + b * peak
    level = least + _NEGLIGIBLE
    root = level + np.sqrt(np.maximum(level**2 - 4 * a * b, 0))
    high = np.minimum(0.5 * np.log(root / (2 * b)), end)
    low = np.maximum(0.5 * np.log(2 * a / root), np.minimum(high, 0) - _NEGLIGIBLE)

    # Nodes crowd toward the upper end: a long range has almost no mass in its lower part.
    nodes, weights = _unit_rule(96)
    t = high - np.outer(nodes**2, high - low)
    growth = np.exp(t)
    z = growth * growth
    integrand = np.exp(np.minimum(least - a / z - b * z, 0)) * growth / (1 + z)
    integral = (2 * nodes * weights) @ integrand * (high - low) / np.pi
    log_integral = np.log(np.maximum(integral, 1e-300)) - least - a - b

    # At ρ = -1 the probability is that of -max(h, k) < U < min(h, k).
    upper, lower = log_ndtr(np.minimum(h, k)), log_ndtr(-np.maximum(h, k))
    with np.errstate(divide="ignore"):
        log_base = upper + np.log(np.abs(np.expm1(np.minimum(lower - upper, 0))))
    return np.logaddexp(log_base, log_integral)
