"""The two-step estimate as a check on maximum likelihood.

The two-step needs only that the outcome's error be linear in the probit's. The likelihood also
needs it to be normal, and reads any skew as selection.
"""

from dataclasses import dataclass

import numpy as np

from .._models.binary_choice import BinaryFit
from .._numerics.arrays import Array
from .._numerics.hypothesis_tests import HypothesisTest, wald_test
from .._numerics.variance import Sandwich
from .._numerics.weights import Weights
from ._design import ErrorModel, SelectionDesign
from ._two_step import fit_two_step

_LEVEL = 0.05
_LEAST_VARIANCE = 0.5  # a difference of two estimated variances can come out near or below 0


@dataclass(frozen=True)
class TwoStepCheck:
    """The two-step's ρσ for each outcome equation."""

    estimate: Array
    variance: Array
    df: float

    @classmethod
    def fit(
        cls,
        problem: SelectionDesign,
        probit: BinaryFit,
        sandwich: Sandwich | None,
        weights: Weights,
    ) -> "TwoStepCheck":
        errors = fit_two_step(problem, probit, sandwich, with_covariance=True).errors
        estimate, se = np.array([[error.mills, error.mills_se] for error in errors]).T
        return cls(estimate, se**2, weights.degrees_of_freedom)

    def distance(self, mills: Array) -> float:
        return float(np.sum((mills - self.estimate) ** 2 / self.variance))

    def rejects(self, mills: Array) -> bool:
        """Whether these values of ρσ lie outside the two-step's 95% confidence region."""
        return wald_test(mills - self.estimate, np.diag(self.variance), self.df).p_value < _LEVEL

    def hausman_test(self, errors: tuple[ErrorModel, ...]) -> HypothesisTest:
        """Test that the likelihood's ρσ is the two-step's.

        If the likelihood is right it is efficient, and the difference has the two-step's variance
        less its own.
        """
        estimate, se = np.array([[error.mills, error.mills_se] for error in errors]).T
        variance = np.fmax(self.variance - se**2, _LEAST_VARIANCE * self.variance)
        return wald_test(estimate - self.estimate, np.diag(variance), self.df)
