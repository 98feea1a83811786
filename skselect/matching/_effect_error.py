"""An estimate of the effect's squared error, to choose the bandwidth and the trim by."""

import numpy as np
from scipy.special import expit

from .._numerics.arrays import Array
from .._numerics.variance import variances
from ..smoothing._smoother import Smoother
from ._imputers import KernelImputer
from ._matching import MatchingDirection
from ._result import MatchingResult
from ._score_line import ScoreLine, pilot_smoothing


def squared_error(result: MatchingResult) -> Array:
    """se² + max(shift² - var(shift), 0), (n_outcomes,).

    The shift is how far trimming and smoothing move the estimate from the effect on all rows that
    the estimand describes. Its square is too large by its variance, on average.
    """
    matched, n_outcomes = result.matched, len(result.matched.effect)
    shift, influence = np.zeros(n_outcomes), np.zeros((n_outcomes, len(result.treated)))
    for direction, mix in zip(matched.directions, matched.mix, strict=True):
        own_shift, own_influence = _shift(
            direction, matched.overlap.line, result.setup.options.on_probability
        )
        shift += mix * direction.sign * own_shift
        influence += mix * direction.sign * own_influence
    excess = shift**2 - variances(influence, result.weights)
    return result.report.effect_se**2 + np.maximum(excess, 0.0)


def _shift(
    direction: MatchingDirection, line: ScoreLine, on_probability: bool
) -> tuple[Array, Array]:
    """The shift in one direction's mean gap, and each row's influence on it.

    With g a pilot fit to the sources, smoothing adds Σ mass · g over the targets less
    Σ weight · g over the sources. Trimming adds Σ trend · (y - g) over the targets.
    """
    targets, imputer = direction.targets, direction.donors.imputer
    sources, mass = imputer.sources, direction.mass / direction.mass.sum()
    pilot = KernelImputer(sources, Smoother(sources.points, *pilot_smoothing(line, sources)))
    has_sources = np.isin(line.strata(targets.x), line.strata(sources.x))
    trend = _trend_weights(direction, line.scores(targets.x), has_sources, on_probability)
    at_targets = pilot.smoother.fit_at(targets.x[has_sources])
    used = imputer.weights(direction.matches, mass[direction.supported]) * sources.points.weight
    on_sources = pilot.weights(at_targets, (mass - trend)[has_sources])
    on_sources -= pilot.weights(pilot.smoother.fit_at(sources.x), used)
    shift = targets.points.mean @ trend + sources.points.mean @ (on_sources * sources.points.weight)

    expected = np.zeros(targets.points.mean.shape)
    expected[:, has_sources] = at_targets.values
    expected += ((targets.points.mean - expected) @ mass)[:, None]
    influence = np.zeros((len(shift), direction.n_rows))
    on_targets = targets.to_rows(trend / targets.points.weight)
    influence[:, targets.rows] = on_targets * (targets.y - targets.to_rows(expected))
    influence[:, sources.rows] = sources.to_rows(on_sources) * pilot.residuals()
    return shift, influence


def _trend_weights(
    direction: MatchingDirection, score: Array, has_sources: Array, on_probability: bool
) -> Array:
    """Weights on the targets' gaps that give slope · (mean score kept - mean score of all).

    Rows are trimmed where their own gaps are too noisy to use. So their effect is read from a line
    through all gaps, each weighted by the probability of the other group, which is its precision.
    """
    weight = direction.targets.points.weight
    moved = np.average(score, weights=direction.mass) - np.average(score, weights=weight)
    treated = score if on_probability else expit(score)
    precision = weight * has_sources * (1 - treated if direction.sign > 0 else treated)
    centred = score - precision @ score / max(precision.sum(), 1e-300)
    variation = precision @ centred**2
    return precision * centred * (moved / variation if variation > 1e-18 else 0.0)
