"""Ridge regression on very many columns, by conjugate gradients that stop early.

Each half of the rows is predicted from the other, which also shows when to stop. So it takes a few
passes over the nonzero values, and needs no tuning.

Shrinkage leaves part of each column's effect in the residuals. If that happens to both an outcome
and its instrument, the two seem related. The instrument is then purged of the columns, unshrunk.
"""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from ..._numerics.arrays import Array
from ..._numerics.features import Features
from .terms import Filling

# A level with this many observations is shrunk by half: in a prediction, and in a purge.
_PRIOR_ROWS, _PURGE_PRIOR_ROWS = 3.0, 0.05
_MOST_STEPS = 30
_CONVERGED = 1e-6  # the squared gradient, over its first value
_RELATED = 2.0  # the t statistic from which an instrument is purged
_LEAST_GAIN = 1e-3  # in held-out R², for a further step


@dataclass(frozen=True)
class WideColumns:
    """Some rows' dense columns, (k, n), followed by their sparse ones, (n, p)."""

    dense: Array
    indicators: sparse.csr_array

    @property
    def width(self) -> int:
        return len(self.dense) + self.indicators.shape[1]

    def dot(self, coef: Array) -> Array:
        k = len(self.dense)
        return coef[:k] @ self.dense + self.indicators @ coef[k:]

    def sums(self, by_row: Array) -> Array:
        return np.append(self.dense @ by_row, self.indicators.T @ by_row)

    def spread(self, weight: Array) -> tuple[Array, Array]:
        """Each column's Σ weight · (x - mean)², and the weight of the rows where it is stored."""
        matrix, total = self.indicators, weight.sum()

        def stored(values: Array) -> Array:
            return (
                sparse.csr_array((values, matrix.indices, matrix.indptr), matrix.shape).T @ weight
            )

        squares = np.append(self.dense**2 @ weight, stored(matrix.data**2))
        variation = squares - self.sums(weight) ** 2 / total
        count = np.append(np.full(len(self.dense), total), stored(np.ones(matrix.nnz)))
        return np.where(variation > 1e-10 * squares, variation, 0.0), count


@dataclass(frozen=True)
class WideReader:
    """Fills and centres the dense columns. A missing value among the sparse ones counts as 0."""

    filling: Filling

    def __call__(
        self, dense: Features, indicators: sparse.csr_array | None, rows: Array
    ) -> WideColumns:
        values = self.filling(dense.take(rows))
        values[: len(dense)] -= self.filling.means[:, None]
        if indicators is None:
            return WideColumns(values, sparse.csr_array((len(rows), 0)))
        matrix = indicators[rows].astype(float, copy=False)
        matrix.data[~np.isfinite(matrix.data)] = 0.0
        return WideColumns(values, matrix)


@dataclass(frozen=True)
class WideFit:
    """The mean of the two halves' fits."""

    reader: WideReader
    coef: Array  # (n_targets, k + p + 1), with the intercept last

    def predict(self, dense: Features, indicators: sparse.csr_array | None) -> Array:
        columns = self.reader(dense, indicators, np.arange(dense.n_rows))
        return np.array([columns.dot(own[:-1]) + own[-1] for own in self.coef])


@dataclass(frozen=True)
class Half:
    """The rows that one of the two fits learns from."""

    rows: Array
    columns: WideColumns
    weight: Array  # in observations

    @cached_property
    def _spread(self) -> tuple[Array, Array]:
        return self.columns.spread(self.weight)

    def path(self, y: Array, prior_rows: float) -> Iterator[tuple[Array, float]]:
        """The slopes and the intercept after each step toward the ridge solution for ``y``."""
        (variation, count), share = self._spread, self.weight / self.weight.sum()
        penalty = prior_rows * variation / np.maximum(count, 1e-300)
        preconditioner = 1 / np.where(variation, variation + penalty, np.inf)
        intercept = float(share @ y[self.rows])
        residual, coef = y[self.rows] - intercept, np.zeros(len(penalty))
        direction, previous, first = coef, np.inf, 0.0
        for _ in range(_MOST_STEPS):
            gradient = self.columns.sums(self.weight * residual) - penalty * coef
            size = float(gradient @ (preconditioner * gradient))
            first = first or size
            if size <= _CONVERGED * first:
                return
            direction = preconditioner * gradient + size / previous * direction
            change = self.columns.dot(direction)
            shift = float(share @ change)
            change -= shift
            step = size / (self.weight @ change**2 + penalty @ direction**2)
            coef, intercept, previous = coef + step * direction, intercept - step * shift, size
            residual -= step * change
            yield coef, intercept

    def residual(self, y: Array) -> Array:
        """On these rows, of a fit to them that is hardly shrunk."""
        last = deque(self.path(y, _PURGE_PRIOR_ROWS), maxlen=1)
        return y[self.rows] - sum(self.columns.dot(coef) + intercept for coef, intercept in last)


@dataclass(frozen=True)
class WideRegression:
    """The training rows, in two halves."""

    reader: WideReader
    halves: tuple[Half, ...]
    weight: Array  # (n_rows,) in observations; 0 outside the halves

    def fit(self, targets: Array) -> tuple[WideFit, Array]:
        """The fit to centred ``targets``, (n_targets, n_rows), and its held-out predictions."""
        coef, held_out = zip(*map(self._stopped_early, targets), strict=True)
        return WideFit(self.reader, np.array(coef)), np.array(held_out)

    def _stopped_early(self, y: Array) -> tuple[Array, Array]:
        """The last step that raised the held-out R², scaled by its held-out slope."""
        coef, held_out = np.zeros(self.halves[0].columns.width + 1), np.zeros(len(y))
        explained, least_gain = 0.0, _LEAST_GAIN * (self.weight @ y**2)
        for fits in zip(*(half.path(y, _PRIOR_ROWS) for half in self.halves), strict=False):
            trial = np.zeros(len(y))
            for (slopes, intercept), other in zip(fits, self.halves[::-1], strict=True):
                trial[other.rows] = other.columns.dot(slopes) + intercept
            product = max(float(self.weight @ (trial * y)), 0.0)
            scale = product / float(self.weight @ trial**2 or 1.0)
            if scale * product <= explained + least_gain:
                break
            coef = scale * np.mean([np.append(*fit) for fit in fits], axis=0)
            held_out, explained = scale * trial, scale * product
        return coef, held_out

    def purged(self, predicted: Array, instruments: Array) -> Array:
        """``instruments``, (k, n_rows), less their fit within each half, if the first goes with
        the outcome's held-out ``predicted`` part. Otherwise a purge would only cost precision."""
        products = instruments[0] * predicted
        if (self.weight @ products) ** 2 <= _RELATED**2 * (self.weight @ products**2):
            return instruments
        purged = np.zeros(instruments.shape)
        for half in self.halves:
            purged[:, half.rows] = [half.residual(own) for own in instruments]
        return purged
