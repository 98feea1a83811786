"""Endogenous regressors in the two-step, and regimes with different regressors."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracles import jacobian, mills, with_intercept
from sklearn.base import clone

from skselect import HeckmanRegressor, SwitchingRegressor
from skselect.datasets import make_roy
from skselect.exceptions import EstimationError, IdentificationWarning

MODEL = HeckmanRegressor(outcome_features=[0], selection_features=[1, 2], instrument_features=[1])


def draw(n, pull=0.7):
    w, z, u, v, noise = np.random.default_rng(0).normal(size=(5, n))
    x = pull * w + v
    return np.c_[x, w, z], np.where(0.3 * w + z + u > 0, 1 + x + 0.7 * u + v + noise, np.nan)


def test_mroz_agrees_with_sample_selection(mroz):
    exogenous = [
        "nwifeinc",
        "exper",
        "expersq",
        "age",
        "kidslt6",
        "kidsge6",
        "motheduc",
        "fatheduc",
        "huseduc",
    ]
    model = HeckmanRegressor(
        outcome_features=mroz.outcome_features,
        selection_features=exogenous,
        instrument_features=exogenous,
    )
    assert model.fit(mroz.frame, mroz.y).coef_[0] == pytest.approx(0.0877631, abs=1e-7)


def test_the_sandwich_matches_numerical_moments():
    X, y = draw(500)
    model, seen = clone(MODEL).set_params(covariance="robust").fit(X, y), ~np.isnan(y)
    Z, sign = with_intercept(X[:, 1:]), 2.0 * seen - 1

    def moments(params):
        index = Z @ params[:3]
        residual = np.nan_to_num(y - np.c_[with_intercept(X[:, :1]), mills(index)] @ params[3:])
        return np.vstack(
            [Z.T * sign * mills(sign * index), np.c_[Z[:, :2], mills(index)].T * residual]
        )

    params = model.result_.estimates.params
    assert_allclose(moments(params).sum(axis=1), 0, atol=1e-8)
    influence = np.linalg.solve(jacobian(lambda p: moments(p).sum(axis=1), params), moments(params))
    assert_allclose(model.covariance_, influence @ influence.T * 500 / 499, rtol=1e-5, atol=1e-10)


def test_classical_and_robust_agree_and_hold_the_truth():
    X, y = draw(100_000)
    X[np.isnan(y), 0] = np.nan
    model = clone(MODEL).set_params(instrument_features=[1, 2])
    classical, robust = (
        clone(model).set_params(covariance=c).fit(X, y) for c in ("classical", "robust")
    )
    assert_allclose(classical.covariance_.diagonal(), robust.covariance_.diagonal(), rtol=0.03)
    assert abs(classical.coef_[0] - 1) < 3 * classical.coef_se_[0]


def test_regressors_as_their_own_instruments_change_nothing():
    X, y = draw(500)
    X = X * [1e6, 1e-3, 1] + [0, 50, 0]
    plain = HeckmanRegressor(outcome_features=[0, 1]).fit(X, y)
    assert_allclose(
        clone(plain).set_params(instrument_features=[0, 1]).fit(X, y).covariance_,
        plain.covariance_,
        rtol=1e-6,
    )


def test_bad_instruments_are_named():
    X, y = draw(500, pull=0.0)
    with pytest.warns(IdentificationWarning, match="instruments are weak"):
        clone(MODEL).fit(X, y)
    with pytest.raises(EstimationError, match="too few instruments"):
        clone(MODEL).set_params(outcome_features=[0, 1]).fit(X, y)
    with pytest.raises(ValueError, match="'x0' is an outcome feature but not an instrument"):
        clone(MODEL).set_params(selection_features=None).fit(X, y)
    for options in ({"method": "ml"}, {"rho": 0.1}, {"alpha": 1.0}):
        with pytest.raises(ValueError, match="instrument_features needs"):
            clone(MODEL).set_params(**options).fit(X, y)


def test_each_regime_is_a_two_step_of_its_own():
    data = make_roy(3000, random_state=0)
    X, treated, columns = data.X, data.X[:, 0] == 1, ([2], [1, 2])
    model = SwitchingRegressor(0, outcome_features=[2], treated_outcome_features=[1, 2]).fit(
        X, data.y
    )
    assert model.outcome_feature_names_.tolist() == ["x2", "x1"]
    assert model.coef_[0, 1] == 0 and np.isnan(model.coef_se_[0, 1])
    assert ("untreated", "x1") not in model.parameter_names_
    for state, (own, rows) in enumerate(zip(columns, (~treated, treated), strict=True)):
        alone = HeckmanRegressor(selection_features=[1, 2, 3], outcome_features=own)
        alone.fit(X, np.where(rows, data.y, np.nan))
        assert_allclose(model.predict_potential_outcomes(X)[:, state], alone.predict(X), atol=1e-8)
        assert model.coef_se_[state, 0] == pytest.approx(alone.coef_se_[-1])
    with pytest.raises(ValueError, match="needs regimes='separate'"):
        model.set_params(regimes="common").fit(X, data.y)


def test_maximum_likelihood_with_different_regressors_finds_the_truth():
    rng = np.random.default_rng(0)
    a, b, z, u, noise = rng.normal(size=(5, 20_000))
    treated = 0.5 * a + z + u > 0
    y = np.where(treated, 2 + b + 0.5 * u, a - 0.5 * u) + noise
    model = SwitchingRegressor(0, outcome_features=[1], treated_outcome_features=[2], method="ml")
    model.fit(np.c_[treated, a, b, z], y)
    assert_allclose(model.coef_, np.eye(2), atol=0.04)
    assert abs(model.ate_ - 2) < 3 * model.ate_se_
