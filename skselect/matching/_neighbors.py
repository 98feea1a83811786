"""Imputing an outcome from the nearest rows: along the score, or in the space of the features."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np

from .._numerics.arrays import Array, expand_ranges, range_sums
from ..smoothing._points import SortedRows
from ._greedy import Pairs, in_rounds, serve_in_space, serve_on_line
from ._kd_index import KDIndex, Places
from ._matches import Matches, PairMatches, RangeMatches
from ._neighbor_search import nearest_ranges
from ._optimal import MAX_CANDIDATES, assign, assign_on_line, assign_within_reach
from ._score_line import ScoreLine


@dataclass(frozen=True)
class NeighborImputer(ABC):
    """The weighted mean of the nearest sources. A subclass says what places and distances are."""

    sources: SortedRows
    line: ScoreLine
    n_neighbors: int
    with_replacement: bool
    is_optimal: bool
    from_below: bool  # if it is greedy: serve the lowest scores first

    @abstractmethod
    def _nearest(self, places: Any, size: int, has_caliper: bool) -> Matches:
        """With replacement: the ``size`` nearest observations, and all that tie with the last."""

    @abstractmethod
    def _serve(self, places: Any, supply: Array, demand: Array) -> Array:
        """One greedy round, as (target, source, amount) rows. It uses up ``supply``."""

    @abstractmethod
    def _assign(self, places: Any, sources: Array, priority: Array) -> tuple[Array, Array]:
        """Optimal pairs of single observations, at ``places`` and at the points ``sources``."""

    @abstractmethod
    def predict(self, places: Any) -> Array:
        """With replacement, and at any distance."""

    @abstractmethod
    def around(self, points: Array, size: int) -> Matches:
        """The ``size`` observations nearest to some of the source points, their own included."""

    @abstractmethod
    def leave_one_out(self, places: Any) -> Array:
        """For each source row, the mean of its place's neighbours without that row."""

    def refitted(self, sources: SortedRows) -> Self:
        return replace(self, sources=sources)

    def reaches(self, places: Any) -> Array:
        return self._nearest(places, 1, True).matched > 0

    def match(self, places: Any, demand: Array) -> tuple[Matches, Array, Array]:
        """The matches, the imputed outcomes, and the fraction of each target that is matched."""
        if self.with_replacement:
            matches = self._nearest(places, self.n_neighbors, True)
        else:
            if self.is_optimal:
                pairs = self._optimal(places, demand)
            else:
                pairs = in_rounds(
                    partial(self._serve, places), self.sources.counts, demand, self.n_neighbors
                )
            matches = PairMatches(
                self.sources, pairs.matched, pairs.target, pairs.source, pairs.amount, demand
            )
        return matches, matches.average(self.sources.points.mean), matches.matched

    def _optimal(self, places: Any, demand: Array) -> Pairs:
        """Each observation stands alone, and a target does so once for each neighbour."""
        supply = self.sources.counts
        counts = np.append(demand * self.n_neighbors, supply)
        if (np.abs(counts - counts.round()) > 1e-9).any() or counts.sum() > MAX_CANDIDATES:
            raise ValueError(
                f"optimal=True needs whole-number frequencies, of up to {MAX_CANDIDATES:,} rows."
            )
        counts = counts.round().astype(np.intp)
        target, turn = expand_ranges(0 * counts[: len(demand)], counts[: len(demand)])
        source = np.arange(len(supply)).repeat(counts[len(demand) :])
        is_first = turn < demand[target] - 0.5  # everyone's first match goes before any second
        slots, units = self._assign(places[target], source, 1.0 + is_first * (self.n_neighbors > 1))
        taken = np.column_stack([target[slots], source[units], np.ones(len(slots))])
        return Pairs.merged(
            taken, np.bincount(target[slots], minlength=len(demand)), demand, len(supply)
        )

    def _without_own(self, sums: Array, leaks: Array) -> Array:
        """Means from sums of weight and of weight · y, less each row's own where it ``leaks``."""
        sources, leaving = self.sources, self.sources.weights.leaving
        is_alone = sums[0] <= leaving * leaks * (1 + 1e-12)  # in its stratum: use everyone else
        sums[:, is_alone] = self._totals.sum(axis=1)[:, None]
        sums -= np.vstack([leaving, leaving * sources.y]) * (leaks | is_alone)
        return sums[1:] / sums[0]

    @property
    def _totals(self) -> Array:
        points = self.sources.points
        return np.vstack([points.weight, points.weight * points.mean])

    def emphasis(self, matches: Matches) -> Array | None:
        """How much each target's gap counts, beyond the target's own weight.

        Distance picks the neighbours, whatever their sampling weights. Oversampled rows would
        then be matched too often, which biases the effect if sampling depends on the outcome. So
        a gap counts by its matches' mean weight, over that of the other rows around them.
        """
        sources = self.sources
        if sources.weights.kind != "sampling":
            return None
        own = sources.points.weight / sources.counts
        usual, inverse = matches.average(np.array([self.usual_weights(), 1 / own]))
        return np.divide(1.0, usual * inverse, out=np.ones(len(usual)), where=matches.matched > 0)

    def usual_weights(self) -> Array:
        """By source point, the mean weight of the other rows within √n places in its stratum."""
        sources, x, max_gap = self.sources, self.sources.x, self.line.max_gap
        counts = np.append(0.0, np.cumsum(sources.counts))
        weight = np.append(0.0, np.cumsum(sources.points.weight))
        middle, span = (counts[:-1] + counts[1:]) / 2, max(counts[-1] ** 0.5, self.n_neighbors)
        lo = np.maximum(
            counts.searchsorted(middle - span, "right") - 1, x.searchsorted(x - max_gap)
        )
        hi = np.minimum(counts.searchsorted(middle + span), x.searchsorted(x + max_gap))
        own, others = sources.points.weight / sources.counts, counts[hi] - counts[lo] - 1
        return np.divide(weight[hi] - weight[lo] - own, others, out=own.copy(), where=others > 0)

    def weights(self, matches: Matches, mass: Array) -> Array:
        return matches.spread(mass)


