"""Any estimator, fitted to the rows that have an outcome."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import MetaEstimatorMixin, clone
from sklearn.utils import Tags, get_tags
from sklearn.utils.metadata_routing import MetadataRouter
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from .._base import Estimator, Problem, Resample, Result
from .._inputs.column import as_array
from .._inputs.frame import check_labels, n_rows_of, record_columns, stack_rows, take_rows
from .._inputs.targets import read_vector
from .._inputs.weights import read_weights
from .._models.fit_params import FitParams, learner_routing, routed_params
from .._models.learners import call_on_rows
from .._numerics.arrays import Array
from .._typing import (
    GroupsLike,
    Learner,
    TableLike,
    TargetLike,
    WeightsLike,
)
from ..exceptions import EstimationError
from ._equations import scored_rows


@dataclass(frozen=True)
class ObservedResult(Result):
    """The user's estimator, fitted to the rows with an outcome."""

    learner: Learner

    @property
    def statistic(self) -> Array:
        if not hasattr(self.learner, "coef_"):
            raise ValueError("The inner estimator has no coef_ to record; pass statistic=.")
        return self.learner.coef_


@dataclass(frozen=True)
class ObservedProblem(Problem[ObservedResult]):
    """X as it came, and the outcomes."""

    learner: Learner
    X: TableLike
    y: Array
    observed: Array
    fit_params: FitParams = field(default_factory=dict)

    def estimate(self, resample: Resample[ObservedResult] | None = None) -> ObservedResult:
        return self.call("fit")[0]

    def call(self, method: str) -> tuple[ObservedResult, Any, Array]:
        """Fit a clone by ``method``. Its output and the rows that it got come too."""
        rows = np.flatnonzero(self.observed & (self.weights.values > 0))
        learner = clone(self.learner)
        if rows.size == 0:
            raise EstimationError("No row is selected: every outcome in y is missing.")
        output = call_on_rows(learner, method, self.X, self.y, self.weights, rows, self.fit_params)
        return ObservedResult(learner), *output


def _read_outcome(y: TargetLike | None, n_rows: int) -> tuple[Array, Array]:
    """The outcomes or labels, and which are observed."""
    column = read_vector(y, "y", n_rows)
    values = column.values if column.levels is None else as_array(column.levels)[column.values]
    return values, ~column.missing


def _inner_has(method: str) -> Callable[["ObservedOnly"], bool]:
    return lambda self: hasattr(getattr(self, "estimator_", self.estimator), method)


