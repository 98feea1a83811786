"""Heckman's model for a continuous outcome."""

import numpy as np
from sklearn.base import RegressorMixin

from .._diagnostics import quoted
from .._inputs.encoding import Encoding
from .._inputs.frame import Frame
from .._inputs.options import check_choice, check_number
from .._inputs.specs import resolve_columns
from .._inputs.targets import read_outcome
from .._numerics.arrays import Array
from .._numerics.hypothesis_tests import HypothesisTest
from .._typing import (
    ColumnSpec,
    GroupsLike,
    TableLike,
    TargetLike,
    WeightsLike,
)
from ._equations import Equations, observed_r2, read_side
from ._estimates import Estimate
from ._families.normal import NormalFamily
from ._families.student import StudentFamily
from ._mills_output import MillsOutputMixin
from ._prediction_interval import prediction_interval
from ._problem import FitOptions
from ._result import SelectionResult
from ._single_outcome import SingleOutcomeModel


class HeckmanRegressor(RegressorMixin, MillsOutputMixin, SingleOutcomeModel):
    """Linear regression for an outcome that is seen only in a self-selected sample.

    The model is ``y = x·β + e``, observed if ``z·γ + u > 0``, with e and u jointly normal:
    sd(e) = σ, sd(u) = 1 and correlation ρ. Among the selected, the mean of e is ρσ·λ, where
    λ = φ(z·γ) / Φ(z·γ) is the inverse Mills ratio. Mark an unobserved outcome as missing in ``y``.

    Parameters
    ----------
    selection_features, outcome_features : column spec, optional
        z and x: names, positions, a slice, a mask or a callable. None means all columns. Each
        equation gets an intercept. z should hold a column that x does not.
    instrument_features : column spec, optional
        All exogenous columns of the two-step's second step, those of x included. The other
        columns of x are endogenous, and the step is two-stage least squares.
    method : {"two-step", "ml"}, default="two-step"
        A probit and then least squares with the inverse Mills ratio, or maximum likelihood.
    errors : {"normal", "t"}, default="normal"
        With ``method="ml"``, "t" makes e and u jointly Student's t, with estimated degrees of
        freedom. σ is then a scale, and Φ the t's distribution function.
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
    rho : float, optional
        Hold ρ at this value. No excluded column is then needed.
    alpha : float, default=0.0
        A ridge on both equations' standardised columns. It takes alpha / 2 · Σ b² from the
        log-likelihood, with b a coefficient in units of its equation's error.
    handle_unknown : {"error", "ignore"}, default="error"
        "ignore" predicts a category that ``fit`` did not see as the column's first level.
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
    df_, df_se_ : float
        The errors' degrees of freedom; infinite if they are normal, or the t fit settled there.
    covariance_ : ndarray
        Of all parameters, in the order of ``parameter_names_``.
    n_selected_, n_unselected_ : int
    log_likelihood_ : float
        NaN for the two-step.
    local_maxima_ : list of (log_likelihood, rho)
        Highest first; empty for the two-step.
    support_ : ndarray of bool, of shape (n_samples,)
        False for a training row that is almost never selected.
    n_iter_ : int
    converged_ : bool

    References
    ----------
    Heckman, J. J. (1979). Sample selection bias as a specification error. Econometrica 47,
    153-161.

    Marchenko, Y. V. and Genton, M. G. (2012). A Heckman selection-t model. Journal of the American
    Statistical Association 107, 304-317.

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
        selection_features: ColumnSpec = None,
        outcome_features: ColumnSpec = None,
        instrument_features: ColumnSpec = None,
        method: str = "two-step",
        errors: str = "normal",
        prediction: str = "population",
        covariance: str = "classical",
        rho_search: bool | str = True,
        if_fully_observed: str = "raise",
        rho: float | None = None,
        alpha: float = 0.0,
        handle_unknown: str = "error",
        max_iter: int = 100,
        tol: float = 1e-7,
        weight_type: str = "sampling",
    ) -> None:
        self.selection_features = selection_features
        self.outcome_features = outcome_features
        self.instrument_features = instrument_features
        self.method = method
        self.errors = errors
        self.prediction = prediction
        self.covariance = covariance
        self.rho_search = rho_search
        self.if_fully_observed = if_fully_observed
        self.rho = rho
        self.alpha = alpha
        self.handle_unknown = handle_unknown
        self.max_iter = max_iter
        self.tol = tol
        self.weight_type = weight_type

    def _options(self) -> tuple[FitOptions, tuple[str, str]]:
        check_choice("errors", self.errors, ("normal", "t"))
        is_student = self.errors == "t"
        options = self._shared_options(
            StudentFamily() if is_student else NormalFamily(), self.method
        )
        if is_student and (options.is_two_step or self.if_fully_observed == "ols"):
            raise ValueError("errors='t' needs method='ml' and if_fully_observed='raise'.")
        is_plain = options.is_two_step and options.rho is None and not options.alpha
        if self.instrument_features is not None and (
            not is_plain or self.if_fully_observed == "ols"
        ):
            raise ValueError(
                "instrument_features needs method='two-step', with rho, alpha and "
                "if_fully_observed at their defaults."
            )
        title = f"Heckman selection model, {options.method_name}"
        return options, (title + ", Student-t errors" * is_student, "Least squares")

    def _instruments(self, frame: Frame, equations: Equations) -> Encoding | None:
        if self.instrument_features is None:
            return None
        columns = resolve_columns(self.instrument_features, frame, "instrument_features")
        endogenous = [j for j in equations.outcome.columns if j not in columns]
        if shared := [frame.names[j] for j in endogenous if j in equations.selection.columns]:
            raise ValueError(
                f"{quoted(shared)} is an outcome feature but not an instrument, so it counts as "
                "endogenous and would carry that into the Mills ratio. Leave it out of "
                "selection_features or, if it is exogenous, add it to instrument_features."
            )
        return Encoding.learn(frame, columns)

    def _plain_options(self) -> dict[str, object]:
        return {"errors": "normal", "instrument_features": None}

    def _read_outcome(self, y: TargetLike | None, weight: Array) -> tuple[Array, dict[str, str]]:
        return read_outcome(y, len(weight)), {}

    def _set_attributes(self, result: SelectionResult) -> None:
        super()._set_attributes(result)
        self.sigma_, self.sigma_se_ = result.errors["sigma"]
        self.mills_coef_, self.mills_coef_se_ = result.errors["inverse_mills"]
        self.df_, self.df_se_ = result.errors.estimates.get("df", Estimate(np.inf))

    @property
    def tail_test_(self) -> HypothesisTest:
        """Test of normal errors against Student's t."""
        return self.result_.estimates.tail_test or HypothesisTest.unavailable("it needs errors='t'")

    def _outcome_encoding(self) -> Encoding:
        return self.result_.equations.outcome

    def _mills(self, frame: Frame) -> Array:
        return self.result_.law.mills(self.result_.selection_index(frame))

    def predict(self, X: TableLike, prediction: str | None = None) -> Array:
        """The mean outcome of the population, the selected or the unselected at each row.

        ``prediction`` overrides the constructor's choice.
        """
        frame = self.read_frame(X)
        return self.result_.mean(frame, read_side(self.prediction, prediction))

    def fit_transform(
        self,
        X: TableLike,
        y: TargetLike | None = None,
        sample_weight: WeightsLike = None,
        clusters: GroupsLike = None,
    ) -> Array:
        """Fit, then transform the same rows."""
        return self.fit(X, y, sample_weight, clusters).transform(X)

    def predict_interval(
        self, X: TableLike, prediction: str | None = None, level: float = 0.95
    ) -> Array:
        """Bounds, (n_samples, 2), that hold a new outcome with probability ``level``.

        They allow for the estimates' uncertainty and, among the selected or the unselected, for
        the skew that selection gives the errors.
        """
        check_number("level", level, 1)
        frame, side = self.read_frame(X), read_side(self.prediction, prediction)
        return prediction_interval(self.result_, frame, side, level)

    def score(self, X: TableLike, y: TargetLike, sample_weight: WeightsLike = None) -> float:
        """R² of the *selected* prediction on the rows with an outcome.

        The population prediction would lose to plain least squares on those rows.
        """
        frame = self.read_frame(X)
        outcome = read_outcome(y, frame.n_rows)
        return observed_r2(outcome, lambda rows: self.result_.mean(frame, 1, rows), sample_weight)

    def predict_expected(self, X: TableLike, *, log_outcome: bool = False) -> Array:
        """The mean outcome with the unselected counted as 0, such as spending per head.

        It is Φ(z·γ) times the selected prediction. With ``log_outcome``, y is a natural log, and
        the result is in the original units: exp(x·β + σ² / 2) · Φ(z·γ + ρσ).
        """
        check_choice("log_outcome", log_outcome, (True, False))
        frame, result = self.read_frame(X), self.result_
        index = result.selection_index(frame)
        if not log_outcome:
            return result.law.probability(index) * result.mean(frame, 1)
        if self.df_ < np.inf:
            raise ValueError("With Student-t errors in the log, the outcome itself has no mean.")
        typical = np.exp(result.mean(frame, 0) + self.sigma_**2 / 2)
        return typical * result.law.probability(index + self.mills_coef_)
