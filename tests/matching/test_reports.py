"""What a matcher reports beyond its effect: means, subgroups, balance and the matched rows."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit
from sklearn.base import clone

from skselect import MahalanobisMatcher, NearestNeighborMatcher, PropensityMatcher

pytestmark = pytest.mark.filterwarnings("ignore::skselect.exceptions.SelectionWarning")
NEIGHBORS = [
    NearestNeighborMatcher("d", n_neighbors=2),
    NearestNeighborMatcher("d", estimand="ate"),
    NearestNeighborMatcher("d", replace=False),
    MahalanobisMatcher("d", optimal=True, outcome_model=None),
]
every_matcher = pytest.mark.parametrize("matcher", [PropensityMatcher("d"), *NEIGHBORS], ids=repr)


def sample(seed=0, n=800):
    """The effect is 1. Being old raises the outcome and the chance of treatment."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"a": rng.normal(size=n), "old": rng.random(n) < 0.4})
    X["d"] = rng.random(n) < expit(0.5 * X.a + 0.8 * X.old - 1.3)
    return X, X.a + 3 * X.old + X.d + rng.normal(size=n)


@every_matcher
def test_the_means_differ_by_the_effect(matcher):
    X, y = sample()
    fit = clone(matcher).fit(X, y)
    assert fit.treated_mean_ - fit.untreated_mean_ == pytest.approx(fit.effect_)
    assert fit.treated_mean_ == pytest.approx(np.average(y[X.d], weights=fit.weights_[X.d]))
    assert np.isnan(fit.risk_ratio_) and (fit.n_treated_, fit.n_untreated_) == (
        X.d.sum(),
        (~X.d).sum(),
    )


@pytest.mark.parametrize("matcher", [PropensityMatcher("d"), NEIGHBORS[0]], ids=repr)
@pytest.mark.slow
def test_risk_ratio_intervals_cover(matcher):
    z = []
    for seed in range(150):
        X, _ = sample(seed)
        y = np.random.default_rng([seed, 1]).random(800) < 0.4 * expit(X.a) * (1 + X.d)
        fit = clone(matcher).fit(X, y)
        z.append(np.log(fit.risk_ratio_ / 2) * fit.risk_ratio_ / fit.risk_ratio_se_)
    assert abs(np.mean(z)) < 0.25 and 0.85 < np.std(z) < 1.15


@every_matcher
def test_subgroups_are_refitted(matcher):
    X, y = sample()
    table = matcher.effect_by(X, y, "old")
    fits = [clone(matcher).fit(X[X.old == old], y[X.old == old]) for old in (False, True)]
    effects, se = np.transpose([(fit.effect_, fit.effect_se_) for fit in fits])
    assert_allclose([table["estimate"], table["std_error"]], [effects, se])
    statistic = table.facts["equal effects"].statistic
    assert statistic == pytest.approx((effects[0] - effects[1]) ** 2 / (se @ se))
    assert_allclose(matcher.effect_by(X, y, X.old.map(str))["estimate"], effects)


@pytest.mark.slow
def test_the_size_of_the_test_of_equal_effects_with_shared_clusters():
    p_values = []
    for seed in range(120):
        X, y = sample(seed)
        clusters = np.arange(800) % 40
        y += X.d * np.random.default_rng([seed, 1]).normal(size=40)[clusters]
        table = PropensityMatcher("d").effect_by(X, y, "old", clusters=clusters)
        p_values.append(table.facts["equal effects"].p_value)
    assert 0.1 < np.mean(np.less(p_values, 0.2)) < 0.3


def test_balance_of_terms_that_the_score_did_not_use():
    X, y = sample()
    fit = NearestNeighborMatcher("d").fit(X, y)
    row = fit.balance(X, terms="~ I(a**2)").to_frame().iloc[-1]
    after = [np.average(X.a[own] ** 2, weights=fit.weights_[own]) for own in (X.d, ~X.d)]
    assert_allclose(row[["treated_after", "comparison_after"]], after)
    assert row["smd_after"] == pytest.approx((after[0] - after[1]) / (X.a[X.d] ** 2).std())


@pytest.mark.parametrize(
    "matcher", [PropensityMatcher("d", outcome_model=None), *NEIGHBORS], ids=repr
)
def test_matched_data_reproduce_the_effect(matcher):
    X, y = sample()
    fit = clone(matcher).fit(X, y)
    rows = fit.matched_data(X.assign(y=y).set_axis(X.index[::-1]))
    means = [np.average(own.y, weights=own.weight) for _, own in rows.groupby("d")]
    assert means[1] - means[0] == pytest.approx(fit.effect_)
    assert_allclose(rows.y, y[rows.row])


@pytest.mark.parametrize("matcher", NEIGHBORS, ids=repr)
def test_design_before_outcomes(matcher):
    X, y = sample()
    fit = clone(matcher).fit(X, None)
    assert_allclose(fit.weights_, clone(matcher).fit(X, y).weights_)
    assert not hasattr(fit, "effect_") and str(fit.summary())
    with pytest.raises(ValueError, match="outcome"):
        fit.predict(X)
    with pytest.raises(ValueError, match="rows of the fit"):
        fit.matched_data(X[::-1])


def test_tied_rows_make_whole_pairs_in_the_user_s_container():
    X = sample()[0].assign(a=lambda frame: frame.a.round())
    X = pl.DataFrame({name: X[name].to_numpy() for name in X})
    rows = MahalanobisMatcher("d", replace=False).fit(X, None).matched_data(X)
    assert rows["row"].is_unique().all() and rows["d"].sum() == X["d"].sum()
    pairs = rows.group_by("pair").agg(pl.len(), pl.col("d").sum())
    assert set(pairs["len"]) == {2} and set(pairs["d"]) == {1}
