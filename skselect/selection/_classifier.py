"""Heckman's model for a binary outcome."""

from dataclasses import replace

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags

from .._inputs.options import check_choice
from .._inputs.targets import read_binary_outcome
from .._numerics.arrays import Array
from .._typing import ColumnSpec, TableLike, TargetLike, WeightsLike
from ._equations import observed_accuracy, read_side
from ._families.probit import ProbitFamily, label_probabilities
from ._problem import FitOptions
from ._single_outcome import SingleOutcomeModel


class HeckmanClassifier(ClassifierMixin, SingleOutcomeModel):
    """A probit for a label that is seen only in a self-selected sample, by maximum likelihood.

    The label is the second of ``classes_`` if ``x·β + e > 0``, and is observed if
    ``z·γ + u > 0``; e and u are standard normal with correlation ρ. Mark an unobserved label as
    missing in ``y``, and cross-validate with :class:`~skselect.model_selection.SelectionKFold`.

    Parameters
    ----------
    selection_features, outcome_features : column spec, optional
        z and x: names, positions, a slice, a mask or a callable. None means all columns.
    prediction : {"population", "selected", "unselected"}, default="population"
        Whose probabilities :meth:`predict_proba` gives.
    covariance : {"classical", "robust", "sandwich"}, default="classical"
    rho_search : bool or "highest", default=True
        Look across ρ for the likelihood's highest maximum.
    require_exclusion : bool, default=True
        Refuse to fit unless z holds a column that x does not, or ``rho`` is given.
    if_fully_observed : {"raise", "ols"}, default="raise"
        What to do if no label is missing; "ols" fits a plain probit.
    rho : float, optional
        Hold ρ at this value. No excluded column is then needed.
    alpha : float, default=0.0
        A ridge on both equations' standardised columns, which keeps rare levels' coefficients
        finite. It takes alpha / 2 · Σ b² from the log-likelihood.
    handle_unknown : {"error", "ignore"}, default="error"
        "ignore" predicts a category that ``fit`` did not see as the column's first level.
    max_iter : int, default=100
    tol : float, default=1e-7
    weight_type : {"sampling", "frequency"}, default="sampling"
        Whether ``sample_weight`` holds survey weights, whose scale has no meaning, or counts of
        repeated rows.

    Attributes
    ----------
    classes_ : ndarray of shape (2,)
    coef_, coef_se_ : ndarray of shape (n_outcome_features,)
    rho_, rho_se_ : float
        The other attributes are those of :class:`HeckmanRegressor`, without σ and ρσ.

    References
    ----------
    Van de Ven, W. and van Praag, B. (1981). The demand for deductibles in private health
    insurance: a probit model with sample selection. Journal of Econometrics 17, 229-252.
    """

    def __init__(
        self,
        *,
        selection_features: ColumnSpec = None,
        outcome_features: ColumnSpec = None,
        prediction: str = "population",
        covariance: str = "classical",
        rho_search: bool | str = True,
        require_exclusion: bool = True,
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
        self.prediction = prediction
        self.covariance = covariance
        self.rho_search = rho_search
        self.require_exclusion = require_exclusion
        self.if_fully_observed = if_fully_observed
        self.rho = rho
        self.alpha = alpha
        self.handle_unknown = handle_unknown
        self.max_iter = max_iter
        self.tol = tol
        self.weight_type = weight_type

    def _options(self) -> tuple[FitOptions, tuple[str, str]]:
        check_choice("require_exclusion", self.require_exclusion, (True, False))
        options = self._shared_options(ProbitFamily(), "ml")
        options = replace(options, require_exclusion=self.require_exclusion)
        return options, ("Probit with selection", "Probit")

    def _read_outcome(self, y: TargetLike | None, weight: Array) -> tuple[Array, dict[str, str]]:
        self.classes_, outcome = read_binary_outcome(y, weight)
        return outcome, {"label modelled": str(self.classes_[1])}

    def predict_proba(self, X: TableLike, prediction: str | None = None) -> Array:
        """Both labels' probabilities in the population, among the selected or the unselected.

        ``prediction`` overrides the constructor's choice.
        """
        frame, side = self.read_frame(X), read_side(self.prediction, prediction)
        return label_probabilities(*self.result_.indices(frame, side), side, self.rho_)

    def predict(self, X: TableLike, prediction: str | None = None) -> Array:
        """The more probable label."""
        is_second = self.predict_proba(X, prediction)[:, 1] > 0.5
        return self.classes_[is_second.astype(np.intp)]

    def score(self, X: TableLike, y: TargetLike, sample_weight: WeightsLike = None) -> float:
        """Accuracy of the *selected* prediction on the rows with a label."""
        frame = self.read_frame(X)

        def predict(rows: Array) -> Array:
            return self.classes_[(self.result_.mean(frame, 1, rows) > 0.5).astype(np.intp)]

        return observed_accuracy(y, frame.n_rows, predict, sample_weight)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags
