"""What reaches users' own learners: columns, fit parameters and folds."""

import lightgbm
import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import compose, impute, pipeline, preprocessing
from sklearn import model_selection as folds
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, clone
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, TargetEncoder

import skselect as sk
from skselect.datasets import make_roy
from skselect.model_selection import SelectionKFold, TreatmentKFold

pytestmark = pytest.mark.filterwarnings("ignore::skselect.exceptions.SelectionWarning")
N, FITS = 600, []
RAW = ["a", "gaps", "kind", "note"]


class SpyRegressor(RegressorMixin, BaseEstimator):
    def fit(self, X, y, tag=None, eval_set=None, X_val=None, y_val=None):
        FITS.append({"X": X, "y": y, "tag": tag, "eval_set": eval_set, "val": (X_val, y_val)})
        self.classes_ = np.unique(y)
        return self

    def predict(self, X):
        return np.zeros(X.shape[0])


class SpyClassifier(ClassifierMixin, BaseEstimator):
    fit = SpyRegressor.fit

    def predict_proba(self, X):
        first = X[:, [0]].toarray() if sparse.issparse(X) else np.asarray(X)[:, :1].astype(float)
        return 0.5 + np.tanh(first) * [-0.2, 0.2]


@pytest.fixture(autouse=True)
def forget_fits():
    FITS.clear()


def sample():
    data, rows = make_roy(N, random_state=0), np.arange(N)
    X = pd.DataFrame(data.X, columns=["d", "a", "gaps", "z"])
    kind = pd.Categorical(np.array(list("pqr"))[rows % 3])
    note = [f"word{i % 7} no{i}" for i in rows]
    return X.assign(gaps=X.gaps.mask(rows % 9 == 0), kind=kind, note=note), data.y


def roles(columns, plain):
    """An estimator for each place that takes a learner, and whether its y has gaps or labels."""
    wrapped = {"selection_features": plain, "outcome_features": columns}
    chosen = {
        "selection_features": columns,
        "outcome_features": plain,
        "selection_model": SpyClassifier(),
    }
    matched = {"propensity_features": plain, "adjust": columns, "outcome_model": SpyRegressor()}
    scored = {"propensity_features": columns, "propensity": SpyClassifier(), "outcome_model": None}
    return {
        "regressor": sk.SelectionCorrectedRegressor(SpyRegressor(), **wrapped),
        "classifier": sk.SelectionCorrectedClassifier(SpyClassifier(), **wrapped),
        "selection_model": sk.SelectionCorrectedRegressor(LinearRegression(), **chosen),
        "transformer": sk.InverseMillsTransformer(**chosen),
        "propensity": sk.PropensityMatcher(0, **scored),
        "outcome_model": sk.PropensityMatcher(0, **matched),
    }


def target(model, X, y):
    if hasattr(model, "treatment"):
        return y
    return np.where(X.d == 0, y > 1 if sklearn.base.is_classifier(model) else y, np.nan)


ROLES = roles(RAW, ["a", "z"])


@pytest.mark.parametrize("role", ROLES)
@pytest.mark.parametrize("container", [pd.DataFrame, pl.from_pandas])
def test_frames_arrive_as_they_came(role, container):
    (X, y), model = sample(), clone(ROLES[role])
    frame = container(X)
    model.fit(frame, target(model, X, y))
    assert len(FITS) == (1 if role in ("regressor", "classifier") else 6)
    for fit in FITS:
        assert type(fit["X"]) is type(frame) and list(fit["X"].columns) == RAW
        assert list(fit["X"].dtypes) == list(frame[RAW].dtypes)
        assert np.isnan(fit["X"]["gaps"].to_numpy()).any()
    assert np.isfinite(getattr(model, "transform", getattr(model, "predict", None))(frame)).all()


