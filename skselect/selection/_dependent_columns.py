"""Columns that are the square or the product of others, so that none of them can move alone."""

import numpy as np

from .._numerics.arrays import Array, spread_rows
from .._numerics.features import Features

_SCREENED_ROWS = 512
_LEFT = 1e-10  # share of a column's variance; float32 rounding leaves less


def find_products(features: Features) -> dict[int, tuple[int, int]]:
    """By feature, the two that it is the product of, up to their origins and its units.

    A look at some rows names the suspects, and all rows confirm them.
    """
    values = features.take(spread_rows(features.n_rows, _SCREENED_ROWS))
    values, columns = values[:, np.isfinite(values).all(axis=0)], list(features.columns())
    found: dict[int, tuple[int, int]] = {}
    for k, i, j in [*_squares(values), *_products(values)]:
        factors = {i, j} & found.keys()
        is_circular = any(k in found[own] for own in factors)
        if k not in found and not is_circular and _is_product(columns[k], columns[i], columns[j]):
            found[k] = i, j
    return found


def _unexplained(targets: Array, regressors: list[Array]) -> Array:
    """The share of each target's variance that a regression leaves; 1 if it is constant."""
    targets = targets - targets.mean(axis=1, keepdims=True)
    design = np.array([own - own.mean() for own in regressors])
    design /= np.maximum(np.linalg.norm(design, axis=1, keepdims=True), 1e-300)
    left = targets - np.linalg.lstsq(design.T, targets.T, rcond=1e-9)[0].T @ design
    total = (targets**2).sum(axis=1)
    return np.divide((left**2).sum(axis=1), total, out=np.ones(len(total)), where=total > 0)


def _is_product(target: Array, first: Array, second: Array) -> bool:
    own = np.array([target, first, second], dtype=float)
    own = own[:, np.isfinite(own).all(axis=0)]
    first, second = own[1:] - own[1:].mean(axis=1, keepdims=True)
    line, curve = (
        _unexplained(own[:1], more)[0]
        for more in ([first, second], [first, second, first * second])
    )
    return bool(curve < _LEFT and curve < 1e-4 * line and line > 1e-14)


def _squares(values: Array) -> list[tuple[int, int, int]]:
    suspects = []
    for i, own in enumerate(values):
        if len(np.unique(own)) > 3:  # on fewer values, any function is a parabola
            left = _unexplained(values, [own, (own - own.mean()) ** 2])
            suspects += [(k, i, i) for k in np.flatnonzero(left < _LEFT).tolist() if k != i]
    return suspects


def _products(values: Array) -> list[tuple[int, int, int]]:
    """Proportional columns have the same ratio of any two weighted sums, and so meet in a sort."""
    probes = np.random.default_rng(0).normal(size=(2, values.shape[1]))
    with np.errstate(all="ignore"):
        own = np.divide(*(probes @ values.T))
        pairs = np.divide(*((values * probe) @ values.T for probe in probes))
    first, second = np.triu_indices(len(values), 1)
    order = pairs[first, second].argsort()
    ratios, suspects = pairs[first, second][order], []
    for k in np.flatnonzero(np.isfinite(own)).tolist():
        low, high = ratios.searchsorted(own[k] + np.array([-1e-5, 1e-5]) * (1 + own[k] ** 2))
        suspects += [
            (k, int(first[p]), int(second[p]))
            for p in order[low:high]
            if k not in (first[p], second[p])
        ]
    return suspects
