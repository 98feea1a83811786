"""Lee's bounds within one cell, and across cells."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._numerics.arrays import Array

_ENDS = np.array([-1.0, 1.0])  # the lower bound's and the upper's direction


@dataclass(frozen=True)
class Arm:
    """One arm of one cell."""

    rows: Array
    y: Array  # NaN where it is not seen
    weight: Array
    counts: Array

    @cached_property
    def seen(self) -> Array:
        return ~np.isnan(self.y)

    @cached_property
    def seen_weight(self) -> float:
        return float(self.weight @ self.seen)

    @cached_property
    def rate(self) -> float:
        return self.seen_weight / float(self.weight.sum())

    def log_rate_influence(self) -> Array:
        return (self.seen - self.rate) / self.seen_weight

    def log_rate_variance(self) -> float:
        """For independent rows."""
        return float(self.weight**2 / self.counts @ self.log_rate_influence() ** 2)

    def mean(self) -> tuple[float, Array]:
        """Of the seen rows, and each row's influence on it."""
        mean = float(self.weight @ np.nan_to_num(self.y)) / self.seen_weight
        size = self.counts @ self.seen
        scale = np.sqrt(size / max(size - 1, 1)) / self.seen_weight
        return mean, scale * np.nan_to_num(self.y - mean)

    def highest_mean(self, sign: float, kept: float) -> tuple[float, Array, float]:
        """The mean of sign · y over its highest share ``kept``, each row's influence on it, and its
        slope in log(kept).

        With c the value at the cut, it is c + E[max(sign · y - c, 0)] / kept. So the row at the
        cut counts in part, and ties do not matter.
        """
        values, weight = sign * self.y[self.seen], self.weight[self.seen]
        order, mass = np.argsort(-values), kept * self.seen_weight
        cut = values[order[np.cumsum(weight[order]).searchsorted(mass * (1 - 1e-12))]]
        excess = np.fmax(sign * self.y - cut, 0.0)
        gain = float(self.weight @ excess) / mass
        return cut + gain, (excess - kept * gain * self.seen) / mass, -gain


def _slope_if_reversed(more: Arm, less: Arm, sign: float, bound: float) -> float:
    """How fast ``bound``, on sign · (mean of more - mean of less), rises if chance hid that
    ``less`` is the arm to trim.

    The bound has a kink where the rates are equal, which its derivative cannot see. So this is a
    secant, over two standard errors of the rates' log ratio.
    """
    step = 2 * np.sqrt(more.log_rate_variance() + less.log_rate_variance())
    kept = more.rate / less.rate * np.exp(-step)
    if kept >= 1:
        return 0.0
    return max(sign * more.mean()[0] + less.highest_mean(-sign, kept)[0] - bound, 0.0) / step


def cell_bounds(control: Arm, treated: Arm, influence: Array) -> Array:
    """The lower and upper bound. Each row's influence on them is written to ``influence``.

    The arm that is seen more often is trimmed to the other's rate.
    """
    more, less, sign = (
        (treated, control, 1) if treated.rate >= control.rate else (control, treated, -1)
    )
    (mean, on_mean), bounds = less.mean(), np.empty(2)
    for i, end in enumerate(_ENDS):
        highest, on_highest, slope = more.highest_mean(sign * end, less.rate / more.rate)
        bounds[i] = end * highest - sign * mean
        slope = max(slope, _slope_if_reversed(more, less, sign * end, end * bounds[i]), key=abs)
        influence[i, more.rows] = end * (on_highest - slope * more.log_rate_influence())
        influence[i, less.rows] = end * slope * less.log_rate_influence() - sign * on_mean
    return bounds


def combined_bounds(cells: list[tuple[Arm, Arm]], base: int, n_rows: int) -> tuple[Array, Array]:
    """The cells' mean bounds, and their influences.

    A cell counts by the rows of arm ``base`` that would be seen in either arm.
    """
    influence = np.zeros((2, n_rows))
    rarer = [min(cell, key=lambda arm: arm.rate) for cell in cells]
    sizes = np.array(
        [cell[base].weight.sum() * arm.rate for cell, arm in zip(cells, rarer, strict=True)]
    )
    each = np.array([cell_bounds(*cell, influence) for cell in cells])
    bounds = sizes @ each / sizes.sum()
    for cell, less, size, own in zip(cells, rarer, sizes, each, strict=True):
        gap = (own - bounds)[:, None]
        influence[:, less.rows] += gap * less.log_rate_influence()
        for arm in cell:
            influence[:, arm.rows] *= size
        influence[:, cell[base].rows] += gap * less.rate
    return bounds, influence / sizes.sum()
