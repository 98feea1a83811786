"""Regression-adjusted matching."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import r2_score
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.svm import LinearSVC

from skselect import NearestNeighborMatcher, PropensityMatcher, bootstrap, decompose_bias
from skselect.datasets import load_lalonde, make_matching
from skselect.exceptions import FarValueWarning
from skselect.metrics import neg_effect_error
from skselect.model_selection import TreatmentKFold

MATCHERS = [PropensityMatcher, NearestNeighborMatcher]


def sample(n=1500, seed=0):
    """The effect is 1. Treatment and outcome share a square and a product that a logit omits."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n, 3)), columns=list("abc"))
    shared = 0.5 * X.a**2 + X.b * X.c
    X["t"] = (rng.random(n) < expit(0.5 * shared + 0.5 * X.a - 0.8)) * 1
    return X, (shared + X.a + X.t + rng.normal(size=n)).to_numpy()


def covers(matcher, truth=1.0):
    return abs(matcher.effect_ - truth) < 3 * matcher.effect_se_


@pytest.mark.parametrize("Matcher", MATCHERS)
@pytest.mark.parametrize("estimand", ["att", "atc", "ate"])
def test_it_corrects_a_wrong_logit(Matcher, estimand):
    X, y = sample(4000)
    matcher = Matcher("t", outcome_model="auto", estimand=estimand).fit(X, y)
    assert covers(matcher)
    assert {"a", "a * a", "b * c"} <= set(matcher.outcome_terms_)
    paper = Matcher("t", outcome_model=None, estimand=estimand).fit(X, y)
    assert not covers(paper)
    table = matcher.summary()
    assert table["unadjusted"][0] == pytest.approx(paper.effect_)
    assert "b * c" in table.facts["comparison terms"]


@pytest.mark.parametrize("Matcher", MATCHERS)
@pytest.mark.parametrize("model", ["auto", "linear"])
@pytest.mark.parametrize("estimand", ["att", "atc", "ate"])
@pytest.mark.parametrize("exact", [None, ["g"]])
@pytest.mark.filterwarnings("ignore::skselect.exceptions.ImbalanceWarning")
def test_weights_reproduce_every_outcomes_effect(Matcher, model, estimand, exact):
    X, y = sample(600)
    X["g"], Y = np.arange(600) % 7, np.c_[y, y > 1]
    weight = np.random.default_rng(0).choice([0, 1, 2.5], 600)
    matcher = Matcher("t", outcome_model=model, estimand=estimand, exact=exact).fit(X, Y, weight)
    treated, comparison = matcher.weights_ * X.t, matcher.weights_ * (1 - X.t)
    assert_allclose([treated.sum(), comparison.sum()], matcher.n_matched_)
    assert_allclose((treated - comparison) @ Y / matcher.n_matched_, matcher.effect_)


def test_predictions_give_the_effect_and_survive_pickling():
    X, y = sample()
    matcher = pickle.loads(pickle.dumps(PropensityMatcher("t").fit(X, y)))
    rows = matcher.support_ & (X.t == 1)
    assert np.mean((y - matcher.predict(X))[rows]) == pytest.approx(matcher.effect_)
    assert_allclose(matcher.transform(X)[:, 2], matcher.predict(X))
    X, y = sample(seed=1)
    best = r2_score(y[X.t == 0], (0.5 * X.a**2 + X.b * X.c + X.a)[X.t == 0])
    assert matcher.score(X, y) > best - 0.01


@pytest.mark.parametrize("n", [1500, 30_000])
@pytest.mark.parametrize("is_discrete", [False, True])
def test_units_signs_and_order_change_nothing(n, is_discrete):
    X, y = sample(n)
    X = X.round() if is_discrete else X
    expected = PropensityMatcher("t").fit(X, y)
    order = np.random.default_rng(0).permutation(n)
    other = X.assign(a=1e6 + 1e3 * X.a, b=-X.b / 1e4)[["t", "c", "b", "a"]].iloc[order]
    actual = PropensityMatcher("t").fit(other, 5 - 100 * y[order])
    assert actual.effect_ == pytest.approx(-100 * expected.effect_, rel=1e-6)
    assert actual.effect_se_ == pytest.approx(100 * expected.effect_se_, rel=1e-6)


