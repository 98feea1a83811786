"""The Heckman models with a fixed ρ, a ridge, or categories that fit did not see."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from oracles import jacobian, mills, with_intercept
from scipy.optimize import minimize
from scipy.stats import norm
from sklearn.base import clone
from sklearn.linear_model import LinearRegression, Ridge

from skselect import HeckmanClassifier, HeckmanRegressor, SwitchingRegressor
from skselect.datasets import make_credit, make_roy, make_selection
from skselect.exceptions import SeparationWarning

OUTCOME = [0, 1, 2]
MODELS = [
    (HeckmanRegressor(outcome_features=OUTCOME), make_selection),
    (HeckmanRegressor(outcome_features=OUTCOME, method="ml"), make_selection),
    (HeckmanClassifier(outcome_features=OUTCOME), make_credit),
    (SwitchingRegressor(0, outcome_features=[1, 2], regimes="common"), make_roy),
    (SwitchingRegressor(0, outcome_features=[1, 2], regimes="common", method="ml"), make_roy),
]
every_model = pytest.mark.parametrize(("model", "make"), MODELS)


@every_model
def test_holding_rho_at_its_estimate_changes_only_the_standard_errors(model, make):
    data = make(2000, random_state=0)
    free = clone(model).fit(data.X, data.y)
    held = clone(model).set_params(rho=np.ravel(free.rho_)[0]).fit(data.X, data.y)
    assert_allclose(held.coef_, free.coef_, rtol=1e-6)
    assert_allclose(held.rho_, free.rho_, rtol=1e-12)
    assert np.all(held.intercept_se_ < free.intercept_se_) and np.isnan(held.rho_se_).all()
    assert "rho is held fixed" in str(held.summary())


@pytest.mark.parametrize("method", ["two-step", "ml"])
def test_rho_of_zero_is_least_squares(method):
    data = make_selection(500, random_state=0)
    model, seen = HeckmanRegressor(rho=0, method=method).fit(data.X, data.y), ~np.isnan(data.y)
    X, y = with_intercept(data.X[seen]), data.y[seen]
    coef, [squares], *_ = np.linalg.lstsq(X, y, rcond=None)
    assert_allclose(model.coef_, coef[1:])
    assert_allclose(model.coef_se_**2, np.linalg.inv(X.T @ X).diagonal()[1:] * squares / len(y))


def test_held_two_step_sandwich_matches_numerical_moments():
    data, weight = make_selection(400, random_state=0), np.random.default_rng(0).random(400) + 0.5
    model = HeckmanRegressor(outcome_features=OUTCOME, rho=0.8).fit(data.X, data.y, weight)
    Z, seen = with_intercept(data.X), ~np.isnan(data.y)
    X, y = Z[:, :4], np.nan_to_num(data.y)

    def moments(params):
        (gamma, beta, [c], pi), sign = np.split(params, [5, 9, 10]), 2.0 * seen - 1
        index = Z @ gamma
        ratio = mills(index)
        e, left = y - X @ beta - c * ratio, ratio - X @ pi
        spread = (e + c * left) ** 2 - (c / 0.8) ** 2 + c**2 * (ratio * (ratio + index) - left**2)
        outcome = np.column_stack([X * e[:, None], spread, X * left[:, None]]) * seen[:, None]
        return np.column_stack([Z * (sign * mills(sign * index))[:, None], outcome]).T * weight

    params = model.result_.estimates.params
    pi = LinearRegression(fit_intercept=False).fit(X, mills(Z @ params[:5]), weight * seen).coef_
    params = np.append(params, pi)
    assert_allclose(moments(params).sum(axis=1), 0, atol=1e-7)
    influence = np.linalg.solve(jacobian(lambda p: moments(p).sum(axis=1), params), moments(params))
    expected = (influence @ influence.T)[:10, :10] * 400 / 399
    assert_allclose(model.covariance_, expected, rtol=1e-5, atol=1e-10)


@pytest.mark.parametrize(("model", "make"), [MODELS[0], (MODELS[3][0], None)])
def test_held_two_step_classical_and_robust_agree_when_errors_are_normal(model, make):
    data = make_selection(200_000, rho=0.9, random_state=0)
    X, y = data.X, data.y
    if make is None:
        treated = ~np.isnan(y)
        X, y = np.c_[treated, X], data.y_complete + treated
        model = clone(model).set_params(outcome_features=[1, 2, 3])
    classical, robust = (
        clone(model).set_params(rho=0.9, covariance=kind).fit(X, y).covariance_
        for kind in ("classical", "robust")
    )
    scale = np.sqrt(np.outer(robust.diagonal(), robust.diagonal()))
    assert_allclose(classical / scale, robust / scale, atol=0.02)


@pytest.mark.parametrize(("model", "make"), MODELS[:3])
def test_the_true_rho_needs_no_excluded_column(model, make):
    data = make(40_000, random_state=0)
    fit = clone(model).set_params(outcome_features=None, rho=data.rho).fit(data.X, data.y)
    assert abs(fit.intercept_ - data.intercept) < 3 * fit.intercept_se_ < 0.04
    assert np.all(np.abs(fit.coef_ - [*data.coef, 0]) < 3 * fit.coef_se_)
    saturated = fit.fit(data.X[:, :1] > 0, data.y)  # λ is then a combination of the columns
    assert np.isfinite(saturated.coef_se_).all()


def test_rho_is_refused_where_it_cannot_hold():
    data = make_roy(300, random_state=0)
    with pytest.raises(ValueError, match="regimes='common'"):
        SwitchingRegressor(0, rho=0.2).fit(data.X, data.y)
    with pytest.raises(ValueError, match="rho must be None or a number from"):
        SwitchingRegressor(0, rho=1, regimes="common").fit(data.X, data.y)
    loans = make_credit(300, random_state=0)
    with pytest.raises(ValueError, match="hold rho="):
        HeckmanClassifier().fit(loans.X, loans.y)


def test_ridge_maximises_the_penalised_likelihood():
    data, alpha = make_selection(300, random_state=0), 20.0
    X, y, seen = data.X * [1, 10, 0.1, 3], data.y + 5, ~np.isnan(data.y)
    model = HeckmanRegressor(outcome_features=OUTCOME, method="ml", alpha=alpha).fit(X, y)

    def loss(params):
        gamma, beta, (sigma, rho) = np.split(params, [5, 9])
        a, r = with_intercept(X) @ gamma, (y - with_intercept(X[:, :3]) @ beta) / sigma
        selected = norm.logpdf(r) - np.log(sigma) + norm.logcdf((a + rho * r) / (1 - rho**2) ** 0.5)
        scaled = np.r_[gamma[1:] * X.std(axis=0), beta[1:] * X[seen, :3].std(axis=0) / sigma]
        return alpha / 2 * scaled @ scaled - np.where(seen, selected, norm.logcdf(-a)).sum()

    params = model.result_.estimates.params
    assert model.log_likelihood_ == pytest.approx(-loss(params))
    assert minimize(loss, params, method="Nelder-Mead").fun > loss(params) - 1e-8


def test_two_step_ridge_is_scikit_learns():
    data = make_selection(300, random_state=0)
    seen = ~np.isnan(data.y)
    model = HeckmanRegressor(outcome_features=OUTCOME, alpha=30.0).fit(data.X, data.y)
    features = model.transform(data.X)[seen]
    scale = np.append(features[:, :3].std(axis=0), 1e-6)  # which frees the ratio of the penalty
    ridge = Ridge(30.0, solver="svd").fit(features / scale, data.y[seen])
    assert_allclose([*model.coef_, model.mills_coef_], ridge.coef_ / scale, rtol=1e-6)
    plain = model.set_params(if_fully_observed="ols").fit(data.X[seen], data.y[seen])
    ridge.fit(features[:, :3] / scale[:3], data.y[seen])
    assert_allclose(plain.coef_, ridge.coef_ / scale[:3])


@every_model
def test_ridge_is_free_of_units(model, make):
    data, model = make(800, random_state=0), clone(model).set_params(alpha=10.0)
    expected = model.fit(data.X, data.y).predict(data.X)
    X = data.X * [1, 1e6, 1e-4, 7] + [0, 1e8, 0, 2000]
    assert_allclose(model.fit(X, data.y).predict(X), expected, atol=1e-6)


def test_ridge_spares_the_treatment():
    data = make_roy(2000, random_state=0)
    model = clone(MODELS[3][0]).set_params(alpha=1e9, rho=0.0).fit(data.X, data.y)
    treated = data.X[:, 0] == 1
    assert model.ate_ == pytest.approx(data.y[treated].mean() - data.y[~treated].mean(), rel=1e-4)


@pytest.mark.filterwarnings("ignore::skselect.exceptions.AliasedColumnWarning")
def test_ridge_keeps_rare_levels_from_certainty():
    loans, rng = make_credit(3000, random_state=0), np.random.default_rng(0)
    X = pd.DataFrame(loans.X, columns=list("abcz"))
    X["state"] = pd.Categorical(rng.choice(40, 3000, p=(p := 0.9 ** np.arange(40)) / p.sum()))
    model = HeckmanClassifier(outcome_features=["a", "b", "c", "state"])
    with pytest.warns(SeparationWarning, match="set alpha"):
        assert model.fit(X, loans.y).predict_proba(X)[:, 1].min() < 1e-9
    assert model.set_params(alpha=50.0).fit(X, loans.y).predict_proba(X)[:, 1].min() > 1e-4
    assert model.rho_ == pytest.approx(loans.rho, abs=0.2)


@every_model
def test_an_unseen_category_is_served_as_the_first_level(model, make):
    data = make(800, random_state=0)
    X = pd.DataFrame(data.X, columns=list("abcd")).assign(c=lambda f: np.where(f.c > 0, "p", "q"))
    fit = clone(model).set_params(handle_unknown="ignore").fit(X, data.y)
    assert_allclose(fit.predict(X.assign(c="new")), fit.predict(X.assign(c="p")))
    with pytest.raises(ValueError, match="'c' in 1 rows"):
        fit.predict(X.assign(c=X.c.where(X.index > 0)))
