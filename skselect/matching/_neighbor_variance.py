"""Standard errors of nearest-neighbour matching."""

from dataclasses import replace

import numpy as np

from .._numerics.arrays import Array, row_blocks, run_lengths, run_starts
from .._numerics.weights import Weights
from ..smoothing._points import SortedRows
from ..smoothing._smoother import Smoother
from ._influence import MatchingInfluence, effect_influence
from ._matching import Matching, MatchingDirection
from ._neighbors import NeighborImputer
from ._score_line import pilot_smoothing

_STEPS_PER_BANDWIDTH = 32


def abadie_imbens_variance(
    matched: Matching, source_weights: list[Array], variance_neighbors: int
) -> Array:
    """Abadie and Imbens's (2006) variance, for independent rows and a known score.

    With s_ij the share of source j in target i's match, K_j = Σ_i s_ij and N targets,

        N² V = Σ_i (gap_i - τ)² + Σ_j (K_j² - Σ_i s_ij²) σ_j².

    σ_j² comes from j's ``variance_neighbors`` nearest rows, or is pooled if that is 0.
    """
    effect, scales = matched.effect[:, None], matched.scales
    variance, pooled = np.zeros((2, len(effect)))
    for direction, scale in zip(matched.directions, scales, strict=True):
        targets = direction.targets
        squares = (direction.sign * (targets.y - targets.to_rows(direction.imputed)) - effect) ** 2
        counted = targets.to_rows(_squared_share(direction)) * targets.weights.squares
        variance += scale**2 * squares @ counted
        between = squares @ (targets.to_rows(direction.share) * targets.weight)
        pooled += scale * (between + _variance_within_matches(direction)) / 2
    del squares, counted  # to lower the peak of memory

    for i, (direction, scale) in enumerate(zip(matched.directions, scales, strict=True)):
        imputer, targets, used = direction.donors.imputer, direction.targets, source_weights[i]
        assert isinstance(imputer, NeighborImputer)
        sources = imputer.sources
        # What the targets' squared gaps have already counted of each source's noise.
        squared_mass = _squared_share(direction) * targets.total(targets.weights.squares)
        counted = direction.matches.spread(squared_mass[direction.supported], power=2)
        factor = used**2 - sources.to_rows(counted)
        if len(scales) == 2:  # the row is a target as well
            as_target = sources.to_rows(matched.directions[1 - i].share) * scales[1 - i] / scale
            factor += 2 * used * as_target
        factor = sources.total(factor * sources.weights.squares)
        variance += scale**2 * _noise_sum(imputer, factor, variance_neighbors, pooled)
    return np.maximum(variance, 0)


def _centred_moments(sources: SortedRows) -> tuple[Array, Array]:
    """Each point's mean of y - c and of (y - c)², for a c that keeps the digits."""
    center = sources.y[:, :1]
    second = sources.total(sources.weight * (sources.y - center) ** 2) / sources.points.weight
    return sources.points.mean - center, second


def _variance_within_matches(direction: MatchingDirection) -> Array:
    """The sum over the targets of the variance of their matches' outcomes."""
    first, second = map(
        direction.matches.average, _centred_moments(direction.donors.imputer.sources)
    )
    return (second - first**2) @ direction.mass[direction.supported]


def _squared_share(direction: MatchingDirection) -> Array:
    """A point that is partly matched counts in full for that part of its rows."""
    return direction.share**2 / np.where(direction.matched > 0, direction.matched, 1.0)


def _noise_sum(imputer: NeighborImputer, factor: Array, n_neighbors: int, pooled: Array) -> Array:
    """Σ factor · σ² over the source points; σ² is that of y over a point and its neighbours."""
    if n_neighbors == 0:
        return pooled * factor.sum()
    sources, total = imputer.sources, np.zeros(len(pooled))
    totals = np.array([sources.points.weight, sources.total(sources.weights.squares)])
    moments, reused = _centred_moments(sources), np.flatnonzero(factor)
    for block in row_blocks(len(reused), 16384):
        near = imputer.around(reused[block], n_neighbors + 1)
        size, squared = near.sums(totals)
        first, second = map(near.average, moments)
        spare = 1 - squared / size**2  # (n - 1) / n, for Kish's n
        local = (second - first**2) / np.maximum(spare, 1e-9)
        total += np.where(spare > 1e-9, local, pooled[:, None]) @ factor[reused[block]]
    return total