def test_the_order_of_a_categorys_levels_changes_nothing():
    X, y = sample()
    level = np.array(list("pqrs"))[np.arange(len(y)) % 4]
    y = y + (level == "p") * X.a
    effects = [
        PropensityMatcher("t").fit(X.assign(k=pd.Categorical(level, list(order))), y).effect_
        for order in ("pqrs", "srqp")
    ]
    assert effects[0] == pytest.approx(effects[1])


def test_predictions_of_a_binary_outcome_are_probabilities():
    X, y = sample()
    matcher = PropensityMatcher("t")
    for values in matcher.fit_transform(X, y > 1)[:, 2], matcher.predict(10 * X):
        assert (values.min(), values.max()) == (0, 1)


def test_far_rows_get_bounded_predictions():
    X, y = sample()
    assert np.abs(PropensityMatcher("t").fit(X, y).predict(1e6 * X)).max() < 4 * np.abs(y).max()


def test_a_comparisons_own_outcome_barely_enters_its_feature():
    X, y = sample(300)
    row, options = int(X.a.abs().where(X.t == 0).argmax()), {"bandwidth": 1.0}
    before = PropensityMatcher("t", **options).fit_transform(X, y)[row, 2]
    moved = y + 0.01 * (np.arange(300) == row)
    after = PropensityMatcher("t", **options).fit_transform(X, moved)[row, 2]
    in_sample = np.diff(
        [PropensityMatcher("t", **options).fit(X, v).predict(X)[row] for v in (y, moved)]
    )
    assert abs(after - before) < 0.15 * in_sample[0]


def test_a_learner_is_cross_fitted_on_the_scores_folds():
    X, y = sample()
    x, treated = X[["a", "b", "c"]].to_numpy(), X.t.to_numpy() == 1
    folds = list(StratifiedKFold(3, shuffle=True, random_state=1).split(x, treated))
    residual = y.copy()
    for train, test in folds:
        train = train[~treated[train]]
        residual[test] -= LinearRegression().fit(x[train], y[train]).predict(x[test])
    options = {"propensity": LogisticRegression(), "bandwidth": 0.5}
    expected = PropensityMatcher("t", outcome_model=None, cv=folds, **options).fit(X, residual)
    unseeded = StratifiedKFold(3, shuffle=True, random_state=np.random.RandomState(1))
    actual = PropensityMatcher("t", outcome_model=LinearRegression(), cv=unseeded, **options)
    assert actual.fit(X, y).effect_ == pytest.approx(expected.effect_)
    assert actual.effect_se_ == pytest.approx(expected.effect_se_)
    whole = LinearRegression().fit(x[~treated], y[~treated])
    assert_allclose(actual.predict(X), whole.predict(x) + expected.predict(X))
    assert len(actual.balance(X.iloc[::2])["smd_after"]) == 4


def test_a_classifier_models_a_binary_outcome():
    data = make_matching(4000, effect=0.0, random_state=0)
    matcher = PropensityMatcher(0, outcome_model=LogisticRegression()).fit(data.X, data.y > 0)
    assert covers(matcher, 0.0)
    assert len(np.unique(matcher.predict(data.X))) > 1000


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"outcome_model": "forest"}, "outcome_model must be"),
        ({"outcome_model": LinearRegression}, "outcome_model must be"),
        ({"outcome_model": LinearSVC()}, "predict_proba"),
        ({"outcome_model": None, "adjust": ["a"]}, "outcome_model is None"),
        (
            {"outcome_model": "linear", "propensity": "precomputed", "propensity_features": ["p"]},
            "Name them in adjust",
        ),
    ],
)
def test_bad_options_are_refused(options, message):
    X, y = sample(200)
    with pytest.raises(ValueError, match=message):
        PropensityMatcher("t", **options).fit(X.assign(p=expit(X.a)), y)


