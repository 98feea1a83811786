"""Local linear regression on one feature."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from joblib import Parallel, delayed
from sklearn.base import RegressorMixin

from .._base import Estimator, Resample
from .._inputs.encoding import Encoding
from .._inputs.frame import Frame
from .._inputs.options import read_bandwidth, read_smoothing
from .._inputs.targets import read_outcome
from .._inputs.weights import read_weights
from .._numerics.arrays import Array
from .._numerics.weights import Weights
from ._bandwidth import BandwidthSearch, cross_validate
from ._plugin import plugin_bandwidth
from ._points import SortedRows
from ._smoother import Smoother


@dataclass(frozen=True)
class ThreadMapper:
    """Candidates share the sorted data, and numpy releases the GIL, so threads suit them."""

    n_jobs: int | None

    def __call__(self, function: Callable[[Array], Array], batches: list[Array]) -> list[Array]:
        if len(batches) == 1:
            return [function(batches[0])]
        return Parallel(self.n_jobs, require="sharedmem")(map(delayed(function), batches))


def search_results(search: BandwidthSearch | None) -> dict[str, Array] | None:
    if search is None:
        return None
    return {"bandwidth": search.candidates, "mean_squared_error": search.error}


@dataclass(frozen=True)
class _Data:
    x: Array
    y: Array
    weights: Weights


class LocalLinearRegressor(RegressorMixin, Estimator):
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
        bandwidth: Any = "cv",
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

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to one column."""
        return self._fit(self._prepare(X, y, sample_weight))

    def _prepare(self, X: Any, y: Any, sample_weight: Any, clusters: Any = None) -> _Data:
        self._smoothing = read_smoothing(self.kernel, self.degree, self.ridge)
        self._rule = read_bandwidth(self.bandwidth, self._smoothing)
        frame = Frame.for_fit(self, X)
        if frame.n_columns != 1:
            raise ValueError(
                f"LocalLinearRegressor takes one feature, but X has {frame.n_columns}."
            )
        self._encoding = Encoding((0,), (frame.names[0],), (None,))
        outcome = read_outcome(y, frame.n_rows, complete=True)
        weights = read_weights(self.weight_type, X, sample_weight, clusters)
        return _Data(self._read(frame), outcome, weights)

    def _read(self, frame: Frame) -> Array:
        return self._encoding.index(frame, np.ones(1), 0.0)

    def _estimate(self, data: _Data, resample: Resample | None = None) -> None:
        weights = data.weights if resample is None else resample.weights
        order = data.x.argsort()
        order = order if weights.values.all() else order[weights.values[order] > 0]
        rows = SortedRows.gather(data.x[order], order, weights, data.y[None])
        rule, search = self._rule, None
        if resample is not None and not resample.reselect_bandwidth:
            rule = resample.reference.bandwidth_
        if isinstance(rule, float):
            self.bandwidth_ = rule
        elif isinstance(rule, str) and rule == "plugin":
            self.bandwidth_ = plugin_bandwidth(rows, self._smoothing.kernel)
        else:
            candidates = None if isinstance(rule, str) else rule
            search = cross_validate(
                rows, self._smoothing, candidates, mapper=ThreadMapper(self.n_jobs)
            )
            self.bandwidth_ = search.best
        self.cv_results_ = search_results(search)
        self._smoother = Smoother(rows.points, self._smoothing, self.bandwidth_)
        self._reference = None if resample is None else resample.reference

    def _statistic(self) -> Array:
        points = (self._reference or self)._smoother.points
        deciles = points.quantile(np.arange(1, 10) / 10)
        return self._smoother.predict(deciles)[0]

    def predict(self, X: Any) -> Array:
        """The fitted curve at each row."""
        x = self._read(Frame.for_predict(self, X))
        return self._smoother.predict(x)[0]
