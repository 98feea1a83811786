"""The inverse Mills ratio as a feature."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import ndtr

from .._base import Estimator, Problem, Resample, Result
from .._inputs.encoding import Encoding
from .._inputs.frame import Frame
from .._inputs.options import check_choice, read_handle_unknown
from .._inputs.specs import resolve_columns
from .._inputs.targets import read_vector
from .._inputs.weights import read_weights
from .._models.learners import CrossFitting
from .._models.probability import ClassifierModel, IndexModel, ProbabilityModel
from .._models.probability_fit import IndexInput, ProbabilityInput
from .._numerics.arrays import Array
from .._numerics.normal import mills
from .._typing import (
    ColumnSpec,
    CrossValidator,
    GroupsLike,
    Learner,
    Seed,
    TableLike,
    TargetLike,
    WeightsLike,
)
from ._checks import NO_EXCLUSION
from ._equations import is_fully_observed
from ._mills_output import MillsOutputMixin
from ._selection_score import SelectionScore, read_selection_input


@dataclass(frozen=True)
class MillsResult(Result):
    """A fitted model of selection; None if every row was selected."""

    model: ProbabilityModel | None
    outcome: Encoding
    checked: Encoding | None  # without a model: the columns that one would have needed complete
    is_supported: Array
    training_index: Array | None  # cross-fitted; kept only until ``fit_transform`` has used it

    @property
    def statistic(self) -> Array:
        if not isinstance(self.model, IndexModel):
            raise ValueError("Without a probit there is no default statistic; pass statistic=.")
        return self.model.linear.capped_coef[1:]

    @property
    def statistic_names(self) -> tuple[str, ...] | None:
        return self.model.encoding.names if isinstance(self.model, IndexModel) else None

    def index(self, frame: Frame) -> Array:
        if self.model is not None:
            return self.model.probit_index(frame)
        if self.checked is not None:
            self.checked.read_complete(frame)
        return np.full(frame.n_rows, np.inf)


@dataclass(frozen=True)
class MillsProblem(Problem[MillsResult]):
    """The selection features and who was selected."""

    selection: ProbabilityInput
    selected: Array
    outcome: Encoding
    has_exclusion: bool
    allow_fully_observed: bool
    keep_index: bool = False

    def estimate(self, resample: Resample[MillsResult] | None = None) -> MillsResult:
        way_out = (
            "If y is a 0/1 indicator of selection, set target='indicator'. To get a ratio of 0 "
            "instead, set if_fully_observed='zero'. "
        )
        if is_fully_observed(
            self.selected, self.weights.values, self.allow_fully_observed, way_out
        ):
            checked = self.selection.encoding if isinstance(self.selection, IndexInput) else None
            return MillsResult(None, self.outcome, checked, np.ones_like(self.selected), None)
        score = SelectionScore.of(
            self.selection.fit(self.selected, self.weights), self.selected, self.weights
        )
        diagnostics = (
            score.diagnostics if self.has_exclusion else (*score.diagnostics, NO_EXCLUSION)
        )
        index = score.index if self.keep_index else None
        return MillsResult(
            score.fit.model, self.outcome, None, score.is_supported, index, diagnostics=diagnostics
        )


class InverseMillsTransformer(MillsOutputMixin, Estimator[MillsResult]):
    """The outcome features followed by the inverse Mills ratio, λ = φ(Φ⁻¹(p)) / p.

    p is the probability of selection. A model of the observed rows that has λ among its features
    estimates E[y | x, selected]; see :class:`ObservedOnly`.

    Parameters
    ----------
    selection_features, outcome_features : column spec, optional
        Names, positions, a slice, a mask or a callable. None means all columns.
    selection_model : {"probit", "precomputed"} or classifier, default="probit"
        A classifier is cross-fitted in :meth:`fit_transform`, so no row's λ has seen that row.
        With "precomputed", ``selection_features`` names the one column of probabilities.
    target : {"outcome", "indicator"}, default="outcome"
        Whether ``y`` is the outcome, missing where not selected, or 1 for selected and 0 for not.
    if_fully_observed : {"raise", "zero"}, default="raise"
        What to do if every row is selected.
    handle_unknown : {"error", "ignore"}, default="error"
        "ignore" reads a category that ``fit`` did not see as the column's first level.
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

    References
    ----------
    Heckman, J. J. (1979). Sample selection bias as a specification error. Econometrica 47,
    153-161.
    """

    def __init__(
        self,
        *,
        selection_features: ColumnSpec = None,
        outcome_features: ColumnSpec = None,
        selection_model: str | Learner = "probit",
        target: str = "outcome",
        if_fully_observed: str = "raise",
        handle_unknown: str = "error",
        cv: CrossValidator = 5,
        n_jobs: int | None = None,
        random_state: Seed = None,
        weight_type: str = "sampling",
    ) -> None:
        self.selection_features = selection_features
        self.outcome_features = outcome_features
        self.selection_model = selection_model
        self.target = target
        self.if_fully_observed = if_fully_observed
        self.handle_unknown = handle_unknown
        self.cv = cv
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.weight_type = weight_type

    def fit(self, X: TableLike, y: TargetLike, sample_weight: WeightsLike = None) -> Self:
        """Fit the selection model to all rows, selected or not."""
        return self.fit_problem(self.prepare(X, y, sample_weight))

    def fit_transform(
        self, X: TableLike, y: TargetLike | None = None, sample_weight: WeightsLike = None
    ) -> Array:
        """Fit, and transform with each row's λ from a classifier that did not see that row."""
        self.fit_problem(replace(self.prepare(X, y, sample_weight), keep_index=True))
        frame, index = self.read_frame(X), self.result_.training_index
        self.result_ = replace(self.result_, training_index=None)
        return self._with_mills(frame, self._mills(frame) if index is None else mills(index))

    def prepare(
        self,
        X: TableLike,
        y: TargetLike | None,
        sample_weight: WeightsLike,
        clusters: GroupsLike = None,
    ) -> MillsProblem:
        check_choice("target", self.target, ("outcome", "indicator"))
        check_choice("if_fully_observed", self.if_fully_observed, ("raise", "zero"))
        frame = self.read_frame(X, reset=True)
        selected = self._read_selected(y, frame.n_rows)
        weights = read_weights(self.weight_type, X, sample_weight, clusters)
        ignores_unknown = read_handle_unknown(self.handle_unknown)
        cross_fitting = CrossFitting.read(self, frame, selected, weights)
        selection, selection_columns = read_selection_input(
            self.selection_model, self.selection_features, frame, cross_fitting, ignores_unknown
        )
        columns = resolve_columns(self.outcome_features, frame, "outcome_features")
        return MillsProblem(
            selection=selection,
            outcome=Encoding.learn(frame, columns, ignores_unknown),
            selected=selected,
            has_exclusion=not set(frame.sources(selection_columns)) <= set(frame.sources(columns)),
            allow_fully_observed=self.if_fully_observed == "zero",
            weights=weights,
        )

    def _read_selected(self, y: TargetLike | None, n_rows: int) -> Array:
        column = read_vector(y, "y", n_rows)
        if self.target == "outcome":
            return ~column.missing
        values = column.numbers()
        if not ((values == 1) | (values == 0)).all():
            raise ValueError(
                "With target='indicator', y must be 1 (selected) or 0 (not) in every row. For "
                "an outcome that is missing where not selected, use target='outcome'."
            )
        return values == 1

    def _set_attributes(self, result: MillsResult) -> None:
        self.support_ = result.is_supported
        if isinstance(result.model, IndexModel):
            coef = result.model.linear.capped_coef
            self.selection_intercept_, self.selection_coef_ = float(coef[0]), coef[1:]
        elif isinstance(result.model, ClassifierModel):
            self.selection_model_ = result.model.learner

    def _outcome_encoding(self) -> Encoding:
        return self.result_.outcome

    def _mills(self, frame: Frame) -> Array:
        return mills(self.result_.index(frame))

    def predict_selection_proba(self, X: TableLike) -> Array:
        """Each row's probability of being selected, of shape (n_samples,)."""
        frame = self.read_frame(X)
        return ndtr(self.result_.index(frame))
