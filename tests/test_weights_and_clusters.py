"""Sampling weights, frequencies and clusters, wherever they can be passed."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit
from sklearn.base import clone
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import skselect as sk
from skselect.datasets import make_credit, make_matching, make_roy, make_selection
from skselect.exceptions import FewClustersWarning

N, OUTCOME = 2000, [0, 1, 2]
RNG = np.random.default_rng(0)
WEIGHT, CLUSTERS = RNG.integers(500, 3000, N), RNG.integers(150, size=N)
MODELS = {
    "two-step": (sk.HeckmanRegressor(outcome_features=OUTCOME), make_selection, "coef"),
    "ml": (sk.HeckmanRegressor(outcome_features=OUTCOME, method="ml"), make_selection, "coef"),
    "classifier": (sk.HeckmanClassifier(outcome_features=OUTCOME), make_credit, "coef"),
    "any learner": (
        sk.SelectionCorrectedRegressor(LinearRegression(), outcome_features=OUTCOME, cv=2),
        make_selection,
        "mills_coef",
    ),
    "any classifier": (
        sk.SelectionCorrectedClassifier(LogisticRegression(), outcome_features=OUTCOME),
        make_credit,
        "rho",
    ),
    "switching": (sk.SwitchingRegressor(0, outcome_features=[1, 2]), make_roy, "effect"),
    "kernel": (sk.PropensityMatcher(0), make_matching, "effect"),
    "neighbours": (sk.NearestNeighborMatcher(0), make_matching, "effect"),
}
RESAMPLED = [name for name in MODELS if name != "neighbours"]


def case(name, n=N):
    model, make, attribute = MODELS[name]
    data = make(n, random_state=0)
    return clone(model), data.X, data.y, f"{attribute}_se_"


@pytest.mark.parametrize("name", RESAMPLED)
@pytest.mark.parametrize(
    "metadata", [{"sample_weight": WEIGHT}, {"clusters": CLUSTERS}], ids=["weights", "clusters"]
)
@pytest.mark.slow
def test_analytic_and_bootstrap_standard_errors_agree(name, metadata):
    model, X, y, se = case(name)
    draws = sk.bootstrap(model, X, y, n_resamples=250, random_state=0, **metadata)
    assert_allclose(getattr(model.fit(X, y, **metadata), se), draws.standard_error, rtol=0.15)


@pytest.mark.parametrize("name", RESAMPLED)
@pytest.mark.parametrize("is_piped", [False, True])
def test_resamples_ignore_the_scale_of_sampling_weights(name, is_piped):
    model, X, y, _ = case(name)
    model = make_pipeline(StandardScaler(), model) if is_piped else model
    plain, scaled = (
        sk.bootstrap(model, X, y, sample_weight=w, n_resamples=3, random_state=0).distribution
        for w in (WEIGHT, WEIGHT / 1e6)
    )
    assert_allclose(scaled, plain, rtol=1e-7)


def decomposition(matcher, X, y, **options):
    split = sk.decompose_bias(matcher, X, y, random_state=0, **options)
    deciles = split.by_decile()
    values = [split.summary()["estimate"], deciles["estimate"], deciles["std_error"]]
    return np.hstack([*values, split.test().p_value]), split.summary()["std_error"]


def test_the_decomposition_reads_both_kinds_of_weight():
    matcher, X, y, _ = case("kernel")
    matcher, y = matcher.set_params(trim=0.02), y - 2 * X[:, 0]
    plain, scaled = (
        decomposition(matcher, X, y, sample_weight=w, n_resamples=5) for w in (WEIGHT, WEIGHT / 1e3)
    )
    assert_allclose(np.hstack(scaled), np.hstack(plain), rtol=1e-7)
    counts = WEIGHT // 1000
    rows, matcher = np.repeat(np.arange(N), counts), matcher.set_params(weight_type="frequency")
    counted = decomposition(matcher, X, y, sample_weight=counts, n_resamples=300)
    repeated = decomposition(matcher, X[rows], y[rows], n_resamples=300)
    assert_allclose(counted[0], repeated[0], rtol=1e-7)
    assert_allclose(counted[1], repeated[1], rtol=0.2)


@pytest.mark.parametrize("name", [name for name in MODELS if name != "any learner"])
@pytest.mark.parametrize("is_clustered", [False, True])
def test_frequencies_are_repeated_rows_in_a_sandwich(name, is_clustered):
    model, X, y, se = case(name)
    if hasattr(model, "covariance"):
        model.set_params(covariance="robust")
    rows = np.repeat(np.arange(N), WEIGHT // 1000)
    expected = getattr(
        model.fit(X[rows], y[rows], None, CLUSTERS[rows] if is_clustered else None), se
    )
    model.set_params(weight_type="frequency")
    model.fit(X, y, WEIGHT // 1000, CLUSTERS if is_clustered else None)
    assert_allclose(getattr(model, se), expected, rtol=1e-6)


def test_frequencies_that_cannot_be_counts_are_refused():
    model, X, y, _ = case("two-step")
    with pytest.raises(ValueError, match="sums to 1.*weight_type='sampling'"):
        model.set_params(weight_type="frequency").fit(X, y, WEIGHT / WEIGHT.sum())


def test_the_leverage_correction_is_bell_and_mccaffreys_for_a_mean():
    rng, clusters = np.random.default_rng(0), np.repeat(np.arange(12), np.arange(5, 17))
    y = rng.normal(size=12)[clusters] + rng.normal(size=len(clusters))
    model = sk.HeckmanRegressor(outcome_features=[], if_fully_observed="ols")
    residual = y - y.mean()
    leverage = np.bincount(clusters, residual**2) / (residual @ residual)
    variance = np.sum(np.bincount(clusters, residual) ** 2 / (1 - leverage)) * 12 / 11
    model.fit(y[:, None], y, clusters=clusters)
    assert model.intercept_se_ == pytest.approx(np.sqrt(variance) / len(y))


def clustered_matching(seed, n_clusters):
    rng, clusters = np.random.default_rng(seed), np.arange(800) % n_clusters
    x, noise = rng.normal(size=(2, 800)) + rng.normal(size=(2, n_clusters))[:, clusters]
    treated = clusters % 5 < 2
    return np.c_[treated, x], x + noise, clusters


@pytest.mark.filterwarnings("ignore::skselect.exceptions.SelectionWarning")
@pytest.mark.parametrize("Matcher", [sk.PropensityMatcher, sk.NearestNeighborMatcher])
@pytest.mark.slow
def test_clustered_matching_intervals_cover(Matcher):
    p_values = []
    for seed in range(150):
        X, y, clusters = clustered_matching(seed, 40)
        fits = (Matcher(0).fit(X, y, clusters=own) for own in (clusters, None))
        p_values.append([fit.summary()["p_value"][0] for fit in fits])
    clustered, plain = np.mean(np.array(p_values) < 0.05, axis=0)
    assert 0.01 <= clustered <= 0.09 and plain > 0.3


@pytest.mark.filterwarnings("ignore::skselect.exceptions.SelectionWarning")
def test_the_decompositions_test_keeps_its_size_with_clusters():
    rejected = []
    for seed in range(120):
        X, y, clusters = clustered_matching(seed, 100)
        split = sk.decompose_bias(sk.PropensityMatcher(0), X, y, clusters=clusters, n_resamples=0)
        rejected.append(split.test().p_value < 0.05)
    assert np.mean(rejected) <= 0.09


@pytest.mark.parametrize("matcher", [sk.PropensityMatcher(0), sk.NearestNeighborMatcher(0)])
def test_weights_undo_sampling_on_the_outcome(matcher):
    data = make_matching(60_000, random_state=0)
    chance = np.where(data.X[:, 0] == 1, 0.5, 0.1 + 0.8 * expit(data.y))
    rows = np.random.default_rng(0).random(60_000) < chance
    assert matcher.fit(data.X[rows], data.y[rows]).effect_ < 1.85
    matcher.fit(data.X[rows], data.y[rows], 1 / chance[rows])
    assert abs(matcher.effect_ - 2) < 2.5 * matcher.effect_se_ < 0.1


@pytest.mark.parametrize("name", MODELS)
def test_few_clusters_warn_and_a_column_can_name_them(name):
    model, X, y, se = case(name, 600)
    X = pd.DataFrame(X).add_prefix("x").assign(site=np.arange(600) % 8)
    features = (
        "selection_features" if hasattr(model, "selection_features") else "propensity_features"
    )
    model.set_params(**{features: slice(0, -1)})
    with pytest.warns(FewClustersWarning, match="only 8 clusters"):
        fits = [clone(model).fit(X, y, clusters=own) for own in ("site", X.site)]
    assert_allclose(*(getattr(fit, se) for fit in fits))
    if hasattr(model, "summary"):
        table = fits[0].summary()
        row = -1 if table.index[0][-1] == "rho" else 0  # whose interval is not symmetric
        margin = table["upper_95"][row] - table["estimate"][row]
        assert margin == pytest.approx(stats.t(7).ppf(0.975) * table["std_error"][row])


def test_tests_and_bootstrap_intervals_allow_for_the_number_of_clusters():
    model, X, y, _ = case("two-step")
    model.fit(X, y, clusters=CLUSTERS % 12)
    t = model.mills_coef_ / model.mills_coef_se_
    assert model.selection_test_.p_value == pytest.approx(2 * stats.t(11).sf(abs(t)))
    draws = sk.bootstrap(model, X, y, clusters=CLUSTERS % 12, n_resamples=20, random_state=0)
    margin = draws.confidence_interval(method="normal")[1] - draws.estimate
    assert_allclose(margin, stats.t(11).ppf(0.975) * (12 / 11) ** 0.5 * draws.standard_error)


def test_a_treatment_in_two_clusters_warns():
    X, y, clusters = clustered_matching(0, 40)
    X[:, 0] = clusters < 2
    with pytest.warns(FewClustersWarning, match="treated rows lie in only 2"):
        sk.PropensityMatcher(0).fit(X, y, clusters=clusters)


@pytest.mark.usefixtures("close_figures")
def test_weights_and_clusters_are_not_forgotten_after_the_fit():
    heckman, X, y, _ = case("ml")
    matcher, M, outcome, _ = case("kernel")
    heckman.fit(X, y, WEIGHT, CLUSTERS), matcher.fit(M, outcome, WEIGHT, CLUSTERS)
    for call in (
        lambda: sk.bootstrap(heckman, X, y),
        lambda: sk.bootstrap(make_pipeline(matcher), M, outcome),
        lambda: sk.decompose_bias(matcher, M, outcome),
        lambda: heckman.marginal_effects(X),
        lambda: matcher.balance(M[::-1]),
        lambda: sk.plots.CoefficientDisplay.from_estimator(heckman, X, y),
        lambda: sk.plots.RhoProfileDisplay.from_estimator(heckman, X, y),
        lambda: sk.plots.SensitivityDisplay.from_estimator(matcher, M, outcome),
    ):
        with pytest.raises(ValueError, match="fitted with sample_weight, so pass"):
            call()
    with pytest.raises(ValueError, match="fitted with clusters, so pass"):
        sk.bootstrap(heckman, X, y, sample_weight=WEIGHT)
    assert_allclose(
        matcher.balance(M)["smd_after"], matcher.balance(M[::-1], WEIGHT[::-1])["smd_after"]
    )

    seen = ~np.isnan(y)
    shown = sk.plots.CoefficientDisplay.from_estimator(
        heckman, X, y, sample_weight=WEIGHT, clusters=CLUSTERS
    )
    plain = sk.HeckmanRegressor(if_fully_observed="ols")
    plain.fit(X[seen, :3], y[seen], WEIGHT[seen], CLUSTERS[seen])
    assert_allclose(shown.naive[1] / shown.naive[0], plain.coef_se_ / plain.coef_)


@pytest.mark.usefixtures("close_figures")
def test_the_effect_band_widens_with_clusters():
    X, y, clusters = clustered_matching(0, 20)
    plain, clustered = (
        sk.plots.EffectDisplay.from_estimator(sk.PropensityMatcher(0).fit(X, y, clusters=own))
        for own in (None, clusters)
    )
    assert np.median(clustered.standard_errors / plain.standard_errors) > 2
