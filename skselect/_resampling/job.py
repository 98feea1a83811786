"""Refitting an estimator on one resample."""

import copy
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator

from .._base import Estimator, Resample, cluster_diagnostics, require_as_in_fit
from .._inputs.frame import n_rows_of, take_rows
from .._inputs.weights import read_sample_weight, read_weights
from .._models.learner_weights import weight_arguments
from .._numerics.arrays import Array
from .._numerics.weights import Weights
from .._pipelines import final_step, nested_estimators, reach_final_step, refuse_frozen, split
from .._runtime import warn
from ..exceptions import BootstrapError

# From the fitted last step, its prepared data and the rows' weights to the recorded values.
Measure = Callable[[Any, Any, Array], Any]


def _fit_transformers(transformers: list[Any], X: Any, y: Any, weight: Array | None) -> Any:
    for transformer in transformers:
        if isinstance(transformer, FrozenEstimator):
            X = transformer.transform(X)
        else:
            arguments = None if weight is None else weight_arguments(transformer, weight)
            X = transformer.fit_transform(X, y, **(arguments or {}))
    return X


def _final_arguments(final: Any, weight: Array | None) -> dict[str, Array]:
    arguments = {} if weight is None else weight_arguments(final, weight)
    if arguments is None:
        raise ValueError(f"{type(final).__name__} takes no sample_weight.")
    return arguments


def check_resampling(estimator: Any) -> None:
    """Raise if resamples would not show how much the estimator varies."""
    final = final_step(estimator)
    for own in (final, getattr(final, "estimator", None)):
        refuse_frozen(own, "Every resample needs a new fit")
    for part in nested_estimators(final):
        if isinstance(part, Estimator):
            part._check_resampling()


@dataclass(frozen=True, eq=False)
class ResamplingJob:
    """All that a worker needs."""

    template: Any  # unfitted
    reference: Any  # fitted to all rows
    X: Any  # None if ``data`` serves every resample
    y: Any
    data: Any
    weights: Weights  # how rows are drawn
    given_weight: Array | None  # as the user gave it, for steps that are not ours
    measure: Measure | None  # needs the estimate alone
    statistic: Callable[[Any], Any] | None  # needs a complete fit
    reselect_bandwidth: bool
    training: Any  # what the fit to all rows returned
    estimate: Array = field(default_factory=lambda: np.empty(0))

    @classmethod
    def prepare(
        cls,
        estimator: Any,
        X: Any,
        y: Any,
        sample_weight: Any,
        clusters: Any,
        measure: Measure | None,
        statistic: Callable[[Any], Any] | None = None,
        reselect_bandwidth: bool = False,
    ) -> "ResamplingJob":
        fitted = reach_final_step(estimator, None)[0]
        require_as_in_fit(fitted, sample_weight=sample_weight, clusters=clusters)
        reference = clone(estimator)
        transformers, final = split(reference)
        ours = [part for part in nested_estimators(final) if isinstance(part, Estimator)]
        weight_type = ours[0].weight_type if ours else "sampling"
        weights = read_weights(weight_type, X, sample_weight, clusters)
        given = None if sample_weight is None else read_sample_weight(sample_weight, n_rows_of(X))
        features = _fit_transformers(transformers, X, y, given)
        arguments = _final_arguments(final, given)
        data = training = None
        if isinstance(final, Estimator):
            codes = None if weights.clusters is None else weights.clusters.codes
            data = final._prepare(features, y, arguments.get("sample_weight"), codes)
            weights, training = data.weights, final._fit_keeping(data)
        else:
            final.fit(features, y, **arguments)
            for message, category in cluster_diagnostics(weights):
                warn(message, category or UserWarning, stacklevel=3)
        is_reusable = data is not None and not transformers
        job = cls(
            clone(estimator),
            reference,
            None if is_reusable else X,
            None if is_reusable else y,
            data if is_reusable else None,
            weights,
            None if is_reusable else given,
            measure,
            statistic,
            reselect_bandwidth,
            (data, training),
        )
        return replace(job, estimate=job._value(reference, final, data, weights.values))

    def __sizeof__(self) -> int:
        """Dask ships an argument once, ahead of the tasks, if it reports a large size."""
        return 100 * self.weights.values.nbytes

    def evaluate(self, seed: tuple[int, int]) -> Array:
        weights = self.weights.resample(np.random.default_rng(seed))
        reference = final_step(self.reference)
        if self.data is not None:
            estimator = final = copy.copy(reference)
            data = self.data
        else:
            estimator = clone(self.template)
            transformers, final = split(estimator)
            rows, each = self._drawn_rows(weights)
            y = take_rows(self.y, rows)
            X = _fit_transformers(transformers, take_rows(self.X, rows), y, each)
            if not isinstance(final, Estimator):
                final.fit(X, y, **_final_arguments(final, each))
                return self._record(estimator, final, None, weights.values)
            # The last step sees each row once, with its count, so it can tell the copies apart.
            drawn, first = np.unique(rows, return_index=True)
            weights = weights.take(drawn)
            data = final._prepare(take_rows(X, first), take_rows(y, first), None)
        is_light = self.measure is not None
        final._estimate(data, Resample(weights, reference, self.reselect_bandwidth, is_light))
        final.is_fitted_, final._was_given = True, reference._was_given
        if not getattr(final, "converged_", True):
            raise BootstrapError("The fit did not converge, or ran to rho = 1 or -1.")
        return self._record(estimator, final, data, weights.values)

    def _drawn_rows(self, weights: Weights) -> tuple[Array, Array | None]:
        """A resample as other libraries take it: rows, some repeated, and each one's weight."""
        if weights.kind == "frequency":  # repeating these could fill the memory
            rows = np.flatnonzero(weights.values)
            return rows, weights.values[rows]
        rows = np.repeat(np.arange(len(weights.values)), np.rint(weights.counts).astype(np.intp))
        return rows, None if self.given_weight is None else self.given_weight[rows]

    def _value(self, estimator: Any, final: Any, data: Any, weight: Array) -> Array:
        if self.statistic is not None:
            return np.asarray(self.statistic(estimator), dtype=float)
        assert self.measure is not None
        return np.asarray(self.measure(final, data, weight), dtype=float)

    def _record(self, estimator: Any, final: Any, data: Any, weight: Array) -> Array:
        value = self._value(estimator, final, data, weight)
        if value.shape != self.estimate.shape:
            raise BootstrapError(
                f"The statistic has shape {value.shape}, but {self.estimate.shape} on all rows."
            )
        if not np.isfinite(value).any():
            raise BootstrapError("The statistic is not finite.")
        return value
