"""The Student-t fit beside the normal one, which is its limit."""

from dataclasses import replace

import numpy as np
from scipy.special import stdtr

from .._numerics.hypothesis_tests import HypothesisTest
from ._estimates import SelectionEstimates
from ._families.student import MOST_DF


def heavier_or_normal(
    student: SelectionEstimates, normal: SelectionEstimates, is_plain: bool, df: float
) -> SelectionEstimates:
    """The t fit, or the normal one if the tails are no heavier; with the test of the normal.

    1 / ν = 0 is the edge of its range, so the test is one-sided. It is a likelihood ratio if the
    likelihood ``is_plain``: no sandwich and no penalty. Otherwise it is a Wald test of 1 / ν, on
    ``df`` degrees of freedom.
    """
    tails, gain = student.errors[0]["df"], student.log_likelihood - normal.log_likelihood
    if tails.value >= MOST_DF:
        return replace(normal, tail_test=_one_sided(0.0, "likelihood ratio", np.inf))
    if is_plain:
        return replace(
            student, tail_test=_one_sided(2 * max(gain, 0.0), "likelihood ratio", np.inf)
        )
    return replace(student, tail_test=_one_sided((tails.value / tails.se) ** 2, "Wald", df))


def _one_sided(statistic: float, name: str, df: float) -> HypothesisTest:
    if np.isnan(statistic):
        return HypothesisTest.unavailable("the fit has no standard errors")
    p_value = float(stdtr(df, -np.sqrt(statistic))) if statistic else 1.0
    return HypothesisTest(statistic, 1, p_value, denominator_df=df, label=f"one-sided {name}")
