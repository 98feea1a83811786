"""Fitting a probability model: a probit, a logit, any classifier or a column."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from .._diagnostics import Diagnostic
from .._inputs.column_checks import crowding_diagnostics
from .._inputs.encoding import Encoding
from .._inputs.frame import Frame
from .._inputs.learner_input import LearnerInput
from .._numerics.arrays import Array
from .._numerics.design import Design
from .._numerics.features import Features
from .._numerics.variance import covariance
from .._numerics.weights import Weights
from .._typing import Learner, TableLike
from ..exceptions import SeparationError
from .binary_choice import BinaryFit, fit_binary
from .binary_term import BinaryTerm, logit, probit
from .folds import Folds
from .index_model import LinearIndex, ScoreInfluence
from .learners import CrossFitting, cross_fit_classifier
from .probability import (
    ClassifierModel,
    ColumnModel,
    DirectModel,
    IndexModel,
    ProbabilityModel,
    column_probabilities,
    probability_floor,
)


@dataclass(frozen=True)
class ProbabilityRole:
    """What the probability is for, which decides the choices and the wording of errors."""

    parameter: str  # that chooses the model
    features_parameter: str
    names: tuple[str, ...]  # of the built-in choices
    separation_way_out: str


class ProbabilityFit(ABC):
    """A fitted model with its training rows' values, which are cross-fitted for a classifier."""

    model: ProbabilityModel
    folds: Folds | None = None  # if it was cross-fitted

    @property
    @abstractmethod
    def log_odds(self) -> Array: ...

    @property
    @abstractmethod
    def probit_index(self) -> Array: ...

    @property
    def influence(self) -> ScoreInfluence | None:
        """None if standard errors take the model as known."""
        return None

    def predicted_log_odds(self) -> Array:
        """The training rows' log-odds as ``model`` gives them."""
        return self.log_odds

    def diagnostics(self) -> list[Diagnostic]:
        return []


@dataclass(frozen=True)
class IndexFit(ProbabilityFit):
    """A logit or probit."""

    model: IndexModel
    binary: BinaryFit
    features: Features
    labels: Array
    weights: Weights
    label_weights: tuple[float, float]

    @cached_property
    def _index(self) -> Array:
        return self.model.linear.index(self.features)

    @cached_property
    def log_odds(self) -> Array:
        return self.model.linear.log_odds(self.features, self._index)

    @property
    def probit_index(self) -> Array:
        coef = self.model.linear.capped_coef
        return self.features.dot(coef[1:], coef[0])

    @property
    def influence(self) -> ScoreInfluence:
        return ScoreInfluence(
            self.model.linear,
            self.features,
            self._index,
            np.broadcast_to(True, len(self.labels))
            if self.binary.limit is None
            else np.isfinite(self.log_odds),
            self.labels,
            self.label_weights,
        )

    @property
    def aliased_names(self) -> Array:
        return np.array(self.features.names, object)[~self.binary.term.design.basis.kept[1:]]

    @property
    def diverging_names(self) -> Array:
        return np.array(self.features.names, object)[self.binary.diverging[1:]]

    def standard_errors(self) -> Array:
        """Of the coefficients on [1, features]; NaN where aliased or infinite."""
        linear, binary = self.model.linear, self.binary
        working = linear.covariance
        if self.weights.need_sandwich or self.label_weights != (1.0, 1.0):
            factor = np.where(self.labels, *self.label_weights[::-1])
            scores = replace(binary.term, powers=False).scores
            meat = covariance(
                lambda: ((rows, s * factor[rows]) for rows, s in scores(binary.params)),
                self.weights,
            )
            working = working @ meat @ working
        se = np.sqrt(np.abs(((linear.to_raw @ working) * linear.to_raw).sum(axis=1)))
        return np.where(binary.diverging | ~binary.term.design.basis.kept, np.nan, se)

    def diagnostics(self) -> list[Diagnostic]:
        diagnostics = crowding_diagnostics(self.model.encoding, self.weights)
        if not self.binary.maximum.converged:
            message = f"The {self.model.name} did not converge."
            diagnostics.append(Diagnostic(message, ConvergenceWarning))
        return diagnostics


@dataclass(frozen=True)
class DirectFit(ProbabilityFit):
    """A classifier or a column."""

    model: DirectModel
    probability: Array
    X: TableLike | None = None  # what a classifier was fitted to
    folds: Folds | None = None

    @cached_property
    def log_odds(self) -> Array:
        return self.model.to_log_odds(self.probability)

    @property
    def probit_index(self) -> Array:
        return self.model.to_probit_index(self.probability)

    def predicted_log_odds(self) -> Array:
        if isinstance(self.model, ClassifierModel) and self.X is not None:
            return self.model.to_log_odds(self.model.probability(self.X))
        return self.log_odds