@pytest.mark.parametrize("role", ROLES)
def test_a_wide_sparse_matrix_stays_sparse(role):
    (X, y), model = sample(), roles(slice(2, None), [1, 2])[role]
    words = sparse.csr_array((np.ones(N), (np.arange(N), np.arange(N) * 1000)), shape=(N, 10**6))
    model.fit(sparse.hstack([X[["d", "z", "a"]].to_numpy(), words]), target(model, X, y))
    assert FITS and all(
        sparse.issparse(fit["X"]) and fit["X"].shape[1] == 10**6 + 1 for fit in FITS
    )


@pytest.mark.parametrize("columns", [["a", "gaps"], ["a", "gaps", "kind"]])
def test_the_error_shows_a_pipeline_that_works(columns):
    X, y = sample()
    model = sk.SelectionCorrectedRegressor(
        Ridge(), selection_features=["a", "z"], outcome_features=columns
    )
    with pytest.raises(ValueError, match="missing values in 'gaps'") as error:
        model.fit(X, target(model, X, y))
    names = {"Ridge": Ridge} | vars(pipeline) | vars(compose) | vars(impute) | vars(preprocessing)
    advised = eval(str(error.value).partition(", pass ")[2].rstrip("."), names)
    assert (
        model.set_params(estimator=advised)
        .fit(X, target(model, X, y))
        .score(X, target(model, X, y))
        > 0.3
    )


def test_free_text_and_lightgbm_serve_unseen_values():
    X, y = sample()
    words = compose.make_column_transformer((TfidfVectorizer(), "note"), ("passthrough", ["a"]))
    boosting = lightgbm.LGBMRegressor(n_estimators=20, verbose=-1, n_jobs=1)
    new = X.assign(kind=pd.Categorical(["new"] * N), note="unheard of")
    for learner, columns in ((make_pipeline(words, Ridge()), RAW), (boosting, RAW[:3])):
        model = sk.SelectionCorrectedRegressor(
            learner,
            selection_features=["a", "kind", "z"],
            outcome_features=columns,
            handle_unknown="ignore",
        )
        model.fit(X, target(model, X, y))
        assert np.corrcoef(model.predict(new, "selected"), X.a)[0, 1] > 0.8
        assert_array_equal(model.population_model_.predict(new[columns]), model.predict(new))


@pytest.mark.parametrize("role", ["regressor", "classifier"])
def test_fit_parameters_go_by_row_and_validation_data_are_prepared(role):
    (X, y), model = sample(), clone(ROLES[role])
    y, own = target(model, X, y), (X[RAW], y)
    model.fit(X, y, tag=np.arange(N), eval_set=[(X, y), own], X_val=X, y_val=y)
    [fit] = FITS
    assert_array_equal(fit["tag"], np.flatnonzero(~np.isnan(y)))
    for columns, values in (fit["eval_set"][0], fit["val"]):
        pd.testing.assert_frame_equal(columns, fit["X"])
        assert_allclose(values, fit["y"])
    assert fit["eval_set"][1][0] is own[0] and fit["eval_set"][1][1] is own[1]
    with pytest.raises(ValueError, match="must have X's columns"):
        model.fit(X, y, eval_set=[(X.iloc[:, ::-1], y)])


@pytest.mark.filterwarnings("ignore:.*eval_set")
def test_lightgbm_stops_early():
    X, y = sample()
    boosting = lightgbm.LGBMRegressor(n_estimators=500, verbose=-1, n_jobs=1)
    model = clone(ROLES["regressor"]).set_params(estimator=boosting, outcome_features=RAW[:3])
    y, stop = target(model, X, y), [lightgbm.early_stopping(5, verbose=False)]
    model.fit(
        X[:400], y[:400], np.arange(400) % 2 + 1, eval_set=[(X[400:], y[400:])], callbacks=stop
    )
    assert 5 < model.estimator_.best_iteration_ < 200


