"""Columns that make a fitted probability unreliable."""

import numpy as np

from .encoding import Encoding

_FEW_FEATURES = 20


def crowding_message(encoding: Encoding, n_rows: float) -> str | None:
    """Overfitting biases a fit by about k / n and its noise is 1 / √n, so k must stay near √n."""
    n_features = len(encoding.names)
    if n_features <= max(_FEW_FEATURES, 2 * np.sqrt(n_rows)):
        return None
    sizes = [len(levels or ()) for levels in encoding.levels]
    message = f"{n_features:,} features are too many for {n_rows:,.0f} rows, and bias the result"
    if 4 * max(sizes) < n_features:
        return f"{message}. Use fewer columns."
    name = encoding.column_names[int(np.argmax(sizes))]
    return (
        f"{message}: column {name!r} alone has {max(sizes):,} levels. If it is an ID, leave it "
        "out of the features; otherwise merge its rare levels."
    )
