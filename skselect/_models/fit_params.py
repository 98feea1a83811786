"""Further arguments for the ``fit`` of a user's learner."""

from collections.abc import Callable, Mapping
from typing import Any

from sklearn import get_config
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing

from .._inputs.frame import take_rows
from .._numerics.arrays import Array
from .._typing import Learner, TableLike, TargetLike

FitParams = Mapping[str, Any]
_VALIDATION_PAIRS = {"X_val": "y_val", "eval_X": "eval_y"}  # scikit-learn's and LightGBM's names
_VALIDATION_ENDINGS = ("_val", "eval_set", "eval_X", "eval_y")


def learner_routing(wrapper: Learner) -> MetadataRouter:
    """A wrapper's own requests, and those of its ``estimator``."""
    to_fit = MethodMapping().add(caller="fit", callee="fit")
    router = MetadataRouter(owner=type(wrapper).__name__).add_self_request(wrapper)
    return router.add(estimator=wrapper.estimator, method_mapping=to_fit)


def routed_params(wrapper: Learner, params: FitParams) -> FitParams:
    """All of them or, with metadata routing on, those that the wrapper's ``estimator`` requests."""
    if not get_config()["enable_metadata_routing"]:
        return params
    return dict(process_routing(wrapper, "fit", **params).estimator.fit)


def params_for_rows(params: FitParams, n_rows: int, rows: Array) -> dict[str, Any]:
    """As in scikit-learn, an array as long as X goes by row, and anything else goes whole."""

    def is_by_row(name: str, value: Any) -> bool:
        shape = (len(value),) if isinstance(value, list | tuple) else getattr(value, "shape", ())
        return shape[:1] == (n_rows,) and not name.endswith(_VALIDATION_ENDINGS)

    return {k: take_rows(v, rows) if is_by_row(k, v) else v for k, v in params.items()}


def with_prepared_validation(
    params: FitParams, prepare: Callable[[TableLike, TargetLike], tuple[TableLike, TargetLike]]
) -> dict[str, Any]:
    """Put each (X, y) for early stopping through ``prepare``, in any step of a Pipeline."""
    prepared = dict(params)
    for key, value in params.items():
        step, separator, name = key.rpartition("__")
        target = step + separator + _VALIDATION_PAIRS.get(name, "")
        if name == "eval_set" and value is not None:
            pairs = value if isinstance(value, list) else [value]
            prepared[key] = [prepare(*pair) for pair in pairs]
        elif target in params and isinstance(value, tuple):
            pairs = list(map(prepare, value, params[target]))
            prepared[key], prepared[target] = zip(*pairs, strict=True)
        elif target in params and value is not None:
            prepared[key], prepared[target] = prepare(value, params[target])
    return prepared
