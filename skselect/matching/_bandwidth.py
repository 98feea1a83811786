"""A bandwidth that serves the average effect, not the curve."""

import numpy as np

from .._numerics.arrays import Array
from ..smoothing._bandwidth import BandwidthSearch, Mapper, cross_validate
from ..smoothing._plugin import plugin_bandwidth
from ..smoothing._points import SortedRows
from ..smoothing._smoother import SmoothingOptions
from ._matching import Overlap

_FEW_SCORES, _FILLED_CELL = 20, 10  # cells that hold this many rows each need no smoothing
# From the curve's best rate, n^(-1/5), to about n^(-1/3), where bias is below the effect's noise.
_NARROWING = -0.125


def matching_bandwidth(
    overlap: Overlap,
    group: int,
    sources: SortedRows,
    smoothing: SmoothingOptions,
    rule: str | Array,
    mapper: Mapper,
) -> tuple[float, BandwidthSearch | None]:
    """The bandwidth for smoothing ``group``'s outcomes, and the search behind it."""
    if not isinstance(rule, str):
        search = cross_validate(sources, smoothing, rule, mapper=mapper)
        return search.best, search
    if rule == "plugin":
        return plugin_bandwidth(sources, smoothing.kernel), None
    line, targets = overlap.line, overlap.groups[1 - group]
    spread = line.sd(sources, targets) or 1e-3
    search = cross_validate(sources, smoothing, spread=spread, widest=3 * spread, mapper=mapper)

    is_filled = sources.counts.min() >= _FILLED_CELL
    if len(sources.x) <= 3 or (
        is_filled and len(np.unique(line.scores(sources.x).round(9))) <= _FEW_SCORES
    ):
        # A few well-filled cells need no smoothing, which could only bias their means.
        gap = np.diff(sources.x).min(initial=spread)
        return float(gap / 2 / min(smoothing.kernel.reach, 10)), search
    # Averaging cancels the curve's noise but not its bias, which at the curve's best bandwidth
    # shrinks more slowly than the effect's standard error. benchmarks/matching_study.py tests this.
    n = min(sources.weights.effective_size, float(targets.points.sizes @ overlap.inside[1 - group]))
    return float(search.best * n**_NARROWING), search
