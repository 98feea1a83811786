"""Maximum likelihood for the selection models."""

from dataclasses import dataclass, replace

import numpy as np

from .._models.binary_choice import BinaryFit, BinaryTerm, fit_binary
from .._numerics.arrays import Array
from .._numerics.newton import Maximum, anchored, invert, maximize
from .._numerics.variance import Sandwich
from ..exceptions import EstimationError
from ._design import EquationDesign, ErrorModel, SelectionDesign, SelectionFit
from ._likelihood import BinaryOutcomeTerm, GaussianTerm, Likelihood, OutcomeTerm
from ._rho_search import BOUNDARY, other_starts
from ._two_step import mills_moments, second_step
from ._two_step_check import TwoStepCheck

_SEARCH_ROWS = 4000
# Half the 95% point of chi2(1). The likelihood often creeps upward toward ρ = ±1 in small
# samples; that end wins only if it beats every true maximum by this much.
_BOUNDARY_MARGIN = 1.92


@dataclass(frozen=True)
class LikelihoodModel:
    """A likelihood, with what is needed to climb it and to read its parameters."""

    likelihood: Likelihood
    outcomes: tuple[OutcomeTerm, ...]
    places: list[slice]
    start: Array
    free: Array
    diverging: Array  # positions in the reported parameters that have no finite estimate
    collinearity: tuple[float, ...]
    independent_log_likelihood: float

    @property
    def rho_positions(self) -> list[int]:
        return [place.stop - 1 for place in self.places]


def build_model(problem: SelectionDesign, probit: BinaryFit, *, binary: bool) -> LikelihoodModel:
    """The likelihood, started from the two-step estimate or, if binary, from separate probits."""
    selection, places = probit.params, problem.places(1 if binary else 2)
    k = len(selection)
    starts, free, collinearity = [selection], [probit.free[:k]], []
    independent, diverging = probit.maximum.value, np.empty(0, dtype=np.intp)
    outcomes: list[OutcomeTerm] = []
    for arm in problem.arms:
        if binary:
            alone = _outcome_probit(arm)
            outcomes.append(BinaryOutcomeTerm(arm))
            starts.append(np.append(alone.params, 0.0))
            free.append(np.append(alone.free, alone.free.any()))  # certain labels say nothing of ρ
            collinearity.append(mills_moments(arm, selection, sloped=False).collinearity)
            independent += alone.maximum.value
            diverging = len(probit.diverging) + np.flatnonzero(
                np.append(alone.diverging, not alone.free.any())
            )
            continue
        if not arm.term.design.basis.kept[-1]:
            raise EstimationError(
                "The outcome is constant or an exact linear function of the features, so the "
                "likelihood has no maximum. Check that the outcome is not among the features."
            )
        step, term = second_step(arm, selection, sloped=False), GaussianTerm(arm)
        errors = [step.error.sigma, np.clip(step.error.rho, -0.95, 0.95)]
        outcomes.append(term)
        starts.append(term.working(np.append(step.coef[:-1], errors)))
        free.append(np.ones(len(starts[-1]), dtype=bool))
        collinearity.append(step.moments.collinearity)
        independent += term.independent_gain()

    terms: list[tuple[BinaryTerm | OutcomeTerm, Array]] = [
        (outcome, np.r_[:k, place]) for outcome, place in zip(outcomes, places, strict=True)
    ]
    if problem.unobserved.size:
        unobserved = replace(problem.selection, powers=False).subset(problem.unobserved)
        terms.append((unobserved, np.arange(k)))
    return LikelihoodModel(
        Likelihood(tuple(terms)),
        tuple(outcomes),
        places,
        np.concatenate(starts),
        np.concatenate(free),
        diverging,
        tuple(collinearity),
        independent,
    )


def _outcome_probit(arm: EquationDesign) -> BinaryFit:
    term = BinaryTerm(arm.term.design.leading(len(arm.outcome.kept) - 1), arm.y, arm.term.weight)
    return fit_binary(term, tol=1e-5, max_iter=100, allow_complete_separation=True)


