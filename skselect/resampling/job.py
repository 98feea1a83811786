"""Refitting an estimator on one resample."""

import copy
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils.validation import has_fit_parameter

from .._base import Estimator, Resample
from .._core.arrays import Array, are_counts
from .._inputs.frame import n_rows_of, take_rows
from .._inputs.targets import read_clusters, read_weights
from .._pipelines import split
from ..exceptions import BootstrapError

# From the fitted last step, its prepared data and the rows' weights to the recorded values.
Measure = Callable[[Any, Any, Array], Any]


def _fit_transformers(transformers: list[Any], X: Any, y: Any, weights: dict[str, Array]) -> Any:
    for transformer in transformers:
        own = weights if has_fit_parameter(transformer, "sample_weight") else {}
        X = transformer.fit_transform(X, y, **own)
    return X


@dataclass(frozen=True, eq=False)
class ResamplingJob:
    """All that a worker needs. A resample is a vector of counts over the rows."""

    template: Any  # unfitted
    reference: Any  # fitted to all rows
    X: Any  # None if ``data`` serves every resample
    y: Any
    data: Any
    weight: Array
    clusters: Array | None
    weights_are_rows: bool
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
        reference, n_rows = clone(estimator), n_rows_of(X)
        transformers, final = split(reference)
        weight, codes = read_weights(sample_weight, n_rows), read_clusters(clusters, n_rows)
        weights = {} if sample_weight is None else {"sample_weight": weight}
        features = _fit_transformers(transformers, X, y, weights)
        data = training = None
        if isinstance(final, Estimator):
            data = final._prepare(features, y, sample_weight)
            training = final._fit_keeping(data)
        else:
            final.fit(features, y, **weights)
        is_reusable = data is not None and not transformers
        is_survey = getattr(final, "covariance", None) == "robust" or not are_counts(weight)
        job = cls(
            clone(estimator),
            reference,
            None if is_reusable else X,
            None if is_reusable else y,
            data if is_reusable else None,
            weight,
            codes,
            codes is None and not is_survey and bool((weight > 1).any()),
            measure,
            statistic,
            reselect_bandwidth,
            training,
        )
        return replace(job, estimate=job._value(reference, final, data, weight))

    def __sizeof__(self) -> int:
        """Dask ships an argument once, ahead of the tasks, if it reports a large size."""
        return 100 * self.weight.nbytes

    def evaluate(self, seed: tuple[int, int]) -> Array:
        return self._refit(*self._draw(seed))

    def _draw(self, seed: tuple[int, int]) -> tuple[Array, Array]:
        """The resample's weights and each row's copies."""
        rng = np.random.default_rng(seed)
        if self.weights_are_rows:
            total = self.weight.sum()
            counts = rng.multinomial(int(total), self.weight / total).astype(float)
            return counts, counts
        units = (
            self.weight > 0
            if self.clusters is None
            else np.bincount(self.clusters, self.weight) > 0
        )
        n_units, copies = np.count_nonzero(units), np.zeros(len(units))
        copies[units] = np.bincount(rng.integers(n_units, size=n_units), minlength=n_units)
        copies = copies if self.clusters is None else copies[self.clusters]
        return copies * self.weight, copies

    def _refit(self, weight: Array, copies: Array) -> Any:
        reference = split(self.reference)[1]
        if self.data is not None:
            estimator = final = copy.copy(reference)
            data = self.data
        else:
            estimator = clone(self.template)
            transformers, final = split(estimator)
            rows = np.repeat(np.arange(len(copies)), copies.astype(np.intp))
            X, y = take_rows(self.X, rows), take_rows(self.y, rows)
            each = weight[rows] / copies[rows]
            weights = {} if (each == 1).all() else {"sample_weight": each}
            X = _fit_transformers(transformers, X, y, weights)
            if not isinstance(final, Estimator):
                final.fit(X, y, **weights)
                return self._record(estimator, final, None, weight)
            # The last step sees each row once, with its count, so it can tell the copies apart.
            drawn, first = np.unique(rows, return_index=True)
            weight, copies = weight[drawn], copies[drawn]
            data = final._prepare(take_rows(X, first), take_rows(y, first), weight)
        is_light = self.measure is not None
        final._estimate(
            data, Resample(weight, copies, reference, self.reselect_bandwidth, is_light)
        )
        final.is_fitted_ = True
        if not getattr(final, "converged_", True):
            raise BootstrapError("The fit did not converge, or ran to rho = 1 or -1.")
        return self._record(estimator, final, data, weight)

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
