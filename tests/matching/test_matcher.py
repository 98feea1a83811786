"""The matchers against direct computations."""

import numpy as np
import oracles
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logit
from scipy.stats import norm
from sklearn.base import clone
from sklearn.feature_selection import SequentialFeatureSelector
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, StratifiedKFold, cross_val_predict

from skselect import NearestNeighborMatcher, PropensityMatcher, bootstrap, metrics
from skselect.datasets import make_matching
from skselect.exceptions import UnmatchedWarning
from skselect.model_selection import TreatmentKFold

both_matchers = pytest.mark.parametrize("Matcher", [PropensityMatcher, NearestNeighborMatcher])


def sample(n=600, seed=0, **design):
    data = make_matching(n, random_state=seed, **design)
    return data.X, data.y, data.X[:, 0] == 1


@pytest.mark.parametrize("scale", ["log-odds", "probability"])
@pytest.mark.parametrize("support", ["density", "range", (0.2, 0.6), None])
@pytest.mark.parametrize("propensity", ["logit", "probit"])
def test_effect_and_support(scale, support, propensity):
    X, y, treated = sample(outcome="curved")
    matcher = PropensityMatcher(
        0,
        scale=scale,
        support=support,
        propensity=propensity,
        bandwidth=2.5,
        outcome_model=None,
        trim=0.02 if support == "density" else 0,
    ).fit(X, y)
    p = matcher.propensity_
    score = p if scale == "probability" else logit(p)
    inside = {
        "density": oracles.density_support(score, treated, 0.02),
        "range": (p >= max(p[treated].min(), p[~treated].min()))
        & (p <= min(p[treated].max(), p[~treated].max())),
        (0.2, 0.6): (p >= 0.2) & (p <= 0.6),
        None: p > 0,
    }[support]
    assert_array_equal(matcher.support_, inside)
    imputed, _ = oracles.smooth(score[~treated], y[~treated], score[treated & inside], 2.5)
    assert matcher.effect_ == pytest.approx(np.mean(y[treated & inside] - imputed), rel=1e-10)
    assert_allclose(matcher.transform(X)[treated & inside, 2], imputed, atol=1e-10)
    assert_array_equal(matcher.transform(X)[:, :2], np.c_[p, inside])


def test_probit_solves_its_likelihood_equations():
    X, y, treated = sample()
    index = norm.ppf(PropensityMatcher(0, propensity="probit").fit(X, y).propensity_)
    sign = 2 * treated - 1
    assert_allclose(
        sign * oracles.mills(sign * index) @ oracles.with_intercept(X[:, 1:]), 0, atol=1e-8
    )


@pytest.mark.parametrize("trim", [0, 0.02, 0.3])
def test_screened_density_support_is_exact(trim):
    rng = np.random.default_rng(0)
    score = np.r_[rng.normal(1, 1, 2000), rng.normal(-1, 0.7, 2500), rng.normal(2.5, 0.6, 500)]
    treated, new = np.arange(5000) < 2000, np.linspace(-4, 5, 700)
    matcher = PropensityMatcher(0, propensity="precomputed", trim=trim)
    matcher.fit(np.c_[treated, 1 / (1 + np.exp(-score))], score)
    assert_array_equal(matcher.support_, oracles.density_support(score, treated, trim))
    flags = matcher.transform(np.c_[0 * new, 1 / (1 + np.exp(-new))])[:, 1]
    assert_array_equal(flags, oracles.density_support(score, treated, trim, at=new))


@both_matchers
def test_outside_the_support_predict_takes_the_nearest_supported_score(Matcher):
    data = make_matching(800, random_state=0)
    matcher = Matcher(0, propensity="precomputed", support=(0.2, 0.6)).fit(
        np.c_[data.X[:, 0], data.propensity], data.y
    )
    output = matcher.transform([[np.nan, p] for p in (0.0, 0.2, 0.6, 0.99)])
    assert_array_equal(output[:, 1], [0, 1, 1, 0])
    assert_allclose(output[[0, 3], 2], output[[1, 2], 2])


