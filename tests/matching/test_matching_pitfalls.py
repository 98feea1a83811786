"""Inputs on which matching goes wrong in silence."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, PolynomialFeatures, StandardScaler
from sklearn.tree import DecisionTreeClassifier

from skselect import NearestNeighborMatcher, PropensityMatcher
from skselect.datasets import make_matching
from skselect.exceptions import (
    IdentificationWarning,
    ImbalanceWarning,
    NoOverlapError,
    SeparationError,
    UnmatchedWarning,
)
from skselect.metrics import make_hit_rate_scorer


@pytest.fixture(params=[PropensityMatcher, NearestNeighborMatcher])
def Matcher(request):
    return request.param


def sample(n=600, **design):
    data = make_matching(n, 3, random_state=0, **design)
    return pd.DataFrame(data.X, columns=list("dabc")), data.y


@pytest.mark.filterwarnings("ignore::skselect.exceptions.UnmatchedWarning")
@pytest.mark.parametrize(
    "matcher",
    [
        PropensityMatcher("d"),
        NearestNeighborMatcher("d"),
        NearestNeighborMatcher("d", replace=False, caliper=0.1),
    ],
)
@pytest.mark.parametrize("columns", ["da", "dabc"])
@pytest.mark.filterwarnings("ignore::skselect.exceptions.ImbalanceWarning")
def test_ties_and_row_order(matcher, columns):
    X, y = sample()
    X = X.round()[list(columns)]
    X = X.mask((X.d == 0) & (X.a == 1), X.assign(a=2.0), axis=0)  # equally far on both sides
    expected = matcher.fit(X, y).effect_, matcher.effect_se_
    assert pd.Series(matcher.propensity_).groupby([X[c] for c in columns[1:]]).nunique().max() == 1
    for seed in range(5):
        order = np.random.default_rng(seed).permutation(len(y))
        matcher.fit(X.iloc[order].assign(a=lambda f: 1e4 * f.a + 0.1), y[order])
        assert_allclose([matcher.effect_, matcher.effect_se_], expected, rtol=1e-9)


@pytest.mark.filterwarnings("ignore::skselect.exceptions.ImbalanceWarning")
def test_more_treated_than_comparisons_without_replacement():
    X, y = sample(base_rate=0.75)
    n_comparisons = int((X.d == 0).sum())
    with pytest.warns(
        UnmatchedWarning, match=f"{600 - 2 * n_comparisons} of {600 - n_comparisons}"
    ):
        matcher = NearestNeighborMatcher("d", replace=False, support=None).fit(X, y)
    assert matcher.n_matched_ == n_comparisons


def test_empty_windows_drop_nobody():
    X, y = sample()
    matcher = PropensityMatcher("d", bandwidth=1e-7, support=None, outcome_model=None).fit(X, y)
    assert matcher.support_.all()
    assert matcher.effect_ == pytest.approx(
        NearestNeighborMatcher("d", support=None).fit(X, y).effect_
    )


@pytest.mark.filterwarnings("ignore::skselect.exceptions.UnmatchedWarning")
def test_a_gap_in_the_comparisons_is_outside_the_support(Matcher):
    rng = np.random.default_rng(0)
    score, treated = rng.uniform(-4, 4, 6000), rng.random(6000) < 0.5
    keep = treated | (np.abs(score) > 1.9)
    score, treated = score[keep], treated[keep]
    matcher = Matcher(0, propensity="precomputed").fit(np.c_[treated, expit(score)], score**2)
    assert not matcher.support_[np.abs(score) < 1.9].any()
    assert matcher.effect_ == pytest.approx(0, abs=0.01)
    assert matcher.transform([[0, expit(1.5)]])[0, 1] == 0
    assert matcher.support_[np.abs(np.abs(score) - 3) < 0.5].all()


@pytest.mark.parametrize("support", ["density", "range", None])
def test_no_overlap(Matcher, support):
    X, y = sample()
    with pytest.raises(NoOverlapError, match="do not overlap"):
        Matcher(0, propensity="precomputed", support=support).fit(
            np.c_[X.d, X.d / 2 + expit(X.a) / 2], y
        )
    with pytest.raises(SeparationError, match="'a'"):
        Matcher("d", support=support).fit(X.assign(a=X.a + 20 * X.d), y)


@pytest.mark.parametrize("scale", ["log-odds", "probability"])
def test_constant_and_three_valued_scores(Matcher, scale):
    X, y = sample()
    treated = X.d == 1
    for constant in (X[["d"]], X[["d"]].assign(k=3.0)):
        assert Matcher("d", scale=scale).fit(constant, y).effect_ == pytest.approx(
            y[treated].mean() - y[~treated].mean()
        )
    cell = X.a.round().clip(-1, 1)
    means = pd.Series(y[~treated]).groupby(cell[~treated].to_numpy()).mean()
    expected = np.mean(y[treated] - cell[treated].map(means))
    matcher = Matcher("d", scale=scale, outcome_model=None).fit(X[["d"]].assign(cell=cell), y)
    assert matcher.effect_ == pytest.approx(expected)


def test_treatment_codings(Matcher):
    X, y = sample()
    expected, text = Matcher("d").fit(X, y).effect_, X.d.map({0: "waitlist", 1: "course"})
    for coding in (
        X.d == 1,
        X.d + 1,
        (X.d - 0.3) / 0.46,
        pd.Categorical(X.d, [1, 0]),
        X.d.astype("boolean"),
    ):
        assert Matcher("d").fit(X.assign(d=coding), y).effect_ == pytest.approx(expected)
    for coding in (text, text.astype("category"), text.astype(object)):
        matcher = Matcher("d", treated_label="course").fit(X.assign(d=coding), y)
        assert matcher.effect_ == pytest.approx(expected)
        assert matcher.score(X.assign(d=coding), y) == pytest.approx(
            Matcher("d").fit(X, y).score(X, y)
        )
        with pytest.raises(ValueError, match="treated_label"):
            Matcher("d").fit(X.assign(d=coding), y)


def test_bad_treatment_or_outcome(Matcher):
    X, y = sample()
    with pytest.raises(ValueError, match="two values but has 3"):
        Matcher("d").fit(X.assign(d=X.d + (X.a > 1)), y)
    with pytest.raises(ValueError, match="'d' is missing .* in 1 of"):
        Matcher("d").fit(X.assign(d=X.d.where(X.index > 0)), y)
    with pytest.raises(ValueError, match="y is missing .* in 2 of"):
        Matcher("d").fit(X, np.r_[np.nan, np.nan, y[2:]])


def test_the_outcome_left_among_the_covariates(Matcher):
    X, y = sample(effect=0.5)
    other = np.random.default_rng(0).normal(size=len(y))
    for column, outcome in [
        (y, y),
        (np.exp(y), y),
        (-y.astype("float32"), y),
        (np.round(10 * y), y),
        (y, np.c_[other, y]),
        (y, y > 0),
        (1.0 * (y > 0), y > 0),
    ]:
        with pytest.raises(ValueError, match="'earnings' is the outcome.*propensity_features"):
            Matcher("d").fit(X.assign(earnings=column), outcome)
    with pytest.raises(ValueError, match="'earnings' is the outcome.*adjust"):
        Matcher("d", propensity_features=["a"], adjust=["earnings"]).fit(X.assign(earnings=y), y)
    with pytest.warns(IdentificationWarning, match="exact linear function"):
        Matcher("d").fit(X.assign(after=y), y - X.a)


def test_strong_causes_are_not_taken_for_the_outcome(Matcher):
    X, y = sample()
    abroad, eligible = 1.0 * (X.b > 0), 1.0 * (X.c > 0)
    fitted = Matcher("d", exact="abroad").fit(X.assign(abroad=abroad), y + 1000 * abroad)
    assert fitted.effect_ == pytest.approx(2, abs=0.5)
    assert Matcher("d").fit(X.assign(eligible=eligible), eligible * (y > 1)).effect_ > 0


@pytest.mark.filterwarnings("ignore::skselect.exceptions.ImbalanceWarning")
def test_scores_of_zero_and_one(Matcher):
    X, y = sample()
    matcher = Matcher("d", propensity=DecisionTreeClassifier(random_state=0), support=None)
    assert np.isfinite(matcher.fit_transform(X, y)).all() and np.isfinite(matcher.effect_se_)
    assert ((matcher.propensity_ > 0) & (matcher.propensity_ < 1)).all()
    with pytest.raises(ValueError, match=r"outside \[0, 1\]"):
        Matcher("d", propensity="precomputed").fit(X[["d", "a"]], y)


def test_a_category_in_one_group_only_is_outside_the_support(Matcher):
    X, y = sample()
    lone = (X.index < 40) & (X.d == 1), (X.index > 550) & (X.d == 0)
    rest, site = ~(lone[0] | lone[1]), np.select(lone, ["a", "z"], "m")
    matcher = Matcher("d").fit(X.assign(site=site), y)
    assert matcher.effect_ == pytest.approx(Matcher("d").fit(X[rest], y[rest]).effect_, rel=1e-8)
    assert not matcher.support_[~rest].any() and "'site_m'" in str(matcher.summary())
    assert np.isfinite(matcher.transform(X.assign(site=site))).all()
    with pytest.warns(UnmatchedWarning, match="outside the common support"):
        Matcher("d", support=None).fit(X.assign(site=site), y)


def test_index_is_ignored_and_survives(Matcher):
    X, y = sample()
    indexed = X.set_axis([f"id{i % 50}" for i in range(600)])
    matcher = Matcher("d").set_output(transform="pandas")
    output = matcher.fit_transform(indexed, pd.Series(y, index=range(600, 0, -1)))
    assert matcher.effect_ == Matcher("d").fit(X, y).effect_
    assert_array_equal(output.index, indexed.index)
    assert list(output) == ["propensity", "in_support", "untreated_outcome"]


@pytest.mark.parametrize("interaction_only", [False, True])
def test_polynomial_features_ahead_of_the_matcher(Matcher, interaction_only):
    X, y = sample(2000)
    terms = PolynomialFeatures(interaction_only=interaction_only, include_bias=False)
    with pytest.raises(SeparationError, match=r"propensity=Pipeline\("):
        make_pipeline(terms, StandardScaler(), Matcher(0)).fit(X, y)
    with pytest.raises(SeparationError, match=r"propensity=Pipeline\("):
        make_pipeline(terms, Matcher(0, propensity=LogisticRegression())).fit(X, y)
    inside = Matcher("d", propensity=make_pipeline(terms, LogisticRegression())).fit(X, y)
    assert inside.effect_ == pytest.approx(2, abs=0.3)


@pytest.mark.parametrize("sparse", [False, True])
def test_after_a_column_transformer(Matcher, sparse):
    X, y = sample()
    X["c"] = pd.cut(X.c, 4).cat.codes.astype("category")
    encoder = make_column_transformer(
        (OneHotEncoder(sparse_output=sparse), ["c"]),
        remainder="passthrough",
        sparse_threshold=1,
        verbose_feature_names_out=False,
    )
    pipeline = make_pipeline(
        encoder if sparse else encoder.set_output(transform="pandas"), Matcher(4 if sparse else "d")
    )
    assert pipeline.fit(X, y)[-1].effect_ == pytest.approx(Matcher("d").fit(X, y).effect_)
    assert pipeline[-1].summary().facts["treatment"].startswith("x4" if sparse else "d")


def test_default_folds_on_sorted_rows_name_the_splitter(Matcher, lalonde):
    with pytest.raises(ValueError, match="TreatmentKFold"):
        cross_val_score(Matcher("treat"), lalonde.X, lalonde.y, error_score="raise")


def test_a_shortfall_without_replacement_is_counted_and_its_imbalance_flagged():
    X, y = sample(2000, base_rate=0.4)
    with pytest.warns(UnmatchedWarning, match="fewer than the 4"), pytest.warns(ImbalanceWarning):
        matcher = NearestNeighborMatcher("d", n_neighbors=4, replace=False).fit(X, y)
    found = np.bincount(matcher.matched_pairs()["row"])
    assert set(found) == {0, 1, 2}
    facts, worst = matcher.summary().facts, np.abs(matcher.balance(X)["smd_after"]).max()
    assert facts["neighbours"].startswith(
        f"1 to 2 found of 4 asked for, {found[found > 0].mean():.3g}"
    )
    assert facts["worst imbalance"].startswith(f"{worst:.3f}")


@pytest.mark.filterwarnings("ignore::skselect.exceptions.SelectionWarning")
@pytest.mark.parametrize("weight", [None, 1 + np.arange(600) % 5])
@pytest.mark.parametrize(
    "options", [{"replace": False, "caliper": 0.2}, {"n_neighbors": 3}, {"estimand": "ate"}]
)
def test_the_pairs_reproduce_the_effect(options, weight):
    X, y = sample(base_rate=0.5)
    matcher = NearestNeighborMatcher("d", **options).fit(X.round(), y, weight)
    pairs = matcher.matched_pairs()
    row, match = pairs["row"], pairs["match"]
    gaps = (y[row] - y[match]) * (2 * X.d[row] - 1)
    assert np.average(gaps, weights=pairs["weight"]) == pytest.approx(matcher.effect_)
    if "replace" in options and weight is None:
        assert np.bincount(match, pairs["weight"]).max() <= 1 + 1e-9


def test_an_adjustment_that_changes_nothing_says_so():
    X, y = sample()
    matcher = PropensityMatcher("d", outcome_model="linear", adjust=["a"])
    with pytest.warns(IdentificationWarning, match="adjustment changes nothing"):
        matcher.fit(X[["d", "a"]], y)
    assert matcher.summary().facts["outcome model"] == "linear, on nothing"


def test_a_date_can_be_a_stratum(Matcher):
    X, y = sample()
    month = np.arange(600) % 3
    dated = X.assign(day=pd.Timestamp("2020-01-01") + pd.to_timedelta(31 * month, "D"))
    plain = Matcher("d", exact="day", propensity_features=list("abc")).fit(X.assign(day=month), y)
    assert Matcher("d", exact="day").fit(dated, y).effect_ == pytest.approx(plain.effect_)


def test_balance_is_never_stale(Matcher):
    X, y = sample()
    matcher, changed = Matcher("d").fit(X, y), X.assign(a=X.a.mask(X.index == 7, 2.5))
    assert_allclose(
        matcher.balance(changed)["smd_after"],
        matcher.balance(changed[::-1])["smd_after"],
        atol=1e-10,
    )
    assert matcher.balance(changed)["smd_before"][0] != matcher.balance(X)["smd_before"][0]


def test_balance_of_the_training_rows_uses_their_cross_fitted_scores(Matcher):
    X, y = sample()
    matcher = Matcher("d", propensity=LogisticRegression()).fit(X, y)
    assert matcher.balance(X)["treated_mean"][0] == pytest.approx(
        matcher.propensity_[X.d == 1].mean()
    )


def test_new_parameters_change_nothing_until_a_refit(Matcher):
    X, y = sample()
    matcher = Matcher("d").fit(X, y)
    before = str(matcher.summary()), str(matcher.balance(X[::-1]))
    own = {"kernel": "gaussian"} if Matcher is PropensityMatcher else {"n_neighbors": 5}
    matcher.set_params(trim=0.2, propensity="probit", estimand="atc", scale="probability", **own)
    assert (str(matcher.summary()), str(matcher.balance(X[::-1]))) == before


def test_the_hit_rate_cuts_at_the_populations_share():
    X, y = sample(3000)
    plain, rare = (PropensityMatcher("d", population_share=s).fit(X, y) for s in (None, 0.03))
    hits = make_hit_rate_scorer(balanced=True)
    assert hits(rare, X) == pytest.approx(hits(plain, X), abs=0.01) and hits(rare, X) > 0.65


@pytest.mark.slow
def test_intervals_cover_when_events_are_rare(Matcher):
    p_values = []
    for seed in range(100):
        data = make_matching(2000, 2, base_rate=0.08, random_state=seed)
        y = np.random.default_rng(seed).random(2000) < 0.005
        p_values.append(Matcher(0).fit(data.X, y).summary()["p_value"][0])
    assert np.mean(np.array(p_values) < 0.05) <= 0.07


@pytest.mark.parametrize("design", [{"heteroskedastic": True}, {"covariate_strength": 2.0}])
@pytest.mark.slow
def test_neighbors_standard_error_matches_the_simulated_spread(design):
    samples = (make_matching(1000, random_state=seed, **design) for seed in range(250))
    fits = [NearestNeighborMatcher(0).fit(data.X, data.y) for data in samples]
    spread = np.std([fit.effect_ for fit in fits])
    assert np.mean([fit.effect_se_ for fit in fits]) == pytest.approx(spread, rel=0.1)


def rare_dummies(seed, n, shares, intercept, effect):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(n, 7))
    x[:, :3] = rng.random((n, 3)) < shares
    treated = intercept + x @ [effect, -0.2, 0.3, 0.2, 0.2, 0.1, 0.8] + rng.normal(size=n) > 0
    return x, treated, rng.normal(size=n)


@pytest.mark.parametrize("duplicate", [False, True])
@pytest.mark.parametrize(
    ("seed", "intercept", "effect"), [(7, 0.3, 0.3), (14, 0.3, 0.3), (7, -2.8, 2.5)]
)
def test_the_logit_converges_beside_a_rare_dummy(seed, intercept, effect, duplicate):
    x, treated, y = rare_dummies(seed, 30_000, [5e-4, 1e-3, 2e-3], intercept, effect)
    X = np.column_stack([treated, x, x[:, 3:4] if duplicate else x[:, :0]])
    matcher = PropensityMatcher(0, outcome_model=None).fit(X, y)
    assert_allclose((treated - matcher.propensity_) @ x, 0, atol=1e-6)  # the logit's equations
    assert not any("converge" in note for note in matcher.summary().notes)


def test_a_rare_dummy_that_separates_a_rare_treatment_is_found():
    x, treated, y = rare_dummies(4, 3000, [0.003, 0.005, 0.01], -2.8, 2.5)
    separated = sum(x[:, j] for j in range(3) if np.ptp(1 * treated[x[:, j] > 0]) == 0) > 0
    matcher = PropensityMatcher(0, outcome_model=None).fit(np.column_stack([treated, x]), y)
    assert np.array_equal(np.isin(matcher.propensity_, [0, 1]), separated)
    assert_allclose((treated - matcher.propensity_) @ x, 0, atol=1e-6)
