"""The two-step estimate as a check on maximum likelihood.

The two-step needs only that the outcome's error be linear in the probit's. The likelihood also
needs it to be normal, and reads any skew as selection.
"""

from dataclasses import dataclass

import numpy as np

from .._numerics.arrays import Array
from .._numerics.hypothesis_tests import HypothesisTest, wald_test
from ._estimates import ErrorModel

_LEVEL = 0.05
_LEAST_VARIANCE = 0.5  # a difference of two estimated variances can come out near or below 0


@dataclass(frozen=True)
class TwoStepCheck:
    """Compares each outcome equation's ρσ with the two-step's.

    ``others`` holds another fit's ρσ and its standard error, (n_equations, 2).
    """

    two_step: tuple[ErrorModel, ...]
    df: float

    def _gaps(self, others: Array) -> tuple[Array, Array, Array]:
        """The differences in ρσ, the two-step's variances, and the others'."""
        own, own_se = np.array([error["inverse_mills"] for error in self.two_step]).T
        other, other_se = others.T
        return other - own, own_se**2, other_se**2

    def distance(self, others: Array) -> float:
        gap, variance, _ = self._gaps(others)
        return float(np.sum(gap**2 / variance))

    def rejects(self, others: Array) -> bool:
        """Whether their ρσ lie outside the two-step's 95% confidence region."""
        gap, variance, _ = self._gaps(others)
        return wald_test(gap, np.diag(variance), self.df).p_value < _LEVEL

    def hausman_test(self, others: Array) -> HypothesisTest:
        """Test that the likelihood's ρσ is the two-step's.

        If the likelihood is right it is efficient, and the difference has the two-step's variance
        less its own.
        """
        gap, variance, efficient = self._gaps(others)
        return wald_test(
            gap, np.diag(np.fmax(variance - efficient, _LEAST_VARIANCE * variance)), self.df
        )
