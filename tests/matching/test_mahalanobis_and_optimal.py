"""Mahalanobis and optimal matching, against R and against dense distance matrices."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist
from scipy.special import logit

from skselect import MahalanobisMatcher, NearestNeighborMatcher
from skselect.datasets import make_matching
from skselect.exceptions import ImbalanceWarning
from skselect.matching import _optimal

pytestmark = pytest.mark.filterwarnings("ignore::skselect.exceptions.SelectionWarning")
FAR = 1e6


def distances(X, treated):
    """From each treated row to each comparison, with the covariance pooled within groups."""
    groups = [np.asarray(X, dtype=float)[own] for own in (treated, ~treated)]
    pooled = sum((len(own) - 1) * np.cov(own.T) for own in groups) / (len(X) - 2)
    return cdist(*groups, "mahalanobis", VI=np.linalg.inv(pooled))


def total_distance(matcher, matrix, treated):
    pairs = matcher.matched_pairs()
    place = np.where(treated, np.cumsum(treated), np.cumsum(~treated)) - 1
    return pairs["weight"] @ matrix[place[pairs["row"]], place[pairs["match"]]]


def sample(seed, share=0.3):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {"a": rng.normal(size=120), "b": rng.normal(size=120), "s": rng.random(120) < 0.5}
    )
    X["d"] = rng.permutation(120) + 30 * X.a < 120 * share
    return X, X.a + rng.normal(size=120), X.d.to_numpy()


@pytest.mark.parametrize("kind", ["with_replacement", "optimal"])
def test_matchit_s_total_distance(lalonde, extensions_reference, kind):
    X, treated = lalonde.X, (lalonde.X.treat == 1).to_numpy()
    matcher = MahalanobisMatcher("treat", optimal=kind == "optimal").fit(X, None)
    expected = extensions_reference["nsw_cps_mahalanobis_matchit"][kind]["total_distance"]
    matrix = distances(X.drop(columns="treat"), treated)
    assert total_distance(matcher, matrix, treated) == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize("k", [1, 4])
def test_matching_s_estimates(lalonde, extensions_reference, k):
    expected = extensions_reference["nsw_cps_mahalanobis_matching"][f"neighbours_{k}"]
    matcher = MahalanobisMatcher("treat", n_neighbors=k, covariance="total", variance_neighbors=0)
    matcher.set_params(outcome_model=None).fit(lalonde.X, lalonde.y)
    assert_allclose([matcher.effect_, matcher.effect_se_], [expected["att"], expected["se"]], 1e-8)
    assert len(matcher.matched_pairs()["row"]) == expected["pairs"]
    matcher.set_params(outcome_model="linear").fit(lalonde.X, lalonde.y)
    assert matcher.effect_ == pytest.approx(expected["bias_adjusted_att"], rel=1e-6)


@given(seed=st.integers(0, 10_000), k=st.integers(1, 3))
def test_neighbours_within_calipers_and_strata(seed, k):
    X, y, treated = sample(seed)
    options = {"features": ["a", "b"], "caliper": {"b": 0.3}, "exact": "s", "n_neighbors": k}
    matrix, gaps = distances(X[["a", "b"]], treated), []
    for row, own in zip(np.flatnonzero(treated), matrix, strict=True):
        is_allowed = (((X.b - X.b[row]).abs() <= 0.3) & (X.s == X.s[row]))[~treated].to_numpy()
        if is_allowed.any():
            gaps.append(y[row] - y[~treated][is_allowed].iloc[own[is_allowed].argsort()[:k]].mean())
    matcher = MahalanobisMatcher("d", outcome_model=None, **options)
    assert matcher.fit(X, y).effect_ == pytest.approx(np.mean(gaps))


@settings(max_examples=40)
@given(
    seed=st.integers(0, 10_000),
    share=st.sampled_from([0.2, 0.5, 0.7]),
    on_score=st.booleans(),
    width=st.sampled_from([None, 0.05, 0.5]),
    exact=st.sampled_from([None, "s"]),
)
def test_optimal_pairs_are_the_most_at_the_least_distance(seed, share, on_score, width, exact):
    X, y, treated = sample(seed, share)
    if on_score:
        matcher = NearestNeighborMatcher(
            "d", optimal=True, caliper=width, support=None, exact=exact
        )
        score = logit(matcher.fit(X, y).propensity_)
        matrix = np.abs(score[treated, None] - score[~treated])
        is_allowed = matrix <= matcher.caliper_
    else:
        options = {"features": ["a", "b"], "caliper": width and {"b": width}, "exact": exact}
        matcher = MahalanobisMatcher("d", optimal=True, **options).fit(X, y)
        matrix = distances(X[["a", "b"]], treated)
        is_allowed = cdist(X[["b"]][treated], X[["b"]][~treated]) <= (width or np.inf)
    if exact:
        is_allowed &= np.equal.outer(X.s[treated].to_numpy(), X.s[~treated].to_numpy())
    best = linear_sum_assignment(np.where(is_allowed, matrix, FAR))
    assert matcher.n_matched_ == pytest.approx(is_allowed[best].sum())
    expected = matrix[best] @ is_allowed[best]
    assert total_distance(matcher, matrix, treated) == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("kind", [MahalanobisMatcher, NearestNeighborMatcher])
def test_everyone_gets_a_first_match_before_anyone_a_second(kind):
    X, y, treated = sample(0, 0.4)
    matcher = kind("d", optimal=True, n_neighbors=2).fit(X, y)
    pairs = matcher.matched_pairs()
    assert set(pairs["row"]) == set(np.flatnonzero(treated & matcher.support_))
    assert len(set(pairs["match"])) == len(pairs["match"]) > treated.sum()


def test_too_many_candidates_are_refused(monkeypatch):
    monkeypatch.setattr(_optimal, "MAX_CANDIDATES", 100)
    with pytest.raises(ValueError, match="candidate pairs"):
        MahalanobisMatcher("d", optimal=True).fit(*sample(0)[:2])


def test_the_default_corrects_the_bias_of_far_matches():
    data = make_matching(8000, 10, effect=2.0, random_state=0)
    fit = MahalanobisMatcher(0).fit(data.X, data.y)
    with pytest.warns(ImbalanceWarning, match="biases the effect"):
        plain = MahalanobisMatcher(0, outcome_model=None).fit(data.X, data.y)
    assert abs(fit.effect_ - 2) < 2.5 * fit.effect_se_ < plain.effect_ - 2
    assert_allclose(fit.matched_pairs()["match"], plain.matched_pairs()["match"])
