"""Any estimator, fitted to the rows that have an outcome."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from sklearn.base import MetaEstimatorMixin
from sklearn.utils import Tags, get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from .._base import Estimator, Resample
from .._inputs.column import as_array
from .._inputs.frame import check_labels, forget_fit, n_rows_of, record_columns, take_rows
from .._inputs.targets import read_vector
from .._inputs.weights import read_weights
from .._models.learners import fit_on_rows
from .._numerics.arrays import Array
from .._numerics.weights import Weights
from ..exceptions import EstimationError
from ._equations import scored_rows


@dataclass(frozen=True)
class _Data:
    X: Any
    y: Array
    observed: Array
    weights: Weights


def _inner_has(method: str) -> Any:
    return lambda self: hasattr(getattr(self, "estimator_", self.estimator), method)


class ObservedOnly(MetaEstimatorMixin, Estimator):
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
    """

    def __init__(self, estimator: Any, *, weight_type: str = "sampling") -> None:
        self.estimator = estimator
        self.weight_type = weight_type

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to the rows where ``y`` is not missing."""
        return self._fit(self._prepare(X, y, sample_weight))

    def _read(self, X: Any, y: Any, sample_weight: Any, clusters: Any = None) -> _Data:
        n_rows = n_rows_of(X)
        column = read_vector(y, "y", n_rows)
        labels = column.values if column.levels is None else as_array(column.levels)[column.values]
        weights = read_weights(self.weight_type, X, sample_weight, clusters)
        return _Data(X, labels, ~column.missing, weights)

    def _prepare(self, X: Any, y: Any, sample_weight: Any, clusters: Any = None) -> _Data:
        forget_fit(self)
        record_columns(self, X)
        return self._read(X, y, sample_weight, clusters)

    def _estimate(self, data: _Data, resample: Resample | None = None) -> None:
        weights = data.weights if resample is None else resample.weights
        rows = np.flatnonzero(data.observed & (weights.values > 0))
        if rows.size == 0:
            raise EstimationError("No row is selected: every outcome in y is missing.")
        self.estimator_ = fit_on_rows(self.estimator, data.X, data.y, weights, rows)

    def _statistic(self) -> Array:
        if not hasattr(self.estimator_, "coef_"):
            raise ValueError("The inner estimator has no coef_ to record; pass statistic=.")
        return self.estimator_.coef_

    def _call(self, method: str, X: Any) -> Array:
        check_is_fitted(self)
        check_labels(self, X)
        return getattr(self.estimator_, method)(X)

    def predict(self, X: Any) -> Array:
        """The inner estimator's prediction."""
        return self._call("predict", X)

    @available_if(_inner_has("predict_proba"))
    def predict_proba(self, X: Any) -> Array:
        """The inner estimator's class probabilities."""
        return self._call("predict_proba", X)

    @available_if(_inner_has("decision_function"))
    def decision_function(self, X: Any) -> Array:
        """The inner estimator's decision function."""
        return self._call("decision_function", X)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The inner estimator's score on the rows with an outcome."""
        check_is_fitted(self)
        check_labels(self, X)
        data = self._read(X, y, None)
        mask, weight = scored_rows(data.observed, sample_weight)
        rows = np.flatnonzero(mask)
        weights = {} if sample_weight is None else {"sample_weight": weight}
        return self.estimator_.score(take_rows(X, rows), data.y[rows], **weights)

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