@dataclass(frozen=True)
class LineNeighbors(NeighborImputer):
    """A place is a position on the score line."""

    caliper: float  # in units of the score

    @property
    def _radius(self) -> float:
        return min(self.caliper, self.line.max_gap)

    def predict(self, places: Array) -> Array:
        order, values = places.argsort(), np.empty((len(self.sources.y), len(places)))
        matches = self._nearest(places[order], self.n_neighbors, False)
        values[:, order] = matches.average(self.sources.points.mean)
        return values

    def reaches(self, places: Array) -> Array:
        return (
            np.ones(len(places), dtype=bool) if self.caliper == np.inf else super().reaches(places)
        )

    def around(self, points: Array, size: int) -> Matches:
        return self._nearest(self.sources.x[points], size, False)

    def leave_one_out(self, places: Array) -> Array:
        own = self.sources.to_rows(np.arange(len(self.sources.x)))
        near = self._nearest(places, self.n_neighbors, False)
        lo, hi = near.lo, near.hi
        leaks = (lo <= own) & (own < hi)
        wider = self._nearest(places[leaks], self.n_neighbors + 1, False)
        lo[leaks], hi[leaks] = wider.lo, wider.hi
        return self._without_own(range_sums(self._totals, lo, hi), leaks)

    def _nearest(self, places: Array, size: int, has_caliper: bool) -> RangeMatches:
        radius = self._radius if has_caliper else self.line.max_gap
        lo, hi = nearest_ranges(self.sources, places, size, radius, self.line.tolerance(places))
        return RangeMatches(self.sources, 1.0 * (hi > lo), lo, hi)

    def _serve(self, places: Array, supply: Array, demand: Array) -> Array:
        way, tolerance = -1 if self.from_below else 1, self.line.tolerance(places)
        left = supply[::way].copy()
        taken = serve_on_line(
            way * self.sources.x[::way],
            left,
            way * places[::way],
            demand[::way],
            self._radius,
            tolerance[::way],
        )
        supply[:] = left[::way]
        if self.from_below:
            taken[:, :2] = [len(places) - 1, len(supply) - 1] - taken[:, :2]
        return taken

    def _assign(self, places: Array, sources: Array, priority: Array) -> tuple[Array, Array]:
        """The line's own method knows no caliper and no priority, so it may not be the answer."""
        line, x = self.line, self.sources.x[sources]
        slots, units = assign_on_line(places, x, line.strata)
        is_close = np.abs(places[slots] - x[units]) <= self.caliper + line.tolerance(x[units])
        if is_close.all() and (self.n_neighbors == 1 or len(slots) == len(places)):
            return slots, units
        return assign_within_reach(places, x, self._radius + line.tolerance(places), priority)


@dataclass(frozen=True)
class SpaceNeighbors(NeighborImputer):
    """A place is a point in the space of the features."""

    places: Places  # of the source points
    workers: int

    @cached_property
    def _index(self) -> KDIndex:
        return KDIndex(self.places, self.workers)

    def predict(self, places: Places) -> Array:
        """A stratum without sources gets the mean of all."""
        matches, points = self._nearest(places, self.n_neighbors, False), self.sources.points
        everyone = np.average(points.mean, axis=1, weights=points.weight)[:, None]
        return np.where(matches.matched > 0, matches.average(points.mean), everyone)

    def reaches(self, places: Places) -> Array:
        return (
            super().reaches(places)
            if places.calipers.size
            else np.isin(places.strata, self.places.strata)
        )

    def around(self, points: Array, size: int) -> Matches:
        return self._nearest(self.places[points], size, False)

    def leave_one_out(self, places: Places) -> Array:
        sums = self._nearest(places, self.n_neighbors + 1, False).sums(self._totals)
        return self._without_own(sums, np.ones(len(places), dtype=bool))

    def _nearest(self, places: Places, size: int, has_caliper: bool) -> PairMatches:
        if size * len(places) > MAX_CANDIDATES:
            raise ValueError(
                f"The matches would make more than {MAX_CANDIDATES:,} pairs. Lower n_neighbors."
            )
        counts, one_each = self.sources.counts, np.ones(len(places))
        target, source = self._index.nearest(
            places if has_caliper else places.without_calipers(), counts, size
        )
        matched = np.bincount(target, minlength=len(places)).clip(max=1) * one_each
        return PairMatches(self.sources, matched, target, source, counts[source], one_each)

    def _serve(self, places: Places, supply: Array, demand: Array) -> Array:
        order = np.flatnonzero(demand)[:: 1 if self.from_below else -1]
        return serve_in_space(self._index, supply, places, demand, order)

    def _assign(self, places: Places, sources: Array, priority: Array) -> tuple[Array, Array]:
        others = self.places[sources]
        if len(others) < len(places) and self.n_neighbors == 1:  # the scarcer side should choose
            units, slots = assign(others, KDIndex(places, self.workers), np.ones(len(others)))
            return slots, units
        return assign(places, KDIndex(others, self.workers), priority)
