"""Columns that make a fitted probability unreliable."""

import numpy as np

from .._diagnostics import Diagnostic
from .._numerics.weights import Weights
from ..exceptions import IdentificationWarning
from .encoding import Encoding

_FEW_FEATURES = 20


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
