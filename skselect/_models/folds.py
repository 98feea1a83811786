"""Folds for cross-validation and cross-fitting."""

import numbers

import numpy as np
from sklearn.model_selection import KFold, StratifiedKFold, check_cv
from sklearn.utils import check_random_state
from sklearn.utils.metadata_routing import get_routing_for_object

from .._inputs.options import check_count
from .._numerics.arrays import Array
from .._numerics.weights import Weights
from .._typing import CrossValidator, Seed, TableLike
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


def read_cv(cv: CrossValidator, X: TableLike, labels: Array, weights: Weights) -> int | Folds:
    """A number of folds, or checked folds over the rows of X."""
    if cv is None:  # scikit-learn's default folds would follow the row order
        return 5
    if isinstance(cv, numbers.Integral):
        check_count("cv", int(cv), 2)
        return int(cv)
    splitter, codes = check_cv(cv), None if weights.clusters is None else weights.clusters.codes
    takes_groups = get_routing_for_object(splitter).consumes("split", ["groups"])
    every, groups = np.arange(len(labels)), codes if takes_groups else None
    try:
        splits = list(splitter.split(X, labels.astype(np.intp), groups))
    except ValueError as error:
        hint = " Its groups are the clusters= of fit." if takes_groups else ""
        raise ValueError(f"cv cannot split the rows: {error}{hint}") from error
    folds = [(every[train], every[test]) for train, test in splits]
    check_held_out_once(np.concatenate([test for _, test in folds]), every)
    for train, test in folds:
        if np.isin(test, train).any():
            raise ValueError("cv trains on rows that it holds out.")
        if codes is not None and np.isin(codes[test], codes[train]).any():
            raise ValueError(
                "cv splits some clusters between training and test rows. Pass a number of folds, "
                "or a splitter that takes groups, such as GroupKFold."
            )
    return folds


def cross_fitting_folds(
    cv: int | Folds, rows: Array, labels: Array | None, weights: Weights, random_state: Seed
) -> Folds:
    """Folds over ``rows``. If ``cv`` is a number, they are shuffled, are stratified by
    ``labels``, and keep clusters whole."""
    if isinstance(cv, int):
        # Folds are the same from fit to fit unless the user asks otherwise.
        seed = 0 if random_state is None else random_state
        y = None if labels is None else labels[rows]
        splits = _shuffled_folds(cv, y, weights.take(rows), seed)
        return [(rows[train], rows[test]) for train, test in splits]
    folds = [(train[np.isin(train, rows)], test[np.isin(test, rows)]) for train, test in cv]
    if not all(train.size for train, _ in folds):
        raise EstimationError("A fold of cv leaves a learner no rows to learn from.")
    return [(train, test) for train, test in folds if test.size]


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
        raise ValueError(
            "cv must hold out every row exactly once, as KFold does and ShuffleSplit does not."
        )
