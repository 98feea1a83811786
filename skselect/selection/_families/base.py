"""What a family must provide."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, Protocol, Self

import numpy as np

from ..._models.binary_term import BinaryTerm
from ..._numerics.arrays import Array
from ..._numerics.design import Design
from ..._numerics.features import Features
from ..._numerics.newton import Derivatives
from ..._numerics.variance import Sandwich
from .._equation_design import Equation, EquationDesign
from .._estimates import ErrorModel
from .._uncorrected import PlainFit

Scores = Iterator[tuple[slice | Array, Array]]  # the caller's rows, and (n_params, n_block)
BOUNDARY = 7.0  # in atanh(ρ): |ρ| = 0.999998


class Term(Protocol):
    """The log-likelihood of some rows."""

    @property
    def weight(self) -> Array: ...

    def subset(self, positions: Array, scale: float) -> "Term": ...

    def __call__(self, params: Array) -> Derivatives: ...

    def scores(self, params: Array) -> Scores: ...


@dataclass(frozen=True)
class OutcomeTerm(ABC):
    """The log-likelihood of the rows that one outcome equation describes.

    Its parameters are the selection equation's coefficients, the outcome's, and then those of the
    errors in the order of ``error_names``. They are on working scales of the term's choosing,
    except that "rho" must be atanh(ρ).
    """

    error_names: ClassVar[tuple[str, ...]]
    equation: EquationDesign

    @cached_property
    def selection_at(self) -> slice:
        return slice(0, self.equation.selection_map.shape[1])

    @cached_property
    def coef_at(self) -> slice:
        return slice(self.selection_at.stop, self.selection_at.stop + self.equation.n_coef)

    def error_at(self, name: str) -> int:
        return self.coef_at.stop + self.error_names.index(name)

    @property
    def weight(self) -> Array:
        return self.equation.weight

    def subset(self, positions: Array, scale: float) -> Self:
        """Some of the rows, with their weights times ``scale``."""
        rows = self.equation.selection_term.subset(positions, scale)
        return replace(self, equation=replace(self.equation, selection_term=rows))

    def penalty(self) -> Array:
        """The ridge on the coefficients, as a matrix over them and the error parameters."""
        return self.equation.padded_penalty(self.equation.n_coef + len(self.error_names))

    @abstractmethod
    def __call__(self, params: Array) -> Derivatives:
        """The weighted sum over the rows, with its derivatives."""

    @abstractmethod
    def scores(self, params: Array) -> Scores:
        """Each row's gradient per unit weight."""

    @abstractmethod
    def natural(self, coef: Array, errors: Array) -> tuple[Array, Array]:
        """The coefficients and error parameters as they are reported, and their Jacobian."""


@dataclass(frozen=True)
class StartingPoint:
    """Where one equation's climb begins: its coefficients, then its error parameters."""

    term: OutcomeTerm
    params: Array
    free: Array  # False for a parameter that the data cannot move
    diverging: Array  # mask over [1, features, error parameters]
    collinearity: float  # R² of the inverse Mills ratio on the outcome features
    independent_log_likelihood: float  # the outcome's part of the maximum when ρ = 0


@dataclass(frozen=True)
class MeanSlopes:
    """Each row's mean outcome and its derivatives."""

    value: Array  # (n,)
    in_index: Array  # x·β
    in_selection: Array  # z·γ
    in_errors: Array  # (n_error_params, n)


class Family(ABC):
    """The joint distribution of an outcome and the selection rule z·γ + u > 0."""

    error_names: ClassVar[tuple[str, ...]]
    bounds: ClassVar[dict[str, float]] = {"rho": BOUNDARY}  # on their working scales' size
    search_rows: ClassVar[int] = 4000  # enough to show the shape of the profile over ρ
    # The most that the profile falls at a high |ρ| before a higher maximum, for unit weights.
    deepest_valley: ClassVar[float] = np.inf
    is_linear: ClassVar[bool]  # whether the mean is x·β plus something free of x·β
    has_two_step: ClassVar[bool]  # whether Heckman's two-step can check its ρσ
    starts_far: ClassVar[bool]  # whether a first climb on a subsample pays

    def columns(self, equation: Equation) -> Features:
        """The columns of an equation's design."""
        return equation.features

    def unselected_term(self, rows: BinaryTerm) -> tuple[Term, tuple[str, ...]]:
        """That of the rows without an outcome, and the error parameters that it reads."""
        return rows, ()

    def two_step_factor(
        self, design: EquationDesign, probit: Array, selection: Array, errors: ErrorModel
    ) -> float:
        """What the two-step would estimate if this model were true, over its ρσ.

        ``probit`` holds the two-step's selection coefficients, and ``selection`` the model's.
        """
        return 1.0

    @abstractmethod
    def start(
        self, design: EquationDesign, y: Array, selection: Array, rho: float | None
    ) -> StartingPoint:
        """From the outcomes of the design's rows, the probit's working coefficients, and the
        value at which ρ is held, if it is."""

    @abstractmethod
    def error_model(self, params: Array, covariance: Array) -> ErrorModel:
        """From an equation's error parameters as they are reported."""

    @abstractmethod
    def fit_uncorrected(
        self, design: Design, y: Array, weight: Array, sandwich: Sandwich | None, alpha: float
    ) -> PlainFit:
        """The plain model that is left when every row is selected."""

    @abstractmethod
    def mean(
        self, index: Array, selection_index: Array | None, side: int, errors: ErrorModel
    ) -> Array:
        """E[y], from x·β and z·γ, among the selected (``side`` 1), the unselected (-1) or all (0).

        ``selection_index`` may be None if ``side`` is 0.
        """

    @abstractmethod
    def mean_slopes(
        self, index: Array, selection_index: Array | None, side: int, errors: ErrorModel
    ) -> MeanSlopes:
        """The same with its derivatives."""
