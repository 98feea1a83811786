"""Matching on a score: who is averaged, what is imputed for them, and the effect."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import logit

from .._numerics.arrays import Array
from ..exceptions import EstimationError, NoOverlapError
from ..smoothing._points import SortedRows
from ._adjustment import Adjustment, OutcomeModel, ScoredSample
from ._density_support import density_support
from ._imputers import Imputer, KernelImputer
from ._kd_index import Places
from ._score_line import ScoreLine, lay_out
from ._support import Support, interval_support

COMPARISON, TREATED = 0, 1
_TARGETS = {"att": [TREATED], "atc": [COMPARISON], "ate": [TREATED, COMPARISON]}


@dataclass(frozen=True)
class MatchingOptions:
    """Where rows are compared, and whose effect is wanted."""

    on_probability: bool
    support: str | tuple[float, float] | None
    trim: float
    estimand: str
    population_share: float | None

    @property
    def source_groups(self) -> list[int]:
        """The comparisons are always among them, since ``predict`` needs those."""
        return [COMPARISON] if self.estimand == "att" else [COMPARISON, TREATED]


@dataclass(frozen=True)
class Overlap:
    """Both groups on the score line, comparison first, and which of their points are supported."""

    line: ScoreLine
    groups: tuple[SortedRows, SortedRows]
    support: Support
    inside: tuple[Array, Array]
    coordinates: Places | None  # by the caller's rows

    def places(self, group: int) -> Any:
        """Where a group's points are: their coordinates if there are any, or their positions."""
        own = self.groups[group]
        return own.x if self.coordinates is None else self.coordinates[own.rows[own.starts]]


ImputerFactory = Callable[[Overlap, int, SortedRows], Imputer]


@dataclass(frozen=True)
class Donors:
    """One group as the source of imputed outcomes. The imputer holds y - m(x)."""

    imputer: Imputer
    adjustment: Adjustment | None


@dataclass(frozen=True)
class MatchingDirection:
    """One group's supported rows, matched to the other group."""

    group: int
    targets: SortedRows  # with y - m(x)
    donors: Donors
    supported: Array  # positions among the target points
    matches: Any  # the imputer's record
    matched: Array  # (n_points,) the fraction of each target point that has a match
    share: Array  # (n_points,) what a unit of the point's weight counts for in the effect
    imputed: Array  # (n_outcomes, n_points), 0 where the share is
    n_rows: int  # of the whole sample

    @property
    def sign(self) -> int:
        return 1 if self.group == TREATED else -1

    @cached_property
    def mass(self) -> Array:
        return self.share * self.targets.points.weight

    @cached_property
    def effect(self) -> Array:
        """± Σ mass · (y - imputed) / Σ mass, (n_outcomes,)."""
        return self.sign * (self.targets.points.mean - self.imputed) @ self.mass / self.mass.sum()

    def source_weights(self, share: Array, adjust: Any) -> Array:
        """Per-unit weights on the sources' outcomes that impute this share of the targets.

        With ``adjust``, the outcome model's columns, they include what goes through that model.
        """
        imputer, adjustment = self.donors.imputer, self.donors.adjustment
        sources, mass = imputer.sources, share * self.targets.points.weight
        weights = sources.to_rows(imputer.weights(self.matches, mass[self.supported]))
        if adjustment is None or adjust is None:
            return weights
        signed = np.zeros(self.n_rows)
        signed[self.targets.rows] = self.targets.to_rows(share) * self.targets.weight
        signed[sources.rows] = -weights * sources.weight
        return weights + adjustment.outcome_weights(adjust, sources, signed)


@dataclass(frozen=True)
class Matching:
    """One direction for the effect on the treated or on the comparisons, both for the ATE."""

    overlap: Overlap
    donors: dict[int, Donors]  # by source group; always has the comparison group
    directions: tuple[MatchingDirection, ...]
    mix: Array  # each direction's part in the effect
    has_fixed_mix: bool  # set by the population's share of treated, not by the sample's

    @property
    def scales(self) -> Array:
        """From each direction's sum of gaps to its part in the effect."""
        return self.mix / [direction.mass.sum() for direction in self.directions]

    @property
    def effect(self) -> Array:
        return self.mix @ np.array([direction.effect for direction in self.directions])

    def source_weights(self, adjust: Any) -> list[Array]:
        """By direction, the weight per unit of each source row in the sum of the gaps."""
        return [direction.source_weights(direction.share, adjust) for direction in self.directions]

    @property
    def adjustments(self) -> dict[int, Adjustment | None]:
        """By source group."""
        return {group: donors.adjustment for group, donors in self.donors.items()}

    @property
    def n_matched(self) -> float:
        return float(sum(d.matched @ d.targets.counts for d in self.directions))


def match(
    sample: ScoredSample, options: MatchingOptions, overlap: Overlap, make_imputer: ImputerFactory
) -> Matching:
    """Impute the missing outcome of every supported row that the estimand describes."""
    donors, targets = {}, {}
    for group in options.source_groups:
        donors[group], targets[1 - group] = _donors(sample, overlap, group, make_imputer)
    directions = tuple(
        _direction(overlap, group, donors[1 - group], targets[group], len(sample.treated))
        for group in _TARGETS[options.estimand]
    )
    if sample.outcome_model is not None and sample.outcome_model.uses_matches:
        directions = tuple(_bias_corrected(own, sample, sample.outcome_model) for own in directions)
        donors |= {1 - own.group: own.donors for own in directions}
    mix = np.array([direction.mass.sum() for direction in directions])
    if options.population_share is not None and options.estimand == "ate":
        totals = [sample.weights.values @ rows for rows in (sample.treated, ~sample.treated)]
        mix *= np.array([options.population_share, 1 - options.population_share]) / totals
    return Matching(
        overlap, donors, directions, mix / mix.sum(), options.population_share is not None
    )


