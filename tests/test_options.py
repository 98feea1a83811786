"""Every pair of options works or is refused with a reason; so does degenerate data."""

import itertools

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.base import clone, is_classifier
from sklearn.compose import make_column_selector
from sklearn.linear_model import LinearRegression, LogisticRegression

import skselect
from skselect.datasets import make_roy

pytestmark = pytest.mark.filterwarnings("ignore::skselect.exceptions.SelectionWarning")

SURVEY = {"weights": [True], "weight_type": ["frequency"], "clusters": [True]}
FITTING = {
    **SURVEY,
    "covariance": ["robust", "sandwich"],
    "rho_search": [False, "highest"],
    "rho": [0.4],
    "alpha": [5.0],
}
KINDS = {"prediction": ["selected", "unselected"]}
SMOOTHING = {
    "bandwidth": ["plugin", 0.4, [0.2, 0.8]],
    "kernel": ["gaussian", "triangular"],
    "degree": [0],
    "ridge": [False],
    "n_jobs": [2],
    "weights": [True],
    "weight_type": ["frequency"],
}
MATCHING = {
    "propensity": ["probit", LogisticRegression()],
    "scale": ["probability"],
    "support": ["range", (0.1, 0.9), None],
    "trim": [0.1],
    "estimand": ["atc", "ate"],
    "adjust": [["a"]],
    "exact": [["b"]],
    "population_share": [0.05],
    **SURVEY,
    "two outcomes": [True],
}
LEARNED = {"selection_model": [LogisticRegression()], "cv": [3], "weights": [True]}
WRAPPED = {**LEARNED, **KINDS, **SURVEY, "rho": [0.4], "nuisance_estimator": [LinearRegression()]}
OUTCOME = {"outcome_features": ["a", "b"]}
OPTIONS = [
    (
        skselect.HeckmanRegressor(**OUTCOME),
        {**FITTING, **KINDS, "method": ["ml"], "if_fully_observed": ["ols"]},
    ),
    (
        skselect.HeckmanRegressor(**OUTCOME, method="ml", errors="t"),
        {**SURVEY, "rho": [0.4], "alpha": [5.0]},
    ),
    (skselect.HeckmanClassifier(**OUTCOME), {**FITTING, **KINDS, "if_fully_observed": ["ols"]}),
    (
        skselect.SwitchingRegressor("d", **OUTCOME),
        {
            **FITTING,
            "method": ["ml"],
            "regimes": ["common"],
            "treated_outcome_features": [["a"]],
            "prediction": ["treated"],
        },
    ),
    (skselect.InverseMillsTransformer(**OUTCOME), {**LEARNED, "if_fully_observed": ["zero"]}),
    (
        skselect.SelectionCorrectedRegressor(LinearRegression(), **OUTCOME),
        {**WRAPPED, "degree": [2]},
    ),
    (skselect.SelectionCorrectedClassifier(LogisticRegression(), **OUTCOME), WRAPPED),
    (skselect.LocalLinearRegressor(), SMOOTHING),
    (skselect.PropensityMatcher("d"), {**MATCHING, **SMOOTHING}),
    (
        skselect.NearestNeighborMatcher("d"),
        {
            **MATCHING,
            "n_neighbors": [3],
            "replace": [False],
            "caliper": [0.1],
            "variance_neighbors": [2],
            "optimal": [True],
        },
    ),
    (
        skselect.MahalanobisMatcher("d"),
        {
            **{name: MATCHING[name] for name in ("estimand", "adjust", "exact", "two outcomes")},
            **SURVEY,
            "n_neighbors": [3],
            "replace": [False],
            "optimal": [True],
            "caliper": [{"a": 0.2}],
            "outcome_model": ["linear"],
            "variance_neighbors": [2],
        },
    ),
]
every_estimator = pytest.mark.parametrize(
    "estimator", [estimator for estimator, _ in OPTIONS], ids=repr
)
with_covariates = pytest.mark.parametrize(
    "estimator", [e for e, own in OPTIONS if own is not SMOOTHING], ids=repr
)


def sample(estimator, n=600, seed=0):
    data = make_roy(n, rho_treated=0.3, rho_untreated=0.3, random_state=seed)
    X, y = pd.DataFrame(data.X, columns=list("dabz")), data.y
    X["b"] = 1.0 * (X.b > 0)
    if isinstance(estimator, skselect.LocalLinearRegressor):
        return X[["a"]], y
    if hasattr(estimator, "treatment"):
        return X, y
    return X[list("abz")], np.where(X.d == 0, y > 1 if is_classifier(estimator) else y, np.nan)


def exercise(model, X, y, **metadata):
    """Fit, and check that all that the model gives is finite."""
    outputs = (
        [model.fit_transform(X, y, metadata.get("sample_weight"))]
        if hasattr(model, "transform")
        else []
    )
    model.fit(X, y, **metadata)
    methods = ("predict", "predict_proba", "predict_interval", "predict_effect", "transform")
    if not getattr(model, "converged_", True):
        methods = ("predict",)
    outputs += [getattr(model, name)(X) for name in methods if hasattr(model, name)]
    outputs += [
        getattr(model, name)(X, metadata.get("sample_weight"))[
            "estimate" if name != "balance" else "smd_after"
        ]
        for name in ("marginal_effects", "balance")
        if hasattr(model, name)
    ]
    if hasattr(model, "summary"):
        outputs.append(model.summary()["estimate"])
        assert str(model.summary())
    if getattr(model, "converged_", True):
        outputs.append(getattr(model, "effect_se_", 0))
    assert all(np.isfinite(output).all() for output in outputs)


