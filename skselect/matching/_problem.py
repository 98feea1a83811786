"""Estimating a match from checked inputs."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import expit

from .._base import Problem, Resample
from .._diagnostics import Diagnostic, quoted
from .._models.index_model import ScoreInfluence
from .._models.probability import ProbabilityModel
from .._models.probability_fit import IndexFit, ProbabilityFit, ProbabilityInput
from .._numerics.arrays import Array
from .._numerics.features import Features
from ..exceptions import EstimationError
from ._adjustment import ScoredSample
from ._balance import Balance
from ._cache import FitCache
from ._kd_index import Places
from ._matching import find_overlap, match, row_weights
from ._means import Means
from ._result import MatchingReport, MatchingResult, MatchingSetup
from ._summary import matching_diagnostics


@dataclass(frozen=True)
class MatchingProblem(Problem[MatchingResult]):
    """The treatment, the covariates and the outcomes."""

    setup: MatchingSetup
    propensity: ProbabilityInput
    compared: Features  # the score's columns, as the check of balance reads them
    treated: Array
    strata: Array | None
    adjust: Any  # the outcome model's columns
    coordinates: Places | None
    y: Array  # (n_outcomes, n_rows); zeros if the fit has no outcome
    diagnostics: tuple[Diagnostic, ...]  # of the inputs
    cache: FitCache | None = None

    def estimate(self, resample: Resample[MatchingResult] | None = None) -> MatchingResult:
        setup = self.setup
        if resample is None:
            score, sample = self.scored
        else:
            if not resample.reselect_bandwidth:
                setup = setup.settled(resample.reference.matched, resample.has_same_columns)
            score, sample = replace(self, setup=setup).fit_score(resample.reference.score)
        overlap = find_overlap(sample, setup.options, setup.rule.reach)
        matched = match(sample, setup.options, overlap, setup.rule.imputer)
        result = MatchingResult(setup, score.model, matched, self.treated, self.weights)
        if resample is not None and resample.estimate_only:
            return result
        result = replace(result, full_report=self._report(result, score, sample))
        diagnostics = (*self.diagnostics, *_score_diagnostics(score), *matching_diagnostics(result))
        return replace(result, diagnostics=diagnostics)

    @cached_property
    def scored(self) -> tuple[ProbabilityFit, ScoredSample]:
        """The score's fit and the rows with their scores, which all uses of this problem share."""
        return self.fit_score() if self.cache is None else self._from_cache(self.cache)

    def fit_score(
        self, warm: ProbabilityModel | None = None
    ) -> tuple[ProbabilityFit, ScoredSample]:
        """``warm`` is the whole sample's score, if this is a resample."""
        weights = self.weights
        if not (weights.values @ self.treated and weights.values @ ~self.treated):
            raise EstimationError("One treatment group is empty.")
        score = self.propensity.fit(self.treated, weights, warm)
        return score, self._sample(score)

    def _sample(self, score: ProbabilityFit) -> ScoredSample:
        model = self.setup.outcome_model
        return ScoredSample(
            score.log_odds,
            self.treated,
            self.strata,
            self.weights,
            self.y,
            model,
            None if model is None else model.with_score(self.adjust, score.log_odds),
            score.folds,
            self.coordinates,
        )

    def _from_cache(self, cache: FitCache) -> tuple[ProbabilityFit, ScoredSample]:
        """As :meth:`fit_score`, with the outcome model fitted too."""

        def fit_both() -> tuple[ProbabilityFit, dict[int, Any]]:
            (score, sample), options = self.fit_score(), replace(self.setup.options, support=None)
            overlap = find_overlap(sample, options, self.setup.rule.reach)
            for group in options.source_groups:
                sample.outcome_fit(group, overlap.groups, overlap.line)
            return score, sample.fits

        score, fits = cache.get(fit_both)
        sample = self._sample(score)
        sample.fits.update(fits)
        return score, sample

    def influence(self, result: MatchingResult) -> Array:
        """Each row's influence on the effect of this problem's result, (n_outcomes, n_rows)."""
        (score, sample), matched = self.scored, result.matched
        sums = result.setup.rule.influence(
            matched, matched.source_weights(sample.adjust), self.weights
        )
        return sums.total(self._through(score))

    def _through(self, score: ProbabilityFit) -> ScoreInfluence | None:
        """The score's own error counts only if rows are matched on it."""
        return score.influence if self.coordinates is None else None

    def _report(
        self, result: MatchingResult, score: ProbabilityFit, sample: ScoredSample
    ) -> MatchingReport:
        matched, setup = result.matched, result.setup
        used = matched.source_weights(sample.adjust)
        weights, in_support = row_weights(matched, used, len(self.treated))
        variance, through_score = np.zeros(len(self.y)), self._through(score)
        if setup.has_outcome:
            variance = setup.rule.variance(matched, sample, used, weights, through_score)
        compared = Features.single(expit(score.log_odds), "propensity") + self.compared
        return MatchingReport(
            effect_se=np.sqrt(variance),
            means=Means.measure(matched, setup.rule, sample, used, through_score),
            row_weights=weights,
            in_support=in_support,
            log_odds=score.log_odds,
            predicted_log_odds=score.predicted_log_odds(),
            strata=self.strata,
            balance=Balance.measure(
                compared, self.treated, self.weights, weights, setup.options.estimand
            ),
            score_se=score.standard_errors() if isinstance(score, IndexFit) else None,
        )


def _score_diagnostics(score: ProbabilityFit) -> list[Diagnostic]:
    """Aliasing and separation leave the effect right, so they are notes and not warnings."""
    notes = []
    if isinstance(score, IndexFit):
        if score.aliased_names.size:
            notes.append(
                f"Aliased, and left out of the propensity model: {quoted(score.aliased_names)}."
            )
        if score.binary.diverging.any():
            count = np.count_nonzero(np.isinf(score.log_odds) & (score.weights.values > 0))
            notes.append(
                f"{quoted(score.diverging_names)} predicts the treatment without error on "
                f"{count:,} rows, all outside the support."
            )
    return [*map(Diagnostic, notes), *score.diagnostics()]
