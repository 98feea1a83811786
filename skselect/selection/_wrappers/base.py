"""The estimator that both wrappers extend."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import Any, Self, TypeVar

import numpy as np
from scipy.special import ndtr
from sklearn.base import MetaEstimatorMixin
from sklearn.utils.metadata_routing import MetadataRouter
from sklearn.utils.validation import check_is_fitted

from ..._base import Estimator, Problem
from ..._inputs.frame import Frame
from ..._inputs.learner_input import LearnerInput
from ..._inputs.options import check_choice, read_handle_unknown, read_rho
from ..._inputs.specs import resolve_columns
from ..._models.calibrated import CalibratedInput
from ..._models.fit_params import learner_routing, routed_params
from ..._models.learners import CrossFitting
from ..._models.nuisance import read_nuisance
from ..._models.probability_fit import ClassifierInput
from ..._numerics.arrays import Array
from ..._numerics.weights import Weights
from ..._typing import (
    ColumnSpec,
    GroupsLike,
    Learner,
    TableLike,
    TargetLike,
    WeightsLike,
)
from ...tables import Table
from .._equations import SIDES
from .._selection_score import read_selection_input
from .first_stage import WrapperInputs
from .result import WrapperResult

WrapperResultT = TypeVar("WrapperResultT", bound=WrapperResult)


@dataclass(frozen=True)
class WrapperProblem(Problem[WrapperResultT]):
    """A wrapper's inputs under some weights."""

    inputs: WrapperInputs


class SelectionWrapper(MetaEstimatorMixin, Estimator[WrapperResultT]):
    """A model of selection and nuisance fits of our own, around one fit of the user's learner."""

    estimator: Learner
    selection_features: ColumnSpec
    outcome_features: ColumnSpec
    selection_model: str | Learner
    nuisance_estimator: str | Learner
    rho: float | None
    prediction: str
    handle_unknown: str

    @abstractmethod
    def prepare(
        self,
        X: TableLike,
        y: TargetLike | None,
        sample_weight: WeightsLike,
        clusters: GroupsLike = None,
    ) -> WrapperProblem[WrapperResultT]:
        """Check the options, read the inputs, and record X's columns."""

    def fit(
        self,
        X: TableLike,
        y: TargetLike,
        sample_weight: WeightsLike = None,
        clusters: GroupsLike = None,
        **fit_params: Any,
    ) -> Self:
        """Fit to all rows, selected or not.

        Parameters
        ----------
        X : array-like, sparse matrix or DataFrame of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
            Missing where the row was not selected.
        sample_weight : array-like of shape (n_samples,), optional
            Read by ``weight_type``, and passed on to every learner.
        clusters : array-like of shape (n_samples,) or column of X, optional
            Groups that stay whole in cross-fitting, and whose errors may be correlated.
        **fit_params
            For ``estimator.fit``. An array with a value for each row of X is cut to the selected
            rows. Data for early stopping (``eval_set``, ``X_val``) that have all of X's columns are
            prepared as X and y are.

        Returns
        -------
        self
        """
        params = routed_params(self, fit_params)
        problem = self.prepare(X, y, sample_weight, clusters)
        return self.fit_problem(replace(problem, inputs=replace(problem.inputs, fit_params=params)))

    def _read_inputs(self, frame: Frame, y: Array, weights: Weights) -> WrapperInputs:
        check_choice("prediction", self.prediction, SIDES)
        rho = read_rho(self.rho)
        cross_fitting = CrossFitting.read(self, frame, ~np.isnan(y), weights)
        selection, selection_columns = read_selection_input(
            self.selection_model,
            self.selection_features,
            frame,
            cross_fitting,
            read_handle_unknown(self.handle_unknown),
        )
        if isinstance(selection, ClassifierInput):
            selection = CalibratedInput.around(selection)
        columns = resolve_columns(self.outcome_features, frame, "outcome_features")
        shared = set(frame.sources(selection_columns))
        if frame.has_derived(columns):
            raise ValueError(
                "outcome_features must be plain columns, which population_model_ takes as they "
                "come. Put their terms in the learner's pipeline, not in a formula."
            )
        if rho is None and shared <= set(columns):
            raise ValueError(
                "There is no exclusion restriction: a flexible learner cannot tell the correction "
                f"from the outcome's own shape (n_features = {frame.n_columns}). Leave out of "
                "outcome_features a column of selection_features that affects selection only, or "
                "hold rho= at values that you find plausible."
            )
        reader = LearnerInput.learn(frame, columns, self.estimator)
        X, favoured = reader.read(frame), [i for i, j in enumerate(columns) if j in shared]
        nuisance = read_nuisance(self.nuisance_estimator, Frame(X), favoured, cross_fitting)
        layout = frame.n_columns, frame.labels, frame.formulas
        return WrapperInputs(selection, nuisance, self.estimator, reader, layout, X, y, rho)

    def _set_attributes(self, result: WrapperResultT) -> None:
        self.estimator_, self.support_ = result.learner, result.is_supported
        self.n_selected_, self.n_unselected_ = result.counts

    def predict_selection_proba(self, X: TableLike) -> Array:
        """Each row's probability of being selected, of shape (n_samples,)."""
        frame = self.read_frame(X)
        return ndtr(self.result_.selection.probit_index(frame))

    def summary(self) -> Table:
        """The correction, the model of selection, and diagnostics."""
        check_is_fitted(self)
        return self.result_.summary()

    def get_metadata_routing(self) -> MetadataRouter:
        """Metadata for ``fit`` goes where ``estimator`` requests it."""
        return learner_routing(self)
