"""Regressions that only serve to take the outcome features out of other quantities."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from sklearn.base import is_classifier

from .._inputs.any_columns import AnyColumns, ColumnValues
from .._inputs.frame import Frame
from .._numerics.arrays import Array, row_blocks
from .._numerics.features import Features
from .._numerics.weights import Weights
from .._pipelines import refuse_frozen
from .._typing import Learner
from .flexible.regression import FlexibleFit, fit_flexible, searched_size, specify
from .flexible.subsample import Subsample, independent_unit
from .flexible.terms import Filling
from .flexible.wide import Half, WideFit, WideReader, WideRegression
from .learners import CrossFitting, LearnerTask, expected_outcome


class Predictor(ABC):
    """A fitted regression of some targets on the outcome features."""

    @abstractmethod
    def predict(self, frame: Frame) -> Array:
        """(n_targets, n_rows), from a frame of those features alone."""


@dataclass(frozen=True)
class Unstandardised(Predictor):
    """A regression of standardised targets, back in their units."""

    inner: Predictor
    center: Array  # (n_targets, 1)
    scale: Array

    def predict(self, frame: Frame) -> Array:
        return self.center + self.scale * self.inner.predict(frame)


@dataclass(frozen=True)
class NuisanceFit:
    """A regression, and its predictions for the training rows, which are not overfitted."""

    predictor: Predictor
    held_out: Array  # (n_targets, n_rows)
    # Makes instruments for the first target, (k, n_rows), safe from the regression's shrinkage.
    purge: Callable[[Array], Array] = np.asarray
    # From mass to the c for which Σ mass · fitted = Σ c · target; 0 if they are not known.
    target_weights: Callable[[Array], Array] = np.zeros_like


@dataclass(frozen=True)
class Request:
    """What a regression is for."""

    for_new_rows: bool = False
    # Leave-one-out fits give honest residuals. But beside the features they betray the row's own
    # target, so they must not become a regressor.
    for_residuals: bool = False
    # A target without noise calls for many terms, with which a noisy one would extrapolate wildly.
    first_target_chooses_terms: bool = False


class Nuisance(ABC):
    """The training rows' outcome features, and a way to regress on them."""

    name: str  # for summaries
    searched: Features  # those that the built-in regression has read
    chooses_terms = False  # on the rows that it then predicts

    def fit(self, targets: Array, weights: Weights, index: Array, request: Request) -> NuisanceFit:
        """The regression on the rows with weight.

        ``targets`` is (n_targets, n_rows). They are standardised first, so that a penalty does not
        depend on their units. ``index`` is the selection index.
        """
        targets = np.where(weights.values > 0, targets, 0.0)
        share = weights.values / weights.values.sum()
        center = (targets @ share)[:, None]
        scale = np.sqrt((targets - center) ** 2 @ share)[:, None]
        scale[scale <= 1e-14 * np.abs(center)] = 0.0  # constant but for rounding
        standard = (targets - center) / np.where(scale, scale, np.inf)
        fit = self._fit(standard, weights, index, request)
        predictor = Unstandardised(fit.predictor, center, scale)
        return replace(fit, predictor=predictor, held_out=center + scale * fit.held_out)

    @abstractmethod
    def _fit(
        self, targets: Array, weights: Weights, index: Array, request: Request
    ) -> NuisanceFit: ...


@dataclass(frozen=True)
class LearnerPredictor(Predictor):
    """A clone of ``nuisance_estimator`` for each target."""

    learners: list[Learner]

    def predict(self, frame: Frame) -> Array:
        return np.array([expected_outcome(own, frame.container) for own in self.learners])


class LearnerNuisance(Nuisance):
    """A user's regressor, cross-fitted."""

    def __init__(self, learner: Learner, frame: Frame, cross_fitting: CrossFitting) -> None:
        self.learner, self.X, self.cross_fitting = learner, frame.container, cross_fitting
        self.name = f"{type(learner).__name__}, cross-fitted"
        self.searched = Features((), (), frame.n_rows)

    def _fit(self, targets: Array, weights: Weights, index: Array, request: Request) -> NuisanceFit:
        rows, task = np.flatnonzero(weights.values), LearnerTask(self.learner, self.X, weights)
        folds, n_jobs = self.cross_fitting.folds(rows, None, weights), self.cross_fitting.n_jobs
        learners, held_out = task.cross_fit(
            targets, folds, n_jobs, rows if request.for_new_rows else None
        )
        return NuisanceFit(LearnerPredictor(learners), held_out)