@both_matchers
@pytest.mark.parametrize("estimand", ["att", "atc", "ate"])
@pytest.mark.parametrize(
    "options", [{}, {"adjust": [1, 2]}, {"exact": [6]}, {"population_share": 0.1}]
)
def test_weights_reproduce_every_outcomes_effect(Matcher, estimand, options):
    X, y, treated = sample()
    X, Y, weight = np.c_[X, X[:, 3] > 0], np.c_[y, y**2], np.random.default_rng(0).random(600) + 0.5
    matcher = Matcher(0, estimand=estimand, **options).fit(X, Y, weight)
    w = matcher.weights_
    assert_allclose([w[treated].sum(), w[~treated].sum()], matcher.n_matched_)
    assert_allclose((w * (2 * treated - 1)) @ Y / matcher.n_matched_, matcher.effect_)
    assert matcher.predict(X).shape == matcher.predict_effect(X).shape == (600, 2)
    assert matcher.effect_se_.shape == (2,) and len(matcher.get_feature_names_out()) == 4


@both_matchers
def test_estimands_are_consistent(Matcher):
    X, y, treated = sample(heterogeneity=1.0)
    att, atc, ate = (Matcher(0, estimand=e, support=None).fit(X, y) for e in ("att", "atc", "ate"))
    flipped = Matcher(0, treated_label=0, support=None).fit(X, y)
    assert_allclose([atc.effect_, atc.effect_se_], [-flipped.effect_, flipped.effect_se_])
    assert ate.effect_ == pytest.approx(np.where(treated, att.effect_, atc.effect_).mean())


@pytest.mark.parametrize(
    "matcher",
    [
        PropensityMatcher(0, bandwidth=0.4),
        PropensityMatcher(0, bandwidth=0.4, kernel="gaussian", ridge=False),
        NearestNeighborMatcher(0, n_neighbors=3),
    ],
)
def test_exact_strata_are_separate_problems(matcher):
    data = make_matching(900, random_state=0)
    X = pd.DataFrame(
        {"d": data.X[:, 0], "p": data.propensity, "site": np.resize(["a", "b", "c"], 900)}
    )
    matcher.set_params(propensity="precomputed", support="range")
    parts = [clone(matcher).fit(X.loc[X.site == s, ["d", "p"]], data.y[X.site == s]) for s in "abc"]
    joint = clone(matcher).set_params(exact="site").fit(X, data.y)
    expected = np.average([p.effect_ for p in parts], weights=[p.n_matched_ for p in parts])
    assert joint.effect_ == pytest.approx(expected, rel=1e-9)
    assert_allclose(
        joint.predict(X[X.site == "b"]),
        parts[1].predict(X.loc[X.site == "b", ["d", "p"]]),
        atol=1e-8,
    )
    unseen = joint.transform(X[:1].assign(site="new"))
    assert_allclose(unseen[0, 1:], [0, data.y[X.d == 0].mean()])


def test_adjustment_is_robinsons():
    X, y, treated = sample()
    matcher = PropensityMatcher(
        0, outcome_model="linear", adjust=[1, 5], bandwidth=2.5, support=None
    ).fit(X, y)
    score, columns = logit(matcher.propensity_), X[:, [1, 5]]
    own = score[~treated]
    residuals = np.array(
        [v - oracles.smooth(own, v, own, 2.5)[0] for v in np.c_[y, columns][~treated].T]
    )
    adjusted = y - columns @ np.linalg.lstsq(residuals[1:].T, residuals[0], rcond=None)[0]
    imputed, _ = oracles.smooth(own, adjusted[~treated], score[treated], 2.5)
    assert matcher.effect_ == pytest.approx(np.mean(adjusted[treated] - imputed), rel=1e-9)
    assert matcher.effect_ == pytest.approx(np.mean((y - matcher.predict(X))[treated]), rel=1e-9)


@both_matchers
def test_adjusting_for_all_the_scores_covariates(Matcher):
    X, y, _ = sample(4000, covariate_strength=3.0)
    matcher = Matcher(0, adjust=slice(None)).fit(X, y)
    assert abs(matcher.effect_ - 2) < 3 * matcher.effect_se_ < 0.2


