"""What must not change a result, for every estimator."""

import copy

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from oracles import logistic
from scipy import sparse
from sklearn.base import clone, is_classifier
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler

import skselect
from skselect.datasets import make_roy

pytestmark = pytest.mark.filterwarnings("ignore::skselect.exceptions.SelectionWarning")
N = 500
SELECTION = {"selection_features": ["a", "b", "z"], "outcome_features": ["a", "b"]}
ESTIMATORS = {
    "two-step": skselect.HeckmanRegressor(**SELECTION),
    "ml": skselect.HeckmanRegressor(**SELECTION, method="ml"),
    "student": skselect.HeckmanRegressor(**SELECTION, method="ml", errors="t"),
    "classifier": skselect.HeckmanClassifier(**SELECTION),
    "mills": skselect.InverseMillsTransformer(**SELECTION),
    "observed only": skselect.ObservedOnly(LinearRegression()),
    "any learner": skselect.SelectionCorrectedRegressor(LinearRegression(), **SELECTION),
    "any classifier": skselect.SelectionCorrectedClassifier(
        make_pipeline(MaxAbsScaler(), logistic(C=1e12, solver="newton-cholesky", tol=1e-12)),
        **SELECTION,
    ),
    "held": skselect.HeckmanRegressor(rho=0.4, alpha=3.0),
    "switching": skselect.SwitchingRegressor("d", **SELECTION),
    "switching ml": skselect.SwitchingRegressor("d", **SELECTION, method="ml", regimes="common"),
    "smoother": skselect.LocalLinearRegressor(),
    "plugin": skselect.LocalLinearRegressor(bandwidth="plugin"),
    "kernel": skselect.PropensityMatcher("d"),
    "kernel ate": skselect.PropensityMatcher(
        "d", estimand="ate", adjust=["a"], exact=["b"], propensity="probit"
    ),
    "neighbours": skselect.NearestNeighborMatcher("d", n_neighbors=3, variance_neighbors=2),
    "greedy": skselect.NearestNeighborMatcher("d", replace=False, caliper=0.3),
    "optimal": skselect.NearestNeighborMatcher("d", optimal=True, caliper=0.3),
    "mahalanobis": skselect.MahalanobisMatcher("d", n_neighbors=2, outcome_model="linear"),
    "mahalanobis pairs": skselect.MahalanobisMatcher("d", optimal=True, exact=["b"]),
}
every_estimator = pytest.mark.parametrize("name", ESTIMATORS)
seeds = st.integers(0, 10_000)


def sample(name, seed):
    data = make_roy(N, rho_treated=0.3, rho_untreated=0.3, random_state=seed)
    X, y = pd.DataFrame(data.X, columns=list("dabz")), data.y
    X["b"] = 1.0 * (X.b > 0)
    if isinstance(ESTIMATORS[name], skselect.LocalLinearRegressor):
        return X[["a"]], np.sin(2 * y)
    if hasattr(ESTIMATORS[name], "treatment"):
        return X, y
    return X[list("abz")], np.where(
        X.d == 0, y > 1 if is_classifier(ESTIMATORS[name]) else y, np.nan
    )


def results(model, X):
    """Predictions, then the effect and standard errors that do not depend on X's units."""
    if isinstance(model, skselect.InverseMillsTransformer):
        return model.transform(X)[:, -1]
    values = model.predict_proba(X)[:, 1] if hasattr(model, "predict_proba") else model.predict(X)
    extra = [getattr(model, name, []) for name in ("effect_", "effect_se_", "mills_coef_se_")]
    return np.hstack([values, *extra])


def check_same(name, X, y, fit_X, fit_y, weight=None, predict_X=None, model=None):
    expected = results(clone(ESTIMATORS[name]).fit(X, y), X)
    fitted = clone(model or ESTIMATORS[name]).fit(fit_X, fit_y, weight)
    assert_allclose(
        results(fitted, X if predict_X is None else predict_X), expected, rtol=1e-6, atol=1e-7
    )


