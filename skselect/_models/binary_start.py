"""Where Newton's method begins for a probit or a logit."""

from dataclasses import replace

import numpy as np

from .._numerics.arrays import Array, spread_rows
from .._numerics.newton import anchored, maximize, penalised
from .binary_term import BinaryTerm, logit


def starting_point(
    term: BinaryTerm, start: Array | None, penalty: Array | None
) -> tuple[Array, BinaryTerm | None]:
    """The parameters, and any subsample that can improve the first step from them.

    ``start`` holds coefficients on [1, features], if some are known.
    """
    design, params, sample = term.design, np.zeros(term.n_params), None
    if start is not None:
        params[: design.width] = design.basis.from_raw @ start
    elif (sample := _subsample(term)) is not None:
        params = _rough_fit(sample)
    else:
        params[: design.width] = _intercept_only(term)
    if term.link is logit:
        return _approach(term, params, sample, penalty), None
    return params, sample


def _intercept_only(term: BinaryTerm) -> Array:
    share = term.weight @ (term.sign > 0) / term.weight.sum()
    log_odds = np.log(share / (1 - share))
    return term.design.basis.from_raw[:, 0] * log_odds * (1.0 if term.link is logit else 0.55)


def _subsample(term: BinaryTerm) -> BinaryTerm | None:
    """If rows are many, enough of them to save half the passes over all."""
    n_rows = term.design.n_rows
    size = max(int(20 * n_rows**0.5), 50 * term.design.width, 4096)
    return None if n_rows < 4 * size else term.subset(spread_rows(n_rows, size))


def _rough_fit(sample: BinaryTerm) -> Array:
    """A weak prior holds a rare dummy that separates the subsample; an absent one stays at 0.

    A coefficient's prior sd is 3 over its column's mean distance from the median, among the rows
    that differ from it. That is 3 for any dummy.
    """
    design, params = sample.design, np.zeros(sample.n_params)
    median = np.median(design.subset(spread_rows(design.n_rows, 65)).block(slice(0, 65)), axis=1)

    def gaps(_: slice, block: Array) -> tuple[Array, Array]:
        own = np.abs(block - median[:, None])
        return own.sum(axis=1), np.count_nonzero(own, axis=1)

    (total, count), extent = design.sums(gaps), np.zeros(len(params))
    extent[: design.width] = total / count.clip(1)
    if design.whitening is not None:  # an absent dummy's column is then small, but not constant
        extent[1 : design.width] = extent[1 : design.width].clip(1.0)
    free = extent > 0
    free[0] = True
    objective = anchored(sample, params, (extent / 3) ** 2 * sample.weight.mean())
    threshold = 1e-3 * sample.weight.mean() * design.width
    return maximize(objective, params, free, threshold=threshold, max_iter=10).params


def _approach(
    term: BinaryTerm, params: Array, sample: BinaryTerm | None, penalty: Array | None
) -> Array:
    """Bring a logit within a standard error of its maximum, where Newton's method is safe."""
    steady, free = replace(term, link=_steady_logit), np.arange(len(params)) < term.design.width
    return maximize(
        steady if penalty is None else penalised(steady, penalty),
        params,
        free,
        threshold=0.25 * term.weight.mean(),
        max_iter=25,
        sample=sample and replace(sample, link=_steady_logit),
    ).params


def _steady_logit(margin: Array) -> tuple[Array, Array, Array]:
    """The logit, with a curvature of at least (1 - p) / (|m| + 3).

    Its own vanishes on a row that is badly predicted, so Newton's step can throw a rare dummy's
    rows far beyond the other side, and never recover. This one asks only to bring them across.
    """
    value, miss, curvature = logit(margin)
    return value, miss, np.maximum(curvature, miss / (np.abs(margin) + 3))