def row_weights(matched: Matching, source_weights: list[Array], n_rows: int) -> tuple[Array, Array]:
    """In the caller's order: the matching weights, and which rows are in the support.

    Each group's weights sum to the number of matched rows.
    """
    weights, inside = np.zeros(n_rows), np.zeros(n_rows, dtype=bool)
    total = matched.n_matched
    verdicts = list(matched.overlap.inside)
    for direction, mix, used in zip(matched.directions, matched.mix, source_weights, strict=True):
        targets, sources = direction.targets, direction.donors.imputer.sources
        scale = mix * total / direction.mass.sum()
        weights[targets.rows] += targets.to_rows(scale * direction.share) * targets.weight
        weights[sources.rows] += scale * used * sources.weight
        verdicts[direction.group] = direction.share > 0
    for group, verdict in zip(matched.overlap.groups, verdicts, strict=True):
        inside[group.rows] = group.to_rows(verdict)
    return weights, inside


def find_overlap(sample: ScoredSample, options: MatchingOptions, reach: float) -> Overlap:
    """Lay both groups out on the score line, and find their common support."""
    usable = np.isfinite(sample.log_odds) & (sample.weights.values > 0)
    n_treated = np.count_nonzero(usable & sample.treated)
    if n_treated in (0, np.count_nonzero(usable)):
        raise NoOverlapError("The covariates predict one group's treatment without error.")
    line, comparison, treated = lay_out(
        sample.log_odds,
        sample.treated,
        sample.strata,
        sample.weights,
        sample.y,
        on_probability=options.on_probability,
        reach=reach,
        coordinates=sample.coordinates,
    )
    points = comparison.points, treated.points
    scores = [line.scores(group.x) for group in points]
    if scores[0].max() < scores[1].min() or scores[1].max() < scores[0].min():
        raise NoOverlapError(
            "The treated and the comparison rows' propensity scores do not overlap at all, so no "
            "effect is identified. Check for a covariate that is, or was built from, the treatment."
        )
    if options.support == "density":
        donors = [1 - group for group in _TARGETS[options.estimand]]
        support = density_support(line, (comparison, treated), options.trim, donors)
    elif options.support == "range":
        support = interval_support(line, points, None)
    else:
        bounds = np.array((0.0, 1.0) if options.support is None else options.support)
        low, high = bounds if options.on_probability else logit(bounds)
        support = interval_support(line, points, (low, high))
    inside = support.covers(comparison.x), support.covers(treated.x)
    return Overlap(line, (comparison, treated), support, inside, sample.coordinates)


def _adjusted(rows: SortedRows, fitted: Array | None) -> SortedRows:
    return rows if fitted is None else rows.with_outcomes(rows.y - fitted.take(rows.rows, axis=1))


def _donors(
    sample: ScoredSample, overlap: Overlap, group: int, make: ImputerFactory
) -> tuple[Donors, SortedRows]:
    """``group`` as donors, and the other group with their m(x) taken from its outcomes."""
    sources, line = overlap.groups[group], overlap.line
    if not overlap.inside[1 - group].any():
        raise NoOverlapError(
            f"No {'comparison' if group else 'treated'} row lies in the common support. Lower "
            "trim, widen support, or use fewer exact columns."
        )
    if sources.counts.sum() < 2:
        raise EstimationError(
            f"There is only one {'treated' if group else 'comparison'} row to match to."
        )
    model = sample.outcome_model
    adjustment, fitted = sample.outcome_fit(group, overlap.groups, line) or (None, None)
    imputer = make(overlap, group, _adjusted(sources, fitted))
    if model is not None and isinstance(imputer, KernelImputer):
        refitted = model.refit(sample, sources, imputer.smoother)
        if refitted is not None:
            adjustment, fitted = refitted
            imputer = imputer.refitted(_adjusted(sources, fitted))
    return Donors(imputer, adjustment), _adjusted(overlap.groups[1 - group], fitted)


def _bias_corrected(
    direction: MatchingDirection, sample: ScoredSample, model: OutcomeModel
) -> MatchingDirection:
    """The same matches, on the residuals of a model that is fitted to them."""
    imputer, used = direction.donors.imputer, direction.source_weights(direction.share, None)
    adjustment, fitted = model.fit_to_matches(sample, imputer.sources, used)
    imputer, imputed = imputer.refitted(_adjusted(imputer.sources, fitted)), 0 * direction.imputed
    imputed[:, direction.supported] = direction.matches.average(imputer.sources.points.mean)
    targets = _adjusted(direction.targets, fitted)
    return replace(direction, targets=targets, donors=Donors(imputer, adjustment), imputed=imputed)


def _direction(
    overlap: Overlap, group: int, donors: Donors, targets: SortedRows, n_rows: int
) -> MatchingDirection:
    supported = np.flatnonzero(overlap.inside[group])
    matched, imputed = np.zeros(len(targets.x)), np.zeros(targets.points.mean.shape)
    matches: Any
    matches, imputed[:, supported], matched[supported] = donors.imputer.match(
        overlap.places(group)[supported], targets.counts[supported]
    )
    if targets.counts @ (matched > 0) < 2:
        raise EstimationError(
            f"Fewer than two {'treated' if group else 'comparison'} rows have a match. Relax "
            "caliper, trim, support or exact."
        )
    share, emphasis = matched, donors.imputer.emphasis(matches)
    if emphasis is not None:
        share = matched.copy()
        share[supported] *= emphasis
        share *= (matched @ targets.points.weight) / (share @ targets.points.weight)
    return MatchingDirection(
        group, targets, donors, supported, matches, matched, share, imputed, n_rows
    )
