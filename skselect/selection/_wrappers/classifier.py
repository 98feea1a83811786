"""The selection correction around any classifier."""

from dataclasses import dataclass

import numpy as np
from sklearn.base import ClassifierMixin, is_classifier
from sklearn.utils import Tags

from ..._base import Resample
from ..._diagnostics import Diagnostic
from ..._inputs.frame import Frame
from ..._inputs.targets import read_binary_outcome, read_labels
from ..._inputs.weights import read_weights
from ..._models.flexible.calibration import Calibration
from ..._models.nuisance import NuisanceFit, Request
from ..._numerics.arrays import Array
from ..._numerics.normal import mills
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
from ...exceptions import IdentificationWarning
from .._equations import observed_accuracy, read_side
from .._estimates import Estimate
from .._families.probit import label_probabilities
from .base import SelectionWrapper, WrapperProblem
from .first_stage import FirstStage, unexplained_share
from .label_correlation import LabelLikelihood
from .label_shift import SelectedErrors
from .population_classifier import PopulationClassifier
from .result import WrapperResult

_MOST_RHO_SE = 0.25  # the 95% interval then spans half of all values


@dataclass(frozen=True, kw_only=True)
class ClassifierResult(WrapperResult):
    """P(y = 1) = Φ(f(x)) among everyone."""

    population: PopulationClassifier

    @property
    def statistic(self) -> float:
        return self.estimates["rho"].value

    def probabilities(self, frame: Frame, side: int) -> Array:
        """Of both labels, among the selected (``side`` 1), the unselected (-1) or everyone (0)."""
        index = self.population.decision_function(self.reader.read(frame))
        selection = self.selection.probit_index(frame) if side else None
        return label_probabilities(index, selection, side, self.statistic)


@dataclass(frozen=True)
class ClassifierProblem(WrapperProblem[ClassifierResult]):
    """``inputs.y`` is 1 for the second of the classes."""

    classes: Array

    def estimate(self, resample: Resample[ClassifierResult] | None = None) -> ClassifierResult:
        inputs, weights = self.inputs, self.weights
        first = FirstStage.fit(inputs, weights)
        index, rows, (center_fit, errors) = first.score.index, first.rows, first.center()
        [center], predictor = center_fit.held_out, center_fit.predictor
        ratio = mills(index[rows])
        unexplained = unexplained_share(
            ratio, ratio - errors.mean(center[rows]), weights.values[rows]
        )
        rho, diagnostics = self._estimate_rho(first, errors, center)

        labels = self.classes[np.nan_to_num(inputs.y).astype(np.intp)]
        learner = first.fit_learner(labels, self._observed_labels)
        if not hasattr(learner, "predict_proba"):  # stacking has it only once it is fitted
            raise _without_probabilities(learner)
        return ClassifierResult(
            learner=learner,
            estimates={"rho": rho},
            population=PopulationClassifier.assemble(
                inputs.X, learner, predictor, errors.shift(rho.value)
            ),
            **first.shared_fields(unexplained, diagnostics),
        )

    def _estimate_rho(
        self, first: FirstStage, errors: SelectedErrors, center: Array
    ) -> tuple[Estimate, list[Diagnostic]]:
        if self.inputs.rho is not None:
            return Estimate(self.inputs.rho), []
        nuisance, index, rows = self.inputs.nuisance, first.score.index, first.rows
        labels, weights = self.inputs.y == 1, first.selected_weights
        fit = nuisance.fit(1.0 * labels[None], weights, index, Request())
        by_row = (calibrated_index(first, fit), center, index, labels, weights.values)
        likelihood = LabelLikelihood(errors, *(values[rows] for values in by_row))
        best = likelihood.estimate(
            lambda lever: fit.purge(first.on_all_rows(lever[None]))[0, rows], weights.typical_unit
        )
        rho, is_inside = float(np.tanh(best.atanh_rho)), best.is_inside
        [atanh_se] = first.standard_errors(best.influence[None], best.through_index[None])
        estimate = Estimate(rho, float(atanh_se * (1 - rho**2)) if is_inside else np.nan)
        if estimate.se <= _MOST_RHO_SE:
            return estimate, []
        found = f"has a standard error of {estimate.se:.2f}" if is_inside else "ran to its bound"
        message = (
            f"rho = {rho:.2f} {found}, so the correction may do more harm than good. The sample "
            "is small or the excluded columns are weak; hold rho at values that you find plausible."
        )
        return estimate, [Diagnostic(message, IdentificationWarning)]

    def _observed_labels(self, frame: Frame, y: TargetLike) -> tuple[Array, Array]:
        classes, codes = read_labels(y, frame.n_rows)
        return codes >= 0, classes[codes]


