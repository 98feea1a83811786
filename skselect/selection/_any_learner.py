"""The selection correction around any regressor."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.special import ndtr
from sklearn.base import MetaEstimatorMixin, RegressorMixin

from .._base import Diagnostic, Estimator, Resample
from .._inputs.frame import Frame, take_rows
from .._inputs.learner_input import LearnerInput
from .._inputs.options import check_choice, check_count, read_prediction
from .._inputs.specs import resolve_columns
from .._inputs.targets import read_outcome
from .._inputs.weights import read_weights
from .._models.folds import cross_fitting_folds
from .._models.learners import cross_predict, fit_on_rows
from .._numerics.arrays import Array
from .._numerics.normal import mills
from .._numerics.variance import covariance, in_one_block
from .._numerics.weights import Weights
from .._pipelines import refuse_frozen
from ..exceptions import EstimationError, IdentificationWarning
from ._checks import overlap_diagnostics, supported_rows
from ._equations import PREDICTIONS, is_fully_observed, observed_r2
from ._selection_score import ScoreInput


@dataclass(frozen=True)
class _Data:
    selection: ScoreInput
    X: Any
    y: Array
    weights: Weights


class SelectionCorrectedRegressor(MetaEstimatorMixin, RegressorMixin, Estimator):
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
    """

    def __init__(
        self,
        estimator: Any,
        *,
        selection_features: Any = None,
        outcome_features: Any = None,
        selection_model: Any = "probit",
        degree: int = 1,
        prediction: str = "population",
        cv: Any = 5,
        n_jobs: int | None = None,
        random_state: Any = None,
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

    def fit(self, X: Any, y: Any, sample_weight: Any = None, clusters: Any = None) -> Self:
        """Fit to all rows; ``y`` is missing where the row was not selected.

        ``sample_weight`` and ``clusters`` are as in :meth:`HeckmanRegressor.fit`.
        """
        return self._fit(self._prepare(X, y, sample_weight, clusters))

    def _prepare(self, X: Any, y: Any, sample_weight: Any, clusters: Any = None) -> _Data:
        refuse_frozen(self.estimator, "The estimator must learn the corrected outcome")
        check_choice("prediction", self.prediction, PREDICTIONS)
        check_count("degree", self.degree, 1, 5)
        frame = Frame.for_fit(self, X)
        selection = ScoreInput.read(self, frame)
        outcome = read_outcome(y, frame.n_rows)
        columns = resolve_columns(self.outcome_features, frame, "outcome_features")
        if set(selection.reader.columns) <= set(columns):
            raise ValueError(
                "There is no exclusion restriction: a flexible learner cannot tell the correction "
                f"from the outcome's own shape (n_features = {frame.n_columns}). Leave out of "
                "outcome_features a column of selection_features that affects selection only."
            )
        self._reader = LearnerInput.learn(frame, columns, self.estimator)
        features = self._reader.read(frame, ~np.isnan(outcome))
        weights = read_weights(self.weight_type, X, sample_weight, clusters)
        return _Data(selection, features, outcome, weights)

    def _estimate(self, data: _Data, resample: Resample | None = None) -> None:
        weights = data.weights if resample is None else resample.weights
        selected = ~np.isnan(data.y)
        is_fully_observed(selected, weights.values, False, "")
        self._score, index, self._diagnostics = data.selection.fit(self, selected, weights)
        self.support_ = supported_rows(ndtr(index), weights)
        self._diagnostics += overlap_diagnostics(self.support_, weights, "selected")
        powers = mills(index) ** np.arange(1, self.degree + 1)[:, None]

        rows = np.flatnonzero(selected & (weights.values > 0))
        folds = cross_fitting_folds(self.cv, rows, None, weights, self.random_state)
        targets = np.vstack([data.y, powers])
        predictions = cross_predict(self.estimator, data.X, targets, weights, folds, self.n_jobs)
        self._coef, se = self._partial_slope(
            targets[:, rows], predictions[:, rows], weights.take(rows)
        )
        self.mills_coef_ = float(self._coef[0]) if self.degree == 1 else self._coef
        self.mills_coef_se_ = float(se[0]) if self.degree == 1 else se
        corrected = data.y - self._coef @ powers
        self.estimator_ = fit_on_rows(self.estimator, data.X, corrected, weights, rows)

    def _partial_slope(
        self, targets: Array, predictions: Array, weights: Weights
    ) -> tuple[Array, Array]:
        """The slopes of y's residual on the residuals of λ's powers, and their standard errors."""
        residuals, weight = targets - predictions, weights.values
        residuals -= (residuals @ weight / weight.sum())[:, None]
        y, powers = residuals[0], residuals[1:]
        moments = (powers * weight) @ powers.T
        unexplained = moments[0, 0] / (
            weight @ (targets[1] - np.average(targets[1], weights=weight)) ** 2 + 1e-300
        )
        if np.ptp(targets[1]) < 1e-9 or unexplained < 1e-10 or np.linalg.cond(moments) > 1e14:
            raise EstimationError(
                "The inverse Mills ratio does not vary enough apart from the outcome features, so "
                "the correction is not identified. Use stronger excluded columns or a lower degree."
            )
        if unexplained < 0.05:
            message = (
                f"The outcome features explain {1 - unexplained:.1%} of the inverse Mills ratio, "
                "so the correction is poorly identified. The excluded columns are weak."
            )
            self._diagnostics.append(Diagnostic(message, IdentificationWarning))
        influence = np.linalg.solve(moments, powers)
        coef = influence @ (weight * y)
        influence *= y - coef @ powers
        return coef, np.sqrt(covariance(in_one_block(influence), weights).diagonal())

    def _statistic(self) -> Any:
        return self.mills_coef_

    def _correction(self, frame: Frame, kind: str) -> Array:
        index = self._score.index(frame)
        ratio = mills(index)
        # Errors average 0 over everyone, so the unselected offset the selected.
        factor = ratio if kind == "selected" else -mills(-index)
        return factor * np.polynomial.polynomial.polyval(ratio, self._coef)

    def predict(self, X: Any, prediction: str | None = None) -> Array:
        """The mean outcome of the population, the selected or the unselected at each row.

        ``prediction`` overrides the constructor's choice.
        """
        kind = read_prediction(self, prediction, PREDICTIONS)
        frame = Frame.for_predict(self, X)
        mean = self.estimator_.predict(self._reader.read(frame))
        return mean if kind == "population" else mean + self._correction(frame, kind)

    def predict_selection_proba(self, X: Any) -> Array:
        """Each row's probability of being selected, of shape (n_samples,)."""
        frame = Frame.for_predict(self, X)
        return ndtr(self._score.index(frame))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R² of the *selected* prediction on the rows with an outcome."""
        frame = Frame.for_predict(self, X)

        def prediction(rows: Array) -> Array:
            values = self._correction(frame, "selected")
            features = take_rows(self._reader.read(frame, rows), np.flatnonzero(rows))
            values[rows] += self.estimator_.predict(features)
            return values

        return observed_r2(read_outcome(y, frame.n_rows), prediction, sample_weight)
