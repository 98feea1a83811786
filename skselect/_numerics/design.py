"""A well-conditioned design matrix, read in cache-sized blocks."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.linalg import lapack, solve_triangular

from .arrays import Array, row_blocks, spread_rows
from .features import Features
from .threads import map_blocks, sum_blocks

_CACHED_VALUES = 1 << 21  # a larger design is rebuilt block by block and never held whole
_BLOCK_VALUES = 160_000  # 1.3 MB, so that a block stays in cache between products
_ALIASED = 1e-7  # residual norm over the column's norm, as in R's lm
_WELL_CONDITIONED = 1e-5  # least share of a column's variance that earlier columns leave


@dataclass(frozen=True)
class Basis:
    """The map between coefficients on [1, features] and on a design's working columns.

    Working column i depends on the first i kept columns only, so leading columns of the
    design are themselves the design of the leading features.
    """

    kept: Array  # (k + 1,) False where a column is aliased
    to_raw: Array  # (k + 1, m)
    from_raw: Array  # (m, k + 1)

    def leading(self, n_raw: int) -> "Basis":
        width = int(self.kept[:n_raw].sum())
        return Basis(self.kept[:n_raw], self.to_raw[:n_raw, :width], self.from_raw[:width, :n_raw])


@dataclass(frozen=True)
class Design:
    """An intercept and centred features on some rows, without the aliased columns."""

    features: Features
    rows: Array | None  # positions in ``features``; None for all
    center: Array  # (k,)
    whitening: Array | None  # (m, k + 1), set when columns are aliased or nearly so
    basis: Basis
    cached: Array | None = None  # (m, n_rows)

    @classmethod
    def build(cls, features: Features, rows: Array | None = None) -> "Design":
        """Centre the features; factorise and whiten them only if they are ill conditioned."""
        n_rows, k = features.n_rows if rows is None else len(rows), len(features)
        is_small = n_rows * (k + 1) <= _CACHED_VALUES
        sample: slice | Array = slice(None) if rows is None else rows
        if not is_small:
            sample = spread_rows(n_rows, 2048 + 2 * k)
            sample = sample if rows is None else rows[sample]
        matrix = np.empty((k + 1, n_rows if isinstance(sample, slice) else len(sample)))
        matrix[0] = 1.0
        center = features.read(sample, matrix[1:]).mean(axis=1)
        matrix[1:] -= center[:, None]
        to_raw, from_raw = np.eye(k + 1), np.eye(k + 1)
        to_raw[0, 1:], from_raw[0, 1:] = -center, center
        basis = Basis(np.ones(k + 1, dtype=bool), to_raw, from_raw)
        design = cls(features, rows, center, None, basis, matrix if is_small else None)

        # Full rank on some rows proves full rank on all, so most designs stop here.
        rounding = 1e-14 * np.abs(from_raw[0])
        head = matrix[:, : 512 + 2 * k]
        if _is_well_conditioned(head @ head.T / head.shape[1], rounding):
            return design
        if _is_well_conditioned(design.gram() / n_rows, rounding):
            return design
        kept, factor = independent_columns(design.triangle() / np.sqrt(n_rows), rounding)
        whitening = np.zeros(factor.shape)
        whitening[:, kept] = solve_triangular(factor[:, kept], np.eye(len(factor))).T
        basis = Basis(kept, to_raw @ whitening.T, factor @ from_raw)
        cached = whitening @ matrix if is_small else None
        return cls(features, rows, center, whitening, basis, cached)

    @property
    def n_rows(self) -> int:
        return self.features.n_rows if self.rows is None else len(self.rows)

    @property
    def width(self) -> int:
        return self.basis.to_raw.shape[1]

    def source_rows(self, positions: slice | Array) -> slice | Array:
        """Translate positions in this design to rows of the caller's data."""
        return positions if self.rows is None else self.rows[positions]

    def leading(self, n_features: int) -> "Design":
        """The same rows with the first features only."""
        basis = self.basis.leading(n_features + 1)
        width = len(basis.from_raw)
        return Design(
            self.features.leading(n_features),
            self.rows,
            self.center[:n_features],
            None if self.whitening is None else self.whitening[:width, : n_features + 1],
            basis,
            None if self.cached is None else self.cached[:width],
        )

    def subset(self, positions: Array) -> "Design":
        """The same columns on fewer rows."""
        part = replace(self, rows=np.asarray(self.source_rows(positions)), cached=None)
        if self.cached is not None:
            return replace(part, cached=self.cached.take(positions, axis=1))
        if part.n_rows * part.width <= _CACHED_VALUES:
            return replace(part, cached=part.block(slice(0, part.n_rows)))
        return part

    def block(self, positions: slice, spare: int = 0) -> Array:
        """Some rows' values, (width + spare, n_block)."""
        if self.cached is not None and not spare:
            return self.cached[:, positions]
        block = np.empty((self.width + spare, positions.stop - positions.start))
        own = block[: self.width]
        if self.cached is not None:
            own[:] = self.cached[:, positions]
            return block
        raw = own if self.whitening is None else np.empty((len(self.features) + 1, own.shape[1]))
        raw[0] = 1.0
        self.features.read(self.source_rows(positions), raw[1:])
        raw[1:] -= self.center[:, None]
        if self.whitening is not None:
            np.matmul(self.whitening, raw, out=own)
        return block

    def _slices(self) -> Iterator[slice]:
        return row_blocks(self.n_rows, min(16384, max(1024, _BLOCK_VALUES // self.width)))

    def blocks(self, spare: int = 0) -> Iterator[tuple[slice, Array]]:
        """Yield positions and their values, (width + spare, n_block). Write to spare rows only."""
        return ((positions, self.block(positions, spare)) for positions in self._slices())

    def sums(self, measure: Callable[[slice, Array], Sequence[Any]], spare: int = 0) -> list[Any]:
        """Each value that ``measure`` takes of a block's positions and values, over all blocks."""
        return sum_blocks(lambda rows: measure(rows, self.block(rows, spare)), self._slices())

    def dot(self, coef: Array) -> Array:
        """Each row's coef · x, from (..., width) to (..., n_rows)."""
        parts = map_blocks(lambda rows: coef @ self.block(rows), self._slices())
        return np.concatenate(list(parts), axis=-1)

    def gram(self, weight: Array | None = None) -> Array:
        """Σ weight · x xᵀ, (width, width)."""
        if weight is None:
            return self.sums(lambda _, block: [block @ block.T])[0]
        return self.sums(lambda rows, block: [gram(block, weight[rows])])[0]

    def ridge(self, weight: Array, alpha: float | Array) -> Array:
        """P, (width, width), with bᵀ P b = Σ alpha · (a feature's coefficient · its sd)²."""
        moments = self.gram(weight) / weight.sum()
        spread = moments[1:, 1:] - np.outer(moments[0, 1:], moments[0, 1:]) / moments[0, 0]
        to_raw, from_raw = self.basis.to_raw[1:], self.basis.from_raw[1:, 1:]
        variance = np.abs((spread @ from_raw * from_raw).sum(axis=0))
        return to_raw.T * (alpha * variance) @ to_raw

    def triangle(self) -> Array:
        """R of the QR factorisation, which resolves twice the digits that the Gram matrix does."""
        factor: Any = np.zeros((self.width, self.width))
        for _, block in self.blocks():
            factor = np.linalg.qr(np.hstack([factor.T, block]).T, mode="r")
        return factor


def gram(block: Array, weight: Array) -> Array:
    """Σ weight · b bᵀ for weights ≥ 0, in the symmetric form that BLAS does in half the time."""
    k = len(block)
    # BLAS takes columns in fours, and three left over cost it more than a fourth does.
    scaled = np.empty((k + (k % 4 == 3), len(weight)))
    np.multiply(block, np.sqrt(weight), out=scaled[:k])
    scaled[k:] = 0.0
    return np.dot(scaled, scaled.T)[:k, :k]  # unlike @, dot always lets other threads run


def _is_well_conditioned(moments: Array, rounding: Array) -> bool:
    factor, failed = lapack.dpotrf(moments)
    floor = np.maximum(_WELL_CONDITIONED * moments.diagonal(), rounding**2)
    return not failed and bool((factor.diagonal() ** 2 > floor).all())


def independent_columns(columns: Array, floor: Array) -> tuple[Array, Array]:
    """Keep each column that earlier ones do not span, to within ``floor``.

    Returns the mask and all columns' coordinates, (n_kept, k), in an orthonormal basis that is
    built in column order.
    """
    axes = np.empty((columns.shape[1], columns.shape[0]))
    kept = np.zeros(columns.shape[1], dtype=bool)
    rank = 0
    for j, column in enumerate(columns.T):
        residual = column
        for _ in range(2):  # a second pass restores the orthogonality that rounding loses
            residual = residual - (axes[:rank] @ residual) @ axes[:rank]
        norm = np.linalg.norm(residual)
        if norm > max(_ALIASED * np.linalg.norm(column), floor[j]):
            axes[rank], kept[j] = residual / norm, True
            rank += 1
    return kept, axes[:rank] @ columns
