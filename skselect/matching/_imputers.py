"""Two ways to impute one group's outcome at the other group's scores."""

from dataclasses import dataclass, replace

import numpy as np

from .._numerics.arrays import Array, run_starts, run_sums
from ..smoothing._bandwidth import BandwidthSearch
from ..smoothing._points import SortedRows
from ..smoothing._smoother import LeftOut, LocalFits, Smoother
from ._neighbors import NeighborImputer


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


Imputer = KernelImputer | NeighborImputer
