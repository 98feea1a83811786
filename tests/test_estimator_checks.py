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
from oracles import logistic
from sklearn.base import clone
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks

import skselect
from skselect import metrics
from skselect._inputs.frame import Frame
from skselect.datasets import make_credit, make_matching, make_roy, make_selection
from skselect.model_selection import SelectionKFold, TreatmentKFold


def noise(X, salt):
    """Uniform numbers that depend on a row's values alone, so that weights and order commute."""
    finite = np.nan_to_num(X.astype(np.float32), posinf=0, neginf=0)
    return np.sin(finite @ np.arange(1, X.shape[1] + 1) * salt + salt) * 437.585 % 1


def push_and_coin(X):
    """A column that predicts a coin flip, and the flip. A row with a missing value is selected,
    since the outcome's columns may be missing on the others."""
    push = noise(X, 12.9898)
    return push, (push + 3 * noise(X, 78.233) > 1.6) | ~np.isfinite(X).all(axis=1)


class Adapter:
    """The real estimator checks X's shape, names and fitted state. Only then are columns added,
    and the real code goes on to read every value, missing ones included."""

    wiring = {}

    def read_frame(self, X, *, reset=False):
        frame = super().read_frame(X, reset=reset)
        columns = [frame.column(j).numbers() for j in range(frame.n_columns)]
        return Frame(self._extended(np.column_stack(columns)))

    def prepare(self, X, y, sample_weight, clusters=None):
        own = {name: getattr(self, name) for name in self.wiring}
        vars(self).update(self.wiring)
        try:
            return super().prepare(X, self._outcome(X, y), sample_weight, clusters)
        finally:
            vars(self).update(own)

    def _outcome(self, X, y):
        return y


class Blanked(Adapter):
    wiring = {"outcome_features": slice(0, -1), "selection_features": [-1]}

    def _extended(self, X):
        return np.c_[X, push_and_coin(X)[0]]

    def _outcome(self, X, y):
        X = self.read_frame(X, reset=True).container[:, :-1]
        if y is None or len(np.asarray(y)) != len(X):
            return y
        y = np.asarray(y)
        if getattr(self, "method", None) == "ml" and y.dtype.kind in "if":
            y = (y.T + 0.1 * noise(X, 3.7)).T  # the likelihood refuses two values
        return np.ma.masked_array(y, np.broadcast_to(~push_and_coin(X)[1], y.T.shape).T)


class Treated(Adapter):
    def _extended(self, X):
        push, coin = push_and_coin(X)
        return np.c_[coin, X, push]


class BlankedRegressor(Blanked, skselect.HeckmanRegressor):
    pass


class BlankedClassifier(Blanked, skselect.HeckmanClassifier):
    pass


class BlankedTransformer(Blanked, skselect.InverseMillsTransformer):
    def __sklearn_tags__(self):
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True  # in columns that selection does not read
        return tags


class BlankedLearner(Blanked, skselect.SelectionCorrectedRegressor):
    pass


class BlankedLabeller(Blanked, skselect.SelectionCorrectedClassifier):
    pass


class TreatedSwitching(Treated, skselect.SwitchingRegressor):
    wiring = Blanked.wiring


class TreatedMatcher(Treated, skselect.PropensityMatcher):
    wiring = {"propensity_features": [-1], "adjust": slice(1, -1)}


class TreatedNeighbors(Treated, skselect.NearestNeighborMatcher):
    wiring = TreatedMatcher.wiring


class TreatedMahalanobis(Treated, skselect.MahalanobisMatcher):
    wiring = {"features": [-1], "adjust": slice(1, -1)}


class SummedSmoother(Adapter, skselect.LocalLinearRegressor):
    def _extended(self, X):
        return X.sum(axis=1, keepdims=True, dtype=float)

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
    BlankedLabeller(LogisticRegression(), cv=2),
    skselect.ObservedOnly(StandardScaler(), weight_type="frequency"),
    TreatedSwitching(0, regimes="common"),
    TreatedMatcher(0, weight_type="frequency"),
    TreatedNeighbors(0, weight_type="frequency"),
    TreatedMahalanobis(0, weight_type="frequency"),
    SummedSmoother(weight_type="frequency"),
]


def expected_failures(estimator):
    """Checks that do not fit the model or its documented behaviour. Other tests cover them."""
    is_oldest = sklearn.__version__ == "1.6.0"
    if is_oldest and type(estimator) is skselect.HeckmanClassifier:
        checks = [f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")]
        return dict.fromkeys(checks, "this version makes its two samples binary in different ways")
    if is_oldest and isinstance(getattr(estimator, "estimator", None), StandardScaler):
        check = "check_sample_weight_equivalence_on_sparse_data"
        return {check: "this version gives sparse data to an estimator whose tags refuse them"}
    if not isinstance(estimator, Blanked | Treated):
        return {}
    checks = ["check_sample_weights_shape", "check_sample_weights_not_overwritten"]
    failures = dict.fromkeys(checks, "its four distinct rows all fall in one group")
    if isinstance(
        estimator,
        BlankedRegressor | BlankedClassifier | BlankedLearner | BlankedLabeller | TreatedSwitching,
    ):
        for kind in ("dense", "sparse"):
            check = f"check_sample_weight_equivalence_on_{kind}_data"
            failures[check] = "with 30 features and 15 rows, the correction is not identified"
    if isinstance(estimator, TreatedMatcher | TreatedNeighbors | TreatedMahalanobis):
        checks = ["check_transformer_general", "check_transformer_data_not_an_array"]
        failures |= dict.fromkeys(checks, "fit_transform leaves a row's own outcome out")
        if is_oldest:
            failures["check_dtype_object"] = "this version's y is a column of X, rounded down"
    if isinstance(estimator, BlankedRegressor):
        failures["check_estimators_nan_inf"] = "transform passes on the outcome's missing values"
        failures["check_regressors_no_decision_function"] = (
            "it leaves 4 outcomes for 6 coefficients"
        )
    if isinstance(estimator, BlankedClassifier | BlankedLabeller):
        failures["check_estimators_nan_inf"] = "the labels that it leaves are all of one class"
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
        skselect.SelectionCorrectedClassifier(
            logistic(C=1e9, tol=1e-9), outcome_features=[0, 1, 2]
        ),
        make_credit,
        {"rho": [None, -0.5]},
        metrics.observed_accuracy,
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
    [(CASES[i][0], CASES[i][1]) for i in (0, 6, 7)]
    + [(skselect.InverseMillsTransformer(outcome_features=[0]), make_selection)],
)
def test_set_output(estimator, make, container):
    data = make(300, random_state=0)
    wrapped = clone(estimator).set_output(transform=container)
    for output in (wrapped.fit_transform(data.X, data.y), wrapped.transform(data.X)):
        assert type(output).__module__.startswith(container)
        assert list(output.columns) == list(wrapped.get_feature_names_out())
