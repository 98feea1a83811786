"""Which columns each equation of a selection model reads."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.metrics import r2_score

from .._inputs.encoding import Encoding
from .._inputs.frame import Frame
from .._inputs.specs import resolve_columns
from .._inputs.weights import read_sample_weight
from .._models.binary_choice import BinaryFit, BinaryTerm, fit_binary
from .._numerics.arrays import Array
from .._numerics.design import Design
from .._numerics.features import Features
from .._numerics.weights import Weights
from ..exceptions import (
    EstimationError,
    NoSelectionError,
    SeparationError,
)

PREDICTIONS = ("population", "selected", "unselected")


@dataclass(frozen=True)
class Equations:
    selection: Encoding
    outcome: Encoding

    @classmethod
    def learn(cls, model: Any, frame: Frame, treatment: int | None = None) -> "Equations":
        selection, outcome = (
            [j for j in resolve_columns(getattr(model, name), frame, name) if j != treatment]
            for name in ("selection_features", "outcome_features")
        )
        return cls(Encoding.learn(frame, selection), Encoding.learn(frame, outcome))


def is_fully_observed(observed: Array, weight: Array, allowed: bool, way_out: str) -> bool:
    """Whether no row lacks an outcome; an error if that is not ``allowed``, or if all do."""
    counted = observed[weight > 0]
    if not counted.any():
        raise EstimationError("No row is selected: every outcome in y is missing.")
    if counted.all() and not allowed:
        raise NoSelectionError(
            f"No outcome is missing in these {len(counted)} sample(s), so there is no selection to "
            "correct. Keep the unselected rows in X and mark their outcome as NaN, not 0. "
            f"{way_out}In cross-validation, use skselect.model_selection.SelectionKFold."
        )
    return bool(counted.all())


def fit_probit(
    features: Features,
    selected: Array,
    weights: Weights,
    *,
    tol: float = 1e-7,
    max_iter: int = 100,
    start: Array | None = None,
    powers: bool = False,
) -> BinaryFit:
    design = Design.build(features, weights.used_rows)
    rows = design.source_rows(slice(None))
    term = BinaryTerm(design, 2.0 * selected[rows] - 1, weights.values[rows], powers=powers)
    try:
        return fit_binary(term, tol=tol, max_iter=max_iter, start=start)
    except SeparationError as error:
        raise SeparationError(
            f"{error} Selection is then certain given the features, and nothing identifies a "
            "correction. Leave out of selection_features any column that records, or follows "
            "from, being selected."
        ) from None


def scored_rows(observed: Array, sample_weight: Any) -> tuple[Array, Array]:
    """The mask of rows that a score is taken over, and their weights."""
    weight = read_sample_weight(sample_weight, len(observed))
    rows = observed & (weight > 0)
    if not rows.any():
        raise ValueError(
            "No row has an observed outcome to score. In cross-validation, use "
            "skselect.model_selection.SelectionKFold."
        )
    return rows, weight[rows]


def observed_r2(y: Array, prediction: Any, sample_weight: Any) -> float:
    """R² on the rows with an outcome; ``prediction`` maps their mask to a value for every row."""
    rows, weight = scored_rows(~np.isnan(y), sample_weight)
    return float(r2_score(y[rows], prediction(rows)[rows], sample_weight=weight))
