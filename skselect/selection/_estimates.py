"""The form of a selection model's estimates, whatever the method and the family."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .._numerics.arrays import Array
from .._numerics.hypothesis_tests import HypothesisTest


class Estimate(NamedTuple):
    """A number and its standard error."""

    value: float
    se: float = np.nan


@dataclass(frozen=True)
class ErrorModel:
    """How one outcome equation's error goes with the selection rule's."""

    estimates: Mapping[str, Estimate]  # such as "inverse_mills", "sigma", "rho"; as shown
    mills_gradient: Array  # of the Mills ratio's coefficient, in the equation's error parameters
    implied_rho: float = np.nan  # the two-step's value before truncation

    def __getitem__(self, name: str) -> Estimate:
        return self.estimates[name]


class LocalMaximum(NamedTuple):
    """One of the likelihood's maxima."""

    log_likelihood: float
    rho: float | tuple[float, ...]  # a pair for separate regimes


@dataclass(frozen=True)
class SelectionEstimates:
    """Coefficients on [1, features], in the order that :class:`SelectionDesign` describes."""

    params: Array  # (p,)
    covariance: Array  # (p, p)
    kept: Array  # (p,) False if aliased
    diverging: Array  # (p,) True if there is no finite estimate
    error_names: tuple[str, ...]  # of the parameters that follow each equation's coefficients
    errors: tuple[ErrorModel, ...]
    dependence: tuple[Array, Array] | None  # what is 0 without selection, and its covariance
    collinearity: tuple[float, ...]  # R² of the inverse Mills ratio on the outcome features
    n_iter: int
    converged: bool
    log_likelihood: float = np.nan
    independent_log_likelihood: float = np.nan  # the maximum with every ρ = 0
    maxima: tuple[LocalMaximum, ...] = ()  # highest first
    two_step_test: HypothesisTest | None = None  # that the two-step has the same ρσ
    tail_test: HypothesisTest | None = None  # that t errors are normal
    instrument_strength: float | None = None  # Cragg and Donald's F
    on_boundary: bool = False
