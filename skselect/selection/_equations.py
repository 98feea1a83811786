"""Which columns and rows each equation of a selection model reads."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from sklearn.metrics import r2_score

from .._inputs.encoding import Encoding
from .._inputs.frame import Frame
from .._inputs.options import read_handle_unknown, read_prediction
from .._inputs.specs import resolve_features
from .._inputs.targets import read_labels
from .._inputs.weights import read_sample_weight
from .._models.probability_fit import ProbabilityRole
from .._numerics.arrays import Array
from .._typing import ColumnSpec, TargetLike, WeightsLike
from ..exceptions import EstimationError, NoSelectionError

SIDES = {"population": 0, "selected": 1, "unselected": -1}  # of the selection rule, by prediction
SELECTION = ProbabilityRole(
    parameter="selection_model",
    features_parameter="selection_features",
    names=("probit", "precomputed"),
    separation_way_out=(
        "Selection is then certain given the features, and nothing identifies a correction. Leave "
        "out of selection_features any column that records, or follows from, being selected."
    ),
)


@dataclass(frozen=True)
class Equations:
    """How the two equations' features are read from X."""

    selection: Encoding
    outcome: Encoding
    sources: dict[str, set[str]]  # by feature, the columns of X that it is made from

    @classmethod
    def of(cls, frame: Frame, selection: Encoding, outcome: Encoding) -> "Equations":
        both = outcome + selection
        sources = [{frame.names[i] for i in frame.sources([j])} for j, _ in both.keys]
        return cls(selection, outcome, dict(zip(both.names, sources, strict=True)))

    @classmethod
    def learn(
        cls,
        frame: Frame,
        selection: ColumnSpec,
        outcome: ColumnSpec,
        handle_unknown: str,
        treatment: int | None = None,
    ) -> "Equations":
        def encoding(spec: ColumnSpec, parameter: str) -> Encoding:
            columns = resolve_features(spec, frame, parameter, treatment)
            return Encoding.learn(frame, columns, read_handle_unknown(handle_unknown))

        return cls.of(
            frame, encoding(selection, "selection_features"), encoding(outcome, "outcome_features")
        )

    @cached_property
    def both(self) -> Encoding:
        """The outcome's features, then the other selection features."""
        return self.outcome + self.selection

    @cached_property
    def is_excluded(self) -> list[bool]:
        """By selection feature: it reads a column of X that the outcome equation does not."""
        used = set().union(*(self.sources[name] for name in self.outcome.names))
        return [not self.sources[name] <= used for name in self.selection.names]

    def made_from(self, column: str) -> set[str]:
        return {name for name, sources in self.sources.items() if column in sources}


def read_side(own: str, override: str | None) -> int:
    """The side of the selection rule that a call's ``prediction``, or else the model's, names."""
    return SIDES[read_prediction(own, override, SIDES)]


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


def scored_rows(observed: Array, sample_weight: WeightsLike) -> tuple[Array, Array]:
    """The mask of rows that a score is taken over, and their weights."""
    weight = read_sample_weight(sample_weight, len(observed))
    rows = observed & (weight > 0)
    if not rows.any():
        raise ValueError(
            "No row has an observed outcome to score. In cross-validation, use "
            "skselect.model_selection.SelectionKFold."
        )
    return rows, weight[rows]


def observed_r2(y: Array, predict: Callable[[Array], Array], sample_weight: WeightsLike) -> float:
    """R² on the rows with an outcome; ``predict`` maps their mask to their predictions."""
    rows, weight = scored_rows(~np.isnan(y), sample_weight)
    return float(r2_score(y[rows], predict(rows), sample_weight=weight))


def observed_accuracy(
    y: TargetLike, n_rows: int, predict: Callable[[Array], Array], sample_weight: WeightsLike
) -> float:
    """The same for the share of labels that are right."""
    classes, codes = read_labels(y, n_rows)
    rows, weight = scored_rows(codes >= 0, sample_weight)
    return float(np.average(predict(rows) == classes[codes[rows]], weights=weight))