def neighbor_influence(
    matched: Matching, source_weights: list[Array], weights: Weights, variance_neighbors: int
) -> MatchingInfluence:
    """Each row's influence on the effect.

    A gap mixes the noise of rows in different clusters. Measuring both rows from a smooth of the
    sources' outcomes parts it again (Otsu and Rai 2017). The smooth has noise of its own, so the
    influences are scaled to give Abadie and Imbens's variance where that one applies. Adding the
    influence through a fitted score is then their adjustment of 2016.
    """
    curves = [_rough_curve(matched, direction) for direction in matched.directions]
    influence = effect_influence(matched, source_weights, curves, len(weights.values))
    if weights.kind == "sampling":
        for direction, scale, curve in zip(matched.directions, matched.scales, curves, strict=True):
            rows = direction.donors.imputer.sources.rows
            influence.direct[:, rows] += scale * _through_emphasis(direction, curve[0])
        return influence  # unscaled: a row's weight may go with its noise, unlike its neighbours'
    del curves  # to lower the peak of memory
    wanted = abadie_imbens_variance(matched, source_weights, variance_neighbors)
    plain = np.einsum("kn,kn,n->k", influence.direct, influence.direct, weights.squares)
    scale = np.sqrt(wanted / np.where(plain > 0, plain, 1.0))[:, None]
    influence.direct *= scale
    influence.per_log_odds *= scale
    return influence


def _through_emphasis(direction: MatchingDirection, expected: Array) -> Array:
    """Each source row's influence through how much its weight makes its targets count.

    That is (1 - w̄ / w) times its part of their y - m - τ, where w̄ is the usual weight near it.
    """
    imputer = direction.donors.imputer
    assert isinstance(imputer, NeighborImputer)
    sources, mean = imputer.sources, direction.targets.points.mean
    gaps = (direction.sign * (mean - expected) - direction.effect[:, None]) * direction.mass
    parts = np.array([direction.matches.spread(own[direction.supported]) for own in gaps])
    return sources.to_rows(parts) * (
        1 - sources.to_rows(imputer.usual_weights()) / sources.weights.unit
    )


def _rough_curve(matched: Matching, direction: MatchingDirection) -> tuple[Array, Array]:
    """A smooth of the sources' outcomes at the target points, and the source rows' residuals."""
    sources = direction.donors.imputer.sources
    smoothing, bandwidth = pilot_smoothing(matched.overlap.line, sources)
    step = bandwidth / _STEPS_PER_BANDWIDTH
    bins = run_starts(np.rint(sources.x / step))
    on_targets, on_sources = linear_trend(matched, direction)
    points = replace(sources.points, mean=sources.points.mean - on_sources)
    smoother = Smoother(points.merged(bins), smoothing, bandwidth)

    def at(x: Array) -> Array:
        first = run_starts(np.rint(x / step))
        lengths = run_lengths(first, len(x))
        middles = (x[first] + x[first + lengths - 1]) / 2
        return np.repeat(smoother.fit_at(middles).values, lengths, axis=1)

    expected = np.zeros(direction.imputed.shape)
    expected[:, direction.supported] = at(direction.targets.x[direction.supported])
    return expected + on_targets, sources.y - sources.to_rows(at(sources.x) + on_sources)


def linear_trend(
    matched: Matching, direction: MatchingDirection
) -> tuple[Array | float, Array | float]:
    """The sources' least-squares fit on the features that are matched on, at the target and at the
    source points; 0 if only the score is."""
    overlap, points = matched.overlap, direction.donors.imputer.sources.points
    if overlap.coordinates is None:
        return 0.0, 0.0
    targets, sources = (
        overlap.places(group).axes for group in (direction.group, 1 - direction.group)
    )
    centred = sources - np.average(sources, axis=0, weights=points.weight)
    moments = centred.T * points.weight
    coef = np.linalg.lstsq(moments @ centred, moments @ points.mean.T, rcond=1e-10)[0].T
    return coef @ targets.T, coef @ sources.T
