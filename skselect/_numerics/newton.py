"""Newton's method with step halving, for every likelihood in the package."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from .arrays import Array

_MOST_HALVINGS = 40  # a step of 1e-12 of Newton's is lost in rounding


@dataclass(frozen=True)
class Derivatives:
    """An objective at one point: its value, (p,) gradient and (p, p) curvature."""

    value: float
    gradient: Array
    information: Array  # minus the Hessian

    @classmethod
    def impossible(cls, n_params: int) -> "Derivatives":
        """At a point outside the parameter space."""
        return cls(-np.inf, np.zeros(n_params), np.zeros((n_params, n_params)))


Objective = Callable[[Array], Derivatives]


@dataclass(frozen=True)
class Maximum:
    """Where a climb ended."""

    params: Array
    value: float
    step: Array  # the last Newton step
    last: Derivatives  # taken before that step
    n_iter: int
    converged: bool


@np.errstate(all="ignore")  # a wild trial step is rejected by its value
def maximize(
    objective: Objective,
    start: Array,
    free: Array,
    *,
    threshold: float,
    max_iter: int,
    bound: Array | None = None,
    sample: Objective | None = None,
) -> Maximum:
    """Climb in the ``free`` coordinates until gᵀH⁻¹g, which has no units, is below ``threshold``.

    A parameter with a finite ``bound`` moves by at most 1 a step. Reaching it ends the search.
    ``sample`` is the same objective on a subsample, which improves the first step.
    """
    params, current = start, objective(start)
    step = np.zeros(len(start))
    n_iter = 0
    while n_iter < max_iter and np.isfinite(current.value + current.information.sum()):
        n_iter += 1
        step, is_concave = newton_step(current.information, current.gradient, free)
        gain = float(current.gradient @ step)
        if gain <= threshold:
            return Maximum(
                params + step, current.value + gain / 2, step, current, n_iter, is_concave
            )
        if sample is not None and n_iter == 1 and is_concave:
            step = step + _bend(sample, params, step, current.information, free)
        slack = 1e-13 * (abs(current.value) + 1)  # rounding in the sum over rows
        length = 1 if bound is None else 1 / max(1, np.abs(step[bound < np.inf]).max())
        for halvings in range(_MOST_HALVINGS):
            moved = params + step * (length * 0.5**halvings)
            trial = objective(moved)
            if trial.value >= current.value - slack:
                break
        else:
            break
        params, current = moved, trial
        if bound is not None and (np.abs(params) >= bound).any():
            break
    return Maximum(params, current.value, step, current, n_iter, False)


def _bend(sample: Objective, params: Array, step: Array, information: Array, free: Array) -> Array:
    """Chebyshev's correction to Newton's step s, which mostly saves a pass over all rows.

    It is H⁻¹ r, where r = g(θ + s) - g(θ) + H s is the gradient that the step leaves. A subsample
    estimates r well enough. A correction that is not small beside the step is noise, and is 0.
    """
    here, there = sample(params), sample(params + step)
    gain, own_gain = step @ information @ step, step @ here.information @ step
    if not own_gain > 0:
        return 0 * step
    left = (there.gradient - here.gradient + here.information @ step) * (gain / own_gain)
    correction = newton_step(information, left, free)[0]
    return correction if correction @ left < gain / 16 else 0 * step


def penalised(objective: Objective, penalty: Array) -> Objective:
    """An objective less bᵀ · penalty · b / 2. The penalty may cover the leading parameters only."""

    def lowered(params: Array) -> Derivatives:
        plain, full = objective(params), np.pad(penalty, (0, len(params) - len(penalty)))
        pull = full @ params
        return Derivatives(
            plain.value - pull @ params / 2, plain.gradient - pull, plain.information + full
        )

    return lowered


def anchored(
    objective: Objective, anchor: Array, pull: Array, tilt: Array | float = 0.0
) -> Objective:
    """An objective less a linear ``tilt`` and a quadratic ``pull`` toward a point.

    On a subsample, a faint pull fixes the coefficients of dummies that are absent or separate it.
    """

    def tilted(params: Array) -> Derivatives:
        plain, offset = objective(params), params - anchor
        return Derivatives(
            plain.value - (tilt + 0.5 * pull * offset) @ offset,
            plain.gradient - tilt - pull * offset,
            plain.information + np.diag(pull),
        )

    return tilted


def newton_step(information: Array, gradient: Array, free: Array) -> tuple[Array, bool]:
    """H⁻¹g in the free coordinates and 0 in the others; and whether the surface is concave."""
    step = np.zeros(len(gradient))
    step[free], is_concave = _direction(_among(information, free), gradient[free])
    return step, is_concave


def _among(matrix: Array, free: Array) -> Array:
    return matrix.compress(free, axis=0).compress(free, axis=1)


def _direction(information: Array, gradient: Array) -> tuple[Array, bool]:
    _, step, failed = lapack.dposv(information, gradient)
    if not failed:
        return step, True
    # Where the surface curves upward, flipping that curvature still gives an ascent direction.
    scale = np.sqrt(np.abs(information.diagonal()))
    scale[scale == 0] = 1.0
    values, vectors = np.linalg.eigh(information / np.outer(scale, scale))
    along = vectors.T @ (gradient / scale) / np.maximum(np.abs(values), 1e-10)
    return vectors @ along / scale, False


def invert(information: Array, free: Array) -> Array:
    """The inverse over the free coordinates, 0 for the others, NaN if it is not a covariance."""
    part, inverse = _among(information, free), np.zeros(information.shape)
    if part.size:
        _, solved, failed = lapack.dposv(part, np.eye(len(part)))
        inverse[free[:, None] & free] = np.nan if failed else (solved + solved.T).ravel() / 2
    return inverse
