"""The built-in flexible regression as an outcome model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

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
from .._models.flexible.subsample import Subsample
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
    allows_missing: bool  # as the score's learner may, whose columns these then are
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
        return (self.encoding.read if self.allows_missing else self.encoding.read_complete)(frame)

    def with_score(self, columns: Features, log_odds: Array) -> Features:
        return columns + Features.single(log_odds, "log-odds") if self.takes_score else columns

    def fit(
        self, sample: ScoredSample, group: int, groups: Sequence[SortedRows], line: ScoreLine
    ) -> tuple[Adjustment, Array] | None:
        weights = _weights_of(groups[group], sample)
        if group in self.specifications:
            specification = self.specifications[group]
        else:
            searched = _subsample(groups[group], sample, searched_size(weights))
            targets = _subsample(groups[1 - group], sample, _TARGET_ROWS)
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


def _subsample(group: SortedRows, sample: ScoredSample, size: float) -> Subsample:
    ordered_rows = partial(_ordered_rows, group, sample.adjust)
    return Subsample.draw(_weights_of(group, sample), sample.strata, ordered_rows, size)


def _ordered_rows(sources: SortedRows, features: Features) -> Array:
    """By stratum and score. Ties go by their values' distance from the mean, in any units."""
    if len(sources.x) == len(sources.rows):
        return sources.rows
    sizes = sources.to_rows(np.diff(sources.starts, append=len(sources.rows)))
    tied, weight = np.flatnonzero(sizes > 1), sources.weight / sources.weight.sum()
    distance = np.zeros(len(tied))
    for values in (*sources.y, *(column[sources.rows] for column in features.columns())):
        known = np.nan_to_num(values.astype(float), posinf=0.0, neginf=0.0)
        squares = (known - weight @ known) ** 2
        distance += squares[tied] / (weight @ squares or 1.0)
    rows = sources.rows.copy()
    rows[tied] = rows[tied[np.lexsort([distance, sources.to_rows(sources.x)[tied]])]]
    return rows
