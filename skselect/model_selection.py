"""Folds that keep both groups in every split."""

from abc import abstractmethod
from collections.abc import Iterator

import numpy as np
from sklearn.base import clone
from sklearn.model_selection import BaseCrossValidator, StratifiedKFold, check_cv
from sklearn.utils import check_random_state

from ._inputs.frame import Frame, n_rows_of, take_rows
from ._inputs.specs import resolve_column
from ._inputs.targets import read_vector
from ._inputs.weights import read_groups
from ._models.folds import check_held_out_once, group_folds
from ._numerics.arrays import Array
from ._runtime import run_tasks
from ._typing import (
    CrossValidator,
    GroupsLike,
    Learner,
    Seed,
    TableLike,
    TargetLike,
)

__all__ = ["SelectionKFold", "TreatmentKFold", "cross_val_predict_proba"]


class _StratifiedFolds(BaseCrossValidator):
    """Shuffled, stratified folds that can keep groups whole."""

    __metadata_request__split = {"groups": True}

    def __init__(self, n_splits: int = 5, *, shuffle: bool = True, random_state: Seed = 0) -> None:
        self.n_splits = n_splits
        self.shuffle = shuffle
        self.random_state = random_state

    @abstractmethod
    def _labels(self, X: TableLike, y: TargetLike | None) -> Array:
        """What each fold should hold in equal shares."""

    def split(
        self, X: TableLike, y: TargetLike | None = None, groups: GroupsLike = None
    ) -> Iterator[tuple[Array, Array]]:
        """Yield the positions of each fold's training and test rows; ``groups`` stay whole."""
        seed = self.random_state if self.shuffle else None
        labels = self._labels(X, y)
        if groups is None:
            splitter = StratifiedKFold(self.n_splits, shuffle=self.shuffle, random_state=seed)
            yield from splitter.split(labels, labels)
        else:
            rng = check_random_state(seed) if self.shuffle else None
            yield from group_folds(read_groups(groups, "groups", X), labels, self.n_splits, rng)

    def get_n_splits(
        self, X: TableLike | None = None, y: TargetLike | None = None, groups: GroupsLike = None
    ) -> int:
        """The number of folds."""
        return self.n_splits


class SelectionKFold(_StratifiedFolds):
    """Folds stratified by whether ``y`` is missing, and by its label if it has two.

    Parameters
    ----------
    n_splits : int, default=5
    shuffle : bool, default=True
    random_state : int or RandomState, default=0
    """

    def _labels(self, X: TableLike, y: TargetLike | None) -> Array:
        column = read_vector(y, "y", n_rows_of(X)).coded()
        return column.values if len(column.levels or ()) == 2 else column.missing


class TreatmentKFold(_StratifiedFolds):
    """Folds stratified by the treatment.

    Parameters
    ----------
    treatment : str or int
        The treatment's column in the X that is split, before any Pipeline step.
    n_splits : int, default=5
    shuffle : bool, default=True
    random_state : int or RandomState, default=0
    """

    def __init__(
        self,
        treatment: str | int,
        n_splits: int = 5,
        *,
        shuffle: bool = True,
        random_state: Seed = 0,
    ) -> None:
        super().__init__(n_splits, shuffle=shuffle, random_state=random_state)
        self.treatment = treatment

    def _labels(self, X: TableLike, y: TargetLike | None) -> Array:
        frame = Frame(X)
        column = frame.column(resolve_column(self.treatment, frame, "treatment"))
        coded = column.require_complete().coded()
        if len(coded.levels or ()) != 2:
            raise ValueError(f"{column.label}, the treatment, must have two values.")
        return coded.values


def _fold_probabilities(
    estimator: Learner, X: TableLike, y: TargetLike, train: Array, test: Array
) -> Array:
    fitted = clone(estimator).fit(take_rows(X, train), take_rows(y, train))
    return fitted.predict_proba(take_rows(X, test))


def cross_val_predict_proba(
    estimator: Learner,
    X: TableLike,
    y: TargetLike,
    *,
    cv: CrossValidator = None,
    groups: GroupsLike = None,
    n_jobs: int | None = None,
) -> Array:
    """Out-of-fold class probabilities, (n_samples, 2), when some labels are missing.

    scikit-learn's ``cross_val_predict`` would turn the missing labels into a third class.
    ``cv`` is a splitter, or the number of :class:`SelectionKFold` folds (5 by default).
    ``groups`` go to the splitter.
    """
    splitter = SelectionKFold(cv or 5) if isinstance(cv, int | None) else check_cv(cv)
    folds = list(splitter.split(X, y, groups))
    tested = np.concatenate([test for _, test in folds])
    check_held_out_once(tested, np.arange(n_rows_of(X)))
    parts = run_tasks(_fold_probabilities, [(estimator, X, y, *fold) for fold in folds], n_jobs)
    return np.concatenate(parts)[tested.argsort()]
