"""The correction around any regressor."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.stats import norm
from sklearn.base import clone
from sklearn.dummy import DummyRegressor
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestClassifier
from sklearn.linear_model import Lasso, LinearRegression

from skselect import HeckmanRegressor, ObservedOnly, SelectionCorrectedRegressor
from skselect.datasets import make_selection
from skselect.exceptions import IdentificationWarning

OUTCOME = [0, 1, 2]


@pytest.mark.parametrize(("rho", "most"), [(0.8, 0.4), (0.0, 1.1)])
def test_boosting_is_corrected(rho, most):
    train, test = (
        make_selection(40_000, rho=rho, nonlinear=True, random_state=seed) for seed in (0, 1)
    )
    learner = HistGradientBoostingRegressor(random_state=0)
    corrected = SelectionCorrectedRegressor(learner, outcome_features=OUTCOME).fit(train.X, train.y)
    naive = ObservedOnly(learner).fit(train.X[:, :3], train.y)
    errors = (
        np.array([corrected.predict(test.X), naive.predict(test.X[:, :3])]) - test.population_mean
    )
    assert np.linalg.norm(errors[0]) < most * np.linalg.norm(errors[1])


def test_a_linear_learner_approaches_the_two_step():
    data = make_selection(30_000, random_state=0)
    model = SelectionCorrectedRegressor(LinearRegression(), outcome_features=OUTCOME, n_jobs=2).fit(
        data.X, data.y
    )
    heckman = HeckmanRegressor(outcome_features=OUTCOME).fit(data.X, data.y)
    for kind in ("population", "selected", "unselected"):
        assert_allclose(model.predict(data.X, kind), heckman.predict(data.X, kind), atol=0.02)
    assert model.mills_coef_se_ == pytest.approx(heckman.mills_coef_se_, rel=0.1)


def test_higher_degree_handles_errors_that_are_not_normal():
    rng = np.random.default_rng(0)
    x, z, u, noise = rng.normal(size=(4, 60_000))
    X, y = np.c_[x, z], np.where(0.5 * x + 1.5 * z + u > 0, 1 + x + u**2 - 1 + noise, np.nan)
    model = SelectionCorrectedRegressor(LinearRegression(), outcome_features=[0])
    errors = [
        np.abs(model.set_params(degree=d).fit(X, y).predict(X) - 1 - x).mean() for d in (1, 3)
    ]
    assert errors[1] < 0.06 and errors[0] > 2 * errors[1]


def test_any_learner_needs_an_exclusion_restriction():
    data = make_selection(100, random_state=0)
    with pytest.raises(ValueError, match="no exclusion restriction"):
        SelectionCorrectedRegressor(LinearRegression()).fit(data.X, data.y)


def draw(seed, n=2000, rho=0.8):
    """Intercept 1, slope 1, and a Mills coefficient of ``rho``."""
    x, z, u, noise = np.random.default_rng(seed).normal(size=(4, n))
    index = 0.3 + 0.7 * x + z
    y = np.where(index + u > 0, 1 + x + rho * u + (1 - rho**2) ** 0.5 * noise, np.nan)
    return pd.DataFrame({"x": x, "z": z}), y, index


def slope_only(**options):
    return SelectionCorrectedRegressor(DummyRegressor(), **{"outcome_features": ["x"]} | options)


@pytest.mark.parametrize("nuisance", ["auto", Lasso(alpha=0.01)])
def test_the_learner_and_the_units_do_not_move_the_slope(nuisance):
    X, y, _ = draw(0)
    plain = slope_only(nuisance_estimator=nuisance).fit(X, y)
    cents = clone(plain).set_params(estimator=Lasso(alpha=50)).fit(X, 100 * y)
    assert cents.mills_coef_ == pytest.approx(100 * plain.mills_coef_)
    assert cents.mills_coef_se_ == pytest.approx(100 * plain.mills_coef_se_)


@pytest.mark.parametrize("rho", [None, 0.9])
def test_standard_errors_allow_for_the_probit_as_the_two_step_does(rho):
    X, y, index = draw(0, 20_000, 0.9)
    model = slope_only(rho=rho).fit(X, y)
    heckman = HeckmanRegressor(outcome_features=["x"], covariance="robust", rho=rho).fit(X, y)
    for name in ("mills_coef_", "sigma_", "rho_"):
        assert getattr(model, name) == pytest.approx(getattr(heckman, name), abs=0.005)
    assert model.mills_coef_se_ == pytest.approx(heckman.mills_coef_se_, rel=0.02)
    if rho is None:
        logged = slope_only(selection_model="precomputed", selection_features="p")
        logged.fit(X.assign(p=norm.cdf(index)), y)
        assert logged.mills_coef_se_ < 0.93 * model.mills_coef_se_
        assert abs(logged.mills_coef_ - 0.9) < 3 * logged.mills_coef_se_


def test_a_forest_is_calibrated():
    forest = RandomForestClassifier(20, random_state=0)
    fits = [slope_only(selection_model=forest, cv=2).fit(*draw(seed)[:2]) for seed in range(10)]
    assert np.mean([fit.mills_coef_ for fit in fits]) == pytest.approx(0.8, abs=0.06)
    X, _, index = draw(99)
    assert np.abs(fits[0].predict_selection_proba(X) - norm.cdf(index)).mean() < 0.03


@pytest.mark.parametrize("form", ["category", "text", "sparse", "dense", "date"])
def test_columns_that_go_with_the_excluded_one_are_taken_out(form):
    """There is no selection on unobservables, but a level moves both z and the outcome."""
    rng, n = np.random.default_rng(0), 6000
    (x, z, u, e), level = rng.normal(size=(4, n)), rng.integers(300, size=n)
    shared = np.sin(level / 50) * 1.4 if form == "date" else rng.normal(size=300)[level]
    x, z = x + shared / 2, z + shared / 2
    y = np.where(0.3 + x / 2 + z + u > 0, x + shared + e, np.nan)
    columns = {
        "category": pd.Categorical(level),
        "text": level.astype(str),
        "date": pd.to_datetime(level, unit="D"),
    }
    X = np.c_[np.eye(300)[level], x, z]
    if form in columns:
        X = pd.DataFrame({"level": columns[form], "x": x, "z": z})
    model = slope_only(selection_features=[-2, -1], outcome_features=slice(-1))
    model.fit(sparse.coo_matrix(X) if form == "sparse" else X, y)
    knowing = HeckmanRegressor(outcome_features=[0, 1]).fit(np.c_[shared, x, z], y)
    assert model.mills_coef_ == pytest.approx(knowing.mills_coef_, abs=knowing.mills_coef_se_ / 2)


def test_a_held_rho_needs_no_excluded_column():
    X, y, _ = draw(0, 20_000)
    model = SelectionCorrectedRegressor(LinearRegression(), rho=0.8).fit(X, y)
    assert_allclose(model.population_model_.coef_, [1, 0], atol=0.03)
    assert model.population_model_.intercept_ == pytest.approx(1, abs=0.03)
    assert "rho is held fixed" in str(model.summary())


def test_an_old_score_as_the_excluded_column_warns():
    X, y, _ = draw(0, rho=0.0)
    with pytest.warns(IdentificationWarning, match="as an old score would"):
        slope_only().fit(X, y + 3 * X.z)


def test_summary():
    X, y, _ = draw(0)
    model, probit = slope_only().fit(X, y), HeckmanRegressor(outcome_features=["x"]).fit(X, y)
    table = model.summary().to_frame()
    assert table.loc[("correction", "inverse_mills"), "std_error"] == model.mills_coef_se_
    assert_allclose(table.loc["selection", "std_error"][1:], probit.selection_coef_se_)
