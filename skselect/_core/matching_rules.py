"""How a matcher imputes outcomes along the score, and what that implies for its variance."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from .arrays import Array
from .bandwidth import Mapper
from .imputers import Imputer, KernelImputer, NeighbourImputer
from .matching import TREATED, Layout, Matched, Sample
from .matching_bandwidth import matching_bandwidth
from .matching_variance import MatchingInfluence, effect_influence
from .neighbour_variance import abadie_imbens_variance, neighbour_influence
from .points import SortedRows
from .propensity import ScoreInfluence
from .rare_events import unseen_event_variance
from .smoother import Method, Smoother
from .variance import variances
from .weights import Weights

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
    def imputer(self, layout: Layout, group: int, sources: SortedRows) -> Imputer:
        """What imputes ``group``'s outcomes from its rows, ``sources``."""

    def settled(self, matched: Matched) -> "MatchingRule":
        """The rule with whatever it tuned held at the values in ``matched``."""
        return self

    @abstractmethod
    def influence(
        self, matched: Matched, source_weights: list[Array], weights: Weights
    ) -> MatchingInfluence:
        """Each row's influence on the effect."""

    def variance(
        self,
        matched: Matched,
        sample: Sample,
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
    method: Method
    bandwidths: Mapping[int, BandwidthRule]  # by source group
    mapper: Mapper

    @property
    def reach(self) -> float:
        fixed = [np.max(rule) for rule in self.bandwidths.values() if not isinstance(rule, str)]
        return float(max(fixed, default=0.0)) * self.method.kernel.reach

    def imputer(self, layout: Layout, group: int, sources: SortedRows) -> KernelImputer:
        method = self.method.within(layout.line.max_gap)
        rule, search = self.bandwidths[group], None
        if not isinstance(rule, float):
            rule, search = matching_bandwidth(layout, group, sources, method, rule, self.mapper)
        return KernelImputer(sources, Smoother(sources.points, method, rule), search)

    def settled(self, matched: Matched) -> "KernelRule":
        chosen = {g: kernel_imputer(matched, g).smoother.bandwidth for g in matched.donors}
        return replace(self, bandwidths=chosen)

    def influence(
        self, matched: Matched, source_weights: list[Array], weights: Weights
    ) -> MatchingInfluence:
        curves = [
            (direction.imputed, kernel_imputer(matched, 1 - direction.group).residuals())
            for direction in matched.directions
        ]
        return effect_influence(matched, source_weights, curves, len(weights.values))


def kernel_imputer(matched: Matched, group: int) -> KernelImputer:
    """The smoother of ``group``'s outcomes, in a match made by a :class:`KernelRule`."""
    imputer = matched.donors[group].imputer
    assert isinstance(imputer, KernelImputer)
    return imputer


@dataclass(frozen=True)
class NeighbourRule(MatchingRule):
    n_neighbors: int
    with_replacement: bool
    caliper: float | None  # in standard deviations of the score
    variance_neighbors: int | None  # a number asks for the variance of 2006 as it stands

    @property
    def variance_name(self) -> str:
        return "robust" if self.variance_neighbors is None else "Abadie-Imbens, score known"

    def caliper_width(self, layout: Layout) -> float:
        return np.inf if self.caliper is None else self.caliper * layout.line.sd(*layout.groups)

    def imputer(self, layout: Layout, group: int, sources: SortedRows) -> NeighbourImputer:
        return NeighbourImputer(
            sources,
            layout.line,
            self.n_neighbors,
            self.caliper_width(layout),
            self.with_replacement,
            from_below=group == TREATED,
        )

    def influence(
        self, matched: Matched, source_weights: list[Array], weights: Weights
    ) -> MatchingInfluence:
        size = _VARIANCE_NEIGHBORS if self.variance_neighbors is None else self.variance_neighbors
        return neighbour_influence(matched, source_weights, weights, size)

    def variance(
        self,
        matched: Matched,
        sample: Sample,
        source_weights: list[Array],
        row_weights: Array,
        through_score: ScoreInfluence | None,
    ) -> Array:
        if self.variance_neighbors is not None:
            return abadie_imbens_variance(matched, source_weights, self.variance_neighbors)
        return super().variance(matched, sample, source_weights, row_weights, through_score)
