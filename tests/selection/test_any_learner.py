"""The correction around any learner."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from skselect import (
    HeckmanRegressor,
    ObservedOnly,
    SelectionCorrectedRegressor,
)
from skselect.datasets import make_selection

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


def test_a_learner_with_a_column_transformer_gets_the_raw_columns():
    data = make_selection(600, random_state=0)
    X = pd.DataFrame(data.X, columns=list("abcz")).assign(
        c=lambda f: np.where(f.c > 0, "up", "down")
    )
    encoder = make_column_transformer((OneHotEncoder(drop="first"), ["c"]), remainder="passthrough")
    model = SelectionCorrectedRegressor(LinearRegression(), outcome_features=list("abc"))
    piped = clone(model).set_params(estimator=make_pipeline(encoder, LinearRegression()))
    assert_allclose(piped.fit(X, data.y).predict(X), model.fit(X, data.y).predict(X))
