"""The selection correction around any regressor."""

from dataclasses import dataclass

import numpy as np
from sklearn.base import RegressorMixin, is_classifier

from ..._base import Resample
from ..._diagnostics import Diagnostic
from ..._inputs.frame import Frame
from ..._inputs.options import check_count
from ..._inputs.targets import read_outcome
from ..._inputs.weights import read_weights
from ..._models.nuisance import Request
from ..._numerics.arrays import Array
from ..._numerics.normal import mills
from ..._pipelines import refuse_frozen
from ..._typing import (
    ColumnSpec,
    CrossValidator,
    GroupsLike,
    Learner,
    Seed,
    TableLike,
    TargetLike,
    WeightsLike,
)
from ...exceptions import EstimationError, IdentificationWarning
from .._equations import observed_r2, read_side
from .._estimates import Estimate
from .base import SelectionWrapper, WrapperProblem
from .first_stage import FirstStage, unexplained_share
from .mills_slope import NOT_IDENTIFIED, PartialResiduals, Slope
from .result import WrapperResult

_ROUNDING = 1e-8  # the share of λ's variance that a regression leaves when it spans λ
_SMALL = 10_000  # selected rows


def correction(index: Array, coef: Array, side: int) -> Array:
    """The mean error on one side of selection. Over both sides it averages 0."""
    ratio = mills(index)
    factor = ratio if side == 1 else -mills(-index)
    return factor * np.polynomial.polynomial.polyval(ratio, coef)


@dataclass(frozen=True, kw_only=True)
class RegressorResult(WrapperResult):
    """y = f(x) + Σ γ_d λ^d among the selected."""

    coef: Array  # (degree,) γ
    coef_se: Array

    @property
    def statistic(self) -> float | Array:
        return _scalar_if_single(self.coef)

    def mean(self, frame: Frame, side: int) -> Array:
        """Of the selected (``side`` 1), the unselected (-1) or everyone (0)."""
        mean = self.learner.predict(self.reader.read(frame))
        return (
            mean + correction(self.selection.probit_index(frame), self.coef, side) if side else mean
        )


@dataclass(frozen=True)
class RegressorProblem(WrapperProblem[RegressorResult]):
    """A correction with ``degree`` powers of λ."""

    degree: int

    def estimate(self, resample: Resample[RegressorResult] | None = None) -> RegressorResult:
        first, rho = FirstStage.fit(self.inputs, self.weights), self.inputs.rho
        residuals, model = self.partial_residuals(first), first.score.fit.model
        unexplained = unexplained_share(
            mills(residuals.index), residuals.powers[0], self.weights.values[first.rows]
        )
        if rho is None and unexplained < _ROUNDING:
            raise EstimationError(NOT_IDENTIFIED)
        slope = self._free_slope(first, residuals) if rho is None else residuals.held_at(rho)
        se = first.standard_errors(slope.influence, slope.through_index)

        def read_validation(frame: Frame, y: TargetLike) -> tuple[Array, Array]:
            outcome = read_outcome(y, frame.n_rows)
            return ~np.isnan(outcome), outcome - correction(
                model.probit_index(frame), slope.coef, 1
            )

        target = self.inputs.y - correction(first.score.index, slope.coef, 1)
        return RegressorResult(
            learner=first.fit_learner(target, read_validation),
            estimates=_estimates(slope, se, rho),
            coef=slope.coef,
            coef_se=se,
            **first.shared_fields(unexplained, _implausibility(slope)),
        )

    def _free_slope(self, first: FirstStage, residuals: PartialResiduals) -> Slope:
        """Terms that are chosen to fit y also fit the noise that goes with λ, which shrinks γ by
        an amount of order 1 / n. In a small sample they are chosen again, to fit y - γ·λ."""
        slope = residuals.estimate()
        if self.inputs.nuisance.chooses_terms and first.selected_weights.effective_size < _SMALL:
            return self.partial_residuals(first, slope.coef).estimate()
        return slope

    def partial_residuals(self, first: FirstStage, pilot: Array | None = None) -> PartialResiduals:
        """ỹ is found as the residual of y - pilot·λ, plus pilot·λ̃."""
        index, rows = first.score.index, first.rows
        pilot = np.zeros(self.degree) if pilot is None else pilot
        powers = mills(index) ** np.arange(1, self.degree + 1)[:, None]
        targets = np.vstack([self.inputs.y - pilot @ powers, powers])
        fit = self.inputs.nuisance.fit(
            targets, first.selected_weights, index, Request(for_residuals=True)
        )
        residuals, weight = targets - fit.held_out, self.weights.values[rows]
        residuals[0] += pilot @ residuals[1:]
        return PartialResiduals.of(
            residuals[:, rows], fit.purge(residuals[1:])[:, rows], index[rows], weight
        )


def _estimates(slope: Slope, se: Array, rho: float | None) -> dict[str, Estimate]:
    names = ["inverse_mills", *(f"inverse_mills^{d}" for d in range(2, len(se) + 1))]
    estimates = dict(zip(names, map(Estimate, slope.coef.tolist(), se.tolist()), strict=True))
    if len(se) > 1:  # the errors are then not taken as normal
        return estimates
    if rho is None:
        rho = float(np.clip(slope.coef[0] / (slope.sigma or np.inf), -1, 1))
    return estimates | {"sigma": Estimate(slope.sigma), "rho": Estimate(rho)}


