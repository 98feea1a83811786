"""Log-likelihoods of the selection models, with analytic derivatives.

An outcome term's parameters are the selection equation's, its own, and last atanh(ρ).
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from .._models.binary_choice import BinaryTerm
from .._numerics.arrays import Array, spread_rows
from .._numerics.bivariate_normal import log_bivariate_cdf
from .._numerics.design import gram
from .._numerics.newton import Derivatives
from .._numerics.normal import LOG_ROOT_2PI, log_cdf_and_mills
from ._design import EquationDesign

Scores = Iterator[tuple[slice | Array, Array]]


@dataclass(frozen=True)
class GaussianTerm:
    """A continuous outcome, in Olsen's parameters (β / σ, 1 / σ): concave for a fixed ρ.

    With r the standardised residual and a = atanh(ρ), a row adds
    log φ(r) - log σ + log Φ(± (index · cosh a + r · sinh a)). The last part is a probit on the
    arm's design, and the rest needs only the design's Gram matrix.
    """

    arm: EquationDesign

    def subset(self, positions: Array, scale: float) -> "GaussianTerm":
        return GaussianTerm(replace(self.arm, term=self.arm.term.subset(positions, scale)))

    @cached_property
    def residual_map(self) -> Array:
        """From (β / σ, 1 / σ) to r's coefficients on the design. β is measured from the part of y
        along the outcome's columns, so that a large mean of y costs no digits."""
        k = len(self.arm.outcome.from_raw)
        mapping = -np.eye(len(self.arm.y), k + 1)
        mapping[k:, k] = self.arm.y[k:]
        return mapping

    @cached_property
    def residual_gram(self) -> Array:
        moments = self.arm.term.design.gram(self.arm.term.weight)
        return self.residual_map.T @ moments @ self.residual_map

    def _probit_coef(self, params: Array) -> tuple[Array, Array]:
        """The probit's coefficients on the design, and their Jacobian."""
        selection_map, k = self.arm.selection_map, self.arm.selection_map.shape[1]
        index, residual = selection_map @ params[:k], self.residual_map @ params[k:-1]
        cosh, sinh = np.cosh(params[-1]), np.sinh(params[-1])
        along_rho = sinh * index + cosh * residual
        jacobian = np.column_stack([cosh * selection_map, sinh * self.residual_map, along_rho])
        return cosh * index + sinh * residual, jacobian

    def __call__(self, params: Array) -> Derivatives:
        k, precision = self.arm.selection_map.shape[1], params[-2]
        if precision <= 0:
            return Derivatives(-np.inf, np.zeros(len(params)), np.zeros((len(params),) * 2))
        coef, jacobian = self._probit_coef(params)
        probit = self.arm.term(coef)
        gradient = probit.gradient @ jacobian
        information = jacobian.T @ probit.information @ jacobian
        cross = np.concatenate(
            [
                np.sinh(params[-1]) * probit.gradient @ self.arm.selection_map,
                np.cosh(params[-1]) * probit.gradient @ self.residual_map,
            ]
        )
        information[-1, :-1] -= cross
        information[:-1, -1] -= cross
        information[-1, -1] -= probit.gradient @ coef

        total, pull = self.arm.term.weight.sum(), self.residual_gram @ params[k:-1]
        gradient[k:-1] -= pull
        gradient[-2] += total / precision
        information[k:-1, k:-1] += self.residual_gram
        information[-2, -2] += total / precision**2
        normal = total * (np.log(precision) - LOG_ROOT_2PI) - 0.5 * pull @ params[k:-1]
        return Derivatives(probit.value + normal, gradient, information)

    def scores(self, params: Array) -> Scores:
        term, k = self.arm.term, self.arm.selection_map.shape[1]
        coef, jacobian = self._probit_coef(params)
        for positions, block, _, slope, _ in term.evaluate(coef):
            columns = self.residual_map.T @ block
            scores = jacobian.T @ block * slope
            scores[k:-1] -= columns * (params[k:-1] @ columns)
            scores[-2] += 1 / params[-2]
            yield term.design.source_rows(positions), scores

    def natural(self, own: Array) -> tuple[Array, Array]:
        """(β, σ, ρ) from the term's own parameters, and the Jacobian."""
        sigma, rho = 1 / own[-2], np.tanh(own[-1])
        jacobian = np.diag(np.append(np.full(len(own) - 1, sigma), 1 - rho**2))
        jacobian[:-1, -2] = -(sigma**2) * np.append(own[:-2], 1.0)
        coef = own[:-2] * sigma + self.arm.y[: len(own) - 2]
        return np.append(coef, [sigma, rho]), jacobian

    def working(self, natural: Array) -> Array:
        coef, (sigma, rho) = natural[:-2], natural[-2:]
        return np.append((coef - self.arm.y[: len(coef)]) / sigma, [1 / sigma, np.arctanh(rho)])

    def independent_gain(self) -> float:
        """The outcome's share of the maximum when ρ = 0: a least-squares fit."""
        total = self.arm.term.weight.sum()
        variance = np.linalg.cholesky(self.residual_gram)[-1, -1] ** 2 / total
        return -total * (0.5 * np.log(variance) + LOG_ROOT_2PI + 0.5)