def test_difference_in_differences_removes_a_fixed_bias():
    X, y, treated = sample(5000)
    before = 3.0 * treated + X[:, 1]
    matcher = PropensityMatcher(0)
    assert matcher.fit(X, y + before).effect_ > 4.5
    assert matcher.fit(X, (y + before) - before).effect_ == pytest.approx(2, abs=0.1)


def test_population_share_weights_the_likelihood():
    X, y, treated = sample()
    weight = np.where(treated, 0.03 / treated.mean(), 0.97 / (1 - treated.mean()))
    p = PropensityMatcher(0, population_share=0.03).fit(X, y).propensity_
    assert_allclose((weight * (treated - p)) @ oracles.with_intercept(X[:, 1:]), 0, atol=1e-8)


def test_a_classifier_is_cross_fitted():
    X, y, treated = sample()
    folds = StratifiedKFold(5, shuffle=True, random_state=3)
    p = cross_val_predict(
        LogisticRegression(), X[:, 1:], treated, cv=folds, method="predict_proba"
    )[:, 1]
    matcher = PropensityMatcher(
        0, propensity=LogisticRegression(), outcome_model=None, random_state=3
    ).fit(X, y)
    assert_allclose(matcher.propensity_, p)
    assert matcher.effect_ == pytest.approx(
        PropensityMatcher(0, propensity="precomputed").fit(np.c_[treated, p], y).effect_
    )


@pytest.mark.parametrize(
    "options",
    [{}, {"propensity": "probit", "estimand": "ate"}, {"adjust": [1]}, {"population_share": 0.1}],
)
@pytest.mark.slow
def test_analytic_standard_error_agrees_with_the_simulated_spread(options):
    fits = [
        PropensityMatcher(0, **options).fit(*sample(1500, seed, covariate_strength=1.5)[:2])
        for seed in range(300)
    ]
    assert np.mean([m.effect_se_ for m in fits]) == pytest.approx(
        np.std([m.effect_ for m in fits]), rel=0.15
    )


def test_standard_error_on_many_rows_agrees_with_the_bootstrap():
    X, y, _ = sample(20_000, covariate_strength=1.5)
    matcher = PropensityMatcher(0, bandwidth=0.5)
    spread = bootstrap(matcher, X, y, n_resamples=200, random_state=0).standard_error
    assert matcher.fit(X, y).effect_se_ == pytest.approx(spread, rel=0.15)


@both_matchers
def test_predict_effect_follows_the_score(Matcher):
    data = make_matching(20_000, heterogeneity=1.0, random_state=0)
    X, middle = np.c_[data.X[:, 0], data.propensity], np.abs(data.effects - 2.3) < 1
    matcher = Matcher(0, propensity="precomputed").fit(X, data.y)
    assert_allclose(matcher.predict_effect(X[middle]), data.effects[middle], atol=0.25)


@pytest.mark.parametrize(
    "matcher", [PropensityMatcher(0, bandwidth=0.15), NearestNeighborMatcher(0, n_neighbors=2)]
)
def test_fit_transform_leaves_a_rows_own_outcome_out(matcher):
    data = make_matching(150, random_state=0)
    X, y = np.c_[data.X[:, 0], data.propensity.round(2)], data.y
    matcher.set_params(propensity="precomputed", support=(0.2, 0.5))
    expected = [
        clone(matcher).fit(np.delete(X, i, 0), np.delete(y, i)).predict(X[[i]])[0]
        for i in range(150)
    ]
    assert_allclose(matcher.fit_transform(X, y)[:, 2], expected, atol=1e-9)


