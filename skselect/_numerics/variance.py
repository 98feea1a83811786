"""From each row's influence on some estimates to their covariance.

An estimate's error is about Σ wᵢ ψᵢ, with ψᵢ the influence of row i per unit of its weight.
Scores serve as well as influences: a linear map of the ψ maps their covariance alike.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from .arrays import Array
from .weights import Clusters, Weights

# Each call runs through the rows anew, in blocks of (rows, (n_estimates, n_block)).
Influences = Callable[[], Iterable[tuple[slice | Array, Array]]]

_MOST_LEVERAGE = 0.9  # it is 1 where one cluster alone identifies a coefficient


@dataclass(frozen=True)
class Sandwich:
    """The choice of a sandwich covariance over a model's classical one."""

    weights: Weights
    correct_leverage: bool = True

    def meat(self, scores: Influences) -> Array:
        """The covariance of the scores' weighted sum."""
        return covariance(scores, self.weights, correct_leverage=self.correct_leverage)


def covariance(influences: Influences, weights: Weights, *, correct_leverage: bool = True) -> Array:
    """The sandwich covariance, (n_estimates, n_estimates).

    For n independent observations it is n / (n - 1) · Σ w² ψ ψᵀ. For G clusters, with
    s_g = Σ w ψ over cluster g, it is G / (G - 1) · Σ s_g s_gᵀ.
    """
    clusters = weights.clusters
    if clusters is None:
        size = float(weights.counts.sum())
        return _moments(influences, weights.squares) * size / (size - 1)
    totals = _cluster_totals(influences, weights.values, clusters)
    if correct_leverage:
        totals = _leverage_corrected(totals, influences, weights.values, clusters)
    return (totals * clusters.counts) @ totals.T * clusters.size / (clusters.size - 1)


def variances(influence: Array, weights: Weights) -> Array:
    """Each estimate's variance on its own, from influences of shape (n_estimates, n_rows)."""
    return np.array([covariance(in_one_block(row[None]), weights)[0, 0] for row in influence])


def in_one_block(influence: Array) -> Influences:
    """Influences that are held whole, (n_estimates, n_rows)."""
    return lambda: [(slice(None), influence)]


def _moments(influences: Influences, weight: Array) -> Array:
    """Σ weight · ψ ψᵀ."""
    return np.asarray(sum((block * weight[rows]) @ block.T for rows, block in influences()))


def _cluster_totals(influences: Influences, weight: Array, clusters: Clusters) -> Array:
    """Σ weight · ψ over one copy of each cluster, (n_estimates, n_codes)."""
    totals = np.empty((0, 0))
    for rows, block in influences():
        if totals.size == 0:
            totals = np.zeros((len(block), len(clusters.counts)))
        codes = clusters.codes[rows]
        for total, values in zip(totals, block * weight[rows], strict=True):
            np.add.at(total, codes, values)
    return totals / np.maximum(clusters.counts, 1)


def _leverage_corrected(
    totals: Array, influences: Influences, weight: Array, clusters: Clusters
) -> Array:
    """(I - H_g)^(-1/2) s_g, Bell and McCaffrey's correction for few or uneven clusters.

    A fit leans toward each cluster by its leverage H_g, which shrinks s_g. H_g = B_g B⁻¹ is the
    cluster's share of B = Σ w ψ ψᵀ, which stands in for the information and so also serves
    estimators that have no likelihood. To spare a matrix for each cluster, we take

        s_g + H_g s_g · ((1 - h)^(-1/2) - 1) / h,

    with h the Rayleigh quotient of H_g along s_g. That is exact if H_g has one eigenvalue but 0.
    """
    moments = _moments(influences, weight)
    scale = np.sqrt(moments.diagonal())
    scale[scale == 0] = 1.0
    outer = np.outer(scale, scale)
    inverse = np.linalg.pinv(moments / outer, 1e-10, hermitian=True) / outer
    directions = inverse @ totals

    def pulls() -> Iterable[tuple[slice | Array, Array]]:
        for rows, block in influences():
            own = directions.take(clusters.codes[rows], axis=1)
            yield rows, block * np.einsum("kn,kn->n", block, own)

    pulled = _cluster_totals(pulls, weight, clusters)
    once, twice = (pulled * directions).sum(axis=0), (pulled * (inverse @ pulled)).sum(axis=0)
    root = np.sqrt(1 - np.clip(twice / np.maximum(once, 1e-300), 0, _MOST_LEVERAGE))
    return totals + pulled / (root * (1 + root))
