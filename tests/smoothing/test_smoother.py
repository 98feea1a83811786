import numpy as np
import oracles
import pytest
from numpy.testing import assert_allclose

from skselect import LocalLinearRegressor

FITS = [{"degree": 0}, {"ridge": True}, {"ridge": False}]


def sample(n, seed=0, frequency=3):
    rng = np.random.default_rng(seed)
    x = rng.standard_t(5, n)
    return x, np.sin(frequency * x) + rng.normal(size=n)


@pytest.mark.parametrize("kernel", oracles.KERNELS)
@pytest.mark.parametrize("options", FITS)
@pytest.mark.parametrize("h", [0.03, 0.5, 1e6])
def test_matches_the_direct_sum(kernel, options, h):
    x, y = sample(800)
    x[:200] = x[:200].round(1) + 0.0123  # ties
    weight, targets = np.random.default_rng(1).random(800) + 0.1, np.linspace(3, -3, 201)
    model = LocalLinearRegressor(bandwidth=h, kernel=kernel, **options).fit(x[:, None], y, weight)
    as_counts = weight * weight.sum() / (weight @ weight)  # they sum to Kish's sample size
    expected, count = oracles.smooth(x, y, targets, h, kernel, weight=as_counts, **options)
    assert (count > 5).sum() > 50
    assert_allclose(
        model.predict(targets[:, None])[count > 5], expected[count > 5], atol=1e-9, rtol=0
    )


@pytest.mark.parametrize("kernel", ["epanechnikov", "biweight", "gaussian"])
def test_stays_exact_on_many_points_far_from_zero(kernel):
    x, y = sample(200_000)
    x, y, targets = x + 1e6, y + 1e6, np.linspace(-4, 4, 15) + 1e6
    model = LocalLinearRegressor(bandwidth=0.2, kernel=kernel, ridge=False).fit(x[:, None], y)
    expected, _ = oracles.smooth(x, y - 1e6, targets, 0.2, kernel, ridge=False)
    assert_allclose(model.predict(targets[:, None]) - 1e6, expected, atol=1e-8, rtol=0)


def test_an_outlier_does_not_spoil_distant_fits():
    x, y = sample(2000)
    y[x.argmin()], targets = 1e14, np.linspace(-1, 2, 20)
    actual = LocalLinearRegressor(bandwidth=0.3).fit(x[:, None], y).predict(targets[:, None])
    assert_allclose(actual, oracles.smooth(x, y, targets, 0.3)[0], atol=1e-9)


@pytest.mark.parametrize("kernel", oracles.KERNELS)
@pytest.mark.parametrize("options", FITS)
def test_leave_one_out_error_matches_refitting(kernel, options):
    rng = np.random.default_rng(0)
    x, y, bandwidths = rng.random(150).round(2), rng.normal(size=150), [0.123, 0.377]
    model = LocalLinearRegressor(bandwidth=bandwidths, kernel=kernel, **options).fit(x[:, None], y)
    fits = [
        oracles.smooth(x, y, x, h, kernel, weight=1 - np.eye(150), **options)[0] for h in bandwidths
    ]
    assert_allclose(
        model.cv_results_["mean_squared_error"], np.mean((y - fits) ** 2, axis=1), rtol=1e-9
    )


@pytest.mark.parametrize(("frequency", "trend"), [(1, 0), (8, 0), (40, 0), (8, 1000)])
def test_binned_search_finds_the_exact_minimum(frequency, trend):
    x, y = sample(20_000, frequency=frequency)
    x, y = (
        np.tanh(x)[:, None],
        np.sin(frequency * np.tanh(x)) + y - np.sin(frequency * x) + trend * np.tanh(x),
    )
    chosen = LocalLinearRegressor().fit(x, y).bandwidth_
    exact = LocalLinearRegressor(bandwidth=chosen * 1.5 ** np.arange(-4, 5), n_jobs=2).fit(x, y)
    errors = exact.cv_results_["mean_squared_error"]
    assert errors[4] < errors.min() * 1.001


@pytest.mark.parametrize(("kernel", "constant"), [("epanechnikov", 15), ("gaussian", 0.2821)])
def test_plugin_is_near_the_asymptotic_optimum(kernel, constant):
    rng = np.random.default_rng(0)
    x = rng.random(20_000)
    y = np.sin(4 * np.pi * x) + rng.normal(size=20_000)
    optimum = (constant / ((4 * np.pi) ** 4 / 2 * 20_000)) ** 0.2
    model = LocalLinearRegressor(bandwidth="plugin", kernel=kernel).fit(x[:, None], y)
    assert model.bandwidth_ == pytest.approx(optimum, rel=0.15)


@pytest.mark.parametrize("kernel", oracles.KERNELS)
def test_an_empty_window_widens_to_the_nearest_points(kernel):
    x, targets = np.array([0.0, 1, 2, 10, 11])[:, None], np.array([[3.0], [6], [9], [50]])
    model = LocalLinearRegressor(bandwidth=0.01, kernel=kernel).fit(x, 5 + x[:, 0])
    assert_allclose(model.predict(targets), [7, 11, 15, 16])
    assert_allclose(
        model.set_params(ridge=False).fit(x, 5 + x[:, 0]).predict(targets), 5 + targets[:, 0]
    )


@pytest.mark.parametrize("bandwidth", ["cv", "plugin", [0.1, 1.0]])
@pytest.mark.parametrize("n", [1, 2, 50])
def test_a_constant_feature_gives_the_mean(bandwidth, n):
    model = LocalLinearRegressor(bandwidth=bandwidth).fit(np.ones((n, 1)), np.arange(n))
    assert_allclose(model.predict([[1.0], [7.0]]), (n - 1) / 2, atol=1e-12)


def test_survey_weights_do_not_shrink_the_bandwidth():
    x, y = sample(600)
    plain = LocalLinearRegressor().fit(x[:, None], y).bandwidth_
    weighted = LocalLinearRegressor().fit(x[:, None], y, np.full(600, 1000.5)).bandwidth_
    assert plain / 2 < weighted < 4 * plain


def test_refuses_two_features():
    with pytest.raises(ValueError, match="one feature"):
        LocalLinearRegressor().fit(np.ones((5, 2)), np.ones(5))


def test_copies_of_a_row_do_not_predict_each_other():
    x, y = sample(600)
    plain = LocalLinearRegressor().fit(x[:, None], y).bandwidth_
    tripled = LocalLinearRegressor().fit(np.tile(x, 3)[:, None], np.tile(y, 3)).bandwidth_
    assert tripled == pytest.approx(plain, rel=0.5)


def test_a_far_outlier_in_x_does_not_hide_the_curve():
    x, y = sample(3000)
    plain = LocalLinearRegressor().fit(x[:, None], y).bandwidth_
    x[0] = 1e7
    assert LocalLinearRegressor().fit(x[:, None], y).bandwidth_ == pytest.approx(plain, rel=0.5)


@pytest.mark.parametrize("kernel", ["epanechnikov", "gaussian"])
@pytest.mark.parametrize("ridge", [True, False])
def test_tight_clusters(kernel, ridge):
    rng = np.random.default_rng(0)
    x = rng.integers(3, size=30_000) + 1e-6 * rng.normal(size=30_000)
    y = x + rng.normal(size=30_000)
    model = LocalLinearRegressor(bandwidth=0.1, kernel=kernel, ridge=ridge).fit(x[:, None], y)
    expected, _ = oracles.smooth(x, y, x[:20], 0.1, kernel, ridge=ridge)
    assert_allclose(model.predict(x[:, None])[:20], expected, atol=1e-8, rtol=0)