def test_balance_matches_direct_moments():
    X, y, treated = sample()
    matcher = PropensityMatcher(0).fit(X, y)
    table, w = matcher.balance(X), matcher.weights_
    means = [np.average(X[rows, 1:], axis=0, weights=w[rows]) for rows in (treated, ~treated)]
    assert_allclose(
        table["smd_after"][1:], (means[0] - means[1]) / X[treated, 1:].std(axis=0, ddof=1)
    )
    assert_allclose(
        table["var_ratio_before"][1:],
        X[treated, 1:].var(axis=0, ddof=1) / X[~treated, 1:].var(axis=0, ddof=1),
    )
    assert (
        f"{w[~treated].sum() ** 2 / (w[~treated] ** 2).sum():.1f} after"
        in table.facts["effective comparison rows"]
    )
    assert_allclose(matcher.balance(X[::-1])["smd_after"], table["smd_after"], atol=1e-10)


@pytest.mark.filterwarnings("ignore:.*got fewer than the 2 neighbours")
def test_matched_pairs_respect_caliper_and_strata():
    X, y, _ = sample()
    X = np.c_[X, np.arange(600) % 7]
    for replace in (True, False):
        with pytest.warns(UnmatchedWarning, match="found no match"):
            matcher = NearestNeighborMatcher(
                0, caliper=0.05, exact=6, replace=replace, n_neighbors=2
            ).fit(X, y)
        pairs, score = matcher.matched_pairs(), logit(matcher.propensity_)
        row, match = pairs["row"], pairs["match"]
        assert (X[row, 6] == X[match, 6]).all() and (
            np.abs(score[row] - score[match]) <= 0.05 * score.std(ddof=1)
        ).all()
        assert replace or len(set(match)) == len(match)
        assert pairs["weight"] @ (y[row] - y[match]) / len(set(row)) == pytest.approx(
            matcher.effect_
        )


def test_search_rejects_bad_bandwidths_and_heavy_trimming():
    X, y, _ = sample(4000, outcome="wavy")
    grid = {"bandwidth": [0.002, 0.3, 20.0], "trim": [0.02, 0.4]}
    search = GridSearchCV(PropensityMatcher(0), grid, cv=TreatmentKFold(0), error_score="raise")
    assert search.fit(X, y).best_params_ == {"bandwidth": 0.3, "trim": 0.02}


def test_scorers():
    X, y, treated = sample()
    matcher = PropensityMatcher(0).fit(X, y)
    assert metrics.comparison_r2(matcher, X, y) == pytest.approx(matcher.score(X, y))
    squares = (y - matcher.predict(X))[~treated] ** 2
    assert metrics.comparison_neg_mean_squared_error(matcher, X, y) == pytest.approx(
        -squares.mean()
    )
    assert metrics.share_in_support(matcher, X, y) == pytest.approx(
        matcher.support_[treated].mean()
    )
    assert metrics.neg_imbalance(matcher, X, y) == pytest.approx(
        -np.abs(matcher.balance(X)["smd_after"][1:]).mean()
    )
    hits = (matcher.propensity_ > 0.4) == treated
    assert metrics.make_hit_rate_scorer(0.4)(matcher, X, y) == pytest.approx(hits.mean())


def test_hit_rate_selects_the_covariates_that_predict_treatment():
    X, _, treated = sample(3000, n_features=1, separation=2.0)
    X = np.c_[np.random.default_rng(1).normal(size=(3000, 2)), X[:, 1]]
    selector = SequentialFeatureSelector(
        LogisticRegression(), n_features_to_select=1, scoring=metrics.hit_rate
    )
    assert list(selector.fit(X, treated).get_support()) == [False, False, True]


@pytest.mark.parametrize("kernel", ["epanechnikov", "triangular", "gaussian"])
def test_many_rows_are_swept_in_slabs_to_the_same_answer(kernel):
    X, y, treated = sample(300_000, n_features=2)
    matcher = PropensityMatcher(0, bandwidth=0.02, kernel=kernel).fit(X, y)
    counted = treated & matcher.support_
    assert matcher.effect_ == pytest.approx(
        np.mean(y[counted] - matcher.predict(X[counted])), rel=1e-10
    )
    assert matcher.effect_ == pytest.approx(
        matcher.weights_ * (2 * treated - 1) @ y / counted.sum(), rel=1e-10
    )
