"""Fitted models of the probability of selection or treatment."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
from scipy.special import logit, ndtri

from .._inputs.encoding import Encoding
from .._inputs.frame import Frame
from .._inputs.learner_input import LearnerInput
from .._numerics.arrays import Array
from .._numerics.features import Features
from .._typing import Learner, TableLike
from .index_model import LinearIndex
from .learners import second_probability


@dataclass(frozen=True)
class ProbabilityModel(ABC):
    """Gives the probability p on the two scales that our estimators use."""

    name: str  # for summaries
    column_names: tuple[str, ...]

    @abstractmethod
    def log_odds(self, frame: Frame) -> Array:
        """log(p / (1 - p)), (n_rows,)."""

    @abstractmethod
    def probit_index(self, frame: Frame) -> Array:
        """Φ⁻¹(p), (n_rows,); always finite."""


@dataclass(frozen=True)
class IndexModel(ProbabilityModel):
    """A logit or a probit."""

    encoding: Encoding
    linear: LinearIndex

    def log_odds(self, frame: Frame) -> Array:
        features = self.encoding.read(frame)
        with np.errstate(invalid="ignore"):
            index = self.linear.index(features)
        self.encoding.check(features, index)
        return self.linear.log_odds(features, index)

    def probit_index(self, frame: Frame) -> Array:
        assert not self.linear.is_logit
        coef = self.linear.capped_coef
        return self.encoding.index(frame, coef[1:], coef[0])


@dataclass(frozen=True)
class DirectModel(ProbabilityModel):
    """A source of the probabilities themselves."""

    floor: float  # stands in for a probability of exactly 0
    shift: float  # from the sample's log-odds to the population's

    @abstractmethod
    def _read(self, frame: Frame) -> Array:
        """The probabilities as the source gives them."""

    def to_log_odds(self, probability: Array) -> Array:
        return logit(self._interior(probability)) + self.shift

    def to_probit_index(self, probability: Array) -> Array:
        return ndtri(self._interior(probability))

    def log_odds(self, frame: Frame) -> Array:
        return self.to_log_odds(self._read(frame))

    def probit_index(self, frame: Frame) -> Array:
        return self.to_probit_index(self._read(frame))

    def _interior(self, probability: Array) -> Array:
        inside = np.where(probability <= 0, self.floor, probability)
        return np.where(probability >= 1, 1 - self.floor, inside)


@dataclass(frozen=True)
class ClassifierModel(DirectModel):
    """A user's classifier, fitted to all rows."""

    reader: LearnerInput
    learner: Learner

    def probability(self, X: TableLike) -> Array:
        return second_probability(self.learner, X)

    def _read(self, frame: Frame) -> Array:
        return self.probability(self.reader.read(frame))


@dataclass(frozen=True)
class ColumnModel(DirectModel):
    """A column of X that holds the probabilities."""

    encoding: Encoding

    def _read(self, frame: Frame) -> Array:
        return column_probabilities(self.encoding.read(frame))


def column_probabilities(features: Features) -> Array:
    values = features.to_array()[:, 0]
    count = np.count_nonzero(~((values >= 0) & (values <= 1)))
    if count:
        raise ValueError(
            f"Column {features.names[0]!r}, the precomputed probability, is missing (NaN) or "
            f"outside [0, 1] in {count} rows."
        )
    return values


def probability_floor(probability: Array, n_rows: float) -> float:
    """Half a row's share, or less if that is needed to keep the scores in order."""
    distance = np.minimum(probability, 1 - probability)
    return float(max(min(1 / max(n_rows, 2), distance[distance > 0].min(initial=1)) / 2, 2e-16))
