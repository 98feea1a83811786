"""A binary outcome y = [x·β + e > 0], with e and the selection rule's u standard normal."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import log_ndtr, ndtr

from ..._models.binary_choice import fit_binary
from ..._models.binary_term import BinaryTerm
from ..._numerics.arrays import Array
from ..._numerics.bivariate_normal import log_bivariate_cdf
from ..._numerics.design import Design, gram
from ..._numerics.newton import Derivatives
from ..._numerics.normal import LOG_ROOT_2PI, density, log_cdf, log_cdf_and_mills
from ..._numerics.variance import Sandwich
from .._equation_design import EquationDesign
from .._estimates import ErrorModel, Estimate
from .._two_step import mills_moments
from .._uncorrected import PlainFit, plain_probit
from .base import Family, MeanSlopes, OutcomeTerm, Scores, StartingPoint

_MOST_LOG_RATIO = 100.0  # binds only far from any maximum, where log Φ₂ has lost its digits


@dataclass(frozen=True)
class ProbitTerm(OutcomeTerm):
    """With u = z·γ, v = x·β and s = ±1 for the label, a selected row adds log Φ₂(u, s·v; s·ρ)."""

    error_names = ("rho",)
    sign: Array  # (n_rows,) s

    def subset(self, positions: Array, scale: float) -> Self:
        return replace(super().subset(positions, scale), sign=self.sign[positions])

    def _evaluate(self, params: Array, positions: slice, block: Array) -> tuple[Array, ...]:
        """A block's log-likelihood, with its first and minus its second derivatives in
        (u, v, atanh ρ); the latter as the upper triangle's rows.

        They follow from ∂Φ₂/∂u = φ(u) Φ((v - ρu) / √(1 - ρ²)) and ∂Φ₂/∂ρ = φ₂(u, v; ρ).
        """
        selection = self.equation.selection_map @ params[self.selection_at]
        coef, a = params[self.coef_at], params[self.error_at("rho")]
        cosh, rho = np.cosh(a), np.tanh(a)
        u, v, sign = selection @ block, coef @ block[: len(coef)], self.sign[positions]
        value = log_bivariate_cdf(u, v, a, sign)
        v_given_u, u_given_v = cosh * (v - rho * u), cosh * (u - rho * v)
        log_u, log_v = (-0.5 * x * x - LOG_ROOT_2PI - value for x in (u, v))
        du = _capped_exp(log_u + log_cdf(sign * v_given_u))
        dv = sign * _capped_exp(log_v + log_cdf(u_given_v))
        joint = sign * cosh * _capped_exp(log_u - v_given_u**2 / 2 - LOG_ROOT_2PI)
        da = joint / cosh**2
        second = [
            du * (du + u) + rho * joint,
            du * dv - joint,
            da * (du + cosh * u_given_v),
            dv * (dv + v) + rho * joint,
            da * (dv + cosh * v_given_u),
            da * (da + rho - u_given_v * v_given_u),
        ]
        return value, np.array([du, dv, da]), np.array(second)

    def __call__(self, params: Array) -> Derivatives:
        # Sums are taken with u on the equation's whole design, then mapped to the parameters.
        width, k = self.equation.design.width, self.equation.n_coef
        u, v, a = slice(0, width), slice(width, width + k), width + k

        def measure(positions: slice, block: Array) -> tuple[Array, ...]:
            value, first, second = self._evaluate(params, positions, block)
            weight, outcome = self.weight[positions], block[:k]
            du, dv, da = first * weight
            uu, uv, ua, vv, va, aa = second * weight
            sums = np.empty((a + 1, a + 1))
            sums[u, u] = gram(block, np.abs(uu))
            sums[v, v] = gram(outcome, np.abs(vv))
            sums[u, v] = np.dot(block, (outcome * uv).T)
            sums[v, u] = sums[u, v].T
            sums[a] = sums[:, a] = np.concatenate([block @ ua, outcome @ va, [aa.sum()]])
            return weight @ value, np.concatenate([block @ du, outcome @ dv, [da.sum()]]), sums

        total, gradient, information = self.equation.design.sums(measure)
        jacobian = np.zeros((len(gradient), len(params)))
        jacobian[u, self.selection_at] = self.equation.selection_map
        jacobian[width:, self.coef_at.start :] = np.eye(k + 1)
        return Derivatives(total, gradient @ jacobian, jacobian.T @ information @ jacobian)

    def scores(self, params: Array) -> Scores:
        equation = self.equation
        for positions, block in equation.design.blocks():
            du, dv, da = self._evaluate(params, positions, block)[1]
            selection, outcome = equation.selection_map.T @ block, block[: equation.n_coef]
            yield (
                equation.design.source_rows(positions),
                np.vstack([selection * du, outcome * dv, da]),
            )

    def natural(self, coef: Array, errors: Array) -> tuple[Array, Array]:
        rho = np.tanh(errors)
        return np.append(coef, rho), np.diag(np.append(np.ones(len(coef)), 1 - rho**2))


def _capped_exp(x: Array) -> Array:
    return np.exp(np.minimum(x, _MOST_LOG_RATIO))


class ProbitFamily(Family):
    """Van de Ven and van Praag's (1981) probit with selection."""

    error_names = ProbitTerm.error_names
    deepest_valley = 10.0  # five times the deepest in simulations: the profile levels off
    is_linear = False
    has_two_step = False
    starts_far = True

    def start(
        self, design: EquationDesign, y: Array, selection: Array, rho: float | None
    ) -> StartingPoint:
        """A probit on the selected rows, and ρ = 0 unless it is held."""
        moments = mills_moments(design, selection, sloped=False)
        if rho is None:
            moments.require_identified()
        sign, columns = 2 * y - 1, design.design.leading(len(design.outcome_basis.kept) - 1)
        alone = fit_binary(
            BinaryTerm(columns, sign, design.weight),
            tol=1e-5,
            max_iter=100,
            allow_complete_separation=True,
            penalty=design.penalty,
        )
        is_uncertain = alone.free.any()  # labels that are certain say nothing of ρ
        return StartingPoint(
            term=ProbitTerm(design, sign),
            params=np.append(alone.params, np.arctanh(rho or 0.0)),
            free=np.append(alone.free, is_uncertain),
            diverging=np.append(alone.diverging, not is_uncertain),
            collinearity=moments.collinearity,
            independent_log_likelihood=alone.maximum.value,
        )

    def error_model(self, params: Array, covariance: Array) -> ErrorModel:
        se = float(np.sqrt(covariance[0, 0]))
        return ErrorModel({"rho": Estimate(float(params[0]), se or np.nan)}, np.ones(1))

    def fit_uncorrected(
        self, design: Design, y: Array, weight: Array, sandwich: Sandwich | None, alpha: float
    ) -> PlainFit:
        return plain_probit(design, y, weight, sandwich, alpha)

    def mean(
        self, index: Array, selection_index: Array | None, side: int, errors: ErrorModel
    ) -> Array:
        return label_probabilities(index, selection_index, side, errors["rho"].value)[:, 1]

    def mean_slopes(
        self, index: Array, selection_index: Array | None, side: int, errors: ErrorModel
    ) -> MeanSlopes:
        return label_slopes(index, selection_index, side, errors["rho"].value)


