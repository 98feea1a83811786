"""Each row's influence on a matching estimate."""

import numpy as np

from .._models.index_model import ScoreInfluence
from .._numerics.arrays import Array
from ._matching import Matching, MatchingDirection


class MatchingInfluence:
    """Sums up each row's influence, (n_outcomes, n_rows), on a mean of gaps.

    With m the sources' mean outcome at a score and τ the effect, a target's influence is its
    share times (y - m - τ), and a source's is minus its matching weight times (y - m).
    """

    def __init__(self, n_outcomes: int, n_rows: int) -> None:
        self.direct = np.zeros((n_outcomes, n_rows))
        # Imputation reweights the sources by their odds of treatment, or by the inverse. An error
        # in a row's log-odds therefore moves the effect by minus its weighted residual.
        self.per_log_odds = np.zeros((n_outcomes, n_rows))

    def add_targets(
        self,
        direction: MatchingDirection,
        share: Array,
        expected: Array,
        effect: Array,
        scale: float,
    ) -> None:
        """``share`` and ``expected``, which is m, are by target point."""
        targets = direction.targets
        count = targets.counts @ (share > 0)
        factor = targets.to_rows(share) * (scale * np.sqrt(count / max(count - 1, 1)))
        for own, y, mean, tau in zip(self.direct, targets.y, expected, effect, strict=True):
            gaps = direction.sign * (y - targets.to_rows(mean)) - tau
            np.add.at(own, targets.rows, gaps * factor)

    def add_sources(
        self, direction: MatchingDirection, source_weights: Array, residuals: Array, scale: float
    ) -> None:
        """``source_weights`` and ``residuals``, which are y - m, are by source row."""
        sources = direction.donors.imputer.sources
        for own, slope, residual in zip(self.direct, self.per_log_odds, residuals, strict=True):
            noise = residual * source_weights * -scale
            np.add.at(slope, sources.rows, noise * sources.weight)
            np.add.at(own, sources.rows, noise if direction.sign > 0 else -noise)

    def total(self, through_score: ScoreInfluence | None) -> Array:
        """With the influence through a fitted score added. This uses the sums up."""
        if through_score is not None:
            self.direct += through_score(self.per_log_odds)
        return self.direct


def effect_influence(
    matched: Matching,
    source_weights: list[Array],
    curves: list[tuple[Array, Array]],
    n_rows: int,
) -> MatchingInfluence:
    """``curves`` holds each direction's m at its target points, and its sources' residuals."""
    influence = MatchingInfluence(len(matched.effect), n_rows)
    parts = zip(matched.directions, matched.scales, source_weights, curves, strict=True)
    for direction, scale, weights, (expected, residuals) in parts:
        effect = direction.effect if matched.has_fixed_mix else matched.effect
        influence.add_targets(direction, direction.matched, expected, effect, scale)
        influence.add_sources(direction, weights, residuals, scale)
    return influence
