"""The one-column functions that terms are made of. Each is a ramp: clip(x, low, high)."""

from dataclasses import dataclass, fields

import numpy as np
from scipy import sparse

from ..._numerics.arrays import Array

LINE, STEP, HINGE = 0, 1, 2
_N_STEPS = 64  # a jump that is placed a little off leaves large residuals
_N_HINGES = 6  # a bend that is placed a little off does not
_TAIL = 0.01  # so few rows at either end do not set the line's range
_MARGIN = 0.25  # how far a ramp goes on beyond the values seen, as a share of their range


@dataclass(frozen=True)
class Ramps:
    """Standardised ramps. All arrays are (n_ramps,).

    A line spans nearly all of a column, a hinge its part to one side of a knot, and a step the gap
    between two adjacent values.
    """

    column: Array
    kind: Array
    low: Array
    high: Array
    knot: Array  # of a step or a hinge
    center: Array
    scale: Array

    def take(self, which: Array) -> "Ramps":
        return Ramps(*(getattr(self, field.name)[which] for field in fields(self)))

    def values(self, columns: Array) -> Array:
        """(clip(x, low, high) - center) / scale, from (n_columns, n) to (n_ramps, n)."""
        values = columns[self.column]
        np.clip(values, self.low[:, None], self.high[:, None], out=values)
        values -= self.center[:, None]
        values *= 1 / self.scale[:, None]
        return values

    def name(self, ramp: int, column_names: list[str]) -> str:
        name, knot = column_names[self.column[ramp]], self.knot[ramp]
        if self.kind[ramp] == LINE:
            return name
        if self.kind[ramp] == STEP:
            return f"({name} > {knot:.6g})"
        return f"{'max' if knot == self.low[ramp] else 'min'}({name}, {knot:.6g})"


@dataclass(frozen=True)
class BinnedRamps:
    """Every candidate ramp, taken at the mean of each row's bin, so that sums over rows are quick.

    Knots lie between bins, which makes this exact for steps and close for the others.
    """

    ramps: Ramps
    table: sparse.csr_array  # (n_ramps, n_bins) each ramp's value in each bin of its column
    bins: sparse.csc_array  # (n_bins, n_rows) 1 where a row is in a bin

    @classmethod
    def learn(cls, columns: Array, weight: Array) -> "BinnedRamps":
        """``columns`` is (n_columns, n_rows), and at least one of them varies."""
        varied = np.flatnonzero(np.ptp(columns, axis=1) > 0)
        parts, tables, codes = zip(
            *(_column_ramps(j, columns[j], weight / weight.sum()) for j in varied.tolist()),
            strict=True,
        )
        offsets = np.cumsum([0, *(table.shape[1] for table in tables)])
        places = (np.array(codes).T + offsets[:-1]).ravel()
        bins = sparse.csc_array(
            (np.ones(places.size), places, np.arange(0, places.size + 1, len(varied))),
            shape=(offsets[-1], len(weight)),
        )
        ramps = Ramps(*(np.concatenate(own) for own in zip(*parts, strict=True)))
        table = sparse.block_diag([sparse.coo_array(own) for own in tables])
        return cls(ramps, sparse.csr_array(table), bins)

    def sums(self, by_row: Array) -> Array:
        """Σ ramp · by_row, from (k, n_rows) to (n_ramps, k)."""
        return self.table @ (self.bins @ by_row.T)

    def square_sums(self, by_row: Array) -> Array:
        """Σ ramp² · by_row, from (k, n_rows) to (n_ramps, k)."""
        return self.table.power(2) @ (self.bins @ by_row.T)


def _column_ramps(j: int, x: Array, share: Array) -> tuple[tuple[Array, ...], Array, Array]:
    """One column's fields of :class:`Ramps`, their values by bin, and each row's bin."""
    values, codes = np.unique(x, return_inverse=True)
    mass = np.bincount(codes, share)
    gaps, rows = _knots(values, np.cumsum(mass)[:-1])
    kind, low, high, knot = np.array(rows).T
    bin_of_value = gaps.searchsorted(np.arange(len(values)))
    bin_mass = np.bincount(bin_of_value, mass)
    bin_means = values[0] + np.bincount(bin_of_value, mass * (values - values[0])) / bin_mass
    table = np.clip((bin_means - low[:, None]) / (high - low)[:, None], 0, 1)
    mean = table @ bin_mass
    table -= mean[:, None]
    sd = np.maximum(np.sqrt(table**2 @ bin_mass), 1e-100)
    center, scale = low + mean * (high - low), sd * (high - low)
    ramps = np.full(len(low), j), kind.astype(np.intp), low, high, knot, center, scale
    return ramps, table / sd[:, None], bin_of_value[codes]


def _knots(values: Array, below: Array) -> tuple[Array, list[tuple[int, float, float, float]]]:
    """The gaps that divide the bins, and each ramp's kind, low, high and knot.

    Gap i follows ``values[i]``, and ``below[i]`` is the share of the rows before it.
    """
    if len(values) == 2:
        return np.array([0]), [(LINE, values[0], values[1], np.nan)]
    margin = _MARGIN * (values[-1] - values[0])
    least, most = values[0] - margin, values[-1] + margin
    # The line stops short of far values, such as a code for "missing". They get hinges instead.
    tails = below.searchsorted([_TAIL + 1e-9, 1 - _TAIL - 1e-9])
    first, last = values[tails.clip(1, len(values) - 2)]  # however common the code is
    reach = last - first or np.inf
    low, high = max(least, first - reach), min(most, last + reach)
    rows, fences = [(LINE, low, high, np.nan)], []
    if values[0] < low - 1e-9 * margin:
        rows.append((HINGE, least, low, low))
        fences.append(values.searchsorted(low - 1e-9 * margin) - 1)
    if values[-1] > high + 1e-9 * margin:
        rows.append((HINGE, high, most, high))
        fences.append(values.searchsorted(high + 1e-9 * margin) - 1)

    middles = (values[:-1] + values[1:]) / 2
    steps, hinges = _spaced_gaps(below, _N_STEPS), _spaced_gaps(below, _N_HINGES)
    rows += [(STEP, values[gap], values[gap + 1], middles[gap]) for gap in steps]
    for gap in hinges[(hinges > 0) & (hinges < len(below) - 1)]:
        knot = middles[gap]
        if low < knot < high:  # each hinge covers the smaller side
            ends = (knot, high) if below[gap] > 0.5 + 1e-9 else (low, knot)
            rows.append((HINGE, *ends, knot))
    return np.unique([*steps, *hinges, *fences]), rows


def _spaced_gaps(below: Array, count: int) -> Array:
    """The gaps nearest to ``count`` evenly spaced quantiles. A tie goes toward the median."""
    levels = 0.5 + ((np.arange(count) + 0.5) / count - 0.5) * (1 - 1e-7)
    return np.unique(((below[:-1] + below[1:]) / 2).searchsorted(levels))
