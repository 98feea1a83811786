"""Numeric columns that stay where the caller keeps them."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from .arrays import Array, row_blocks
from .threads import each_block


@dataclass(frozen=True)
class Features:
    """Columns side by side, held as 2-D views of any numeric dtype and read in blocks."""

    pieces: tuple[Array, ...]  # each (n_rows, any)
    names: tuple[str, ...]
    n_rows: int

    def __len__(self) -> int:
        return len(self.names)

    def __add__(self, other: "Features") -> "Features":
        return Features(self.pieces + other.pieces, self.names + other.names, self.n_rows)

    @classmethod
    def single(cls, values: Array, name: str) -> "Features":
        return cls((values[:, None],), (name,), len(values))

    @classmethod
    def unnamed(cls, columns: Array) -> "Features":
        """From (n_columns, n_rows)."""
        return cls((columns.T,), ("",) * len(columns), columns.shape[1])

    def _placed(self) -> Iterator[tuple[Array, slice]]:
        start = 0
        for piece in self.pieces:
            yield piece, slice(start, start + piece.shape[1])
            start += piece.shape[1]

    def leading(self, count: int) -> "Features":
        pieces = [p[:, : count - place.start] for p, place in self._placed() if place.start < count]
        return Features(tuple(pieces), self.names[:count], self.n_rows)

    def read(self, rows: slice | Array, out: Array) -> Array:
        """Copy rows into ``out``, of shape (n_columns, n_rows_read)."""
        for piece, place in self._placed():
            if isinstance(rows, slice):
                out[place] = piece[rows].T
            elif piece.flags.f_contiguous:
                out[place] = piece.T.take(rows, axis=1)
            elif piece.flags.c_contiguous:
                out[place] = piece.take(rows, axis=0).T
            else:
                out[place] = piece[rows].T
        return out

    def take(self, rows: Array) -> Array:
        """A float64 copy of some rows, (n_columns, len(rows))."""
        return self.read(rows, np.empty((len(self), len(rows))))

    def columns(self) -> Iterator[Array]:
        return (column for piece in self.pieces for column in piece.T)

    def dummies(self) -> Array:
        """Which columns hold only 0 and 1, or are missing."""

        def is_dummy(values: Array) -> Array:
            return ((values == 0) | (values == 1) | np.isnan(values)).all(axis=-1)

        flags = is_dummy(self.take(np.arange(min(32, self.n_rows))))  # rules most columns out
        columns = list(self.columns()) if flags.any() else []
        for j in np.flatnonzero(flags):
            flags[j] = is_dummy(columns[j])
        return flags

    def to_array(self) -> Array:
        """A float64 copy, (n_rows, n_columns)."""
        if not self.pieces:
            return np.empty((self.n_rows, 0))
        if all(piece.flags.f_contiguous for piece in self.pieces):
            return np.concatenate([piece.T for piece in self.pieces], dtype=float).T
        return np.concatenate(self.pieces, axis=1, dtype=float)

    def dot(self, coef: Array, intercept: float = 0.0) -> Array:
        total = np.empty(self.n_rows)

        def fill(rows: slice) -> None:
            total[rows] = intercept
            for piece, place in self._placed():
                if piece.shape[1] == 1:
                    total[rows] += piece[rows, 0] * coef[place]
                else:
                    total[rows] += piece[rows] @ coef[place]

        each_block(fill, row_blocks(self.n_rows))
        return total

    def ordered_dot(self, coef: Array, intercept: float = 0.0) -> Array:
        """``dot`` summed column by column: BLAS may round two identical rows differently."""
        total = np.full(self.n_rows, intercept, dtype=float)
        terms = list(zip(self.columns(), coef, strict=True))
        for rows in row_blocks(self.n_rows, 8192):
            block = total[rows]
            for column, factor in terms:
                block += np.multiply(column[rows], factor, dtype=float)
        return total

    def weighted_sums(self, weight: Array) -> Array:
        """``weight @ columns``, for a weight of shape (..., n_rows)."""
        total = np.zeros((*weight.shape[:-1], len(self)))
        for rows in row_blocks(self.n_rows):
            for piece, place in self._placed():
                total[..., place] += weight[..., rows] @ piece[rows]
        return total
