"""Fitting a probit or a logit, to the limit if some rows are separated."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from .._numerics.arrays import Array
from .._numerics.newton import Maximum, invert, maximize, penalised
from .binary_start import starting_point
from .binary_term import BinaryTerm
from .separation import complete_separation_error, diverging_columns, separating_direction

_STEPS_BETWEEN_CHECKS = 8  # a regular fit ends sooner, so only a longer one may be separated
_CERTAIN_MARGIN = 9  # Φ(9) is 1 to rounding


@dataclass(frozen=True)
class BinaryFit:
    """Coefficients on the design's working columns.

    Under quasi-separation the likelihood peaks at ``finite + ∞ · limit``, and ``finite`` is the
    fit to the rows that are not predicted without error.
    """

    term: BinaryTerm
    finite: Array  # (n_params,)
    limit: Array | None  # (width,); its signed index is at least 1 on separated rows, else 0
    free: Array  # (n_params,) False for coordinates held fixed
    maximum: Maximum
    penalty: Array | None = None  # (width, width)

    @property
    def params(self) -> Array:
        """Finite coefficients that give the limit's probabilities to rounding."""
        width = self.term.design.width
        if self.limit is None:
            return self.finite[:width]
        margin, rate = self.term.sign * self.term.design.dot(
            np.array([self.finite[:width], self.limit])
        )
        separated = rate > 0.5
        distance = np.max((_CERTAIN_MARGIN - margin[separated]) / rate[separated])
        return self.finite[:width] + max(distance, 0) * self.limit

    @cached_property
    def covariance(self) -> Array:
        """The inverse information, (width, width); 0 for coordinates held fixed."""
        width = self.term.design.width
        return invert(self.maximum.last.information[:width, :width], self.free[:width])

    @property
    def diverging(self) -> Array:
        """Mask over [1, features] of the coefficients that have no finite estimate."""
        if self.limit is None:
            return np.zeros(len(self.term.design.basis.kept), dtype=bool)
        if not self.free.any():
            return self.term.design.basis.kept
        return diverging_columns(self.term.design, self.limit)


def fit_binary(
    term: BinaryTerm,
    *,
    tol: float,
    max_iter: int,
    start: Array | None = None,
    allow_complete_separation: bool = False,
    penalty: Array | None = None,
) -> BinaryFit:
    """Maximise a binary likelihood. ``start`` holds coefficients on [1, features].

    A ridge ``penalty`` keeps the maximum finite, whatever separates the labels.
    """
    design, (params, sample) = term.design, starting_point(term, start, penalty)
    free = np.arange(term.n_params) < design.width
    threshold = tol**2 * term.weight.sum()
    if penalty is not None:
        objective = penalised(term, penalty)
        best = maximize(objective, params, free, threshold=threshold, max_iter=max_iter)
        return BinaryFit(term, best.params, None, free, best, penalty)
    fit = _climb(term, params, free, threshold, max_iter, sample=sample)
    if fit.limit is not None and not fit.free.any() and not allow_complete_separation:
        raise complete_separation_error(design, term.sign, fit.limit)
    return fit


def _separated(fit: BinaryFit, limit: Array) -> BinaryFit:
    """Every row is predicted without error, and nothing is left to estimate."""
    maximum = replace(fit.maximum, value=0.0, converged=True)
    return BinaryFit(fit.term, 0 * fit.finite, limit, np.zeros_like(fit.free), maximum)


def _climb(
    term: BinaryTerm,
    params: Array,
    free: Array,
    threshold: float,
    max_iter: int,
    n_iter: int = 0,
    sample: BinaryTerm | None = None,
) -> BinaryFit:
    """Newton's method, with a check for separation whenever it is slow to converge."""
    design, width = term.design, term.design.width
    while True:
        steps = min(_STEPS_BETWEEN_CHECKS, max_iter - n_iter)
        best = maximize(term, params, free, threshold=threshold, max_iter=steps, sample=sample)
        params, n_iter = best.params, n_iter + best.n_iter
        fit = BinaryFit(term, params, None, free, replace(best, n_iter=n_iter))
        if best.converged and best.n_iter < _STEPS_BETWEEN_CHECKS:
            return fit
        margin = term.sign * design.dot(params[:width])
        if margin.min() > 0:
            return _separated(fit, params[:width] / margin.min())
        unsure = np.flatnonzero(term.link(margin)[0] < -0.01)
        found = separating_direction(design, term.sign, unsure, best.step[:width], free[:width])
        if found is not None:
            break
        if best.converged or n_iter >= max_iter or best.n_iter < steps:
            return fit

    # Refit without the separated rows. The fit to the rest may separate further rows.
    limit, rate, still_free = found
    rest = term.subset(np.flatnonzero(rate < 0.5))
    if rest.design.n_rows == 0:
        return _separated(fit, limit)
    free = np.concatenate([still_free, free[width:]])
    inner = _climb(rest, np.zeros(len(params)), free, threshold, max_iter + n_iter, n_iter)
    if inner.limit is not None:
        later = term.sign * design.dot(inner.limit)
        limit = inner.limit + limit * max(1, np.max((1 - later[rate > 0.5]) / rate[rate > 0.5]))
    return replace(inner, term=term, limit=limit)
