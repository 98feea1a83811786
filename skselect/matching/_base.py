"""What all matchers offer: the effect, predictions and reports."""

from abc import abstractmethod
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit
from sklearn.base import OneToOneFeatureMixin, RegressorMixin, TransformerMixin, clone
from sklearn.metrics import r2_score
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from .._diagnostics import count_of
from .._inputs.formula import is_formula
from .._inputs.frame import Frame, take_rows
from .._inputs.targets import read_outcomes
from .._inputs.weights import read_sample_weight, read_weights
from .._models.probability import ClassifierModel, IndexModel
from .._numerics.arrays import Array
from .._numerics.features import Features
from .._runtime import threads_by_rows, warn_of
from .._typing import (
    ColumnSpec,
    GroupsLike,
    SeedOrGenerator,
    TableLike,
    TargetLike,
    WeightsLike,
)
from ..tables import Table
from ._balance import Balance, comparable_columns
from ._matched_data import matched_columns, with_columns
from ._matching import COMPARISON
from ._problem import MatchingProblem
from ._reader import MatchingReader
from ._result import MatchingResult
from ._subgroups import fit_subgroups, read_subgroups, subgroup_diagnostics, subgroup_table
from ._summary import summary_table


class Matcher(RegressorMixin, TransformerMixin, MatchingReader):
    """A subclass says how rows are matched, by its :class:`MatchingRule`."""

    @abstractmethod
    def _describe(self, result: MatchingResult) -> tuple[str, dict[str, str]]:
        """The summary's title, and its lines about the rule."""

    def fit(
        self,
        X: TableLike,
        y: TargetLike | None = None,
        sample_weight: WeightsLike = None,
        clusters: GroupsLike = None,
    ) -> Self:
        """Estimate the score, the support and the effect.

        Parameters
        ----------
        X : array-like or DataFrame of shape (n_samples, n_features)
            The covariates and the treatment.
        y : array-like of shape (n_samples,) or (n_samples, n_outcomes)
            For difference-in-differences, the outcome after less the outcome before. The
            nearest-neighbour matchers take None, to match before any outcome is seen.
        sample_weight : array-like of shape (n_samples,), optional
            Read by ``weight_type``.
        clusters : array-like of shape (n_samples,) or column of X, optional
            Labels of groups whose errors may be correlated, for a clustered standard error.

        Returns
        -------
        self
        """
        return self.fit_problem(self.prepare(X, y, sample_weight, clusters))

    def _set_attributes(self, result: MatchingResult) -> None:
        report, score = result.report, result.score
        means, shaped = report.means, result.setup.shaped
        if result.setup.has_outcome:
            self.effect_, self.effect_se_ = result.statistic, shaped(report.effect_se)
            self.treated_mean_ = shaped(means.treated)
            self.untreated_mean_ = shaped(means.untreated)
            self.risk_ratio_ = shaped(means.ratio)
            self.risk_ratio_se_ = shaped(means.ratio * means.log_ratio_se)
        self.n_treated_, self.n_untreated_ = (
            count_of(result.weights, rows) for rows in (result.treated, ~result.treated)
        )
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

    def balance(
        self, X: TableLike, sample_weight: WeightsLike = None, *, terms: str | None = None
    ) -> Table:
        """Standardised differences and variance ratios of X's columns, before and after matching.

        If every row has the score, treatment and stratum that it had in ``fit``, the matching
        weights are ``weights_``. Other rows are matched to each other with the fitted score and
        bandwidth. Differences are in standard deviations of the group that the effect describes,
        before matching. ``terms`` is a formula of further terms to check, such as squares.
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
            with threads_by_rows():
                after = result.rematch(frame, log_odds, treated, weights)
        if terms is not None and not is_formula(terms):
            raise ValueError(f"terms must be a formula, such as '~ I(age**2)'; got {terms!r}.")
        frame = frame.with_formulas([terms])
        columns = [j for j in range(len(frame.names)) if j != setup.treatment.column]
        features, skipped = comparable_columns(frame, columns)
        features = Features.single(expit(log_odds), "propensity") + features
        return Balance.measure(features, treated, weights, after, setup.options.estimand).table(
            skipped
        )

    def effect_by(
        self,
        X: TableLike,
        y: TargetLike,
        by: ColumnSpec | GroupsLike,
        sample_weight: WeightsLike = None,
        clusters: GroupsLike = None,
    ) -> Table:
        """The effect in each subgroup, and a test that they are equal.

        The matcher is refitted within each, since averaging its row-level output would compare a
        subgroup's treated with everyone's comparisons.

        Parameters
        ----------
        X, y, sample_weight, clusters
            As in :meth:`fit`.
        by : column of X, list of them, or array or series of shape (n_samples,)
        """
        if self.__sklearn_is_fitted__():
            self.result_.require_as_in_fit(sample_weight=sample_weight, clusters=clusters)
        frame, weights = Frame(X), read_weights(self.weight_type, X, sample_weight, clusters)
        read_outcomes(y, frame.n_rows)
        name, ids = read_subgroups(by, frame)

        def prepare(rows: Array) -> MatchingProblem:
            weight = None if sample_weight is None else weights.values[rows]
            codes = None if weights.clusters is None else weights.clusters.codes[rows]
            return clone(self).prepare(take_rows(X, rows), take_rows(y, rows), weight, codes)

        with self.blas_limit():
            subgroups = fit_subgroups(ids, weights, prepare)
        warn_of(subgroup_diagnostics(subgroups), stacklevel=2)
        return subgroup_table(subgroups, name, weights)

    def matched_data(
        self, X: TableLike, random_state: SeedOrGenerator = None, *, prefix: str = ""
    ) -> TableLike:
        """The matched rows of X, in its container, with "weight", "pair" and "row" columns added.

        A pair is a row and its whole matches; "row" is the position in X, which repeats if a row
        is matched more than once. :class:`PropensityMatcher` has weights but no pairs.

        Parameters
        ----------
        X : array-like or DataFrame of shape (n_samples, n_features)
            The rows of the fit. A DataFrame may have further columns, such as the outcome.
        random_state : int or Generator, optional
            Tied rows draw lots. None gives the same draw every time.
        prefix : str, default=""
            For the three names.
        """
        check_is_fitted(self)
        whole, names = Frame(X), list(getattr(self, "feature_names_in_", ()))
        if whole.table is not None and names and set(names) <= set(whole.labels):
            X = whole.table[:, names].to_native()
        frame, result = self.read_frame(X), self.result_
        is_same = frame.n_rows == len(result.treated) and result.matches_as_in_fit(
            frame,
            result.score.log_odds(frame),
            result.setup.treatment.read(frame, result.weights.values),
        )
        if not is_same:
            raise ValueError("X must hold the rows of the fit, in the same order.")
        return with_columns(
            whole, matched_columns(result, np.random.default_rng(random_state or 0)), prefix
        )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        tags.regressor_tags.poor_score = True  # it sees X only through the score
        return tags
