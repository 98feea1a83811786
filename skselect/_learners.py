"""Fitting and cross-fitting users' own scikit-learn learners."""

import numbers
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.model_selection import KFold, StratifiedKFold, check_cv
from sklearn.utils.validation import has_fit_parameter

from ._core.arrays import Array, are_counts
from ._inputs.frame import take_rows
from ._inputs.options import check_held_out_once
from ._runtime import run_tasks
from .exceptions import EstimationError

Folds = list[tuple[Array, Array]]


def check_classifier(parameter: str, learner: Any, names: tuple[str, ...]) -> None:
    is_named = isinstance(learner, str) and learner in names
    if not is_named and not hasattr(learner, "predict_proba"):
        raise ValueError(
            f"{parameter} must be {', '.join(map(repr, names))} or a classifier with "
            f"predict_proba; got {learner!r}."
        )


def seed_of(random_state: Any) -> Any:
    """Folds are the same from fit to fit unless the user asks otherwise."""
    return 0 if random_state is None else random_state


def make_folds(cv: Any, rows: Array, labels: Array | None, random_state: Any) -> Folds:
    """Folds over ``rows``; shuffled, and stratified by ``labels``, if ``cv`` is a number."""
    y = None if labels is None else labels[rows]
    cv = 5 if cv is None else cv  # scikit-learn's default folds would follow the row order
    if isinstance(cv, numbers.Integral):
        smallest = len(rows) if y is None else np.bincount(y, minlength=2).min()
        if smallest < int(cv):
            raise EstimationError(
                f"Cross-fitting in {cv} folds needs at least {cv} rows in each group, but one "
                f"has n_samples = {smallest}."
            )
        cv = (KFold if y is None else StratifiedKFold)(
            cv, shuffle=True, random_state=seed_of(random_state)
        )
    if np.iterable(cv):  # positions in X, some of which are not used here
        folds = [(np.intersect1d(train, rows), np.intersect1d(test, rows)) for train, test in cv]
    else:
        folds = [(rows[train], rows[test]) for train, test in check_cv(cv).split(rows, y)]
    folds = [(train, test) for train, test in folds if test.size]
    check_held_out_once(np.concatenate([test for _, test in folds]), rows)
    return folds


def fit_on_rows(learner: Any, X: Any, y: Array, weight: Array, rows: Array) -> Any:
    """A clone fitted to some rows. Whole-number weights repeat rows if it takes no weights."""
    learner, weight = clone(learner), weight[rows]
    if (weight == 1).all():
        return learner.fit(take_rows(X, rows), y[rows])
    if has_fit_parameter(learner, "sample_weight"):
        return learner.fit(take_rows(X, rows), y[rows], sample_weight=weight)
    if not are_counts(weight):
        raise ValueError(
            f"{type(learner).__name__} takes no sample_weight, so weights must be whole numbers."
        )
    rows = np.repeat(rows, weight.astype(np.intp))
    return learner.fit(take_rows(X, rows), y[rows])


def _fit_and_predict(
    learner: Any, method: str, X: Any, y: Array, weight: Array, train: Array, test: Array | None
) -> Any:
    fitted = fit_on_rows(learner, X, y, weight, train)
    return fitted if test is None else getattr(fitted, method)(take_rows(X, test))


def cross_predict(
    learner: Any, X: Any, targets: Array, weight: Array, folds: Folds, n_jobs: int | None
) -> Array:
    """Out-of-fold predictions of each row of ``targets``; NaN outside the folds."""
    tasks = [(i, train, test) for i in range(len(targets)) for train, test in folds]
    fits = [(learner, "predict", X, targets[i], weight, train, test) for i, train, test in tasks]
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
    weight: Array,
    cv: Any,
    random_state: Any,
    n_jobs: int | None,
) -> tuple[FittedClassifier, Array]:
    """The classifier fitted to all rows, and each row's probability from a fit without it."""
    rows, labels = np.flatnonzero(weight), labels.astype(np.intp)
    folds = make_folds(cv, rows, labels, random_state)
    fits = [(learner, "predict_proba", X, labels, weight, *fold) for fold in [(rows, None), *folds]]
    whole, *outputs = run_tasks(_fit_and_predict, fits, n_jobs)
    probability = np.empty(len(labels))
    for (_, test), output in zip(folds, outputs, strict=True):
        probability[test] = output[:, 1]
    if len(rows) < len(labels):
        unused = np.flatnonzero(weight == 0)
        probability[unused] = whole.predict_proba(take_rows(X, unused))[:, 1]
    floor = probability_floor(probability[rows], weight.sum())
    return FittedClassifier(whole, floor), interior(probability, floor)
