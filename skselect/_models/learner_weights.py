"""Handing weights to users' own estimators."""

import inspect

import numpy as np
from sklearn import get_config
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import MetadataRequest, get_routing_for_object
from sklearn.utils.validation import has_fit_parameter

from .._numerics.arrays import Array
from .._numerics.weights import Weights
from .._pipelines import nested_estimators, split
from .._typing import Learner

MAX_REPEATED_ROWS = 50_000_000


def weight_arguments(learner: Learner, weight: Array) -> dict[str, Array] | None:
    """The arguments that give ``learner.fit`` its weights; None if it cannot take them.

    They are empty if it is frozen, or if metadata routing is on and it has declined them.
    """
    if isinstance(learner, FrozenEstimator):
        return {}
    if not get_config()["enable_metadata_routing"]:
        names = _weight_parameters(learner)
        return None if names is None else dict.fromkeys(names, weight)
    requests = [
        request.fit.requests.get("sample_weight")
        for part in nested_estimators(learner)
        if has_fit_parameter(part, "sample_weight") and (request := _own_request(part)) is not None
    ]
    if not requests:
        return {"sample_weight": weight} if has_fit_parameter(learner, "sample_weight") else None
    is_wanted = any(request in (True, None, "sample_weight") for request in requests)
    return {"sample_weight": weight} if is_wanted else {}


def _own_request(learner: Learner) -> MetadataRequest | None:
    """What a learner asks for itself. One that also routes metadata lists that among its routes."""
    routing = get_routing_for_object(learner)
    if isinstance(routing, MetadataRequest):
        return routing
    return next((pair.router for name, pair in routing if name == "$self_request"), None)


def _weight_parameters(learner: Learner) -> list[str] | None:
    """Without routing, each kind of meta-estimator has its own way to pass weights on."""
    if isinstance(learner, FrozenEstimator):
        return []
    if isinstance(learner, Pipeline):
        if _weight_parameters(split(learner)[1]) is None:
            return None
        return [
            f"{name}__{parameter}"
            for name, step in learner.steps
            if hasattr(step, "fit")
            for parameter in _weight_parameters(step) or ()
        ]
    if has_fit_parameter(learner, "sample_weight"):
        return ["sample_weight"]
    parameters = inspect.signature(learner.fit).parameters.values()
    if all(parameter.kind != parameter.VAR_KEYWORD for parameter in parameters):
        return None
    if hasattr(learner, "estimators"):  # voting and stacking
        return ["sample_weight"]
    inner = getattr(learner, "estimator", getattr(learner, "regressor", None))
    return None if inner is None else _weight_parameters(inner)


def weighted_rows(
    learner: Learner, weights: Weights, rows: Array
) -> tuple[Array, dict[str, Array]]:
    """The rows to fit ``learner`` to, some perhaps repeated, and the arguments for its ``fit``."""
    values = weights.values[rows]
    if weights.kind != "none":
        if weights.kind == "sampling":  # a penalty then weighs as it does without weights
            values = values * weights.counts[rows].sum() / values.sum()
        arguments = weight_arguments(learner, values)
        if arguments is not None:
            return rows, arguments
    if (
        weights.kind == "sampling"
        or (values % 1).any()
        or values.sum() > MAX_REPEATED_ROWS > len(rows)
    ):
        raise ValueError(
            f"{type(split(learner)[1]).__name__} takes no sample_weight. Use a learner that does. "
            "Only with weight_type='frequency' and whole numbers can rows be repeated instead, "
            f"up to {MAX_REPEATED_ROWS:,} of them."
        )
    return np.repeat(rows, values.astype(np.intp)), {}
