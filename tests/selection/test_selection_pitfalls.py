"""Inputs on which selection models go wrong in silence."""

import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from skselect import (
    HeckmanClassifier,
    HeckmanRegressor,
    InverseMillsTransformer,
    SelectionCorrectedRegressor,
    SwitchingRegressor,
)
from skselect.datasets import make_selection
from skselect.exceptions import (
    AliasedColumnWarning,
    EstimationError,
    IdentificationWarning,
    NoSelectionError,
    OverlapWarning,
    SeparationError,
    SeparationWarning,
)


def all_but_z(X):
    return [name for name in X.columns if not name.startswith("z")]


MODELS = {
    "two-step": HeckmanRegressor(outcome_features=all_but_z),
    "ml": HeckmanRegressor(outcome_features=all_but_z, method="ml"),
    "robust": HeckmanRegressor(outcome_features=all_but_z, covariance="robust"),
    "classifier": HeckmanClassifier(outcome_features=all_but_z),
    "transformer": InverseMillsTransformer(outcome_features=all_but_z),
    "any learner": SelectionCorrectedRegressor(LinearRegression(), outcome_features=all_but_z),
}
every_model = pytest.mark.parametrize("model", MODELS, indirect=True)
parametric = pytest.mark.parametrize("model", list(MODELS)[:4], indirect=True)


@pytest.fixture
def model(request):
    return clone(MODELS[request.param])


def sample(model, n=1500):
    data = make_selection(n, 3, random_state=0)
    y = np.sign(data.y - 1) if isinstance(model, HeckmanClassifier) else data.y
    return pd.DataFrame(data.X, columns=["a", "b", "z"]), y


def output(model, X):
    if isinstance(model, InverseMillsTransformer):
        return model.transform(X)[:, -1]
    return getattr(model, "predict_proba", model.predict)(X, "selected")


@every_model
def test_nothing_censored(model):
    X, y = sample(model)
    with pytest.raises(NoSelectionError, match="No outcome is missing"):
        model.fit(X, np.nan_to_num(y, nan=1))
    with pytest.raises(NoSelectionError):
        model.fit(X[~np.isnan(y)], y[~np.isnan(y)])
    with pytest.raises(EstimationError, match="every outcome"):
        model.fit(X, y * np.nan)


@every_model
def test_complete_separation_is_named(model):
    X, y = sample(model)
    with pytest.raises(SeparationError, match="'z_hours' separates"):
        model.fit(X.assign(z_hours=~np.isnan(y) * (1 + X.a**2)), y)
    with pytest.raises(SeparationError, match="combination"):
        model.fit(X.assign(z_sum=X.a - np.isnan(y)), y)


@parametric
@pytest.mark.parametrize("n", [1500, 20_000])
def test_quasi_separation_gives_the_limit(model, n):
    X, y = sample(model, n)
    always, never = np.zeros((2, n))
    always[np.flatnonzero(~np.isnan(y))[:7]], never[np.flatnonzero(np.isnan(y))[:4]] = 1, 1
    with pytest.warns(SeparationWarning, match="'z_always', 'z_never'"):
        model.fit(X.assign(z_always=always, z_never=never), y)
    assert np.isnan(model.selection_coef_se_[3:]).all() and np.isfinite(model.coef_se_).all()

    # In the limit those rows are as certain as rows with an extreme excluded column.
    limit = clone(model).fit(X.assign(z=X.z + 30 * (always - never)), y)
    assert_allclose(model.coef_, limit.coef_, rtol=1e-8)
    assert_allclose(model.coef_se_, limit.coef_se_, rtol=1e-6)
    assert_allclose(model.selection_coef_[:3], limit.selection_coef_, rtol=1e-8)


@parametric
def test_later_columns_are_aliased(model):
    X, y = sample(model)
    X = X.assign(low=X.b < 0)
    plain, padded = clone(model).fit(X, y), X.assign(high=~X.low, constant=0.1, twin=3 * X.a)
    with pytest.warns(AliasedColumnWarning, match="'high', 'constant', 'twin'"):
        model.fit(padded, y)
    assert (model.coef_[3:] == 0).all() and np.isnan(model.coef_se_[3:]).all()
    assert_allclose(model.coef_se_[:3], plain.coef_se_, rtol=1e-7)
    assert_allclose(output(model, padded), output(plain, X), atol=1e-9)
    assert "'twin'" in str(model.summary())


@parametric
def test_dummy_that_is_one_on_every_selected_row(model):
    X, y = sample(model)
    model.set_params(selection_features=["a", "b", "z"])
    plain = clone(model).fit(X, y)
    with pytest.warns(AliasedColumnWarning, match="outcome equation: 'works'"):
        model.fit(X.assign(works=~np.isnan(y) | (X.a > 0)), y)
    assert_allclose(
        [model.intercept_, model.intercept_se_], [plain.intercept_, plain.intercept_se_]
    )


