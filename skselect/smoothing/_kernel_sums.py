"""Σ K(u) uᵖ · column over sorted points, u = (x - target) / h, in near-linear time.

Both methods return the sums, (order + 1, n_columns, n_targets), and for each target the size of
the first column's terms that went into them, which bounds their rounding error. That size is 0
where no point is within reach.
"""

from collections.abc import Callable
from functools import cache

import numpy as np
from scipy.special import factorial

from .._numerics.arrays import Array, row_blocks, run_lengths, run_starts
from .._numerics.normal import density
from ._kernels import Kernel


class PolynomialSums:
    """Exact sums for compact kernels, from running sums of powers.

    The line is cut into cells as wide as a window, so a window meets at most two. Powers are
    taken about a point inside each cell and the running sums restart in each, so nothing large
    ever cancels.
    """

    def __init__(self, x: Array, columns: Array, kernel: Kernel, h: float, order: int) -> None:
        self.x, self.kernel, self.h, self.order = x, kernel, h, order
        left, right, coef = kernel.pieces[0]
        starts = run_starts(np.floor((x - x[0]) / ((right - left) * h * (1 + 1e-6))))
        lengths = run_lengths(starts, len(x))
        self.ends = np.append(starts[1:], [len(x), len(x)])
        self.anchors = x[np.append(starts + lengths // 2, [-1, -1])]

        # An extra slot ahead of each cell takes back the previous cell's total.
        slots = starts + np.arange(len(starts))
        is_point = np.ones(len(x) + len(starts), dtype=bool)
        is_point[slots] = False
        offset = np.repeat(self.anchors[:-2], lengths + 1)
        offset[is_point] -= x
        offset /= -h
        table = np.empty((len(coef) + order, len(columns), len(offset)))
        table[0][:, slots] = 0.0
        for row, column in zip(table[0], columns, strict=True):
            row[is_point] = column
        for power in range(1, len(table)):
            np.multiply(table[power - 1], offset, out=table[power])
        totals = np.add.reduceat(table, slots, axis=-1)
        table[..., slots[1:]] = -totals[..., :-1]
        self.table = np.cumsum(table, axis=-1, out=table)
        self.mass = np.append(np.abs(totals[0, 0]), [0.0, 0.0])

    def __call__(self, targets: Array) -> tuple[Array, Array]:
        sums = np.zeros((self.order + 1, self.table.shape[1], len(targets)))
        size = np.zeros(len(targets))
        radius = self.h * self.kernel.reach
        for left, right, coef in self.kernel.pieces:
            lo = self.x.searchsorted(targets + left * radius)
            hi = self.x.searchsorted(targets + right * radius, "right" if right else "left")
            cell = self.ends[:-2].searchsorted(lo, "right")
            cells = np.array([cell, cell + 1])
            middle = np.minimum(self.ends[cell], hi)
            moments = self.table.take(np.array([middle, hi]) + cells, axis=-1, mode="clip")
            moments -= self.table.take(np.array([lo, middle]) + cells, axis=-1, mode="clip")
            shift = (self.anchors[cells] - targets) / self.h
            for power in range(1, len(moments)):  # the binomial theorem, row by row of Pascal
                moments[power:] += shift * moments[power - 1 : -1]
            moments = moments[:, :, 0] + moments[:, :, 1]
            for power, factor in enumerate(coef):
                if factor:
                    sums += factor * moments[power : power + self.order + 1]
            size += (self.mass[cell] + self.mass[cell + 1]) * (hi > lo)
        return sums, size


_BOX = 0.5  # in bandwidths
_BOXES_IN_REACH = 24  # 12 bandwidths, where φ is 1e-32
_TERMS = 20  # of each Taylor series, for 1e-12 relative across a box
_LEAST_DENSITY = 1e-19  # at 9 bandwidths; the boxes left out are not negligible below it


@cache
def _translation(order: int) -> Array:
    """From a box's moments to the Taylor coefficients of φ(u) uᵖ at a box nearby.

    Shape (offset · moment, term · power).
    """
    distance = _BOX * np.arange(-_BOXES_IN_REACH, _BOXES_IN_REACH + 1.0)
    hermite = [density(distance), distance * density(distance)]  # (-1)ⁿ times φ's nth derivative
    for k in range(1, 2 * _TERMS):
        hermite.append(distance * hermite[k] - k * hermite[k - 1])
    table = np.array(hermite).T
    source, target = np.arange(_TERMS)[:, None], np.arange(_TERMS)
    n = source + target
    powers = np.stack([table[:, n], table[:, n + 1], table[:, n + 2] + table[:, n]], axis=-1)
    scale = (-1.0) ** source / factorial(source) / factorial(target)
    return (powers[..., : order + 1] * scale[..., None]).reshape(-1, _TERMS * (order + 1))


class GaussianSums:
    """The fast Gauss transform, to about 1e-12 relative."""

    def __init__(self, x: Array, columns: Array, h: float, order: int) -> None:
        self.origin, self.h, self.order = x[0], h, order
        box, offset = self._locate(x)
        starts = run_starts(box)
        self.boxes = np.append(box[starts], np.inf)
        self.moments = np.zeros((len(columns), len(self.boxes), _TERMS))
        terms = columns.copy()
        for power in range(_TERMS):
            self.moments[:, :-1, power] = np.add.reduceat(terms, starts, axis=1)
            terms *= offset
        self.floor = _LEAST_DENSITY * abs(self.moments[0, :, 0].sum())

    def _locate(self, x: Array) -> tuple[Array, Array]:
        scaled = (x - self.origin) / self.h
        box = np.rint(scaled / _BOX)
        return box, scaled - box * _BOX

    def _taylor(self, boxes: Array) -> Array:
        """Coefficients of the sums about each box's centre: (term, power, column, box)."""
        coef = np.empty((len(self.moments), len(boxes), _TERMS * (self.order + 1)))
        for part in row_blocks(len(boxes), 128):
            wanted = boxes[part, None] + np.arange(-_BOXES_IN_REACH, _BOXES_IN_REACH + 1)
            found = self.boxes.searchsorted(wanted)
            found[self.boxes[found] != wanted] = -1
            nearby = self.moments.take(found, axis=1).reshape(len(coef), len(found), -1)
            coef[:, part] = nearby @ _translation(self.order)
        return coef.transpose(2, 0, 1).reshape(_TERMS, self.order + 1, len(coef), -1).copy()

    def __call__(self, targets: Array) -> tuple[Array, Array]:
        box, offset = self._locate(targets)
        starts = run_starts(np.abs(np.diff(box, prepend=0)).cumsum())
        taylor, lengths = self._taylor(box[starts]), run_lengths(starts, len(box))
        sums = np.zeros((self.order + 1, len(self.moments), len(targets)))
        for coef in taylor[::-1]:
            sums *= offset
            sums += coef if len(starts) == 1 else np.repeat(coef, lengths, axis=-1)
        size = np.abs(sums[::2, 0]).sum(axis=0)
        return sums, np.where(np.abs(sums[0, 0]) > self.floor, size, 0.0)


KernelSums = Callable[[Array], tuple[Array, Array]]
_SLAB_POINTS = 1 << 16  # its table takes about 5 MB


def kernel_sums(x: Array, columns: Array, kernel: Kernel, h: float, order: int) -> KernelSums:
    """For sorted ``x``, (m,), and ``columns``, (n_columns, m), with powers p up to ``order``."""
    if kernel.pieces:
        return PolynomialSums(x, columns, kernel, h, order)
    return GaussianSums(x, columns, h, order)


class SweptSums:
    """The same sums for increasing targets, holding the table of one slab of points at a time.

    A whole table is ten times the size of the points. ``columns`` makes a slab's columns.
    """

    def __init__(
        self, x: Array, columns: Callable[[slice], Array], kernel: Kernel, h: float, order: int
    ) -> None:
        self.x, self.columns, self.options = x, columns, (kernel, h, order)
        self.radius = h * kernel.reach * (1 + 1e-6)
        self.slab: KernelSums | None = None
        self.first, self.last = np.inf, -np.inf  # the targets that the slab serves

    def _load(self, target: float) -> None:
        x, radius = self.x, self.radius
        lo, hi = x.searchsorted([target - radius, target + radius]).tolist()
        lo = max(lo - 1, 0) if len(x) > _SLAB_POINTS else 0
        stop = min(lo + max(_SLAB_POINTS, 2 * (hi - lo)), len(x))
        self.first = x[lo - 1] + radius if lo else -np.inf
        self.last = max(x[stop] - radius, target) if stop < len(x) else np.inf
        self.slab = None  # freed before the next one is built
        self.slab = kernel_sums(x[lo:stop], self.columns(slice(lo, stop)), *self.options)

    def __call__(self, targets: Array) -> tuple[Array, Array]:
        parts = []
        while len(targets):
            if self.slab is None or not self.first <= targets[0] <= self.last:
                self._load(targets[0])
            assert self.slab is not None
            count = (
                len(targets) if self.last == np.inf else targets.searchsorted(self.last, "right")
            )
            parts.append(self.slab(targets[:count]))
            targets = targets[count:]
        if len(parts) == 1:
            return parts[0]
        sums, sizes = zip(*parts, strict=True)
        return np.concatenate(sums, axis=-1), np.concatenate(sizes)