@dataclass(frozen=True)
class LinearPart:
    """The selection index's linear regression on the features.

    The mean Mills ratio is a curve in it, which terms in single columns would follow poorly.
    """

    filling: Filling
    center: Array
    coef: Array

    @classmethod
    def learn(cls, features: Features, index: Array, sample: Subsample) -> "LinearPart":
        values, weight = features.take(sample.rows), sample.weight
        filling = Filling.learn(values, weight)
        values = filling(values)
        center = values @ weight / weight.sum()
        values -= center[:, None]
        values[np.ptp(values, axis=1) == 0] = 0.0
        gram = (values * weight) @ values.T
        scale = np.sqrt(np.where(gram.diagonal(), gram.diagonal(), 1.0))
        standard = gram / np.outer(scale, scale) + 1e-8 * np.eye(len(gram))  # dummies may sum to 1
        cross = values @ (weight * index[sample.rows])
        return cls(filling, center, np.linalg.solve(standard, cross / scale) / scale)

    def appended_to(self, features: Features) -> Features:
        if len(features) < 2:
            return features
        part = np.empty(features.n_rows)
        for rows in row_blocks(features.n_rows, 4096):
            block = features.read(rows, np.empty((len(features), rows.stop - rows.start)))
            part[rows] = self.coef @ (self.filling(block) - self.center[:, None])
        # Rounded, so that equal rows stay equal whatever BLAS does.
        return features + Features.single(part.round(9), "selection index")


@dataclass(frozen=True)
class BuiltInPredictor(Predictor):
    """The flexible regression, plus a ridge for the columns that are too many for it."""

    columns: AnyColumns
    linear: LinearPart
    flexible: FlexibleFit | None
    intercept: Array  # (n_targets, 1)
    wide: WideFit | None = None

    def predict(self, frame: Frame) -> Array:
        values = self.columns.read(frame)
        total = np.repeat(self.intercept, frame.n_rows, axis=1)
        if self.flexible is not None:
            total += self.flexible.predict(self.linear.appended_to(values.searched))
        if self.wide is not None:
            total += self.wide.predict(values.searched + values.others, values.indicators)
        return total


class BuiltInNuisance(Nuisance):
    """``nuisance_estimator="auto"``."""

    name = "built-in"
    chooses_terms = True

    def __init__(self, frame: Frame, favoured: list[int], cross_fitting: CrossFitting) -> None:
        self.columns, self.cross_fitting = AnyColumns.learn(frame, favoured), cross_fitting
        self.values: ColumnValues = self.columns.read(frame)
        self.searched = self.values.searched

    def _fit(self, targets: Array, weights: Weights, index: Array, request: Request) -> NuisanceFit:
        ties = Features.unnamed(targets) + self.searched
        sample = Subsample.along(index, ties, weights, searched_size(weights))
        linear = LinearPart.learn(self.searched, index, sample)
        features, flexible, held_out = linear.appended_to(self.searched), None, 0 * targets
        searched = targets[:1] if request.first_target_chooses_terms else targets
        specification = specify(features, searched, sample)
        if specification is not None:
            flexible, held_out = fit_flexible(
                specification, features, targets, weights, None, request.for_residuals
            )
        intercept = -(held_out @ weights.values / weights.values.sum())[:, None]
        held_out += intercept
        predictor = BuiltInPredictor(self.columns, linear, flexible, intercept)
        fit = NuisanceFit(predictor, held_out)
        if flexible is not None:
            fit = replace(fit, target_weights=partial(flexible.weights_with_intercept, features))
        if not self.values.is_wide:
            return fit
        regression = self._wide_regression(weights, sample)
        wide, rest = regression.fit(targets - held_out)
        purge = partial(regression.purged, rest[0])
        return NuisanceFit(
            replace(predictor, wide=wide), held_out + rest, purge, fit.target_weights
        )

    def _wide_regression(self, weights: Weights, sample: Subsample) -> WideRegression:
        """The searched columns come in again: their slopes took up part of the others' effects."""
        dense, indicators = self.searched + self.values.others, self.values.indicators
        reader = WideReader(Filling.learn(dense.take(sample.rows), sample.weight))
        folds = self.cross_fitting.folds(np.flatnonzero(weights.values), None, weights)
        weight, halves = weights.values / independent_unit(weights), []
        for own in (folds[::2], folds[1::2]):
            rows = np.sort(np.concatenate([test for _, test in own]))
            halves.append(Half(rows, reader(dense, indicators, rows), weight[rows]))
        return WideRegression(reader, tuple(halves), weight)


def read_nuisance(
    model: str | Learner, frame: Frame, favoured: list[int], cross_fitting: CrossFitting
) -> Nuisance:
    """``frame`` holds the outcome features, and ``favoured`` those that selection reads too."""
    if isinstance(model, str) and model == "auto":
        return BuiltInNuisance(frame, favoured, cross_fitting)
    if isinstance(model, type) or not hasattr(model, "predict") or is_classifier(model):
        raise ValueError(f"nuisance_estimator must be 'auto' or a regressor; got {model!r}.")
    assert not isinstance(model, str)
    refuse_frozen(model, "nuisance_estimator must learn several targets")
    return LearnerNuisance(model, frame, cross_fitting)
