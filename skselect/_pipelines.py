"""Reaching the estimators inside a Pipeline, a search or a frozen wrapper."""

from typing import Any

from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

from ._typing import Learner, TableLike


def split(estimator: Learner) -> tuple[list[Any], Any]:
    """The transformers of a Pipeline, nested ones included, and its last step."""
    transformers: list[Any] = []
    while isinstance(estimator, Pipeline):
        *upstream, estimator = (step for _, step in estimator.steps)
        transformers += [step for step in upstream if step not in (None, "passthrough")]
    return transformers, estimator


def final_step(estimator: Learner) -> Any:
    return split(estimator)[1]


def nested_estimators(estimator: Learner) -> list[Any]:
    """The estimator and every estimator among its parameters, at any depth."""
    values = estimator.get_params(deep=True).values()
    return [estimator, *(v for v in values if hasattr(v, "fit") and not isinstance(v, type))]


def reach_final_step(estimator: Learner, X: TableLike | None) -> tuple[Any, Any]:
    """The fitted estimator that does the predicting, and X as it arrives there."""
    transformers, final = split(estimator)
    for transformer in transformers if X is not None else ():
        X = transformer.transform(X)
    if isinstance(final, FrozenEstimator):
        return reach_final_step(final.estimator, X)
    if hasattr(final, "best_estimator_"):
        return reach_final_step(final.best_estimator_, X)
    return final, X


def refuse_frozen(estimator: Learner, why: str) -> None:
    """Raise if fitting ``estimator`` would leave its last step as it is."""
    if isinstance(final_step(estimator), FrozenEstimator):
        raise ValueError(f"{why}, but a FrozenEstimator is never refitted. Pass it unwrapped.")
