"""The effect over a grid of bandwidths and trims, with the score fitted once."""

from dataclasses import replace
from typing import Any

import numpy as np

from .._inputs.options import read_support
from .._numerics.arrays import Array
from .._runtime import single_blas_thread
from ._matching import COMPARISON, TREATED, ScoredSample, find_overlap, match
from ._propensity_matcher import PropensityMatcher


def sensitivity(
    matcher: PropensityMatcher, X: Any, y: Any, sample_weight: Any, bandwidths: Array, trims: Any
) -> tuple[Array, Array]:
    """Effects, (n_trims, n_bandwidths, n_outcomes), and the share that each trim keeps."""
    data = matcher.set_params(bandwidth=list(bandwidths))._prepare(X, y, sample_weight)
    setup, weights, treated = data.setup, data.weights, data.treated
    described = {"att": treated, "atc": ~treated, "ate": treated | ~treated}[matcher.estimand]
    effects, kept = np.empty((len(trims), len(bandwidths), len(data.y))), np.empty(len(trims))
    with single_blas_thread():
        score = data.covariates.fit(matcher, treated, weights, None, False)
        sample = ScoredSample(score.log_odds, treated, data.strata, weights, data.y, data.adjust)
        for i, trim in enumerate(trims):
            options = replace(setup.options, support=read_support(matcher.support, trim), trim=trim)
            overlap = find_overlap(sample, options, setup.rule.reach)
            for j, h in enumerate(map(float, bandwidths)):
                rule = replace(setup.rule, bandwidths={COMPARISON: h, TREATED: h})
                matched = match(sample, options, overlap, rule.imputer)
                effects[i, j] = matched.effect
            kept[i] = matched.n_matched / (weights.counts @ described)
    return effects, kept
