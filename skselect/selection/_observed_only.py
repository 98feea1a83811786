"""Any estimator, fitted to the rows that have an outcome."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from sklearn.base import MetaEstimatorMixin
from sklearn.utils import Tags, get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from .._base import Estimator, Problem, Resample, Result
from .._inputs.column import as_array
from .._inputs.frame import check_labels, n_rows_of, record_columns, take_rows
from .._inputs.targets import read_vector
from .._inputs.weights import read_weights
from .._models.learners import fit_on_rows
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

    def estimate(self, resample: Resample[ObservedResult] | None = None) -> ObservedResult:
        rows = np.flatnonzero(self.observed & (self.weights.values > 0))
        if rows.size == 0:
            raise EstimationError("No row is selected: every outcome in y is missing.")
        return ObservedResult(fit_on_rows(self.learner, self.X, self.y, self.weights, rows))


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
    estimator : regressor or classifier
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

    def fit(self, X: TableLike, y: TargetLike, sample_weight: WeightsLike = None) -> Self:
        """Fit to the rows where ``y`` is not missing."""
        return self.fit_problem(self.prepare(X, y, sample_weight))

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

    def __sklearn_tags__(self) -> Tags:
        inner = get_tags(self.estimator)
        tags = super().__sklearn_tags__()
        tags.estimator_type = inner.estimator_type
        tags.regressor_tags, tags.input_tags = inner.regressor_tags, inner.input_tags
        if inner.classifier_tags is not None:
            tags.classifier_tags = replace(inner.classifier_tags, multi_label=False)
        return tags
