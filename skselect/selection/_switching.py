"""The Roy model: two potential outcomes and a choice between them."""

from typing import Any, Self

import numpy as np
from scipy.special import ndtr, ndtri
from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils.validation import check_is_fitted

from .._base import count_text
from .._inputs.frame import Frame
from .._inputs.groups import FOLD_HINT, Treatment
from .._inputs.options import check_choice, read_prediction
from .._inputs.outcome_leak import refuse_outcome_columns
from .._inputs.specs import resolve_column
from .._inputs.targets import read_outcome
from .._inputs.weights import read_sample_weight, read_weights
from .._numerics.arrays import Array
from .._numerics.features import Features
from .._numerics.normal import density, mills
from .._numerics.variance import variances
from .._numerics.weights import Weights
from ..exceptions import EstimationError
from ..tables import Table, inference_columns
from ._base import SelectionData, SelectionModel
from ._checks import supported_rows
from ._design import Equation
from ._equations import Equations
from ._summary import summary_table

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
    regimes : {"separate", "common"}, default="separate"
        "common" gives both states the same slopes and errors, and a constant effect.
    method : {"two-step", "ml"}, default="two-step"
    prediction : {"untreated", "treated"}, default="untreated"
        The potential outcome that :meth:`predict` gives.
    covariance : {"classical", "robust", "sandwich"}, default="classical"
    rho_search : bool or "highest", default=True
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
        The untreated state's row, then the treated state's.
    intercept_, intercept_se_, mills_coef_, mills_coef_se_ : ndarray of shape (2,)
    sigma_, sigma_se_, rho_, rho_se_ : ndarray of shape (2,)
        The other attributes are those of :class:`HeckmanRegressor`.
    """

    _rare_state = "seen in one of the two states"
    att_: float
    att_se_: float

    def __init__(
        self,
        treatment: Any,
        *,
        treated_label: Any = None,
        selection_features: Any = None,
        outcome_features: Any = None,
        regimes: str = "separate",
        method: str = "two-step",
        prediction: str = "untreated",
        covariance: str = "classical",
        rho_search: bool | str = True,
        max_iter: int = 100,
        tol: float = 1e-7,
        weight_type: str = "sampling",
    ) -> None:
        self.treatment = treatment
        self.treated_label = treated_label
        self.selection_features = selection_features
        self.outcome_features = outcome_features
        self.regimes = regimes
        self.method = method
        self.prediction = prediction
        self.covariance = covariance
        self.rho_search = rho_search
        self.max_iter = max_iter
        self.tol = tol
        self.weight_type = weight_type

    def fit(self, X: Any, y: Any, sample_weight: Any = None, clusters: Any = None) -> Self:
        """Fit to X, which holds the treatment, and a complete ``y``.

        ``sample_weight`` and ``clusters`` are as in :meth:`HeckmanRegressor.fit`.
        """
        return self._fit(self._prepare(X, y, sample_weight, clusters))

    def _prepare(self, X: Any, y: Any, sample_weight: Any, clusters: Any = None) -> SelectionData:
        self._check_options()
        check_choice("regimes", self.regimes, ("separate", "common"))
        check_choice("prediction", self.prediction, _STATES)
        frame = Frame.for_fit(self, X)
        outcome = read_outcome(y, frame.n_rows, complete=True)
        weights = read_weights(self.weight_type, X, sample_weight, clusters)
        weight = weights.values
        column = resolve_column(self.treatment, frame, "treatment")
        self._equations = equations = Equations.learn(self, frame, column)
        both = equations.outcome + equations.selection
        features, positions = both.read_complete(frame), equations.selection.positions_in(both)
        self._treatment = Treatment.learn(frame, column, self.treated_label, weight)
        treated, own = self._treatment.read(frame, weight), equations.outcome.read(frame)
        if self.regimes == "separate":
            arms = {
                state: Equation(features, len(own), positions, rows, outcome)
                for state, rows in zip(_STATES, (~treated, treated), strict=True)
            }
        else:
            dummy = Features.single(treated, self._treatment.name)
            own, everyone = dummy + own, np.ones(frame.n_rows, dtype=bool)
            arms = {
                "outcome": Equation(dummy + features, len(own), positions + 1, everyone, outcome)
            }
        selection = equations.selection.read(frame)
        refuse_outcome_columns(selection, outcome[None], "selection_features")
        return SelectionData(selection, treated, arms, own, weights)

    def _check_sample(self, selected: Array, weight: Array) -> bool:
        if not (weight @ selected and weight @ ~selected):
            raise EstimationError(f"One treatment group is empty. {FOLD_HINT}")
        return False

    def _supported(self, probability: Array, weights: Weights) -> Array:
        return supported_rows(probability, weights) & supported_rows(1 - probability, weights)

    def _describe(self, data: SelectionData, weights: Weights) -> tuple[str, dict[str, Any]]:
        method = "two-step" if self._is_two_step else "maximum likelihood"
        return f"Switching regression, {self.regimes} regimes, {method}", {
            "treatment": f"{self._treatment.name} = {self._treatment.values[1]}",
            "treated": count_text(weights, data.selected),
            "untreated": count_text(weights, ~data.selected),
        }

    def _publish(self, data: SelectionData, weights: Weights) -> None:
        report, k = self._report, len(self._equations.outcome.names)
        params, identity = report.fit.params, np.eye(len(report.fit.params))
        arms = [0, len(report.equations) - 1]
        # Each state's intercept and slopes as linear functions of the parameters.
        states = np.array([identity[report.place(arm)] for arm in arms])
        if self.regimes == "common":
            states[1, 0] += states[1, 1]
            states = np.delete(states, 1, axis=1)
        coef, se = states @ params, self._standard_errors(states)
        self.intercept_, self.coef_ = coef[:, 0], coef[:, 1:]
        self.intercept_se_, self.coef_se_ = se[:, 0], np.where(se[:, 1:] > 0, se[:, 1:], np.nan)
        self.outcome_feature_names_ = np.array(
            data.outcome.names[len(data.outcome) - k :], dtype=object
        )
        errors = [report.fit.errors[arm] for arm in arms]
        self.mills_coef_, self.mills_coef_se_ = np.array([[e.mills, e.mills_se] for e in errors]).T
        self.sigma_, self.sigma_se_ = np.array([[e.sigma, e.sigma_se] for e in errors]).T
        self.rho_, self.rho_se_ = np.array([[e.rho, e.rho_se] for e in errors]).T
        self._gain_gradient = states[1] - states[0]
        self._sorting_gradient = report.mills_gradient(arms[1]) - report.mills_gradient(arms[0])
        self._check_identified()
        self._average_effects(data, weights)

    def _check_identified(self) -> None:
        """A column that varies in one state only leaves the other's outcome unknown there."""
        report = self._report
        kept = [report.kept[report.place(arm)][1:] for arm in range(len(report.equations))]
        lopsided = np.array(report.outcome_names, dtype=object)[kept[0] != kept[-1]]
        if lopsided.size:
            raise EstimationError(
                f"Column {lopsided[0]!r} varies in one treatment group only, so the other group's "
                "outcome at its values, and the effects, are not identified. Leave it out of "
                "outcome_features, merge rare categories, or use regimes='common'."
            )

    def _standard_errors(self, gradients: Array) -> Array:
        return np.sqrt(np.abs(((gradients @ self._report.fit.covariance) * gradients).sum(axis=-1)))

    def _average_effects(self, data: SelectionData, weights: Weights) -> None:
        """Rows count by their probability of being in the group, so each average depends on the
        covariates alone and its sampling error is independent of the estimates'."""
        k, n_dummies = len(data.selection) + 1, len(data.outcome) - self.coef_.shape[1]
        index = data.selection.dot(self.selection_coef_, self.selection_intercept_)
        slopes = np.append(np.zeros(n_dummies), self.coef_[1] - self.coef_[0])
        gain = data.outcome.dot(slopes, self.intercept_[1] - self.intercept_[0])
        sorting, weight = self.mills_coef_[1] - self.mills_coef_[0], weights.values
        probability, bell = ndtr(index), density(index)
        for name, share, side in (
            ("ate", 1.0, 0),
            ("att", probability, 1),
            ("atc", 1 - probability, -1),
        ):
            mass = weight * share
            total, height = mass.sum(), side * bell
            effect = (mass @ gain + sorting * (weight @ height)) / total
            means = np.append(1.0, data.outcome.weighted_sums(mass)[n_dummies:] / total)
            gradient = (
                means @ self._gain_gradient + weight @ height / total * self._sorting_gradient
            )
            if side:
                shift = weight * height * (gain - effect - sorting * index) / total
                gradient[:k] += np.append(shift.sum(), data.selection.weighted_sums(shift))
            deviation = (share * (gain - effect) + sorting * height) / total
            sampling = variances(deviation[None], weights)[0]
            setattr(self, f"{name}_", float(effect))
            setattr(
                self, f"{name}_se_", float(np.sqrt(self._standard_errors(gradient) ** 2 + sampling))
            )
            if name == "ate":
                self._mean_gain = effect, gradient, sampling
        self.effect_, self.effect_se_ = self.att_, self.att_se_

    def _statistic(self) -> float:
        return self.effect_

    def _potential_outcome(self, frame: Frame, state: int) -> Array:
        return self._equations.outcome.index(frame, self.coef_[state], self.intercept_[state])

    def predict(self, X: Any, prediction: str | None = None) -> Array:
        """The population's mean "untreated" or "treated" outcome at each row's covariates."""
        kind = read_prediction(self, prediction, _STATES)
        return self._potential_outcome(Frame.for_predict(self, X), _STATES.index(kind))

    def predict_potential_outcomes(self, X: Any) -> Array:
        """The untreated and the treated mean outcome, of shape (n_samples, 2)."""
        frame = Frame.for_predict(self, X)
        return np.column_stack([self._potential_outcome(frame, state) for state in (0, 1)])

    def predict_effect(self, X: Any) -> Array:
        """The average effect at each row's covariates."""
        return np.diff(self.predict_potential_outcomes(X))[:, 0]

    def marginal_treatment_effect(self, resistance: Any = None) -> Table:
        """The effect at average covariates for those on the margin of being treated.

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
        effect, gradient, sampling = self._mean_gain
        u = -ndtri(levels)
        se = self._standard_errors(gradient + np.outer(u, self._sorting_gradient))
        estimate = effect + u * (self.mills_coef_[1] - self.mills_coef_[0])
        index = [(level,) for level in levels.tolist()]
        columns = inference_columns(estimate, np.sqrt(se**2 + sampling), self._report.df)
        return Table("Marginal treatment effect", ("resistance",), index, columns)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R² of each row's mean outcome given its covariates and its own treatment."""
        frame = Frame.for_predict(self, X)
        weight = read_sample_weight(sample_weight, frame.n_rows)
        state = self._treatment.read(frame, weight).astype(np.intp)
        sign = 2 * state - 1
        mean = np.choose(state, [self._potential_outcome(frame, own) for own in (0, 1)])
        mean += self.mills_coef_[state] * sign * mills(sign * self._selection_index(frame))
        return float(
            r2_score(read_outcome(y, frame.n_rows, complete=True), mean, sample_weight=weight)
        )

    def summary(self) -> Table:
        """The average effects, then coefficients, tests and diagnostics."""
        check_is_fitted(self)
        effects = tuple(
            ("effects", name.upper(), getattr(self, f"{name}_"), getattr(self, f"{name}_se_"))
            for name in ("ate", "att", "atc")
        )
        return summary_table(self._report, *self._heading, self._diagnostics, effects)
