"""The ridged local linear smoother.

With u_j = (x_j - x) / h, K_j = weight_j · K(u_j), and ū and ȳ the K-weighted means,

    m(x) = ȳ - ū · Σ K_j (u_j - ū) y_j / (Σ K_j (u_j - ū)² + r |ū|).

r is Seifert and Gasser's ridge; r = 0 gives Fan's estimator, and degree 0 is ȳ alone.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from .._numerics.arrays import Array, expand_ranges, row_blocks
from ._kernel_sums import KernelSums, SweptSums, kernel_sums
from ._kernels import Kernel
from ._points import Points

_TARGETS_PER_BLOCK, _PAIRS_PER_BLOCK = 4096, 1 << 16  # so that temporaries stay in cache
_AMPLIFICATION = 1e5  # a fit that would magnify the sums' rounding more is done term by term
_MOST_TERMS = 2048  # on each side of such a fit, which keeps the worst case linear in time
_TINY = 1e-300


@dataclass(frozen=True)
class SmoothingOptions:
    """All that defines a smoother but its bandwidth."""

    kernel: Kernel
    degree: int = 1
    ridge: bool = True
    max_gap: float = np.inf  # points further apart belong to different strata

    def within(self, max_gap: float) -> "SmoothingOptions":
        return replace(self, max_gap=max_gap)


@dataclass(frozen=True)
class LeftOut:
    """For each target, an ``amount`` of weight to take from the point at ``x``."""

    x: Array
    amount: Array

    def __getitem__(self, targets: slice | Array) -> "LeftOut":
        return LeftOut(self.x[targets], self.amount[targets])


@dataclass(frozen=True)
class LocalFits:
    """Fits at some targets. A point's weight in one is K(u) (level + slope · u) per unit."""

    targets: Array
    values: Array  # (n_outcomes, m)
    level: Array  # 0, like ``slope``, for a fit that was done term by term
    slope: Array
    own_share: Array  # if a unit is left out, subtract own_share · (its y - center); else empty


