import numpy as np
import pandas as pd
import pytest
from joblib import parallel_config
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skselect import (
    HeckmanClassifier,
    HeckmanRegressor,
    InverseMillsTransformer,
    LocalLinearRegressor,
    NearestNeighborMatcher,
    ObservedOnly,
    PropensityMatcher,
    SelectionCorrectedRegressor,
    SwitchingRegressor,
    bootstrap,
)
from skselect._resampling import scheduling
from skselect.datasets import make_credit, make_matching, make_roy, make_selection
from skselect.exceptions import BootstrapError, SeparationWarning

OUTCOME = [0, 1, 2]


def drawn_rows(n_rows, i, seed=0):
    entropy = np.random.RandomState(seed).randint(2**31)
    return np.sort(np.random.default_rng((entropy, i)).integers(n_rows, size=n_rows))


@pytest.mark.parametrize(
    ("estimator", "make", "attribute"),
    [
        (HeckmanRegressor(outcome_features=OUTCOME), make_selection, "coef_"),
        (HeckmanRegressor(outcome_features=OUTCOME, method="ml"), make_selection, "coef_"),
        (HeckmanClassifier(outcome_features=OUTCOME), make_credit, "coef_"),
        (InverseMillsTransformer(outcome_features=OUTCOME), make_selection, "selection_coef_"),
        (SwitchingRegressor(0, outcome_features=[1, 2]), make_roy, "effect_"),
        (PropensityMatcher(0, bandwidth=0.5, outcome_model=None), make_matching, "effect_"),
        (
            PropensityMatcher(0, bandwidth=0.5, outcome_model="linear", adjust=[1], estimand="ate"),
            make_matching,
            "effect_",
        ),
    ],
)
@pytest.mark.parametrize("is_piped", [False, True])
def test_a_resample_is_a_fit_to_repeated_rows(estimator, make, attribute, is_piped):
    data = make(1500, random_state=0)
    model = make_pipeline(StandardScaler(), estimator) if is_piped else estimator
    for statistic in (None, attribute):
        result = bootstrap(
            model, data.X, data.y, statistic=statistic, n_resamples=3, random_state=0
        )
        for i, draw in enumerate(result.distribution):
            refit = clone(model).fit(data.X[drawn_rows(1500, i)], data.y[drawn_rows(1500, i)])
            assert_allclose(draw, getattr(refit[-1] if is_piped else refit, attribute), rtol=1e-8)
    assert not hasattr(estimator, "n_features_in_")


def test_other_estimators():
    data = make_selection(1500, random_state=0)
    options = {"n_resamples": 150, "random_state": 0}
    heckman = HeckmanRegressor(outcome_features=OUTCOME).fit(data.X, data.y)
    by_hand = make_pipeline(
        InverseMillsTransformer(outcome_features=OUTCOME), ObservedOnly(LinearRegression())
    )
    spread = bootstrap(by_hand, data.X, data.y, **options).standard_error
    assert_allclose(spread, [*heckman.coef_se_, heckman.mills_coef_se_], rtol=0.2)
    learner = SelectionCorrectedRegressor(LinearRegression(), outcome_features=OUTCOME, cv=2)
    assert bootstrap(learner, data.X, data.y, **options).standard_error == pytest.approx(
        spread[-1], rel=0.1
    )
    curve = bootstrap(LocalLinearRegressor(), data.X[:, :1], data.y_complete, **options)
    assert curve.distribution.shape == (150, 9) and (np.diff(curve.estimate) > 0).all()
    foreign = bootstrap(
        LinearRegression(), data.X, data.y_complete, statistic="intercept_", **options
    )
    assert foreign.standard_error == pytest.approx(1500**-0.5, rel=0.2)


@pytest.mark.parametrize("propensity", ["logit", LogisticRegression()])
def test_same_draws_for_any_workers(monkeypatch, propensity):
    monkeypatch.setattr(scheduling, "_WORTH_PROCESSES", 0)
    data = make_matching(400, random_state=0)

    def draws(n_jobs):
        matcher = PropensityMatcher(0, propensity=propensity)
        return bootstrap(
            matcher, data.X, data.y, n_resamples=11, n_jobs=n_jobs, random_state=1
        ).distribution

    assert_array_equal(draws(1), draws(2))
    with parallel_config(backend="threading"):
        assert_array_equal(draws(1), draws(3))


