"""Nearest-neighbour matching on the covariates themselves."""

from collections.abc import Mapping

from joblib import effective_n_jobs

from .._inputs.frame import Frame
from .._inputs.options import check_choice
from .._numerics.arrays import Array
from .._numerics.weights import Weights
from .._typing import ColumnSpec, CrossValidator, Learner, Seed
from ._matched_linear import MatchedLinearModel
from ._metric import Metric
from ._neighbor_base import NeighborMatcher
from ._neighbor_rule import NeighborRule
from ._result import MatchingResult


class MahalanobisMatcher(NeighborMatcher):
    """Nearest-neighbour matching on the Mahalanobis distance between covariates.

    Rows at the same distance share a match equally, so the result never depends on row order. With
    more than a few continuous features even the nearest rows differ, which biases the effect, so
    an outcome model corrects for that. It has no part in who is matched to whom.

    Parameters
    ----------
    treatment : str or int
        The column of X with two values. With numbers or booleans the larger is treated.
    features : column spec, optional
        None means all columns but the treatment.
    n_neighbors : int, default=1
    replace : bool, default=True
        If False, each row is used once, and the rows that are hardest to match choose first.
    optimal : bool, default=False
        Use each row once, whatever ``replace`` says, and make the total distance least.
    caliper : mapping of column to float, optional
        The most that a match may differ in each of those columns, in the column's own units.
    exact : column spec, optional
        Columns in which a match must be equal.
    estimand : {"att", "atc", "ate"}, default="att"
    outcome_model : {"auto", "linear"}, learner or None, default="auto"
        The bias correction. "linear" is Abadie and Imbens's, by least squares on the matched rows.
    adjust : column spec, optional
        That model's columns; by default the features.
    covariance : {"pooled", "total"}, default="pooled"
        Within the two groups, as in MatchIt; or over all rows, as in R's Matching.
    n_jobs : int, optional
        Threads for the tree's queries, and a learner's folds. None gives the queries every core.
    variance_neighbors, treated_label, cv, random_state, weight_type
        As in :class:`NearestNeighborMatcher`.

    Attributes
    ----------
    effect_, effect_se_, weights_, support_, n_matched_, treated_mean_, untreated_mean_
        As in :class:`NearestNeighborMatcher`.
    propensity_ : ndarray of shape (n_samples,)
        From a logit on the features. It orders the greedy matches and serves the diagnostics.

    References
    ----------
    Rubin, D. B. (1980). Bias reduction using Mahalanobis-metric matching. Biometrics 36, 293-298.

    Abadie, A. and Imbens, G. W. (2011). Bias-corrected matching estimators for average treatment
    effects. Journal of Business and Economic Statistics 29, 1-11.
    """

    propensity, scale, support, trim, population_share = "logit", "log-odds", None, 0.0, None
    _features_option = "features"
    _score_penalty = 0.01  # so that no row's score is infinite, and none is left out for it
    _linear_model = MatchedLinearModel

    def __init__(
        self,
        treatment: str | int,
        *,
        features: ColumnSpec = None,
        n_neighbors: int = 1,
        replace: bool = True,
        optimal: bool = False,
        caliper: Mapping[str | int, float] | None = None,
        exact: ColumnSpec = None,
        estimand: str = "att",
        outcome_model: str | Learner | None = "auto",
        adjust: ColumnSpec = None,
        covariance: str = "pooled",
        variance_neighbors: int | None = None,
        treated_label: object = None,
        cv: CrossValidator = 5,
        n_jobs: int | None = None,
        random_state: Seed = None,
        weight_type: str = "sampling",
    ) -> None:
        self.treatment = treatment
        self.features = features
        self.n_neighbors = n_neighbors
        self.replace = replace
        self.optimal = optimal
        self.caliper = caliper
        self.exact = exact
        self.estimand = estimand
        self.outcome_model = outcome_model
        self.adjust = adjust
        self.covariance = covariance
        self.variance_neighbors = variance_neighbors
        self.treated_label = treated_label
        self.cv = cv
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.weight_type = weight_type

    def _rule(self, has_clusters: bool) -> NeighborRule:
        check_choice("covariance", self.covariance, ("pooled", "total"))
        return self._neighbor_rule(has_clusters, workers=effective_n_jobs(self.n_jobs or -1))

    def _metric(self, frame: Frame, columns: list[int], treated: Array, weights: Weights) -> Metric:
        groups = treated if self.covariance == "pooled" else None
        return Metric.learn(frame, columns, self.caliper, groups, weights)

    def _describe(self, result: MatchingResult) -> tuple[str, dict[str, str]]:
        metric, facts = result.setup.metric, self._neighbor_facts(result)
        assert metric is not None
        if metric.calipers:
            facts["caliper"] = ", ".join(
                f"{width:g} in {own.names[0]!r}" for own, width in metric.calipers
            )
        return "Mahalanobis matching", facts
