"""Two ways to impute one group's outcome at the other group's scores."""

from dataclasses import dataclass, replace

import numpy as np

from .._numerics.arrays import Array, range_sums, run_starts, run_sums
from ..smoothing._bandwidth import BandwidthSearch
from ..smoothing._points import SortedRows
from ..smoothing._smoother import LeftOut, LocalFits, Smoother
from ._matches import Matches, PairMatches, RangeMatches
from ._neighbor_search import match_greedily, nearest_ranges
from ._score_line import ScoreLine


@dataclass(frozen=True)
class KernelImputer:
    """A local linear fit to the sources."""

    sources: SortedRows
    smoother: Smoother
    search: BandwidthSearch | None = None  # behind the bandwidth

    def refitted(self, sources: SortedRows) -> "KernelImputer":
        return replace(
            self, sources=sources, smoother=replace(self.smoother, points=sources.points)
        )

    def predict(self, x: Array) -> Array:
        return self.smoother.predict(x)

    def reaches(self, x: Array) -> Array:
        return np.ones(len(x), dtype=bool)

    def match(self, x: Array, demand: Array) -> tuple[LocalFits, Array, Array]:
        """The matches, the imputed outcomes, and the fraction of each target that is matched."""
        fits = self.smoother.fit_at(x)
        return fits, fits.values, np.ones(len(x))

    def emphasis(self, fits: LocalFits) -> Array | None:
        """Every gap counts by its target's weight alone."""
        return None

    def weights(self, fits: LocalFits, mass: Array) -> Array:
        return self.smoother.weights(fits, mass)

    def leave_one_out(self, x: Array) -> Array:
        """For each source row, the fit at its entry of ``x`` without that row."""
        sources, order = self.sources, x.argsort(kind="stable")
        leave = LeftOut(sources.to_rows(sources.x), sources.leaving_with_copies())[order]
        fits, values = self.smoother.fit_at(x[order], leave), np.empty(sources.y.shape)
        values[:, order] = fits.values - fits.own_share * (
            sources.y[:, order] - self.smoother.center
        )
        return values

    def residuals(self) -> Array:
        """Each source row's leave-one-out residual, for standard errors.

        The fit barely moves within a hundredth of a bandwidth, so dense rows are binned there.
        """
        sources, points = self.sources, self.sources.points
        x = sources.to_rows(sources.x)
        first = run_starts(np.floor((points.x - x[0]) * (100 / self.smoother.bandwidth) + 1e-6))
        if len(points.x) < 8 * len(first):
            return sources.y - self.leave_one_out(x)
        leaving = sources.leaving_with_copies()
        coarse = replace(self.smoother, points=points.merged(first))
        centres, weight = coarse.points.x, coarse.points.weight
        unit = run_sums(sources.weight * leaving, sources.starts[first]) / weight
        fits = coarse.fit_at(centres, LeftOut(centres, unit))
        residuals = sources.y - coarse.center
        residuals *= 1 + np.interp(x, centres, fits.own_share / unit) * leaving
        for residual, values in zip(residuals, fits.values - coarse.center, strict=True):
            residual -= np.interp(x, centres, values)
        return residuals


@dataclass(frozen=True)
class NeighborImputer:
    """The weighted mean of the nearest sources."""

    sources: SortedRows
    line: ScoreLine
    n_neighbors: int
    caliper: float  # in units of the score
    with_replacement: bool
    from_below: bool  # without replacement: serve the lowest scores first

    def refitted(self, sources: SortedRows) -> "NeighborImputer":
        return replace(self, sources=sources)

    def _nearest(self, x: Array, radius: float) -> Matches:
        radius = min(radius, self.line.max_gap)
        lo, hi = nearest_ranges(self.sources, x, self.n_neighbors, radius, self.line.tolerance(x))
        return RangeMatches(self.sources, 1.0 * (hi > lo), lo, hi)

    def predict(self, x: Array) -> Array:
        order, values = x.argsort(), np.empty((len(self.sources.y), len(x)))
        values[:, order] = self._nearest(x[order], np.inf).average(self.sources.points.mean)
        return values

    def reaches(self, x: Array) -> Array:
        if self.caliper == np.inf:
            return np.ones(len(x), dtype=bool)
        return self._nearest(x, self.caliper).matched > 0

    def match(self, x: Array, demand: Array) -> tuple[Matches, Array, Array]:
        """The matches, the imputed outcomes, and the fraction of each target that is matched."""
        matches = (
            self._nearest(x, self.caliper) if self.with_replacement else self._greedy(x, demand)
        )
        return matches, matches.average(self.sources.points.mean), matches.matched

    def _greedy(self, x: Array, demand: Array) -> Matches:
        sources, radius = self.sources, min(self.caliper, self.line.max_gap)
        way = -1 if self.from_below else 1
        target, source, amount, matched = match_greedily(
            way * sources.x[::way],
            sources.counts[::way],
            way * x[::way],
            demand[::way],
            self.n_neighbors,
            radius,
            self.line.tolerance(x)[::way],
        )
        target, source = np.arange(len(x))[::way][target], np.arange(len(sources.x))[::way][source]
        return PairMatches(sources, matched[::way], target, source, amount, demand)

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

    def neighborhood(self, x: Array, size: int) -> tuple[Array, Array]:
        """The range of points that holds the ``size`` nearest observations, at any distance."""
        return nearest_ranges(self.sources, x, size, self.line.max_gap, self.line.tolerance(x))

    def leave_one_out(self, x: Array) -> Array:
        """For each source row, the mean of its entry of ``x``'s neighbours without that row."""
        sources, leaving = self.sources, self.sources.weights.leaving
        weight, mean = sources.points.weight, sources.points.mean
        totals = np.vstack([weight, weight * mean])
        lo, hi = self.neighborhood(x, self.n_neighbors)
        own = sources.to_rows(np.arange(len(weight)))
        leaks = (lo <= own) & (own < hi)
        lo[leaks], hi[leaks] = self.neighborhood(x[leaks], self.n_neighbors + 1)
        sums = range_sums(totals, lo, hi)
        unit = np.vstack([leaving, leaving * sources.y])
        is_alone = sums[0] <= leaving * leaks * (1 + 1e-12)  # in its stratum: use everyone else
        sums[:, is_alone] = totals.sum(axis=1)[:, None]
        sums -= unit * (leaks | is_alone)
        return sums[1:] / sums[0]


Imputer = KernelImputer | NeighborImputer