def test_intervals():
    data = make_matching(300, random_state=0)
    result = bootstrap(PropensityMatcher(0), data.X, data.y, n_resamples=40, random_state=0)
    quantiles, sd = np.quantile(result.distribution, [0.05, 0.95]), result.distribution.std(ddof=1)
    assert_allclose(result.confidence_interval(0.9), quantiles)
    assert_allclose(result.confidence_interval(0.9, "basic"), 2 * result.estimate - quantiles[::-1])
    assert_allclose(
        result.confidence_interval(0.9, "normal"),
        result.estimate + np.array([-1, 1]) * 1.6448536 * sd,
    )
    with pytest.raises(ValueError, match="level"):
        result.confidence_interval(95)


def test_clusters_and_weights_set_the_unit_that_is_drawn():
    data = make_selection(400, random_state=0)
    model = HeckmanRegressor(outcome_features=OUTCOME)
    options = {"n_resamples": 200, "random_state": 0}
    plain, nine = bootstrap(model, data.X, data.y, **options), np.full(400, 9)
    counted = clone(model).set_params(weight_type="frequency")
    X = np.repeat(data.X, 9, axis=0)
    y = np.repeat(data.y, 9)
    clusters = np.repeat(np.arange(400), 9)
    assert_allclose(
        bootstrap(model, X, y, clusters=clusters, **options).distribution, plain.distribution
    )
    assert_allclose(
        bootstrap(counted, data.X, data.y, sample_weight=nine, **options).standard_error,
        plain.standard_error / 3,
        rtol=0.25,
    )
    survey = bootstrap(model, data.X, data.y, sample_weight=nine, **options)
    assert_allclose(survey.distribution, plain.distribution)


@pytest.mark.parametrize("is_piped", [False, True])
def test_copies_of_a_row_leave_together(is_piped):
    data = make_matching(1500, outcome="wavy", random_state=0)
    model = (
        make_pipeline(StandardScaler(), PropensityMatcher(0)) if is_piped else PropensityMatcher(0)
    )
    options = {"statistic": "bandwidth_", "n_resamples": 15, "random_state": 0}
    kept = bootstrap(model, data.X, data.y, **options)
    assert (kept.distribution == kept.estimate).all()
    chosen = bootstrap(model, data.X, data.y, reselect_bandwidth=True, **options)
    assert chosen.standard_error > 0 and np.median(chosen.distribution) > 0.7 * chosen.estimate


def test_failures_are_counted_then_refused():
    data = make_selection(300, random_state=0)
    model = HeckmanRegressor(outcome_features=OUTCOME)
    coef = bootstrap(model, data.X, data.y, n_resamples=100, random_state=0).distribution[:, 0]

    def run(cutoff):
        return bootstrap(
            model,
            data.X,
            data.y,
            statistic=lambda m: 1.0 if m.coef_[0] < cutoff else np.nan,
            n_resamples=100,
            random_state=0,
        )

    result = run(np.quantile(coef, 0.95))
    assert result.n_failed == 5 and len(result.distribution) == 95
    with pytest.raises(BootstrapError, match="30 of 100"):
        run(np.quantile(coef, 0.7))


def test_a_dummy_that_is_not_drawn_has_no_coefficient():
    data = make_selection(300, random_state=0)
    X = (
        pd.DataFrame(data.X)
        .assign(rare=np.cumsum(~np.isnan(data.y)) * ~np.isnan(data.y) == 1)
        .rename(columns=str)
    )
    with pytest.warns(SeparationWarning):
        result = bootstrap(
            HeckmanRegressor(outcome_features=["0", "rare"]),
            X,
            data.y,
            n_resamples=60,
            random_state=0,
        )
    assert result.n_failed == 0 and np.isfinite(result.distribution[:, 0]).all()
    assert 0.2 < np.isnan(result.distribution[:, 1]).mean() < 0.55


def test_refusals():
    data = make_matching(200, random_state=0)
    with pytest.raises(ValueError, match="effect_se_"):
        bootstrap(make_pipeline(StandardScaler(), NearestNeighborMatcher(0)), data.X, data.y)
    with pytest.raises(ValueError, match="reselect_bandwidth"):
        bootstrap(PropensityMatcher(0, bandwidth=0.3), data.X, data.y, reselect_bandwidth=True)
    with pytest.raises(ValueError, match="1,000,000"):
        bootstrap(PropensityMatcher(0), data.X, data.y, n_resamples=10**9)


def test_progress_bar(capsys):
    data = make_matching(200, random_state=0)
    bootstrap(PropensityMatcher(0), data.X, data.y, n_resamples=4)
    assert capsys.readouterr().err == ""
    bootstrap(PropensityMatcher(0), data.X, data.y, n_resamples=4, progress=True)
    assert "4/4" in capsys.readouterr().err
