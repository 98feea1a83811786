"""Heckman's model for a binary outcome."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy.stats import multivariate_normal, norm
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, cross_val_predict

from skselect import HeckmanClassifier, ObservedOnly, metrics
from skselect.datasets import make_credit
from skselect.exceptions import SeparationWarning
from skselect.model_selection import SelectionKFold, cross_val_predict_proba
from skselect.selection._families.probit import ProbitFamily

OUTCOME = [0, 1, 2]


def test_probabilities_are_the_bivariate_normals():
    data = make_credit(2000, random_state=0)
    model, X = HeckmanClassifier(outcome_features=OUTCOME).fit(data.X, data.y), 2 * data.X[:20]
    index, p = X[:, :3] @ model.coef_ + model.intercept_, model.predict_selection_proba(X)
    joint = multivariate_normal(cov=[[1, model.rho_], [model.rho_, 1]]).cdf(
        np.c_[index, norm.ppf(p)]
    )
    selected, unselected = (
        model.predict_proba(X, kind)[:, 1] for kind in ("selected", "unselected")
    )
    assert_allclose(p * selected, joint, atol=1e-8)
    assert_allclose(p * selected + (1 - p) * unselected, model.predict_proba(X)[:, 1], atol=1e-12)
    extreme = model.predict_proba(40 * X, "unselected")
    assert ((extreme >= 0) & (extreme <= 1)).all()


def test_reject_inference():
    data = make_credit(60_000, random_state=0)
    rejected = np.isnan(data.y)
    model = HeckmanClassifier(outcome_features=OUTCOME, prediction="unselected").fit(data.X, data.y)
    naive = ObservedOnly(LogisticRegression()).fit(data.X[:, :3], data.y)
    truth = data.y_complete[rejected].mean()
    assert model.predict_proba(data.X[rejected])[:, 1].mean() == pytest.approx(truth, abs=0.02)
    assert naive.predict_proba(data.X[rejected, :3])[:, 1].mean() < truth - 0.15


@pytest.mark.parametrize(
    "container",
    [
        list,
        pd.Series,
        pl.Series,
        lambda v: pd.Series(v, dtype="category"),
        lambda v: np.array(v, object),
    ],
)
@pytest.mark.parametrize("labels", [("good", "poor"), (False, True), (2, 7)])
def test_any_two_labels(container, labels):
    data = make_credit(500, random_state=0)
    y = container([None if np.isnan(v) else labels[int(v)] for v in data.y])
    plain, model = (HeckmanClassifier(outcome_features=OUTCOME).fit(data.X, v) for v in (data.y, y))
    assert list(model.classes_) == list(labels)
    assert list(model.predict(data.X)) == [labels[int(v)] for v in plain.predict(data.X)]
    assert model.score(data.X, y) == plain.score(data.X, data.y)


def test_classifier_in_searches():
    data = make_credit(1500, random_state=0)
    model, folds = HeckmanClassifier(outcome_features=OUTCOME), SelectionKFold(3)
    scoring = {
        "loss": metrics.observed_neg_log_loss,
        "auc": metrics.observed_roc_auc,
        "hits": metrics.observed_accuracy,
    }
    grid = {"outcome_features": [[0], OUTCOME]}
    search = GridSearchCV(model, grid, cv=folds, scoring=scoring, refit="loss", error_score="raise")
    assert search.fit(data.X, data.y).best_params_ == {"outcome_features": OUTCOME}

    with pytest.raises(ValueError, match="cross_val_predict_proba"):
        cross_val_predict(
            model, data.X, data.y, cv=list(folds.split(data.X, data.y)), method="predict_proba"
        )
    held_out = cross_val_predict_proba(model, data.X, data.y, cv=3)
    train, test = next(folds.split(data.X, data.y))
    assert_allclose(
        held_out[test], model.fit(data.X[train], data.y[train]).predict_proba(data.X[test])
    )


def test_separation_in_the_outcome_equation():
    data = make_credit(1000, random_state=0)
    model = HeckmanClassifier(outcome_features=[0, 4], selection_features=[0, 3])
    with pytest.warns(SeparationWarning, match="'x4' predicts the outcome"):
        model.fit(np.c_[data.X, data.y_complete], data.y)
    assert (model.predict(np.c_[data.X, data.y_complete]) == data.y_complete).all()
    assert np.isnan([*model.coef_se_, model.rho_se_]).all()
    with pytest.warns(SeparationWarning, match="'x4' predicts the outcome"):
        model.fit(np.c_[data.X, data.y_complete * (data.X[:, 1] > 1)], data.y)
    assert np.isnan(model.coef_se_[1]) and np.isfinite(model.coef_se_[0])


def skewed_labels(seed):
    """Skewed errors and a weak excluded column, which give the likelihood several hills."""
    rng = np.random.default_rng(seed)
    X, (u, noise) = rng.normal(size=(4000, 4)), rng.normal(size=(2, 4000))
    latent = X[:, :3] @ rng.normal(size=3) / 2 + norm.logcdf(0.9 * u + 0.45 * noise)
    return X, np.where(1.8 + X @ [0.6, 0.6, 0.6, 0.3] + u > 0, latent > -1, np.nan)


@pytest.mark.filterwarnings("ignore::skselect.exceptions.SelectionWarning")
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("count", [1, 1000])
def test_ending_the_search_early_loses_no_maximum(monkeypatch, count):
    def maxima():
        model = HeckmanClassifier(outcome_features=OUTCOME, weight_type="frequency")
        fits = (model.fit(*skewed_labels(seed), np.full(4000, count)) for seed in range(10))
        return [[round(rho, 4) for _, rho in fit.local_maxima_] for fit in fits]

    early = maxima()
    monkeypatch.setattr(ProbitFamily, "deepest_valley", np.inf)
    assert early == maxima()
    assert max(map(len, early)) > 1
