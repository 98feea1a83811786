"""The plug-in bandwidth of Ruppert, Sheather and Wand's rule of thumb."""

import numpy as np

from .._numerics.arrays import Array
from ._bandwidth import HeldOut
from ._kernels import Kernel
from ._points import SortedRows

_MOST_BLOCKS = 12  # of quartics; enough for several waves, and cheap on 1,000 bins


def plugin_bandwidth(rows: SortedRows, kernel: Kernel) -> float:
    """h = (15 σ² (b - a) / (n · mean m″²))^(1/5), for the Epanechnikov kernel on [a, b].

    It minimises a local linear fit's asymptotic error. σ² and m″ come from quartics fitted in
    blocks, whose number Mallows' Cp picks.
    """
    low, high = rows.points.quantile([0.01, 0.99])
    if high <= low:
        return float(rows.x[-1] - rows.x[0]) or 1.0
    held = HeldOut.binned(rows, (high - low) / 1000)
    inside = (held.x >= low) & (held.x <= high)
    x, weight, mean = held.x[inside], held.weight[inside], held.mean[:, inside]
    if len(x) < 6:  # too few for a quartic: keep the points apart
        return float(np.diff(rows.x).min() / max(1, kernel.reach / 3))
    noise = held.squares[:, inside].sum(axis=1)
    n = weight.sum() ** 2 / (weight @ held.leave[inside])
    most = int(np.clip(min(n // 20, len(x) // 8, 4 + n**0.5 // 25), 1, _MOST_BLOCKS))

    counts = np.arange(1, most + 1)
    fits = np.array([_blocked_quartics(x, weight, mean, blocks) for blocks in counts.tolist()])
    squares, curvature = (fits[:, 0] + noise) / weight.sum(), fits[:, 1] / weight.sum()
    variance = squares / np.maximum(1 - 5 * counts / n, 0.1)[:, None]
    floor = np.maximum(variance[-1], 1e-20 * mean.var(axis=1) + 1e-300)
    chosen = (n * squares / floor + 10 * counts[:, None]).argmin(axis=0), np.arange(len(mean))
    roughness = np.mean(curvature[chosen] / np.maximum(variance[chosen], floor))
    widest = 2 * (high - low)
    fifth_power = 15 * (high - low) / n / max(roughness, 1e-12 / (high - low) ** 4)
    return float(kernel.stretch * min(fifth_power**0.2, widest))


def _blocked_quartics(x: Array, weight: Array, mean: Array, blocks: int) -> Array:
    """The residual sum of squares and Σ m″², each (n_outcomes,)."""
    block = (np.cumsum(weight) - weight / 2) * blocks // weight.sum()
    totals = np.zeros((2, len(mean)))
    for part in np.split(np.arange(len(x)), np.flatnonzero(np.diff(block)) + 1):
        if len(part) < 2:
            continue
        half = np.ptp(x[part]) / 2
        powers = np.vander((x[part] - x[part[0]]) / half - 1, min(5, len(part)), increasing=True)
        root, y = np.sqrt(weight[part])[:, None], mean[:, part].T
        coef = np.linalg.lstsq(powers * root, (y - y[0]) * root, rcond=None)[0]
        second = np.polynomial.polynomial.polyder(coef, 2, scl=1 / half)
        bend = powers[:, : len(second)] @ second
        totals += weight[part] @ np.array([y - y[0] - powers @ coef, bend]) ** 2
    return totals
