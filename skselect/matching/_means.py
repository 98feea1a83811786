"""The two mean outcomes whose difference is the effect, and their ratio."""

from dataclasses import dataclass, replace

import numpy as np

from .._models.index_model import ScoreInfluence
from .._numerics.arrays import Array
from .._numerics.variance import variances
from ._adjustment import ScoredSample
from ._matching import TREATED, Matching
from ._rules import MatchingRule


@dataclass(frozen=True)
class Means:
    """Of the rows that the effect describes, with the treatment and without; (n_outcomes,)."""

    treated: Array
    untreated: Array
    ratio: Array  # NaN unless the outcome is 0/1 and both means are positive
    log_ratio_se: Array

    @classmethod
    def measure(
        cls,
        matched: Matching,
        rule: MatchingRule,
        sample: ScoredSample,
        used: list[Array],
        through_score: ScoreInfluence | None,
    ) -> "Means":
        untreated = matched.mix @ _untreated_means(matched)
        treated, y = untreated + matched.effect, sample.y
        is_risk = (np.minimum(treated, untreated) > 1e-12) & [
            _is_binary(own, sample.weights.values) for own in y
        ]
        ratio, se = np.full((2, len(y)), np.nan)
        if is_risk.any():
            on_effect, on_untreated = _influences(matched, rule, sample, used, through_score)
            on_log = (on_effect + on_untreated)[is_risk] / treated[is_risk, None]
            on_log -= on_untreated[is_risk] / untreated[is_risk, None]
            ratio[is_risk] = treated[is_risk] / untreated[is_risk]
            se[is_risk] = np.sqrt(variances(on_log, sample.weights))
        return cls(treated, untreated, ratio, se)


def _is_binary(y: Array, weight: Array) -> bool:
    return all(
        ((y[rows] == 0) | (y[rows] == 1) | (weight[rows] == 0)).all()
        for rows in (slice(32), slice(None))
    )


def _untreated_means(matched: Matching) -> Array:
    """By direction: its targets' mean outcome, less its effect if they are treated."""
    return np.array(
        [
            matched.overlap.groups[own.group].points.mean @ own.mass / own.mass.sum()
            - own.effect * (own.group == TREATED)
            for own in matched.directions
        ]
    )


def _influences(
    matched: Matching,
    rule: MatchingRule,
    sample: ScoredSample,
    used: list[Array],
    through_score: ScoreInfluence | None,
) -> tuple[Array, Array]:
    """Each row's on the effect, and on the untreated mean."""
    on_effect = rule.influence(matched, used, sample.weights).total(through_score)
    on_untreated, means = np.zeros(on_effect.shape), _untreated_means(matched)
    for i, direction in enumerate(matched.directions):
        targets, is_treated = matched.overlap.groups[direction.group], direction.group == TREATED
        center = means[i] if matched.has_fixed_mix else matched.mix @ means
        gaps = targets.y - (center + direction.effect * is_treated)[:, None]
        on_untreated[:, targets.rows] += gaps * targets.to_rows(direction.share * matched.scales[i])
        if is_treated and len(means) == 1:
            on_untreated -= on_effect
        elif is_treated:
            alone = replace(matched, directions=(direction,), mix=np.ones(1))
            influence = rule.influence(alone, [used[i]], sample.weights)
            on_untreated -= matched.mix[i] * influence.total(through_score)
    return on_effect, on_untreated