@every_model
def test_outcome_column_may_be_missing_when_unselected(model):
    X, y = sample(model)
    model.set_params(selection_features=["a", "z"])
    plain, holed = clone(model).fit(X, y), X.assign(b=X.b.where(~np.isnan(y)))
    assert_allclose(output(model.fit(holed, y), X), output(plain, X), atol=1e-12)
    if hasattr(model, "score"):
        assert model.score(holed, y) == pytest.approx(plain.score(X, y))
        with pytest.raises(ValueError, match="NaN" if hasattr(model, "estimator") else "'b' in"):
            model.predict(holed)


@every_model
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_other_missing_values_are_named_and_counted(model, value):
    X, y = sample(model)
    X.loc[:2, "z"] = value
    with pytest.raises(ValueError, match="'z' in 3 rows"):
        model.fit(X, y)


@every_model
def test_units_do_not_matter(model):
    X, y = sample(model)
    t = np.round(5 * X.b)
    tidy = X.assign(b=t, square=t**2, cube=t**3)
    raw = X.assign(
        a=X.a * 1e-5, z=X.z * 1e8, b=t + 2000, square=(t + 2000) ** 2, cube=(t + 2000) ** 3
    )
    if isinstance(
        model, SelectionCorrectedRegressor
    ):  # least squares in scikit-learn is not that precise
        model.set_params(outcome_features=["b"])
    plain = clone(model).fit(tidy, y)
    assert_allclose(output(model.fit(raw, y), raw), output(plain, tidy), atol=1e-6)
    if hasattr(model, "coef_se_"):
        assert_allclose(model.coef_se_[[0, 3]] * [1e-5, 1], plain.coef_se_[[0, 3]], rtol=1e-6)


@every_model
def test_small_dtypes(model):
    X, y = sample(model)
    small = X.assign(a=(X.a * 25).astype("int8"), b=X.b.astype("float32"))
    wide = small.astype(float)
    if hasattr(model, "estimator"):  # which gets the small dtypes, and would compute in them
        widen = FunctionTransformer(lambda X: X.astype(float))
        model.set_params(estimator=make_pipeline(widen, model.estimator))
    assert_allclose(
        output(clone(model).fit(small, y), small), output(model.fit(wide, y), wide), atol=1e-12
    )


@parametric
def test_no_exclusion_restriction(model):
    X, y = sample(model, 6000)
    if isinstance(model, HeckmanClassifier):
        for columns in (X[["a", "b"]], X.assign(z=2 * X.a)):  # a copy excludes nothing
            with pytest.raises(EstimationError, match="require_exclusion=False"):
                model.fit(columns, y)
        model.set_params(require_exclusion=False)
    with pytest.warns(IdentificationWarning, match="no exclusion restriction"):
        model.set_params(rho_search=False).fit(X[["a", "b"]], y)
    assert "no exclusion restriction" in str(model.summary())
    with pytest.raises(EstimationError, match="exactly collinear"):
        model.fit(X[["a"]] > 0, y)


def test_the_transformer_flags_a_missing_exclusion_restriction():
    X, y = sample(None)
    with pytest.warns(IdentificationWarning, match="collinear"):
        InverseMillsTransformer().fit(X[["a", "b"]], y)


def test_two_step_rho_is_truncated():
    data = make_selection(300, rho=1.0, random_state=3)
    y = data.y + 1.5 * np.exp(-data.X[:, 3].clip(-1, 1))
    with pytest.warns(IdentificationWarning, match="truncated"):
        model = HeckmanRegressor(outcome_features=[0, 1, 2]).fit(data.X, y)
    assert model.rho_ == 1 and model.sigma_ == model.mills_coef_
    assert (np.linalg.eigvalsh(model.covariance_) > 0).all()
    assert np.isfinite(model.predict_interval(data.X, "selected")).all()


def test_boundary_has_no_standard_errors():
    data = make_selection(150, rho=1.0, random_state=1)
    with pytest.warns(ConvergenceWarning, match="boundary"):
        model = HeckmanRegressor(outcome_features=[0, 1, 2], method="ml").fit(data.X, data.y)
    assert model.rho_ > 0.999 and not model.converged_
    assert np.isnan(model.summary()["std_error"]).all()


@parametric
def test_no_convergence_has_no_standard_errors(model):
    with pytest.warns(ConvergenceWarning, match="did not converge"):
        model.set_params(max_iter=1).fit(*sample(model))
    assert np.isnan(model.coef_se_).all()