@every_estimator
@given(seed=seeds)
def test_row_order(name, seed):
    X, y = sample(name, seed)
    order = np.random.default_rng(seed).permutation(N)
    check_same(name, X, y, X.iloc[order], y[order])


@every_estimator
@given(
    seed=seeds, power=st.integers(-4, 4), shift=st.floats(-1e3, 1e3), sign=st.sampled_from([-1, 1])
)
def test_column_order_and_units(name, seed, power, shift, sign):
    X, y = sample(name, seed)
    sign = 1 if X.shape[1] == 1 else sign  # a smoother's bins start from the left
    moved = X.assign(a=sign * 10.0**power * (X.a + shift)).iloc[:, ::-1]
    check_same(name, X, y, moved, y, predict_X=moved)


@every_estimator
@given(seed=seeds)
def test_a_weight_is_a_count_of_rows(name, seed):
    X, y = sample(name, seed)
    weight = np.random.default_rng(seed).integers(0, 3, N)
    rows = np.repeat(np.arange(N), weight)
    model = clone(ESTIMATORS[name]).set_params(weight_type="frequency")
    check_same(name, X.iloc[rows], y[rows], X, y, weight, model=model)


@every_estimator
@given(seed=seeds, factor=st.sampled_from([1e-3, 1e3, 1e12]))
def test_the_scale_of_sampling_weights_means_nothing(name, seed, factor):
    X, y = sample(name, seed)
    weight = np.random.default_rng(seed).integers(0, 5, N)
    expected, actual = (clone(ESTIMATORS[name]).fit(X, y, w) for w in (weight, factor * weight))
    assert_allclose(results(actual, X), results(expected, X), rtol=1e-6, atol=1e-7)
    if hasattr(actual, "summary"):
        assert actual.summary().facts.keys() == expected.summary().facts.keys()
        for label, fact in actual.summary().facts.items():
            assert label == "converged" or str(fact) == str(expected.summary().facts[label])


@pytest.mark.parametrize(
    "name", [name for name in ESTIMATORS if name not in ("classifier", "any classifier", "mills")]
)
@given(seed=seeds, power=st.integers(-6, 6), shift=st.floats(-1e4, 1e4))
def test_outcomes_scale_through(name, seed, power, shift):
    X, y = sample(name, seed)
    expected = results(clone(ESTIMATORS[name]).fit(X, y), X)
    actual = results(clone(ESTIMATORS[name]).fit(X, 10.0**power * (y + shift)), X) / 10.0**power
    actual[:N] -= shift
    assert_allclose(actual, expected, rtol=1e-6, atol=1e-7)


def read_only(array):
    array = np.array(array)
    array.flags.writeable = False
    return array


def nullable(y):
    return [None if np.isnan(value) else value for value in y]


FRAMES = {
    "nullable": lambda X, y: (X.convert_dtypes(), pd.Series(y).convert_dtypes()),
    "arrow": lambda X, y: (
        X.convert_dtypes(dtype_backend="pyarrow"),
        pd.Series(nullable(y), dtype="double[pyarrow]"),
    ),
    "object": lambda X, y: (
        X.astype(object),
        pd.Series([pd.NA if np.isnan(value) else value for value in y], dtype=object),
    ),
    "sparse columns": lambda X, y: (X.astype(pd.SparseDtype(float, 0.0)), y),
    "arrow table": lambda X, y: (pa.Table.from_pandas(X), pa.chunked_array([nullable(y)])),
    "polars": lambda X, y: (pl.from_pandas(X), pl.Series(nullable(y))),
    "polars nan": lambda X, y: (pl.from_pandas(X), pl.Series(y)),
}
ARRAYS = {
    "fortran": lambda X, y: (np.asfortranarray(X), y),
    "read-only": lambda X, y: (read_only(np.ascontiguousarray(X)), read_only(y)),
    "lists": lambda X, y: (X.to_numpy().tolist(), nullable(y)),
    "masked": lambda X, y: (
        np.ma.masked_array(X),
        np.ma.masked_array(np.nan_to_num(y), np.isnan(y)),
    ),
    "sparse": lambda X, y: (sparse.csr_array(X.to_numpy()), y),
    "unnamed frame": lambda X, y: (pd.DataFrame(X.to_numpy()), y),
}


