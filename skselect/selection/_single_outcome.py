"""What the models with one outcome, seen only when selected, have in common."""

from typing import Any, Self

import numpy as np

from .._base import count_text
from .._inputs.frame import Frame
from .._inputs.options import check_choice, read_prediction
from .._inputs.weights import read_weights
from .._numerics.arrays import Array
from .._numerics.weights import Weights
from ._base import SelectionData, SelectionModel
from ._design import Equation
from ._equations import PREDICTIONS, Equations, is_fully_observed


class SingleOutcomeModel(SelectionModel):
    prediction: str
    if_fully_observed: str

    def fit(self, X: Any, y: Any, sample_weight: Any = None, clusters: Any = None) -> Self:
        """Fit to all rows, selected or not.

        Parameters
        ----------
        X : array-like or DataFrame of shape (n_samples, n_features)
            A column of the outcome equation alone may be missing on unselected rows.
        y : array-like of shape (n_samples,)
            Missing where the row was not selected.
        sample_weight : array-like of shape (n_samples,), optional
            Read by ``weight_type``. Sampling weights make the covariance a sandwich.
        clusters : array-like of shape (n_samples,) or column of X, optional
            Labels of groups whose errors may be correlated. They make the covariance clustered.

        Returns
        -------
        self
        """
        return self._fit(self._prepare(X, y, sample_weight, clusters))

    def _read_outcome(self, y: Any, weight: Array) -> Array:
        """float64, NaN where not observed."""
        raise NotImplementedError

    def _prepare(self, X: Any, y: Any, sample_weight: Any, clusters: Any = None) -> SelectionData:
        self._check_options()
        check_choice("prediction", self.prediction, PREDICTIONS)
        check_choice("if_fully_observed", self.if_fully_observed, ("raise", "ols"))
        frame = Frame.for_fit(self, X)
        self._equations = equations = Equations.learn(self, frame)
        selection = equations.selection.read_complete(frame)
        weights = read_weights(self.weight_type, X, sample_weight, clusters)
        outcome = self._read_outcome(y, weights.values)
        selected = ~np.isnan(outcome)
        both = equations.outcome + equations.selection
        is_checked = len(both.columns) == len(equations.selection.columns)
        features = both.read(frame) if is_checked else both.read_complete(frame, selected)
        positions = equations.selection.positions_in(both)
        equation = Equation(features, len(equations.outcome.names), positions, selected, outcome)
        return SelectionData(
            selection,
            selected,
            {"outcome": equation},
            equations.outcome.read(frame),
            weights,
        )

    def _check_sample(self, selected: Array, weight: Array) -> bool:
        way_out = "To fit without a correction instead, set if_fully_observed='ols'. "
        return is_fully_observed(selected, weight, self.if_fully_observed == "ols", way_out)

    def _counts(self, data: SelectionData, weights: Weights) -> dict[str, Any]:
        return {
            "selected": count_text(weights, data.selected),
            "unselected": count_text(weights, ~data.selected),
        }

    def _publish(self, data: SelectionData, weights: Weights) -> None:
        report = self._report
        place, error = report.place(0), report.fit.errors[0]
        coef, se = report.fit.params[place], report.standard_errors[place]
        self.intercept_, self.coef_ = float(coef[0]), coef[1:]
        self.intercept_se_, self.coef_se_ = float(se[0]), se[1:]
        self.rho_, self.rho_se_ = error.rho, error.rho_se or np.nan

    def _statistic(self) -> Array:
        report = self._report
        return np.where((report.kept & ~report.diverging)[report.place(0)][1:], self.coef_, np.nan)

    def _kind(self, prediction: str | None) -> str:
        return read_prediction(self, prediction, PREDICTIONS)

    def _outcome_index(self, frame: Frame, rows: Array | None = None) -> Array:
        return self._equations.outcome.index(frame, self.coef_, self.intercept_, rows)
