"""What a selection model predicts, summed over rows, with its gradient in the parameters."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from .._numerics.arrays import Array
from .._numerics.features import Features
from ._families.base import MeanSlopes
from ._families.laws import slope_in_df
from ._result import SelectionResult
from ._treatment_effects import SwitchingResult


@dataclass(frozen=True)
class Rows:
    """Both equations' features, and what each row counts for."""

    outcome: Features
    selection: Features
    weight: Array

    def sums(self, features: Features, by_row: Array | float) -> Array:
        """Σ weight · by_row · [1, features]."""
        mass = self.weight * by_row
        return np.append(mass.sum(), features.weighted_sums(mass))

    def gradient(self, result: SelectionResult, mean: MeanSlopes) -> Array:
        """Of Σ weight · mean, in the parameters of a model with one outcome."""
        gradient = np.zeros(len(result.estimates.params))
        gradient[result.place(0)] = self.sums(self.outcome, mean.in_index)
        if mean.in_selection.any():
            gradient[result.selection_place] = self.sums(self.selection, mean.in_selection)
        if result.is_corrected:
            gradient[result.error_place] = mean.in_errors @ self.weight
        return gradient


@dataclass(frozen=True)
class Averages(ABC):
    """A few kinds of prediction."""

    result: SelectionResult

    @property
    @abstractmethod
    def kinds(self) -> dict[str, tuple[bool, bool]]:
        """By name: whether it depends on the outcome features, and on the selection features."""

    @abstractmethod
    def _outcomes(self, params: Array, rows: Rows, index: Array, totals: Array) -> None:
        """Fill in all kinds but the last. ``index`` is that of selection."""

    def __call__(self, params: Array, rows: Rows) -> Array:
        """(n_kinds, n_params + 1): each gradient, and then the sum. The last is the probability."""
        result, totals = self.result, np.zeros((len(self.kinds), len(params) + 1))
        index = np.full(len(rows.weight), np.inf)
        if result.is_corrected:
            coef = params[result.selection_place]
            index = rows.selection.dot(coef[1:], coef[0])
            totals[-1, result.selection_place] = rows.sums(
                rows.selection, result.law.density(index)
            )
            totals[-1, -2] = np.sum(
                rows.weight * slope_in_df(result.errors, lambda law: law.probability(index))
            )
            totals[-1, -1] = rows.weight @ result.law.probability(index)
        self._outcomes(params, rows, index, totals)
        return totals


@dataclass(frozen=True)
class SingleOutcomeAverages(Averages):
    """Of a model with one outcome."""

    @property
    def kinds(self) -> dict[str, tuple[bool, bool]]:
        return {
            "population": (True, False),
            "selected": (True, True),
            "selection probability": (False, True),
        }

    def _outcomes(self, params: Array, rows: Rows, index: Array, totals: Array) -> None:
        result, coef = self.result, params[self.result.place(0)]
        linear = rows.outcome.dot(coef[1:], coef[0])
        for side in (0, 1):
            own = index if side and result.is_corrected else None
            mean = result.family.mean_slopes(linear, own, side, result.errors)
            totals[side] = np.append(rows.gradient(result, mean), rows.weight @ mean.value)


@dataclass(frozen=True)
class SwitchingAverages(Averages):
    """Of a Roy model."""

    result: SwitchingResult

    @property
    def kinds(self) -> dict[str, tuple[bool, bool]]:
        outcomes = dict.fromkeys(("untreated", "treated", "treatment effect"), (True, False))
        return outcomes | {"treatment probability": (False, True)}

    def _outcomes(self, params: Array, rows: Rows, index: Array, totals: Array) -> None:
        totals[:2, :-1] = rows.sums(rows.outcome, 1.0) @ self.result.states.coef_gradient
        totals[:2, -1] = totals[:2, :-1] @ params
        totals[2] = totals[1] - totals[0]
