"""Bandwidths by leave-one-out cross-validation."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

import numpy as np

from .._numerics.arrays import Array, run_lengths, run_starts, run_sums
from ._points import Points, SortedRows
from ._smoother import LeftOut, Smoother, SmoothingOptions

BandwidthRule = str | float | Array  # a rule's name, a bandwidth, or candidates
Mapper = Callable[[Callable[[Array], Array], list[Array]], Iterable[Array]]

_EXACT_POINTS = 1000  # with more, binning pays
_STACKED_POINTS = 1 << 15  # candidates are solved together until they fill the cache
_STEP = 2**0.5  # between candidates
_BINS_PER_BANDWIDTH = 4  # at the smallest candidate; the choice is then within 0.1% of the best


@dataclass(frozen=True)
class HeldOut:
    """Batches of observations. Those in a batch share a position and leave one at a time."""

    points: Points  # what the smoother is fitted to
    x: Array
    leave: Array  # the weight that leaves with one observation
    weight: Array
    mean: Array  # (n_outcomes, n_batches)
    squares: Array  # (n_outcomes, n_batches) Σ weight · (y - mean)²

    @classmethod
    def exact(cls, rows: SortedRows, leave: Array) -> "HeldOut":
        """``leave`` is the weight that leaves with each row."""
        points, by_point = rows.points, leave[rows.starts]
        if (leave != rows.to_rows(by_point)).any():
            x = rows.to_rows(rows.x)
            return cls(points, x, leave, rows.weight, rows.y, np.zeros(rows.y.shape))
        squares = rows.total(rows.weight * (rows.y - rows.to_rows(points.mean)) ** 2)
        return cls(points, rows.x, by_point, points.weight, points.mean, squares)

    @classmethod
    def binned(cls, rows: SortedRows, width: float) -> "HeldOut":
        """Each bin as one point at its centre of mass, with any clear trend in it taken out."""
        first = run_starts(np.floor((rows.x - rows.x[0]) / width + 1e-7))
        starts, n_rows = rows.starts[first], len(rows.rows)
        lengths = run_lengths(starts, n_rows)
        weight = run_sums(rows.weight, starts)

        def average(values: Array) -> Array:
            return run_sums(values * rows.weight, starts) / weight

        offset = rows.to_rows(rows.x) - np.repeat(rows.x[first], lengths)
        mean, shift = average(rows.y), average(offset)
        deviation = rows.y - np.repeat(mean, lengths, axis=1)
        variance, spread = average(deviation**2), average(offset**2) - shift**2
        leave = average(rows.leaving_with_copies())
        count = weight / leave
        trend = average(deviation * offset) ** 2 / np.maximum(spread, 1e-6 * width**2)
        is_clear = trend * (count - 3) > 16 * np.abs(variance - trend)  # about 4 standard errors
        variance -= trend * is_clear
        x = rows.x[first] + shift
        points = Points(x, weight, mean, rows.weights.typical_unit)
        return cls(points, x, leave, weight, mean, np.abs(variance) * weight)

    def squared_errors(self, fitted: Array, own_share: Array, center: Array) -> Array:
        """Each batch's sum of squared leave-one-out errors, from ``LocalFits`` at its position."""
        miss = self.mean - fitted + own_share * (self.mean - center)
        return self.weight * miss**2 + self.squares * (1 + own_share) ** 2


@dataclass(frozen=True)
class BandwidthSearch:
    """The candidates that were tried, and the best of them."""

    best: float
    candidates: Array  # increasing
    error: Array  # mean squared leave-one-out error