@dataclass(frozen=True)
class BinaryOutcomeTerm:
    """A probit outcome on selected rows: log Φ₂(index, ± x·β; ± ρ)."""

    arm: EquationDesign

    def subset(self, positions: Array, scale: float) -> "BinaryOutcomeTerm":
        part = replace(
            self.arm, term=self.arm.term.subset(positions, scale), y=self.arm.y[positions]
        )
        return BinaryOutcomeTerm(part)

    def _evaluate(self, params: Array) -> Iterator[tuple[slice, Array, Array, Array, Array]]:
        """Per block: positions, columns, and the log-likelihood with its first and minus its
        second derivatives in (index, x·β, atanh ρ); the latter as the upper triangle's rows."""
        k = self.arm.selection_map.shape[1]
        selection, coef, a = self.arm.selection_map @ params[:k], params[k:-1], params[-1]
        cosh, rho = np.cosh(a), np.tanh(a)
        for positions, block in self.arm.term.design.blocks():
            u, v, sign = selection @ block, coef @ block[: len(coef)], self.arm.y[positions]
            value = np.empty(len(u))
            for side in (-1, 1):
                rows = np.flatnonzero(sign == side)
                value[rows] = log_bivariate_cdf(u[rows], side * v[rows], side * a)
            v_given_u, u_given_v = cosh * (v - rho * u), cosh * (u - rho * v)
            log_u, log_v = (-0.5 * x * x - LOG_ROOT_2PI - value for x in (u, v))
            # The caps bind only far from any maximum, where ``value`` has lost its digits.
            du = np.exp(np.minimum(log_u + log_cdf_and_mills(sign * v_given_u)[0], 100))
            dv = sign * np.exp(np.minimum(log_v + log_cdf_and_mills(u_given_v)[0], 100))
            joint = sign * cosh * np.exp(np.minimum(log_u - v_given_u**2 / 2 - LOG_ROOT_2PI, 100))
            da = joint / cosh**2
            second = [
                du * (du + u) + rho * joint,
                du * dv - joint,
                da * (du + cosh * u_given_v),
                dv * (dv + v) + rho * joint,
                da * (dv + cosh * v_given_u),
                da * (da + rho - u_given_v * v_given_u),
            ]
            yield positions, block, value, np.array([du, dv, da]), np.array(second)

    def __call__(self, params: Array) -> Derivatives:
        mapping = self.arm.selection_map
        (width, k), k_outcome = mapping.shape, len(self.arm.outcome.from_raw)
        total, gradient = 0.0, np.zeros(width + k_outcome + 1)
        upper = np.zeros((len(gradient), len(gradient)))
        u, v = slice(0, width), slice(width, -1)
        for positions, block, value, first, second in self._evaluate(params):
            weight, outcome = self.arm.term.weight[positions], block[:k_outcome]
            du, dv, da = first * weight
            uu, uv, ua, vv, va, aa = second * weight
            total += weight @ value
            gradient += np.concatenate([block @ du, outcome @ dv, [da.sum()]])
            upper[u, u] += gram(block, np.abs(uu))
            upper[v, v] += gram(outcome, np.abs(vv))
            upper[u, v] += block @ (outcome * uv).T
            upper[:, -1] += np.concatenate([block @ ua, outcome @ va, [aa.sum()]])
        jacobian = np.zeros((len(gradient), len(params)))
        jacobian[u, :k], jacobian[width:, k:] = mapping, np.eye(k_outcome + 1)
        information = np.triu(upper) + np.triu(upper, 1).T
        return Derivatives(total, gradient @ jacobian, jacobian.T @ information @ jacobian)

    def scores(self, params: Array) -> Scores:
        term, k_outcome = self.arm.term, len(self.arm.outcome.from_raw)
        for positions, block, _, first, _ in self._evaluate(params):
            du, dv, da = first
            scores = np.vstack([self.arm.selection_map.T @ block * du, block[:k_outcome] * dv, da])
            yield term.design.source_rows(positions), scores

    def natural(self, own: Array) -> tuple[Array, Array]:
        rho = np.tanh(own[-1])
        return np.append(own[:-1], rho), np.diag(np.append(np.ones(len(own) - 1), 1 - rho**2))

    def working(self, natural: Array) -> Array:
        return np.append(natural[:-1], np.arctanh(natural[-1]))


OutcomeTerm = GaussianTerm | BinaryOutcomeTerm


@dataclass(frozen=True)
class Likelihood:
    """A sum of terms over disjoint rows, each reading some of the parameters."""

    terms: tuple[tuple[BinaryTerm | OutcomeTerm, Array], ...]

    def __call__(self, params: Array) -> Derivatives:
        total, gradient = 0.0, np.zeros(len(params))
        information = np.zeros((len(params), len(params)))
        for term, place in self.terms:
            part = term(params[place])
            total += part.value
            gradient[place] += part.gradient
            information[place[:, None], place] += part.information
        return Derivatives(total, gradient, information)

    def scores(self, params: Array) -> Scores:
        for term, place in self.terms:
            for rows, block in term.scores(params[place]):
                scores = np.zeros((len(params), block.shape[1]))
                scores[place] = block
                yield rows, scores

    def thinned(self, share: float) -> "Likelihood":
        """About ``share`` times the likelihood. A small term keeps more rows, at less weight."""
        terms = []
        for term, place in self.terms:
            n_rows = len((term if isinstance(term, BinaryTerm) else term.arm.term).weight)
            rows = spread_rows(n_rows, max(int(share * n_rows), 1000))
            terms.append((term.subset(rows, share * n_rows / len(rows)), place))
        return Likelihood(tuple(terms))
