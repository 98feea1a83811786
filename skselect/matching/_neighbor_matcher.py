"""Nearest-neighbour matching."""

from .._inputs.options import check_number
from .._typing import (
    ColumnSpec,
    CrossValidator,
    Learner,
    Seed,
    SupportSpec,
)
from ._neighbor_base import NeighborMatcher, rule_of
from ._neighbor_rule import NeighborRule
from ._result import MatchingResult


class NearestNeighborMatcher(NeighborMatcher):
    """Nearest-neighbour matching on the propensity score.

    Each treated row's no-treatment outcome is the mean of the comparison rows nearest to its
    score, and the effect is the mean difference over the treated rows in the support.
    Rows at the same distance share a match equally, so the result never depends on row order.

    Parameters
    ----------
    treatment : str or int
        The column of X with two values. With numbers or booleans the larger is treated.
    n_neighbors : int, default=1
    replace : bool, default=True
        If False, each row is used once: the hardest rows to match (for "att", the highest
        scores) choose first.
    optimal : bool, default=False
        Use each row once, whatever ``replace`` says, and make the total distance least.
    caliper : float, optional
        The furthest match, in standard deviations of the score on ``scale``.
    variance_neighbors : int, optional
        Gives the standard error of R's Matching, which takes the score as known and the rows as
        independent. Each row's noise comes from this many neighbours in its group; 0 pools it.
    outcome_model : {"auto", "linear"}, learner or None, default=None
        A bias correction: match on the residuals of this model, as in :class:`PropensityMatcher`.
        With None, naming columns in ``adjust`` asks for "linear".
    treated_label, propensity, propensity_features, scale, support, trim
        As in :class:`PropensityMatcher`.
    estimand, adjust, exact, population_share, cv, n_jobs, random_state
        As in :class:`PropensityMatcher`.
    weight_type : {"sampling", "frequency"}, default="sampling"
        Whether ``sample_weight`` holds survey weights, whose scale has no meaning, or counts of
        repeated rows.

    Attributes
    ----------
    effect_, effect_se_ : float, or ndarray if y is 2-D
        The standard error is Abadie and Imbens's. It allows for unequal variances, a fitted logit
        or probit, and clusters.
    caliper_ : float
        The caliper in units of the score; infinite if there is none.
    support_ : ndarray of bool, of shape (n_samples,)
        False also for a row that needed a match and found none.
    propensity_, weights_, n_matched_, outcome_terms_, treated_mean_, untreated_mean_, risk_ratio_
        As in :class:`PropensityMatcher`.

    References
    ----------
    Abadie, A. and Imbens, G. W. (2006). Large sample properties of matching estimators for
    average treatment effects. Econometrica 74, 235-267.

    Abadie, A. and Imbens, G. W. (2016). Matching on the estimated propensity score. Econometrica
    84, 781-807.
    """

    def __init__(
        self,
        treatment: str | int,
        *,
        n_neighbors: int = 1,
        replace: bool = True,
        optimal: bool = False,
        caliper: float | None = None,
        variance_neighbors: int | None = None,
        treated_label: object = None,
        propensity: str | Learner = "logit",
        propensity_features: ColumnSpec = None,
        scale: str = "log-odds",
        support: SupportSpec = "density",
        trim: float = 0.0,
        estimand: str = "att",
        outcome_model: str | Learner | None = None,
        adjust: ColumnSpec = None,
        exact: ColumnSpec = None,
        population_share: float | None = None,
        cv: CrossValidator = 5,
        n_jobs: int | None = None,
        random_state: Seed = None,
        weight_type: str = "sampling",
    ) -> None:
        self.treatment = treatment
        self.n_neighbors = n_neighbors
        self.replace = replace
        self.optimal = optimal
        self.caliper = caliper
        self.variance_neighbors = variance_neighbors
        self.treated_label = treated_label
        self.propensity = propensity
        self.propensity_features = propensity_features
        self.scale = scale
        self.support = support
        self.trim = trim
        self.estimand = estimand
        self.outcome_model = outcome_model
        self.adjust = adjust
        self.exact = exact
        self.population_share = population_share
        self.cv = cv
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.weight_type = weight_type

    def _rule(self, has_clusters: bool) -> NeighborRule:
        if self.caliper is not None:
            check_number("caliper", self.caliper)
        return self._neighbor_rule(has_clusters, self.caliper)

    def _outcome_model(self) -> str | Learner | None:
        if self.outcome_model is None and self.adjust is not None:
            return "linear"
        return self.outcome_model

    def _set_attributes(self, result: MatchingResult) -> None:
        super()._set_attributes(result)
        self.caliper_ = rule_of(result).caliper_width(result.matched.overlap)

    def _describe(self, result: MatchingResult) -> tuple[str, dict[str, str]]:
        facts, caliper = self._neighbor_facts(result), rule_of(result).caliper
        if caliper is not None:
            facts["caliper"] = f"{caliper:g} standard deviations = {self.caliper_:.4g}"
        return "Nearest-neighbour matching", facts
