"""The bootstrap and its intervals."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from operator import attrgetter
from typing import Any

import numpy as np
from scipy.special import ndtr, ndtri, stdtrit

from .._base import Estimator, Result
from .._inputs.options import check_choice, check_count, check_number
from .._numerics.arrays import Array
from .._pickling import VersionedPickle
from .._pipelines import final_step
from .._typing import (
    GroupsLike,
    Learner,
    SeedOrGenerator,
    TableLike,
    TargetLike,
    WeightsLike,
)
from ..tables import ShownAsSummary, Table
from .job import ResamplingJob, Statistic, check_resampling
from .scheduling import MAX_RESAMPLES, run_resamples


@dataclass(frozen=True, repr=False, eq=False)
class BootstrapResult(VersionedPickle, ShownAsSummary):
    """The result of :func:`bootstrap`.

    Attributes
    ----------
    estimate : float or ndarray
        The statistic on all rows.
    distribution : ndarray of shape (n_resamples - n_failed, ...)
        Its values on the resamples. An entry is NaN if a resample did not identify it, such as
        the coefficient of a dummy that was never drawn.
    n_failed : int
        Resamples that could not be fitted.
    n_clusters : int or None
        If clusters were drawn, their number G. Intervals then reach √(G / (G - 1)) times as far
        as Student's t on G - 1 degrees of freedom does, since few clusters vary too little.
    names : tuple of str or None
        The outcome or term of each entry, if the statistic is the default one.
    """

    estimate: float | Array
    distribution: Array
    n_failed: int
    n_clusters: int | None = None
    names: tuple[str, ...] | None = None

    def _by_entry(self, function: Callable[[Array], Any], size: int) -> Array:
        """Apply to each entry's finite draws; the result is (size, *estimate's shape)."""
        entries = self.distribution.reshape(len(self.distribution), -1).T
        finite = (draws[np.isfinite(draws)] for draws in entries)
        values = [function(draws) if len(draws) > 1 else np.full(size, np.nan) for draws in finite]
        return np.array(values).T.reshape(size, *self.distribution.shape[1:])

    @property
    def standard_error(self) -> Any:
        """The standard deviation of the distribution."""
        return self._by_entry(lambda draws: [draws.std(ddof=1)], 1)[0]

    def confidence_interval(
        self, level: float = 0.95, method: str = "percentile"
    ) -> tuple[Any, Any]:
        """The lower and the upper bound, by the "percentile", "basic" or "normal" method."""
        check_number("level", level, 1)
        check_choice("method", method, ("percentile", "basic", "normal"))
        tail = (1 - level) / 2
        if self.n_clusters is not None:
            df = self.n_clusters - 1
            tail = max(ndtr(np.sqrt(1 + 1 / df) * stdtrit(df, tail)), 1e-300)
        if method == "normal":
            margin = -ndtri(tail) * self.standard_error
            return self.estimate - margin, self.estimate + margin
        low, high = self._by_entry(lambda draws: np.quantile(draws, [tail, 1 - tail]), 2)
        if method == "basic":
            return 2 * self.estimate - high, 2 * self.estimate - low
        return low, high

    def summary(self) -> Table:
        """Each entry's estimate, standard error and 95% percentile interval."""
        values = (self.estimate, self.standard_error, *self.confidence_interval())
        names = ("estimate", "std_error", "lower_95", "upper_95")
        columns = dict(zip(names, map(np.ravel, values), strict=True))
        index = list(zip(self.names or range(np.size(self.estimate))))
        facts = {"resamples": len(self.distribution), "failed": self.n_failed}
        return Table("Bootstrap", ("entry",), index, columns, facts)


def _default_measure(result: Result, problem: object) -> float | Array:
    return result.statistic


def _read_attribute(name: str, fitted: Learner) -> Any:
    return attrgetter(name)(final_step(fitted))


def bootstrap(
    estimator: Learner,
    X: TableLike,
    y: TargetLike,
    *,
    statistic: str | Statistic | None = None,
    n_resamples: int = 999,
    sample_weight: WeightsLike = None,
    clusters: GroupsLike = None,
    reselect_bandwidth: bool = False,
    n_jobs: int | None = None,
    random_state: SeedOrGenerator = None,
    progress: bool | str = "auto",
) -> BootstrapResult:
    """Refit an estimator on resamples of the rows.

    Every resample refits every step: a Pipeline's transformers, the score and the support.

    Parameters
    ----------
    estimator : estimator or Pipeline
        It is cloned, so it may be unfitted.
    X, y : array-like
    statistic : callable or str, optional
        A function of the fitted ``estimator``, or an attribute of its last step. The default,
        which is also the quickest, is ``effect_`` where there is one, else ``coef_``;
        ``mills_coef_`` for :class:`SelectionCorrectedRegressor`, ``selection_coef_`` for
        :class:`InverseMillsTransformer`, and the curve at the feature's nine deciles for
        :class:`LocalLinearRegressor`.
    n_resamples : int, default=999
    sample_weight : array-like of shape (n_samples,), optional
        Read by the estimator's ``weight_type``. A sampling weight goes with its row; a frequency
        stands for repeated rows, each of which is drawn.
    clusters : array-like of shape (n_samples,) or column of X, optional
        Draw whole clusters. An estimator fitted with weights or clusters needs them here too.
    reselect_bandwidth : bool, default=False
        Choose the bandwidth, and the built-in outcome model's terms, again in each resample.
    n_jobs : int, optional
        joblib workers. The draws are the same for any number of them, and on any backend.
    random_state : int, Generator or RandomState, optional
    progress : bool or "auto", default="auto"
        Show a tqdm bar; "auto" does in a terminal or notebook if tqdm is installed.

    Returns
    -------
    BootstrapResult

    Raises
    ------
    BootstrapError
        If more than a tenth of the resamples fail.
    """
    check_count("n_resamples", n_resamples, 2, MAX_RESAMPLES)
    check_choice("reselect_bandwidth", reselect_bandwidth, (True, False))
    final = final_step(estimator)
    check_resampling(estimator)
    if statistic is None and not isinstance(final, Estimator):
        raise ValueError(f"{type(final).__name__} has no default statistic; pass statistic=.")
    bandwidth = getattr(final, "bandwidth", 0.0) if isinstance(final, Estimator) else 0.0
    if reselect_bandwidth and not np.iterable(bandwidth):
        raise ValueError("reselect_bandwidth=True needs bandwidth='cv', 'plugin' or a list.")
    is_effect = statistic == "effect_"
    if isinstance(statistic, str):
        statistic = partial(_read_attribute, statistic)
    elif statistic is not None and not callable(statistic):
        raise ValueError(f"statistic must be a function or an attribute's name; got {statistic!r}.")
    measure = _default_measure if statistic is None else None
    job = ResamplingJob.prepare(
        estimator, X, y, sample_weight, clusters, measure, statistic, reselect_bandwidth
    )
    distribution, n_failed = run_resamples(job, n_resamples, n_jobs, random_state, progress)
    estimate = job.estimate if job.estimate.ndim else float(job.estimate)
    n_clusters = None if job.weights.clusters is None else job.weights.clusters.size
    names = None
    if isinstance(final, Estimator) and (statistic is None or is_effect):
        names = final_step(job.reference).result_.statistic_names
    return BootstrapResult(estimate, distribution, n_failed, n_clusters, names and tuple(names))
