"""What all estimators share: fitting in two stages, so that a resample repeats only the second."""

from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import Tags

from ._core.arrays import Array
from ._inputs.targets import weight_unit
from ._runtime import single_blas_thread, warn

_WIDE = 200  # columns


@dataclass(frozen=True)
class Resample:
    weight: Array  # the sample weight times ``copies``
    copies: Array  # how often each row was drawn
    reference: Any  # the same estimator, fitted to the whole sample
    reselect_bandwidth: bool
    estimate_only: bool  # standard errors and diagnostics will not be read


class Finding(NamedTuple):
    """A note for the summary; also a warning at fit if it has a category."""

    message: str
    category: type[Warning] | None = None


class Estimator(BaseEstimator):
    def _prepare(self, X: Any, y: Any, sample_weight: Any) -> Any:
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
        self._findings: list[Finding] = []
        # A user's learner, and a wide design, make good use of BLAS threads.
        has_learner = any(isinstance(value, BaseEstimator) for value in vars(self).values())
        is_wide = getattr(self, "n_features_in_", 0) > _WIDE
        with nullcontext() if has_learner or is_wide else single_blas_thread():
            training = self._estimate(data)
        self.is_fitted_ = True
        for message, category in self._findings:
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


def smoothing_weights(weight: Array, resample: Resample | None) -> tuple[Array, Array | None]:
    """The rows' weights on the scale of counts, and how often a resample drew each row."""
    unit = weight_unit(weight)
    weight, copies = (weight, None) if resample is None else (resample.weight, resample.copies)
    return weight if unit == 1 else weight / unit, copies


def quoted(names: Any) -> str:
    names = list(names)
    return ", ".join(map(repr, map(str, names[:10]))) + f" and {len(names) - 10} more" * (
        len(names) > 10
    )


def count_text(weight: Array, rows: Array) -> str:
    """The number of masked rows with a weight, and their total weight if that differs."""
    n_rows, total = np.count_nonzero(rows & (weight > 0)), weight @ rows
    return f"{n_rows:,}" if total == n_rows else f"{n_rows:,} (weight {total:,.6g})"
