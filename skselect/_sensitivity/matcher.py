"""What the bounds on a hidden confounder need from a matcher."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import logit

from .._inputs.encoding import Encoding
from .._models.flexible.strata import WeightedStrata
from .._numerics.arrays import Array
from .._numerics.features import Features
from .._numerics.variance import covariance, in_one_block
from ..matching._adjustment import ScoredSample
from ..matching._flexible_model import FlexibleModel
from ..matching._learner_model import LearnerModel
from ..matching._matching import COMPARISON, TREATED, find_overlap
from ..matching._neighbor_rule import NeighborRule
from ..matching._pairs import weighted_pairs, whole_pairs
from ..matching._problem import MatchingProblem
from ..matching._result import MatchingResult
from .omitted_variable import MOST_SHARE, OmittedVariable, bias_scale, weight_moments

_MOST_LOG_ODDS = 30.0
_DISAGREEMENT = 2.0  # between the two estimates of ν², beyond which the score is too noisy


@dataclass(frozen=True)
class Unexplained:
    """By row, the terms of σ² and of ν²."""

    squares: Array
    moments: Array
    weight: Array
    is_noisy: bool  # so ν² is the weights' plain mean square

    @classmethod
    def measure(
        cls, problem: MatchingProblem, result: MatchingResult, outcome: int
    ) -> "Unexplained":
        """With the problem's score and outcome model, for the rows that ``result`` describes."""
        sample, weight = problem.scored[1], problem.weights.values
        moments, plain = _weight_terms(sample, result)
        is_noisy = not _DISAGREEMENT * weight @ moments > weight @ plain
        squares = _residuals(sample, problem, outcome) ** 2
        return cls(squares, plain if is_noisy else moments, weight, is_noisy)

    @property
    def sigma2(self) -> float:
        return float(np.average(self.squares, weights=self.weight))

    @property
    def nu2(self) -> float:
        return float(np.average(self.moments, weights=self.weight))

    def gain_over(self, short: "Unexplained") -> tuple[float, float]:
        """The shares of a confounder that adds as much as the columns that ``short`` lacks."""
        gains = short.sigma2 / (self.sigma2 or np.inf) - 1, self.nu2 / short.nu2 - 1
        outcome, treatment = np.clip(gains, 0, MOST_SHARE).tolist()
        return outcome, treatment


def _weight_terms(sample: ScoredSample, result: MatchingResult) -> tuple[Array, Array]:
    weight, treated, matched = sample.weights.values, sample.treated, result.matched
    log_odds, share = sample.log_odds, result.setup.options.population_share
    if share is not None:  # back to the sample's odds
        log_odds = log_odds - logit(share) + logit(np.average(treated, weights=weight))
    on_group = np.zeros((2, len(weight)))
    for direction, mix in zip(matched.directions, matched.mix, strict=True):
        members, inside = treated == direction.group, result.report.in_support
        if inside[members & (weight > 0)].all():  # the effect is about the whole group
            inside = np.ones_like(inside)
        on_group[direction.group] = inside * mix / np.average(members & inside, weights=weight)
    odds = np.exp(log_odds.clip(-_MOST_LOG_ODDS, _MOST_LOG_ODDS))
    return weight_moments(odds, treated, on_group[TREATED], on_group[COMPARISON])


def _residuals(sample: ScoredSample, problem: MatchingProblem, outcome: int) -> Array:
    """Each row's held-out residual from an outcome model of its own group."""
    if sample.outcome_model is None:  # all that is known of the rows is their score
        model = FlexibleModel(Encoding((), (), ()), takes_score=True)
        adjust = model.with_score(Features((), (), len(sample.treated)), sample.log_odds)
        sample = replace(sample, outcome_model=model, adjust=adjust)
    overlap = find_overlap(sample, replace(problem.setup.options, support=None, trim=0.0), 0.0)
    residuals = sample.y[outcome].copy()
    for group in (COMPARISON, TREATED):
        fit, rows = sample.outcome_fit(group, overlap.groups, overlap.line), sample.treated == group
        if fit is not None:
            residuals[rows] -= fit[1][outcome, rows]
    if isinstance(sample.outcome_model, LearnerModel):
        return residuals
    cells = sample.treated + (0 if sample.strata is None else 2 * sample.strata)
    return WeightedStrata(sample.weights.values, cells).demeaned(residuals[None])[0]


def omitted_variable(
    problem: MatchingProblem,
    result: MatchingResult,
    left: Unexplained,
    outcome: int,
    is_one_sided: bool,
) -> OmittedVariable:
    matched, weights = result.matched, problem.weights
    scale, on_scale = bias_scale(left.squares, left.moments, weights.values)
    influence = np.array([problem.influence(result)[outcome], on_scale])
    both = covariance(in_one_block(influence), weights)
    both[0, 0] = result.report.effect_se[outcome] ** 2
    effect = float(matched.effect[outcome])
    return OmittedVariable(effect, scale, both, weights.degrees_of_freedom, is_one_sided)


def pair_differences(result: MatchingResult, y: Array, rng: np.random.Generator) -> Array | None:
    """Treated less untreated outcomes; None unless the matches are independent 1:1 pairs."""
    rule, weights, matched = result.setup.rule, result.weights, result.matched
    is_plain = weights.kind == "none" and weights.clusters is None and len(matched.directions) == 1
    if not (isinstance(rule, NeighborRule) and rule.n_neighbors == 1 and is_plain):
        return None
    [direction] = matched.directions
    if not rule.with_replacement:
        rows, matches = whole_pairs(direction, None, rng)
    elif set(matched.source_weights(None)[0].round(9)) <= {0.0, 1.0}:  # none happens to be reused
        rows, matches, _ = weighted_pairs(matched)
    else:
        return None
    return (
        direction.sign * (y[rows] - y[matches]) if len(rows) == round(matched.n_matched) else None
    )
