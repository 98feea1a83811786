"""The variance that a sample with few events fails to show."""

import numpy as np

from .._numerics.arrays import Array, spread_rows
from .._numerics.weights import Weights

_PROBED_ROWS = 1000


def unseen_event_variance(y: Array, treated: Array, matching: Array, weights: Weights) -> float:
    """What to add to the variance of a difference of two groups' means, weighted by ``matching``.

    If most rows share one outcome, the others are events, and a group that happens to have none
    looks free of noise. So each group gets one more event of the usual size d, which adds
    d² · (1 - 2p)² / n² to the variance of its mean; p is the share of events and n the
    group's effective size. For a 0/1 outcome this is Agresti and Caffo's variance to first order.
    Other outcomes get nothing.
    """
    probed = spread_rows(len(y), _PROBED_ROWS)
    values, codes = np.unique(y[probed], return_inverse=True)
    gaps = y - values[np.bincount(codes, weights.values[probed]).argmax()]
    events = weights.values @ (gaps != 0)
    share = events / weights.values.sum()
    if not 0 < share < 0.5:
        return 0.0
    squares = np.divide(matching**2, weights.counts, out=np.zeros(len(y)), where=matching != 0)
    inverse_sizes = np.array(
        [squares @ rows / (matching @ rows) ** 2 for rows in (treated, ~treated)]
    )
    event_square = weights.values @ gaps**2 / events
    return float(event_square * (1 - 2 * share) ** 2 * inverse_sizes @ inverse_sizes)
