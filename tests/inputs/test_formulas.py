"""Formulas as column specs, and marginal effects through them."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy.special import ndtr
from sklearn.base import clone

import skselect
from skselect import HeckmanClassifier, HeckmanRegressor, SwitchingRegressor, bootstrap

pytestmark = pytest.mark.filterwarnings("ignore::skselect.exceptions.SelectionWarning")
OUTCOME = "~ a + I(a**2) + a:b + g + np.log(c)"
FORMULAS = {"outcome_features": OUTCOME, "selection_features": f"{OUTCOME} + z"}
COLUMNS = ["a", "square", "product", "g", "log"]
BY_HAND = {"outcome_features": COLUMNS, "selection_features": [*COLUMNS, "z"]}


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    a, b, c, z, u, noise = rng.normal(size=(6, 1500))
    X = pd.DataFrame({"a": a, "b": b, "c": np.exp(c), "z": z, "g": rng.choice(list("pqr"), 1500)})
    X["d"] = 0.3 + 0.4 * a - 0.1 * a**2 + 0.2 * c + z + u > 0
    return X, 0.5 * a - 0.2 * a**2 + 0.3 * a * b + 0.4 * (X.g == "q") + 0.5 * u + noise


def by_hand(X):
    return X.assign(square=X.a**2, product=X.a * X.b, log=np.log(X.c))


@pytest.mark.parametrize(
    "model",
    [
        HeckmanRegressor(),
        HeckmanRegressor(method="ml"),
        HeckmanClassifier(),
        SwitchingRegressor("d"),
    ],
    ids=repr,
)
def test_a_formula_equals_columns_built_by_hand(data, model):
    X, y = data
    y = 1.0 * (y > 0) if isinstance(model, HeckmanClassifier) else y
    y = y if isinstance(model, SwitchingRegressor) else y.where(X.d)
    fit = clone(model).set_params(**FORMULAS).fit(X, y)
    plain = clone(model).set_params(**BY_HAND).fit(by_hand(X), y)
    for column in ("estimate", "std_error"):
        assert_allclose(np.sort(fit.summary()[column]), np.sort(plain.summary()[column]), rtol=1e-6)
    assert_allclose(fit.predict(X[:9]), plain.predict(by_hand(X)[:9]), rtol=1e-6)


@pytest.mark.parametrize(
    ("matcher", "option"),
    [
        (skselect.PropensityMatcher("d"), "propensity_features"),
        (skselect.NearestNeighborMatcher("d"), "propensity_features"),
        (skselect.MahalanobisMatcher("d"), "features"),
    ],
)
def test_matchers_take_formulas(data, matcher, option):
    X, y = data
    fit = clone(matcher).set_params(**{option: OUTCOME}).fit(X, y)
    plain = clone(matcher).set_params(**{option: COLUMNS}).fit(by_hand(X), y)
    assert (fit.effect_, fit.effect_se_) == pytest.approx((plain.effect_, plain.effect_se_))


def test_splines_survive_pickling_prediction_and_resampling(data):
    X, y = data[0], data[1].where(data[0].d)
    spec = "~ bs(a, df=4) + center(b) + C(g)"
    model = HeckmanRegressor(outcome_features=spec, selection_features=f"{spec} + z").fit(X, y)
    assert_allclose(pickle.loads(pickle.dumps(model)).predict(X[5:6]), model.predict(X)[5:6])
    other = pl.DataFrame({name: X[name].tolist() for name in X})
    assert_allclose(clone(model).fit(other, y).coef_, model.coef_)
    one, two = (bootstrap(model, X, y, n_resamples=20, random_state=0, n_jobs=n) for n in (1, 2))
    assert_allclose(one.standard_error, two.standard_error)
    assert np.median(one.standard_error / model.coef_se_) == pytest.approx(1, abs=0.3)


def test_names_and_values_are_never_evaluated(data):
    X, y = data[0], data[1].where(data[0].d)
    odd = X.rename(columns={"b": "1/0"}).assign(g=X.g.map({"p": "1/0", "q": "{1/0}", "r": "~ z"}))
    columns = {"selection_features": ["a", "z"]}
    fit = HeckmanRegressor(outcome_features="~ a:`1/0` + a:g", **columns).fit(odd, y)
    plain = HeckmanRegressor(outcome_features="~ a:b + a:g", **columns).fit(X, y)
    assert_allclose(fit.predict(odd), plain.predict(X))


@pytest.mark.parametrize(
    ("formula", "reason"),
    [
        ("~ a + typo", "typo"),
        ("~ I(a - a.mean())", "depends on the other rows"),
        ("~ np.log(a)", "log"),
        ("~ a +", "formula"),
    ],
)
def test_bad_formulas_name_their_fault(data, formula, reason):
    with pytest.raises(ValueError, match=reason):
        HeckmanRegressor(outcome_features=formula).fit(data[0], data[1].where(data[0].d))


@pytest.mark.parametrize(
    "model",
    [HeckmanRegressor(), HeckmanRegressor(method="ml", errors="t"), HeckmanClassifier()],
    ids=repr,
)
def test_marginal_effects_are_finite_differences(data, model):
    X, y = data
    is_label = isinstance(model, HeckmanClassifier)
    fit = clone(model).set_params(**FORMULAS).fit(X, (1.0 * (y > 0) if is_label else y).where(X.d))
    effects = fit.marginal_effects(X).to_frame()["estimate"]

    def mean(kind, **columns):
        rows = X.assign(**columns)
        if kind == "selection probability":
            return fit.predict_selection_proba(rows).mean()
        return (fit.predict_proba(rows, kind)[:, 1] if is_label else fit.predict(rows, kind)).mean()

    for kind in ("population", "selected", "selection probability"):
        for name in "abc":
            rise = mean(kind, **{name: X[name] + 1e-6}) - mean(kind, **{name: X[name] - 1e-6})
            assert effects[kind, name] == pytest.approx(rise / 2e-6, rel=1e-4, abs=1e-6)
        assert effects[kind, "g_q"] == pytest.approx(mean(kind, g="q") - mean(kind, g="p"))


def test_the_standard_error_through_a_square(data):
    X, y = data
    fit = HeckmanRegressor(outcome_features="~ a + I(a**2)", selection_features=["a", "z"])
    effects = fit.fit(X, y.where(X.d)).marginal_effects(X)
    own = [i for i, (equation, _) in enumerate(fit.params_) if equation == "outcome"][1:3]
    gradient = np.array([1, 2 * X.a.mean()])
    variance = gradient @ fit.covariance_[np.ix_(own, own)] @ gradient
    assert effects.to_frame()["std_error"]["population", "a"] == pytest.approx(variance**0.5, 1e-5)


def test_a_square_among_the_columns_is_refused_with_a_formula_that_works(data):
    X, y = by_hand(data[0]), data[1].where(data[0].d)
    fit = HeckmanRegressor(outcome_features=["a", "square"], selection_features=["a", "z"])
    with pytest.raises(ValueError, match="'square' is the square") as refusal:
        fit.fit(X, y).marginal_effects(X)
    formula = str(refusal.value).split("outcome_features='")[1].rstrip("'.")
    assert_allclose(clone(fit).set_params(outcome_features=formula).fit(X, y).coef_, fit.coef_)


def test_expected_spending_counts_the_unselected_as_zero():
    x, z, u, noise = np.random.default_rng(0).normal(size=(4, 200_000))
    X, seen, log = np.c_[x, z], 0.5 * x + z + u > 0, 2 + 0.3 * x + 0.6 * u + 0.8 * noise
    fit = HeckmanRegressor(outcome_features=[0]).fit(X, np.where(seen, log, np.nan))
    assert fit.predict_expected(X).mean() == pytest.approx(np.mean(log * seen), rel=0.005)
    spending = fit.predict_expected(X, log_outcome=True)
    assert spending.mean() == pytest.approx(np.mean(np.exp(log) * seen), rel=0.01)
    truth = np.exp(2.5 + 0.3 * x) * ndtr(0.5 * x + z + 0.6)
    assert np.median(np.abs(spending / truth - 1)) < 0.02
