"""Wald and chi-squared tests."""

from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc, fdtrc

from .arrays import Array
from .newton import invert


@dataclass(frozen=True)
class HypothesisTest:
    """The outcome of a test.

    Attributes
    ----------
    statistic : float
        A Wald or likelihood-ratio statistic, chi-squared in large samples.
    df : int
        Degrees of freedom.
    p_value : float
        NaN, like ``statistic``, if the test cannot be computed.
    reason : str
        Why it cannot be computed; empty otherwise.
    denominator_df : float
        Finite if the variance rests on few clusters or rows. ``p_value`` is then the tail of a
        scaled F distribution, not of the chi-squared.
    label : str
        What the statistic is, if ``p_value`` is neither of those tails.
    """

    statistic: float
    df: int
    p_value: float
    reason: str = ""
    denominator_df: float = np.inf
    label: str = ""

    @classmethod
    def chi_squared(cls, statistic: float, df: int) -> "HypothesisTest":
        """A test whose statistic has the chi-squared distribution."""
        return cls(float(statistic), df, float(chdtrc(df, max(statistic, 0.0))))

    @classmethod
    def scaled_f(
        cls, statistic: float, df: int, scale: float, denominator_df: float
    ) -> "HypothesisTest":
        """A test whose statistic over ``scale`` has the F distribution."""
        p_value = float(fdtrc(df, denominator_df, max(statistic, 0.0) / scale))
        return cls(float(statistic), df, p_value, denominator_df=float(denominator_df))

    @classmethod
    def unavailable(cls, reason: str) -> "HypothesisTest":
        """A test that cannot be computed."""
        return cls(np.nan, 0, np.nan, reason)

    def __str__(self) -> str:
        if self.reason:
            return f"not available: {self.reason}"
        if self.label:
            return f"{self.label} = {self.statistic:.2f}, p = {self.p_value:.3g}"
        if self.denominator_df == np.inf:
            return f"chi2({self.df}) = {self.statistic:.2f}, p = {self.p_value:.3g}"
        reference = f"F({self.df}, {self.denominator_df:.0f})"
        return f"Wald = {self.statistic:.2f}, p = {self.p_value:.3g} from a scaled {reference}"


def wald_test(estimate: Array, covariance: Array, df: float = np.inf) -> HypothesisTest:
    """Test that all k estimates are 0, by W = θᵀ V⁻¹ θ.

    If V has finite degrees of freedom ``df``, W is Hotelling's T²: k · df / (df - k + 1) times
    an F(k, df - k + 1).
    """
    k = len(estimate)
    if k > df:
        return HypothesisTest.unavailable("there are too few clusters")
    precision = invert(covariance, np.ones(k, dtype=bool))
    # The product of the diagonals is 1 / (1 - R²) of one estimate on the others.
    if not (precision.diagonal() * covariance.diagonal() < 1e11).all():
        return HypothesisTest.unavailable("the covariance is singular or undefined")
    statistic = estimate @ precision @ estimate
    if df == np.inf:
        return HypothesisTest.chi_squared(statistic, k)
    return HypothesisTest.scaled_f(statistic, k, k * df / (df - k + 1), df - k + 1)
