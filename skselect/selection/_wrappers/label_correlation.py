"""ρ for a binary label, by the likelihood of the selected labels."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..._numerics.arrays import Array
from ..._numerics.newton import Derivatives, maximize
from ...exceptions import EstimationError
from .._families.probit import label_probabilities
from .label_shift import SelectedErrors
from .mills_slope import NOT_IDENTIFIED

_MOST_ATANH_RHO = 2.3  # |ρ| = 0.98
_STEP = 1e-3  # of finite differences
_TOLERANCE = 0.1  # the square, in standard errors, of a step that leaves next to nothing
_LEAST_INFORMATION = 1e-12


@dataclass(frozen=True)
class Correlation:
    """atanh(ρ), and the two ways in which each row moves it."""

    atanh_rho: float
    is_inside: bool  # False if the likelihood rose all the way to the bound
    influence: Array  # through its label, per unit of weight
    through_index: Array  # the derivative in its selection index


@dataclass(frozen=True)
class LabelLikelihood:
    """Σ log P(label | x, z, selected), where P(1) = Φ₂(f, a; ρ) / Φ(a).

    f is found anew from q for each ρ, so only the labels' response to the excluded columns speaks
    of ρ, and small errors in q do not move it.
    """

    errors: SelectedErrors
    selected_index: Array  # (n,) Φ⁻¹(q)
    center: Array  # ā
    index: Array  # a
    labels: Array
    weight: Array

    def _probability(self, atanh_rho: float, index_step: float = 0.0) -> Array:
        rho = float(np.tanh(atanh_rho))
        f = self.errors.shift(rho)(self.selected_index, self.center)
        return label_probabilities(f, self.index + index_step, 1, rho)[:, 1].clip(1e-9, 1 - 1e-9)

    def _rows(self, atanh_rho: float) -> tuple[Array, Array, Array]:
        """p, its slope d in atanh(ρ), and d / (p (1 - p)), which turns a residual into a score."""
        p = self._probability(atanh_rho)
        slope = (self._probability(atanh_rho + _STEP) - p) / _STEP
        return p, slope, slope / (p * (1 - p))

    def __call__(self, params: Array) -> Derivatives:
        """With the expected information."""
        p, slope, lever = self._rows(params[0])
        value = float(self.weight @ np.log(np.where(self.labels, p, 1 - p)))
        score = self.weight @ (lever * (self.labels - p))
        information = self.weight @ (lever * slope)
        return Derivatives(value, np.array([score]), np.array([[information]]))

    def estimate(self, purge: Callable[[Array], Array], unit: float) -> Correlation:
        """The maximum, and one more step in which ``purge`` has cleaned the score's instrument.

        ``unit`` is the weight of one observation.
        """
        threshold = _TOLERANCE * unit
        free, bound = np.ones(1, dtype=bool), np.array([_MOST_ATANH_RHO])
        best = maximize(self, np.zeros(1), free, threshold=threshold, max_iter=30, bound=bound)
        atanh_rho = float(best.params.clip(-bound, bound)[0])
        p, slope, lever = self._rows(atanh_rho)
        lever = purge(lever)
        if not self.weight @ (lever * slope) > _LEAST_INFORMATION * unit:
            raise EstimationError(NOT_IDENTIFIED)
        lever = lever / (self.weight @ (lever * slope))
        influence = lever * (self.labels - p)
        along_index = (self._probability(atanh_rho, _STEP) - p) / _STEP
        is_inside = abs(atanh_rho) < _MOST_ATANH_RHO
        if is_inside:
            atanh_rho = float(np.clip(atanh_rho + self.weight @ influence, -bound[0], bound[0]))
        return Correlation(atanh_rho, is_inside, influence, -self.weight * lever * along_index)
