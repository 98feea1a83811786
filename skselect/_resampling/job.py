"""Refitting an estimator on one resample."""

import copy
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator

from .._base import Estimator, Problem, Resample
from .._diagnostics import cluster_diagnostics
from .._inputs.frame import n_rows_of, take_rows
from .._inputs.weights import read_sample_weight, read_weights
from .._models.learner_weights import weight_arguments
from .._numerics.arrays import Array
from .._numerics.weights import Weights
from .._pipelines import final_step, nested_estimators, reach_final_step, refuse_frozen, split
from .._runtime import warn
from .._typing import GroupsLike, Learner, TableLike, TargetLike, WeightsLike
from ..exceptions import BootstrapError, FewClustersWarning

Measure = Callable[[Any, Any], ArrayLike]  # of the last step's result and its problem
Statistic = Callable[[Any], ArrayLike]  # of the whole fitted estimator


def check_resampling(estimator: Learner) -> None:
    """Raise if resamples would not show how much the estimator varies."""
    final = final_step(estimator)
    for own in (final, getattr(final, "estimator", final)):
        refuse_frozen(own, "Every resample needs a new fit")
    for part in nested_estimators(final):
        if isinstance(part, Estimator):
            part.check_resampling()


@dataclass(frozen=True, eq=False)
class ResamplingJob:
    """All that a worker needs. Exactly one of ``measure`` and ``statistic`` is set."""

    template: Learner  # unfitted
    reference: Learner  # fitted to all rows
    problem: Problem[Any] | None  # of its last step, if that is ours
    data: tuple[TableLike, TargetLike, Array | None] | None  # None if ``problem`` serves for all
    weights: Weights  # how rows are drawn
    measure: Measure | None  # needs the estimate alone
    statistic: Statistic | None  # needs a complete fit
    reselect_bandwidth: bool
    estimate: Array = field(default_factory=lambda: np.empty(0))

    @classmethod
    def prepare(
        cls,
        estimator: Learner,
        X: TableLike,
        y: TargetLike,
        sample_weight: WeightsLike,
        clusters: GroupsLike,
        measure: Measure | None,
        statistic: Statistic | None = None,
        reselect_bandwidth: bool = False,
    ) -> "ResamplingJob":
        """Fit a clone to all rows."""
        fitted = reach_final_step(estimator, None)[0]
        if isinstance(fitted, Estimator) and hasattr(fitted, "result_"):
            fitted.result_.require_as_in_fit(sample_weight=sample_weight, clusters=clusters)
        reference = clone(estimator)
        transformers, final = split(reference)
        ours = [part for part in nested_estimators(final) if isinstance(part, Estimator)]
        weights = read_weights(
            ours[0].weight_type if ours else "sampling", X, sample_weight, clusters
        )
        given = None if sample_weight is None else read_sample_weight(sample_weight, n_rows_of(X))
        features = _fit_transformers(transformers, X, y, given)
        arguments, problem = _final_arguments(final, given), None
        if isinstance(final, Estimator):
            codes = None if weights.clusters is None else weights.clusters.codes
            problem = final.prepare(features, y, arguments.get("sample_weight"), codes)
            weights = problem.weights
            final.fit_problem(replace(problem))  # a copy, as the fit may cache arrays on it
        else:
            final.fit(features, y, **arguments)
            for diagnostic in cluster_diagnostics(weights):
                warn(diagnostic.message, FewClustersWarning, stacklevel=3)
        data = None if problem is not None and not transformers else (X, y, given)
        job = cls(
            clone(estimator),
            reference,
            problem,
            data,
            weights,
            measure,
            statistic,
            reselect_bandwidth,
        )
        value = statistic(reference) if statistic else job._measured(final.result_, problem)
        return replace(job, estimate=np.asarray(value, dtype=float))

    def for_workers(self) -> "ResamplingJob":
        """Without what resamples do not read."""
        return self if self.data is None else replace(self, problem=None)

    def __sizeof__(self) -> int:
        """Dask ships an argument once, ahead of the tasks, if it reports a large size."""
        return 100 * self.weights.values.nbytes

    def evaluate(self, seed: tuple[int, int]) -> Array:
        """The recorded values on the resample that ``seed`` draws."""
        value = np.asarray(self._refit(self.weights.resample(np.random.default_rng(seed))), float)
        if value.shape != self.estimate.shape:
            raise BootstrapError(
                f"The statistic has shape {value.shape}, but {self.estimate.shape} on all rows."
            )
        if not np.isfinite(value).any():
            raise BootstrapError("The statistic is not finite.")
        return value

    def _refit(self, weights: Weights) -> ArrayLike:
        if self.data is None:
            assert self.problem is not None
            return self._finish(copy.copy(self.reference), replace(self.problem, weights=weights))
        estimator, (X, y, given) = clone(self.template), self.data
        transformers, final = split(estimator)
        rows, each = _drawn_rows(weights, given)
        y = take_rows(y, rows)
        X = _fit_transformers(transformers, take_rows(X, rows), y, each)
        if not isinstance(final, Estimator):
            assert self.statistic is not None
            final.fit(X, y, **_final_arguments(final, each))
            return self.statistic(estimator)
        # The last step sees each row once, with its count, so it can tell the copies apart.
        drawn, first = np.unique(rows, return_index=True)
        codes = None if weights.clusters is None else weights.clusters.codes[drawn]
        problem = final.prepare(take_rows(X, first), take_rows(y, first), None, codes)
        return self._finish(estimator, replace(problem, weights=weights.take(drawn)))

    def _finish(self, estimator: Learner, problem: Problem[Any]) -> ArrayLike:
        """Estimate the last step of ``estimator``, and read the recorded values."""
        reference = final_step(self.reference).result_
        result = problem.estimate(
            Resample(reference, self.reselect_bandwidth, not self.statistic, self.data is None)
        )
        if not result.converged:
            raise BootstrapError("The fit did not converge, or ran to rho = 1 or -1.")
        if self.statistic is None:
            return self._measured(result, problem)
        final_step(estimator).adopt(result, problem.weights)
        return self.statistic(estimator)

    def _measured(self, result: object, problem: Problem[Any] | None) -> ArrayLike:
        assert self.measure is not None
        return self.measure(result, problem)


def _drawn_rows(weights: Weights, given: Array | None) -> tuple[Array, Array | None]:
    """A resample as other libraries take it: rows, some repeated, and each one's weight."""
    if weights.kind == "frequency":  # repeating these could fill the memory
        rows = np.flatnonzero(weights.values)
        return rows, weights.values[rows]
    rows = np.repeat(np.arange(len(weights.values)), np.rint(weights.counts).astype(np.intp))
    return rows, None if given is None else given[rows]


def _fit_transformers(
    transformers: list[Learner], X: TableLike, y: TargetLike, weight: Array | None
) -> TableLike:
    for transformer in transformers:
        if isinstance(transformer, FrozenEstimator):
            X = transformer.transform(X)
        else:
            arguments = None if weight is None else weight_arguments(transformer, weight)
            X = transformer.fit_transform(X, y, **(arguments or {}))
    return X


def _final_arguments(final: Learner, weight: Array | None) -> dict[str, Array]:
    arguments = {} if weight is None else weight_arguments(final, weight)
    if arguments is None:
        raise ValueError(f"{type(final).__name__} takes no sample_weight.")
    return arguments
