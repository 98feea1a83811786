"""What the matchers share: the score, the support, prediction and the summary."""

from abc import abstractmethod
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit
from sklearn.base import OneToOneFeatureMixin, RegressorMixin, TransformerMixin
from sklearn.metrics import r2_score
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from .._base import Estimator
from .._inputs.column_checks import far_value_diagnostics
from .._inputs.frame import Frame
from .._inputs.groups import Strata, Treatment
from .._inputs.options import check_choice, check_number, read_support
from .._inputs.outcome_leak import refuse_outcome_columns
from .._inputs.specs import resolve_column, resolve_features
from .._inputs.targets import read_outcomes
from .._inputs.weights import read_sample_weight, read_weights
from .._models.learners import CrossFitting
from .._models.probability import ClassifierModel, IndexModel
from .._models.probability_fit import (
    ProbabilityRole,
    check_probability_model,
    read_probability_input,
)
from .._numerics.arrays import Array
from .._numerics.features import Features
from .._runtime import single_blas_thread
from .._typing import (
    ColumnSpec,
    CrossValidator,
    GroupsLike,
    Learner,
    Seed,
    SupportSpec,
    TableLike,
    TargetLike,
    WeightsLike,
)
from ..tables import Table
from ._balance import Balance, can_be_feature, comparable_columns
from ._covariate_checks import (
    SEPARATION_WAY_OUT,
    linear_outcome_diagnostics,
    refuse_treatment_products,
)
from ._matching import COMPARISON, MatchingOptions
from ._outcome_options import check_outcome_model, read_outcome_model, two_value_bounds
from ._problem import MatchingProblem
from ._result import MatchingResult, MatchingSetup
from ._rules import MatchingRule
from ._summary import summary_table

_PROPENSITY = ProbabilityRole(
    "propensity", "propensity_features", ("logit", "probit", "precomputed"), SEPARATION_WAY_OUT
)


