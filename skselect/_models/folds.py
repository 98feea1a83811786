"""Folds for cross-validation and cross-fitting."""

import numbers

import numpy as np
from sklearn.model_selection import KFold, StratifiedKFold, check_cv
from sklearn.utils import check_random_state

from .._numerics.arrays import Array
from .._numerics.weights import Weights
from .._typing import (
    CrossValidator,
    Seed,
)
from ..exceptions import EstimationError

Folds = list[tuple[Array, Array]]


def group_folds(groups: Array, labels: Array, n_splits: int, random_state: Seed) -> Folds:
    """Folds that keep each group whole. Groups are dealt out in the order of their mean label.

    ``random_state`` shuffles the groups that tie; None leaves them in order.
    """
    _, codes, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    if len(sizes) < n_splits:
        raise EstimationError(f"{n_splits} folds cannot be made from {len(sizes)} whole groups.")
    order = np.arange(len(sizes))
    if random_state is not None:
        check_random_state(random_state).shuffle(order)
    order = order[(np.bincount(codes, labels) / sizes)[order].argsort(kind="stable")]
    fold = (order.argsort() % n_splits)[codes]
    return [(np.flatnonzero(fold != i), np.flatnonzero(fold == i)) for i in range(n_splits)]


def cross_fitting_folds(
    cv: CrossValidator, rows: Array, labels: Array | None, weights: Weights, random_state: Seed
) -> Folds:
    """Folds over ``rows``. If ``cv`` is a number, they are shuffled, are stratified by
    ``labels``, and keep clusters whole."""
    y = None if labels is None else labels[rows]
    cv = 5 if cv is None else cv  # scikit-learn's default folds would follow the row order
    if np.iterable(cv):  # positions in X, some of which are not used here
        folds = [(np.intersect1d(train, rows), np.intersect1d(test, rows)) for train, test in cv]
    else:
        if isinstance(cv, numbers.Integral):
            # Folds are the same from fit to fit unless the user asks otherwise.
            seed = 0 if random_state is None else random_state
            splits = _shuffled_folds(int(cv), y, weights.take(rows), seed)
        else:
            splits = check_cv(cv).split(rows, y)
        folds = [(rows[train], rows[test]) for train, test in splits]
    folds = [(train, test) for train, test in folds if test.size]
    check_held_out_once(np.concatenate([test for _, test in folds]), rows)
    return folds


def _shuffled_folds(n_splits: int, y: Array | None, weights: Weights, seed: Seed) -> Folds:
    n_rows, clusters = len(weights.values), weights.clusters
    smallest = n_rows if y is None else np.bincount(y, minlength=2).min()
    if smallest < n_splits:
        raise EstimationError(
            f"Cross-fitting in {n_splits} folds needs at least {n_splits} rows in each group, but "
            f"one has n_samples = {smallest}."
        )
    if clusters is not None:
        return group_folds(clusters.codes, np.zeros(n_rows) if y is None else y, n_splits, seed)
    splitter = (KFold if y is None else StratifiedKFold)(n_splits, shuffle=True, random_state=seed)
    return list(splitter.split(np.arange(n_rows), y))


def check_held_out_once(tested: Array, rows: Array) -> None:
    if not np.array_equal(np.sort(tested), rows):
        raise ValueError("cv must hold out every row exactly once, as KFold does.")
