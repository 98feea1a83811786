"""The selection correction around any regressor."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import ndtr
from sklearn.base import MetaEstimatorMixin, RegressorMixin

from .._base import Estimator, Problem, Resample, Result
from .._diagnostics import Diagnostic
from .._inputs.frame import Frame, take_rows
from .._inputs.learner_input import LearnerInput
from .._inputs.options import check_choice, check_count
from .._inputs.specs import resolve_columns
from .._inputs.targets import read_outcome
from .._inputs.weights import read_weights
from .._models.learners import CrossFitting, LearnerTask, fit_on_rows
from .._models.probability import ProbabilityModel
from .._models.probability_fit import ProbabilityInput
from .._numerics.arrays import Array
from .._numerics.normal import mills
from .._numerics.variance import covariance, in_one_block
from .._numerics.weights import Weights
from .._pipelines import refuse_frozen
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
from ..exceptions import EstimationError, IdentificationWarning
from ._equations import SIDES, is_fully_observed, observed_r2, read_side
from ._selection_score import SelectionScore, read_selection_input

_WEAK = 0.05  # share of λ's variance that the outcome features leave


@dataclass(frozen=True)
class CorrectedResult(Result):
    """y = f(x) + Σ γ_d λ^d among the selected."""

    selection: ProbabilityModel
    reader: LearnerInput
    learner: Learner  # f
    coef: Array  # (degree,) γ
    coef_se: Array
    is_supported: Array

    @property
    def statistic(self) -> float | Array:
        return _scalar_if_single(self.coef)

    def correction(self, frame: Frame, side: int) -> Array:
        """The mean error on one side of selection. Over both sides it averages 0."""
        index = self.selection.probit_index(frame)
        ratio = mills(index)
        factor = ratio if side == 1 else -mills(-index)
        return factor * np.polynomial.polynomial.polyval(ratio, self.coef)


@dataclass(frozen=True)
class CorrectedProblem(Problem[CorrectedResult]):
    """The inputs of the selection model and of the user's regressor."""

    selection: ProbabilityInput
    learner: Learner
    reader: LearnerInput
    X: TableLike
    y: Array
    degree: int
    cross_fitting: CrossFitting

    def estimate(self, resample: Resample[CorrectedResult] | None = None) -> CorrectedResult:
        weights, selected = self.weights, ~np.isnan(self.y)
        is_fully_observed(selected, weights.values, False, "")
        score = SelectionScore.of(self.selection.fit(selected, weights), weights)
        powers = mills(score.index) ** np.arange(1, self.degree + 1)[:, None]

        rows = np.flatnonzero(selected & (weights.values > 0))
        folds, targets = self.cross_fitting.folds(rows, None, weights), np.vstack([self.y, powers])
        task = LearnerTask(self.learner, self.X, weights)
        _, predictions = task.cross_fit(targets, folds, self.cross_fitting.n_jobs)
        coef, se, own = _partial_slope(targets[:, rows], predictions[:, rows], weights.take(rows))
        learner = fit_on_rows(self.learner, self.X, self.y - coef @ powers, weights, rows)
        return CorrectedResult(
            score.fit.model,
            self.reader,
            learner,
            coef,
            se,
            score.is_supported,
            diagnostics=(*score.diagnostics, *own),
        )


def _partial_slope(
    targets: Array, predictions: Array, weights: Weights
) -> tuple[Array, Array, list[Diagnostic]]:
    """The slopes of y's residual on the residuals of λ's powers, and their standard errors."""
    residuals, weight = targets - predictions, weights.values
    residuals -= (residuals @ weight / weight.sum())[:, None]
    y, powers, ratio = residuals[0], residuals[1:], targets[1]
    moments = (powers * weight) @ powers.T
    unexplained = moments[0, 0] / (
        weight @ (ratio - np.average(ratio, weights=weight)) ** 2 + 1e-300
    )
    if np.ptp(ratio) < 1e-9 or unexplained < 1e-10 or np.linalg.cond(moments) > 1e14:
        raise EstimationError(
            "The inverse Mills ratio does not vary enough apart from the outcome features, so "
            "the correction is not identified. Use stronger excluded columns or a lower degree."
        )
    diagnostics = []
    if unexplained < _WEAK:
        message = (
            f"The outcome features explain {1 - unexplained:.1%} of the inverse Mills ratio, "
            "so the correction is poorly identified. The excluded columns are weak."
        )
        diagnostics.append(Diagnostic(message, IdentificationWarning))
    influence = np.linalg.solve(moments, powers)
    coef = influence @ (weight * y)
    influence *= y - coef @ powers
    return coef, np.sqrt(covariance(in_one_block(influence), weights).diagonal()), diagnostics


def _scalar_if_single(values: Array) -> float | Array:
    return float(values[0]) if len(values) == 1 else values