@dataclass(frozen=True)
class Smoother:
    """m(x) from weighted points, for several outcomes at once."""

    points: Points
    smoothing: SmoothingOptions
    bandwidth: float

    def __getstate__(self) -> dict[str, Any]:
        return {"points": self.points, "smoothing": self.smoothing, "bandwidth": self.bandwidth}

    @cached_property
    def center(self) -> Array:
        """(n_outcomes, 1). A typical value, not the mean, which one outlier would drag along."""
        return np.median(self.points.mean[:, :: len(self.points.x) // 16 + 1], axis=1)[:, None]

    @property
    def _ridge(self) -> float:
        return self.smoothing.kernel.ridge * self.points.unit if self.smoothing.ridge else 0.0

    @cached_property
    def _mean_weight(self) -> float:
        return float(self.points.weight.mean())

    def _columns(self, part: slice) -> Array:
        weight = self.points.weight[part]
        columns = np.concatenate([weight[None], self.points.mean[:, part]])
        columns[1:] -= self.center
        columns[1:] *= weight
        return columns

    @cached_property
    def _table(self) -> KernelSums:
        """Built at the first prediction and kept, so that later ones take O(log n) a row."""
        smoothing, columns = self.smoothing, self._columns(slice(None))
        return kernel_sums(
            self.points.x, columns, smoothing.kernel, self.bandwidth, 2 * smoothing.degree
        )

    def predict(self, targets: Array) -> Array:
        """(n_outcomes, m). Targets may come in any order."""
        if len(targets) == 1:
            return self._fit(self._table, targets, None).values
        order = targets.argsort()
        values = np.empty((len(self.points.mean), len(targets)))
        values[:, order] = self._fit(self._table, targets[order], None).values
        return values

    def fit_at(self, targets: Array, leave: LeftOut | None = None) -> LocalFits:
        """Fits at sorted targets."""
        kernel, order = self.smoothing.kernel, 2 * self.smoothing.degree
        sums = SweptSums(self.points.x, self._columns, kernel, self.bandwidth, order)
        return self._fit(sums, targets, leave)

    def _fit(self, sum_at: KernelSums, targets: Array, leave: LeftOut | None) -> LocalFits:
        values = np.empty((len(self.points.mean), len(targets)))
        level, slope = np.empty((2, len(targets)))
        own_share = np.empty(0 if leave is None else len(targets))
        for block in row_blocks(len(targets), _TARGETS_PER_BLOCK):
            sums, size = sum_at(targets[block])
            if leave is not None:
                u = (leave.x[block] - targets[block]) / self.bandwidth
                own = leave.amount[block] * self.smoothing.kernel(u)
                own *= np.abs(u) <= self.smoothing.kernel.reach
                sums[:, 0] -= np.array([own, own * u, own * u * u])[: len(sums)]
            values[:, block], level[block], slope[block] = self._solve(sums, size)
            if leave is not None:
                own_share[block] = own * (level[block] + slope[block] * u)

        by_term = () if level.all() else self._terms(targets, level == 0, leave)
        for chosen, owner, point, share in by_term:
            deviations = (self.points.mean[:, point] - self.center) * self.points.weight[point]
            for value, deviation in zip(values, deviations, strict=True):
                value[chosen] = np.bincount(owner, share * deviation, len(chosen))
            if leave is not None:
                is_own = self.points.x[point] == leave.x[chosen][owner]
                own = np.bincount(owner, share * is_own, len(chosen))
                own_share[chosen] = own * leave.amount[chosen]
        values += self.center
        return LocalFits(targets, values, level, slope, own_share)

    def _solve(self, sums: Array, size: Array) -> tuple[Array, Array, Array]:
        """The fits, levels and slopes from Σ K uᵖ · [1, y]; 0 where rounding could spoil them."""
        is_safe = (sums[0, 0] * _AMPLIFICATION > size) & (size > 0)
        level = is_safe / np.maximum(sums[0, 0], _TINY)
        if self.smoothing.degree == 0:
            return level * sums[0, 1:], level, np.zeros(len(size))
        mean = sums[1, 0] * level
        distance = np.abs(mean)
        spread = np.abs(sums[2, 0] - mean * sums[1, 0]) + self._ridge * distance
        if not self.smoothing.ridge:  # a ridge bounds what rounding can do to the slope's term
            extent = min(1.0, (self.points.x[-1] - self.points.x[0]) / self.bandwidth)
            rounding = size * extent * np.maximum(distance, 1e-3 * extent)
            is_crowded = sums[0, 0] > _MOST_TERMS * self._mean_weight
            is_safe &= spread * np.where(is_crowded, 1e10, _AMPLIFICATION) > rounding
        slope = mean * is_safe / -np.maximum(spread, _TINY)
        level = (level - slope * mean) * is_safe
        return level * sums[0, 1:] + slope * sums[1, 1:], level, slope

    def weights(self, fits: LocalFits, mass: Array) -> Array:
        """Each point's weight per unit in Σ mass · fitted value. The targets must be sorted."""
        x, smoothing = self.points.x, self.smoothing
        weights = np.zeros(len(x))
        used = np.flatnonzero(mass * fits.level)
        if used.size:

            def columns(part: slice) -> Array:
                rows = used[part]
                return (
                    np.array([fits.level[rows], fits.slope[rows]])[: smoothing.degree + 1]
                    * mass[rows]
                )

            targets = fits.targets[used]
            adjoint = SweptSums(
                targets, columns, smoothing.kernel, self.bandwidth, smoothing.degree
            )
            first, last = x.searchsorted(
                [targets[0] - adjoint.radius, targets[-1] + adjoint.radius]
            )
            near, out = x[first:last], weights[first:last]
            for block in row_blocks(len(near), _TARGETS_PER_BLOCK):
                sums, _ = adjoint(near[block])
                out[block] = sums[0, 0] - sums[1, 1] if smoothing.degree else sums[0, 0]
        by_term = (fits.level == 0) & (mass != 0)
        for chosen, owner, point, share in self._terms(fits.targets, by_term, None):
            np.add.at(weights, point, share * mass[chosen][owner])
        return weights

    def _terms(
        self, targets: Array, wanted: Array, leave: LeftOut | None
    ) -> Iterator[tuple[Array, Array, Array, Array]]:
        """Fit term by term. Yields targets, then (target, point, weight per unit) triples."""
        chosen = np.flatnonzero(wanted)
        if chosen.size == 0:
            return
        x, weight, smoothing, h = self.points.x, self.points.weight, self.smoothing, self.bandwidth
        targets, left_out = targets[chosen], None if leave is None else leave[chosen]
        lo, hi, nearest, is_widened = self._windows(targets, left_out)
        block = np.cumsum(hi - lo) // _PAIRS_PER_BLOCK
        for part in np.split(np.arange(len(chosen)), np.flatnonzero(np.diff(block)) + 1):
            owner, point = expand_ranges(lo[part], hi[part])
            target, units = targets[part], weight[point]
            kernel = smoothing.kernel((x[point] - target[owner]) / h)
            kernel[is_widened[part][owner]] = 1.0
            if left_out is not None:
                own = left_out[part][owner]
                units = units - (x[point] == own.x) * own.amount
                kernel[units <= 1e-12 * weight[point]] = 0.0
            units = units * kernel
            mass = np.maximum(np.bincount(owner, units, len(part)), _TINY)
            share = 1 / mass[owner]
            if smoothing.degree:
                # Measured from the nearest point, whose weight may dwarf the rest.
                origin = x[nearest[part]]
                offset = (x[point] - origin[owner]) / h
                mean = np.bincount(owner, units * offset, len(part)) / mass
                offset -= mean[owner]
                distance = (target - origin) / h - mean
                spread = np.bincount(owner, units * offset**2, len(part))
                spread = spread + self._ridge * np.abs(distance)
                has_slope = (spread > 0) & ~(is_widened[part] & smoothing.ridge)
                share += (distance * has_slope / np.maximum(spread, _TINY))[owner] * offset
            yield chosen[part], owner, point, np.where(kernel > 0, share, 0.0) * kernel

    def _windows(self, targets: Array, leave: LeftOut | None) -> tuple[Array, Array, Array, Array]:
        """Each target's range of points, its nearest point, and whether the window was widened.

        A window too empty to fit widens until it first can: to the nearest point, or to the
        nearest two if a line is fitted without a ridge.
        """
        x, smoothing, h = self.points.x, self.smoothing, self.bandwidth
        index = x.searchsorted(targets) + np.arange(-3, 3)[:, None]
        near = x.take(index, mode="clip")
        gap = np.abs(near - targets)
        gap[(index < 0) | (index >= len(x)) | (gap > smoothing.max_gap)] = np.inf
        if leave is not None:
            is_emptied = self.points.weight.take(index, mode="clip") <= leave.amount * (1 + 1e-12)
            gap[(near == leave.x) & is_emptied] = np.inf
        ranked = np.sort(gap, axis=0)
        needed = ranked[0]
        if smoothing.degree and not smoothing.ridge:
            needed = np.where((needed > 0) & (ranked[1] < np.inf), ranked[1], needed)
        is_widened = needed >= h * smoothing.kernel.reach

        radius = np.full(len(targets), h * smoothing.kernel.reach)
        if not smoothing.kernel.pieces:  # further terms are below rounding
            radius = np.sqrt(np.minimum(needed, radius) ** 2 + 90 * h**2)
        lo, hi = x.searchsorted(targets - radius), x.searchsorted(targets + radius, "right")
        lo, hi = np.maximum(lo, index[3] - _MOST_TERMS), np.minimum(hi, index[3] + _MOST_TERMS)
        taken = (gap <= needed * (1 + 1e-9)) & (gap < np.inf)
        lo = np.where(is_widened, np.where(taken, index, len(x)).min(axis=0), lo)
        hi = np.where(is_widened, np.maximum(np.where(taken, index + 1, 0).max(axis=0), lo), hi)
        return lo, hi, (index[0] + gap.argmin(axis=0)).clip(0, len(x) - 1), is_widened
