"""Selection models across fixed values of ρ."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone, is_classifier
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import skselect as sk
from skselect.datasets import make_credit, make_roy, make_selection

OUTCOME = {"outcome_features": [0, 1, 2]}
TWO_STEP = sk.HeckmanRegressor(**OUTCOME)
PARAMETRIC = [
    TWO_STEP,
    sk.HeckmanRegressor(**OUTCOME, method="ml"),
    sk.HeckmanClassifier(**OUTCOME),
]
WRAPPERS = [
    sk.SelectionCorrectedRegressor(DummyRegressor(), **OUTCOME),
    sk.SelectionCorrectedClassifier(DummyClassifier(), **OUTCOME),
]


def sample(model, n=2000, seed=0):
    data = (make_credit if is_classifier(model) else make_selection)(n, random_state=seed)
    return data.X, data.y


def mean(model, X, *kind):
    return model.predict_proba(X, *kind)[:, 1] if is_classifier(model) else model.predict(X, *kind)


@pytest.mark.parametrize("model", [*PARAMETRIC, clone(PARAMETRIC[1]).set_params(errors="t")])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_the_curve_equals_refitting(model, is_weighted):
    (X, y), rng = sample(model), np.random.default_rng(0)
    y = y + rng.standard_t(3, 2000) if getattr(model, "errors", None) == "t" else y
    weight = rng.random(2000) + 0.5 if is_weighted else np.ones(2000)
    given = {"sample_weight": weight, "clusters": np.arange(2000) % 50} if is_weighted else {}
    found = sk.sensitivity(clone(model).fit(X, y, **given), X, y, **given)
    assert len(found.rho) == 21
    for i in (0, 7, 10, 19):
        held, gone = clone(model).set_params(rho=found.rho[i]).fit(X, y, **given), np.isnan(y)
        means = [
            np.average(mean(held, X), weights=weight),
            np.average(mean(held, X[gone], "unselected"), weights=weight[gone]),
        ]
        assert_allclose(
            found.curves.estimates[:, i], [*held.coef_, held.intercept_, *means], atol=1e-4
        )
        assert_allclose(found.curves.standard_errors[:3, i], held.coef_se_, rtol=0.01)


@pytest.mark.parametrize("model", PARAMETRIC)
def test_the_conclusion_turns_where_it_says(model):
    X, y = sample(model)
    fit = clone(model).fit(X, y)
    null = fit.intercept_ + 0.2 * np.sign(fit.rho_)
    found = sk.sensitivity(fit, X, y, term="intercept", null=null)
    assert clone(model).set_params(rho=found.rho_to_overturn).fit(X, y).intercept_ == pytest.approx(
        null, abs=1e-4
    )
    doubtful = clone(model).set_params(rho=found.rho_to_insignificance).fit(X, y)
    assert abs(doubtful.intercept_ - null) / doubtful.intercept_se_ == pytest.approx(1.96, abs=0.01)
    assert (
        f"cross at rho = {found.rho_to_overturn:.2f}"
        in pickle.loads(pickle.dumps(found)).conclusion
    )
    robust = sk.sensitivity(fit, X, y, term="x0")
    assert np.isnan(robust.rho_to_overturn) and "stays above for every rho" in robust.conclusion


@pytest.mark.parametrize("model", [TWO_STEP, PARAMETRIC[2], *WRAPPERS])
@pytest.mark.slow
def test_errors_of_the_means_match_the_simulated_spread(model):
    fit, rho = clone(model).fit(*sample(model)), -0.6 if is_classifier(model) else 0.5
    draws = [
        sk.sensitivity(fit, *sample(model, 1000, seed), rho=[rho]).curves for seed in range(100)
    ]
    estimates, se = (
        np.array([getattr(own, k)[-2:, 0] for own in draws])
        for k in ("estimates", "standard_errors")
    )
    assert_allclose(se.mean(axis=0), estimates.std(axis=0), rtol=0.2)


@pytest.mark.parametrize(("wrapper", "model"), zip(WRAPPERS, PARAMETRIC[::2], strict=True))
def test_wrappers_agree_with_the_linear_models_near_the_true_rho(wrapper, model):
    X, y = sample(model, 20_000)
    rho = [-0.7, -0.5] if is_classifier(model) else [0.4, 0.6]
    ours, theirs = (sk.sensitivity(clone(own).fit(X, y), X, y, rho=rho) for own in (wrapper, model))
    for term in ("population mean", "unselected mean"):
        assert_allclose(ours.curve(term), theirs.curve(term), atol=0.015)


def test_a_roy_model_in_a_pipeline_varies_its_effect():
    data = make_roy(2000, random_state=0)
    model = sk.SwitchingRegressor(0, outcome_features=[1, 2], regimes="common")
    pipeline = make_pipeline(StandardScaler(), model).fit(data.X, data.y)
    found = sk.sensitivity(pipeline, data.X, data.y, rho=model.rho_[:1])
    assert found.term == "x0" and found.curve()[0, 0] == pytest.approx(model.ate_)


def test_without_the_unselected_rows_features_there_are_no_means():
    X, y = sample(TWO_STEP)
    X[np.isnan(y), 0] = np.nan
    found = sk.sensitivity(clone(TWO_STEP).set_params(selection_features=[1, 2, 3]).fit(X, y), X, y)
    assert found.term == "x0" and "There are no means" in str(found)


def test_bad_arguments_are_named():
    X, y = sample(TWO_STEP, 300)
    with pytest.raises(NotFittedError):
        sk.sensitivity(TWO_STEP, X, y)
    with pytest.raises(ValueError, match="pass sample_weight here too"):
        sk.sensitivity(clone(TWO_STEP).fit(X, y, np.arange(300) + 1), X, y)
    for name, value in {
        "term": "wage",
        "rho": [1],
        "null": "0",
        "benchmarks": [0],
        "gamma": 2,
    }.items():
        with pytest.raises(ValueError, match=name):
            sk.sensitivity(clone(TWO_STEP).fit(X, y), X, y, **{name: value})
