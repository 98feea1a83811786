"""Local linear regression on one feature."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from sklearn.base import RegressorMixin

from .._base import Estimator, Problem, Resample, Result
from .._inputs.encoding import Encoding
from .._inputs.targets import read_outcome
from .._inputs.weights import read_weights
from .._numerics.arrays import Array
from .._typing import (
    Bandwidth,
    GroupsLike,
    TableLike,
    TargetLike,
    WeightsLike,
)
from ._bandwidth import BandwidthRule, BandwidthSearch, cross_validate
from ._options import ThreadMapper, read_bandwidth, read_smoothing, search_results
from ._plugin import plugin_bandwidth
from ._points import SortedRows
from ._smoother import Smoother, SmoothingOptions


@dataclass(frozen=True)
class SmoothingResult(Result):
    """A fitted curve."""

    encoding: Encoding
    smoother: Smoother
    search: BandwidthSearch | None
    deciles_of: Smoother  # the whole sample's, so that resamples are read at the same places

    @property
    def statistic(self) -> Array:
        return self.smoother.predict(self.deciles_of.points.quantile(np.arange(1, 10) / 10))[0]


@dataclass(frozen=True)
class SmoothingProblem(Problem[SmoothingResult]):
    """One feature and an outcome."""

    encoding: Encoding
    x: Array
    y: Array
    smoothing: SmoothingOptions
    bandwidth: BandwidthRule
    mapper: ThreadMapper

    def estimate(self, resample: Resample[SmoothingResult] | None = None) -> SmoothingResult:
        order, weight = self.x.argsort(), self.weights.values
        order = order if weight.all() else order[weight[order] > 0]
        rows = SortedRows.gather(self.x[order], order, self.weights, self.y[None])
        rule, search = self.bandwidth, None
        if resample is not None and not resample.reselect_bandwidth:
            rule = resample.reference.smoother.bandwidth
        if isinstance(rule, float):
            bandwidth = rule
        elif isinstance(rule, str) and rule == "plugin":
            bandwidth = plugin_bandwidth(rows, self.smoothing.kernel)
        else:
            candidates = None if isinstance(rule, str) else rule
            search = cross_validate(rows, self.smoothing, candidates, mapper=self.mapper)
            bandwidth = search.best
        smoother = Smoother(rows.points, self.smoothing, bandwidth)
        whole = smoother if resample is None else resample.reference.smoother
        return SmoothingResult(self.encoding, smoother, search, whole)


class LocalLinearRegressor(RegressorMixin, Estimator[SmoothingResult]):
    """Kernel regression on one feature, in O(n log n).

    With K_j = K((x_j - x) / h) and K-weighted means x̄ and ȳ, the fit at x is
    ``ȳ + (x - x̄) Σ K_j (x_j - x̄) y_j / (Σ K_j (x_j - x̄)² + r h |x - x̄|)``.
    A window too empty to fit widens to the nearest points.

    Parameters
    ----------
    bandwidth : {"cv", "plugin"}, float or list of float, default="cv"
        h: the half-width of a compact kernel, the standard deviation of the Gaussian. "cv"
        minimises the leave-one-out error over a grid, and a list over its entries. "plugin" is
        Ruppert, Sheather and Wand's rule of thumb.
    kernel : {"epanechnikov", "biweight", "triangular", "uniform", "gaussian"}
    degree : {0, 1}, default=1
        0 fits the weighted mean ȳ.
    ridge : bool, default=True
        Use Seifert and Gasser's r, which steadies the slope where data are sparse. False sets
        r = 0, which is Fan's estimator.
    n_jobs : int, optional
        Threads that score candidate bandwidths.
    weight_type : {"sampling", "frequency"}, default="sampling"
        Whether ``sample_weight`` holds survey weights, whose scale has no meaning, or counts of
        repeated rows.

    Attributes
    ----------
    bandwidth_ : float
    cv_results_ : dict or None
        Arrays "bandwidth" and "mean_squared_error"; None without cross-validation.

    References
    ----------
    Fan, J. (1992). Design-adaptive nonparametric regression. Journal of the American Statistical
    Association 87, 998-1004.

    Seifert, B. and Gasser, T. (2000). Data adaptive ridging in local polynomial regression.
    Journal of Computational and Graphical Statistics 9, 338-360.

    Examples
    --------
    >>> import numpy as np
    >>> from skselect import LocalLinearRegressor
    >>> x = np.linspace(0, 6, 200)[:, None]
    >>> LocalLinearRegressor().fit(x, np.sin(x[:, 0])).predict([[1.5]]).round(2)
    array([1.])
    """

    def __init__(
        self,
        *,
        bandwidth: Bandwidth = "cv",
        kernel: str = "epanechnikov",
        degree: int = 1,
        ridge: bool = True,
        n_jobs: int | None = None,
        weight_type: str = "sampling",
    ) -> None:
        self.bandwidth = bandwidth
        self.kernel = kernel
        self.degree = degree
        self.ridge = ridge
        self.n_jobs = n_jobs
        self.weight_type = weight_type

    def fit(self, X: TableLike, y: TargetLike, sample_weight: WeightsLike = None) -> Self:
        """Fit to one column."""
        return self.fit_problem(self.prepare(X, y, sample_weight))

    def prepare(
        self,
        X: TableLike,
        y: TargetLike | None,
        sample_weight: WeightsLike,
        clusters: GroupsLike = None,
    ) -> SmoothingProblem:
        smoothing = read_smoothing(self.kernel, self.degree, self.ridge)
        bandwidth = read_bandwidth(self.bandwidth, smoothing)
        frame = self.read_frame(X, reset=True)
        if frame.n_columns != 1:
            raise ValueError(
                f"LocalLinearRegressor takes one feature, but X has {frame.n_columns}."
            )
        encoding = Encoding.numeric(frame, 0)
        return SmoothingProblem(
            encoding=encoding,
            y=read_outcome(y, frame.n_rows, complete=True),
            x=encoding.index(frame, np.ones(1), 0.0),
            smoothing=smoothing,
            bandwidth=bandwidth,
            mapper=ThreadMapper(self.n_jobs),
            weights=read_weights(self.weight_type, X, sample_weight, clusters),
        )

    def _set_attributes(self, result: SmoothingResult) -> None:
        self.bandwidth_, self.cv_results_ = result.smoother.bandwidth, search_results(result.search)

    def predict(self, X: TableLike) -> Array:
        """The fitted curve at each row."""
        frame, result = self.read_frame(X), self.result_
        return result.smoother.predict(result.encoding.index(frame, np.ones(1), 0.0))[0]
