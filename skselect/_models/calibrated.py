"""A user's classifier as a model of selection, recalibrated on its own columns.

A forest's probabilities are noisy, and noise in the Mills ratio shrinks the correction. Once the
probability is right given the score and the features, what noise is left is just more of the
selection rule's error, and the model holds again.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._inputs.any_columns import AnyColumns
from .._inputs.frame import Frame
from .._numerics.arrays import Array
from .._numerics.features import Features
from .._numerics.normal import probit_log_odds
from .._numerics.weights import Weights
from .flexible.calibration import Calibration
from .index_model import ScoreInfluence
from .probability import ClassifierModel, ProbabilityModel
from .probability_fit import ClassifierInput, ProbabilityFit, ProbabilityInput


@dataclass(frozen=True)
class CalibratedModel(ProbabilityModel):
    """The classifier, fitted to all rows, and the calibration of its cross-fitted scores."""

    classifier: ClassifierModel
    columns: AnyColumns
    calibration: Calibration

    def probit_index(self, frame: Frame) -> Array:
        X = self.classifier.reader.read(frame)
        score = self.classifier.to_probit_index(self.classifier.probability(X))
        return self.calibration.index(score, self.columns.read(Frame(X)).searched)

    def log_odds(self, frame: Frame) -> Array:
        return probit_log_odds(self.probit_index(frame))


@dataclass(frozen=True)
class CalibratedFit(ProbabilityFit):
    """Standard errors allow for the calibration, which takes the place of a probit."""

    model: CalibratedModel
    regressors: Features
    labels: Array

    @cached_property
    def probit_index(self) -> Array:
        return self.model.calibration.linear.index(self.regressors)

    @property
    def log_odds(self) -> Array:
        return probit_log_odds(self.probit_index)

    @property
    def influence(self) -> ScoreInfluence:
        linear, every = self.model.calibration.linear, np.ones(len(self.labels), dtype=bool)
        return ScoreInfluence(
            linear, self.regressors, self.probit_index, every, self.labels, (1.0, 1.0)
        )


@dataclass(frozen=True)
class CalibratedInput(ProbabilityInput):
    """A classifier's input, and the same columns as numbers."""

    classifier: ClassifierInput
    columns: AnyColumns
    features: Features

    @classmethod
    def around(cls, classifier: ClassifierInput) -> "CalibratedInput":
        frame = Frame(classifier.X)
        columns = AnyColumns.learn(frame)
        return cls(classifier, columns, columns.read(frame).searched)

    def fit(
        self, labels: Array, weights: Weights, warm: ProbabilityModel | None = None
    ) -> CalibratedFit:
        fit = self.classifier.fit(labels, weights)
        score, rough = fit.probit_index, fit.model
        assert isinstance(rough, ClassifierModel)
        calibration = Calibration.learn(score, self.features, labels, weights)
        name = f"{rough.name} and calibrated"
        model = CalibratedModel(name, rough.column_names, rough, self.columns, calibration)
        return CalibratedFit(model, calibration.regressors(score, self.features), labels)
