"""The built-in flexible regression as an outcome model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from .._inputs.encoding import Encoding
from .._inputs.frame import Frame
from .._models.flexible.regression import (
    FlexibleFit,
    Specification,
    fit_flexible,
    searched_size,
    specify,
)
from .._models.flexible.subsample import Subsample, break_ties
from .._numerics.arrays import Array
from .._numerics.features import Features
from .._numerics.weights import Weights
from ..smoothing._points import SortedRows
from ._adjustment import Adjustment, OutcomeModel, ScoredSample
from ._score_line import ScoreLine

_TARGET_ROWS = 500  # enough to show where a term goes wild


@dataclass(frozen=True)
class FlexibleAdjustment(Adjustment):
    """The fit to one group."""

    fit: FlexibleFit
    feature_names: tuple[str, ...]

    def predict(self, columns: Features) -> Array:
        return self.fit.predict(columns)

    def outcome_weights(self, columns: Features, sources: SortedRows, mass: Array) -> Array:
        return self.fit.outcome_weights(columns, mass)[sources.rows] / sources.weight

    @property
    def term_names(self) -> list[str]:
        return self.fit.specification.terms.chosen_names(self.feature_names)


@dataclass(frozen=True)
class FlexibleModel(OutcomeModel):
    """``outcome_model="auto"``."""

    encoding: Encoding
    # Without some of the score's columns, the slopes would take up their effects, which matching
    # has already removed. The score then stands in for them.
    takes_score: bool
    specifications: Mapping[int, Specification | None] = field(default_factory=dict)  # by group

    @property
    def name(self) -> str:
        return "built-in"

    @property
    def column_names(self) -> tuple[str, ...]:
        return self.encoding.column_names

    def read(self, frame: Frame) -> Features:
        # Columns borrowed from the score's learner may hold unseen levels and missing values.
        encoding = self.encoding
        return encoding.read(frame) if encoding.ignores_unknown else encoding.read_complete(frame)

    def with_score(self, columns: Features, log_odds: Array) -> Features:
        return columns + Features.single(log_odds, "log-odds") if self.takes_score else columns

    def fit(
        self, sample: ScoredSample, group: int, groups: Sequence[SortedRows], line: ScoreLine
    ) -> tuple[Adjustment, Array] | None:
        weights = _weights_of(groups[group], sample)
        if group in self.specifications:
            specification = self.specifications[group]
        else:
            other = groups[1 - group]
            searched = _subsample(groups[group], weights, sample, searched_size(weights))
            targets = _subsample(other, _weights_of(other, sample), sample, _TARGET_ROWS)
            specification = specify(sample.adjust, sample.y, searched, targets)
        if specification is None:
            return None
        fit, fitted = fit_flexible(specification, sample.adjust, sample.y, weights, sample.strata)
        return FlexibleAdjustment(fit, sample.adjust.names), fitted

    def settled(self, adjustments: Mapping[int, Adjustment | None]) -> "FlexibleModel":
        chosen = {
            group: own.fit.specification if isinstance(own, FlexibleAdjustment) else None
            for group, own in adjustments.items()
        }
        return replace(self, specifications=chosen)


def _weights_of(group: SortedRows, sample: ScoredSample) -> Weights:
    """The sample's weights, with 0 outside the group."""
    values = np.zeros(len(sample.treated))
    values[group.rows] = group.weight
    return replace(sample.weights, values=values)


def _subsample(group: SortedRows, weights: Weights, sample: ScoredSample, size: float) -> Subsample:
    """Evenly spaced by stratum and score."""

    def ordered_rows() -> Array:
        columns = Features.unnamed(sample.y) + sample.adjust
        return break_ties(group.rows, group.starts, columns, group.weight)

    return Subsample.draw(weights, sample.strata, ordered_rows, size)
