"""What the matchers share: the score, the support, prediction and the summary."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy.special import expit
from sklearn.base import OneToOneFeatureMixin, RegressorMixin, TransformerMixin
from sklearn.metrics import r2_score
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from .._base import Diagnostic, Estimator, Resample, require_as_in_fit
from .._inputs.encoding import Encoding
from .._inputs.frame import Frame
from .._inputs.groups import FOLD_HINT, Strata, Treatment
from .._inputs.options import check_choice, check_number, read_support
from .._inputs.outcome_leak import refuse_outcome_columns
from .._inputs.specs import resolve_column, resolve_columns
from .._inputs.targets import read_outcomes
from .._inputs.weights import read_sample_weight, read_weights
from .._models.index_model import IndexModel
from .._models.learners import FittedClassifier, check_classifier
from .._numerics.arrays import Array
from .._numerics.features import Features
from .._numerics.weights import Weights
from .._runtime import single_blas_thread
from ..exceptions import EstimationError
from ..tables import Table
from ._balance import Balance, comparable_columns
from ._covariate_checks import linear_outcome_diagnostics, refuse_treatment_products
from ._matching import MatchingOptions, ScoredSample, find_overlap, match, row_weights
from ._result import MatchingReport, MatchingResult, MatchingSetup
from ._rules import MatchingRule
from ._score import FittedScore, ScoreInput
from ._summary import matching_diagnostics, summary_table


@dataclass(frozen=True)
class MatchingData:
    setup: MatchingSetup
    covariates: ScoreInput
    compared: Features  # the score's columns, as the check of balance reads them
    treated: Array
    strata: Array | None
    adjust: Features | None
    y: Array  # (n_outcomes, n_rows)
    weights: Weights
    diagnostics: list[Diagnostic]


def _can_be_feature(frame: Frame, column: int) -> bool:
    return not comparable_columns(frame, [column])[1]


class Matcher(RegressorMixin, TransformerMixin, Estimator):
    treatment: Any
    treated_label: Any
    propensity: Any
    propensity_features: Any
    scale: str
    support: Any
    trim: float
    estimand: str
    adjust: Any
    exact: Any
    population_share: float | None

    def _rule(self, clusters: Any) -> MatchingRule:
        """Check and gather the matcher's own options."""
        raise NotImplementedError

    def _publish(self, result: MatchingResult) -> list[Diagnostic]:
        """Set the matcher's own attributes, and return its own findings."""
        raise NotImplementedError

    def _describe(self, result: MatchingResult) -> tuple[str, dict[str, Any]]:
        raise NotImplementedError

    def fit(self, X: Any, y: Any, sample_weight: Any = None, clusters: Any = None) -> Self:
        """Estimate the score, the support and the effect.

        Parameters
        ----------
        X : array-like or DataFrame of shape (n_samples, n_features)
            The covariates and the treatment.
        y : array-like of shape (n_samples,) or (n_samples, n_outcomes)
            For difference-in-differences, the outcome after less the outcome before.
        sample_weight : array-like of shape (n_samples,), optional
            Read by ``weight_type``.
        clusters : array-like of shape (n_samples,) or column of X, optional
            Labels of groups whose errors may be correlated, for a clustered standard error.

        Returns
        -------
        self
        """
        return self._fit(self._prepare(X, y, sample_weight, clusters))

    def _options(self) -> MatchingOptions:
        check_classifier("propensity", self.propensity, ("logit", "probit", "precomputed"))
        check_choice("scale", self.scale, ("log-odds", "probability"))
        check_choice("estimand", self.estimand, ("att", "atc", "ate"))
        if self.population_share is not None:
            check_number("population_share", self.population_share, 1)
        support = read_support(self.support, self.trim)
        return MatchingOptions(
            self.scale == "probability", support, self.trim, self.estimand, self.population_share
        )

    def _columns(self, frame: Frame, treatment: int) -> tuple[list[int], list[int], list[int]]:
        """The positions of the score's columns, of ``adjust`` and of ``exact``."""

        def columns(name: str) -> list[int]:
            return [j for j in resolve_columns(getattr(self, name), frame, name) if j != treatment]

        adjust = [] if self.adjust is None else columns("adjust")
        exact = [] if self.exact is None else columns("exact")
        left_out = []
        if self.propensity_features is None and self.propensity == "precomputed":
            left_out = adjust + exact
        elif self.propensity_features is None:  # matching already holds a date or an ID fixed
            left_out = [j for j in exact if not _can_be_feature(frame, j)]
        return [j for j in columns("propensity_features") if j not in left_out], adjust, exact

    def _prepare(self, X: Any, y: Any, sample_weight: Any, clusters: Any = None) -> MatchingData:
        options, rule = self._options(), self._rule(clusters)
        frame = Frame.for_fit(self, X)
        outcomes, outcome_names = read_outcomes(y, frame.n_rows)
        weights = read_weights(self.weight_type, X, sample_weight, clusters)
        column = resolve_column(self.treatment, frame, "treatment")
        covariates, adjusted, exact = self._columns(frame, column)
        treatment = Treatment.learn(frame, column, self.treated_label, weights.values)
        treated = treatment.read(frame, weights.values)
        score = ScoreInput.read(self.propensity, frame, covariates)
        compared, diagnostics = Features((), (), frame.n_rows), []
        if self.propensity != "precomputed":
            compared = comparable_columns(frame, covariates)[0]
            refuse_treatment_products(compared, treated)
            refuse_outcome_columns(compared, outcomes, "propensity_features")
            diagnostics = linear_outcome_diagnostics(compared, outcomes)
        adjust = Encoding.learn(frame, adjusted) if adjusted else None
        features = None if adjust is None else adjust.read_complete(frame)
        if features is not None:
            refuse_outcome_columns(features, outcomes, "adjust")
        strata, codes = Strata.learn(frame, exact) if exact else (None, None)
        setup = MatchingSetup(
            options, rule, treatment, strata, adjust, outcome_names, self.weight_type
        )
        return MatchingData(
            setup, score, compared, treated, codes, features, outcomes, weights, diagnostics
        )

    def _estimate(self, data: MatchingData, resample: Resample | None = None) -> FittedScore:
        setup, weights, warm = data.setup, data.weights, None
        if resample is not None:
            reference: MatchingResult = resample.reference._result
            weights, warm = resample.weights, reference.score
            if not resample.reselect_bandwidth:
                setup = replace(setup, rule=setup.rule.settled(reference.matched))
        if not (weights.values @ data.treated and weights.values @ ~data.treated):
            raise EstimationError("One treatment group is empty.")
        is_complete = resample is None or not resample.estimate_only
        score = data.covariates.fit(self, data.treated, weights, warm, is_complete)
        sample = ScoredSample(
            score.log_odds, data.treated, data.strata, weights, data.y, data.adjust
        )
        overlap = find_overlap(sample, setup.options, setup.rule.reach)
        matched = match(sample, setup.options, overlap, setup.rule.imputer)
        self._result = MatchingResult(setup, score.score, matched, data.treated, weights)
        self.effect_ = setup.shaped(matched.effect)
        if not is_complete:
            return score

        used = [d.source_weights(d.share, sample.adjust) for d in matched.directions]
        self.weights_, self.support_ = row_weights(matched, used, len(data.treated))
        se = np.sqrt(setup.rule.variance(matched, sample, used, self.weights_, score.influence))
        self.propensity_ = expit(score.log_odds)
        compared = Features.single(self.propensity_, "propensity") + data.compared
        report = MatchingReport(
            se,
            self.weights_,
            self.support_,
            score.log_odds,
            score.predicted_log_odds,
            data.strata,
            Balance.measure(compared, data.treated, weights, self.weights_, setup.options.estimand),
        )
        self._result = result = replace(self._result, full_report=report)
        self.effect_se_, self.n_matched_ = setup.shaped(se), matched.n_matched
        model = score.score.model
        if isinstance(model, IndexModel) and score.coef_se is not None:
            self.propensity_intercept_, self.propensity_coef_ = float(model.coef[0]), model.coef[1:]
            self.propensity_coef_se_ = score.coef_se[1:]
        elif isinstance(model, FittedClassifier):
            self.propensity_model_ = model.learner
        own = self._publish(result)
        self._diagnostics = (
            data.diagnostics + score.diagnostics + own + matching_diagnostics(result)
        )
        return score

    def _statistic(self) -> Any:
        return self.effect_

    def predict(self, X: Any) -> Array:
        """The imputed no-treatment outcome; outside the support, the nearest supported one."""
        frame, result = Frame.for_predict(self, X), self._result
        return result.setup.shaped(result.impute(frame, result.score.log_odds(frame))[1])

    def predict_effect(self, X: Any) -> Array:
        """The effect as a function of the score, at each row's score.

        It is a cross-validated local linear fit to the matched rows' observed less imputed
        outcomes, held constant beyond their range.
        """
        frame, result = Frame.for_predict(self, X), self._result
        score = result.matched.overlap.line.score(result.score.log_odds(frame))
        return result.setup.shaped(result.effect_curve(score))

    def transform(self, X: Any) -> Array:
        """The columns propensity, in_support (1 or 0) and untreated_outcome."""
        frame, result = Frame.for_predict(self, X), self._result
        log_odds = result.score.log_odds(frame)
        return np.vstack([expit(log_odds), *result.impute(frame, log_odds)]).T

    def fit_transform(
        self, X: Any, y: Any = None, sample_weight: Any = None, clusters: Any = None
    ) -> Array:
        """Fit and transform, leaving each row's own outcome out of its untreated_outcome."""
        self._fit(self._prepare(X, y, sample_weight, clusters))
        result = self._result
        inside, values = result.impute(Frame(X), result.report.log_odds, leave_own_out=True)
        inside = np.where(result.weights.values > 0, self.support_, inside)
        return np.vstack([self.propensity_, inside, values]).T

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """The names of :meth:`transform`'s columns."""
        OneToOneFeatureMixin.get_feature_names_out(self, input_features)
        names = self._result.setup.outcome_names
        suffixes = [""] if names is None else [f"_{name}" for name in names]
        outcomes = [f"untreated_outcome{suffix}" for suffix in suffixes]
        return np.array(["propensity", "in_support", *outcomes], dtype=object)

    def _held_out(self, X: Any, y: Any, sample_weight: Any) -> tuple[Array, Array, Array]:
        """The comparison rows' outcomes, predictions and weights."""
        frame, result = Frame.for_predict(self, X), self._result
        weight, shaped = read_sample_weight(sample_weight, frame.n_rows), result.setup.shaped
        rows = ~result.setup.treatment.read(frame, weight) & (weight > 0)
        if np.count_nonzero(rows) < 2:
            raise ValueError(f"There are too few comparison rows to score. {FOLD_HINT}")
        outcomes, _ = read_outcomes(y, frame.n_rows)
        predictions = result.impute(frame, result.score.log_odds(frame))[1]
        return shaped(outcomes[:, rows]), shaped(predictions[:, rows]), weight[rows]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R² of :meth:`predict` on all comparison rows, supported or not."""
        truth, prediction, weight = self._held_out(X, y, sample_weight)
        return float(r2_score(truth, prediction, sample_weight=weight))

    def summary(self) -> Table:
        """The effect, whom it describes, and how it was estimated."""
        check_is_fitted(self)
        return summary_table(self._result, *self._describe(self._result), self._diagnostics)

    def balance(self, X: Any, sample_weight: Any = None) -> Table:
        """Standardised differences and variance ratios of X's columns, before and after matching.

        If every row has the score, treatment and stratum that it had in ``fit``, the matching
        weights are ``weights_``. Other rows are matched to each other with the fitted score and
        bandwidth. Differences are in standard deviations of the group that the effect describes,
        before matching.
        """
        frame, result = Frame.for_predict(self, X), self._result
        setup, log_odds = result.setup, result.score.log_odds(frame)
        weights = read_weights(setup.weight_type, X, sample_weight)
        is_inherited = sample_weight is None and frame.n_rows == len(result.treated)
        treated = setup.treatment.read(frame, (result.weights if is_inherited else weights).values)
        is_same = result.matches_as_in_fit(frame, log_odds, treated)
        if is_same and (is_inherited or np.array_equal(weights.values, result.weights.values)):
            weights, after = result.weights, result.report.row_weights
            log_odds = result.report.log_odds
        else:
            require_as_in_fit(self, sample_weight=sample_weight)
            with single_blas_thread():
                after = result.rematch(frame, log_odds, treated, weights)
        columns = [j for j in range(frame.n_columns) if j != setup.treatment.column]
        features, skipped = comparable_columns(frame, columns)
        features = Features.single(expit(log_odds), "propensity") + features
        return Balance.measure(features, treated, weights, after, setup.options.estimand).table(
            skipped
        )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        tags.regressor_tags.poor_score = True  # it sees X only through the score
        return tags