def calibrated_index(first: FirstStage, fit: NuisanceFit) -> Array:
    """Φ⁻¹(q) for every row, from a nuisance fit's predictions of the label."""
    [score], columns = fit.held_out, first.inputs.nuisance.searched
    calibration = Calibration.learn(score, columns, first.inputs.y == 1, first.selected_weights)
    return calibration.index(score, columns)


def _without_probabilities(learner: Learner) -> ValueError:
    return ValueError(
        f"estimator must be a classifier with predict_proba; got {learner!r}. "
        "CalibratedClassifierCV gives one to any classifier."
    )


class SelectionCorrectedClassifier(ClassifierMixin, SelectionWrapper[ClassifierResult]):
    """Any classifier, corrected for a label that is seen only in a self-selected sample.

    The label is the second of ``classes_`` if ``f(x) + e > 0``, and is seen if ``a(z) + u > 0``; e
    and u are standard normal with correlation ρ. The classifier is fitted once, to the labelled
    rows, and its probabilities are then mapped to the population's, Φ(f). So it should be
    calibrated on those rows, as ``CalibratedClassifierCV`` makes it.

    Parameters
    ----------
    estimator : classifier with ``predict_proba``
        It gets the outcome features as they came. A ``FrozenEstimator`` is used as it is.
    selection_features, outcome_features : column spec, optional
        z and x. None means all columns. Unless ``rho`` is given, z needs a column that x lacks.
    selection_model : {"probit", "precomputed"} or classifier, default="probit"
    nuisance_estimator : "auto" or regressor, default="auto"
        Regresses the label and the selection index on x.
    rho : float, optional
        Hold ρ at this value.
    prediction : {"population", "selected", "unselected"}, default="population"
        Whose probabilities :meth:`predict_proba` gives.
    handle_unknown, cv, n_jobs, random_state, weight_type
        As in :class:`SelectionCorrectedRegressor`.

    Attributes
    ----------
    classes_ : ndarray of shape (2,)
    rho_, rho_se_ : float
        The standard error allows for the model of selection, and is NaN if ρ is held.
    population_model_ : classifier
        Predicts for the population from the outcome features alone.
    estimator_ : classifier
        The fitted learner, which describes the selected rows.
    support_ : ndarray of bool, of shape (n_samples,)
        False for a training row that is almost never selected.

    References
    ----------
    Van de Ven, W. and van Praag, B. (1981). The demand for deductibles in private health
    insurance: a probit model with sample selection. Journal of Econometrics 17, 229-252.

    Examples
    --------
    >>> from sklearn.linear_model import LogisticRegression
    >>> from skselect import SelectionCorrectedClassifier
    >>> from skselect.datasets import make_credit
    >>> loans = make_credit(20_000, rho=-0.6, random_state=0)
    >>> model = SelectionCorrectedClassifier(LogisticRegression(), outcome_features=[0, 1, 2])
    >>> round(model.fit(loans.X, loans.y).rho_, 1)
    -0.6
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
    ) -> ClassifierProblem:
        if not (hasattr(self.estimator, "predict_proba") or is_classifier(self.estimator)):
            raise _without_probabilities(self.estimator)
        frame = self.read_frame(X, reset=True)
        weights = read_weights(self.weight_type, X, sample_weight, clusters)
        classes, outcome = read_binary_outcome(y, weights.values)
        return ClassifierProblem(
            self._read_inputs(frame, outcome, weights), classes, weights=weights
        )

    def _set_attributes(self, result: ClassifierResult) -> None:
        super()._set_attributes(result)
        self.population_model_, self.classes_ = result.population, result.population.classes_
        self.rho_, self.rho_se_ = result.estimates["rho"]

    def predict_proba(self, X: TableLike, prediction: str | None = None) -> Array:
        """Both labels' probabilities in the population, among the selected or the unselected.

        ``prediction`` overrides the constructor's choice.
        """
        frame = self.read_frame(X)
        return self.result_.probabilities(frame, read_side(self.prediction, prediction))

    def predict(self, X: TableLike, prediction: str | None = None) -> Array:
        """The more probable label."""
        is_second = self.predict_proba(X, prediction)[:, 1] > 0.5
        return self.classes_[is_second.astype(np.intp)]

    def score(self, X: TableLike, y: TargetLike, sample_weight: WeightsLike = None) -> float:
        """Accuracy of the *selected* prediction on the rows with a label."""
        frame = self.read_frame(X)

        def predict(rows: Array) -> Array:
            is_second = self.result_.probabilities(frame.take(rows), 1)[:, 1] > 0.5
            return self.classes_[is_second.astype(np.intp)]

        return observed_accuracy(y, frame.n_rows, predict, sample_weight)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags
