"""Heckman's (1979) two-step estimator, for one or several outcome equations.

On an equation's rows, with s = ±1 the side of the selection rule and a = z·γ,

    E[y] = x·β + ρσ · λ,    Var[y] = σ² (1 - ρ² δ),
    λ = s · φ(a) / Φ(s·a),  δ = -dλ/da = λ (λ + a).

A probit gives γ, and least squares of y on w = [x, λ] gives β and ρσ. Every sum is read from the
cross-products of the equation's design, whose last feature is y, and of λ.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from .._models.binary_choice import BinaryFit
from .._models.binary_term import BinaryTerm
from .._numerics.arrays import Array
from .._numerics.design import gram
from .._numerics.newton import invert
from .._numerics.normal import mills, mills_slope
from .._numerics.variance import Sandwich
from ..exceptions import EstimationError
from ._equation_design import EquationDesign, SelectionDesign
from ._estimates import ErrorModel, Estimate, SelectionEstimates
from ._instruments import first_stage

_EXACTLY_COLLINEAR = 1e-12  # the share of Σλ² that is left by rounding alone
_EXACT_FIT = 1e-7  # the same for a residual, relative to y


@dataclass(frozen=True)
class MillsMoments:
    """Cross-products of c = [the design's columns, λ], each (width + 1, width + 1)."""

    plain: Array  # Σ weight · c cᵀ
    sloped: Array | None  # Σ weight · δ · c cᵀ
    slope_sum: float  # Σ weight · δ
    collinearity: float  # R² of λ on the outcome's columns; 1 only if they span it

    def require_identified(self) -> None:
        if self.collinearity == 1:
            raise EstimationError(
                "The inverse Mills ratio is exactly collinear with the outcome features, so the "
                "correction is not identified. Add to selection_features a column that affects "
                "selection but not the outcome, or hold rho fixed."
            )


def _fill_mills(equation: EquationDesign, coef: Array, positions: slice, block: Array) -> Array:
    """Write λ to a block's spare row, which makes it c, and return δ."""
    sign = equation.selection_term.sign[positions]
    margin = sign * (coef @ block[:-1])
    ratio = mills(margin)
    block[-1] = sign * ratio
    return mills_slope(margin, ratio)


def with_mills(equation: EquationDesign, selection: Array) -> Iterator[tuple[slice, Array, Array]]:
    """Per block: positions, c as (width + 1, n_block), and δ."""
    coef = equation.selection_map @ selection
    for positions, block in equation.design.blocks(spare=1):
        yield positions, block, _fill_mills(equation, coef, positions, block)


def mills_moments(equation: EquationDesign, selection: Array, *, sloped: bool) -> MillsMoments:
    """One pass over the rows, at the probit's working coefficients ``selection``."""
    coef = equation.selection_map @ selection

    def measure(positions: slice, block: Array) -> tuple[Array, Array | float, float]:
        weight = equation.weight[positions]
        sloping = weight * _fill_mills(equation, coef, positions, block)
        return gram(block, weight), gram(block, sloping) if sloped else 0.0, sloping.sum()

    plain, weighted, slope_sum = equation.design.sums(measure, spare=1)
    k = equation.n_coef
    cross, squares = plain[:k, -1], plain[-1, -1]
    unexplained = squares - cross @ np.linalg.solve(plain[:k, :k], cross)
    collinearity = 1.0
    if unexplained > _EXACTLY_COLLINEAR * squares:
        collinearity -= unexplained / (squares - plain[0, -1] ** 2 / plain[0, 0])
    return MillsMoments(plain, weighted if sloped else None, slope_sum, collinearity)


@dataclass(frozen=True)
class Projection:
    """A regression on w, which is the outcome's columns and perhaps λ, that makes Σ ŵ e = 0."""

    fitted: Array  # (width + 1, len(w)) ŵ in terms of c: w itself, or its fit on the instruments
    coef: Array
    residual: Array  # (width + 1,) the residual e as a combination of c
    squares: float  # Σ weight · e²
    bread: Array  # (Σ weight · ŵ wᵀ + the ridge penalty)⁻¹
    strength: float | None  # of the instruments


def project(
    equation: EquationDesign, moments: MillsMoments, target: Array, size: int
) -> Projection:
    """Regress a combination of c on the first ``size`` of the outcome's columns and λ."""
    columns = np.append(np.arange(equation.n_coef), equation.design.width)[:size]
    penalty = equation.padded_penalty(size)
    fitted, strength = np.eye(len(target))[:, columns], None
    if equation.instruments is not None:
        fitted, strength = first_stage(moments.plain, equation.instruments, columns)
    cross = fitted.T @ moments.plain
    bread = invert(cross[:, columns] + penalty, np.ones(size, dtype=bool))

    # The part of y along the outcome's columns needs no solving, and would cost digits.
    residual, known = target.copy(), target[columns]
    residual[columns] = 0.0
    is_spanned = not equation.design.basis.kept[-1]
    if is_spanned and np.abs(residual).max() <= _EXACT_FIT * np.abs(known).max():
        residual[:] = 0.0
    rest = bread @ (cross @ residual - penalty @ known)
    residual[columns] = -rest
    squares = max(float(residual @ moments.plain @ residual), 0.0)
    return Projection(fitted, known + rest, residual, squares, bread, strength)


@dataclass(frozen=True)
class SecondStep:
    """An outcome equation's estimates."""

    outcome_coef: Array  # (n_coef,) β on the working columns
    mills_coef: float
    sigma: float
    implied_rho: float
    moments: MillsMoments
    fit: Projection  # of y

    @property
    def rho(self) -> float:
        return float(np.clip(self.implied_rho, -1, 1))

    def noise(self, equation: EquationDesign) -> Array:
        """Σ σ² (1 - ρ² δ) ŵ ŵᵀ, the model's covariance of Σ ŵ e. A penalty counts as a prior."""
        assert self.moments.sloped is not None
        fitted = self.fit.fitted
        noise = self.sigma**2 * self.moments.plain - self.mills_coef**2 * self.moments.sloped
        prior = self.sigma**2 * equation.padded_penalty(fitted.shape[1])
        return fitted.T @ noise @ fitted + prior


def second_step(equation: EquationDesign, selection: Array, *, sloped: bool) -> SecondStep:
    """σ² = (Σ e² + (ρσ)² Σ δ) / n. If that implies |ρ| > 1, then |ρ| = 1 and σ = |ρσ|."""
    moments = mills_moments(equation, selection, sloped=sloped)
    moments.require_identified()
    fit = project(equation, moments, np.append(equation.last_column, 0.0), equation.n_coef + 1)
    coef, mills_coef = fit.coef[:-1], float(fit.coef[-1])
    squares = fit.squares + mills_coef**2 * moments.slope_sum
    sigma = float(np.sqrt(squares / equation.weight.sum()))
    implied = mills_coef / sigma if sigma > 0 else 0.0
    return SecondStep(coef, mills_coef, max(sigma, abs(mills_coef)), implied, moments, fit)


def fit_two_step(
    design: SelectionDesign, probit: BinaryFit, sandwich: Sandwich | None, *, with_covariance: bool
) -> SelectionEstimates:
    """Both steps' estimates."""
    steps = [second_step(own, probit.params, sloped=with_covariance) for own in design.equations]
    covariance = None
    if with_covariance and probit.maximum.converged:
        covariance = _covariance(design, probit, steps, sandwich)
    return two_step_estimates(design, probit, steps, covariance)


def two_step_estimates(
    design: SelectionDesign, probit: BinaryFit, steps: list[SecondStep], covariance: Array | None
) -> SelectionEstimates:
    """On the raw columns. Each equation's one error parameter is ρσ."""
    params = np.hstack([probit.params, *(np.append(s.outcome_coef, s.mills_coef) for s in steps)])
    if covariance is None:
        covariance = np.full((len(params), len(params)), np.nan)
    mills_at = [place.stop - 1 for place in design.places(1)]
    errors = []
    for step, se in zip(steps, np.sqrt(covariance.diagonal()[mills_at]).tolist(), strict=True):
        estimates = {
            "inverse_mills": Estimate(step.mills_coef, se),
            "sigma": Estimate(step.sigma),
            "rho": Estimate(step.rho),
        }
        errors.append(ErrorModel(estimates, np.ones(1), step.implied_rho))
    to_raw, diverging = design.to_raw(1), probit.diverging
    return SelectionEstimates(
        params=to_raw @ params,
        covariance=to_raw @ covariance @ to_raw.T,
        kept=design.kept(1),
        diverging=np.append(diverging, np.zeros(len(to_raw) - len(diverging), dtype=bool)),
        error_names=("inverse_mills",),
        errors=tuple(errors),
        dependence=(params[mills_at], covariance[np.ix_(mills_at, mills_at)]),
        collinearity=tuple(step.moments.collinearity for step in steps),
        n_iter=probit.maximum.n_iter,
        converged=probit.maximum.converged,
        instrument_strength=steps[0].fit.strength,
    )


def _covariance(
    design: SelectionDesign, probit: BinaryFit, steps: list[SecondStep], sandwich: Sandwich | None
) -> Array:
    """A · M · Aᵀ over both steps' moment conditions: the probit's score, and Σ w e = 0.

    With V the probit's covariance, B = (Σ w wᵀ)⁻¹ and F = ρσ · Σ δ w zᵀ,

        A = [[V, 0], [B F V, B]].

    The classical M is block diagonal, with V⁻¹ and Σ σ² (1 - ρ² δ) w wᵀ, which gives Heckman's
    formula. A sandwich takes M from the rows' moments, and keeps the term of F that has mean 0.
    With instruments, ŵ takes the place of w.
    """
    places, k = design.places(1), design.selection.design.width
    size = places[-1].stop
    bread, meat = np.zeros((size, size)), np.zeros((size, size))
    bread[:k, :k] = probit.covariance
    meat[:k, :k] = probit.maximum.last.information[:k, :k]
    for equation, step, place in zip(design.equations, steps, places, strict=True):
        fit, sloped = step.fit, step.moments.sloped
        assert sloped is not None
        with_selection = sloped[:, : equation.design.width] @ equation.selection_map
        sensitivity = step.mills_coef * fit.fitted.T @ with_selection
        if sandwich is not None:
            sensitivity -= np.outer(fit.fitted[-1], fit.residual @ with_selection)
        bread[place, place] = fit.bread
        bread[place, :k] = fit.bread @ sensitivity @ bread[:k, :k]
        meat[place, place] = step.noise(equation)
    if sandwich is not None:
        selection = probit.params
        meat = sandwich.meat(lambda: _moments(design, selection, steps))
    return bread @ meat @ bread.T


def _moments(
    design: SelectionDesign, selection: Array, steps: list[SecondStep]
) -> Iterator[tuple[slice | Array, Array]]:
    """Each row's z λ, which is the probit's score, and its w e; (n_params, n_block) at a time."""
    places, k = design.places(1), len(selection)
    yield from unobserved_moments(design, selection, places[-1].stop)
    for equation, step, place in zip(design.equations, steps, places, strict=True):
        for positions, block, _ in with_mills(equation, selection):
            moments = np.zeros((places[-1].stop, block.shape[1]))
            moments[:k] = equation.selection_map.T @ block[:-1] * block[-1]
            moments[place] = step.fit.fitted.T @ block * (step.fit.residual @ block)
            yield equation.design.source_rows(positions), moments


def unobserved_moments(
    design: SelectionDesign, selection: Array, size: int
) -> Iterator[tuple[slice | Array, Array]]:
    """The rows without an outcome have the probit's score, and 0 for the other conditions."""
    whole = design.selection
    plain = BinaryTerm(whole.design, whole.sign, whole.weight)
    for rows, block in plain.subset(design.unobserved).scores(selection):
        moments = np.zeros((size, block.shape[1]))
        moments[: len(selection)] = block
        yield rows, moments
