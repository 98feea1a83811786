"""A fitted match: what it predicts, and what it found."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from .._base import Result
from .._inputs.frame import Frame
from .._inputs.groups import FOLD_HINT, Strata, Treatment
from .._models.probability import ProbabilityModel
from .._numerics.arrays import Array
from .._numerics.weights import Weights
from ._adjustment import OutcomeModel, ScoredSample
from ._balance import Balance
from ._effect_curve import EffectCurve
from ._matching import (
    COMPARISON,
    Matching,
    MatchingOptions,
    find_overlap,
    match,
    row_weights,
)
from ._means import Means
from ._metric import Metric
from ._rules import MatchingRule


@dataclass(frozen=True)
class MatchingSetup:
    """The options as they stood at fit, and how X and y were read."""

    options: MatchingOptions
    rule: MatchingRule
    treatment: Treatment
    strata: Strata | None
    outcome_model: OutcomeModel | None
    outcome_names: list[str] | None  # None if y was 1-D
    outcome_bounds: Array | None  # (2, n_outcomes, 1) that predictions stay within
    weight_type: str
    metric: Metric | None  # if rows are matched on their features
    outcome_labels: list[str] | None  # the names; also of a 1-D y, if it has one
    has_outcome: bool

    def require_outcome(self) -> None:
        if not self.has_outcome:
            raise ValueError("This needs outcomes, but y is None. Fit again with y.")

    def settled(self, matched: Matching, has_same_columns: bool = True) -> "MatchingSetup":
        """With the bandwidths, and the outcome model's terms, held as in ``matched``."""
        model = self.outcome_model
        if model is not None and has_same_columns:
            model = model.settled(matched.adjustments)
        return replace(self, rule=self.rule.settled(matched), outcome_model=model)

    def shaped(self, values: Array) -> Any:
        """Outcomes go last, and that axis is dropped if y was 1-D."""
        if self.outcome_names is not None:
            return values.T
        return values[0] if values.ndim > 1 else float(values[0])


@dataclass(frozen=True)
class MatchingReport:
    """What a complete fit knows about its training rows; a resample skips it."""

    effect_se: Array  # (n_outcomes,)
    means: Means
    row_weights: Array  # (n_rows,) the matching weights
    in_support: Array
    log_odds: Array  # cross-fitted for a classifier
    predicted_log_odds: Array  # as the fitted score gives them for the same rows
    strata: Array | None
    balance: Balance
    score_se: Array | None  # of a logit's or probit's coefficients