def label_slopes(index: Array, selection_index: Array | None, side: int, rho: float) -> MeanSlopes:
    """P(y = 1) and its derivatives. With u = ±z·γ, v = x·β and r = ±ρ they follow from
    ∂Φ₂/∂u = φ(u) Φ((v - ru) / √(1 - r²)), the same for v, and ∂Φ₂/∂r = φ₂."""
    value = label_probabilities(index, selection_index, side, rho)[:, 1]
    if selection_index is None:
        return MeanSlopes(value, density(index), 0 * value, np.zeros((1, len(index))))
    u, r, root = side * selection_index, side * rho, np.sqrt(1 - rho**2)
    v_given_u, (log_chance, ratio) = (index - r * u) / root, log_cdf_and_mills(u)
    in_index = density(index) * np.exp(log_ndtr((u - r * index) / root) - log_chance)
    in_rho = side * ratio * density(v_given_u) / root
    return MeanSlopes(value, in_index, side * ratio * (ndtr(v_given_u) - value), in_rho[None])


def label_probabilities(
    index: Array, selection_index: Array | None, side: int, rho: float
) -> Array:
    """P(y = 0) and P(y = 1), (n_rows, 2).

    P(y = 1) is Φ(x·β) for everyone, and Φ₂(±z·γ, x·β; ±ρ) / Φ(±z·γ) on one ``side`` of selection.
    """
    # The less likely label's probability is the one that needs relative accuracy.
    is_second = index < 0
    if selection_index is None:
        low = ndtr(-np.abs(index))
    else:
        margin, sign = side * selection_index, 2.0 * is_second - 1
        joint = log_bivariate_cdf(margin, index, side * np.arctanh(rho), sign)
        low = np.exp(np.minimum(joint - log_cdf(margin), 0))
    return np.array([np.where(is_second, 1 - low, low), np.where(is_second, low, 1 - low)]).T
