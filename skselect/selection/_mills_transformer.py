"""The inverse Mills ratio as a feature."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.special import ndtr

from .._base import Estimator, Resample
from .._inputs.encoding import Encoding
from .._inputs.frame import Frame
from .._inputs.options import check_choice
from .._inputs.specs import resolve_columns
from .._inputs.targets import read_vector
from .._inputs.weights import read_weights
from .._numerics.arrays import Array
from .._numerics.normal import mills
from .._numerics.weights import Weights
from ._checks import NO_EXCLUSION, overlap_diagnostics, supported_rows
from ._equations import is_fully_observed
from ._mills_output import MillsOutputMixin
from ._selection_score import ClassifierScore, ProbitScore, ScoreInput


@dataclass(frozen=True)
class _Data:
    selection: ScoreInput
    has_exclusion: bool
    selected: Array
    weights: Weights


class InverseMillsTransformer(MillsOutputMixin, Estimator):
    """The outcome features followed by the inverse Mills ratio, λ = φ(Φ⁻¹(p)) / p.

    p is the probability of selection. A model of the observed rows that has λ among its features
    estimates E[y | x, selected]; see :class:`ObservedOnly`.

    Parameters
    ----------
    selection_features, outcome_features : column spec, optional
        Names, positions, a slice, a mask or a callable. None means all columns.
    selection_model : "probit" or classifier, default="probit"
        A classifier is cross-fitted in :meth:`fit_transform`, so no row's λ has seen that row.
    target : {"outcome", "indicator"}, default="outcome"
        Whether ``y`` is the outcome, missing where not selected, or 1 for selected and 0 for not.
    if_fully_observed : {"raise", "zero"}, default="raise"
        What to do if every row is selected.
    cv : int or splitter, default=5
        Folds for cross-fitting.
    n_jobs : int, optional
        Folds fitted at once.
    random_state : int or RandomState, optional
        Shuffles the folds. None gives the same folds every time.
    weight_type : {"sampling", "frequency"}, default="sampling"
        Whether ``sample_weight`` holds survey weights, whose scale has no meaning, or counts of
        repeated rows.

    Attributes
    ----------
    selection_coef_, selection_intercept_ : ndarray, float
        The probit's coefficients.
    selection_model_ : classifier
        The classifier, fitted to all rows.
    support_ : ndarray of bool, of shape (n_samples,)
        False for a training row that is almost never selected.
    """

    def __init__(
        self,
        *,
        selection_features: Any = None,
        outcome_features: Any = None,
        selection_model: Any = "probit",
        target: str = "outcome",
        if_fully_observed: str = "raise",
        cv: Any = 5,
        n_jobs: int | None = None,
        random_state: Any = None,
        weight_type: str = "sampling",
    ) -> None:
        self.selection_features = selection_features
        self.outcome_features = outcome_features
        self.selection_model = selection_model
        self.target = target
        self.if_fully_observed = if_fully_observed
        self.cv = cv
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.weight_type = weight_type

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the selection model to all rows, selected or not."""
        return self._fit(self._prepare(X, y, sample_weight))

    def fit_transform(self, X: Any, y: Any = None, sample_weight: Any = None) -> Array:
        """Fit, and transform with each row's λ from a classifier that did not see that row."""
        index = self._fit_keeping(self._prepare(X, y, sample_weight))
        return self._with_mills(Frame(X), mills(index))

    def _prepare(self, X: Any, y: Any, sample_weight: Any, clusters: Any = None) -> _Data:
        check_choice("target", self.target, ("outcome", "indicator"))
        check_choice("if_fully_observed", self.if_fully_observed, ("raise", "zero"))
        frame = Frame.for_fit(self, X)
        selection = ScoreInput.read(self, frame)
        columns = resolve_columns(self.outcome_features, frame, "outcome_features")
        self._outcome = Encoding.learn(frame, columns)
        column = read_vector(y, "y", frame.n_rows)
        selected = ~column.missing
        if self.target == "indicator":
            values = column.numbers()
            selected = values == 1
            if not (selected | (values == 0)).all():
                raise ValueError(
                    "With target='indicator', y must be 1 (selected) or 0 (not) in every row. For "
                    "an outcome that is missing where not selected, use target='outcome'."
                )
        has_exclusion = not set(selection.reader.columns) <= set(columns)
        weights = read_weights(self.weight_type, X, sample_weight, clusters)
        return _Data(selection, has_exclusion, selected, weights)

    def _estimate(self, data: _Data, resample: Resample | None = None) -> Array:
        weights = data.weights if resample is None else resample.weights
        weight = weights.values
        way_out = (
            "If y is a 0/1 indicator of selection, set target='indicator'. To get a ratio of 0 "
            "instead, set if_fully_observed='zero'. "
        )
        self._score: ProbitScore | ClassifierScore | None = None
        self._reader = data.selection.reader
        if is_fully_observed(data.selected, weight, self.if_fully_observed == "zero", way_out):
            return np.full(len(weight), np.inf)
        score, index, self._diagnostics = data.selection.fit(self, data.selected, weights)
        self._score = score
        self.support_ = supported_rows(ndtr(index), weights)
        self._diagnostics += overlap_diagnostics(self.support_, weights, "selected")
        if not data.has_exclusion:
            self._diagnostics.append(NO_EXCLUSION)
        if isinstance(score, ProbitScore):
            self.selection_intercept_, self.selection_coef_ = float(score.coef[0]), score.coef[1:]
        else:
            self.selection_model_ = score.classifier.learner
        return index

    def _statistic(self) -> Array:
        if not isinstance(self._score, ProbitScore):
            raise ValueError("Without a probit there is no default statistic; pass statistic=.")
        return self.selection_coef_

    def _outcome_encoding(self) -> Encoding:
        return self._outcome

    def _index(self, frame: Frame) -> Array:
        if self._score is not None:
            return self._score.index(frame)
        if isinstance(self._reader, Encoding):
            self._reader.read_complete(frame)
        return np.full(frame.n_rows, np.inf)

    def _mills(self, frame: Frame) -> Array:
        return mills(self._index(frame))

    def predict_selection_proba(self, X: Any) -> Array:
        """Each row's probability of being selected, of shape (n_samples,)."""
        return ndtr(self._index(Frame.for_predict(self, X)))