@every_model
@pytest.mark.parametrize("library", [pd, pl])
def test_reordered_columns_are_refused(model, library):
    X, y = sample(model)
    X = library.DataFrame(X.to_dict("list"))
    with pytest.raises(ValueError, match="same order"):
        output(model.fit(X, y), X[["z", "a", "b"]])


@pytest.mark.parametrize("method", ["two-step", "ml"])
def test_switching_shares_these_guards(method):
    X, y = sample(None)
    X, y = X.assign(d=~np.isnan(y)), np.nan_to_num(y) + np.random.default_rng(0).normal(size=len(y))
    model = SwitchingRegressor("d", outcome_features=all_but_z, method=method)
    with pytest.raises(SeparationError, match="'z_dose'"):
        model.fit(X.assign(z_dose=X.d * (1 + X.a**2)), y)
    expected = model.fit(X, y).summary()["estimate"][:3]
    with pytest.warns(AliasedColumnWarning, match="'twin'"):
        assert_allclose(model.fit(X.assign(twin=X.a), y).summary()["estimate"][:3], expected)
    with pytest.raises(EstimationError, match="'rare' varies in one treatment group"):
        model.fit(X.assign(rare=X.d & (X.a > 1.5)), y)


def skewed_sample(seed):
    rng = np.random.default_rng(seed)
    x, z, u = rng.normal(size=(3, 2000))
    error = (rng.lognormal(0, 0.5, 2000) - np.exp(0.125)) / 0.604
    return np.c_[x, z], np.where(0.3 + 0.7 * x + 0.5 * z + u > 0, 1 + x + error, np.nan)


@pytest.mark.parametrize("seed", range(12))
def test_a_skewed_outcome_misleads_the_search_no_more_than_r_and_never_in_silence(seed):
    misses = {}
    for search in (True, False, "highest"):
        model = HeckmanRegressor(outcome_features=[0], method="ml", rho_search=search)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            misses[search] = abs(model.fit(*skewed_sample(seed)).intercept_ - 1)
        assert misses[search] < 0.3 or any("two-step disagree" in str(w.message) for w in caught)
    assert misses[True] <= misses[False] + 1e-9 and misses["highest"] > 0.5


@every_model
def test_a_cut_off_with_overrides_is_flagged(model):
    X, _ = sample(model, 4000)
    rng = np.random.default_rng(0)
    selected = (X.a + 0.3 * X.z > 0) ^ (rng.random(4000) < 0.05)
    y = X.b + rng.normal(size=4000)
    y = np.sign(y) if isinstance(model, HeckmanClassifier) else y
    with pytest.warns(IdentificationWarning, match="fits selection very badly"):
        model.fit(X, np.where(selected, y, np.nan))


@pytest.mark.filterwarnings("ignore::skselect.exceptions.IdentificationWarning")
@every_model
def test_rows_that_are_almost_never_selected_are_flagged(model):
    X, _ = sample(model, 4000)
    u, noise = np.random.default_rng(0).normal(size=(2, 4000))
    y = np.sign(X.b + noise) if isinstance(model, HeckmanClassifier) else X.b + noise
    with pytest.warns(OverlapWarning, match="almost never selected"):
        model.fit(X, np.where(8 * X.a + X.z + u > 0, y, np.nan))
    assert not model.support_[X.a < -0.8].any() and model.support_[X.a > 0.3].all()


@pytest.mark.filterwarnings("ignore::skselect.exceptions.SelectionWarning")
@every_model
def test_a_meaningless_id_is_named(model):
    X, y = sample(model, 2000)
    with pytest.warns(IdentificationWarning, match="'z_household' alone has 250 levels"):
        model.fit(X.assign(z_household=[f"h{i % 250}" for i in range(2000)]), y)


def test_the_normal_likelihood_refuses_a_binary_outcome():
    X, y = sample(None)
    with pytest.raises(EstimationError, match="only two values"):
        HeckmanRegressor(outcome_features=all_but_z, method="ml").fit(X, np.sign(y - 1))
    switching = SwitchingRegressor("d", outcome_features=all_but_z, method="ml", regimes="common")
    with pytest.raises(EstimationError, match="only two values"):
        switching.fit(X.assign(d=np.isnan(y)), np.nan_to_num(y, nan=1.5) * np.cos(X.index) > 0.5)


def test_switching_refuses_the_outcome_as_a_cause_of_treatment():
    X, y = sample(None)
    outcome = np.random.default_rng(0).normal(size=len(y))
    with pytest.raises(ValueError, match="'z_earnings' is the outcome"):
        SwitchingRegressor("d", outcome_features=all_but_z).fit(
            X.assign(d=np.isnan(y), z_earnings=np.exp(outcome)), outcome
        )
