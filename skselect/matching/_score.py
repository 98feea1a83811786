"""The propensity score, from a logit, a probit, any classifier or a column."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.special import logit as to_log_odds
from sklearn.exceptions import ConvergenceWarning

from .._base import Diagnostic, quoted
from .._inputs.column_checks import crowding_message
from .._inputs.encoding import Encoding
from .._inputs.frame import Frame
from .._inputs.learner_input import LearnerInput
from .._models.binary_choice import BinaryTerm, fit_binary, logit, probit
from .._models.index_model import IndexModel, ScoreInfluence
from .._models.learners import FittedClassifier, cross_fit_classifier, interior, probability_floor
from .._numerics.arrays import Array
from .._numerics.design import Design
from .._numerics.features import Features
from .._numerics.variance import Sandwich
from .._numerics.weights import Weights
from ..exceptions import IdentificationWarning, SeparationError
from ._covariate_checks import SEPARATION_WAY_OUT


@dataclass(frozen=True)
class Score:
    """A fitted score. ``model`` is None if it is read from a column."""

    name: str
    reader: Encoding | LearnerInput
    model: IndexModel | FittedClassifier | None = None
    floor: float = 0.0
    shift: float = 0.0  # from the sample's log-odds to the population's

    def log_odds(self, frame: Frame) -> Array:
        if isinstance(self.reader, LearnerInput):
            assert isinstance(self.model, FittedClassifier)
            return to_log_odds(self.model.probability(self.reader.read(frame))) + self.shift
        features = self.reader.read(frame)
        if not isinstance(self.model, IndexModel):
            return to_log_odds(interior(_probabilities(features), self.floor)) + self.shift
        with np.errstate(invalid="ignore"):
            index = self.model.index(features)
        self.reader.check(features, index)
        return self.model.log_odds(features, index)


@dataclass(frozen=True)
class FittedScore:
    score: Score
    log_odds: Array  # of the training rows; cross-fitted for a classifier
    predicted_log_odds: Array  # as ``score`` gives them
    influence: ScoreInfluence | None = None
    coef_se: Array | None = None
    diagnostics: list[Diagnostic] = field(default_factory=list)


@dataclass(frozen=True)
class ScoreInput:
    """The covariates of the training rows, in the form that the model takes."""

    reader: Encoding | LearnerInput
    X: Any

    @classmethod
    def read(cls, propensity: Any, frame: Frame, columns: list[int]) -> "ScoreInput":
        if not isinstance(propensity, str):
            reader = LearnerInput.learn(frame, columns, propensity)
            return cls(reader, reader.read(frame))
        if propensity != "precomputed":
            encoding = Encoding.learn(frame, columns)
        elif len(columns) == 1:
            encoding = Encoding((columns[0],), (frame.names[columns[0]],), (None,))
        else:
            raise ValueError(
                f"propensity='precomputed' needs one column of scores, but has {len(columns)} to "
                "choose from. Name it in propensity_features."
            )
        return cls(encoding, encoding.read_complete(frame))

    def fit(
        self, matcher: Any, treated: Array, weights: Weights, warm: Score | None, is_complete: bool
    ) -> FittedScore:
        weight = weights.values
        groups, sample_share = (1.0, 1.0), weight @ treated / weight.sum()
        if matcher.population_share is not None:
            share = matcher.population_share
            groups = (1 - share) / (1 - sample_share), share / sample_share
        shift = float(np.log(groups[1] / groups[0]))
        if isinstance(self.reader, LearnerInput):
            classifier, probability = cross_fit_classifier(
                matcher.propensity,
                self.X,
                treated,
                weights,
                5,
                matcher.random_state,
                matcher.n_jobs,
            )
            name = f"{type(matcher.propensity).__name__}, cross-fitted"
            predicted = classifier.probability(self.X) if is_complete else probability
            return FittedScore(
                Score(name, self.reader, classifier, 0.0, shift),
                to_log_odds(probability) + shift,
                to_log_odds(predicted) + shift,
            )
        if matcher.propensity == "precomputed":
            probability = _probabilities(self.X)
            floor = probability_floor(probability[weight > 0], weights.effective_size)
            log_odds = to_log_odds(interior(probability, floor)) + shift
            return FittedScore(
                Score("precomputed", self.reader, None, floor, shift), log_odds, log_odds
            )
        start = None
        if warm is not None and isinstance(warm.model, IndexModel) and warm.reader == self.reader:
            start = warm.model.coef
        return self._fit_index(
            matcher.propensity == "logit", treated, weights, groups, start, is_complete
        )

    def _fit_index(
        self,
        is_logit: bool,
        treated: Array,
        weights: Weights,
        groups: tuple[float, float],
        start: Array | None,
        is_complete: bool,
    ) -> FittedScore:
        features, weight = self.X, weights.values
        if groups != (1.0, 1.0):
            weight = weight * np.where(treated, *groups[::-1])
        design = Design.build(features, weights.used_rows)
        rows = design.source_rows(slice(None))
        term = BinaryTerm(
            design, 2.0 * treated[rows] - 1, weight[rows], logit if is_logit else probit
        )
        try:
            fit = fit_binary(term, tol=1e-7, max_iter=100, start=start)
        except SeparationError as error:
            raise SeparationError(f"{error} {SEPARATION_WAY_OUT}") from None
        model, to_raw, covariance = IndexModel.from_fit(fit), design.basis.to_raw, fit.covariance
        index = model.index(features)
        log_odds = model.log_odds(features, index)
        influence = ScoreInfluence(
            features, to_raw, covariance, is_logit, index, log_odds, treated, groups
        )

        names, diagnostics = np.array(features.names, dtype=object), []
        if not design.basis.kept.all():
            aliased = quoted(names[~design.basis.kept[1:]])
            diagnostics.append(
                Diagnostic(f"Aliased, and left out of the propensity model: {aliased}.")
            )
        diverging = fit.diverging
        if diverging.any():
            message = (
                f"{quoted(names[diverging[1:]])} predicts the treatment without error on "
                f"{np.count_nonzero(np.isinf(log_odds[rows])):,} rows, all outside the support."
            )
            diagnostics.append(Diagnostic(message))
        if not fit.maximum.converged:
            diagnostics.append(
                Diagnostic("The propensity model did not converge.", ConvergenceWarning)
            )
        assert isinstance(self.reader, Encoding)
        if crowding := crowding_message(self.reader, weights.effective_size):
            diagnostics.append(Diagnostic(crowding, IdentificationWarning))
        if is_complete and (weights.need_sandwich or groups != (1.0, 1.0)):
            factor = np.where(treated, *groups[::-1])
            meat = Sandwich(weights).meat(
                lambda: ((own, block * factor[own]) for own, block in term.scores(fit.params))
            )
            covariance = covariance @ meat @ covariance
        se = np.sqrt(np.abs(((to_raw @ covariance) * to_raw).sum(axis=1)))
        se[diverging | ~design.basis.kept] = np.nan
        score = Score("logit" if is_logit else "probit", self.reader, model)
        return FittedScore(score, log_odds, log_odds, influence, se, diagnostics)


def _probabilities(features: Features) -> Array:
    values = features.to_array()[:, 0]
    count = np.count_nonzero(~((values >= 0) & (values <= 1)))
    if count:
        raise ValueError(
            f"Column {features.names[0]!r}, the precomputed propensity, is missing (NaN) or "
            f"outside [0, 1] in {count} rows."
        )
    return values
