"""Heckman, Ichimura, Smith and Todd's split of measured bias, and the bias by decile."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._models.index_model import ScoreInfluence
from .._numerics.arrays import Array
from .._numerics.hypothesis_tests import HypothesisTest, wald_test
from .._numerics.variance import covariance, in_one_block
from .._numerics.weights import Weights
from ..smoothing._points import SortedRows
from ._influence import MatchingInfluence
from ._matching import COMPARISON, Matching


def decompose(matched: Matching, y: Array, treated: Array, weight: Array) -> Array:
    """B, B1, B2, B3, the mean selection bias and each group's share in the support, (7, q).

    ``y`` is (q, n_rows). With S the support, m the smooth of the comparisons' outcomes, and sums
    weighted and divided by their group's total weight,

        B  = Σ_{D=1} y - Σ_{D=0} y
        B1 = Σ_{D=1, not S} y - Σ_{D=0, not S} y
        B2 = Σ_{D=1, S} m - Σ_{D=0, S} y
        B3 = Σ_{D=1, S} (y - m)

    The mean selection bias is B3 over the participants' share in S.
    """
    direction, comparison = matched.directions[0], matched.overlap.groups[COMPARISON]
    participants = matched.overlap.groups[1]
    n1, n0 = weight @ treated, weight @ ~treated
    conventional = y @ (weight * treated) / n1 - y @ (weight * ~treated) / n0
    mass0 = matched.overlap.inside[COMPARISON] * comparison.points.weight
    mass1 = direction.matched * participants.points.weight
    inside = participants.points.mean @ mass1 / n1 - comparison.points.mean @ mass0 / n0
    share1, share0 = mass1.sum() / n1, mass0.sum() / n0
    selection = direction.effect * share1
    shares = np.outer([share1, share0], np.ones(len(y)))
    terms = [conventional, conventional - inside, inside - selection, selection, direction.effect]
    return np.vstack([terms, shares])


@dataclass(frozen=True)
class BinnedBias:
    """Mean bias among the supported participants in bins of their score."""

    numbers: Array  # (n_bins,) from 0; a bin without supported rows is left out
    lowest: Array  # scores
    highest: Array
    weight: Array
    bias: Array  # (n_bins, n_outcomes)
    covariance: Array  # (n_bins, n_outcomes, n_bins, n_outcomes)
    effective_size: Array  # (n_bins,) Satterthwaite's degrees of freedom of each bin's variance
    cluster_df: float  # infinite without clusters


def bias_by_bin(
    matched: Matching,
    residuals: Array,
    adjust: Any,
    weights: Weights,
    through_score: ScoreInfluence | None,
    n_bins: int,
    whole_weight: float | None = None,
) -> BinnedBias:
    """Bins hold equal weight, except that tied scores stay together.

    That is of the supported participants or, given their ``whole_weight``, of all.
    """
    direction = matched.directions[0]
    targets, sources, mass = direction.targets, direction.donors.imputer.sources, direction.mass
    score = matched.overlap.line.scores(targets.x)
    _, tie = np.unique(
        np.round(score, 9) if matched.overlap.line.stride else score, return_inverse=True
    )
    tie_mass = np.bincount(tie, mass if whole_weight is None else targets.points.weight)
    middle = (np.cumsum(tie_mass) - tie_mass / 2) / (whole_weight or mass.sum())
    bins = np.floor(middle * n_bins + 1e-9)[tie]
    n_outcomes, used = len(residuals), np.unique(bins[mass > 0])

    influence = np.zeros((len(used), n_outcomes, len(weights.values)))
    rows = []
    for label, own in zip(used, influence, strict=True):
        share = direction.share * (bins == label)
        part = share * targets.points.weight
        bias = (targets.points.mean - direction.imputed) @ part / part.sum()
        source_weights = direction.source_weights(share, adjust)
        sums = MatchingInfluence(*own.shape)
        sums.add_targets(direction, share, direction.imputed, bias, 1 / part.sum())
        sums.add_sources(direction, source_weights, residuals, 1 / part.sum())
        own[:] = sums.total(through_score)
        size = _effective_size((targets, targets.to_rows(share)), (sources, source_weights))
        rows.append([score[share > 0].min(), score[share > 0].max(), part.sum(), size, *bias])
    table = np.array(rows)

    joint = covariance(in_one_block(influence.reshape(-1, len(weights.values))), weights)
    return BinnedBias(
        numbers=used.astype(np.intp),
        lowest=table[:, 0],
        highest=table[:, 1],
        weight=table[:, 2],
        bias=table[:, 4:],
        covariance=joint.reshape(len(used), n_outcomes, len(used), n_outcomes),
        effective_size=table[:, 3],
        cluster_df=weights.degrees_of_freedom,
    )


def _effective_size(*groups: tuple[SortedRows, Array]) -> float:
    """Satterthwaite's degrees of freedom for the variance of a sum with these per-unit weights."""
    terms = [(rows.weights.counts, rows.weights.unit * weights) for rows, weights in groups]
    second = sum(counts @ each**2 for counts, each in terms)
    fourth = sum(counts @ each**4 for counts, each in terms)
    return float(second**2 / fourth)


def zero_bias_test(binned: BinnedBias, outcomes: Array) -> HypothesisTest:
    """Wald test that every bin's bias is 0, for combinations ``outcomes`` (k, n_outcomes).

    A bin's variance rests on few rows, which inflates the statistic; the p-value allows for that
    as Welch's and Hotelling's tests do.
    """
    bias = (binned.bias @ outcomes.T).ravel()
    joint = np.einsum("ai,bicj,dj->bacd", outcomes, binned.covariance, outcomes)
    test = wald_test(bias, joint.reshape(len(bias), len(bias)), binned.cluster_df)
    if test.reason:
        return test
    k, n_bins = len(outcomes), len(binned.bias)
    spare = binned.effective_size - 1 - k - 1
    if spare.min() <= 2:
        return HypothesisTest.unavailable("a bin of the score holds too few rows")
    # Match the mean and variance of a sum of Hotelling statistics with a scaled F.
    mean = k * (spare + k + 1) / spare
    variance = (2 * mean**2 * (spare + k) / (k * (spare - 2))).sum()
    excess = variance / mean.sum() ** 2 * k * n_bins / 2
    df = (k * n_bins - 2 + 4 * excess) / (excess - 1)
    by_rows = HypothesisTest.scaled_f(test.statistic, test.df, mean.sum() * (df - 2) / df, df)
    return max(by_rows, test, key=lambda own: own.p_value)  # the scarcer of rows and clusters
