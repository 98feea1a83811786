"""What all estimators share: fitting in two stages, so that a resample repeats only the second."""

from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import Tags

from ._numerics.arrays import Array
from ._numerics.weights import Weights
from ._runtime import single_blas_thread, warn
from .exceptions import FewClustersWarning

_WIDE = 200  # columns
_FEW_CLUSTERS = 10  # with fewer, even corrected intervals cover less than 90%


@dataclass(frozen=True)
class Resample:
    weights: Weights
    reference: Any  # the same estimator, fitted to the whole sample
    reselect_bandwidth: bool
    estimate_only: bool  # standard errors and diagnostics will not be read


class Diagnostic(NamedTuple):
    """A note for the summary; also a warning at fit if it has a category."""

    message: str
    category: type[Warning] | None = None


class Estimator(BaseEstimator):
    weight_type: str

    def _prepare(self, X: Any, y: Any, sample_weight: Any, clusters: Any = None) -> Any:
        """Check the options, read the inputs, and record how X is laid out."""
        raise NotImplementedError

    def _estimate(self, data: Any, resample: Resample | None = None) -> Any:
        """Set the fitted attributes, ``_findings`` among them.

        May return per-row results that are of use right after the fit but should not be stored.
        """
        raise NotImplementedError

    def _statistic(self) -> Any:
        """What ``bootstrap`` records by default."""
        raise NotImplementedError

    def _check_resampling(self) -> None:
        """Raise if the bootstrap is not valid for this estimator."""

    def _fit(self, data: Any) -> Self:
        self._fit_keeping(data)
        return self

    def _fit_keeping(self, data: Any) -> Any:
        """Fit, warn, and return what ``_estimate`` did."""
        self._diagnostics: list[Diagnostic] = []
        # A user's learner, and a wide design, make good use of BLAS threads.
        has_learner = any(isinstance(value, BaseEstimator) for value in vars(self).values())
        is_wide = getattr(self, "n_features_in_", 0) > _WIDE
        with nullcontext() if has_learner or is_wide else single_blas_thread():
            training = self._estimate(data)
        self._diagnostics += cluster_diagnostics(data.weights)
        self._was_given = {
            "sample_weight": data.weights.kind != "none",
            "clusters": data.weights.clusters is not None,
        }
        self.is_fitted_ = True
        for message, category in self._diagnostics:
            if category is not None:
                warn(message, category, stacklevel=4)
        return training

    def __sklearn_is_fitted__(self) -> bool:
        return "is_fitted_" in vars(self)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.target_tags.required = True
        return tags


def require_as_in_fit(estimator: Any, **arguments: Any) -> None:
    """Raise if a fitted estimator had weights or clusters that this call leaves out."""
    if not isinstance(estimator, Estimator) or not estimator.__sklearn_is_fitted__():
        return
    ways_out = {
        "sample_weight": "To count all rows alike, pass sample_weight=1.",
        "clusters": "To take the rows as independent, use a fit without them.",
    }
    for name, value in arguments.items():
        if value is None and estimator._was_given[name]:
            raise ValueError(
                f"This {type(estimator).__name__} was fitted with {name}, so pass {name} here "
                f"too. {ways_out[name]}"
            )


def cluster_diagnostics(weights: Weights) -> list[Diagnostic]:
    if weights.clusters is None or weights.clusters.size >= _FEW_CLUSTERS:
        return []
    message = (
        f"There are only {weights.clusters.size} clusters. With fewer than {_FEW_CLUSTERS}, "
        "standard errors are unreliable, even with the small-sample correction."
    )
    return [Diagnostic(message, FewClustersWarning)]


def quoted(names: Any) -> str:
    names = list(names)
    return ", ".join(map(repr, map(str, names[:10]))) + f" and {len(names) - 10} more" * (
        len(names) > 10
    )


def count_text(weights: Weights, rows: Array) -> str:
    """The number of observations in the masked rows, and what weights make of it."""
    if weights.kind == "frequency":
        return f"{weights.values @ rows:,.10g}"
    own = weights.take(np.flatnonzero(rows & (weights.values > 0)))
    if weights.kind == "none" or own.values.size == 0:
        return f"{own.values.sum():,.0f}"
    return f"{own.counts.sum():,.0f} (effectively {own.effective_size:,.0f})"


def standard_error_text(weights: Weights, independent: str) -> str:
    """How a summary names its standard errors; ``independent`` is the name without clusters."""
    text = independent
    if weights.clusters is not None:
        text = f"clustered, {weights.clusters.size:,} clusters"
    return text if weights.kind == "none" else f"{text}; {weights.kind} weights"
