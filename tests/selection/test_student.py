"""Heckman's model with Student-t errors."""

import copy
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracles import jacobian, with_intercept
from scipy import stats
from sklearn.base import clone

from skselect import HeckmanRegressor, bootstrap
from skselect.datasets import make_selection
from skselect.exceptions import EstimationError, IdentificationWarning

MODEL = HeckmanRegressor(outcome_features=[0], method="ml", errors="t")


def draw(n, df=4, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 2))
    u, noise = rng.normal(size=(2, n)) * np.sqrt(df / rng.chisquare(df, n))
    complete = 1 + X[:, 0] + 2 * (0.6 * u + 0.8 * noise)
    return X, np.where(0.3 + X @ [0.7, 1] + u > 0, complete, np.nan), complete


def test_mroz_agrees_with_ssmodels(mroz, extensions_reference):
    expected = extensions_reference["mroz_student_t"]["refined"]
    model = clone(MODEL).set_params(outcome_features=mroz.outcome_features).fit(mroz.X, mroz.y)
    coef, se = (
        np.hstack([list(part.values()) for part in expected[k].values()]) for k in ("coef", "se")
    )
    assert_allclose(model.result_.estimates.params, coef, rtol=1e-6)
    assert_allclose(np.sqrt(model.covariance_.diagonal()), se, rtol=1e-5)
    assert model.log_likelihood_ == pytest.approx(expected["loglik"], abs=1e-7)
    normal = clone(model).set_params(errors="normal").fit(mroz.X, mroz.y)
    gain = 2 * (model.log_likelihood_ - normal.log_likelihood_)
    assert model.tail_test_.p_value == pytest.approx(stats.chi2(1).sf(gain) / 2)
    assert round(gain - 2) == 88


def test_the_sandwich_matches_numerical_scores():
    (X, y, _), weight = draw(300), np.random.default_rng(0).random(300) + 0.5
    model = clone(MODEL).fit(X, y, weight)

    def rows(params):
        gamma, beta, (sigma, rho, df) = np.split(params, [3, 5])
        a, r = with_intercept(X) @ gamma, np.nan_to_num(y - with_intercept(X[:, :1]) @ beta) / sigma
        margin = (a + rho * r) * np.sqrt((df + 1) / (df + r**2) / (1 - rho**2))
        seen = stats.t.logpdf(r, df) - np.log(sigma) + stats.t.logcdf(margin, df + 1)
        return weight * np.where(np.isnan(y), stats.t.logcdf(-a, df), seen)

    params = model.result_.estimates.params
    hessian = jacobian(lambda p: jacobian(rows, p, 1e-4).sum(axis=0), params, 1e-4)
    influence = np.linalg.solve(hessian, jacobian(rows, params).T)
    assert_allclose(model.covariance_, influence @ influence.T * 300 / 299, rtol=1e-3, atol=1e-6)
    assert "Wald" in str(model.tail_test_)


def test_predictions_and_intervals_hold_on_each_side():
    model, (X, y, complete) = clone(MODEL).fit(*draw(40_000)[:2]), draw(200_000, seed=1)
    seen = ~np.isnan(y)
    assert model.df_ == pytest.approx(4, abs=0.3) and model.sigma_ == pytest.approx(2, abs=0.05)
    for rare in (X[:, 1] < -1.5, X[:, 1] > 1.5):  # where the normal's ratio would be far off
        assert model.predict_selection_proba(X[rare]).mean() == pytest.approx(
            seen[rare].mean(), abs=0.01
        )
        for kind, rows in (
            ("population", rare),
            ("selected", rare & seen),
            ("unselected", rare & ~seen),
        ):
            errors = complete[rows] - model.predict(X[rows], kind)
            assert abs(errors.mean()) < 0.05 + 3 * stats.sem(errors)
            lower, upper = model.predict_interval(X[rows], kind, level=0.8).T
            for outside in (complete[rows] < lower, complete[rows] > upper):
                assert abs(outside.mean() - 0.1) < 0.005 + 3 * stats.sem(outside)
    ratio = model.transform(X[:9])[:, -1]
    assert_allclose(
        model.predict(X[:9], "selected"), model.predict(X[:9]) + model.mills_coef_ * ratio
    )


def test_marginal_effects_and_their_errors_match_finite_differences():
    X, y, _ = draw(800)
    model = clone(MODEL).fit(X, y)
    fit = model.result_

    def effects(params):
        moved = copy.copy(model)
        errors = fit.family.error_model(params[-3:], np.eye(3))
        moved.result_ = replace(
            fit, estimates=replace(fit.estimates, params=params, errors=(errors,))
        )

        def means(shift):
            own = X + shift
            return np.array(
                [moved.predict(own, "selected").mean(), moved.predict_selection_proba(own).mean()]
            )

        return jacobian(means, np.zeros(2), 1e-4).ravel()

    table, gradient = model.marginal_effects(X), jacobian(effects, fit.estimates.params, 1e-4)
    assert_allclose(table["estimate"][1:], effects(fit.estimates.params), rtol=1e-6)
    assert_allclose(
        table["std_error"][1:] ** 2,
        (gradient @ model.covariance_ @ gradient.T).diagonal(),
        rtol=1e-4,
    )


def test_normal_data_settle_on_the_normal_fit():
    settled = 0
    for seed in range(8):
        data = make_selection(1500, 2, random_state=seed)
        model, normal = (
            clone(MODEL).set_params(errors=e).fit(data.X, data.y) for e in ("t", "normal")
        )
        assert (
            model.converged_ and model.df_ > 15 and model.log_likelihood_ >= normal.log_likelihood_
        )
        if model.df_ == np.inf:
            settled += 1
            assert_allclose(model.covariance_, normal.covariance_)
            assert model.tail_test_.p_value == 1 and "this is the normal fit" in str(
                model.summary()
            )
    assert settled >= 3


def test_a_skewed_outcome_is_flagged():
    rng = np.random.default_rng(0)
    X, u = rng.normal(size=(5000, 2)), rng.normal(size=5000)
    y = np.where(0.3 + X @ [0.7, 0.5] + u > 0, X[:, 0] + rng.lognormal(0, 0.5, 5000), np.nan)
    with pytest.warns(IdentificationWarning, match="two-step disagree"):
        clone(MODEL).set_params(rho_search="highest").fit(X, y)


def test_errors_without_a_mean():
    X, y, _ = draw(3000, df=0.7)
    model = clone(MODEL).fit(X, y)
    assert model.df_ == pytest.approx(0.7, abs=0.1) and model.coef_[0] == pytest.approx(1, abs=0.2)
    with pytest.raises(EstimationError, match="have no mean"):
        model.predict(X, "selected")


def test_the_bootstrap_agrees():
    X, y, _ = draw(800)
    draws = bootstrap(MODEL, X, y, n_resamples=80, random_state=0)
    assert_allclose(draws.standard_error, clone(MODEL).fit(X, y).coef_se_, rtol=0.2)