def _implausibility(slope: Slope) -> list[Diagnostic]:
    if not abs(slope.coef[0]) > slope.sigma:
        return []
    message = (
        f"The correction implies rho = {slope.coef[0] / slope.sigma:.2f}, outside [-1, 1]. The "
        "sample is small, or an excluded column affects the outcome too, as an old score would."
    )
    return [Diagnostic(message, IdentificationWarning)]


def _scalar_if_single(values: Array) -> float | Array:
    return float(values[0]) if len(values) == 1 else values


class SelectionCorrectedRegressor(RegressorMixin, SelectionWrapper[RegressorResult]):
    """Any regressor, corrected for an outcome that is seen only in a self-selected sample.

    Among selected rows ``y = f(x) + γ·λ + noise``, with λ the inverse Mills ratio. γ comes from
    what nuisance fits on x leave of y and of λ. The regressor is then fitted once, and learns f
    from ``y - γ·λ``.

    Parameters
    ----------
    estimator : regressor
        It gets the outcome features as they came.
    selection_features, outcome_features : column spec, optional
        Names, positions, a slice, a mask or a callable. None means all columns. Unless ``rho`` is
        given, some selection feature must be left out of the outcome features.
    selection_model : {"probit", "precomputed"} or classifier, default="probit"
        A classifier is cross-fitted and calibrated. With "precomputed", ``selection_features``
        names the one column of logged probabilities.
    nuisance_estimator : "auto" or regressor, default="auto"
        Regresses y and λ on x. "auto" is a built-in flexible regression that takes any columns. A
        regressor is cross-fitted to the standardised targets.
    rho : float, optional
        Hold the errors' correlation at this value, so that γ = ρσ.
    degree : int, default=1
        Powers of λ in the correction, up to 5. More than 1 allows for errors that are not
        normal; the level of f then rests on the rows that are almost surely selected.
    prediction : {"population", "selected", "unselected"}, default="population"
    handle_unknown : {"error", "ignore"}, default="error"
        "ignore" lets the probit read a category that ``fit`` did not see as the first level.
    cv : int or splitter, default=5
        Folds for cross-fitting. A splitter must hold out each row once. Its groups are the
        ``clusters``.
    n_jobs : int, optional
        Folds fitted at once.
    random_state : int or RandomState, optional
        Shuffles the folds. None gives the same folds every time.
    weight_type : {"sampling", "frequency"}, default="sampling"
        Whether ``sample_weight`` holds survey weights, whose scale has no meaning, or counts of
        repeated rows.

    Attributes
    ----------
    population_model_, estimator_ : regressor
        f, the fitted learner. It predicts the population's mean from the outcome features alone.
    mills_coef_, mills_coef_se_ : float, or ndarray if ``degree`` > 1
        γ. The standard error allows for the model of selection.
    sigma_, rho_ : float
        As in Heckman's two-step; NaN if ``degree`` > 1.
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
        nuisance_estimator: str | Learner = "auto",
        rho: float | None = None,
        degree: int = 1,
        prediction: str = "population",
        handle_unknown: str = "error",
        cv: CrossValidator = 5,
        n_jobs: int | None = None,
        random_state: Seed = None,
        weight_type: str = "sampling",
    ) -> None:
        self.estimator = estimator
        self.selection_features = selection_features
        self.outcome_features = outcome_features
        self.selection_model = selection_model
        self.nuisance_estimator = nuisance_estimator
        self.rho = rho
        self.degree = degree
        self.prediction = prediction
        self.handle_unknown = handle_unknown
        self.cv = cv
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.weight_type = weight_type

    def prepare(
        self,
        X: TableLike,
        y: TargetLike | None,
        sample_weight: WeightsLike,
        clusters: GroupsLike = None,
    ) -> RegressorProblem:
        refuse_frozen(self.estimator, "The estimator must learn the corrected outcome")
        if is_classifier(self.estimator):
            raise ValueError("estimator is a classifier; use SelectionCorrectedClassifier.")
        check_count("degree", self.degree, 1, 5)
        if self.rho is not None and self.degree > 1:
            raise ValueError("rho describes normal errors, so it can be held only with degree=1.")
        frame = self.read_frame(X, reset=True)
        outcome = read_outcome(y, frame.n_rows)
        weights = read_weights(self.weight_type, X, sample_weight, clusters)
        return RegressorProblem(
            self._read_inputs(frame, outcome, weights), self.degree, weights=weights
        )

    def _set_attributes(self, result: RegressorResult) -> None:
        super()._set_attributes(result)
        self.population_model_ = result.learner
        self.mills_coef_ = _scalar_if_single(result.coef)
        self.mills_coef_se_ = _scalar_if_single(result.coef_se)
        self.sigma_, self.rho_ = (
            result.estimates.get(name, Estimate(np.nan)).value for name in ("sigma", "rho")
        )

    def predict(self, X: TableLike, prediction: str | None = None) -> Array:
        """The mean outcome of the population, the selected or the unselected at each row.

        ``prediction`` overrides the constructor's choice.
        """
        frame = self.read_frame(X)
        return self.result_.mean(frame, read_side(self.prediction, prediction))

    def score(self, X: TableLike, y: TargetLike, sample_weight: WeightsLike = None) -> float:
        """R² of the *selected* prediction on the rows with an outcome."""
        frame = self.read_frame(X)
        outcome = read_outcome(y, frame.n_rows)
        return observed_r2(
            outcome, lambda rows: self.result_.mean(frame.take(rows), 1), sample_weight
        )
