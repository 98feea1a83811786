"""The Roy model: two potential outcomes and a choice between them."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtri
from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils.validation import check_is_fitted

from .._inputs.encoding import Encoding
from .._inputs.frame import Frame
from .._inputs.groups import Treatment
from .._inputs.options import check_choice, read_prediction
from .._inputs.outcome_leak import refuse_outcome_columns
from .._inputs.specs import resolve_column, resolve_features
from .._inputs.targets import read_outcome
from .._inputs.weights import read_sample_weight, read_weights
from .._numerics.arrays import Array
from .._numerics.features import Features
from .._numerics.normal import mills
from .._typing import (
    ColumnSpec,
    GroupsLike,
    TableLike,
    TargetLike,
    WeightsLike,
)
from ..tables import Table, inference_columns
from ._averages import Averages, SwitchingAverages
from ._base import SelectionModel
from ._equation_design import Equation
from ._equations import Equations
from ._families.normal import NormalFamily
from ._result import SelectionResult
from ._summary import summary_table
from ._treatment_effects import SwitchingProblem, SwitchingResult

_STATES = ("untreated", "treated")


class SwitchingRegressor(RegressorMixin, SelectionModel):
    """Treatment effects when people choose the treatment on what we cannot see.

    A row is treated if ``z·γ + u > 0``, and shows ``y1 = x·β1 + e1`` if so and
    ``y0 = x·β0 + e0`` if not. The errors are jointly normal.

    Parameters
    ----------
    treatment : str or int
        The column of X with two values. With numbers or booleans the larger is treated.
    treated_label : object, optional
        The treated value; needed if the column holds text.
    selection_features, outcome_features : column spec, optional
        z and x. None means all columns but the treatment. z should hold a column that x does not.
    treated_outcome_features : column spec, optional
        The treated state's x, if it differs. ``outcome_features`` is then the untreated state's.
    regimes : {"separate", "common"}, default="separate"
        "common" gives both states the same slopes and errors, and a constant effect.
    method : {"two-step", "ml"}, default="two-step"
    prediction : {"untreated", "treated"}, default="untreated"
        The potential outcome that :meth:`predict` gives.
    covariance : {"classical", "robust", "sandwich"}, default="classical"
    rho_search : bool or "highest", default=True
    rho : float, optional
        Hold ρ at this value; for common regimes only.
    alpha : float, default=0.0
        A ridge on all equations' standardised columns, but not on the treatment.
    handle_unknown : {"error", "ignore"}, default="error"
    max_iter : int, default=100
    tol : float, default=1e-7
    weight_type : {"sampling", "frequency"}, default="sampling"
        Whether ``sample_weight`` holds survey weights, whose scale has no meaning, or counts of
        repeated rows.

    Attributes
    ----------
    ate_, att_, atc_ : float
        The average effect on everyone, on the treated and on the untreated.
    ate_se_, att_se_, atc_se_ : float
        They allow for the sampling of the covariates too.
    effect_, effect_se_ : float
        The effect on the treated, under the name that the matchers use.
    coef_, coef_se_ : ndarray of shape (2, n_outcome_features)
        The untreated state's row, then the treated state's. A feature that a state lacks has
        coefficient 0 and standard error NaN.
    intercept_, intercept_se_, mills_coef_, mills_coef_se_ : ndarray of shape (2,)
    sigma_, sigma_se_, rho_, rho_se_ : ndarray of shape (2,)
        The other attributes are those of :class:`HeckmanRegressor`.

    References
    ----------
    Lee, L.-F. (1978). Unionism and wage rates: a simultaneous equations model with qualitative
    and limited dependent variables. International Economic Review 19, 415-433.

    Heckman, J. J., Tobias, J. L. and Vytlacil, E. (2001). Four parameters of interest in the
    evaluation of social programs. Southern Economic Journal 68, 210-223.
    """

    result_: SwitchingResult

    def __init__(
        self,
        treatment: str | int,
        *,
        treated_label: object = None,
        selection_features: ColumnSpec = None,
        outcome_features: ColumnSpec = None,
        treated_outcome_features: ColumnSpec = None,
        regimes: str = "separate",
        method: str = "two-step",
        prediction: str = "untreated",
        covariance: str = "classical",
        rho_search: bool | str = True,
        rho: float | None = None,
        alpha: float = 0.0,
        handle_unknown: str = "error",
        max_iter: int = 100,
        tol: float = 1e-7,
        weight_type: str = "sampling",
    ) -> None:
        self.treatment = treatment
        self.treated_label = treated_label
        self.selection_features = selection_features
        self.outcome_features = outcome_features
        self.treated_outcome_features = treated_outcome_features
        self.regimes = regimes
        self.method = method
        self.prediction = prediction
        self.covariance = covariance
        self.rho_search = rho_search
        self.rho = rho
        self.alpha = alpha
        self.handle_unknown = handle_unknown
        self.max_iter = max_iter
        self.tol = tol
        self.weight_type = weight_type

    def prepare(
        self,
        X: TableLike,
        y: TargetLike | None,
        sample_weight: WeightsLike,
        clusters: GroupsLike = None,
    ) -> SwitchingProblem:
        options = self._shared_options(NormalFamily(), self.method)
        check_choice("regimes", self.regimes, ("separate", "common"))
        check_choice("prediction", self.prediction, _STATES)
        if self.rho is not None and self.regimes == "separate":
            raise ValueError("rho can be held only with regimes='common': separate ones have two.")
        frame = self.read_frame(X, reset=True)
        outcome = read_outcome(y, frame.n_rows, complete=True)
        weights = read_weights(self.weight_type, X, sample_weight, clusters)
        column = resolve_column(self.treatment, frame, "treatment")
        equations = Equations.learn(
            frame, self.selection_features, self.outcome_features, self.handle_unknown, column
        )
        states = equations.outcome, self._treated_encoding(frame, equations.outcome, column)
        equations = Equations.of(frame, equations.selection, states[0] + states[1])
        equations.both.read_complete(frame)
        treatment = Treatment.learn(frame, column, self.treated_label, weights.values)
        treated, selection = treatment.read(frame, weights.values), equations.selection.read(frame)
        refuse_outcome_columns(selection, outcome[None], "selection_features")

        def equation(encoding: Encoding, rows: Array, dummy: Features) -> Equation:
            whole, shift = encoding + equations.selection, len(dummy)
            positions = equations.selection.positions_in(whole) + shift
            return Equation(
                dummy + whole.read(frame),
                len(encoding.names) + shift,
                positions,
                rows,
                outcome,
                shift,
            )

        if self.regimes == "separate":
            nothing = Features((), (), frame.n_rows)
            parts = zip(_STATES, states, (~treated, treated), strict=True)
            own = {state: equation(encoding, rows, nothing) for state, encoding, rows in parts}
        else:
            dummy = Features.single(treated, treatment.name)
            own = {"outcome": equation(equations.outcome, np.ones_like(treated), dummy)}
        title = f"Switching regression, {self.regimes} regimes, {options.method_name}"
        return SwitchingProblem(
            options=options,
            equations=equations,
            selection=selection,
            selected=treated,
            outcome_equations=own,
            titles=(title, title),
            facts={},
            treatment=treatment,
            covariates=equations.outcome.read(frame),
            state_positions=tuple(own.positions_in(equations.outcome) for own in states),
            weights=weights,
        )

    def _treated_encoding(self, frame: Frame, untreated: Encoding, treatment: int) -> Encoding:
        if self.treated_outcome_features is None:
            return untreated
        if self.regimes == "common":
            raise ValueError("treated_outcome_features needs regimes='separate'.")
        columns = resolve_features(
            self.treated_outcome_features, frame, "treated_outcome_features", treatment
        )
        return Encoding.learn(frame, columns, untreated.ignores_unknown)

    def _set_attributes(self, result: SelectionResult) -> None:
        super()._set_attributes(result)
        assert isinstance(result, SwitchingResult)
        states = result.states
        se = np.sqrt(np.abs(result.delta_variance(states.coef_gradient)))
        self.intercept_, self.coef_ = states.coef[:, 0], states.coef[:, 1:]
        self.intercept_se_, self.coef_se_ = se[:, 0], np.where(se[:, 1:] > 0, se[:, 1:], np.nan)

        def by_state(name: str) -> Array:
            return np.array([errors[name] for errors in states.errors]).T

        self.mills_coef_, self.mills_coef_se_ = by_state("inverse_mills")
        self.sigma_, self.sigma_se_ = by_state("sigma")
        self.rho_, self.rho_se_ = by_state("rho")
        self.ate_, self.ate_se_ = result.estimate("ATE")
        self.att_, self.att_se_ = result.estimate("ATT")
        self.atc_, self.atc_se_ = result.estimate("ATC")
        self.n_treated_, self.n_untreated_ = result.report.counts
        self.effect_, self.effect_se_ = self.att_, self.att_se_

    def predict(self, X: TableLike, prediction: str | None = None) -> Array:
        """The population's mean "untreated" or "treated" outcome at each row's covariates."""
        frame, kind = self.read_frame(X), read_prediction(self.prediction, prediction, _STATES)
        return self.result_.potential_outcome(frame, _STATES.index(kind))

    def predict_potential_outcomes(self, X: TableLike) -> Array:
        """The untreated and the treated mean outcome, of shape (n_samples, 2)."""
        frame = self.read_frame(X)
        return np.column_stack([self.result_.potential_outcome(frame, state) for state in (0, 1)])

    def predict_effect(self, X: TableLike) -> Array:
        """The average effect at each row's covariates."""
        return np.diff(self.predict_potential_outcomes(X))[:, 0]

    def marginal_treatment_effect(self, resistance: ArrayLike | None = None) -> Table:
        """The effect at average covariates for those on the margin of being treated.

        It is ATE - (ρ₁σ₁ - ρ₀σ₀) · Φ⁻¹(resistance).

        Parameters
        ----------
        resistance : array-like in (0, 1), optional
            Quantiles of the unobserved reluctance to be treated: a person is treated if the
            probability of treatment exceeds theirs. The default is 0.05, 0.10, ..., 0.95.
        """
        check_is_fitted(self)
        levels = (
            np.arange(1, 20) / 20 if resistance is None else np.array(resistance, float, ndmin=1)
        )
        if levels.ndim != 1 or not ((levels > 0) & (levels < 1)).all():
            raise ValueError("resistance must hold numbers strictly between 0 and 1.")
        result, u = self.result_, -ndtri(levels)
        average, states = result.effects["ATE"], result.states
        variance = result.delta_variance(average.gradient + np.outer(u, states.sorting_gradient))
        se = np.sqrt(np.abs(variance) + average.sampling_variance)
        columns = inference_columns(average.value + u * states.sorting, se, result.df)
        index = [(level,) for level in levels.tolist()]
        return Table("Marginal treatment effect", ("resistance",), index, columns)

    def score(self, X: TableLike, y: TargetLike, sample_weight: WeightsLike = None) -> float:
        """R² of each row's mean outcome given its covariates and its own treatment."""
        frame, result = self.read_frame(X), self.result_
        weight = read_sample_weight(sample_weight, frame.n_rows)
        state = result.treatment.read(frame, weight).astype(np.intp)
        sign = 2 * state - 1
        mean = np.choose(state, [result.potential_outcome(frame, own) for own in (0, 1)])
        mean += self.mills_coef_[state] * sign * mills(sign * result.selection_index(frame))
        outcome = read_outcome(y, frame.n_rows, complete=True)
        return float(r2_score(outcome, mean, sample_weight=weight))

    def _averages(self) -> Averages:
        return SwitchingAverages(self.result_)

    def summary(self) -> Table:
        """The average effects, then coefficients, tests and diagnostics."""
        check_is_fitted(self)
        result = self.result_
        return summary_table(result, {name: result.estimate(name) for name in result.effects})
