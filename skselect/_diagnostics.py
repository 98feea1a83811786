"""What a fit has to say about itself, and the wording that several estimators share."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from ._numerics.arrays import Array
from ._numerics.weights import Weights
from .exceptions import FewClustersWarning

_FEW_CLUSTERS = 10  # with fewer, even corrected intervals cover less than 90%
_MOST_QUOTED = 10


class Diagnostic(NamedTuple):
    """A note for the summary; also a warning at fit if it has a category."""

    message: str
    category: type[Warning] | None = None


def cluster_diagnostics(weights: Weights) -> list[Diagnostic]:
    if weights.clusters is None or weights.clusters.size >= _FEW_CLUSTERS:
        return []
    message = (
        f"There are only {weights.clusters.size} clusters. With fewer than {_FEW_CLUSTERS}, "
        "standard errors are unreliable, even with the small-sample correction."
    )
    return [Diagnostic(message, FewClustersWarning)]


def quoted(names: Iterable[object]) -> str:
    """The first few names in quotes, and how many more there are."""
    texts = [repr(str(name)) for name in names]
    listed = ", ".join(texts[:_MOST_QUOTED])
    return (
        listed if len(texts) <= _MOST_QUOTED else f"{listed} and {len(texts) - _MOST_QUOTED} more"
    )


def count_text(weights: Weights, rows: Array) -> str:
    """The number of observations in the masked rows, and what weights make of it."""
    if weights.kind != "sampling":
        return f"{weights.values @ rows:,.10g}"
    own = weights.take(np.flatnonzero(rows & (weights.values > 0)))
    if own.values.size == 0:
        return "0"
    return f"{own.counts.sum():,.0f} (effectively {own.effective_size:,.0f})"


def standard_error_text(weights: Weights, independent: str) -> str:
    """How a summary names its standard errors; ``independent`` is the name without clusters."""
    text = independent
    if weights.clusters is not None:
        text = f"clustered, {weights.clusters.size:,} clusters"
    return text if weights.kind == "none" else f"{text}; {weights.kind} weights"


def whole_if_near(count: float) -> float:
    """An int, unless frequencies make the count fractional."""
    return round(count) if abs(count - round(count)) < 1e-6 else float(count)


def count_of(weights: Weights, rows: Array) -> float:
    """The number of observations in the masked rows."""
    return whole_if_near(float(weights.counts @ rows))


def count_fact(weights: Weights, rows: Array) -> float | str:
    """For a summary: a number, unless sampling weights call for more."""
    return count_text(weights, rows) if weights.kind == "sampling" else count_of(weights, rows)
