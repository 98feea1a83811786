"""The smoother's options and attributes, as every estimator that has one takes them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from joblib import Parallel, delayed

from .._inputs.options import check_choice, check_count, check_number
from .._numerics.arrays import Array
from .._typing import Bandwidth
from ._bandwidth import BandwidthRule, BandwidthSearch
from ._kernels import KERNELS
from ._smoother import SmoothingOptions


@dataclass(frozen=True)
class ThreadMapper:
    """Candidates share the sorted data, and numpy releases the GIL, so threads suit them."""

    n_jobs: int | None

    def __call__(self, function: Callable[[Array], Array], batches: list[Array]) -> list[Array]:
        if len(batches) == 1:
            return [function(batches[0])]
        return Parallel(self.n_jobs, require="sharedmem")(map(delayed(function), batches))


def read_smoothing(kernel: str, degree: int, ridge: bool) -> SmoothingOptions:
    check_choice("kernel", kernel, KERNELS)
    check_count("degree", degree, 0, 1)
    check_choice("ridge", ridge, (True, False))
    return SmoothingOptions(KERNELS[kernel], int(degree), bool(ridge))


def read_bandwidth(bandwidth: Bandwidth, smoothing: SmoothingOptions) -> BandwidthRule:
    """A rule's name, a number, or an array of candidates."""
    if isinstance(bandwidth, str):
        if bandwidth not in ("cv", "plugin"):
            raise ValueError(
                f"bandwidth must be 'cv', 'plugin', a number or a list; got {bandwidth!r}."
            )
        if bandwidth == "plugin" and smoothing.degree == 0:
            raise ValueError("bandwidth='plugin' is a rule for degree=1; use 'cv' with degree=0.")
        return bandwidth
    candidates: list[Any] = list(bandwidth) if np.iterable(bandwidth) else [bandwidth]
    for candidate in candidates or [bandwidth]:
        check_number("bandwidth", candidate)
    return (
        np.unique(np.array(candidates, float)) if np.iterable(bandwidth) else float(candidates[0])
    )


def search_results(search: BandwidthSearch | None) -> dict[str, Array] | None:
    """The ``cv_results_`` attribute."""
    if search is None:
        return None
    return {"bandwidth": search.candidates, "mean_squared_error": search.error}
