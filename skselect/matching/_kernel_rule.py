"""Local linear matching, as a rule."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from .._numerics.arrays import Array
from .._numerics.weights import Weights
from ..smoothing._bandwidth import BandwidthRule, Mapper
from ..smoothing._points import SortedRows
from ..smoothing._smoother import Smoother, SmoothingOptions
from ._bandwidth import matching_bandwidth
from ._imputers import KernelImputer
from ._influence import MatchingInfluence, effect_influence
from ._matching import Matching, Overlap
from ._rules import MatchingRule


@dataclass(frozen=True)
class KernelRule(MatchingRule):
    """A local linear fit to the other group."""

    smoothing: SmoothingOptions
    bandwidths: Mapping[int, BandwidthRule]  # by source group
    mapper: Mapper

    @property
    def reach(self) -> float:
        fixed = [np.max(rule) for rule in self.bandwidths.values() if not isinstance(rule, str)]
        return float(max(fixed, default=0.0)) * self.smoothing.kernel.reach

    def imputer(self, overlap: Overlap, group: int, sources: SortedRows) -> KernelImputer:
        smoothing = self.smoothing.within(overlap.line.max_gap)
        rule, search = self.bandwidths[group], None
        if not isinstance(rule, float):
            rule, search = matching_bandwidth(overlap, group, sources, smoothing, rule, self.mapper)
        return KernelImputer(sources, Smoother(sources.points, smoothing, rule), search)

    def settled(self, matched: Matching) -> "KernelRule":
        chosen = {g: kernel_imputer(matched, g).smoother.bandwidth for g in matched.donors}
        return replace(self, bandwidths=chosen)

    def influence(
        self, matched: Matching, source_weights: list[Array], weights: Weights
    ) -> MatchingInfluence:
        curves = [
            (direction.imputed, kernel_imputer(matched, 1 - direction.group).residuals())
            for direction in matched.directions
        ]
        return effect_influence(matched, source_weights, curves, len(weights.values))


def kernel_imputer(matched: Matching, group: int) -> KernelImputer:
    """The smoother of ``group``'s outcomes, in a match made by a :class:`KernelRule`."""
    imputer = matched.donors[group].imputer
    assert isinstance(imputer, KernelImputer)
    return imputer
