"""The first stage of two-stage least squares, in the two-step's second step."""

import numpy as np
from scipy.linalg import eigh

from .._numerics.arrays import Array, block_diagonal
from ..exceptions import EstimationError

_ROUNDING = 1e-11


def first_stage(moments: Array, instruments: Array, columns: Array) -> tuple[Array, float]:
    """The regressors' fits on the instruments and λ, and Cragg and Donald's F.

    ``moments`` is Σ weight · c cᵀ for c = [the design's columns, λ]. The regressors are the
    ``columns`` of c, and ``instruments`` and the fits are combinations of c. With r the least
    canonical correlation, and l of the m instruments not among the regressors,
    F = (n - m) / l · r² / (1 - r²).
    """
    axes = block_diagonal(instruments, np.ones((1, 1)))
    size = np.sqrt(np.abs((moments @ axes * axes).sum(axis=0)))
    axes /= np.where(size > 0, size, np.inf)
    values, vectors = np.linalg.eigh(axes.T @ moments @ axes)
    basis = axes @ vectors[:, values > _ROUNDING] / np.sqrt(values[values > _ROUNDING])
    loadings = basis.T @ moments[:, columns]
    explained = eigh(loadings.T @ loadings, moments[np.ix_(columns, columns)], eigvals_only=True)
    if explained[0] < _ROUNDING:
        raise EstimationError(
            "There are too few instruments. instrument_features must hold the exogenous outcome "
            "features, and one more column for each outcome feature that it leaves out."
        )
    n_excluded = len(loadings) - np.count_nonzero(explained > 1 - 1e-9)
    if explained[0] > 1 - 1e-9:
        return basis @ loadings, np.inf
    strength = (moments[0, 0] - len(loadings)) / n_excluded * explained[0] / (1 - explained[0])
    return basis @ loadings, float(strength)