def reason_to_refuse(model, options):
    if "rho" in options and getattr(model, "regimes", None) == "separate":
        return "regimes='common'"
    if "treated_outcome_features" in options and "regimes" in options:
        return "needs regimes='separate'"
    if "rho" in options and "degree" in options:
        return "only with degree=1"
    if "trim" in options and "support" in options:
        return "applies to support='density' only"
    if options.get("bandwidth") == "plugin" and ("degree" in options or "exact" in options):
        return "use 'cv'"
    if options.keys() & {"replace", "optimal"} and options.get("estimand") == "ate":
        return "needs replace=True"
    if options.keys() >= {"optimal", "sample_weight", "weight_type"}:
        return "whole-number frequencies"
    if "variance_neighbors" in options and "clusters" in options:
        return "takes the rows as independent"


@pytest.mark.parametrize(
    ("estimator", "choices"), OPTIONS, ids=[type(e).__name__ for e, _ in OPTIONS]
)
@pytest.mark.slow
def test_pairs_of_options(estimator, choices):
    rng = np.random.default_rng(0)
    for names in itertools.combinations(choices, 2):
        for values in itertools.product(*(choices[name] for name in names)):
            options, metadata, (X, y) = dict(zip(names, values, strict=True)), {}, sample(estimator)
            if options.pop("weights", False):
                metadata["sample_weight"] = (rng.random(600) + 0.5) * (rng.random(600) > 0.05)
            if options.pop("clusters", False):
                metadata["clusters"] = np.resize(list("abcdefghijklmnopqrstuvwxyz"), 600)
            if options.pop("two outcomes", False):
                y = np.c_[y, y**2]
            model = clone(estimator).set_params(**options)
            if reason := reason_to_refuse(model, options | metadata):
                with pytest.raises(ValueError, match=reason):
                    model.fit(X, y, **metadata)
            else:
                exercise(model, X, y, **metadata)


@every_estimator
def test_a_bad_value_names_its_option(estimator):
    for name in estimator.get_params(deep=False).keys() - {
        "n_jobs",
        "random_state",
        "cv",
        "estimator",
        "memory",
    }:
        with pytest.raises(ValueError, match=name):
            clone(estimator).set_params(**{name: "nonsense"}).fit(*sample(estimator))


def degenerate_samples(estimator):
    X, y = sample(estimator, 80)
    yield X, y * 0 + 3
    yield X * 0, y
    yield X.join(pd.DataFrame(np.cos(np.outer(X.a, np.arange(1, 100) ** 2))).add_prefix("w")), y
    in_group = X.d == 1 if "d" in X else ~np.isnan(y)
    for group in (in_group, ~in_group):
        lone = ~group | (np.cumsum(group) == 1)
        yield X[lone], y[lone]
    for n, seed in itertools.product([1, 2, 3, 5, 8, 12, 20, 40], range(6)):
        X, y = sample(estimator, n, seed)
        yield X, y
        yield X.round(), np.round(y)


@every_estimator
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    "variant",
    [{}, {"method": "ml", "estimand": "ate", "ridge": False, "exact": ["b"], "adjust": ["a"]}],
)
@pytest.mark.slow
def test_degenerate_data_give_an_answer_or_our_own_error(estimator, variant):
    model = clone(estimator).set_params(
        **{k: v for k, v in variant.items() if hasattr(estimator, k)}
    )
    for X, y in degenerate_samples(estimator):
        try:
            exercise(model, X, y)
        except ValueError as error:
            assert isinstance(error, skselect.exceptions.EstimationError) or "one feature" in str(
                error
            ), error


@every_estimator
def test_empty_dates_and_lengths(estimator):
    X, y = sample(estimator)
    with pytest.raises(ValueError, match="empty"):
        clone(estimator).fit(X[:0], y[:0])
    dated = X.assign(a=pd.date_range("2020", periods=len(X)))
    for frame in (dated, pl.from_pandas(dated), dated.astype(object)):
        with pytest.raises(ValueError, match="'a' holds dates"):
            clone(estimator).fit(frame, y)
    with pytest.raises(ValueError, match="inconsistent"):
        clone(estimator).fit(X, y[1:])
    with pytest.raises(ValueError, match="sample_weight is negative"):
        clone(estimator).fit(X, y, -np.ones(len(X)))


@with_covariates
def test_text_ids_and_unseen_categories(estimator):
    X, y = sample(estimator)
    with pytest.raises(ValueError, match="'a' holds numbers as text"):
        clone(estimator).fit(X.assign(a=np.resize(["1,234", ".", "7", "$5.50"], len(X))), y)
    with pytest.raises(ValueError, match="'a' has 600 levels.*ID"):
        clone(estimator).fit(X.assign(a=pd.Categorical(range(len(X)))), y)
    with pytest.raises(ValueError, match="'b' in 1 rows"):
        clone(estimator).fit(X.assign(b=pd.Categorical(X.b.where(X.index > 0))), y)
    if hasattr(estimator, "estimator"):  # which would have to encode the text
        estimator = clone(estimator).set_params(outcome_features=["a"], prediction="selected")
    model = clone(estimator).fit(X.assign(b=np.where(X.b, "north", "south")), y)
    with pytest.raises(ValueError, match="'b' has categories that fit did not see, such as 'west'"):
        getattr(model, "predict", getattr(model, "transform", None))(X.assign(b="west"))


@pytest.mark.parametrize(
    "spec",
    [
        ["a", "b"],
        [0, -2],
        slice("a", "b"),
        slice(2),
        [True, True, False],
        np.arange(2),
        pd.Index(["a", "b"]),
        make_column_selector("a|b"),
    ],
)
def test_column_specs(spec):
    model = skselect.HeckmanRegressor(outcome_features=spec)
    assert list(model.fit(*sample(model)).outcome_feature_names_) == ["a", "b"]
