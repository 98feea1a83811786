"""Heckman's model for a binary outcome."""

from typing import Any

import numpy as np
from scipy.special import log_ndtr, ndtr
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags

from .._base import quoted
from .._inputs.frame import Frame
from .._inputs.options import check_choice
from .._inputs.targets import read_labels
from .._numerics.arrays import Array
from .._numerics.bivariate_normal import log_bivariate_cdf
from .._numerics.weights import Weights
from ..exceptions import EstimationError
from ._base import SelectionData
from ._equations import scored_rows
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
        Refuse to fit unless z holds a column that x does not.
    if_fully_observed : {"raise", "ols"}, default="raise"
        What to do if no label is missing; "ols" fits a plain probit.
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
    """

    _is_binary = True

    def __init__(
        self,
        *,
        selection_features: Any = None,
        outcome_features: Any = None,
        prediction: str = "population",
        covariance: str = "classical",
        rho_search: bool | str = True,
        require_exclusion: bool = True,
        if_fully_observed: str = "raise",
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
        self.max_iter = max_iter
        self.tol = tol
        self.weight_type = weight_type

    def _check_options(self) -> None:
        super()._check_options()
        check_choice("require_exclusion", self.require_exclusion, (True, False))

    def _check_exclusion(self, has_exclusion: bool) -> None:
        if self.require_exclusion and not has_exclusion:
            raise EstimationError(
                "There is no exclusion restriction, and without one a binary label says almost "
                "nothing about rho: even its sign is often wrong. Leave out of outcome_features a "
                "column that affects selection but not the label, or set require_exclusion=False "
                "to rely on the normal curve's shape alone."
            )

    def _read_outcome(self, y: Any, weight: Array) -> Array:
        classes, codes = read_labels(y, len(weight))
        used = np.flatnonzero(np.bincount(codes + 1, weight, len(classes) + 1)[1:])
        if len(used) > 2:
            is_continuous = classes.dtype.kind == "f" and (classes != np.rint(classes)).any()
            raise ValueError(
                f"Only binary classification is supported, but y has {len(used)} labels, "
                f"{quoted(classes[used])}"
                + (
                    ", and is continuous (Unknown label type); use HeckmanRegressor."
                    if is_continuous
                    else ". Mark unobserved labels as NaN or None. If this comes from "
                    "cross_val_predict(method='predict_proba'), which recodes NaN as a third "
                    "class, use skselect.model_selection.cross_val_predict_proba instead."
                )
            )
        if len(used) == 1:
            raise EstimationError("The observed rows of y hold one class only; two are needed.")
        self.classes_ = classes[used]
        return np.where(codes < 0, np.nan, codes == used[-1:].sum())

    def _describe(self, data: SelectionData, weights: Weights) -> tuple[str, dict[str, Any]]:
        facts = {**self._counts(data, weights), "label modelled": str(self.classes_[1])}
        return "Probit" + " with selection" * self._report.is_corrected, facts

    def _probability(self, frame: Frame, kind: str, rows: Array | None = None) -> Array:
        used = slice(None) if rows is None else rows
        outcome = self._outcome_index(frame, rows)[used]
        # The less likely label's probability is the one that needs relative accuracy.
        rare, probability = -np.abs(outcome), np.empty((2, len(outcome)))
        is_second = outcome < 0
        if kind == "population" or self.rho_ == 0:
            low = ndtr(rare)
        else:
            side = 1 if kind == "selected" else -1
            margin, low = side * self._selection_index(frame, rows)[used], np.empty(len(rare))
            for sign, group in ((side, is_second), (-side, ~is_second)):
                if group.any():
                    a = sign * np.arctanh(self.rho_)
                    low[group] = log_bivariate_cdf(margin[group], rare[group], a)
            low = np.exp(np.minimum(low - log_ndtr(margin), 0))
        probability[0], probability[1] = (
            np.where(is_second, 1 - low, low),
            np.where(is_second, low, 1 - low),
        )
        return probability.T

    def predict_proba(self, X: Any, prediction: str | None = None) -> Array:
        """Both labels' probabilities in the population, among the selected or the unselected.

        ``prediction`` overrides the constructor's choice.
        """
        return self._probability(Frame.for_predict(self, X), self._kind(prediction))

    def predict(self, X: Any, prediction: str | None = None) -> Array:
        """The more probable label."""
        is_second = self.predict_proba(X, prediction)[:, 1] > 0.5
        return self.classes_[is_second.astype(np.intp)]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Accuracy of the *selected* prediction on the rows with a label."""
        frame = Frame.for_predict(self, X)
        classes, codes = read_labels(y, frame.n_rows)
        rows, weight = scored_rows(codes >= 0, sample_weight)
        predicted = self.classes_[self._probability(frame, "selected", rows).argmax(axis=1)]
        return float(np.average(predicted == classes[codes[rows]], weights=weight))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags
