"""scikit-learn's estimator checks.

The checks feed a complete y and no treatment, on which the real models would not run. So each
estimator is also checked through a subclass that blanks outcomes or supplies a treatment.
"""

import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.base import clone
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import check_array, estimator_checks
from sklearn.utils.validation import check_is_fitted, validate_data

import skselect
from skselect import metrics
from skselect.datasets import make_credit, make_matching, make_roy, make_selection
from skselect.model_selection import SelectionKFold, TreatmentKFold


def noise(X, salt):
    """Uniform numbers that depend on a row's values alone, so that weights and order commute."""
    return np.sin(X.astype(np.float32) @ np.arange(1, X.shape[1] + 1) * salt + salt) * 437.585 % 1


class Adapter:
    """Checks X as scikit-learn does, and hands the real estimator a copy with two more columns:
    a coin flip and a column that predicts it."""

    def _extend(self, X, reset):
        if reset:
            X = check_array(X, accept_sparse=True)
        else:
            check_is_fitted(self)
            X = check_array(X, accept_sparse=True)
            validate_data(self, X, reset=False, skip_check_array=True)
        X = X.toarray() if sparse.issparse(X) else X
        push = noise(X, 12.9898)
        return X, push, push + 3 * noise(X, 78.233) > 1.6

    def fit(self, X, y, sample_weight=None):
        X, push, coin = self._extend(X, True)
        self.model_ = self.real(**self.get_params(deep=False))
        self.model_.set_params(**self.wiring).fit(*self._arrange(X, push, coin, y), sample_weight)
        vars(self).update(is_fitted_=True, n_features_in_=X.shape[1], n_iter_=1)
        if hasattr(self.model_, "classes_"):
            self.classes_ = self.model_.classes_
        return self

    def _call(self, method, X, *args):
        X = self._arrange(*self._extend(X, False), None)[0]
        return getattr(self.model_, method)(X, *args)

    def predict(self, X):
        return self._call("predict", X)


class Blanked(Adapter):
    wiring = {"outcome_features": slice(0, -1), "selection_features": [-1]}

    def _arrange(self, X, push, coin, y):
        if y is not None and len(np.asarray(y)) == len(X):
            y = np.asarray(y)
            if getattr(self, "method", None) == "ml" and y.dtype.kind in "if":
                y = (y.T + 0.1 * noise(X, 3.7)).T  # the likelihood refuses two values
            y = np.ma.masked_array(y, np.broadcast_to(~coin, y.T.shape).T)
        return np.c_[X, push], y

    def score(self, X, y, sample_weight=None):
        return self._call("score", X, y, sample_weight)


class Treated(Adapter):
    def _arrange(self, X, push, coin, y):
        return np.c_[coin, X, push], y

    def score(self, X, y, sample_weight=None):
        return self._call("score", X, y, sample_weight)


class Transforming:
    def transform(self, X):
        return self._call("transform", X)

    def fit_transform(self, X, y=None):
        return self.fit(X, y).transform(X)


class BlankedRegressor(Blanked, Transforming, skselect.HeckmanRegressor):
    real = skselect.HeckmanRegressor


class BlankedClassifier(Blanked, skselect.HeckmanClassifier):
    real = skselect.HeckmanClassifier

    def predict_proba(self, X):
        return self._call("predict_proba", X)


class BlankedTransformer(Transforming, Blanked, skselect.InverseMillsTransformer):
    real = skselect.InverseMillsTransformer
    predict = score = property()


class BlankedLearner(Blanked, skselect.SelectionCorrectedRegressor):
    real = skselect.SelectionCorrectedRegressor


class TreatedSwitching(Treated, skselect.SwitchingRegressor):
    real = skselect.SwitchingRegressor
    wiring = {"outcome_features": slice(0, -1), "selection_features": [-1]}


class TreatedMatcher(Treated, Transforming, skselect.PropensityMatcher):
    real = skselect.PropensityMatcher
    wiring = {"propensity_features": [-1]}


class TreatedNeighbors(Treated, Transforming, skselect.NearestNeighborMatcher):
    real = skselect.NearestNeighborMatcher
    wiring = {"propensity_features": [-1]}


class SummedSmoother(Adapter, skselect.LocalLinearRegressor):
    real = skselect.LocalLinearRegressor
    wiring = {}

    def _arrange(self, X, push, coin, y):
        return X.sum(axis=1, keepdims=True, dtype=float), y

    def __sklearn_tags__(self):
        tags = super().__sklearn_tags__()
        tags.regressor_tags.poor_score = True
        return tags


CHECKED = [
    skselect.HeckmanRegressor(if_fully_observed="ols"),
    skselect.HeckmanClassifier(if_fully_observed="ols"),
    skselect.InverseMillsTransformer(if_fully_observed="zero"),
    skselect.ObservedOnly(LinearRegression()),
    skselect.ObservedOnly(LogisticRegression(), weight_type="frequency"),
    BlankedRegressor(),
    BlankedRegressor(method="ml"),
    BlankedClassifier(),
    BlankedTransformer(),
    BlankedLearner(LinearRegression(), cv=2),
    TreatedSwitching(0, regimes="common"),
    TreatedMatcher(0, weight_type="frequency"),
    TreatedNeighbors(0, weight_type="frequency"),
    SummedSmoother(weight_type="frequency"),
]


