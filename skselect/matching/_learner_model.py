"""A user's own learner as an outcome model."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from sklearn.base import is_classifier

from .._inputs.frame import Frame, take_rows
from .._inputs.learner_input import LearnerInput
from .._models.learners import CrossFitting, fit_on_rows
from .._numerics.arrays import Array
from .._numerics.weights import Weights
from .._runtime import run_tasks
from .._typing import Learner, TableLike
from ..exceptions import EstimationError
from ..smoothing._points import SortedRows
from ._adjustment import Adjustment, OutcomeModel, ScoredSample
from ._score_line import ScoreLine


def _expected(learner: Learner, X: TableLike) -> Array:
    """The mean outcome, which for a classifier is Σ class · probability."""
    if is_classifier(learner):
        return learner.predict_proba(X) @ learner.classes_
    return np.ravel(learner.predict(X))


def _fit_and_predict(
    learner: Learner, X: TableLike, y: Array, weights: Weights, train: Array, test: Array | None
) -> Learner | Array:
    """The predictions for ``test`` or, if that is None, the fitted learner."""
    fitted = fit_on_rows(learner, X, y, weights, train)
    return fitted if test is None else _expected(fitted, take_rows(X, test))


@dataclass(frozen=True)
class LearnerAdjustment(Adjustment):
    """For each outcome, the learner fitted to all of one group."""

    learners: tuple[Learner, ...]

    def predict(self, columns: TableLike) -> Array:
        return np.array([_expected(learner, columns) for learner in self.learners], dtype=float)


@dataclass(frozen=True)
class LearnerModel(OutcomeModel):
    """Cross-fitted: the rows of both groups get their m from a fit without their fold."""

    learner: Learner
    reader: LearnerInput
    cross_fitting: CrossFitting

    has_weights = False

    @property
    def name(self) -> str:
        return f"{type(self.learner).__name__}, cross-fitted"

    @property
    def column_names(self) -> tuple[str, ...]:
        return self.reader.column_names

    def read(self, frame: Frame) -> TableLike:
        return self.reader.read(frame)

    def fit(
        self, sample: ScoredSample, group: int, groups: Sequence[SortedRows], line: ScoreLine
    ) -> tuple[Adjustment, Array]:
        weights, rows = sample.weights, np.sort(groups[group].rows)
        folds = sample.folds or self.cross_fitting.folds(
            np.flatnonzero(weights.values), sample.treated.astype(np.intp), weights
        )
        folds = [(train[np.isin(train, rows)], test) for train, test in folds]
        if not all(train.size for train, _ in folds):
            raise EstimationError("A fold of cv leaves outcome_model no rows to learn from.")
        fits = [
            (self.learner, sample.adjust, y, weights, *fold)
            for y in sample.y
            for fold in [(rows, None), *folds]
        ]
        outputs = iter(run_tasks(_fit_and_predict, fits, self.cross_fitting.n_jobs))
        learners, fitted = [], np.zeros(sample.y.shape)
        for own in fitted:
            learners.append(next(outputs))
            for _, test in folds:
                own[test] = next(outputs)
        if not np.isfinite(fitted).all():
            raise EstimationError("outcome_model predicted missing or infinite values.")
        return LearnerAdjustment(tuple(learners)), fitted
