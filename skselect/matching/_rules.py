"""How a matcher imputes outcomes along the score, and what that implies for its variance."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from .._models.index_model import ScoreInfluence
from .._numerics.arrays import Array
from .._numerics.variance import variances
from .._numerics.weights import Weights
from ..smoothing._bandwidth import Mapper
from ..smoothing._points import SortedRows
from ..smoothing._smoother import Smoother, SmoothingOptions
from ._bandwidth import matching_bandwidth
from ._imputers import Imputer, KernelImputer, NeighborImputer
from ._influence import MatchingInfluence, effect_influence
from ._matching import TREATED, Matching, Overlap, ScoredSample
from ._neighbor_variance import abadie_imbens_variance, neighbor_influence
from ._rare_events import unseen_event_variance

BandwidthRule = str | float | Array  # a rule's name, a bandwidth, or candidates

_VARIANCE_NEIGHBORS = 4  # few enough to be local, enough to steady each row's variance


class MatchingRule(ABC):
    """The options that set one matcher apart from another."""

    @property
    def reach(self) -> float:
        """How far along the score a window that the user set can look."""
        return 0.0

    @property
    def variance_name(self) -> str:
        return "robust"

    @abstractmethod
    def imputer(self, overlap: Overlap, group: int, sources: SortedRows) -> Imputer:
        """What imputes ``group``'s outcomes from its rows, ``sources``."""

    def settled(self, matched: Matching) -> "MatchingRule":
        """The rule with whatever it tuned held at the values in ``matched``."""
        return self

    @abstractmethod
    def influence(
        self, matched: Matching, source_weights: list[Array], weights: Weights
    ) -> MatchingInfluence:
        """Each row's influence on the effect."""

    def variance(
        self,
        matched: Matching,
        sample: ScoredSample,
        source_weights: list[Array],
        row_weights: Array,
        through_score: ScoreInfluence | None,
    ) -> Array:
        """The effect's variance, (n_outcomes,)."""
        weights = sample.weights
        influence = self.influence(matched, source_weights, weights).total(through_score)
        unseen = [unseen_event_variance(y, sample.treated, row_weights, weights) for y in sample.y]
        return variances(influence, weights) + unseen


@dataclass(frozen=True)
class KernelRule(MatchingRule):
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


@dataclass(frozen=True)
class NeighborRule(MatchingRule):
    n_neighbors: int
    with_replacement: bool
    caliper: float | None  # in standard deviations of the score
    variance_neighbors: int | None  # a number asks for the variance of 2006 as it stands

    @property
    def variance_name(self) -> str:
        return "robust" if self.variance_neighbors is None else "Abadie-Imbens, score known"

    def caliper_width(self, overlap: Overlap) -> float:
        return np.inf if self.caliper is None else self.caliper * overlap.line.sd(*overlap.groups)

    def imputer(self, overlap: Overlap, group: int, sources: SortedRows) -> NeighborImputer:
        return NeighborImputer(
            sources,
            overlap.line,
            self.n_neighbors,
            self.caliper_width(overlap),
            self.with_replacement,
            from_below=group == TREATED,
        )

    def influence(
        self, matched: Matching, source_weights: list[Array], weights: Weights
    ) -> MatchingInfluence:
        size = _VARIANCE_NEIGHBORS if self.variance_neighbors is None else self.variance_neighbors
        return neighbor_influence(matched, source_weights, weights, size)

    def variance(
        self,
        matched: Matching,
        sample: ScoredSample,
        source_weights: list[Array],
        row_weights: Array,
        through_score: ScoreInfluence | None,
    ) -> Array:
        if self.variance_neighbors is not None:
            return abadie_imbens_variance(matched, source_weights, self.variance_neighbors)
        return super().variance(matched, sample, source_weights, row_weights, through_score)
