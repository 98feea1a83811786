"""A matcher's sensitivity to a hidden confounder."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from oracles import logistic
from scipy import sparse
from scipy.special import expit
from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import skselect as sk
from skselect._sensitivity.omitted_variable import OmittedVariable, bias_scale, weight_moments
from skselect._sensitivity.rosenbaum import RosenbaumBounds, WalshAverages
from skselect.datasets import load_lalonde, make_matching

pytestmark = pytest.mark.filterwarnings("ignore::skselect.exceptions.SelectionWarning")
LOGIT = make_pipeline(StandardScaler(), logistic(C=1e15, solver="newton-cholesky", tol=1e-12))
CASES = {"ovb_att_nsw": "controls", "ovb_att_nsw_cps": "cps", "ovb_att_nsw_cps_unclipped": "cps"}


@pytest.mark.parametrize("name", CASES)
def test_bounds_agree_with_double_ml_given_its_nuisances(name, extensions_reference):
    expected = extensions_reference[name]
    X, y = load_lalonde(comparison=CASES[name], return_X_y=True)
    treated, y, n = X.pop("treat").to_numpy() == 1, y.to_numpy(), len(y)
    folds, share, fitted = PredefinedSplit(np.arange(n) % 5), treated.mean(), np.empty((2, n))
    p = cross_val_predict(LOGIT, X, treated, cv=folds, method="predict_proba")[:, 1]
    p = p.clip(expected["score_clipped_at"], 1 - expected["score_clipped_at"])
    for train, test in folds.split():
        for arm in (0, 1):
            own = train[treated[train] == arm]
            fitted[arm, test] = (
                LinearRegression()
                .fit(StandardScaler().fit(X).transform(X)[own], y[own])
                .predict(StandardScaler().fit_transform(X)[test])
            )
    terms = (treated - ~treated * p / (1 - p)) * (y - fitted[0]) / share
    moments, _ = weight_moments(p / (1 - p), treated, np.full(n, 1 / share), np.zeros(n))
    scale, on_scale = bias_scale((y - np.where(treated, *fitted[::-1])) ** 2, moments, np.ones(n))
    influence = np.array([(terms - terms.mean() * treated / share) / n, on_scale])
    model = OmittedVariable(terms.mean(), scale, influence @ influence.T, np.inf, is_one_sided=True)

    bounds, corrected = model.bounds(0.03, 0.03), expected["corrected"]
    assert_allclose([bounds.lower, bounds.upper], expected["bounds"], rtol=1e-7)
    assert_allclose([bounds.lower_se, bounds.upper_se], corrected["se_bounds"], rtol=1e-7)
    assert_allclose(model.interval(0.03, 0.03), corrected["interval"], rtol=1e-7)
    assert model.robustness_value(0) == pytest.approx(corrected["rv"], rel=1e-7)
    assert model.value_to_insignificance(0) == pytest.approx(corrected["rva"], rel=1e-6)


@pytest.mark.parametrize("name", ["ovb_att_nsw", "ovb_att_nsw_cps_unclipped"])
def test_a_matcher_with_those_learners_has_those_nuisances(name, extensions_reference):
    X, y = load_lalonde(comparison=CASES[name], return_X_y=True)
    lines = make_pipeline(StandardScaler(), LinearRegression())
    folds = PredefinedSplit(np.arange(len(y)) % 5)
    matcher = sk.PropensityMatcher(
        "treat", propensity=LOGIT, outcome_model=lines, cv=folds, support=None
    )
    found, expected = sk.sensitivity(matcher.fit(X, y), X, y), extensions_reference[name]
    assert_allclose([found.sigma2, found.nu2], [expected["sigma2"], expected["nu2"]], rtol=1e-7)
    assert_allclose(np.diff(found.bounds(0.03, 0.03)), np.diff(expected["bounds"]), rtol=1e-7)
    table = matcher.summary()
    assert_allclose(found.confidence_interval(0, 0), [table["lower_95"][0], table["upper_95"][0]])


def confounded(n=30_000):
    """The hidden variable is as strong as column 1, and column 2 does nothing."""
    rng = np.random.default_rng(0)
    x, hidden = rng.normal(size=(n, 2)), rng.normal(size=n)
    treated = rng.random(n) < expit(0.4 * (x[:, 0] + hidden) - 0.5)
    return np.c_[treated, x], treated + 0.4 * (x[:, 0] + hidden) + rng.normal(size=n)


@pytest.mark.parametrize(
    "matcher",
    [
        sk.PropensityMatcher(0),
        sk.PropensityMatcher(0, estimand="ate", outcome_model=None),
        sk.PropensityMatcher(0, estimand="atc", trim=0.05),
        sk.PropensityMatcher(0, population_share=0.05, outcome_model="linear"),
        sk.NearestNeighborMatcher(0, n_neighbors=4),
    ],
)
def test_an_equally_strong_benchmark_reaches_the_truth(matcher):
    X, y = confounded()
    found = sk.sensitivity(matcher.fit(X, y), X, y, benchmarks={"twin": 1, "idle": 2}, null=1)
    assert matcher.effect_ - 1 > 8 * matcher.effect_se_
    # The twin explains 0.16 of a variance of 1.16, and raises the mean odds by exp(0.08).
    outcome_share, treatment_share = found.benchmarks["twin"]
    assert outcome_share == pytest.approx(0.16 / 1.16, abs=0.02) and 0.04 < treatment_share < 0.12
    assert found.bounds(outcome_share, treatment_share)[0] < 1 < found.bounds(0.07, 0.03)[0]
    assert found.bounds(*found.benchmarks["idle"])[0] == pytest.approx(matcher.effect_, abs=0.002)
    assert found.bounds(*[found.robustness_value] * 2)[0] == pytest.approx(1)
    assert found.confidence_interval(*[found.value_to_insignificance] * 2)[0] == pytest.approx(1)


def test_containers_and_outcomes_give_the_same_answer():
    X, y = confounded(1000)
    frame = pd.DataFrame(X, columns=list("dab"), index=np.arange(1000) % 7)
    matcher = sk.PropensityMatcher(0, outcome_model=LinearRegression(), bandwidth=1.0)
    expected = sk.sensitivity(clone(matcher).fit(X, y), X, y, benchmarks=[1]).summary()["lower_95"]
    two = pd.DataFrame({"other": y**2, "pay": y})
    for own in (frame, pl.from_pandas(frame), sparse.csr_array(X)):
        found = sk.sensitivity(
            clone(matcher).fit(own, two), own, two, benchmarks=[1], outcome="pay"
        )
        assert_allclose(found.summary()["lower_95"], expected, rtol=1e-5)
    with pytest.raises(ValueError, match="benchmarks must be columns that the score"):
        sk.sensitivity(matcher.set_params(propensity_features=[2]).fit(X, y), X, y, benchmarks=[1])


def test_a_noisy_or_precomputed_score_does_not_flatter():
    data = make_matching(1500, random_state=0)
    logit = sk.PropensityMatcher(0).fit(data.X, data.y)
    usual = sk.sensitivity(logit, data.X, data.y)
    forest = sk.PropensityMatcher(0, propensity=RandomForestClassifier(20, random_state=0), cv=2)
    assert sk.sensitivity(forest.fit(data.X, data.y), data.X, data.y).nu2 > 0.8 * usual.nu2
    X = np.c_[data.X[:, 0], logit.propensity_]
    given = sk.sensitivity(
        sk.PropensityMatcher(0, propensity="precomputed").fit(X, data.y), X, data.y
    )
    assert given.nu2 == pytest.approx(usual.nu2, rel=0.01) and given.sigma2 > usual.sigma2


@pytest.mark.parametrize("name", ["rosenbaum_nsw_gain", "rosenbaum_mroz_couples"])
@pytest.mark.parametrize("replace", [False, True])
def test_rosenbaum_agrees_with_the_reference(name, replace, lalonde, mroz, extensions_reference):
    trained, couples = lalonde.frame.query("treat == 1"), mroz.frame.query("inlf == 1")
    y = np.r_[trained.re78, trained.re75] if "nsw" in name else np.r_[couples.huswage, couples.wage]
    treated, pair = np.divmod(np.arange(len(y))[::-1], len(y) // 2)
    X, expected = np.c_[treated, pair, np.full(len(y), 0.5)], extensions_reference[name]
    matcher = sk.NearestNeighborMatcher(0, propensity="precomputed", exact=1, replace=replace)
    rows = pd.DataFrame(expected["rows"])
    found = sk.sensitivity(matcher.fit(X, y), X, y, gamma=rows.gamma).rosenbaum
    assert found.gamma_to_overturn == pytest.approx(expected["gamma_where_p_upper_is_05"], rel=1e-9)
    table = found.summary().to_frame()
    assert_allclose(
        table[["p_lower", "p_upper"]], rows[["p_lower", "p_upper"]], rtol=1e-8, atol=1e-300
    )
    assert_allclose(table[["lower", "upper"]], np.vstack(rows.hodges_lehmann), rtol=1e-8)
    assert_allclose(table[["lower_95", "upper_95"]], np.vstack(rows.interval_95), rtol=1e-8)
    flipped = sk.sensitivity(matcher.fit(X, -y), X, -y).rosenbaum
    assert flipped.gamma_to_overturn == found.gamma_to_overturn


@given(seed=st.integers(0, 1000), digits=st.sampled_from([-1, 0, 8]))
def test_walsh_averages_match_a_full_list(seed, digits):
    d = np.random.default_rng(seed).normal(scale=3, size=60).round(digits)
    listed = np.sort((d[:, None] + d)[np.triu_indices(60)] / 2)
    walsh = WalshAverages(*np.unique(d, return_counts=True))
    assert_allclose(
        [walsh.at_rank(k + 0.5) for k in (0, 100, 915, 1829)], listed[[0, 100, 915, 1829]]
    )


def test_rosenbaum_needs_independent_pairs():
    data = make_matching(600, discrete=True, random_state=0)
    paired = sk.NearestNeighborMatcher(0, replace=False).fit(data.X, data.y)
    draws = [
        sk.sensitivity(paired, data.X, data.y, random_state=seed).rosenbaum for seed in range(20)
    ]
    assert len(draws[0].differences) == paired.n_matched_
    assert np.mean([own.differences for own in draws]) == pytest.approx(paired.effect_, abs=0.03)
    reused = sk.NearestNeighborMatcher(0).fit(data.X, data.y)
    assert sk.sensitivity(reused, data.X, data.y).rosenbaum is None
    with pytest.raises(ValueError, match="gamma needs 1:1 pairs"):
        sk.sensitivity(reused, data.X, data.y, gamma=[2])


def test_rounding_error_parts_no_tie_in_rosenbaums_interval():
    rng = np.random.default_rng(0)
    steps, base = rng.integers(-2, 5, 40), rng.integers(0, 90, 40)
    exact, rounded = 0.125 * steps, (0.1 * (base + steps) - 0.1 * base) * 1.25
    assert len(np.unique(rounded)) > len(np.unique(exact))
    first, second = (
        RosenbaumBounds(own, np.linspace(1, 4, 60)).summary() for own in (exact, rounded)
    )
    for name in ("p_upper", "lower", "lower_95", "upper_95"):
        assert_allclose(second[name], first[name], atol=1e-10)
