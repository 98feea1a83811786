"""The effect over a grid of bandwidths and trims, with the score fitted once."""

from dataclasses import replace

import numpy as np

from .._inputs.options import read_support
from .._numerics.arrays import Array
from .._runtime import threads_by_rows
from ._kernel_rule import KernelRule
from ._matching import COMPARISON, TREATED, find_overlap, match
from ._problem import MatchingProblem


def effects_over_grid(
    problem: MatchingProblem, bandwidths: Array, trims: Array
) -> tuple[Array, Array]:
    """Effects, (n_trims, n_bandwidths, n_outcomes), and the share of rows that each trim keeps."""
    options, rule, treated = problem.setup.options, problem.setup.rule, problem.treated
    assert isinstance(rule, KernelRule)
    rules = [replace(rule, bandwidths={COMPARISON: h, TREATED: h}) for h in map(float, bandwidths)]
    described = {"att": treated, "atc": ~treated, "ate": np.ones_like(treated)}[options.estimand]
    effects, kept = np.empty((len(trims), len(rules), len(problem.y))), np.empty(len(trims))
    with threads_by_rows():
        _, sample = problem.scored
        for i, trim in enumerate(trims):
            own = replace(options, support=read_support(options.support, trim), trim=trim)
            overlap = find_overlap(sample, own, max(each.reach for each in rules))
            for j, each in enumerate(rules):
                matched = match(sample, own, overlap, each.imputer)
                effects[i, j] = matched.effect
            kept[i] = matched.n_matched / (problem.weights.counts @ described)
    return effects, kept
