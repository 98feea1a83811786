"""A continuous outcome y = x·β + σe, with e and the selection rule's u jointly Student's t."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import combinations_with_replacement, pairwise
from typing import Self

import numpy as np

from ..._models.binary_term import BinaryTerm
from ..._numerics.arrays import Array, block_diagonal
from ..._numerics.newton import Derivatives
from ..._numerics.student import log_cdf_curve, log_density_curve
from .._equation_design import EquationDesign
from .._estimates import ErrorModel, Estimate
from .._fixed_two_step import Residuals
from .._two_step import with_mills
from .base import Scores, StartingPoint, Term
from .laws import StudentLaw
from .normal import NormalFamily, NormalTerm

MOST_DF = 1000.0  # no sample tells more from the normal
_LOG_DF_RANGE = (-3.0, 11.0)  # a trial step beyond it has lost its digits
_MOST_START_DF = 300.0


@dataclass(frozen=True)
class RowDerivatives:
    """A block of rows whose log-likelihood depends on a few linear indices, the last being ν."""

    columns: list[Array]  # of each index, (its parameters, n); that of ν is in log ν
    value: Array  # (n,)
    first: list[Array]  # by index
    second: dict[tuple[int, int], Array]  # the upper triangle

    @property
    def scores(self) -> Array:
        return np.vstack([own * first for own, first in zip(self.columns, self.first, strict=True)])

    def summed(self, weight: Array) -> tuple[Array, Array, Array]:
        """By the chain rule: the value, the gradient, and the upper blocks of the Hessian."""
        ends = np.cumsum([0, *map(len, self.columns)])
        places = [slice(start, stop) for start, stop in pairwise(ends)]
        gradient, upper = np.empty(ends[-1]), np.zeros((ends[-1], ends[-1]))
        for place, columns, first in zip(places, self.columns, self.first, strict=True):
            gradient[place] = columns @ (weight * first)
        for (i, j), second in self.second.items():
            scaled = self.columns[j] * (weight * second)
            upper[places[i], places[j]] = np.dot(self.columns[i], scaled.T)
        return weight @ self.value, gradient, upper


def _summed(
    evaluate: Callable[[Array, Array], RowDerivatives], rows: BinaryTerm, params: Array
) -> Derivatives:
    """Over all rows. The last parameter is log ν."""
    if not _LOG_DF_RANGE[0] < params[-1] < _LOG_DF_RANGE[1] or not np.abs(params).max() < 1e100:
        return Derivatives.impossible(len(params))
    total, gradient, upper = rows.design.sums(
        lambda positions, block: evaluate(params, block).summed(rows.weight[positions])
    )
    upper[-1, -1] += gradient[-1]
    return Derivatives(total, gradient, -np.triu(upper) - np.triu(upper, 1).T)


@dataclass(frozen=True)
class UnselectedTerm:
    """Σ weight · log T_ν(-z·γ). The parameters are γ and log ν."""

    rows: BinaryTerm

    @property
    def weight(self) -> Array:
        return self.rows.weight

    def subset(self, positions: Array, scale: float) -> Self:
        return replace(self, rows=self.rows.subset(positions, scale))

    def _evaluate(self, params: Array, block: Array) -> RowDerivatives:
        df = np.exp(params[-1])
        tail = log_cdf_curve(-params[:-1] @ block, df)
        second = {(0, 0): tail.x_x, (0, 1): -tail.x_df, (1, 1): tail.df_df}
        columns = [block, np.full((1, block.shape[1]), df)]
        return RowDerivatives(columns, tail.value, [-tail.x, tail.df], second)

    def __call__(self, params: Array) -> Derivatives:
        return _summed(self._evaluate, self.rows, params)

    def scores(self, params: Array) -> Scores:
        for positions, block in self.rows.design.blocks():
            yield self.rows.design.source_rows(positions), self._evaluate(params, block).scores


@dataclass(frozen=True)
class StudentTerm(NormalTerm):
    """With r = (y - x·β) / σ and a = atanh(ρ), a selected row adds

        log t_ν(r) - log σ + log T_ν+1(w · s),
        w = z·γ · cosh a + r · sinh a,    s = √((ν + 1) / (ν + r²)).

    The working parameters are the normal model's, and log ν.
    """

    error_names = ("sigma", "rho", "df")

    def _evaluate(self, params: Array, block: Array) -> RowDerivatives:
        """The indices are z·γ, r, a and ν, in that order. log σ is left out."""
        a, df = params[self.error_at("rho")], np.exp(params[-1])
        cosh, sinh = np.cosh(a), np.sinh(a)
        selection, outcome = self.equation.selection_map.T @ block, self._residual_map.T @ block
        index, r = params[self.selection_at] @ selection, params[self._residual_at] @ outcome
        w, inverse = cosh * index + sinh * r, 1 / (df + r * r)
        s = np.sqrt((df + 1) * inverse)
        tail, density = log_cdf_curve(w * s, df + 1), log_density_curve(r, df)

        # The derivatives of w and of log s; those that are not listed are 0.
        dw = [cosh, sinh, sinh * index + cosh * r, 0.0]
        dlog = [0.0, -r * inverse, 0.0, (1 / (df + 1) - inverse) / 2]
        curved = {
            (0, 2): sinh,
            (1, 2): cosh,
            (2, 2): w,
            (1, 1): w * (r * r - df) * inverse**2,
            (1, 3): w * r * inverse**2,
            (3, 3): w * (inverse**2 - (df + 1) ** -2.0) / 2,
        }
        slopes = [own + w * of_log for own, of_log in zip(dw, dlog, strict=True)]
        first, second = [tail.x * s * slope for slope in slopes], {}
        bend, pull = tail.x_x * s * s, tail.x * s
        for i, j in combinations_with_replacement(range(4), 2):
            twice = curved.get((i, j), 0.0) + slopes[i] * dlog[j] + dw[j] * dlog[i]
            second[i, j] = bend * slopes[i] * slopes[j] + pull * twice
        for i in range(4):
            second[i, 3] += tail.x_df * s * slopes[i] * (2 if i == 3 else 1)
        first[1] += density.x
        first[3] += density.df + tail.df
        second[1, 1] += density.x_x
        second[1, 3] += density.x_df
        second[3, 3] += density.df_df + tail.df_df
        ones = np.ones((1, len(r)))
        columns = [selection, outcome, ones, df * ones]
        return RowDerivatives(columns, density.value + tail.value, first, second)

    def __call__(self, params: Array) -> Derivatives:
        sigma, total = self.error_at("sigma"), self.weight.sum()
        if params[sigma] <= 0 or abs(params[self.error_at("rho")]) > 100:
            return Derivatives.impossible(len(params))
        rows = _summed(self._evaluate, self.equation.selection_term, params)
        rows.gradient[sigma] += total / params[sigma]
        rows.information[sigma, sigma] += total / params[sigma] ** 2
        return replace(rows, value=rows.value + total * np.log(params[sigma]))

    def scores(self, params: Array) -> Scores:
        sigma = self.error_at("sigma")
        for positions, block in self.equation.design.blocks():
            scores = self._evaluate(params, block).scores
            scores[sigma] += 1 / params[sigma]
            yield self.equation.design.source_rows(positions), scores

    def natural(self, coef: Array, errors: Array) -> tuple[Array, Array]:
        (params, jacobian), df = super().natural(coef, errors[:-1]), np.exp(errors[-1])
        return np.append(params, df), block_diagonal(jacobian, np.full((1, 1), df))


class StudentFamily(NormalFamily):
    """Marchenko and Genton's (2012) model."""

    error_names = StudentTerm.error_names
    bounds = NormalFamily.bounds | {"df": float(np.log(MOST_DF))}
    starts_far = True
    search_rows = 2000

    def start(
        self, design: EquationDesign, y: Array, selection: Array, rho: float | None
    ) -> StartingPoint:
        """The normal model's, with the ν that has its residuals' excess kurtosis, 6 / (ν - 4)."""
        normal, term = super().start(design, y, selection, rho), StudentTerm(design)
        params = normal.params.copy()
        squares = term.residuals(params[:-1]) ** 2
        second, fourth = (np.average(own, weights=design.weight) for own in (squares, squares**2))
        df = min(4 + 6 / max(fourth / second**2 - 3, 1e-9), _MOST_START_DF)
        params[:-1] *= np.sqrt(df / (df - 2))
        return replace(
            normal,
            term=term,
            params=np.append(params, np.log(df)),
            free=np.append(normal.free, True),
            independent_log_likelihood=np.nan,  # the two equations share ν, even where ρ = 0
        )

    def unselected_term(self, rows: BinaryTerm) -> tuple[Term, tuple[str, ...]]:
        return UnselectedTerm(rows), ("df",)

    def error_model(self, params: Array, covariance: Array) -> ErrorModel:
        normal = super().error_model(params[:-1], covariance[:-1, :-1])
        df = Estimate(float(params[-1]), float(np.sqrt(covariance[-1, -1])))
        return ErrorModel({**normal.estimates, "df": df}, np.append(normal.mills_gradient, 0.0))

    def two_step_factor(
        self, design: EquationDesign, probit: Array, selection: Array, errors: ErrorModel
    ) -> float:
        """Σ λ̃ λ_ν / Σ λ̃², where λ̃ is the probit's ratio less its fit on the outcome's columns."""
        if errors["df"].value <= 1:
            return np.nan
        law, left = StudentLaw(errors["df"].value), Residuals.of(design, probit, sloped=False).mills
        coef, total = design.selection_map @ selection, 0.0
        for positions, block, _ in with_mills(design, probit):
            total += design.weight[positions] @ (
                left.residual @ block * law.mills(coef @ block[:-1])
            )
        return total / left.squares
