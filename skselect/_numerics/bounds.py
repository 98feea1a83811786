"""Intervals for a quantity that the data only bound."""

from dataclasses import dataclass

from scipy.optimize import brentq
from scipy.special import stdtr, stdtrit


@dataclass(frozen=True)
class Bounds:
    """Two estimated bounds. ``df`` is that of their t distribution."""

    lower: float
    upper: float
    lower_se: float
    upper_se: float
    df: float

    def widened(self, critical: float) -> tuple[float, float]:
        return self.lower - critical * self.lower_se, self.upper + critical * self.upper_se

    def one_sided(self, level: float) -> tuple[float, float]:
        """Each end holds at ``level`` on its own."""
        return self.widened(float(stdtrit(self.df, level)))

    def imbens_manski(self, level: float) -> tuple[float, float]:
        """Holds the quantity at ``level``, wherever between the bounds it lies.

        The critical value c solves F(c + (upper - lower) / the larger se) - F(-c) = level.
        """
        largest = max(self.lower_se, self.upper_se)
        if not largest > 0:
            return self.widened(0.0)
        gap = (self.upper - self.lower) / largest
        least, most = stdtrit(self.df, [level, (1 + level) / 2])

        def excess(critical: float) -> float:
            return stdtr(self.df, critical + gap) - stdtr(self.df, -critical) - level

        return self.widened(brentq(excess, least - 0.1, most + 0.1, xtol=1e-12))
