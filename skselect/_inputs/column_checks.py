"""Columns that make a fitted probability unreliable."""

import numpy as np

from .._diagnostics import Diagnostic
from .._numerics.arrays import Array, row_blocks, spread_rows
from .._numerics.features import Features
from .._numerics.weights import Weights
from ..exceptions import FarValueWarning, IdentificationWarning
from .encoding import Encoding

_FEW_FEATURES = 20
_SCREENED_ROWS = 256
# Gaps to the next value, in ranges of all other values. A lone far value may be a heavy tail.
_FAR_IF_REPEATED, _FAR_IF_ALONE = 3, 50
_LEAST_OTHER_VALUES = 4  # fewer have no range to speak of


def crowding_diagnostics(encoding: Encoding, weights: Weights) -> list[Diagnostic]:
    """Overfitting biases a fit by about k / n and its noise is 1 / √n, so k must stay near √n."""
    n_features, n_rows = len(encoding.names), weights.effective_size
    if n_features <= max(_FEW_FEATURES, 2 * np.sqrt(n_rows)):
        return []
    sizes = [len(levels or ()) for levels in encoding.levels]
    way_out = ". Use fewer columns."
    if 4 * max(sizes) >= n_features:
        name = encoding.column_names[np.argmax(sizes)]
        way_out = (
            f": column {name!r} alone has {max(sizes):,} levels. If it is an ID, leave it out of "
            "the features; otherwise merge its rare levels."
        )
    message = f"{n_features:,} features are too many for {n_rows:,.0f} rows, and bias the result"
    return [Diagnostic(message + way_out, IdentificationWarning)]


def far_value_diagnostics(features: Features, weights: Weights) -> list[Diagnostic]:
    """Warn of a column whose highest or lowest value stands far from all others, as 999 does."""
    ends = np.full((2, len(features)), np.nan)
    for rows in row_blocks(features.n_rows, 4096):
        block = features.read(rows, np.empty((len(features), rows.stop - rows.start)))
        ends[0] = np.fmax(ends[0], np.fmax.reduce(block, axis=1))
        ends[1] = np.fmax(ends[1], -np.fmin.reduce(block, axis=1))
    screened = features.take(spread_rows(features.n_rows, _SCREENED_ROWS))
    diagnostics = []
    for sign, end in zip((1.0, -1.0), ends, strict=True):
        # Some of the rows can only overstate the gap, so they clear nearly every column.
        suspects = np.flatnonzero(_gaps(sign * screened, end) > _FAR_IF_REPEATED)
        columns = list(features.columns()) if suspects.size else []
        for j in suspects:
            values = np.where(weights.values > 0, sign * columns[j], np.nan)
            count = weights.counts @ (values == end[j])
            least_gap = _FAR_IF_REPEATED if count > 1.5 else _FAR_IF_ALONE
            if not count or _gaps(values[None], end[j, None])[0] <= least_gap:
                continue
            others = sign * np.unique(values[values < end[j]])
            if len(others) >= _LEAST_OTHER_VALUES:
                message = (
                    f"Column {features.names[j]!r} is {sign * end[j]:g} in {count:,.6g} of the "
                    f"rows, and between {others.min():.4g} and {others.max():.4g} in all others. "
                    "If that is a code for a missing value, fill it and add a column that marks it."
                )
                diagnostics.append(Diagnostic(message, FarValueWarning))
    return diagnostics


def _gaps(values: Array, highest: Array) -> Array:
    """By column, (highest - next) / (next - lowest); 0 if the values below the highest are one."""
    is_other = (values < highest[:, None]) & np.isfinite(values)
    top = values.max(axis=1, where=is_other, initial=-np.inf)
    spread = top - values.min(axis=1, where=is_other, initial=np.inf)
    return np.divide(highest - top, spread, out=np.zeros(len(top)), where=spread > 0)