def test_adjust_alone_asks_neighbors_for_the_linear_model():
    X, y = sample()
    effects = [
        NearestNeighborMatcher("t", adjust=["b"], outcome_model=model).fit(X, y).effect_
        for model in (None, "linear")
    ]
    assert effects[0] == effects[1] != NearestNeighborMatcher("t").fit(X, y).effect_


def test_it_takes_whatever_columns_the_scores_learner_takes():
    X, y = sample()
    rows = np.arange(len(y))
    X = X.assign(a=X.a.mask(rows % 9 == 0), k=np.array(list("pqr"))[rows % 3], id=rows.astype(str))
    columns = make_column_transformer(
        (SimpleImputer(), ["a", "b", "c"]), (OneHotEncoder(handle_unknown="ignore"), ["k"])
    )
    matcher = PropensityMatcher("t", propensity=make_pipeline(columns, LogisticRegression()))
    assert covers(matcher.fit(X, y + 2 * X.a.isna()))
    assert "(a is missing)" in matcher.outcome_terms_
    assert np.isfinite(matcher.predict(X.assign(k="new", b=np.nan))).all()


def test_a_noisy_score_is_no_harm():
    data = make_matching(2000, random_state=0)
    assert covers(
        PropensityMatcher(0, propensity=HistGradientBoostingClassifier()).fit(data.X, data.y), 2
    )


@pytest.mark.parametrize(("code", "count"), [(999, 10), (-99_999, 1), (999, 150)])
def test_a_code_for_missing_is_survived_and_named(code, count):
    X, y = sample(2000)
    X["a"] = (45 + 10 * X.a).mask(np.arange(2000) < count, code)
    with pytest.warns(FarValueWarning, match=f"'a' is {code} in {count} of"):
        assert covers(PropensityMatcher("t").fit(X, y))


def test_many_small_strata():
    rng = np.random.default_rng(0)
    group, x = rng.integers(2000, size=40_000), rng.normal(size=40_000)
    level = rng.normal(size=2000)[group] / 2
    treated = x / 2 + level - 1 + rng.logistic(size=40_000) > 0
    y = x + 2 * level + treated + rng.normal(size=40_000)
    matcher = PropensityMatcher(0, exact=[2], propensity_features=[1])
    assert covers(matcher.fit(np.c_[treated, x + level, group], y))


@pytest.mark.parametrize(("n_rows", "n_columns"), [(50, 3), (50, 500), (1000, 500)])
def test_few_rows_and_many_columns(n_rows, n_columns):
    data = make_matching(n_rows, 3, base_rate=0.4, random_state=1)
    X = np.c_[data.X, np.random.default_rng(0).normal(size=(n_rows, n_columns - 3))]
    matcher = PropensityMatcher(0, propensity_features=[1, 2, 3], adjust=slice(1, None))
    paper = PropensityMatcher(0, outcome_model=None).fit(data.X, data.y)
    assert covers(matcher.fit(X, data.y), 2.0)
    assert matcher.effect_se_ < 1.5 * paper.effect_se_


@pytest.mark.parametrize("survey", ["cps", "psid"])
def test_the_training_experiment_is_recovered(survey):
    data = load_lalonde(comparison=survey)
    matcher = PropensityMatcher("treat").fit(data.X, data.y)
    assert abs(matcher.effect_ - data.experimental_effect) < matcher.effect_se_


@pytest.mark.filterwarnings("ignore::skselect.exceptions.ImbalanceWarning")
def test_a_model_of_few_columns_does_not_undo_the_match():
    data = load_lalonde()
    matcher = PropensityMatcher("treat", adjust=["age", "educ"], exact="black").fit(data.X, data.y)
    assert abs(matcher.effect_ - data.experimental_effect) < matcher.effect_se_
    gaps = (data.y - matcher.predict(data.X))[matcher.support_ & (data.X.treat == 1)]
    assert gaps.mean() == pytest.approx(matcher.effect_)
    assert len(matcher.balance(data.X.iloc[::2])["smd_after"]) == 9


