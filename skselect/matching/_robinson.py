"""Robinson's double-residual regression: y = x·β + g(score) + noise."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from .._inputs.encoding import Encoding
from .._inputs.frame import Frame
from .._numerics.arrays import Array, row_blocks
from .._numerics.features import Features
from ..smoothing._points import SortedRows
from ..smoothing._smoother import Smoother, SmoothingOptions
from ._adjustment import Adjustment, OutcomeModel, ScoredSample
from ._score_line import ScoreLine, pilot_smoothing

# The score is usually an index of these very columns, so one direction of β cannot be told from
# g. Any direction that the score explains this well is left to g.
_LEAST_UNEXPLAINED = 1e-2


@dataclass(frozen=True)
class LinearAdjustment(Adjustment):
    """m(x) = x·β."""

    coef: Array  # (n_outcomes, p)

    def predict(self, columns: Features) -> Array:
        return np.array([columns.dot(coef) for coef in self.coef])


@dataclass(frozen=True)
class RobinsonAdjustment(LinearAdjustment):
    """β, with what is needed to write it as weights on the outcomes."""

    residuals: Array  # (p, n_sources) the columns less their smoothed values
    precision: Array  # (p, p)
    smoother: Smoother

    def outcome_weights(self, columns: Features, sources: SortedRows, mass: Array) -> Array:
        direct = columns.weighted_sums(mass) @ self.precision @ self.residuals
        fits = self.smoother.fit_at(sources.x)
        smoothed = self.smoother.weights(fits, sources.total(sources.weight * direct))
        return direct - sources.to_rows(smoothed)

    @property
    def is_idle(self) -> bool:
        return not self.precision.any()


@dataclass(frozen=True)
class LinearModel(OutcomeModel):
    """``outcome_model="linear"``."""

    encoding: Encoding

    is_flexible = False

    @property
    def name(self) -> str:
        return "linear"

    @property
    def column_names(self) -> tuple[str, ...]:
        return self.encoding.column_names

    def read(self, frame: Frame) -> Features:
        return self.encoding.read_complete(frame)


@dataclass(frozen=True)
class RobinsonModel(LinearModel):
    """That of the matchers on a score."""

    def fit(
        self, sample: ScoredSample, group: int, groups: Sequence[SortedRows], line: ScoreLine
    ) -> tuple[Adjustment, Array]:
        sources = groups[group]
        adjustment = robinson(sources, sample.adjust, *pilot_smoothing(line, sources))
        return adjustment, adjustment.predict(sample.adjust)

    def refit(
        self, sample: ScoredSample, sources: SortedRows, smoother: Smoother
    ) -> tuple[Adjustment, Array]:
        """So that the result depends on the final bandwidth alone."""
        adjustment = robinson(sources, sample.adjust, smoother.smoothing, smoother.bandwidth)
        return adjustment, adjustment.predict(sample.adjust)


def robinson(
    sources: SortedRows, features: Features, smoothing: SmoothingOptions, bandwidth: float
) -> RobinsonAdjustment:
    """β = (Σ w x̃ x̃ᵀ)⁺ Σ w x̃ ỹ, where x̃ and ỹ are x and y less their smooths on the score."""
    weight = sources.weight

    def unexplained(values: Array) -> Array:
        fitted = Smoother(sources.with_outcomes(values).points, smoothing, bandwidth).fit_at(
            sources.x
        )
        return values - sources.to_rows(fitted.values)

    columns = features.read(sources.rows, np.empty((len(features), len(weight))))
    size = np.abs(columns).max(axis=1)
    columns -= (columns @ weight / weight.sum())[:, None]
    total = (columns * weight) @ columns.T
    for few in row_blocks(len(columns), 8):  # bounds the smoother's table
        columns[few] = unexplained(columns[few])

    # Whiten by the total variation, so that the choice of directions is free of units.
    scale = np.sqrt(total.diagonal())
    scale = np.where(scale > 1e-13 * size * np.sqrt(weight.sum()), scale, np.inf)
    values, vectors = np.linalg.eigh(total / np.outer(scale, scale))
    axes = vectors[:, values > 1e-12] / np.sqrt(values[values > 1e-12]) / scale[:, None]
    values, vectors = np.linalg.eigh(axes.T @ ((columns * weight) @ columns.T) @ axes)
    kept = values > _LEAST_UNEXPLAINED
    root = axes @ vectors[:, kept] / np.sqrt(values[kept])
    precision = root @ root.T
    coef = (weight * unexplained(sources.y)) @ columns.T @ precision
    smoother = Smoother(replace(sources.points, mean=sources.points.mean[:1]), smoothing, bandwidth)
    return RobinsonAdjustment(coef, columns, precision, smoother)
