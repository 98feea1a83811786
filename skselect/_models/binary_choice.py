"""Probit and logit."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from .._numerics.arrays import Array, spread_rows
from .._numerics.design import Design, gram
from .._numerics.newton import Derivatives, Maximum, anchored, invert, maximize, penalised
from .._numerics.normal import log_cdf_and_mills, mills_slope
from .separation import complete_separation_error, diverging_columns, separating_direction

# From a row's index, signed toward its own class: log-likelihood, slope and minus curvature.
Link = Callable[[Array], tuple[Array, Array, Array]]

_STEPS_BETWEEN_CHECKS = 8  # a regular fit ends sooner, so only a longer one may be separated
_CERTAIN_MARGIN = 9  # Φ(9) is 1 to rounding


def probit(margin: Array) -> tuple[Array, Array, Array]:
    """log Φ(m), λ(m) and λ(m) (λ(m) + m)."""
    log_cdf, ratio = log_cdf_and_mills(margin)
    return log_cdf, ratio, mills_slope(margin, ratio)


def logit(margin: Array) -> tuple[Array, Array, Array]:
    """With p = 1 / (1 + exp(-m)): log p, 1 - p and p (1 - p)."""
    odds = np.exp(np.minimum(margin, 700.0))
    miss = 1 / (1 + odds)
    hit = odds * miss
    return np.log(np.maximum(hit, 1e-300)), miss, hit * miss


@dataclass(frozen=True)
class BinaryTerm:
    """Σ weight · log F(sign · index) over a design's rows.

    With ``powers``, the index's square and cube join the derivatives as two more columns whose
    coefficients stay 0: the raw material of the normality test.
    """

    design: Design
    sign: Array  # ±1
    weight: Array
    link: Link = probit
    powers: bool = False

    @property
    def n_params(self) -> int:
        return self.design.width + 2 * self.powers

    def subset(self, positions: Array, scale: float = 1.0) -> "BinaryTerm":
        """Some of the rows, with their weights times ``scale``."""
        design, weight = self.design.subset(positions), self.weight[positions] * scale
        return replace(self, design=design, sign=self.sign[positions], weight=weight)

    def evaluate(self, params: Array, positions: slice, block: Array) -> tuple[Array, Array, Array]:
        """A block's log-likelihood, its slope in the index and minus its curvature.

        With ``powers``, it fills the block's two spare rows.
        """
        width, sign = self.design.width, self.sign[positions]
        index = params[:width] @ block[:width]
        value, slope, curvature = self.link(sign * index)
        if self.powers:
            np.multiply(np.square(index, out=block[-2]), index, out=block[-1])
        return value, slope * sign, curvature

    def __call__(self, params: Array) -> Derivatives:
        def measure(positions: slice, block: Array) -> tuple[Array, ...]:
            value, slope, curvature = self.evaluate(params, positions, block)
            weight = self.weight[positions]
            return weight @ value, np.dot(block, weight * slope), gram(block, weight * curvature)

        return Derivatives(*self.design.sums(measure, 2 * self.powers))

    def scores(self, params: Array) -> Iterator[tuple[slice | Array, Array]]:
        """Per block: the caller's rows and their scores per unit weight, (n_params, n_block)."""
        for positions, block in self.design.blocks(2 * self.powers):
            slope = self.evaluate(params, positions, block)[1]
            yield self.design.source_rows(positions), block * slope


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
    design, params = term.design, np.zeros(term.n_params)
    free, sample = np.arange(term.n_params) < design.width, None
    if start is not None:
        params[free] = design.basis.from_raw @ start
    elif (sample := _subsample(term)) is not None:
        params = _rough_fit(sample, free)
    else:
        params[free] = _intercept_only(term)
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


def _intercept_only(term: BinaryTerm) -> Array:
    share = term.weight @ (term.sign > 0) / term.weight.sum()
    log_odds = np.log(share / (1 - share))
    return term.design.basis.from_raw[:, 0] * log_odds * (1.0 if term.link is logit else 0.55)


def _subsample(term: BinaryTerm) -> BinaryTerm | None:
    """If rows are many, enough of them to save half the passes over all."""
    n_rows = term.design.n_rows
    size = max(int(20 * n_rows**0.5), 50 * term.design.width, 4096)
    return None if n_rows < 4 * size else term.subset(spread_rows(n_rows, size))


def _rough_fit(sample: BinaryTerm, free: Array) -> Array:
    """A faint ridge keeps a rare dummy that separates the subsample from running away."""
    design, ridge, params = sample.design, np.ones(len(free)), np.zeros(len(free))
    moments = design.gram(sample.weight).diagonal()
    ridge[free] = np.where(moments > 0, 0.01 * moments / design.n_rows, 1.0)
    threshold = 1e-3 * sample.weight.sum() * design.width / design.n_rows
    objective = anchored(sample, params, ridge)
    return maximize(objective, params, free, threshold=threshold, max_iter=10).params