@pytest.mark.parametrize("reselect", [False, True])
def test_the_bootstrap_agrees_with_the_standard_error(reselect):
    X, y = sample(1000)
    matcher = PropensityMatcher("t").fit(X, y)
    draws = bootstrap(matcher, X, y, n_resamples=150, reselect_bandwidth=reselect, random_state=0)
    assert draws.estimate == matcher.effect_
    assert draws.standard_error == pytest.approx(matcher.effect_se_, rel=0.15)


def test_the_decomposition_is_of_the_score_alone():
    X, y = sample()
    for options, model in [({}, None), ({"adjust": ["b"]}, "linear")]:
        default = PropensityMatcher("t", **options)
        named = PropensityMatcher("t", outcome_model=model, **options)
        splits = [decompose_bias(own, X, y - X.t, n_resamples=0) for own in (default, named)]
        assert splits[0].selection == splits[1].selection
        assert default.outcome_model == "auto"


def test_the_summary_says_whom_the_effect_describes():
    X, y = sample()
    assert PropensityMatcher("t", support=None).fit(X, y).summary().title.endswith(": ATT")
    matcher = PropensityMatcher("t", trim=0.05).fit(X, y)
    left_out = f"{X.t.sum() - matcher.n_matched_:.0f} of {X.t.sum()} treated rows left out"
    assert f"ATT on the common support ({left_out})" in str(matcher.summary())


@pytest.mark.parametrize("estimand", ["att", "atc"])
def test_the_error_score_finds_the_shift_that_trimming_causes(estimand):
    data = make_matching(20_000, heterogeneity=2.0, random_state=0)
    matcher = PropensityMatcher(0, trim=0.1, estimand=estimand).fit(data.X, data.y)
    described = data.X[:, 0] == (estimand == "att")
    shift = data.effects[described & matcher.support_].mean() - data[estimand]
    error = -neg_effect_error(matcher, data.X, data.y) - matcher.effect_se_**2
    assert np.sqrt(error) == pytest.approx(abs(shift), rel=0.1)


def test_the_error_score_finds_the_shift_that_smoothing_causes():
    data = make_matching(50_000, outcome="curved", random_state=0)
    fits = [
        PropensityMatcher(0, outcome_model=None, bandwidth=h).fit(data.X, data.y)
        for h in (0.2, 3.0)
    ]
    error = -neg_effect_error(fits[1], data.X, data.y) - fits[1].effect_se_ ** 2
    assert np.sqrt(error) == pytest.approx(abs(fits[1].effect_ - fits[0].effect_), rel=0.15)


@pytest.mark.parametrize(("heterogeneity", "is_trimmed"), [(0.0, True), (2.0, False)])
def test_a_search_trims_only_where_that_does_not_move_the_effect(heterogeneity, is_trimmed):
    data = make_matching(4000, separation=2.0, heterogeneity=heterogeneity, random_state=0)
    search = GridSearchCV(
        PropensityMatcher(0, bandwidth=0.5),
        {"trim": [0.0, 0.05]},
        scoring=neg_effect_error,
        cv=TreatmentKFold(0, n_splits=3),
    )
    assert (search.fit(data.X, data.y).best_params_["trim"] > 0) == is_trimmed


@pytest.mark.parametrize("Matcher", MATCHERS)
def test_the_error_score_takes_every_option(Matcher):
    X, y = sample()
    X["g"] = np.where(np.arange(len(y)) < 40, 5 * X.t, np.arange(len(y)) % 3)
    matcher = Matcher("t", estimand="ate", exact=["g"], scale="probability", trim=0.02)
    matcher.fit(X, np.c_[y, -y], 1 + np.arange(len(y)) % 2, np.arange(len(y)) // 10)
    assert 1 <= -neg_effect_error(matcher, X, None) / matcher.effect_se_[0] ** 2 + 1e-9 < 5
