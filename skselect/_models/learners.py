"""Fitting and cross-fitting users' own scikit-learn learners."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier

from .._inputs.frame import Frame, take_rows
from .._inputs.learner_input import preparation_advice
from .._numerics.arrays import Array
from .._numerics.weights import Weights
from .._pipelines import final_step
from .._runtime import run_tasks, threads_for_learner
from .._typing import Learner, Seed, TableLike
from ..exceptions import EstimationError
from .fit_params import FitParams, params_for_rows
from .folds import Folds, cross_fitting_folds, read_cv
from .learner_weights import weighted_rows


@dataclass(frozen=True)
class CrossFitting:
    """How rows are held out, so that no learner predicts a row that it has seen."""

    cv: int | Folds  # a number of folds, or positions in X
    random_state: Seed
    n_jobs: int | None

    @classmethod
    def read(
        cls, estimator: Learner, frame: Frame, labels: Array, weights: Weights
    ) -> "CrossFitting":
        """From an estimator's options. A splitter gets X, the ``labels`` and any clusters."""
        cv = read_cv(estimator.cv, frame.container, labels, weights)
        return cls(cv, estimator.random_state, estimator.n_jobs)

    def folds(self, rows: Array, labels: Array | None, weights: Weights) -> Folds:
        return cross_fitting_folds(self.cv, rows, labels, weights, self.random_state)


def fit_on_rows(
    learner: Learner,
    X: TableLike,
    y: Array,
    weights: Weights,
    rows: Array,
    params: FitParams | None = None,
) -> Learner:
    """A clone fitted to some rows."""
    fitted = clone(learner)
    call_on_rows(fitted, "fit", X, y, weights, rows, params or {})
    return fitted


def call_on_rows(
    learner: Learner,
    method: str,
    X: TableLike,
    y: Array,
    weights: Weights,
    rows: Array,
    params: FitParams,
) -> tuple[Any, Array]:
    """The output of a fitting ``method``, and the rows that it got, some perhaps repeated."""
    rows, arguments = weighted_rows(learner, weights, rows)
    X, arguments = take_rows(X, rows), params_for_rows(params, len(y), rows) | arguments
    try:
        with threads_for_learner():
            return getattr(learner, method)(X, y[rows], **arguments), rows
    except (TypeError, ValueError) as error:
        name = type(final_step(learner)).__name__
        advice = preparation_advice(X, name)
        if advice is None:
            raise
        reason = str(error).partition("\n")[0].rstrip(".:")
        raise ValueError(
            f"{name} failed ({reason}). It gets the columns as they came. {advice}"
        ) from error


def expected_outcome(learner: Learner, X: TableLike) -> Array:
    """A regressor's prediction, or a classifier's Σ class · probability."""
    if is_classifier(learner):
        return learner.predict_proba(X) @ learner.classes_
    return np.ravel(learner.predict(X))


def second_probability(learner: Learner, X: TableLike) -> Array:
    """A classifier's probability of the second of two classes."""
    return np.asarray(learner.predict_proba(X)[:, 1], dtype=float)


@dataclass(frozen=True)
class LearnerTask:
    """A learner, its columns and the rows' weights."""

    learner: Learner
    X: TableLike
    weights: Weights
    predict: Callable[[Learner, TableLike], Array] = expected_outcome

    def cross_fit(
        self, targets: Array, folds: Folds, n_jobs: int | None, whole: Array | None = None
    ) -> tuple[list[Learner], Array]:
        """For each of ``targets``, (k, n_rows): its fit to the rows ``whole``, if they are given,
        and its out-of-fold predictions, which are 0 outside the folds."""
        splits = [*folds] if whole is None else [(whole, None), *folds]
        tasks = [(y, train, test) for y in targets for train, test in splits]
        outputs = iter(run_tasks(self._fit_and_predict, tasks, n_jobs))
        learners, held_out = [], np.zeros(targets.shape)
        for own in held_out:
            if whole is not None:
                learners.append(next(outputs))
            for _, test in folds:
                own[test] = next(outputs)
        if not np.isfinite(held_out).all():
            name = type(self.learner).__name__
            raise EstimationError(f"{name} predicted missing or infinite values.")
        return learners, held_out

    def _fit_and_predict(self, y: Array, train: Array, test: Array | None) -> Learner | Array:
        """The predictions for ``test`` or, if that is None, the fitted learner."""
        fitted = fit_on_rows(self.learner, self.X, y, self.weights, train)
        with threads_for_learner():
            return fitted if test is None else self.predict(fitted, take_rows(self.X, test))


def cross_fit_classifier(
    learner: Learner, X: TableLike, labels: Array, weights: Weights, cross_fitting: CrossFitting
) -> tuple[Learner, Array, Folds]:
    """The fit to all rows, each row's probability from a fit without it, and the folds."""
    rows, labels = np.flatnonzero(weights.values), labels.astype(np.intp)
    folds = cross_fitting.folds(rows, labels, weights)
    task = LearnerTask(learner, X, weights, second_probability)
    [whole], [probability] = task.cross_fit(labels[None], folds, cross_fitting.n_jobs, rows)
    if len(rows) < len(labels):
        unused = np.flatnonzero(weights.values == 0)
        probability[unused] = second_probability(whole, take_rows(X, unused))
    return whole, probability, folds
