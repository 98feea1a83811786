"""A user's own learner as an outcome model."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .._inputs.frame import Frame
from .._inputs.learner_input import LearnerInput
from .._models.learners import CrossFitting, LearnerTask, expected_outcome
from .._numerics.arrays import Array
from .._typing import Learner, TableLike
from ..exceptions import EstimationError
from ..smoothing._points import SortedRows
from ._adjustment import Adjustment, OutcomeModel, ScoredSample
from ._score_line import ScoreLine


@dataclass(frozen=True)
class LearnerAdjustment(Adjustment):
    """For each outcome, the learner fitted to all of one group."""

    learners: tuple[Learner, ...]

    def predict(self, columns: TableLike) -> Array:
        return np.array([expected_outcome(own, columns) for own in self.learners], dtype=float)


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
        task = LearnerTask(self.learner, sample.adjust, weights)
        learners, fitted = task.cross_fit(sample.y, folds, self.cross_fitting.n_jobs, rows)
        return LearnerAdjustment(tuple(learners)), fitted
