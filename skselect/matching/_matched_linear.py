"""Abadie and Imbens's bias correction: least squares on the rows that were matched to."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .._numerics.arrays import Array
from .._numerics.design import Design
from .._numerics.features import Features
from .._numerics.newton import invert
from ..smoothing._points import SortedRows
from ._adjustment import Adjustment, ScoredSample
from ._robinson import LinearAdjustment, LinearModel
from ._score_line import ScoreLine


@dataclass(frozen=True)
class MatchedLinearAdjustment(LinearAdjustment):
    """β = Σ lever · weight · y over the sources."""

    lever: Array  # (k, n_sources)

    def outcome_weights(self, columns: Features, sources: SortedRows, mass: Array) -> Array:
        return columns.weighted_sums(mass) @ self.lever


@dataclass(frozen=True)
class MatchedLinearModel(LinearModel):
    """``outcome_model="linear"`` of the Mahalanobis matcher."""

    uses_matches = True

    def fit(
        self, sample: ScoredSample, group: int, groups: Sequence[SortedRows], line: ScoreLine
    ) -> None:
        return None

    def fit_to_matches(
        self, sample: ScoredSample, sources: SortedRows, used: Array
    ) -> tuple[Adjustment, Array]:
        """Each source counts by its matching weight, which is ``used`` times its own."""
        own = np.flatnonzero(used)
        design = Design.build(sample.adjust, sources.rows[own])
        bread = invert(design.gram((used * sources.weight)[own]), np.ones(design.width, dtype=bool))
        lever = np.zeros((len(sample.adjust), len(used)))
        lever[:, own] = design.dot(design.basis.to_raw[1:] @ bread) * used[own]
        y = sources.y - sources.y[:, :1]  # the levers sum to 0, so this only keeps digits
        adjustment = MatchedLinearAdjustment(y * sources.weight @ lever.T, lever)
        return adjustment, adjustment.predict(sample.adjust)
