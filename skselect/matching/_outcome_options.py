"""Reading ``outcome_model`` and ``adjust``."""

import numpy as np
from sklearn.base import clone, is_classifier

from .._inputs.encoding import MAX_FEATURES, Encoding
from .._inputs.frame import Frame
from .._inputs.learner_input import LearnerInput
from .._models.learners import CrossFitting
from .._numerics.arrays import Array
from .._numerics.weights import Weights
from .._typing import Learner
from ._adjustment import OutcomeModel
from ._balance import can_be_feature
from ._flexible_model import FlexibleModel
from ._learner_model import LearnerModel
from ._robinson import LinearModel


def check_outcome_model(model: str | Learner | None) -> None:
    is_named = model is None or (isinstance(model, str) and model in ("auto", "linear"))
    if is_named:
        return
    is_learner = hasattr(model, "get_params") and not isinstance(model, type)
    if not is_learner or not hasattr(model, "predict_proba" if is_classifier(model) else "predict"):
        raise ValueError(
            "outcome_model must be 'auto', 'linear', None, a regressor or a classifier with "
            f"predict_proba; got {model!r}."
        )


def read_outcome_model(
    model: str | Learner | None,
    frame: Frame,
    adjust: list[int] | None,
    score_columns: list[int],
    cross_fitting: CrossFitting,
    linear: type[LinearModel],
) -> OutcomeModel | None:
    """``score_columns`` stand in for an ``adjust`` of None; a precomputed score has none."""
    columns = score_columns if adjust is None else adjust
    if model is None or adjust == []:
        return None
    if isinstance(model, str) and model == "auto":
        takes_score = not score_columns or not set(score_columns) <= set(columns)
        return _flexible_model(frame, columns, adjust is None, takes_score)
    if not columns:
        raise ValueError(f"outcome_model={model!r} has no columns. Name them in adjust.")
    if isinstance(model, str):
        return linear(Encoding.learn(frame, columns))
    return LearnerModel(clone(model), LearnerInput.learn(frame, columns, model), cross_fitting)


def _flexible_model(
    frame: Frame, columns: list[int], are_borrowed: bool, takes_score: bool
) -> FlexibleModel | None:
    """Columns borrowed from a learner's score may hold whatever that learner takes."""
    if len(columns) > MAX_FEATURES:
        raise ValueError(
            f"The built-in outcome model takes at most {MAX_FEATURES:,} columns, but has "
            f"{len(columns):,}. Pass a learner as outcome_model, or name fewer columns in adjust."
        )
    if are_borrowed and frame.numeric is None:
        columns = [j for j in columns if can_be_feature(frame, j)]
    if not columns:
        return None
    # With a dummy for every level, it does not matter which level comes first.
    encoding = Encoding.learn(frame, columns, ignores_unknown=are_borrowed)
    return FlexibleModel(encoding.with_first_levels(least_levels=3), takes_score)


def two_value_bounds(y: Array, weights: Weights) -> Array:
    """Each outcome's two values, or -inf and inf if it has more, (2, n_outcomes, 1)."""
    used = y if weights.used_rows is None else y[:, weights.used_rows]
    low, high = used.min(axis=1, keepdims=True), used.max(axis=1, keepdims=True)
    has_two = ((used == low) | (used == high)).all(axis=1, keepdims=True)
    return np.array([np.where(has_two, low, -np.inf), np.where(has_two, high, np.inf)])
