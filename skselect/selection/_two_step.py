"""Heckman's two-step estimator, for one or several outcome equations."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from .._models.binary_choice import BinaryFit, BinaryTerm
from .._numerics.arrays import Array
from .._numerics.design import gram
from .._numerics.newton import invert
from .._numerics.normal import mills, mills_slope
from .._numerics.variance import Sandwich
from ..exceptions import EstimationError
from ._design import EquationDesign, ErrorModel, SelectionDesign, SelectionFit


@dataclass(frozen=True)
class MillsMoments:
    """Weighted cross-products of an arm's columns followed by λ."""

    plain: Array
    sloped: Array | None  # with δ = -dλ/d(index) as a further weight
    slope_sum: float
    collinearity: float


def _with_mills(arm: EquationDesign, selection: Array) -> Iterator[tuple[slice, Array, Array]]:
    coef = arm.selection_map @ selection
    for positions, block in arm.term.design.blocks(spare=1):
        sign = arm.term.sign[positions]
        margin = sign * (coef @ block[:-1])
        ratio = mills(margin)
        block[-1] = sign * ratio
        yield positions, block, mills_slope(margin, ratio)


def mills_moments(arm: EquationDesign, selection: Array, *, sloped: bool) -> MillsMoments:
    size = arm.term.design.width + 1
    plain, weighted, slope_sum = np.zeros((size, size)), np.zeros((size, size)), 0.0
    for positions, block, slope in _with_mills(arm, selection):
        weight = arm.term.weight[positions]
        plain += gram(block, weight)
        slope_sum += weight @ slope
        if sloped:
            weighted += gram(block, weight * slope)

    k = len(arm.outcome.from_raw)
    cross = plain[:k, -1]
    unexplained = plain[-1, -1] - cross @ np.linalg.solve(plain[:k, :k], cross)
    if not unexplained > 1e-12 * plain[-1, -1]:
        raise EstimationError(
            "The inverse Mills ratio is exactly collinear with the outcome features, so the "
            "correction is not identified. Add to selection_features a column that affects "
            "selection but not the outcome."
        )
    variation = plain[-1, -1] - plain[0, -1] ** 2 / plain[0, 0]
    return MillsMoments(plain, weighted if sloped else None, slope_sum, 1 - unexplained / variation)


@dataclass(frozen=True)
class SecondStep:
    columns: Array  # positions of the outcome's working columns and λ in the moments
    coef: Array
    residual: Array  # the residual as a combination of the moments' columns
    bread: Array
    error: ErrorModel
    moments: MillsMoments


def second_step(arm: EquationDesign, selection: Array, *, sloped: bool) -> SecondStep:
    moments = mills_moments(arm, selection, sloped=sloped)
    columns = np.append(np.arange(len(arm.outcome.from_raw)), arm.term.design.width)
    bread = invert(moments.plain[np.ix_(columns, columns)], np.ones(len(columns), dtype=bool))

    # The part of y along the outcome's columns needs no solving, and would cost digits.
    residual = np.append(arm.y, 0.0)
    known = residual[columns]
    residual[columns] = 0.0
    is_exact = not arm.term.design.basis.kept[-1] and (
        np.abs(residual).max() <= 1e-7 * np.abs(known).max()
    )
    residual *= not is_exact
    rest = bread @ (moments.plain[columns] @ residual)
    residual[columns] = -rest

    mills_coef = rest[-1]
    squares = max(residual @ moments.plain @ residual, 0.0) + mills_coef**2 * moments.slope_sum
    sigma = np.sqrt(squares / arm.term.weight.sum())
    implied = mills_coef / sigma if sigma > 0 else 0.0
    rho = float(np.clip(implied, -1, 1))
    error = ErrorModel(float(max(sigma, abs(mills_coef))), rho, implied_rho=float(implied))
    return SecondStep(columns, known + rest, residual, bread, error, moments)


def fit_two_step(
    problem: SelectionDesign,
    probit: BinaryFit,
    sandwich: Sandwich | None,
    *,
    with_covariance: bool,
) -> SelectionFit:
    selection = probit.params
    steps = [second_step(arm, selection, sloped=with_covariance) for arm in problem.arms]
    params = np.concatenate([selection, *(step.coef for step in steps)])
    to_raw = problem.to_raw(1)
    covariance = np.full((len(params), len(params)), np.nan)
    if with_covariance and probit.maximum.converged:
        covariance = _covariance(problem, probit, selection, steps, sandwich)
    errors = []
    for step, place in zip(steps, problem.places(1), strict=True):
        mills_se = float(np.sqrt(covariance.diagonal()[place][-1]))
        errors.append(replace(step.error, mills_se=mills_se))
    return SelectionFit(
        params=to_raw @ params,
        covariance=to_raw @ covariance @ to_raw.T,
        error_names=("inverse_mills",),
        errors=tuple(errors),
        collinearity=tuple(step.moments.collinearity for step in steps),
        n_iter=probit.maximum.n_iter,
        converged=probit.maximum.converged,
    )


def _covariance(
    problem: SelectionDesign,
    probit: BinaryFit,
    selection: Array,
    steps: list[SecondStep],
    sandwich: Sandwich | None,
) -> Array:
    """bread · meat · breadᵀ over both steps' moment conditions.

    The classical meat is its expectation under the model, which gives Heckman's formula.
    """
    places, k = problem.places(1), len(selection)
    size = places[-1].stop
    bread, meat = np.zeros((size, size)), np.zeros((size, size))
    bread[:k, :k] = probit.covariance
    meat[:k, :k] = probit.maximum.last.information[:k, :k]
    for arm, step, place in zip(problem.arms, steps, places, strict=True):
        plain, sloped = step.moments.plain, step.moments.sloped
        assert sloped is not None
        with_selection = sloped[:, :-1] @ arm.selection_map
        sensitivity = step.coef[-1] * with_selection[step.columns]
        if sandwich is not None:  # has mean 0 under the model
            sensitivity[-1] -= step.residual @ with_selection
        bread[place, place] = step.bread
        bread[place, :k] = step.bread @ sensitivity @ bread[:k, :k]
        noise = step.error.sigma**2 * plain - step.coef[-1] ** 2 * sloped
        meat[place, place] = noise[np.ix_(step.columns, step.columns)]
    if sandwich is not None:
        meat = sandwich.meat(lambda: _scores(problem, selection, steps))
    return bread @ meat @ bread.T


def _scores(
    problem: SelectionDesign, selection: Array, steps: list[SecondStep]
) -> Iterator[tuple[slice | Array, Array]]:
    places, k = problem.places(1), len(selection)
    whole = problem.selection
    plain = BinaryTerm(whole.design, whole.sign, whole.weight)
    for rows, block in plain.subset(problem.unobserved).scores(selection):
        scores = np.zeros((places[-1].stop, block.shape[1]))
        scores[:k] = block
        yield rows, scores
    for arm, step, place in zip(problem.arms, steps, places, strict=True):
        for positions, block, _ in _with_mills(arm, selection):
            scores = np.zeros((places[-1].stop, block.shape[1]))
            scores[:k] = arm.selection_map.T @ block[:-1] * block[-1]
            scores[place] = block[step.columns] * (step.residual @ block)
            yield arm.term.design.source_rows(positions), scores