def expected_failures(estimator):
    """Checks whose data are too small for the model. test_properties.py covers what they test."""
    is_oldest = sklearn.__version__ == "1.6.0"
    if is_oldest and type(estimator) is skselect.HeckmanClassifier:
        checks = [f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")]
        return dict.fromkeys(checks, "this version makes its two samples binary in different ways")
    if not isinstance(estimator, Blanked | Treated):
        return {}
    checks = ["check_sample_weights_shape", "check_sample_weights_not_overwritten"]
    failures = dict.fromkeys(checks, "its four distinct rows all fall in one group")
    if isinstance(
        estimator, BlankedRegressor | BlankedClassifier | BlankedLearner | TreatedSwitching
    ):
        for kind in ("dense", "sparse"):
            check = f"check_sample_weight_equivalence_on_{kind}_data"
            failures[check] = "with 30 features and 15 rows, the correction is not identified"
    if isinstance(estimator, BlankedRegressor):
        failures["check_regressors_no_decision_function"] = (
            "it leaves 4 outcomes for 6 coefficients"
        )
    if is_oldest and isinstance(estimator, BlankedRegressor | BlankedClassifier):
        failures["check_n_features_in_after_fitting"] = "it leaves 4 outcomes for 6 coefficients"
    return failures


@pytest.mark.filterwarnings("ignore")
@estimator_checks.parametrize_with_checks(CHECKED, expected_failed_checks=expected_failures)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


CASES = [
    (
        skselect.HeckmanRegressor(outcome_features=[0, 1, 2]),
        make_selection,
        {"method": ["two-step", "ml"]},
        metrics.observed_r2,
    ),
    (
        skselect.HeckmanClassifier(outcome_features=[0, 1, 2]),
        make_credit,
        {"rho_search": [True, False]},
        metrics.observed_accuracy,
    ),
    (
        skselect.SelectionCorrectedRegressor(LinearRegression(), outcome_features=[0, 1, 2]),
        make_selection,
        {"degree": [1, 2]},
        metrics.observed_r2,
    ),
    (
        skselect.ObservedOnly(LinearRegression()),
        make_selection,
        {"estimator__positive": [True, False]},
        metrics.observed_r2,
    ),
    (
        skselect.SwitchingRegressor(0, outcome_features=[1, 2]),
        make_roy,
        {"regimes": ["separate", "common"]},
        None,
    ),
    (
        skselect.PropensityMatcher(0),
        make_matching,
        {"bandwidth": [0.3, 1.0], "trim": [0.0, 0.1]},
        metrics.comparison_r2,
    ),
    (
        skselect.NearestNeighborMatcher(0),
        make_matching,
        {"n_neighbors": [1, 9]},
        metrics.comparison_r2,
    ),
]


@pytest.mark.parametrize(("estimator", "make", "grid", "scorer"), CASES)
@pytest.mark.parametrize("routing", [False, True])
def test_pipelines_and_searches(estimator, make, grid, scorer, routing):
    data = make(900, random_state=0)
    X, y = pd.DataFrame(data.X).add_prefix("x"), data.y
    folds = TreatmentKFold("x0", 3) if "treatment" in data else SelectionKFold(3)
    pipeline = Pipeline([("scale", StandardScaler()), ("model", clone(estimator))]).set_output(
        transform="pandas"
    )
    with sklearn.config_context(enable_metadata_routing=routing):
        scores = cross_val_score(pipeline, X, y, cv=folds, params={}, error_score="raise")
        assert_allclose(
            scores, cross_val_score(estimator, X, y, cv=folds, params={}, scoring=scorer), rtol=1e-6
        )
        grid = {f"model__{name}": values for name, values in grid.items()}
        search = GridSearchCV(
            pipeline, grid, cv=folds, scoring=scorer, n_jobs=2, error_score="raise"
        ).fit(X, y)
    assert search.best_score_ > 0
    assert_allclose(pickle.loads(pickle.dumps(search)).predict(X), search.predict(X))


def test_weights_and_clusters_are_routed():
    data, rng = make_selection(600, random_state=0), np.random.default_rng(0)
    metadata = {"sample_weight": rng.integers(1, 4, 600), "clusters": rng.integers(30, size=600)}
    model = skselect.HeckmanRegressor(outcome_features=[0, 1, 2])
    with sklearn.config_context(enable_metadata_routing=True):
        routed = clone(model).set_fit_request(sample_weight=True, clusters=True)
        search = GridSearchCV(
            routed, {"method": ["two-step"]}, cv=SelectionKFold(), scoring=metrics.observed_r2
        )
        search.fit(data.X, data.y, **metadata)
    assert_allclose(search.best_estimator_.coef_se_, model.fit(data.X, data.y, **metadata).coef_se_)


@pytest.mark.parametrize("container", ["pandas", "polars"])
@pytest.mark.parametrize(
    ("estimator", "make"),
    [(CASES[i][0], CASES[i][1]) for i in (0, 5, 6)]
    + [(skselect.InverseMillsTransformer(outcome_features=[0]), make_selection)],
)
def test_set_output(estimator, make, container):
    data = make(300, random_state=0)
    wrapped = clone(estimator).set_output(transform=container)
    for output in (wrapped.fit_transform(data.X, data.y), wrapped.transform(data.X)):
        assert type(output).__module__.startswith(container)
        assert list(output.columns) == list(wrapped.get_feature_names_out())
