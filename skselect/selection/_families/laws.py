"""The joint law of the selection rule's error u and the outcome's standardised error e.

A row with index a is selected if u > -a.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.integrate import cumulative_trapezoid
from scipy.interpolate import CubicSpline
from scipy.special import log_ndtr, ndtr, ndtri, stdtr, stdtrit

from ..._numerics import student
from ..._numerics.arrays import Array
from ..._numerics.bivariate_normal import log_bivariate_cdf
from ..._numerics.normal import LOG_ROOT_2PI, density, mills
from ...exceptions import EstimationError
from .._estimates import ErrorModel

_MOST_RHO = 0.999999
_NODES = 2001  # of the integral for a quantile of the t, which is then right to 1e-4


class Law(ABC):
    """Both errors have this distribution, and E[e | u] = ρu."""

    knots: int  # of the spline that spares solving for a quantile at every row

    @abstractmethod
    def probability(self, index: Array) -> Array:
        """F(a), the probability of selection."""

    @abstractmethod
    def density(self, index: Array) -> Array:
        """f(a)."""

    @abstractmethod
    def mills(self, index: Array) -> Array:
        """λ(a) = E[u | u > -a]."""

    @abstractmethod
    def hazard(self, index: Array, ratio: Array) -> Array:
        """f(a) / F(a), from a and λ(a)."""

    @abstractmethod
    def quantile(self, level: float) -> float:
        """Of e among everyone."""

    @abstractmethod
    def _solve_quantile(self, index: Array, rho: float, level: float) -> Array: ...

    def mills_and_slope(self, index: Array) -> tuple[Array, Array]:
        """λ, and λ′ = -(f / F) · (λ + a)."""
        ratio = self.mills(index)
        return ratio, -self.hazard(index, ratio) * (ratio + index)

    def selected_quantile(self, index: Array, rho: float, level: float) -> Array:
        """The ``level`` quantile of e given u > -index, for a level up to 0.5."""
        rho = float(np.clip(rho, -_MOST_RHO, _MOST_RHO))
        if len(index) <= self.knots:
            return self._solve_quantile(index, rho, level)
        index = np.minimum(index, -self.quantile(1e-15))  # it is flat from there on
        low, high = np.arcsinh([index.min() - 0.01, index.max() + 0.01])
        knots = np.sinh(np.linspace(low, high, self.knots))
        return CubicSpline(knots, self._solve_quantile(knots, rho, level))(index)


class NormalLaw(Law):
    """Heckman's."""

    knots = 512  # right to 1e-6

    def probability(self, index: Array) -> Array:
        return ndtr(index)

    def density(self, index: Array) -> Array:
        return density(index)

    def mills(self, index: Array) -> Array:
        return mills(index)

    def hazard(self, index: Array, ratio: Array) -> Array:
        return ratio

    def quantile(self, level: float) -> float:
        return float(ndtri(level))

    def _solve_quantile(self, index: Array, rho: float, level: float) -> Array:
        """Φ₂(e, index; -ρ) = level · Φ(index). Its log is concave, so Newton's method converges."""
        a, goal, e = np.arctanh(rho), np.log(level) + log_ndtr(index), rho * mills(index)
        for _ in range(100):
            log_cdf = log_bivariate_cdf(e, index, -a)
            log_density = log_ndtr(index * np.cosh(a) + e * np.sinh(a)) - e**2 / 2 - LOG_ROOT_2PI
            step = (goal - log_cdf) * np.exp(log_cdf - log_density)
            e = e + step
            if np.abs(step).max() < 1e-9:
                break
        return e


@dataclass(frozen=True)
class StudentLaw(Law):
    """The bivariate t."""

    df: float
    knots = 64

    def probability(self, index: Array) -> Array:
        return stdtr(self.df, index)

    def density(self, index: Array) -> Array:
        return np.exp(student.log_density(index, self.df))

    def mills(self, index: Array) -> Array:
        """(ν + a²) / (ν - 1) · f(a) / F(a)."""
        if self.df <= 1:
            raise EstimationError(
                f"With df = {self.df:.2f} the errors have no mean. Use the population prediction, "
                "which is then a median, or transform the outcome."
            )
        hazard = np.exp(student.log_density(index, self.df) - student.log_cdf(index, self.df))
        return (self.df + index**2) / (self.df - 1) * hazard

    def hazard(self, index: Array, ratio: Array) -> Array:
        return ratio * (self.df - 1) / (self.df + index**2)

    def quantile(self, level: float) -> float:
        return float(stdtrit(self.df, level))

    def _solve_quantile(self, index: Array, rho: float, level: float) -> Array:
        """By integrating f(e) · P(u > -index | e) over asinh(e)."""
        df, quantiles = self.df, []
        for own in index:
            reach = np.arcsinh(self.quantile(max(1e-7 * level * stdtr(df, own), 1e-100)))
            nodes = np.linspace(reach, -reach, _NODES)
            e = np.sinh(nodes)
            margin = (own + rho * e) * np.sqrt((df + 1) / (df + e**2) / (1 - rho**2))
            mass = cumulative_trapezoid(
                self.density(e) * stdtr(df + 1, margin) * np.cosh(nodes), initial=0
            )
            quantiles.append(np.interp(level * mass[-1], mass, e))
        return np.array(quantiles)


def law_of(errors: ErrorModel) -> Law:
    return StudentLaw(errors["df"].value) if "df" in errors.estimates else NormalLaw()


def slope_in_df(errors: ErrorModel, function: Callable[[Law], Array]) -> Array | float:
    """The derivative of some function of the law in its degrees of freedom; 0 if it is normal."""
    if "df" not in errors.estimates:
        return 0.0
    df, step = errors["df"].value, 1e-4 * errors["df"].value
    return (function(StudentLaw(df + step)) - function(StudentLaw(df - step))) / (2 * step)