class SelectionCorrectedRegressor(MetaEstimatorMixin, RegressorMixin, Estimator[CorrectedResult]):
    """Any regressor, corrected for an outcome that is seen only in a self-selected sample.

    Among selected rows ``y = f(x) + γ·λ + noise``, with λ the inverse Mills ratio. γ comes from
    cross-fitted residuals of y and λ on x; then the regressor learns f from ``y - γ·λ``. f may
    take any shape, so some selection feature must be left out of the outcome features.

    Parameters
    ----------
    estimator : regressor
    selection_features, outcome_features : column spec, optional
        Names, positions, a slice, a mask or a callable. None means all columns.
    selection_model : "probit" or classifier, default="probit"
        A classifier is cross-fitted.
    degree : int, default=1
        Powers of λ in the correction, up to 5. More than 1 allows for errors that are not
        normal; the level of f then rests on the rows that are almost surely selected.
    prediction : {"population", "selected", "unselected"}, default="population"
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
    estimator_ : regressor
        f, the population's mean outcome.
    mills_coef_, mills_coef_se_ : float, or ndarray if ``degree`` > 1
        γ. The standard error takes the selection model as known.
    support_ : ndarray of bool, of shape (n_samples,)
        False for a training row that is almost never selected.

    References
    ----------
    Robinson, P. M. (1988). Root-N-consistent semiparametric regression. Econometrica 56, 931-954.

    Das, M., Newey, W. K. and Vella, F. (2003). Nonparametric estimation of sample selection
    models. Review of Economic Studies 70, 33-58.
    """

    def __init__(
        self,
        estimator: Learner,
        *,
        selection_features: ColumnSpec = None,
        outcome_features: ColumnSpec = None,
        selection_model: str | Learner = "probit",
        degree: int = 1,
        prediction: str = "population",
        cv: CrossValidator = 5,
        n_jobs: int | None = None,
        random_state: Seed = None,
        weight_type: str = "sampling",
    ) -> None:
        self.estimator = estimator
        self.selection_features = selection_features
        self.outcome_features = outcome_features
        self.selection_model = selection_model
        self.degree = degree
        self.prediction = prediction
        self.cv = cv
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.weight_type = weight_type

    def fit(
        self,
        X: TableLike,
        y: TargetLike,
        sample_weight: WeightsLike = None,
        clusters: GroupsLike = None,
    ) -> Self:
        """Fit to all rows; ``y`` is missing where the row was not selected.

        ``sample_weight`` and ``clusters`` are as in :meth:`HeckmanRegressor.fit`.
        """
        return self.fit_problem(self.prepare(X, y, sample_weight, clusters))

    def prepare(
        self,
        X: TableLike,
        y: TargetLike | None,
        sample_weight: WeightsLike,
        clusters: GroupsLike = None,
    ) -> CorrectedProblem:
        refuse_frozen(self.estimator, "The estimator must learn the corrected outcome")
        check_choice("prediction", self.prediction, SIDES)
        check_count("degree", self.degree, 1, 5)
        frame = self.read_frame(X, reset=True)
        cross_fitting = CrossFitting(self.cv, self.random_state, self.n_jobs)
        selection, selection_columns = read_selection_input(
            self.selection_model, self.selection_features, frame, cross_fitting
        )
        outcome = read_outcome(y, frame.n_rows)
        columns = resolve_columns(self.outcome_features, frame, "outcome_features")
        if set(selection_columns) <= set(columns):
            raise ValueError(
                "There is no exclusion restriction: a flexible learner cannot tell the correction "
                f"from the outcome's own shape (n_features = {frame.n_columns}). Leave out of "
                "outcome_features a column of selection_features that affects selection only."
            )
        reader = LearnerInput.learn(frame, columns, self.estimator)
        return CorrectedProblem(
            selection=selection,
            learner=self.estimator,
            reader=reader,
            X=reader.read(frame, ~np.isnan(outcome)),
            y=outcome,
            degree=self.degree,
            cross_fitting=cross_fitting,
            weights=read_weights(self.weight_type, X, sample_weight, clusters),
        )

    def _set_attributes(self, result: CorrectedResult) -> None:
        self.estimator_, self.support_ = result.learner, result.is_supported
        self.mills_coef_ = _scalar_if_single(result.coef)
        self.mills_coef_se_ = _scalar_if_single(result.coef_se)

    def predict(self, X: TableLike, prediction: str | None = None) -> Array:
        """The mean outcome of the population, the selected or the unselected at each row.

        ``prediction`` overrides the constructor's choice.
        """
        frame, side = self.read_frame(X), read_side(self.prediction, prediction)
        mean = self.estimator_.predict(self.result_.reader.read(frame))
        return mean + self.result_.correction(frame, side) if side else mean

    def predict_selection_proba(self, X: TableLike) -> Array:
        """Each row's probability of being selected, of shape (n_samples,)."""
        frame = self.read_frame(X)
        return ndtr(self.result_.selection.probit_index(frame))

    def score(self, X: TableLike, y: TargetLike, sample_weight: WeightsLike = None) -> float:
        """R² of the *selected* prediction on the rows with an outcome."""
        frame, result = self.read_frame(X), self.result_

        def predict(rows: Array) -> Array:
            features = take_rows(result.reader.read(frame, rows), np.flatnonzero(rows))
            return result.correction(frame, 1)[rows] + result.learner.predict(features)

        return observed_r2(read_outcome(y, frame.n_rows), predict, sample_weight)
