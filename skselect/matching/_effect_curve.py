"""The effect as a function of the score."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from .._numerics.arrays import Array, row_blocks, run_starts
from .._numerics.variance import covariance
from .._numerics.weights import Weights
from ..smoothing._bandwidth import HeldOut, cross_validate
from ..smoothing._kernels import KERNELS
from ..smoothing._points import SortedRows
from ..smoothing._smoother import Smoother, SmoothingOptions
from ._matching import Matching

_SMOOTHING = SmoothingOptions(KERNELS["epanechnikov"])


@dataclass(frozen=True)
class EffectCurve:
    """A smooth of the matched rows' observed less imputed outcomes, over all strata."""

    gaps: SortedRows
    smoother: Smoother

    @classmethod
    def fit(cls, matched: Matching, weights: Weights) -> "EffectCurve":
        parts = []
        for direction in matched.directions:
            targets = direction.targets
            gap = direction.sign * (targets.y - targets.to_rows(direction.imputed))
            score = targets.to_rows(matched.overlap.line.scores(targets.x))
            used = targets.to_rows(direction.share) > 0
            parts.append(np.vstack([score, targets.rows, gap])[:, used])
        table = np.hstack(parts)
        order = table[0].argsort()
        x = table[0, order]
        starts = run_starts(x, 4 * np.spacing(np.abs(matched.overlap.groups[1].x).max()))
        rows = table[1, order].astype(np.intp)
        gaps = SortedRows(x[starts], starts, rows, weights.take(rows), table[2:, order])
        # Nearby gaps share their matches' noise, which cross-validation would take for signal.
        # Their difference is no rougher than the rougher of the two groups' own curves.
        smoothing = _SMOOTHING.within(matched.overlap.line.max_gap)
        spread = matched.overlap.line.sd(*matched.overlap.groups) or 1e-3
        own = [
            cross_validate(g, smoothing, spread=spread, widest=3 * spread)
            for g in matched.overlap.groups
        ]
        floor = min(search.best for search in own)
        # With few rows cross-validation is itself noisy; this floor soon fades as they grow.
        floor = max(floor, 10 * gaps.points.sd() / gaps.weights.effective_size**0.5)
        bandwidth = max(cross_validate(gaps, _SMOOTHING).best, floor)
        return cls(gaps, Smoother(gaps.points, _SMOOTHING, bandwidth))

    def __call__(self, score: Array) -> Array:
        return self.smoother.predict(np.clip(score, self.gaps.x[0], self.gaps.x[-1]))

    def standard_error(
        self, grid: Array, matched: Matching, influence: Array, weights: Weights
    ) -> Array:
        """Pointwise, (len(grid),), from each row's ``influence`` on one outcome's average effect.

        A row moves the curve as it moves the sum of the gaps, times the smoother's weight at its
        score. ``influence`` must measure a target's gap from the curve, not from the average.
        """
        points = HeldOut.binned(self.gaps, self.smoother.bandwidth / 32).points
        coarse = Smoother(points, _SMOOTHING, self.smoother.bandwidth)
        by_bin = np.array([coarse.weights(coarse.fit_at(x), np.ones(1)) for x in grid[:, None]])
        by_bin *= points.weight.sum()
        edges, bins = (points.x[1:] + points.x[:-1]) / 2, np.zeros(len(influence), dtype=np.intp)
        for group in matched.overlap.groups:
            bins[group.rows] = group.to_rows(
                edges.searchsorted(matched.overlap.line.scores(group.x))
            )

        def influences() -> Iterator[tuple[slice, Array]]:
            for rows in row_blocks(len(bins), 2048):
                yield rows, by_bin.take(bins[rows], axis=1) * influence[rows]

        return np.sqrt(covariance(influences, weights, correct_leverage=False).diagonal())

    def centred(self, matched: Matching, influence: Array) -> Array:
        """Influences on the effect, (n_outcomes, n_rows), with gaps measured from the curve."""
        influence = influence.copy()
        for direction, scale in zip(matched.directions, matched.scales, strict=True):
            targets = direction.targets
            trend = self(matched.overlap.line.scores(targets.x)) - matched.effect[:, None]
            influence[:, targets.rows] -= targets.to_rows(trend * direction.matched * scale)
        return influence