@dataclass(frozen=True, kw_only=True)
class ProbabilityInput(ABC):
    """The training rows' columns, in the form that the model takes."""

    population_share: float | None = None  # of label 1, if the labels were sampled unevenly

    @abstractmethod
    def fit(
        self, labels: Array, weights: Weights, warm: ProbabilityModel | None = None
    ) -> ProbabilityFit:
        """``warm`` is the same model on the whole sample, if this is a resample."""

    def _label_weights(self, labels: Array, weights: Weights) -> tuple[float, float]:
        """Each label's share in the population over its share in the sample."""
        if self.population_share is None:
            return 1.0, 1.0
        share = weights.values @ labels / weights.values.sum()
        return (1 - self.population_share) / (1 - share), self.population_share / share

    def _shift(self, labels: Array, weights: Weights) -> float:
        zero, one = self._label_weights(labels, weights)
        return float(np.log(one / zero))


@dataclass(frozen=True)
class IndexInput(ProbabilityInput):
    """For a logit or probit."""

    name: str
    role: ProbabilityRole
    encoding: Encoding
    features: Features
    tests_normality: bool = False
    tol: float = 1e-7
    max_iter: int = 100
    alpha: float = 0.0

    def fit(
        self, labels: Array, weights: Weights, warm: ProbabilityModel | None = None
    ) -> IndexFit:
        label_weights, weight = self._label_weights(labels, weights), weights.values
        if label_weights != (1.0, 1.0):
            weight = weight * np.where(labels, *label_weights[::-1])
        design = Design.build(self.features, weights.used_rows)
        rows, link = design.source_rows(slice(None)), logit if self.name == "logit" else probit
        term = BinaryTerm(design, 2.0 * labels[rows] - 1, weight[rows], link, self.tests_normality)
        start = None
        if isinstance(warm, IndexModel) and warm.encoding == self.encoding:
            start = warm.linear.coef
        penalty = design.ridge(term.weight, self.alpha) if self.alpha else None
        try:
            binary = fit_binary(
                term, tol=self.tol, max_iter=self.max_iter, start=start, penalty=penalty
            )
        except SeparationError as error:
            raise SeparationError(f"{error} {self.role.separation_way_out}") from None
        linear = LinearIndex.from_fit(binary)
        model = IndexModel(self.name, self.encoding.column_names, self.encoding, linear)
        return IndexFit(model, binary, self.features, labels, weights, label_weights)


@dataclass(frozen=True)
class ClassifierInput(ProbabilityInput):
    """For a user's classifier, which is cross-fitted."""

    learner: Learner
    reader: LearnerInput
    X: TableLike
    cross_fitting: CrossFitting

    def fit(
        self, labels: Array, weights: Weights, warm: ProbabilityModel | None = None
    ) -> DirectFit:
        whole, held_out, folds = cross_fit_classifier(
            self.learner, self.X, labels, weights, self.cross_fitting
        )
        model = ClassifierModel(
            name=f"{type(self.learner).__name__}, cross-fitted",
            column_names=self.reader.column_names,
            floor=probability_floor(held_out[weights.values > 0], weights.effective_size),
            shift=self._shift(labels, weights),
            reader=self.reader,
            learner=whole,
        )
        return DirectFit(model, held_out, self.X, folds)


@dataclass(frozen=True)
class ColumnInput(ProbabilityInput):
    """For probabilities that are a column of X."""

    encoding: Encoding
    probability: Array

    def fit(
        self, labels: Array, weights: Weights, warm: ProbabilityModel | None = None
    ) -> DirectFit:
        floor = probability_floor(self.probability[weights.values > 0], weights.effective_size)
        shift = self._shift(labels, weights)
        model = ColumnModel("precomputed", self.encoding.column_names, floor, shift, self.encoding)
        return DirectFit(model, self.probability)


def check_probability_model(model: str | Learner, role: ProbabilityRole) -> None:
    is_named = isinstance(model, str) and model in role.names
    if not is_named and not hasattr(model, "predict_proba"):
        raise ValueError(
            f"{role.parameter} must be {', '.join(map(repr, role.names))} or a classifier with "
            f"predict_proba; got {model!r}."
        )


def read_probability_input(
    model: str | Learner,
    role: ProbabilityRole,
    frame: Frame,
    columns: list[int],
    cross_fitting: CrossFitting,
    *,
    population_share: float | None = None,
    tests_normality: bool = False,
    ignores_unknown: bool = False,
) -> ProbabilityInput:
    """The input for ``model``, which :func:`check_probability_model` has passed."""
    if not isinstance(model, str):
        reader = LearnerInput.learn(frame, columns, model)
        return ClassifierInput(
            model, reader, reader.read(frame), cross_fitting, population_share=population_share
        )
    if model != "precomputed":
        encoding = Encoding.learn(frame, columns, ignores_unknown)
        features = encoding.read_complete(frame)
        return IndexInput(
            model, role, encoding, features, tests_normality, population_share=population_share
        )
    if len(columns) != 1:
        raise ValueError(
            f"{role.parameter}='precomputed' needs one column of scores, but has {len(columns)} to "
            f"choose from. Name it in {role.features_parameter}."
        )
    encoding = Encoding.numeric(frame, columns[0])
    probability = column_probabilities(encoding.read_complete(frame))
    return ColumnInput(encoding, probability, population_share=population_share)
