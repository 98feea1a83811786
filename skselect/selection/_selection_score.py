"""A selection index from a probit or from any classifier."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import ndtri
from sklearn.exceptions import ConvergenceWarning

from .._base import Diagnostic
from .._inputs.encoding import Encoding
from .._inputs.frame import Frame
from .._inputs.learner_input import LearnerInput
from .._inputs.specs import resolve_columns
from .._models.learners import FittedClassifier, check_classifier, cross_fit_classifier
from .._numerics.arrays import Array
from .._numerics.weights import Weights
from ._checks import crowding_diagnostics, misfit_diagnostics, separation_diagnostics
from ._equations import fit_probit
from ._normality import normality_test


@dataclass(frozen=True)
class ProbitScore:
    encoding: Encoding
    coef: Array  # on [1, features]

    def index(self, frame: Frame) -> Array:
        return self.encoding.index(frame, self.coef[1:], self.coef[0])


@dataclass(frozen=True)
class ClassifierScore:
    reader: LearnerInput
    classifier: FittedClassifier

    def index(self, frame: Frame) -> Array:
        return ndtri(self.classifier.probability(self.reader.read(frame)))


@dataclass(frozen=True)
class ScoreInput:
    """The selection features of the training rows, in the form that the model takes."""

    reader: Encoding | LearnerInput
    X: Any

    @classmethod
    def read(cls, estimator: Any, frame: Frame) -> "ScoreInput":
        model = estimator.selection_model
        check_classifier("selection_model", model, ("probit",))
        columns = resolve_columns(estimator.selection_features, frame, "selection_features")
        if isinstance(model, str):
            encoding = Encoding.learn(frame, columns)
            return cls(encoding, encoding.read_complete(frame))
        reader = LearnerInput.learn(frame, columns, model)
        return cls(reader, reader.read(frame))

    def fit(
        self, estimator: Any, selected: Array, weights: Weights
    ) -> tuple[ProbitScore | ClassifierScore, Array, list[Diagnostic]]:
        """The score, the training rows' index (cross-fitted for a classifier), and findings."""
        if isinstance(self.reader, LearnerInput):
            classifier, probability = cross_fit_classifier(
                estimator.selection_model,
                self.X,
                selected,
                weights,
                estimator.cv,
                estimator.random_state,
                estimator.n_jobs,
            )
            return ClassifierScore(self.reader, classifier), ndtri(probability), []
        probit = fit_probit(self.X, selected, weights, powers=True)
        coef = probit.term.design.basis.to_raw @ probit.params
        diagnostics = separation_diagnostics(
            np.array(self.X.names, dtype=object)[probit.diverging[1:]]
        )
        diagnostics += misfit_diagnostics(normality_test(probit, weights), weights)
        diagnostics += crowding_diagnostics(self.reader, weights)
        if not probit.maximum.converged:
            diagnostics.append(
                Diagnostic("The selection probit did not converge.", ConvergenceWarning)
            )
        return ProbitScore(self.reader, coef), self.X.dot(coef[1:], coef[0]), diagnostics
