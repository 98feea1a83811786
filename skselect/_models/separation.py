"""Finding the rows and columns for which a binary likelihood has no finite maximum."""

import numpy as np
from scipy.linalg import solve_triangular

from .._numerics.arrays import Array
from .._numerics.design import Design, independent_columns
from ..exceptions import SeparationError


def _null_space(design: Design, free: Array, size: Array) -> tuple[Array, Array]:
    """Which free columns are independent on these rows, and a basis of the combinations that
    vanish there, (width, n_dependent)."""
    triangle = design.triangle()[:, free] / np.sqrt(design.n_rows)
    kept, factor = independent_columns(triangle, 1e-9 * size[free])
    null = np.zeros((len(kept), (~kept).sum()))
    null[~kept] = np.eye(null.shape[1])
    null[kept] = -solve_triangular(factor[:, kept], factor[:, ~kept])
    independent, basis = free.copy(), np.zeros((len(free), null.shape[1]))
    independent[free], basis[free] = kept, null
    return independent, basis


def separating_direction(
    design: Design, sign: Array, unsure: Array, step: Array, free: Array
) -> tuple[Array, Array, Array] | None:
    """A direction that raises some rows' likelihood and lowers none, if the fit is heading for one.

    Such a direction leaves alone the ``unsure`` rows, which are still predicted with error, and
    Newton's ``step`` points along it. Returns the direction, each row's signed index along it
    (0, or at least 1), and the columns that the other rows still identify.
    """
    if len(unsure) in (0, design.n_rows):
        return None
    size = np.sqrt(design.gram().diagonal() / design.n_rows)
    independent, null = _null_space(design.subset(unsure), free, size)
    if null.size == 0:
        return None
    direction = null @ step[free & ~independent]
    rate = sign * design.dot(direction)
    rounding = 1e-8 * np.abs(rate).max()
    if rate.min() < -rounding or rounding == 0:
        return None
    separated = rate > rounding
    if not separated.all():
        independent, _ = _null_space(design.subset(np.flatnonzero(~separated)), free, size)
    least = rate[separated].min()
    return direction / least, np.where(separated, rate / least, 0.0), independent


def _contributions(design: Design, direction: Array) -> Array:
    rows = design.source_rows(slice(None))
    spread = [np.ptp(column[rows].astype(float)) for column in design.features.columns()]
    return np.abs(design.basis.to_raw @ direction) * np.array([1.0, *spread])


def diverging_columns(design: Design, direction: Array) -> Array:
    """Mask over [1, features] of the columns that a direction moves."""
    contribution = _contributions(design, direction)
    return contribution > 1e-7 * contribution[1:].max()


def complete_separation_error(design: Design, sign: Array, direction: Array) -> SeparationError:
    rows, names = design.source_rows(slice(None)), design.features.names
    for name, column in zip(names, design.features.columns(), strict=True):
        ones, zeros = column[rows][sign > 0], column[rows][sign < 0]
        if ones.size and zeros.size and (ones.min() > zeros.max() or ones.max() < zeros.min()):
            return SeparationError(f"Column {name!r} separates the two groups completely.")
    largest = np.argsort(-_contributions(design, direction)[1:])[:5]
    listed = ", ".join(repr(names[j]) for j in largest)
    return SeparationError(
        f"A combination of columns, chiefly {listed}, separates the two groups completely "
        f"({design.n_rows} rows, {len(names)} columns)."
    )
