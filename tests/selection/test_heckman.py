"""HeckmanRegressor's inference, and the Mills-ratio transformer."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from oracles import jacobian, mills, with_intercept
from scipy.stats import norm
from sklearn.ensemble import RandomForestClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import r2_score
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from threadpoolctl import threadpool_info

from skselect import HeckmanRegressor, InverseMillsTransformer, ObservedOnly
from skselect.datasets import make_selection
from skselect.exceptions import IdentificationWarning, MultipleMaximaWarning, OverlapWarning
from skselect.selection._problem import SelectionProblem

OUTCOME = [0, 1, 2]
both_methods = pytest.mark.parametrize("method", ["two-step", "ml"])


@pytest.mark.parametrize("is_clustered", [False, True])
def test_two_step_sandwich_matches_numerical_moments(is_clustered):
    data, rng = make_selection(400, random_state=0), np.random.default_rng(0)
    weight = rng.random(400) + 0.5
    units = rng.integers(40, size=400) if is_clustered else np.arange(400)
    model = HeckmanRegressor(outcome_features=OUTCOME, covariance="sandwich")
    model.fit(data.X, data.y, weight, units if is_clustered else None)
    Z, selected = with_intercept(data.X), ~np.isnan(data.y)

    def moments(params):
        index, sign = Z @ params[:5], 2.0 * selected - 1
        design = np.column_stack([Z[:, :4], mills(index)])
        residual = np.nan_to_num(data.y - design @ params[5:])
        return (
            np.hstack([Z * (sign * mills(sign * index))[:, None], design * residual[:, None]])
            * weight[:, None]
        )

    params = np.r_[
        model.selection_intercept_,
        model.selection_coef_,
        model.intercept_,
        model.coef_,
        model.mills_coef_,
    ]
    assert_allclose(moments(params).sum(axis=0), 0, atol=1e-8)
    sums = pd.DataFrame(moments(params)).groupby(units).sum().to_numpy()
    influence = np.linalg.solve(jacobian(lambda p: moments(p).sum(axis=0), params), sums.T)
    assert_allclose(
        model.covariance_, influence @ influence.T * len(sums) / (len(sums) - 1), atol=1e-9
    )


@both_methods
@pytest.mark.filterwarnings("ignore:Maximum likelihood and the two-step")  # copies magnify noise
def test_large_data_take_the_streamed_path_to_the_same_answer(method):
    data = make_selection(500, 12, random_state=1)
    model = HeckmanRegressor(outcome_features=slice(0, -1), method=method, weight_type="frequency")
    expected = model.fit(data.X, data.y, np.full(500, 300)).summary()
    actual = model.fit(np.tile(data.X, (300, 1)), np.tile(data.y, 300)).summary()
    assert_allclose(actual["estimate"], expected["estimate"], rtol=1e-9)
    assert_allclose(actual["std_error"], expected["std_error"], rtol=1e-6)


def test_search_on_a_subsample_finds_greenes_maximum(mroz):
    frame = pd.concat([mroz.frame] * 40).eval("agesq = age**2").eval("kids = kidslt6 + kidsge6 > 0")
    model = HeckmanRegressor(
        selection_features=["age", "agesq", "faminc", "kids", "educ"],
        outcome_features=["exper", "expersq", "educ", "city"],
        method="ml",
        rho_search="highest",
    )
    with pytest.warns(MultipleMaximaWarning), pytest.warns(IdentificationWarning, match="disagree"):
        model.fit(frame, frame["wage"])
    assert model.log_likelihood_ / 40 == pytest.approx(-1479.6539225411, rel=1e-10)


def test_search_when_few_of_many_rows_are_selected():
    data = make_selection(200_000, rho=0.6, random_state=0)
    errors = data.y_complete - data.population_mean
    u = errors / 2 + np.random.default_rng(1).normal(size=200_000) * 0.75**0.5
    y = np.where(data.X[:, 3] + u > 4, data.y_complete, np.nan)
    with pytest.warns(OverlapWarning):
        model = HeckmanRegressor(outcome_features=OUTCOME, method="ml").fit(data.X, y)
    assert len(model.local_maxima_) == 1 and abs(model.rho_ - 0.5) < 3 * model.rho_se_


def test_likelihood_ratio_is_against_separate_fits():
    data = make_selection(800, random_state=0)
    model = HeckmanRegressor(outcome_features=OUTCOME, method="ml").fit(data.X, data.y)
    selected = ~np.isnan(data.y)
    probability = (
        HeckmanRegressor(outcome_features=OUTCOME)
        .fit(data.X, data.y)
        .predict_selection_proba(data.X)
    )
    X, y = data.X[selected, :3], data.y[selected]
    residual = y - LinearRegression().fit(X, y).predict(X)
    separate = np.log(np.where(selected, probability, 1 - probability)).sum()
    separate += norm.logpdf(residual, scale=residual.std()).sum()
    assert model.likelihood_ratio_test_.statistic == pytest.approx(
        2 * (model.log_likelihood_ - separate)
    )
    wald = np.arctanh(model.rho_) * (1 - model.rho_**2) / model.rho_se_
    assert model.selection_test_.statistic == pytest.approx(wald**2)
    model.set_params(covariance="robust").fit(data.X, data.y)
    assert "robust" in model.likelihood_ratio_test_.reason


@pytest.mark.parametrize("covariance", ["classical", "robust"])
def test_normality_test_has_size_and_power(covariance):
    model, p_values = HeckmanRegressor(outcome_features=OUTCOME, covariance=covariance), []
    for seed in range(200):
        data = make_selection(1500, random_state=seed)
        p_values.append(model.fit(data.X, data.y).normality_test_.p_value)
    assert 0.02 <= np.mean(np.array(p_values) < 0.05) <= 0.1
    skewed = data.X.sum(axis=1) / 2 + np.random.default_rng(0).exponential(size=1500) > 1
    with pytest.warns(IdentificationWarning, match="fits selection very badly"):
        model.fit(data.X, np.where(skewed, data.y_complete, np.nan))
    assert model.normality_test_.p_value < 1e-4
    assert "fails the normality test" in str(model.summary())


@both_methods
def test_marginal_effects_match_numerical_derivatives(method):
    data = make_selection(600, random_state=0)
    X = pd.DataFrame(data.X, columns=list("abcz")).assign(
        b=lambda f: 1.0 * (f.b > 0),
        c=lambda f: pd.cut(f.c, [-9, -0.5, 0.5, 9], labels=["lo", "mid", "hi"]),
    )
    model = HeckmanRegressor(outcome_features=["a", "b", "c"], method=method).fit(X, data.y)
    Z = with_intercept(np.column_stack([X.a, X.b, X.c == "mid", X.c == "hi", X.z]))

    def means(params, rows):
        index, linear = rows @ params[:6], rows[:, :5] @ params[6:11]
        return np.mean(
            [linear, linear + params[11:].prod() * mills(index), norm.cdf(index)], axis=1
        )

    def effects(params):
        changes = []
        for j, group in [(1, None), (2, [2]), (3, [3, 4]), (4, [3, 4]), (5, None)]:
            low, step = Z.copy(), 1.0 if group else 2e-4
            low[:, group or j] = 0 if group else Z[:, j] - step / 2
            changes.append((means(params, low + step * np.eye(6)[j]) - means(params, low)) / step)
        return np.delete(np.transpose(changes).ravel(), 4)

    errors = [model.mills_coef_] if method == "two-step" else [model.sigma_, model.rho_]
    params = np.r_[
        model.selection_intercept_, model.selection_coef_, model.intercept_, model.coef_, errors
    ]
    table, gradient = model.marginal_effects(X), jacobian(effects, params, 1e-4)
    assert_allclose(table["estimate"], effects(params), atol=1e-8)
    assert_allclose(
        table["std_error"], np.sqrt(np.diag(gradient @ model.covariance_ @ gradient.T)), rtol=1e-5
    )


@both_methods
def test_prediction_intervals_miss_equally_on_each_side(method):
    train, test = (make_selection(n, rho=0.9, random_state=n) for n in (600_000, 60_000))
    model = HeckmanRegressor(outcome_features=OUTCOME, method=method).fit(train.X, train.y)
    selected = ~np.isnan(test.y)
    for kind, rows in [
        ("population", slice(None)),
        ("selected", selected),
        ("unselected", ~selected),
    ]:
        bounds, y = model.predict_interval(test.X[rows], kind, level=0.9), test.y_complete[rows]
        assert_allclose([np.mean(y < bounds[:, 0]), np.mean(y > bounds[:, 1])], 0.05, atol=0.007)
        assert_allclose(
            model.predict_interval(test.X[rows][:5], kind, level=0.9), bounds[:5], atol=1e-6
        )


def test_population_interval_adds_the_estimates_variance():
    data = make_selection(200, random_state=0)
    model = HeckmanRegressor(outcome_features=OUTCOME).fit(data.X, data.y)
    row = np.array([1, 3.0, -2, 1])
    half = norm.ppf(0.975) * np.sqrt(model.sigma_**2 + row @ model.covariance_[5:9, 5:9] @ row)
    assert np.ptp(model.predict_interval([[3.0, -2, 1, 0]])) == pytest.approx(2 * half)


def test_score_uses_the_selected_prediction(mroz):
    model, seen = HeckmanRegressor(outcome_features=OUTCOME).fit(mroz.X, mroz.y), mroz.y.notna()
    assert model.score(mroz.X, mroz.y) == pytest.approx(
        r2_score(mroz.y[seen], model.predict(mroz.X[seen], "selected"))
    )


def test_fully_observed_falls_back_to_least_squares_on_request():
    data = make_selection(100, random_state=0)
    model = HeckmanRegressor(if_fully_observed="ols").fit(data.X, data.y_complete)
    Z = with_intercept(data.X)
    coef, squares = np.linalg.lstsq(Z, data.y_complete, rcond=None)[:2]
    assert_allclose(model.coef_se_, np.sqrt(squares / 95 * np.diag(np.linalg.inv(Z.T @ Z)))[1:])
    for kind in ("population", "selected", "unselected"):
        assert_allclose(model.predict(data.X, kind), Z @ coef)
        assert np.isfinite(model.predict_interval(data.X, kind)).all()
    assert_allclose(model.transform(data.X)[:, -1], 0)
    assert_allclose(model.marginal_effects(data.X)["estimate"][:4], coef[1:])
    assert "no correction" in str(model.summary())


def test_pipeline_is_the_two_step(mroz):
    step = InverseMillsTransformer(outcome_features=mroz.outcome_features)
    pipeline = make_pipeline(step, ObservedOnly(LinearRegression())).set_output(transform="pandas")
    model = HeckmanRegressor(outcome_features=mroz.outcome_features).fit(mroz.X, mroz.y)
    assert_allclose(pipeline.fit(mroz.X, mroz.y).predict(mroz.X), model.predict(mroz.X, "selected"))
    assert pipeline.score(mroz.X, mroz.y) == pytest.approx(model.score(mroz.X, mroz.y))
    assert list(step.transform(mroz.X)) == [*mroz.outcome_features, "inverse_mills"]
    assert_allclose(step.transform(mroz.X), model.transform(mroz.X))


def test_frozen_transformer_serves_a_model_of_the_selected_rows(mroz):
    seen = mroz.y.notna()
    step = InverseMillsTransformer(outcome_features=OUTCOME, target="indicator").fit(mroz.X, seen)
    pipeline = make_pipeline(FrozenEstimator(step), LinearRegression()).fit(
        mroz.X[seen], mroz.y[seen]
    )
    assert_allclose(
        pipeline[-1].coef_[:3], HeckmanRegressor(outcome_features=OUTCOME).fit(mroz.X, mroz.y).coef_
    )


def test_the_target_is_never_guessed(mroz):
    with pytest.raises(ValueError, match="target='indicator'"):
        InverseMillsTransformer().fit(mroz.X, mroz.y.notna())
    with pytest.raises(ValueError, match="target='outcome'"):
        InverseMillsTransformer(target="indicator").fit(mroz.X, mroz.y)


def test_a_classifier_is_cross_fitted():
    data, folds = make_selection(300, random_state=0), KFold(3)
    step = InverseMillsTransformer(
        selection_model=LogisticRegression(), outcome_features=OUTCOME, cv=folds
    )
    p = cross_val_predict(
        LogisticRegression(), data.X, ~np.isnan(data.y), cv=folds, method="predict_proba"
    )[:, 1]
    assert_allclose(step.fit_transform(data.X, data.y)[:, -1], norm.pdf(norm.ppf(p)) / p)
    step.set_params(selection_model=RandomForestClassifier(3, random_state=0))
    assert (
        np.isfinite(step.fit_transform(data.X, data.y)).all()
        and np.isfinite(step.transform(data.X)).all()
    )


def test_a_refit_also_runs_on_one_blas_thread(monkeypatch):
    data, seen = make_selection(200, random_state=0), set()
    estimate = SelectionProblem.estimate

    def spy(self):
        seen.update(lib["num_threads"] for lib in threadpool_info() if lib["user_api"] == "blas")
        return estimate(self)

    monkeypatch.setattr(SelectionProblem, "estimate", spy)
    before = threadpool_info()
    HeckmanRegressor(outcome_features=OUTCOME).fit(data.X, data.y).fit(data.X, data.y)
    assert seen == {1} and threadpool_info() == before