def fit_likelihood(
    problem: SelectionDesign,
    model: LikelihoodModel,
    sandwich: Sandwich | None,
    *,
    search: bool,
    two_step: TwoStepCheck | None,
    prefer_highest: bool,
    tol: float,
    max_iter: int,
) -> SelectionFit:
    bound = np.full(len(model.start), np.inf)
    bound[model.rho_positions] = BOUNDARY
    threshold = tol**2 * problem.selection.weight.sum()

    def climb(start: Array) -> Maximum:
        return maximize(
            model.likelihood, start, model.free, threshold=threshold, max_iter=max_iter, bound=bound
        )

    def on_boundary(maximum: Maximum) -> bool:
        return bool(np.abs(maximum.params[model.rho_positions]).max() > BOUNDARY - 1.5)

    n_rows, start = problem.selection.design.n_rows, model.start
    share = min(1.0, max(_SEARCH_ROWS, 30 * len(start)) / n_rows)
    if isinstance(model.outcomes[0], BinaryOutcomeTerm) and share < 0.2:
        # ρ = 0 is a poor start, and a subsample improves it cheaply.
        sample = model.likelihood.thinned(max(share, 0.1))
        rough = anchored(sample, start, 1e-4 * np.abs(sample(start).information.diagonal()))
        start = maximize(
            rough, start, model.free, threshold=1e10 * threshold, max_iter=5, bound=bound
        ).params
    found = [climb(start)]
    if search and model.free[model.rho_positions].all():
        starts = other_starts(model.likelihood, found[0], model.free, model.rho_positions, share)
        found += [climb(np.clip(start, -bound, bound)) for start in starts]

    def mills_coefs(maximum: Maximum) -> Array:
        own = zip(model.outcomes, model.places, strict=True)
        return np.array([term.natural(maximum.params[place])[0][-2:].prod() for term, place in own])

    eligible = found
    if two_step is not None and not prefer_highest:
        eligible = [m for m in found if not two_step.rejects(mills_coefs(m))]
        eligible = eligible or [min(found, key=lambda m: two_step.distance(mills_coefs(m)))]
    best = max(
        eligible, key=lambda m: m.value - _BOUNDARY_MARGIN * (on_boundary(m) or not m.converged)
    )
    maxima = [best]
    for candidate in sorted(found, key=lambda m: -m.value):
        gaps = [np.abs(candidate.params - m.params)[model.rho_positions].max() for m in maxima]
        if candidate.converged and not on_boundary(candidate) and min(gaps) > 0.01:
            maxima.append(candidate)

    covariance = np.full((len(best.params),) * 2, np.nan)
    if best.converged and not on_boundary(best):
        covariance = invert(best.last.information, model.free)
        if sandwich is not None:
            meat = sandwich.meat(lambda: model.likelihood.scores(best.params))
            covariance = covariance @ meat @ covariance

    params, jacobian = best.params.copy(), np.eye(len(best.params))
    for outcome, place in zip(model.outcomes, model.places, strict=True):
        params[place], jacobian[place, place] = outcome.natural(best.params[place])
    covariance = jacobian @ covariance @ jacobian.T
    names = ("sigma", "rho") if isinstance(model.outcomes[0], GaussianTerm) else ("rho",)
    to_raw = problem.to_raw(len(names))
    tails = [slice(place.stop - len(names), place.stop) for place in model.places]
    errors = tuple(_error_model(params[tail], covariance[tail, tail]) for tail in tails)
    maxima.sort(key=lambda m: -m.value)
    return SelectionFit(
        params=to_raw @ params,
        covariance=to_raw @ covariance @ to_raw.T,
        error_names=names,
        errors=errors,
        collinearity=model.collinearity,
        n_iter=best.n_iter,
        converged=best.converged and not on_boundary(best),
        log_likelihood=float(best.value),
        independent_log_likelihood=float(model.independent_log_likelihood),
        maxima=tuple(
            (float(m.value), tuple(np.tanh(m.params[model.rho_positions]).tolist())) for m in maxima
        ),
        two_step_test=None if two_step is None else two_step.hausman_test(errors),
        on_boundary=on_boundary(best),
    )


def _error_model(params: Array, covariance: Array) -> ErrorModel:
    se = np.sqrt(covariance.diagonal()).tolist()
    if len(params) == 1:
        return ErrorModel(1.0, float(params[0]), rho_se=se[0], mills_se=se[0])
    mills_se = float(np.sqrt(params[::-1] @ covariance @ params[::-1]))
    return ErrorModel(float(params[0]), float(params[1]), se[0], se[1], mills_se)
