"""The likelihood's profile over ρ, and the other maxima that it reveals."""

from collections.abc import Iterator
from itertools import product

import numpy as np

from .._numerics.arrays import Array
from .._numerics.newton import Maximum, Objective, anchored, maximize, newton_step
from ._likelihood import Likelihood

# In atanh(ρ), up to |ρ| = 0.998: close near 0, where maxima are narrow, and sparse further out.
_HALF_GRID = np.array([0.3, 0.6, 0.95, 1.4, 2.0, 2.7, 3.5])
_GRID = np.concatenate([-_HALF_GRID[::-1], [0.0], _HALF_GRID])
_HOPELESS = 10  # log-likelihood points behind at the grid's end, which the rest cannot make up
_OUTER = 0.9  # in atanh(ρ); nearer to 0, any family can have a deep valley


def walk_profile(
    objective: Objective, origin: Array, free: Array, position: int, grid: Array, threshold: float
) -> Iterator[Maximum]:
    """Maximise with one parameter held at each grid value in turn, each fit starting the next."""
    others = free.copy()
    others[position] = False
    axis = np.eye(len(origin))[position]
    params, tangent, bend = origin, None, 0 * axis
    for value in grid:
        # Follow the ridge's curve; if that leaves the parameter space, move ρ alone.
        step = value - params[position]
        for direction in (axis,) if tangent is None else (tangent + step / 2 * bend, axis):
            start = params + step * direction
            point = maximize(objective, start, others, threshold=threshold, max_iter=25)
            if point.converged:
                break
        params, information, previous = point.params, point.last.information, tangent
        tangent, bend = None, 0 * axis
        if point.converged:
            tangent = axis - newton_step(information, information[position], others)[0]
            if previous is not None:
                bend = (tangent - previous) / step
        yield point


def profile_likelihood(
    likelihood: Likelihood, start: Array, free: Array, position: int, grid: Array
) -> Array:
    """The highest log-likelihood along an increasing grid, walking out from ``start``."""
    split = grid.searchsorted(start[position])
    below, above = (
        [point.value for point in walk_profile(likelihood, start, free, position, half, 1e-3)]
        for half in (grid[:split][::-1], grid[split:])
    )
    return np.array(below[::-1] + above)


def other_starts(
    likelihood: Likelihood,
    known: Maximum,
    free: Array,
    positions: list[int],
    share: float,
    deepest_valley: float,
) -> Iterator[Array]:
    """Points near the maxima that a valley in some ρ's profile parts from the known one.

    A walk ends early if, far from ρ = 0, it has fallen by more than ``deepest_valley``.
    """
    objective = likelihood if share == 1 else _stand_in(likelihood, known, share)
    # Loose enough to be quick, tight enough to get the slope's sign; free of the weights' units.
    # The curvature grows without limit toward the boundary, so the total weight caps it.
    total = sum(term.weight.sum() for term, _ in likelihood.terms)
    threshold = 5e-3 * share * min(abs(known.last.information[0, 0]), total)
    for position, direction in product(positions, (-1, 1)):
        grid = direction * _GRID[direction * known.params[position] + 0.1 < _GRID]
        rising: Maximum | None = None
        highest = -np.inf
        for point in walk_profile(objective, known.params, free, position, grid, threshold):
            slope = point.last.gradient[position] - point.last.information[position] @ point.step
            highest = max(highest, point.value)
            is_outer = point.converged and direction * point.params[position] > _OUTER
            if direction * slope > 0:
                rising = point
            elif rising is not None:
                yield max(rising, point, key=lambda m: m.value).params
                rising = None
            elif is_outer and point.value < highest - deepest_valley:
                break
        # Still rising at the grid's end: worth following only if it is not far behind.
        if rising is not None and rising.value > objective(known.params).value - _HOPELESS:
            yield rising.params


def _stand_in(likelihood: Likelihood, known: Maximum, share: float) -> Objective:
    """A subsample's likelihood, tilted to peak where the whole one does."""
    sample = likelihood.thinned(share)
    tilt = sample(known.params).gradient - share * known.last.gradient
    return anchored(
        sample, known.params, 1e-5 * share * np.abs(known.last.information.diagonal()), tilt
    )