class ObservedOnly(MetaEstimatorMixin, Estimator[ObservedResult]):
    """Fit an estimator to the rows with an outcome, which estimates E[y | x, selected].

    After :class:`InverseMillsTransformer` in a Pipeline, with a linear model, this is Heckman's
    second step. Its predictions describe the selected; for the population's, use
    :class:`HeckmanRegressor` or :class:`SelectionCorrectedRegressor`.

    Parameters
    ----------
    estimator : regressor, classifier or transformer
        A transformer, such as ``TargetEncoder``, learns from those rows and transforms all.
    weight_type : {"sampling", "frequency"}, default="sampling"
        Whether ``sample_weight`` holds survey weights, whose scale has no meaning, or counts of
        repeated rows.

    Attributes
    ----------
    estimator_ : estimator
        The fitted clone.

    References
    ----------
    Heckman, J. J. (1979). Sample selection bias as a specification error. Econometrica 47,
    153-161.
    """

    def __init__(self, estimator: Learner, *, weight_type: str = "sampling") -> None:
        self.estimator = estimator
        self.weight_type = weight_type

    def fit(
        self, X: TableLike, y: TargetLike, sample_weight: WeightsLike = None, **fit_params: Any
    ) -> Self:
        """Fit to the rows where ``y`` is not missing. ``fit_params`` go to the estimator."""
        problem = self.prepare(X, y, sample_weight)
        return self.fit_problem(replace(problem, fit_params=routed_params(self, fit_params)))

    @available_if(_inner_has("fit_transform"))
    def fit_transform(
        self, X: TableLike, y: TargetLike, sample_weight: WeightsLike = None, **fit_params: Any
    ) -> TableLike:
        """The estimator's ``fit_transform`` of the rows with an outcome, which may be cross-fitted,
        and its ``transform`` of the others."""
        problem = replace(
            self.prepare(X, y, sample_weight), fit_params=routed_params(self, fit_params)
        )
        result, output, rows = problem.call("fit_transform")
        self.adopt(result, problem.weights)
        others = np.setdiff1d(np.arange(len(problem.y)), rows)
        if others.size:
            output = stack_rows(output, self.estimator_.transform(take_rows(X, others)))
        return take_rows(output, np.unique(np.append(rows, others), return_index=True)[1])

    def prepare(
        self,
        X: TableLike,
        y: TargetLike | None,
        sample_weight: WeightsLike,
        clusters: GroupsLike = None,
    ) -> ObservedProblem:
        self._forget_fit()
        record_columns(self, X)
        values, observed = _read_outcome(y, n_rows_of(X))
        weights = read_weights(self.weight_type, X, sample_weight, clusters)
        return ObservedProblem(self.estimator, X, values, observed, weights=weights)

    def _set_attributes(self, result: ObservedResult) -> None:
        self.estimator_ = result.learner

    def _call(self, method: str, X: TableLike) -> Array:
        check_is_fitted(self)
        check_labels(self, X)
        return getattr(self.estimator_, method)(X)

    @available_if(_inner_has("transform"))
    def transform(self, X: TableLike) -> TableLike:
        """The inner transformer's output."""
        return self._call("transform", X)

    @available_if(_inner_has("get_feature_names_out"))
    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> Array:
        """The inner transformer's names."""
        check_is_fitted(self)
        return self.estimator_.get_feature_names_out(input_features)

    @available_if(_inner_has("set_output"))
    def set_output(self, *, transform: str | None = None) -> Self:
        """Set the inner transformer's container."""
        for own in (self.estimator, getattr(self, "estimator_", self.estimator)):
            own.set_output(transform=transform)
        return self

    @available_if(_inner_has("predict"))
    def predict(self, X: TableLike) -> Array:
        """The inner estimator's prediction."""
        return self._call("predict", X)

    @available_if(_inner_has("predict_proba"))
    def predict_proba(self, X: TableLike) -> Array:
        """The inner estimator's class probabilities."""
        return self._call("predict_proba", X)

    @available_if(_inner_has("decision_function"))
    def decision_function(self, X: TableLike) -> Array:
        """The inner estimator's decision function."""
        return self._call("decision_function", X)

    @available_if(_inner_has("score"))
    def score(self, X: TableLike, y: TargetLike, sample_weight: WeightsLike = None) -> float:
        """The inner estimator's score on the rows with an outcome."""
        check_is_fitted(self)
        check_labels(self, X)
        values, observed = _read_outcome(y, n_rows_of(X))
        mask, weight = scored_rows(observed, sample_weight)
        rows = np.flatnonzero(mask)
        weights = {} if sample_weight is None else {"sample_weight": weight}
        return self.estimator_.score(take_rows(X, rows), values[rows], **weights)

    @property
    def classes_(self) -> Array:
        """The inner classifier's labels."""
        return self.estimator_.classes_

    def get_metadata_routing(self) -> MetadataRouter:
        """Metadata for ``fit`` goes where the inner estimator requests it."""
        return learner_routing(self)

    def __sklearn_tags__(self) -> Tags:
        inner = get_tags(self.estimator)
        tags = super().__sklearn_tags__()
        tags.estimator_type = inner.estimator_type
        tags.regressor_tags, tags.input_tags = inner.regressor_tags, inner.input_tags
        tags.transformer_tags = inner.transformer_tags
        if inner.classifier_tags is not None:
            tags.classifier_tags = replace(inner.classifier_tags, multi_label=False)
        return tags
