"""From a matcher's options, X and y to the problem that it estimates."""

import dataclasses
from abc import abstractmethod
from typing import Any, ClassVar

import numpy as np

from .._base import Estimator
from .._inputs.column_checks import far_value_diagnostics
from .._inputs.frame import Frame
from .._inputs.groups import Strata, Treatment
from .._inputs.options import check_choice, check_number, read_support
from .._inputs.outcome_leak import refuse_outcome_columns
from .._inputs.specs import resolve_column, resolve_features
from .._inputs.targets import read_outcomes, series_name
from .._inputs.weights import read_weights
from .._models.learners import CrossFitting
from .._models.probability_fit import (
    IndexInput,
    ProbabilityRole,
    check_probability_model,
    read_probability_input,
)
from .._numerics.arrays import Array
from .._numerics.features import Features
from .._numerics.weights import Weights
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
from ._balance import can_be_feature, comparable_columns
from ._cache import FitCache
from ._covariate_checks import (
    SEPARATION_WAY_OUT,
    linear_outcome_diagnostics,
    refuse_treatment_products,
)
from ._matching import MatchingOptions
from ._metric import Metric
from ._outcome_options import check_outcome_model, read_outcome_model, two_value_bounds
from ._problem import MatchingProblem
from ._result import MatchingResult, MatchingSetup
from ._robinson import LinearModel, RobinsonModel
from ._rules import MatchingRule

_PROPENSITY = ProbabilityRole(
    "propensity", "propensity_features", ("logit", "probit", "precomputed"), SEPARATION_WAY_OUT
)


class MatchingReader(Estimator[MatchingResult]):
    """The options that all matchers share, and the reading of their inputs."""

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

    memory: Any = None
    _features_option = "propensity_features"
    _needs_outcome = True
    _score_penalty = 0.0
    _linear_model: ClassVar[type[LinearModel]] = RobinsonModel

    @abstractmethod
    def _rule(self, has_clusters: bool) -> MatchingRule:
        """Check and gather the matcher's own options."""

    def _outcome_model(self) -> str | Learner | None:
        """What ``outcome_model`` and ``adjust`` together ask for."""
        if self.outcome_model is None and self.adjust is not None:
            raise ValueError(
                "adjust names the outcome model's columns, but outcome_model is None. Use "
                "outcome_model='linear' or 'auto', or leave adjust out."
            )
        return self.outcome_model

    def _metric(
        self, frame: Frame, columns: list[int], treated: Array, weights: Weights
    ) -> Metric | None:
        """The distance between rows, if it is not that between their scores."""
        return None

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
        left_out, is_default = [], getattr(self, self._features_option) is None
        if is_default and self.propensity == "precomputed":
            left_out = adjust + exact
        elif is_default:  # matching already holds a date or an ID fixed
            left_out = [j for j in exact if not can_be_feature(frame, j)]
        return [j for j in columns(self._features_option) if j not in left_out], adjust, exact

    def prepare(
        self,
        X: TableLike,
        y: TargetLike | None,
        sample_weight: WeightsLike,
        clusters: GroupsLike = None,
    ) -> MatchingProblem:
        options, rule = self._options(), self._rule(clusters is not None)
        frame = self.read_frame(X, reset=True)
        outcomes, outcome_names = self._read_outcomes(y, frame.n_rows)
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
        if self._score_penalty:
            assert isinstance(propensity, IndexInput)
            propensity = dataclasses.replace(propensity, alpha=self._score_penalty)
        compared, diagnostics = Features((), (), frame.n_rows), []
        if self.propensity != "precomputed":
            compared = comparable_columns(frame, covariates)[0]
            refuse_treatment_products(compared, treated)
            refuse_outcome_columns(compared, outcomes, self._features_option)
            diagnostics = linear_outcome_diagnostics(compared, outcomes)
            diagnostics += far_value_diagnostics(compared, weights)
        model = read_outcome_model(
            None if y is None else self._outcome_model(),
            frame,
            None if self.adjust is None else adjusted,
            [] if self.propensity == "precomputed" else covariates,
            cross_fitting,
            self._linear_model,
        )
        adjust = None if model is None else model.read(frame)
        if adjusted:
            refuse_outcome_columns(comparable_columns(frame, adjusted)[0], outcomes, "adjust")
        bounds = two_value_bounds(outcomes, weights) if model and model.is_flexible else None
        strata, codes = Strata.learn(frame, exact) if exact else (None, None)
        metric = self._metric(frame, covariates, treated, weights)
        columns = [[frame.names[j] for j in own] for own in (covariates, adjusted, exact)]
        inputs = (X, [own.text for own in frame.formulas], columns, outcomes, weights)
        return MatchingProblem(
            setup=MatchingSetup(
                options,
                rule,
                treatment,
                strata,
                model,
                outcome_names,
                bounds,
                self.weight_type,
                metric,
                outcome_labels=outcome_names or series_name(y),
                has_outcome=y is not None,
            ),
            propensity=propensity,
            compared=compared,
            treated=treated,
            strata=codes,
            adjust=adjust,
            coordinates=None if metric is None else metric.read(frame, codes),
            y=outcomes,
            diagnostics=tuple(diagnostics),
            weights=weights,
            cache=FitCache.open(self, inputs),
        )

    def _read_outcomes(self, y: TargetLike | None, n_rows: int) -> tuple[Array, list[str] | None]:
        if y is None and not self._needs_outcome:
            if self._outcome_model() not in (None, "auto"):
                raise ValueError("outcome_model requires y to be passed, but the target y is None.")
            return np.zeros((1, n_rows)), None
        return read_outcomes(y, n_rows)
