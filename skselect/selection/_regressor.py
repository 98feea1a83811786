"""Heckman's model for a continuous outcome."""

from typing import Any

import numpy as np
from scipy.special import ndtri
from sklearn.base import RegressorMixin

from .._base import require_as_in_fit
from .._inputs.frame import Frame
from .._inputs.options import check_number
from .._inputs.targets import read_outcome
from .._inputs.weights import read_sample_weight
from .._numerics.arrays import Array, row_blocks
from .._numerics.normal import mills, mills_slope
from .._numerics.weights import Weights
from ..tables import Table
from ._base import SelectionData
from ._equations import observed_r2
from ._marginal_effects import marginal_effects
from ._mills_output import MillsOutputMixin
from ._selected_quantile import selected_quantile
from ._single_outcome import SingleOutcomeModel

_SIDE = {"population": 0, "selected": 1, "unselected": -1}


class HeckmanRegressor(RegressorMixin, MillsOutputMixin, SingleOutcomeModel):
    """Linear regression for an outcome that is seen only in a self-selected sample.

    The model is ``y = x·β + e``, observed if ``z·γ + u > 0``, with e and u jointly normal:
    sd(e) = σ, sd(u) = 1 and correlation ρ. Mark an unobserved outcome as missing in ``y``.

    Parameters
    ----------
    selection_features, outcome_features : column spec, optional
        z and x: names, positions, a slice, a mask or a callable. None means all columns. Each
        equation gets an intercept. z should hold a column that x does not.
    method : {"two-step", "ml"}, default="two-step"
        A probit and then least squares with the inverse Mills ratio, or maximum likelihood.
    prediction : {"population", "selected", "unselected"}, default="population"
        Whose mean outcome :meth:`predict` gives.
    covariance : {"classical", "robust", "sandwich"}, default="classical"
        Sampling weights and clusters make "classical" robust. With clusters, "robust" corrects
        for their leverage; "sandwich" does not, as in Stata and R.
    rho_search : bool or "highest", default=True
        Look across ρ for the likelihood's maxima. True takes the highest that the two-step
        estimate does not reject, and "highest" the highest of all. False stops at the one that R
        and Stata reach. The two-step estimate is unique, so it never needs a search.
    if_fully_observed : {"raise", "ols"}, default="raise"
        What to do if no outcome is missing.
    max_iter : int, default=100
    tol : float, default=1e-7
        Newton's method stops after a step that moves the average row's index by less than this.
    weight_type : {"sampling", "frequency"}, default="sampling"
        Whether ``sample_weight`` holds survey weights, whose scale has no meaning, or counts of
        repeated rows.

    Attributes
    ----------
    coef_, coef_se_ : ndarray
        β and its standard errors, in the order of ``outcome_feature_names_``. An aliased column
        has coefficient 0 and standard error NaN.
    intercept_, intercept_se_ : float
    selection_coef_, selection_coef_se_ : ndarray
        γ, in the order of ``selection_feature_names_``.
    selection_intercept_, selection_intercept_se_ : float
    mills_coef_, mills_coef_se_ : float
        ρσ, the coefficient on the inverse Mills ratio.
    sigma_, sigma_se_, rho_, rho_se_ : float
        The two standard errors are NaN for the two-step.
    covariance_ : ndarray
        Of all parameters, in the order of ``parameter_names_``.
    log_likelihood_ : float
        NaN for the two-step.
    local_maxima_ : list of (log_likelihood, rho)
        Highest first; empty for the two-step.
    support_ : ndarray of bool, of shape (n_samples,)
        False for a training row that is almost never selected.
    n_iter_ : int
    converged_ : bool

    Examples
    --------
    >>> from skselect import HeckmanRegressor
    >>> from skselect.datasets import make_selection
    >>> data = make_selection(20_000, rho=0.6, random_state=0)
    >>> model = HeckmanRegressor(outcome_features=data.outcome_features).fit(data.X, data.y)
    >>> round(model.rho_, 1)
    0.6
    """

    def __init__(
        self,
        *,
        selection_features: Any = None,
        outcome_features: Any = None,
        method: str = "two-step",
        prediction: str = "population",
        covariance: str = "classical",
        rho_search: bool | str = True,
        if_fully_observed: str = "raise",
        max_iter: int = 100,
        tol: float = 1e-7,
        weight_type: str = "sampling",
    ) -> None:
        self.selection_features = selection_features
        self.outcome_features = outcome_features
        self.method = method
        self.prediction = prediction
        self.covariance = covariance
        self.rho_search = rho_search
        self.if_fully_observed = if_fully_observed
        self.max_iter = max_iter
        self.tol = tol
        self.weight_type = weight_type

    def _read_outcome(self, y: Any, weight: Array) -> Array:
        return read_outcome(y, len(weight))

    def _describe(self, data: SelectionData, weights: Weights) -> tuple[str, dict[str, Any]]:
        self._is_dummy = data.is_dummy
        method = "two-step" if self._is_two_step else "maximum likelihood"
        title = (
            f"Heckman selection model, {method}" if self._report.is_corrected else "Least squares"
        )
        return title, self._counts(data, weights)

    def _publish(self, data: SelectionData, weights: Weights) -> None:
        super()._publish(data, weights)
        error = self._report.fit.errors[0]
        self.sigma_, self.sigma_se_ = error.sigma, error.sigma_se
        self.mills_coef_, self.mills_coef_se_ = error.mills, error.mills_se

    def _outcome_encoding(self) -> Any:
        return self._equations.outcome

    def _mills(self, frame: Frame) -> Array:
        return mills(self._selection_index(frame))

    def _mean(self, frame: Frame, side: int, rows: Array | None = None) -> Array:
        mean = self._outcome_index(frame, rows)
        if side and self.mills_coef_:
            mean += side * self.mills_coef_ * mills(side * self._selection_index(frame, rows))
        return mean

    def predict(self, X: Any, prediction: str | None = None) -> Array:
        """The mean outcome of the population, the selected or the unselected at each row.

        ``prediction`` overrides the constructor's choice.
        """
        return self._mean(Frame.for_predict(self, X), _SIDE[self._kind(prediction)])

    def fit_transform(
        self, X: Any, y: Any = None, sample_weight: Any = None, clusters: Any = None
    ) -> Array:
        """Fit, then transform the same rows."""
        return self.fit(X, y, sample_weight, clusters).transform(X)

    def predict_interval(self, X: Any, prediction: str | None = None, level: float = 0.95) -> Array:
        """Bounds, (n_samples, 2), that hold a new outcome with probability ``level``.

        They allow for the estimates' uncertainty and, among the selected or the unselected, for
        the skew that selection gives the errors.
        """
        check_number("level", level, 1)
        frame, side = Frame.for_predict(self, X), _SIDE[self._kind(prediction)]
        side *= self.mills_coef_ != 0
        mean, tail = self._mean(frame, side), (1 - level) / 2
        ratio = slope = np.zeros(frame.n_rows)
        offsets = np.array([[1.0], [-1.0]]) * ndtri(tail)
        if side:
            margin, rho = side * self._selection_index(frame), side * self.rho_
            ratio = mills(margin)
            slope = mills_slope(margin, ratio)
            bounds = [selected_quantile(margin, rho, tail), -selected_quantile(margin, -rho, tail)]
            offsets = np.array(bounds) - rho * ratio
        spread = 1 - self.rho_**2 * slope
        uncertainty = self._mean_variance(frame, side, side * ratio, slope)
        return (mean + offsets * np.sqrt(self.sigma_**2 + uncertainty / spread)).T

    def _mean_variance(self, frame: Frame, side: int, ratio: Array, slope: Array) -> Array:
        """The delta method, row by row."""
        report, place = self._report, self._report.place(0)
        outcome = self._equations.outcome.read(frame)
        selection = self._equations.selection.read(frame) if side else None
        variance = np.empty(frame.n_rows)
        for rows in row_blocks(frame.n_rows, 2048):
            gradient = np.outer(report.mills_gradient(0), ratio[rows])
            gradient[place.start] = 1.0
            outcome.read(rows, gradient[place][1:])
            if selection is not None:
                gradient[0] = 1.0
                selection.read(rows, gradient[1 : place.start])
                gradient[: place.start] *= -self.mills_coef_ * slope[rows]
            variance[rows] = np.einsum("in,in->n", report.fit.covariance @ gradient, gradient)
        return np.abs(variance)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R² of the *selected* prediction on the rows with an outcome.

        The population prediction would lose to plain least squares on those rows.
        """
        frame = Frame.for_predict(self, X)
        outcome = read_outcome(y, frame.n_rows)
        return observed_r2(outcome, lambda rows: self._mean(frame, 1, rows), sample_weight)

    def marginal_effects(self, X: Any, sample_weight: Any = None) -> Table:
        """Average effects over the rows of X, with delta-method standard errors.

        They are given on the population outcome, the selected outcome and the probability of
        selection. A dummy goes from 0 to 1, and a category from its first level. Each column
        moves alone: the effect of a column does not include that of its square.
        """
        frame = Frame.for_predict(self, X)
        require_as_in_fit(self, sample_weight=sample_weight)
        weight = read_sample_weight(sample_weight, frame.n_rows)
        return marginal_effects(self._report, self._equations, self._is_dummy, frame, weight)