@dataclass(frozen=True)
class MatchingResult(Result):
    """The score, the support and the matches."""

    setup: MatchingSetup
    score: ProbabilityModel
    matched: Matching
    treated: Array  # (n_rows,)
    weights: Weights
    full_report: MatchingReport | None = None

    @property
    def report(self) -> MatchingReport:
        assert self.full_report is not None
        return self.full_report

    @property
    def statistic(self) -> float | Array:
        return self.setup.shaped(self.matched.effect)

    @property
    def statistic_names(self) -> list[str] | None:
        return self.setup.outcome_labels

    def comparison_predictions(
        self, frame: Frame, y: Array, weight: Array
    ) -> tuple[Array, Array, Array]:
        """The comparison rows' outcomes, predictions and weights, as a score takes them."""
        rows = ~self.setup.treatment.read(frame, weight) & (weight > 0)
        if np.count_nonzero(rows) < 2:
            raise ValueError(f"There are too few comparison rows to score. {FOLD_HINT}")
        predictions = self.impute(frame, self.score.log_odds(frame))[1]
        return self.setup.shaped(y[:, rows]), self.setup.shaped(predictions[:, rows]), weight[rows]

    def read_strata(self, frame: Frame) -> Array | None:
        return None if self.setup.strata is None else self.setup.strata.read(frame)

    def impute(
        self, frame: Frame, log_odds: Array, leave_own_out: bool = False
    ) -> tuple[Array, Array]:
        """Whether each row is supported, and its no-treatment outcome, (n_outcomes, n_rows)."""
        self.setup.require_outcome()
        overlap, donors = self.matched.overlap, self.matched.donors[COMPARISON]
        imputer, strata, sources = donors.imputer, self.read_strata(frame), donors.imputer.sources
        nearest: Any
        if self.setup.metric is None:
            inside, values, nearest = self._along_score(log_odds, strata)
        else:
            nearest = self.setup.metric.read(frame, strata)
            inside, values = imputer.reaches(nearest), imputer.predict(nearest)
        model = self.setup.outcome_model
        if model is not None and donors.adjustment is not None:
            values += donors.adjustment.predict(model.with_score(model.read(frame), log_odds))
        if leave_own_out:
            own_fit = overlap.groups[COMPARISON].y - sources.y  # m(x), without the row
            values[:, sources.rows] = own_fit + imputer.leave_one_out(nearest[sources.rows])
        if self.setup.outcome_bounds is not None:
            values = values.clip(*self.setup.outcome_bounds)
        return inside, values

    def _along_score(self, log_odds: Array, strata: Array | None) -> tuple[Array, Array, Any]:
        """Whether each row is supported, its imputed residual, and the position that is read."""
        overlap, imputer = self.matched.overlap, self.matched.donors[COMPARISON].imputer
        line, sources = overlap.line, imputer.sources
        x = line.place(line.score(log_odds), strata)
        inside, nearest = overlap.support.locate(x)
        inside &= np.isfinite(log_odds) & imputer.reaches(x)
        if strata is None:
            return inside, imputer.predict(nearest), nearest
        # A stratum without support uses its own comparisons or, if it has none, everyone's.
        nearest = np.where(np.isnan(nearest), x, nearest)
        has_donors = np.isin(line.strata(x), line.strata(sources.x))
        values = np.outer(sources.y @ sources.weight / sources.weight.sum(), np.ones(len(x)))
        if has_donors.any():
            values[:, has_donors] = imputer.predict(nearest[has_donors])
        return inside, values, nearest

    def unadjusted_effect(self) -> Array:
        """The effect as it would be without an outcome model, (n_outcomes,)."""
        setup, report = self.setup, self.report
        # The overlap holds the outcomes.
        sample = ScoredSample(
            report.log_odds, self.treated, report.strata, self.weights, np.empty(0)
        )
        return match(sample, setup.options, self.matched.overlap, setup.rule.imputer).effect

    @cached_property
    def effect_curve(self) -> EffectCurve:
        self.setup.require_outcome()
        return EffectCurve.fit(self.matched, self.weights)

    def effect_curve_se(self, grid: Array, outcome: int) -> Array:
        """The curve's pointwise standard error."""
        matched, curve = self.matched, self.effect_curve
        used = matched.source_weights(None)
        influence = curve.centred(
            matched, self.setup.rule.influence(matched, used, self.weights).direct
        )
        return curve.standard_error(grid, matched, influence[outcome], self.weights)

    def matches_as_in_fit(self, frame: Frame, log_odds: Array, treated: Array) -> bool:
        """Whether every row has the score, treatment and stratum that it had in the fit.

        Nothing else decides who is matched to whom, but for the place if that is matched on.
        """
        metric, fitted = self.setup.metric, self.matched.overlap.coordinates
        if metric is not None and fitted is not None and len(fitted) == frame.n_rows:
            own = metric.read(frame, None)
            if not (
                np.allclose(own.axes, fitted.axes) and np.array_equal(own.calipers, fitted.calipers)
            ):
                return False
        return (
            np.array_equal(treated, self.treated)
            and np.allclose(log_odds, self.report.predicted_log_odds, rtol=0, atol=1e-12)
            and np.array_equal(self.read_strata(frame), self.report.strata)  # type: ignore[arg-type]
        )

    def rematch(self, frame: Frame, log_odds: Array, treated: Array, weights: Weights) -> Array:
        """The matching weights of other rows, matched to each other as the fit matched its own."""
        setup = self.setup.settled(self.matched)
        rule, model = setup.rule, setup.outcome_model
        if model is not None and not model.has_weights:
            model = None
        strata = (
            None if setup.strata is None else Strata.learn(frame, list(setup.strata.columns))[1]
        )
        adjust = None if model is None else model.with_score(model.read(frame), log_odds)
        coordinates = None if setup.metric is None else setup.metric.read(frame, strata)
        sample = ScoredSample(
            log_odds,
            treated,
            strata,
            weights,
            np.zeros((1, frame.n_rows)),
            model,
            adjust,
            None,
            coordinates,
        )
        overlap = find_overlap(sample, setup.options, rule.reach)
        matched = match(sample, setup.options, overlap, rule.imputer)
        used = matched.source_weights(adjust)
        return row_weights(matched, used, frame.n_rows)[0]
