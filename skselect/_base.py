"""What all estimators share.

An estimator reads its options and inputs into a frozen :class:`Problem`. Estimating that gives a
frozen :class:`Result`, which the estimator keeps as ``result_``. So a resample repeats only the
arithmetic, and nothing that is done to the estimator later changes what its fit says.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from typing import Any, Generic, Self, TypeVar

from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from ._diagnostics import Diagnostic, cluster_diagnostics
from ._inputs.frame import Frame, check_columns, record_columns
from ._numerics.arrays import Array
from ._numerics.weights import Weights
from ._pickling import VersionedPickle
from ._runtime import threads_by_rows, warn_of
from ._typing import GroupsLike, TableLike, TargetLike, WeightsLike

_WIDE = 1000  # columns from which solving the equations rivals summing over the rows
_FORMULA_SPECS = ("features", "adjust")  # how the options that take a formula end
_WAYS_OUT = {
    "sample_weight": "To count all rows alike, pass sample_weight=1.",
    "clusters": "To take the rows as independent, use a fit without them.",
}


@dataclass(frozen=True, kw_only=True)
class Result(ABC):
    """All that a fit found."""

    diagnostics: tuple[Diagnostic, ...] = ()
    was_given: frozenset[str] = frozenset()  # "sample_weight" and "clusters", if the fit had them

    @property
    @abstractmethod
    def statistic(self) -> float | Array:
        """What ``bootstrap`` records by default."""

    @property
    def statistic_names(self) -> Sequence[str] | None:
        """A name for each entry of ``statistic``, if they have any."""
        return None

    @property
    def converged(self) -> bool:
        return True

    def require_as_in_fit(self, **arguments: object) -> None:
        """Raise if the fit had weights or clusters that a later call leaves out."""
        for name, value in arguments.items():
            if value is None and name in self.was_given:
                raise ValueError(
                    f"The estimator was fitted with {name}, so pass {name} here too. "
                    f"{_WAYS_OUT[name]}"
                )


ResultT = TypeVar("ResultT", bound=Result)


@dataclass(frozen=True)
class Resample(Generic[ResultT]):
    """What an estimate on a resample may borrow from the whole sample's, and may skip."""

    reference: ResultT
    reselect_bandwidth: bool
    estimate_only: bool  # standard errors and diagnostics will not be read
    has_same_columns: bool  # no transformer was refitted ahead of the estimator


@dataclass(frozen=True, kw_only=True)
class Problem(ABC, Generic[ResultT]):
    """Checked options and data. A resample is the same problem with other weights."""

    weights: Weights

    @abstractmethod
    def estimate(self, resample: Resample[ResultT] | None = None) -> ResultT:
        """Do the arithmetic."""


class Estimator(VersionedPickle, BaseEstimator, ABC, Generic[ResultT]):
    """Its methods serve the rest of the package, and are not for users."""

    weight_type: str
    result_: ResultT

    @abstractmethod
    def prepare(
        self,
        X: TableLike,
        y: TargetLike | None,
        sample_weight: WeightsLike,
        clusters: GroupsLike = None,
    ) -> Problem[ResultT]:
        """Check the options, read the inputs, and record X's columns."""

    @abstractmethod
    def _set_attributes(self, result: ResultT) -> None:
        """Set the public fitted attributes."""

    def fit_problem(self, problem: Problem[ResultT]) -> Self:
        """Estimate, keep the result, and give its warnings."""
        with self.blas_limit():
            result = problem.estimate()
        self.adopt(result, problem.weights)
        warn_of(self.result_.diagnostics, stacklevel=3)
        return self

    def blas_limit(self) -> AbstractContextManager[Any]:
        """Threads go to blocks of rows, unless X is so wide that BLAS gains more from them."""
        return nullcontext() if getattr(self, "n_features_in_", 0) > _WIDE else threads_by_rows()

    def adopt(self, result: ResultT, weights: Weights) -> None:
        """Become the fitted estimator of a result that was estimated under ``weights``."""
        given = {"sample_weight": weights.kind != "none", "clusters": weights.clusters is not None}
        self.result_ = replace(
            result,
            diagnostics=(*result.diagnostics, *cluster_diagnostics(weights)),
            was_given=frozenset(name for name, is_given in given.items() if is_given),
        )
        self._set_attributes(self.result_)

    def read_frame(self, X: TableLike, *, reset: bool = False) -> Frame:
        """X, checked against the columns of the fit or, with ``reset``, to begin a new fit."""
        if reset:
            self._forget_fit()
            frame = Frame(X)
            record_columns(self, frame.container)
            specs = [value for name, value in vars(self).items() if name.endswith(_FORMULA_SPECS)]
            frame = frame.with_formulas(specs, getattr(self, "handle_unknown", None) == "ignore")
            self._formulas_ = frame.formulas
        else:
            check_is_fitted(self)
            frame = Frame(X, self._formulas_)
            check_columns(self, frame)
        return frame

    def check_resampling(self) -> None:
        """Raise if the bootstrap is not valid for this estimator."""

    def _forget_fit(self) -> None:
        for name in [name for name in vars(self) if name.endswith("_")]:
            delattr(self, name)

    def __sklearn_is_fitted__(self) -> bool:
        return "result_" in vars(self)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.target_tags.required = True
        return tags