def leave_one_out_error(
    held: HeldOut, smoothing: SmoothingOptions, bandwidths: Array, mapper: Mapper
) -> Array:
    """Σ w (y - m₋ᵢ(x))² / Σ w at each bandwidth, where m₋ᵢ is the fit without observation i.

    Several outcomes each count relative to their variance.
    """
    points, n_points = held.points, len(held.points.x)
    origin, extent = points.x[0], points.x[-1] - points.x[0]

    def errors(batch: Array) -> Array:
        # Small problems are laid end to end, in units of their bandwidth, and solved as one.
        h, stacked, x, tuned = float(batch[0]), points, held.x, smoothing
        if len(batch) > 1:
            own_gap = min(extent, smoothing.max_gap) / batch.min()
            stride = extent / batch.min() + own_gap + 2 * smoothing.kernel.reach + 1
            shift = stride * np.arange(len(batch))[:, None]
            line = ((points.x - origin) / batch[:, None] + shift).ravel()
            x = ((held.x - origin) / batch[:, None] + shift).ravel()
            weight, mean = np.tile(points.weight, len(batch)), np.tile(points.mean, len(batch))
            stacked = Points(line, weight, mean, points.unit)
            h, tuned = 1.0, smoothing.within(own_gap + 1)
        smoother = Smoother(stacked, tuned, h)
        fits = smoother.fit_at(x, LeftOut(x, np.tile(held.leave, len(batch))))
        shape = len(batch), len(held.x)
        fitted = fits.values.reshape(-1, *shape).swapaxes(0, 1)
        own = np.reshape(fits.own_share, shape)[:, None]
        return held.squared_errors(fitted, own, smoother.center).sum(axis=-1).T / held.weight.sum()

    per_batch = max(1, _STACKED_POINTS // n_points)
    # Stacking must not round neighbouring points together, nor let strata meet.
    closest = np.diff(points.x).min() if n_points > 1 else 0.0
    if (
        smoothing.max_gap < np.inf
        or closest / bandwidths.max() <= 1e-12 * extent / bandwidths.min()
    ):
        per_batch = 1
    batches = [bandwidths[i : i + per_batch] for i in range(0, len(bandwidths), per_batch)]
    error = np.concatenate(list(mapper(errors, batches)), axis=1)
    if len(error) == 1:
        return error[0]
    deviation = held.mean - (held.mean @ held.weight / held.weight.sum())[:, None]
    variance = (held.weight * deviation**2 + held.squares).sum(axis=1) / held.weight.sum()
    return (error / np.where(variance > 0, variance, 1.0)[:, None]).mean(axis=0)


def _choose(candidates: Array, error: Array) -> BandwidthSearch:
    """The largest bandwidth among those tied for best, so that rounding does not decide."""
    order = candidates.argsort()
    candidates, error = candidates[order], error[order]
    tied = error <= error.min() * (1 + 1e-10)
    return BandwidthSearch(float(candidates[tied][-1]), candidates, error)


def cross_validate(
    rows: SortedRows,
    smoothing: SmoothingOptions,
    candidates: Array | None = None,
    *,
    spread: float | None = None,
    widest: float | None = None,
    mapper: Mapper = map,
) -> BandwidthSearch:
    """Score the candidates exactly, or search a geometric grid of our own.

    The grid runs down from ``widest`` to a twentieth of the ``spread``, and on while the best
    value lies at its lower end. Many points are binned, finely against the smallest candidate.
    """

    def evaluate(held: HeldOut, bandwidths: Array) -> BandwidthSearch:
        return _choose(bandwidths, leave_one_out_error(held, smoothing, bandwidths, mapper))

    if candidates is not None:
        return evaluate(HeldOut.exact(rows, rows.weights.leaving), candidates)
    if len(rows.x) == 1:
        return evaluate(HeldOut.exact(rows, rows.weights.leaving), np.ones(1))
    if spread is None:
        spread = rows.points.sd()
    lower, upper = rows.x[[len(rows.x) // 4, 3 * len(rows.x) // 4]]
    spread = min(spread, upper - lower)  # a long tail must not hide the scale of the rest
    top = 2 * (rows.x[-1] - rows.x[0]) if widest is None else widest
    bottom = min(spread, top) / 20
    stretch = smoothing.kernel.stretch
    typical_gap = np.median(np.diff(rows.x[:: len(rows.x) // 4096 + 1])) / (len(rows.x) // 4096 + 1)
    coarser = np.empty((2, 0))  # the candidates and errors of earlier, coarser grids
    while True:
        grid = top / _STEP ** np.arange(np.ceil(np.log(top / bottom) / np.log(_STEP) - 1e-6) + 1)
        is_exact = len(rows.x) <= _EXACT_POINTS or bottom < _BINS_PER_BANDWIDTH * typical_gap
        held = (
            HeldOut.exact(rows, rows.leaving_with_copies())
            if is_exact
            else HeldOut.binned(rows, bottom / _BINS_PER_BANDWIDTH)
        )
        search = evaluate(held, grid * stretch)
        if search.best > grid[-2] * stretch * 1.01 or bottom < typical_gap:
            break
        is_above = search.candidates > grid[-5] * stretch * 1.01
        coarser = np.hstack([coarser, [search.candidates[is_above], search.error[is_above]]])
        top, bottom = grid[-5], bottom / 8
    closer = evaluate(held, search.best * _STEP ** np.array([-0.5, 0.5]))
    finest = np.hstack([[search.candidates, search.error], [closer.candidates, closer.error]])
    # Only errors on the same bins are compared; the coarser ones are kept to be shown.
    return replace(_choose(*np.hstack([finest, coarser])), best=_choose(*finest).best)
