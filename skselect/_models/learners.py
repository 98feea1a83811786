"""Fitting and cross-fitting users' own scikit-learn learners."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone

from .._inputs.frame import take_rows
from .._numerics.arrays import Array
from .._numerics.weights import Weights
from .._runtime import run_tasks
from .folds import Folds, cross_fitting_folds
from .learner_weights import weighted_rows


def check_classifier(parameter: str, learner: Any, names: tuple[str, ...]) -> None:
    is_named = isinstance(learner, str) and learner in names
    if not is_named and not hasattr(learner, "predict_proba"):
        raise ValueError(
            f"{parameter} must be {', '.join(map(repr, names))} or a classifier with "
            f"predict_proba; got {learner!r}."
        )


def fit_on_rows(learner: Any, X: Any, y: Array, weights: Weights, rows: Array) -> Any:
    """A clone fitted to some rows."""
    rows, arguments = weighted_rows(learner, weights, rows)
    return clone(learner).fit(take_rows(X, rows), y[rows], **arguments)


def _fit_and_predict(
    learner: Any, method: str, X: Any, y: Array, weights: Weights, train: Array, test: Array | None
) -> Any:
    fitted = fit_on_rows(learner, X, y, weights, train)
    return fitted if test is None else getattr(fitted, method)(take_rows(X, test))


def cross_predict(
    learner: Any, X: Any, targets: Array, weights: Weights, folds: Folds, n_jobs: int | None
) -> Array:
    """Out-of-fold predictions of each row of ``targets``; NaN outside the folds."""
    tasks = [(i, train, test) for i in range(len(targets)) for train, test in folds]
    fits = [(learner, "predict", X, targets[i], weights, train, test) for i, train, test in tasks]
    outputs = run_tasks(_fit_and_predict, fits, n_jobs)
    predictions = np.full(targets.shape, np.nan)
    for (i, _, test), output in zip(tasks, outputs, strict=True):
        predictions[i, test] = output
    return predictions


def interior(probability: Array, floor: float) -> Array:
    """Move probabilities of exactly 0 or 1 inward, where their log-odds are finite."""
    probability = np.asarray(probability, dtype=float)
    return np.where(probability <= 0, floor, np.where(probability >= 1, 1 - floor, probability))


def probability_floor(probability: Array, n_rows: float) -> float:
    """Half a row's share, or less if that is needed to keep the scores in order."""
    distance = np.minimum(probability, 1 - probability)
    return float(max(min(1 / max(n_rows, 2), distance[distance > 0].min(initial=1)) / 2, 2e-16))


@dataclass(frozen=True)
class FittedClassifier:
    learner: Any
    floor: float

    def probability(self, X: Any) -> Array:
        return interior(self.learner.predict_proba(X)[:, 1], self.floor)


def cross_fit_classifier(
    learner: Any,
    X: Any,
    labels: Array,
    weights: Weights,
    cv: Any,
    random_state: Any,
    n_jobs: int | None,
) -> tuple[FittedClassifier, Array]:
    """The classifier fitted to all rows, and each row's probability from a fit without it."""
    rows, labels = np.flatnonzero(weights.values), labels.astype(np.intp)
    folds = cross_fitting_folds(cv, rows, labels, weights, random_state)
    fits = [
        (learner, "predict_proba", X, labels, weights, *fold) for fold in [(rows, None), *folds]
    ]
    whole, *outputs = run_tasks(_fit_and_predict, fits, n_jobs)
    probability = np.empty(len(labels))
    for (_, test), output in zip(folds, outputs, strict=True):
        probability[test] = output[:, 1]
    if len(rows) < len(labels):
        unused = np.flatnonzero(weights.values == 0)
        probability[unused] = whole.predict_proba(take_rows(X, unused))[:, 1]
    floor = probability_floor(probability[rows], weights.effective_size)
    return FittedClassifier(whole, floor), interior(probability, floor)