class Matcher(RegressorMixin, TransformerMixin, Estimator[MatchingResult]):
    """Matching on a propensity score. A subclass says how, by its :class:`MatchingRule`."""

    treatment: str | int
    treated_label: object
    propensity: str | Learner
    propensity_features: ColumnSpec
    scale: str
    support: SupportSpec
    trim: float
    estimand: str
    outcome_model: str | Learner | None
    adjust: ColumnSpec
    exact: ColumnSpec
    population_share: float | None
    cv: CrossValidator
    n_jobs: int | None
    random_state: Seed

    @abstractmethod
    def _rule(self, has_clusters: bool) -> MatchingRule:
        """Check and gather the matcher's own options."""

    @abstractmethod
    def _outcome_model(self) -> str | Learner | None:
        """What ``outcome_model`` and ``adjust`` together ask for."""

    @abstractmethod
    def _describe(self, result: MatchingResult) -> tuple[str, dict[str, str]]:
        """The summary's title, and its lines about the rule."""

    def fit(
        self,
        X: TableLike,
        y: TargetLike,
        sample_weight: WeightsLike = None,
        clusters: GroupsLike = None,
    ) -> Self:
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
        return self.fit_problem(self.prepare(X, y, sample_weight, clusters))

    def _options(self) -> MatchingOptions:
        check_probability_model(self.propensity, _PROPENSITY)
        check_outcome_model(self.outcome_model)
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
            return resolve_features(getattr(self, name), frame, name, treatment)

        adjust = [] if self.adjust is None else columns("adjust")
        exact = [] if self.exact is None else columns("exact")
        left_out = []
        if self.propensity_features is None and self.propensity == "precomputed":
            left_out = adjust + exact
        elif self.propensity_features is None:  # matching already holds a date or an ID fixed
            left_out = [j for j in exact if not can_be_feature(frame, j)]
        return [j for j in columns("propensity_features") if j not in left_out], adjust, exact

    def prepare(
        self,
        X: TableLike,
        y: TargetLike | None,
        sample_weight: WeightsLike,
        clusters: GroupsLike = None,
    ) -> MatchingProblem:
        options, rule = self._options(), self._rule(clusters is not None)
        frame = self.read_frame(X, reset=True)
        outcomes, outcome_names = read_outcomes(y, frame.n_rows)
        weights = read_weights(self.weight_type, X, sample_weight, clusters)
        column = resolve_column(self.treatment, frame, "treatment")
        covariates, adjusted, exact = self._columns(frame, column)
        treatment = Treatment.learn(frame, column, self.treated_label, weights.values)
        treated = treatment.read(frame, weights.values)
        cross_fitting = CrossFitting.read(self, frame, treated, weights)
        propensity = read_probability_input(
            self.propensity,
            _PROPENSITY,
            frame,
            covariates,
            cross_fitting,
            population_share=self.population_share,
        )
        compared, diagnostics = Features((), (), frame.n_rows), []
        if self.propensity != "precomputed":
            compared = comparable_columns(frame, covariates)[0]
            refuse_treatment_products(compared, treated)
            refuse_outcome_columns(compared, outcomes, "propensity_features")
            diagnostics = linear_outcome_diagnostics(compared, outcomes)
            diagnostics += far_value_diagnostics(compared, weights)
        model = read_outcome_model(
            self._outcome_model(),
            frame,
            None if self.adjust is None else adjusted,
            [] if self.propensity == "precomputed" else covariates,
            cross_fitting,
        )
        adjust = None if model is None else model.read(frame)
        if adjusted:
            refuse_outcome_columns(comparable_columns(frame, adjusted)[0], outcomes, "adjust")
        bounds = two_value_bounds(outcomes, weights) if model and model.is_flexible else None
        strata, codes = Strata.learn(frame, exact) if exact else (None, None)
        return MatchingProblem(
            setup=MatchingSetup(
                options, rule, treatment, strata, model, outcome_names, bounds, self.weight_type
            ),
            propensity=propensity,
            compared=compared,
            treated=treated,
            strata=codes,
            adjust=adjust,
            y=outcomes,
            diagnostics=tuple(diagnostics),
            weights=weights,
        )

    def _set_attributes(self, result: MatchingResult) -> None:
        report, score = result.report, result.score
        self.effect_, self.effect_se_ = result.statistic, result.setup.shaped(report.effect_se)
        self.weights_, self.support_ = report.row_weights, report.in_support
        self.propensity_, self.n_matched_ = expit(report.log_odds), result.matched.n_matched
        if isinstance(score, IndexModel) and report.score_se is not None:
            coef = score.linear.coef
            self.propensity_intercept_, self.propensity_coef_ = float(coef[0]), coef[1:]
            self.propensity_coef_se_ = report.score_se[1:]
        elif isinstance(score, ClassifierModel):
            self.propensity_model_ = score.learner
        adjustment = result.matched.adjustments[COMPARISON]
        if adjustment is not None and adjustment.term_names is not None:
            self.outcome_terms_ = adjustment.term_names

    def predict(self, X: TableLike) -> Array:
        """The imputed no-treatment outcome; outside the support, the nearest supported one."""
        frame, result = self.read_frame(X), self.result_
        return result.setup.shaped(result.impute(frame, result.score.log_odds(frame))[1])

    def predict_effect(self, X: TableLike) -> Array:
        """The effect as a function of the score, at each row's score.

        It is a cross-validated local linear fit to the matched rows' observed less imputed
        outcomes, held constant beyond their range.
        """
        frame, result = self.read_frame(X), self.result_
        score = result.matched.overlap.line.score(result.score.log_odds(frame))
        return result.setup.shaped(result.effect_curve(score))

    def transform(self, X: TableLike) -> Array:
        """The columns propensity, in_support (1 or 0) and untreated_outcome."""
        frame, result = self.read_frame(X), self.result_
        log_odds = result.score.log_odds(frame)
        return np.vstack([expit(log_odds), *result.impute(frame, log_odds)]).T

    def fit_transform(
        self,
        X: TableLike,
        y: TargetLike | None = None,
        sample_weight: WeightsLike = None,
        clusters: GroupsLike = None,
    ) -> Array:
        """Fit and transform, leaving each row's own outcome out of its untreated_outcome."""
        result = self.fit_problem(self.prepare(X, y, sample_weight, clusters)).result_
        inside, values = result.impute(
            self.read_frame(X), result.report.log_odds, leave_own_out=True
        )
        inside = np.where(result.weights.values > 0, self.support_, inside)
        return np.vstack([self.propensity_, inside, values]).T

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> Array:
        """The names of :meth:`transform`'s columns."""
        OneToOneFeatureMixin.get_feature_names_out(self, input_features)
        names = self.result_.setup.outcome_names
        suffixes = [""] if names is None else [f"_{name}" for name in names]
        outcomes = [f"untreated_outcome{suffix}" for suffix in suffixes]
        return np.array(["propensity", "in_support", *outcomes], dtype=object)

    def score(self, X: TableLike, y: TargetLike, sample_weight: WeightsLike = None) -> float:
        """R² of :meth:`predict` on all comparison rows, supported or not."""
        frame = self.read_frame(X)
        truth, prediction, weight = self.result_.comparison_predictions(
            frame,
            read_outcomes(y, frame.n_rows)[0],
            read_sample_weight(sample_weight, frame.n_rows),
        )
        return float(r2_score(truth, prediction, sample_weight=weight))

    def summary(self) -> Table:
        """The effect, whom it describes, and how it was estimated."""
        check_is_fitted(self)
        return summary_table(self.result_, *self._describe(self.result_))

    def balance(self, X: TableLike, sample_weight: WeightsLike = None) -> Table:
        """Standardised differences and variance ratios of X's columns, before and after matching.

        If every row has the score, treatment and stratum that it had in ``fit``, the matching
        weights are ``weights_``. Other rows are matched to each other with the fitted score and
        bandwidth. Differences are in standard deviations of the group that the effect describes,
        before matching.
        """
        frame, result = self.read_frame(X), self.result_
        setup, log_odds = result.setup, result.score.log_odds(frame)
        weights = read_weights(setup.weight_type, X, sample_weight)
        is_inherited = sample_weight is None and frame.n_rows == len(result.treated)
        treated = setup.treatment.read(frame, (result.weights if is_inherited else weights).values)
        is_same = result.matches_as_in_fit(frame, log_odds, treated)
        if is_same and (is_inherited or np.array_equal(weights.values, result.weights.values)):
            weights, after = result.weights, result.report.row_weights
            log_odds = result.report.log_odds
        else:
            result.require_as_in_fit(sample_weight=sample_weight)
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
