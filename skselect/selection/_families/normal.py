"""A continuous outcome y = x·β + e, with e and the selection rule's u jointly normal."""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from ..._numerics.arrays import Array
from ..._numerics.design import Design
from ..._numerics.features import Features
from ..._numerics.newton import Derivatives
from ..._numerics.normal import LOG_ROOT_2PI
from ..._numerics.variance import Sandwich
from ...exceptions import EstimationError
from .._equation_design import Equation, EquationDesign
from .._estimates import ErrorModel, Estimate
from .._fixed_two_step import Residuals
from .._two_step import second_step
from .._uncorrected import PlainFit, least_squares
from .base import Family, MeanSlopes, OutcomeTerm, Scores, StartingPoint
from .laws import law_of, slope_in_df

_MOST_START_RHO = 0.95  # the two-step may give ±1, where the likelihood is not defined


@dataclass(frozen=True)
class NormalTerm(OutcomeTerm):
    """With r = (y - x·β) / σ and a = atanh(ρ), a row adds

        log φ(r) - log σ + log Φ(±(z·γ · cosh a + r · sinh a)),

    where the sign is the row's side of the selection rule. The last part is a probit on the
    equation's design, whose last column is y, and the rest needs only the design's Gram matrix.

    The working parameters are Olsen's β / σ and 1 / σ, in which it is concave for a fixed ρ.
    """

    error_names: ClassVar[tuple[str, ...]] = ("sigma", "rho")

    @cached_property
    def _residual_at(self) -> slice:
        """β / σ and 1 / σ, in which r is linear."""
        return slice(self.coef_at.start, self.error_at("sigma") + 1)

    @cached_property
    def _residual_map(self) -> Array:
        """From (β / σ, 1 / σ) to r's coefficients on the design, (width, n_coef + 1).

        β is measured from the part of y along the outcome's columns, so that a large mean of y
        costs no digits.
        """
        k, y = self.equation.n_coef, self.equation.last_column
        mapping = -np.eye(len(y), k + 1)
        mapping[k:, k] = y[k:]
        return mapping

    @cached_property
    def _residual_gram(self) -> Array:
        return self._residual_map.T @ self.equation.design.gram(self.weight) @ self._residual_map

    def residuals(self, params: Array) -> Array:
        """Each row's r, from (β / σ, 1 / σ)."""
        return self.equation.design.dot(self._residual_map @ params)

    def _probit_coef(self, params: Array) -> tuple[Array, Array]:
        """The probit's coefficients on the design, (width,), and their Jacobian."""
        selection_map, a = self.equation.selection_map, params[self.error_at("rho")]
        index = selection_map @ params[self.selection_at]
        residual = self._residual_map @ params[self._residual_at]
        cosh, sinh = np.cosh(a), np.sinh(a)
        along_rho = sinh * index + cosh * residual
        jacobian = np.column_stack([cosh * selection_map, sinh * self._residual_map, along_rho])
        return cosh * index + sinh * residual, jacobian

    def __call__(self, params: Array) -> Derivatives:
        residual, sigma, rho = self._residual_at, self.error_at("sigma"), self.error_at("rho")
        precision = params[sigma]
        if precision <= 0:
            return Derivatives.impossible(len(params))
        coef, jacobian = self._probit_coef(params)
        probit = self.equation.selection_term(coef)
        gradient = probit.gradient @ jacobian
        information = jacobian.T @ probit.information @ jacobian
        # The probit's coefficients are not linear in a, so their second derivatives enter too.
        cross = np.concatenate(
            [
                np.sinh(params[rho]) * probit.gradient @ self.equation.selection_map,
                np.cosh(params[rho]) * probit.gradient @ self._residual_map,
            ]
        )
        information[rho, :rho] -= cross
        information[:rho, rho] -= cross
        information[rho, rho] -= probit.gradient @ coef

        total, pull = self.weight.sum(), self._residual_gram @ params[residual]
        gradient[residual] -= pull
        gradient[sigma] += total / precision
        information[residual, residual] += self._residual_gram
        information[sigma, sigma] += total / precision**2
        normal = total * (np.log(precision) - LOG_ROOT_2PI) - 0.5 * pull @ params[residual]
        return Derivatives(probit.value + normal, gradient, information)

    def scores(self, params: Array) -> Scores:
        residual, sigma = self._residual_at, self.error_at("sigma")
        coef, jacobian = self._probit_coef(params)
        for positions, block in self.equation.design.blocks():
            slope = self.equation.selection_term.evaluate(coef, positions, block)[1]
            columns = self._residual_map.T @ block
            scores = jacobian.T @ block * slope
            scores[residual] -= columns * (params[residual] @ columns)
            scores[sigma] += 1 / params[sigma]
            yield self.equation.design.source_rows(positions), scores

    def penalty(self) -> Array:
        """On β / σ, which makes it least squares' ridge, whatever the units of y."""
        k = self.equation.n_coef
        scaled = np.eye(k, k + len(self.error_names))
        scaled[:, k] = self.equation.last_column[:k]
        return scaled.T @ self.equation.padded_penalty(k) @ scaled

    def natural(self, coef: Array, errors: Array) -> tuple[Array, Array]:
        k, (precision, a) = len(coef), errors
        sigma, rho = 1 / precision, np.tanh(a)
        jacobian = np.diag(np.append(np.full(k + 1, sigma), 1 - rho**2))
        jacobian[: k + 1, k] = -(sigma**2) * np.append(coef, 1.0)
        return np.append(coef * sigma + self.equation.last_column[:k], [sigma, rho]), jacobian

    def working(self, coef: Array, sigma: float, rho: float) -> Array:
        """The inverse of :meth:`natural`."""
        centred = coef - self.equation.last_column[: len(coef)]
        return np.append(centred / sigma, [1 / sigma, np.arctanh(rho)])

    def independent_log_likelihood(self) -> float:
        """That of least squares: -n (log σ̂ + log √(2π) + 1/2)."""
        total = self.weight.sum()
        variance = np.linalg.cholesky(self._residual_gram)[-1, -1] ** 2 / total
        return -total * (0.5 * np.log(variance) + LOG_ROOT_2PI + 0.5)


