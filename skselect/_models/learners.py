"""Fitting and cross-fitting users' own scikit-learn learners."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone

from .._inputs.frame import take_rows
from .._numerics.arrays import Array
from .._numerics.weights import Weights
from .._runtime import run_tasks
from .._typing import CrossValidator, Learner, Seed, TableLike
from .folds import Folds, cross_fitting_folds
from .learner_weights import weighted_rows


@dataclass(frozen=True)
class CrossFitting:
    """How rows are held out, so that no learner predicts a row that it has seen."""

    cv: CrossValidator
    random_state: Seed
    n_jobs: int | None

    def folds(self, rows: Array, labels: Array | None, weights: Weights) -> Folds:
        return cross_fitting_folds(self.cv, rows, labels, weights, self.random_state)


def fit_on_rows(learner: Learner, X: TableLike, y: Array, weights: Weights, rows: Array) -> Learner:
    """A clone fitted to some rows."""
    rows, arguments = weighted_rows(learner, weights, rows)
    return clone(learner).fit(take_rows(X, rows), y[rows], **arguments)


def _fit_and_predict(
    learner: Learner,
    method: str,
    X: TableLike,
    y: Array,
    weights: Weights,
    train: Array,
    test: Array | None,
) -> Any:
    """The predictions for ``test`` or, if that is None, the fitted learner."""
    fitted = fit_on_rows(learner, X, y, weights, train)
    return fitted if test is None else getattr(fitted, method)(take_rows(X, test))


def cross_predict(
    learner: Learner,
    X: TableLike,
    targets: Array,
    weights: Weights,
    folds: Folds,
    n_jobs: int | None,
) -> Array:
    """Out-of-fold predictions of ``targets``, (k, n_rows); NaN outside the folds."""
    tasks = [(i, train, test) for i in range(len(targets)) for train, test in folds]
    fits = [(learner, "predict", X, targets[i], weights, train, test) for i, train, test in tasks]
    outputs = run_tasks(_fit_and_predict, fits, n_jobs)
    predictions = np.full(targets.shape, np.nan)
    for (i, _, test), output in zip(tasks, outputs, strict=True):
        predictions[i, test] = output
    return predictions


def cross_fit_classifier(
    learner: Learner, X: TableLike, labels: Array, weights: Weights, cross_fitting: CrossFitting
) -> tuple[Learner, Array, Folds]:
    """The fit to all rows, each row's probability from a fit without it, and the folds."""
    rows, labels = np.flatnonzero(weights.values), labels.astype(np.intp)
    folds = cross_fitting.folds(rows, labels, weights)
    fits = [
        (learner, "predict_proba", X, labels, weights, *fold) for fold in [(rows, None), *folds]
    ]
    whole, *outputs = run_tasks(_fit_and_predict, fits, cross_fitting.n_jobs)
    probability = np.empty(len(labels))
    for (_, test), output in zip(folds, outputs, strict=True):
        probability[test] = output[:, 1]
    if len(rows) < len(labels):
        unused = np.flatnonzero(weights.values == 0)
        probability[unused] = whole.predict_proba(take_rows(X, unused))[:, 1]
    return whole, probability, folds
