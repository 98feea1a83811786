"""Lee's bounds under attrition."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.optimize import linprog

from skselect import lee_bounds
from skselect.datasets import load_lalonde
from skselect.exceptions import EstimationError, IdentificationWarning


def draw(seed, n=600):
    """The treatment keeps more rows in one cell, and fewer in the other."""
    rng = np.random.default_rng(seed)
    treated, cell = rng.integers(2, size=(2, n))
    seen = rng.random(n) < 0.6 + treated * np.where(cell, 0.3, -0.2)
    return np.c_[treated, cell], np.where(
        seen, rng.normal(size=n) + treated * (1 + 2 * cell), np.nan
    )


def numbers(found):
    return np.array([found.lower, found.upper, found.lower_se, found.upper_se])


@pytest.mark.parametrize("cells", [None, "nodegree", "black"])
def test_nsw_agrees_with_the_reference(cells, extensions_reference):
    X, y = load_lalonde(comparison="controls", return_X_y=True)
    expected = extensions_reference["nsw_lee" + (f"_{cells}" if cells else "")]
    found = lee_bounds(X, np.log(y.where(y > 0)), "treat", cells=cells)
    bounds = expected["fractional"]
    assert_allclose(numbers(found)[:2], bounds["bounds"], rtol=1e-9)
    assert found.trimmed_share == pytest.approx(expected["trim_share"])
    tolerance = 0.01 if cells else 1e-9  # with cells, the reference's errors depend on their order
    assert_allclose(numbers(found)[2:], bounds["se"], rtol=tolerance)
    assert_allclose(found.confidence_interval(), bounds["imbens_manski_95"], rtol=tolerance)


@given(seed=st.integers(0, 1000))
def test_bounds_solve_the_linear_programme_under_ties_and_weights(seed):
    (X, y), weight = draw(seed, 100), np.random.default_rng(seed).random(100)
    y, seen = y.round(), ~np.isnan(y)
    rates = [np.average(seen[X[:, 0] == arm], weights=weight[X[:, 0] == arm]) for arm in (0, 1)]
    means = []
    for arm, sign in ((1, 1), (0, -1), (1, -1), (0, 1)):
        rows = seen & (X[:, 0] == arm)
        most = weight[rows] / weight[rows].sum() * rates[arm] / min(rates)
        best = linprog(sign * y[rows], A_eq=[0 * most + 1], b_eq=[1], bounds=np.c_[0 * most, most])
        means.append(sign * best.fun)
    found = lee_bounds(X, y, 0, sample_weight=weight)
    assert_allclose(numbers(found)[:2], [means[0] - means[1], means[2] - means[3]], atol=1e-7)


@given(seed=st.integers(0, 1000))
def test_order_labels_units_and_frequencies(seed):
    (X, y), rng = draw(seed), np.random.default_rng(seed)
    counts = rng.integers(0, 3, len(y))
    rows = rng.permutation(np.repeat(np.arange(len(y)), counts))
    expected = numbers(lee_bounds(X[rows], y[rows], 0, cells=1))
    counted = lee_bounds(
        X * [1, -1], 10 * y + 7, 0, cells=1, sample_weight=counts, weight_type="frequency"
    )
    assert_allclose(numbers(counted), 10 * expected)
    swapped = lee_bounds(X[rows], y[rows], 0, cells=1, treated_label=0)
    assert_allclose(numbers(swapped), expected[[1, 0, 3, 2]] * [-1, -1, 1, 1])


@pytest.mark.slow
def test_standard_errors_with_cells_match_the_simulated_spread():
    found = np.array([numbers(lee_bounds(*draw(seed, 2000), 0, cells=1)) for seed in range(400)])
    assert_allclose(found[:, 2:].mean(axis=0), found[:, :2].std(axis=0), rtol=0.1)


def test_without_attrition_it_is_the_difference_in_means():
    X, y = draw(0)
    X, y = X[~np.isnan(y)], y[~np.isnan(y)]
    found, gap = lee_bounds(X, y, 0), y[X[:, 0] == 1].mean() - y[X[:, 0] == 0].mean()
    assert_allclose(numbers(found)[:2], gap)
    assert_allclose(
        found.confidence_interval(), gap + np.array([-1, 1]) * 1.959964 * found.lower_se
    )


def test_bad_cells_are_named():
    X, y = draw(0)
    with pytest.raises(EstimationError, match="has only one arm"):
        lee_bounds(np.c_[X, np.arange(600)], y, 0, cells=2)
    with pytest.raises(EstimationError, match="One arm has no outcome"):
        lee_bounds(X, np.where(X[:, 0], y, np.nan), 0)
    with pytest.warns(IdentificationWarning, match="In 1 cells one arm has no outcome"):
        lee_bounds(X, np.where(X.any(axis=1), y, np.nan), 0, cells=1)
    with pytest.warns(IdentificationWarning, match="Use fewer cells"):
        lee_bounds(np.c_[X, np.arange(600) % 15], y, 0, cells=2)


@pytest.mark.slow
def test_intervals_cover_when_chance_hides_which_arm_is_seen_more():
    """The treatment keeps 2% more, far below the rest; often it seems to keep fewer."""
    hits = []
    for seed in range(200):
        rng = np.random.default_rng(seed)
        treated, chance = rng.random(2000) < 0.5, rng.random(2000)
        y = treated + rng.normal(size=2000) - 20 * (chance > 0.6)
        y[chance > 0.6 + 0.02 * treated] = np.nan
        low, high = lee_bounds(treated[:, None], y, 0).confidence_interval()
        hits.append(low <= 1 <= high)
    assert np.mean(hits) > 0.92