@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize("wrapper", [ROLES["regressor"], sk.ObservedOnly(SpyRegressor())])
def test_fit_parameters_pass_through_a_search_and_a_pipeline(wrapper, routing):
    (X, y), name = sample(), "tag" if routing else "spy__tag"
    with sklearn.config_context(enable_metadata_routing=routing):
        spy = SpyRegressor().set_fit_request(tag=True) if routing else SpyRegressor()
        model = clone(wrapper).set_params(estimator=pipeline.Pipeline([("spy", spy)]))
        search = folds.GridSearchCV(
            model, {}, cv=SelectionKFold(2), scoring=lambda *_: 0.0, error_score="raise"
        )
        search.fit(X, target(model, X, y), **{name: list(range(N))})
    assert len(FITS) == 3
    for fit in FITS:
        assert_array_equal(fit["tag"], fit["X"].index)


@pytest.mark.parametrize(
    ("cv", "is_clustered"),
    [
        (3, True),
        (folds.GroupKFold(3), True),
        (folds.StratifiedGroupKFold(3), True),
        (SelectionKFold(3), True),
        (SelectionKFold(3), False),
        (TreatmentKFold("d", 3), False),
        (folds.StratifiedKFold(3), False),
        (folds.PredefinedSplit(np.arange(N) % 3), False),
        (list(folds.KFold(3).split(np.arange(N))), False),
    ],
)
def test_any_partition_serves_as_cv(cv, is_clustered):
    (X, y), clusters = sample(), np.arange(N) // 20 if is_clustered else None
    model = clone(ROLES["regressor"]).set_params(
        estimator=Ridge(), nuisance_estimator=SpyRegressor(), outcome_features=["a"], cv=cv
    )
    model.fit(X, target(model, X, y), clusters=clusters)
    seen = X.index[X.d == 0]
    held_out = [seen.difference(fit["X"].index) for fit in FITS[:3]]
    assert_array_equal(np.sort(np.concatenate(held_out)), seen)
    if is_clustered:
        assert sum(len(set(clusters[rows])) for rows in held_out) == 30


@pytest.mark.parametrize("role", ["regressor", "propensity"])
@pytest.mark.parametrize(
    ("cv", "clusters", "message"),
    [
        (folds.ShuffleSplit(3, random_state=0), None, "exactly once"),
        (folds.TimeSeriesSplit(3), None, "exactly once"),
        ([(np.arange(N), np.arange(N))], None, "trains on rows"),
        (folds.GroupKFold(3), None, "clusters= of fit"),
        (folds.KFold(3), np.arange(N) % 30, "splits some clusters"),
        (1, None, "cv must be"),
    ],
)
def test_other_splitters_are_refused(role, cv, clusters, message):
    (X, y), model = sample(), clone(ROLES[role]).set_params(cv=cv)
    with pytest.raises(ValueError, match=message):
        model.fit(X, target(model, X, y), clusters=clusters)


@pytest.mark.parametrize("container", ["default", "pandas", "polars"])
def test_observed_only_around_a_transformer(container):
    X, y = sample()
    X, y, seen = (
        X[["kind"]].set_axis(X.index[::-1]),
        np.where(X.d == 0, y, np.nan),
        (X.d == 0).to_numpy(),
    )
    inner = TargetEncoder(cv=3)
    model = make_pipeline(
        sk.ObservedOnly(clone(inner)), StandardScaler(with_std=False, with_mean=False)
    )
    np.random.seed(0)  # noqa: NPY002, as the encoder shuffles with it
    output = model.set_output(transform=container).fit_transform(X, y)
    np.random.seed(0)  # noqa: NPY002
    assert_allclose(np.asarray(output)[seen], inner.fit_transform(X[seen], y[seen]))
    assert_allclose(np.asarray(output)[~seen], inner.transform(X[~seen]))
    assert_allclose(model.transform(X), inner.transform(X))
    assert model.get_feature_names_out().tolist() == ["kind"] and not hasattr(model[0], "predict")
    if container == "pandas":
        assert output.index.equals(X.index)


def test_logged_probabilities_in_the_transformer():
    X, y = sample()
    model = sk.InverseMillsTransformer(
        selection_model="precomputed", selection_features="p", outcome_features="a"
    )
    ratio = model.fit_transform(X.assign(p=0.5), target(model, X, y))[:, 1]
    assert_allclose(ratio, np.sqrt(2 / np.pi))
