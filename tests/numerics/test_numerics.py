"""Special functions against high precision."""

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import log_ndtr

from skselect._numerics.arrays import spread_rows
from skselect._numerics.bivariate_normal import log_bivariate_cdf
from skselect._numerics.newton import Derivatives, maximize
from skselect._numerics.normal import log_cdf_and_mills


def test_mills_ratio_in_both_tails():
    x = np.array([-1e4, -40, -20.001, -19.999, -5, 0, 5, 20, 37, 40])
    with mpmath.workdps(50):
        expected = [float(mpmath.npdf(v) / mpmath.ncdf(v)) for v in x]
    log_cdf, ratio = log_cdf_and_mills(x)
    assert_allclose(ratio, expected, rtol=1e-12)
    assert_allclose(log_cdf, log_ndtr(x), rtol=1e-13, atol=1e-15)


@pytest.mark.parametrize(
    ("h", "k", "rho"),
    [
        (0.3, -0.7, 0.4),
        (1.0, 1.0, -0.99),
        (-1.0, -1.001, 0.9999),
        (-3, -3, -0.9),
        (-8, -6, 0.5),
        (-12, 12, -0.3),
        (-12, 12.01, -0.95),
        (5, -30, 0.8),
        (-20, -20, 0.99),
        (-5, 2, 0.0),
    ],
)
def test_bivariate_normal_is_relatively_accurate(h, k, rho):
    s = np.sqrt(1 - rho**2)
    grid = np.linspace(h - 40, h, 8001)
    peak = grid[np.argmax(log_ndtr((k - rho * grid) / s) - grid**2 / 2)]
    steps = np.array([-20, -5, -1, -0.3, -0.1, -0.01, 0, 0.01, 0.1, 0.3, 1, 5, 40])
    with mpmath.workdps(20):

        def integrand(x):
            return mpmath.npdf(x) * mpmath.ncdf((k - rho * x) / s)

        height = integrand(peak)
        area = mpmath.quad(
            lambda x: integrand(x) / height, np.unique(np.minimum(peak + steps, h)).tolist()
        )
        expected = float(mpmath.log(area * height))
    actual = log_bivariate_cdf(np.array([h], float), np.array([k], float), np.arctanh(rho))
    assert actual[0] == pytest.approx(expected, abs=1e-10)
    mirrored = log_bivariate_cdf(
        np.full(2, float(h)), np.full(2, -float(k)), -np.arctanh(rho), np.array([1.0, -1.0])
    )
    assert mirrored[1] == pytest.approx(expected, abs=1e-10)
    assert np.logaddexp(*mirrored) == pytest.approx(log_ndtr(h), abs=1e-10)


def test_subsample_is_distinct_and_ignores_periodic_order():
    rows = spread_rows(64_000, 4000)
    assert (np.diff(rows) > 0).all() and rows[-1] < 64_000
    assert_allclose(np.bincount(rows % 16) / 4000, 1 / 16, atol=0.02)


def test_a_subsample_improves_the_first_step_and_cannot_spoil_the_maximum():
    x = np.random.default_rng(0).normal(size=(3, 40_000))

    def poisson(columns, scale=1.0):
        """With every count 1, so that the maximum is near 0."""

        def objective(params):
            index = params @ columns
            mean = np.exp(index)
            value, information = np.sum(index - mean), (columns * mean) @ columns.T
            return Derivatives(scale * value, scale * columns @ (1 - mean), scale * information)

        return objective

    def climb(max_iter, sample):
        start, free = np.full(3, 0.1), np.ones(3, dtype=bool)
        return maximize(poisson(x), start, free, threshold=1e-12, max_iter=max_iter, sample=sample)

    best = climb(50, None).params
    plain, bent = (np.abs(climb(1, own).params - best).max() for own in (None, poisson(x[:, ::9])))
    assert bent < plain / 3
    for misleading in (poisson(50 * x[:, :5]), poisson(x, -1.0), poisson(x, np.nan)):
        assert_allclose(climb(50, misleading).params, best, atol=1e-10)
