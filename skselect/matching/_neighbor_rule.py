"""Nearest-neighbour matching, as a rule."""

from dataclasses import dataclass

import numpy as np

from .._diagnostics import Diagnostic
from .._models.index_model import ScoreInfluence
from .._numerics.arrays import Array
from .._numerics.weights import Weights
from ..exceptions import UnmatchedWarning
from ..smoothing._points import SortedRows
from ._adjustment import ScoredSample
from ._influence import MatchingInfluence
from ._matching import TREATED, Matching, Overlap
from ._neighbor_variance import abadie_imbens_variance, neighbor_influence
from ._neighbors import LineNeighbors, NeighborImputer, SpaceNeighbors
from ._rules import MatchingRule

_VARIANCE_NEIGHBORS = 4  # few enough to be local, enough to steady each row's variance


@dataclass(frozen=True)
class NeighborRule(MatchingRule):
    """The mean of the nearest rows of the other group."""

    n_neighbors: int
    with_replacement: bool
    is_optimal: bool
    caliper: float | None  # in standard deviations of the score
    variance_neighbors: int | None  # a number asks for the variance of 2006 as it stands
    workers: int  # threads for a tree's queries

    @property
    def variance_name(self) -> str:
        return "robust" if self.variance_neighbors is None else "Abadie-Imbens, score known"

    def diagnostics(self, matched: Matching) -> list[Diagnostic]:
        if self.n_neighbors == 1:
            return []
        found, counts = neighbors_found(matched)
        short = counts @ (found < self.n_neighbors * (1 - 1e-9))
        if not short:
            return []
        message = (
            f"{short:,.6g} of {counts.sum():,.6g} matched rows got fewer than the "
            f"{self.n_neighbors} neighbours asked for."
        )
        if self.with_replacement:  # only the caliper or a stratum's size holds them back
            return [Diagnostic(message)]
        way_out = "Lower n_neighbors, or match with replacement."
        return [Diagnostic(f"{message} {way_out}", UnmatchedWarning)]

    def caliper_width(self, overlap: Overlap) -> float:
        return np.inf if self.caliper is None else self.caliper * overlap.line.sd(*overlap.groups)

    def imputer(self, overlap: Overlap, group: int, sources: SortedRows) -> NeighborImputer:
        shared = (
            sources,
            overlap.line,
            self.n_neighbors,
            self.with_replacement,
            self.is_optimal,
            group == TREATED,
        )
        if overlap.coordinates is None:
            return LineNeighbors(*shared, self.caliper_width(overlap))
        return SpaceNeighbors(*shared, overlap.places(group), self.workers)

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


def neighbors_found(matched: Matching) -> tuple[Array, Array]:
    """By matched point: the neighbours that each of its rows got, and the number of its rows."""
    found = np.hstack([direction.matches.n_found() for direction in matched.directions])
    counts = np.hstack([(d.matched * d.targets.counts)[d.supported] for d in matched.directions])
    return found[counts > 0], counts[counts > 0]
