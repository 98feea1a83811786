import numpy as np
import oracles
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import logit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skselect import NearestNeighborMatcher, PropensityMatcher, decompose_bias
from skselect.datasets import load_lalonde, make_roy

TERMS = ["conventional", "nonoverlap", "weighting", "selection", "mean_selection_bias"]


def terms(result, suffix=""):
    return np.array([getattr(result, name + suffix) for name in TERMS])


def test_each_term_equals_its_sum():
    data = make_roy(800, random_state=0)
    y, treated = data.untreated_outcome, data.X[:, 0] == 1
    result = decompose_bias(
        PropensityMatcher(0, bandwidth=1.0, trim=0.02), data.X, y, n_resamples=0
    )
    score = logit(result.matcher.propensity_)
    inside, n1, n0 = oracles.density_support(score, treated, 0.02), treated.sum(), (~treated).sum()
    m, _ = oracles.smooth(score[~treated], y[~treated], score[treated & inside], 1.0)
    b1 = y[treated & ~inside].sum() / n1 - y[~treated & ~inside].sum() / n0
    b2 = m.sum() / n1 - y[~treated & inside].sum() / n0
    b3 = (y[treated & inside] - m).sum() / n1
    assert_allclose(
        terms(result), [b1 + b2 + b3, b1, b2, b3, b3 / inside[treated].mean()], rtol=1e-10
    )
    assert_allclose(
        [result.treated_in_support, result.comparison_in_support],
        [inside[treated].mean(), inside[~treated].mean()],
    )
    assert np.isnan(terms(result, "_se")).all()

    gaps = pd.Series(y[treated & inside] - m)
    decile = (pd.Series(score[treated & inside]).rank() - 0.5) * 10 // len(gaps)
    assert_allclose(result.by_decile()["estimate"], gaps.groupby(decile).mean())


def test_roy_model_is_recovered():
    data = make_roy(60_000, random_state=0)
    matcher = PropensityMatcher(0, propensity="probit", support=data.support)
    result = decompose_bias(matcher, data.X, data.untreated_outcome, n_resamples=30, random_state=0)
    assert (
        np.abs(terms(result)[:4] - [data[name] for name in TERMS[:4]])
        < 3 * terms(result, "_se")[:4]
    ).all()
    assert terms(result, "_se").max() < 0.03 and result.test().p_value < 1e-10


@pytest.mark.parametrize("n_outcomes", [1, 3])
@pytest.mark.slow
def test_size_of_the_test_and_decile_standard_errors(n_outcomes):
    p_values, z = [], []
    for seed in range(200):
        data = make_roy(1200, rho_untreated=0.0, random_state=seed)
        y = data.untreated_outcome[:, None] + np.random.default_rng(~seed % 999).normal(
            size=(1200, n_outcomes)
        )
        result = decompose_bias(PropensityMatcher(0, propensity="probit"), data.X, y, n_resamples=0)
        p_values.append(result.test().p_value)
        z.append(result.by_decile()["z"])
    assert 0.015 <= np.mean(np.array(p_values) < 0.05) <= 0.09
    assert np.std(z) == pytest.approx(1, abs=0.08)


def test_several_outcomes_share_resamples():
    data = make_roy(600, random_state=0)
    quarters = pd.DataFrame({"q1": data.untreated_outcome, "q2": data.untreated_outcome**2})
    matcher, options = PropensityMatcher(0, bandwidth=0.8), {"n_resamples": 20, "random_state": 0}
    table = decompose_bias(matcher, data.X, quarters, impact=[1, 3], **options).summary().to_frame()
    for name, y, impact in [("q2", quarters.q2, 3), ("average", quarters.mean(axis=1), 2)]:
        alone = decompose_bias(matcher, data.X, y, **options)
        assert_allclose(table.loc[name, "estimate"], terms(alone))
        assert_allclose(table.loc[name, "std_error"], terms(alone, "_se"))
        assert_allclose(table.loc[name, "percent_of_impact"], 100 * np.abs(terms(alone)) / impact)
        assert table.loc[name, "percent_of_B"].iloc[1:4].sum() == pytest.approx(100)


@pytest.mark.parametrize(("comparison", "bias"), [("cps", -10_292), ("psid", -16_999)])
@pytest.mark.filterwarnings("ignore::skselect.exceptions.ImbalanceWarning")
def test_experimental_controls(comparison, bias):
    X, y = load_lalonde("controls", comparison, return_X_y=True)
    result = decompose_bias(
        make_pipeline(StandardScaler(), PropensityMatcher(0)), X, y, n_resamples=5, random_state=0
    )
    assert result.conventional == pytest.approx(bias, abs=1)
    assert abs(result.selection) < 0.15 * abs(bias)


def test_nearest_neighbors_give_estimates_alone():
    data = make_roy(500, random_state=0)
    with pytest.raises(ValueError, match="n_resamples=0"):
        decompose_bias(NearestNeighborMatcher(0), data.X, data.y)
    result = decompose_bias(NearestNeighborMatcher(0), data.X, data.y, n_resamples=0)
    assert result.mean_selection_bias == NearestNeighborMatcher(0).fit(data.X, data.y).effect_
    with pytest.raises(ValueError, match="PropensityMatcher"):
        result.by_decile()
    with pytest.raises(ValueError, match="estimand='att'"):
        decompose_bias(PropensityMatcher(0, estimand="ate"), data.X, data.y)


def test_editing_x_afterwards_changes_nothing():
    data = make_roy(800, random_state=0)
    first, second = (
        decompose_bias(PropensityMatcher(0), data.X, data.y, n_resamples=0) for _ in range(2)
    )
    expected = first.test(), str(first.by_decile())
    data.X[:, 1:] *= 100
    assert (second.test(), str(second.by_decile())) == expected


def test_the_paper_s_tables():
    data = make_roy(3000, random_state=0)
    y = pd.DataFrame({"first": data.untreated_outcome, "second": data.untreated_outcome**2})
    matcher = PropensityMatcher(0, outcome_model=None, support=(0.0, 0.75))
    result = decompose_bias(matcher, data.X, y, impact=[2.0, 4.0], n_resamples=9, random_state=0)
    first = result.table_1().to_frame()
    assert list(first.index) == ["first", "second", "average"]
    assert_allclose(first[["B", "B1", "B2", "B3", "average bias"]][:2], terms(result).T)
    assert_allclose(first["percent of impact"], 100 * first["average bias"].abs() / [2, 4, 3])

    fit, treated = result.matcher, data.X[:, 0] == 1
    gaps = (y["first"] - fit.predict(data.X)[:, 0]).where(fit.support_)[treated]
    expected = gaps.groupby(pd.qcut(fit.propensity_[treated], 10, labels=False)).mean()
    second = result.table_2().to_frame().loc["first", [str(i + 1) for i in range(10)]]
    assert expected.isna().any()
    assert_allclose(second.astype(float), expected, atol=0.03)  # a row at an edge may go either way
    assert "chi2" not in str(result.test())
