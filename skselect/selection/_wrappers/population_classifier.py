"""The population model of a corrected classifier, as a classifier of its own."""

from typing import NoReturn

import numpy as np
from scipy.special import ndtr, ndtri
from sklearn.base import BaseEstimator, ClassifierMixin

from ..._inputs.frame import Frame, check_columns, record_columns
from ..._models.learners import second_probability
from ..._models.nuisance import Predictor
from ..._numerics.arrays import Array
from ..._typing import Learner, TableLike, TargetLike
from .label_shift import LabelShift

_LEAST_PROBABILITY = 1e-12  # a tree's 0 or 1 has no finite index


class PopulationClassifier(ClassifierMixin, BaseEstimator):
    """The label's probability among everyone, from the outcome features alone.

    It comes fitted, as ``SelectionCorrectedClassifier.population_model_``.
    """

    learner_: Learner
    center_: Predictor  # ā
    shift_: LabelShift
    classes_: Array

    @classmethod
    def assemble(
        cls, X: TableLike, learner: Learner, center: Predictor, shift: LabelShift
    ) -> "PopulationClassifier":
        model = cls()
        record_columns(model, X)
        model.learner_, model.center_, model.shift_ = learner, center, shift
        model.classes_ = learner.classes_
        return model

    def fit(self, X: TableLike, y: TargetLike) -> NoReturn:
        """Refused: labelled rows alone cannot give the population's model."""
        raise ValueError(
            "population_model_ cannot be refitted, as that would erase the correction. Refit the "
            "SelectionCorrectedClassifier, or wrap this model in FrozenEstimator."
        )

    def decision_function(self, X: TableLike) -> Array:
        """f, whose Φ is the probability of the second class."""
        frame = Frame(X)
        check_columns(self, frame)
        selected = second_probability(self.learner_, frame.container)
        index = ndtri(selected.clip(_LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY))
        return self.shift_(index, self.center_.predict(frame)[0])

    def predict_proba(self, X: TableLike) -> Array:
        """Both labels' probabilities, of shape (n_samples, 2)."""
        return ndtr(self.decision_function(X)[:, None] * [-1, 1])

    def predict(self, X: TableLike) -> Array:
        """The more probable label."""
        return self.classes_[(self.decision_function(X) > 0).astype(np.intp)]