@every_estimator
@pytest.mark.parametrize("container", FRAMES | ARRAYS)
def test_containers(name, container):
    X, y = sample(name, 0)
    model, (other_X, other_y) = clone(ESTIMATORS[name]), (FRAMES | ARRAYS)[container](X, y)
    if container in ARRAYS:
        for key in ("treatment", "selection_features", "outcome_features", "adjust", "exact"):
            if spec := getattr(model, key, None):
                model.set_params(**{key: X.columns.get_indexer(list(spec))})
    check_same(name, X, y, other_X, other_y, predict_X=other_X, model=model)


CATEGORIES = {
    "pandas": lambda X, text: X.assign(b=pd.Categorical(text, ["unused", "yes", "no"])),
    "numbers": lambda X, text: X.astype({"b": "category"}),
    "text": lambda X, text: X.assign(b=text),
    "bool": lambda X, text: X.astype({"b": bool}),
    "polars": lambda X, text: pl.from_pandas(X).with_columns(
        b=pl.Series(text, dtype=pl.Categorical)
    ),
    "enum": lambda X, text: pl.from_pandas(X).with_columns(
        b=pl.Series(text, dtype=pl.Enum(["yes", "no"]))
    ),
}


@pytest.mark.parametrize(
    "name",
    [
        name
        for name, own in ESTIMATORS.items()
        if not hasattr(own, "estimator") and name not in ("smoother", "plugin")
    ],
)
@pytest.mark.parametrize("kind", CATEGORIES)
def test_categories_are_dummies(name, kind):
    X, y = sample(name, 0)
    coded = CATEGORIES[kind](X, np.where(X.b, "yes", "no"))
    check_same(name, X, y, coded, y, predict_X=coded)


@every_estimator
def test_inputs_are_neither_changed_nor_kept(name):
    X, y = sample(name, 0)
    weight = np.arange(N) % 3 + 1.0
    before = copy.deepcopy((X, y, weight))
    model = clone(ESTIMATORS[name]).fit(X, y, weight)
    for original, kept in zip(before, (X, y, weight), strict=True):
        assert_array_equal(original, kept)
    X.iloc[:], y[:], weight[:] = 0.0, 0.0, 0.0
    assert_array_equal(results(model, before[0]), results(clone(model).fit(*before), before[0]))


@every_estimator
def test_a_refit_keeps_nothing(name):
    first, (X, y) = sample(name, 0), sample(name, 1)
    used = clone(ESTIMATORS[name]).fit(*first)
    results(used, first[0])
    assert_array_equal(results(used.fit(X, y), X), results(clone(used).fit(X, y), X))
    with pytest.raises(ValueError):
        used.fit(X, y[:9])
    with pytest.raises(ValueError, match="not fitted"):
        results(used, X)


@pytest.mark.parametrize("name", ["ml", "classifier", "switching", "kernel"])
@pytest.mark.parametrize("library", [pd, pl])
def test_large_frames_are_read_by_column_to_the_same_answer(name, library):
    X, y = sample(name, 0)
    weight = np.r_[np.zeros(N), np.ones(199 * N)]
    large = pd.concat([X] * 200).astype({"b": "int8"})
    large = large if library is pd else pl.from_pandas(large)
    model = clone(ESTIMATORS[name]).set_params(weight_type="frequency")
    actual = clone(model).fit(large, np.tile(y, 200), weight)
    expected = model.fit(X, y, np.full(N, 199))
    assert_allclose(results(actual, X), results(expected, X), rtol=1e-6, atol=1e-9)


def test_the_first_category_is_the_base():
    X, y = sample("two-step", 0)
    text = np.where(X.b, "yes", "no")
    for kind, dummy in {
        "pandas": "b_no",
        "enum": "b_no",
        "text": "b_yes",
        "polars": "b_yes",
    }.items():
        model = clone(ESTIMATORS["two-step"]).fit(CATEGORIES[kind](X, text), y)
        assert list(model.outcome_feature_names_) == ["a", dummy]