class NormalFamily(Family):
    """Heckman's (1979) model."""

    error_names = NormalTerm.error_names
    is_linear = True
    has_two_step = True
    starts_far = False

    def columns(self, equation: Equation) -> Features:
        return equation.features + Features.single(equation.y, "y")

    def start(
        self, design: EquationDesign, y: Array, selection: Array, rho: float | None
    ) -> StartingPoint:
        """The two-step estimate."""
        check_continuous(design, y)
        if rho is None:
            step = second_step(design, selection, sloped=False)
            rho = np.clip(step.rho, -_MOST_START_RHO, _MOST_START_RHO)
        else:
            step = Residuals.of(design, selection, sloped=False).step(rho)
        term = NormalTerm(design)
        params = term.working(step.outcome_coef, step.sigma, rho)
        return StartingPoint(
            term=term,
            params=params,
            free=np.ones(len(params), dtype=bool),
            diverging=np.zeros(len(design.outcome_basis.kept) + len(self.error_names), dtype=bool),
            collinearity=step.moments.collinearity,
            independent_log_likelihood=term.independent_log_likelihood(),
        )

    def error_model(self, params: Array, covariance: Array) -> ErrorModel:
        (sigma, rho), (sigma_se, rho_se) = params.tolist(), np.sqrt(covariance.diagonal()).tolist()
        gradient = np.array([rho, sigma])
        estimates = {
            "inverse_mills": Estimate(
                rho * sigma, float(np.sqrt(gradient @ covariance @ gradient))
            ),
            "sigma": Estimate(sigma, sigma_se),
            "rho": Estimate(rho, rho_se or np.nan),
        }
        return ErrorModel(estimates, gradient)

    def fit_uncorrected(
        self, design: Design, y: Array, weight: Array, sandwich: Sandwich | None, alpha: float
    ) -> PlainFit:
        return least_squares(design, y, weight, sandwich, alpha)

    def mean(
        self, index: Array, selection_index: Array | None, side: int, errors: ErrorModel
    ) -> Array:
        """x·β ± ρσ · λ(±z·γ)."""
        if selection_index is None:
            return index
        return index + side * errors["inverse_mills"].value * law_of(errors).mills(
            side * selection_index
        )

    def mean_slopes(
        self, index: Array, selection_index: Array | None, side: int, errors: ErrorModel
    ) -> MeanSlopes:
        ones, in_errors = np.ones(len(index)), np.zeros((len(errors.mills_gradient), len(index)))
        if selection_index is None:
            return MeanSlopes(index, ones, 0 * ones, in_errors)
        coef, margin = errors["inverse_mills"].value, side * selection_index
        ratio, slope = law_of(errors).mills_and_slope(margin)
        in_errors += np.outer(errors.mills_gradient, side * ratio)
        in_errors[-1] += side * coef * slope_in_df(errors, lambda law: law.mills(margin))
        return MeanSlopes(index + side * coef * ratio, ones, coef * slope, in_errors)


def check_continuous(design: EquationDesign, y: Array) -> None:
    """Raise if a likelihood for a continuous outcome has no maximum, or would misread its shape."""
    if not design.design.basis.kept[-1]:
        raise EstimationError(
            "The outcome is constant or an exact linear function of the features, so the "
            "likelihood has no maximum. Check that the outcome is not among the features."
        )
    if ((y == y.min()) | (y == y.max())).all():
        raise EstimationError(
            "The outcome has only two values, but method='ml' needs one with normal errors. Use "
            "method='two-step', or HeckmanClassifier for a label that is missing on some rows."
        )
