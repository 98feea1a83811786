"""A flexible regression that needs no tuning, and is linear in y once its terms are chosen."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..._numerics.arrays import Array
from ..._numerics.features import Features
from ..._numerics.weights import Weights
from .ramps import LINE, BinnedRamps
from .ridge import Moments, Ridge
from .search import TermSearch
from .strata import WeightedStrata
from .terms import Filling, Term, Terms

# Terms are chosen on one to two times this many observations, or on a fiftieth of them if more.
_SEARCHED_ROWS, _SEARCHED_SHARE = 8000, 1 / 50
_RUN = 16  # with strata, neighbours are drawn together, since a row alone in one tells nothing
# In observations, for the lines that the search left out. Leave-one-out error picks one.
_LINE_PENALTIES = (10.0, 300.0, 1e4)
_LEAST_PENALTY = 1e-6


@dataclass(frozen=True)
class Specification:
    """What the search settles: the terms, and the ridge penalty of each, in observations."""

    terms: Terms
    penalty: Array


@dataclass(frozen=True)
class FlexibleFit:
    """The slopes of a specification's terms. Predictions are up to each stratum's intercept."""

    specification: Specification
    ridge: Ridge
    stretch: Array  # (n_rows,) s in Ridge.left_out

    def predict(self, features: Features) -> Array:
        """(n_outcomes, n_rows)."""
        blocks = self.specification.terms.blocks(features, np.arange(features.n_rows))
        return np.hstack([self.ridge.coef @ values for _, values in blocks])

    def outcome_weights(self, features: Features, mass: Array) -> Array:
        """The weights c on the training outcomes for which Σ mass · fitted = Σ c · y.

        Leaving rows out takes Σ v · (y - x·β) from the sum, where v is mass · s less each row's
        share of its stratum's total. So c gives Σ (mass + v) x·β, less v.
        """
        terms, strata = self.specification.terms, self.ridge.strata
        own = mass * self.stretch - strata.weight * strata.per_weight(mass[None], self.stretch)[0]
        total, sums = mass + own, np.zeros(len(terms.terms))
        for rows, values in terms.blocks(features, np.flatnonzero(total)):
            sums += values @ total[rows]
        blocks = terms.blocks(features, np.flatnonzero(strata.weight))
        return self.ridge.outcome_weights(blocks, sums) - own


def fit_flexible(
    specification: Specification,
    features: Features,
    y: Array,
    weights: Weights,
    strata: Array | None,
) -> tuple[FlexibleFit, Array]:
    """The fit to the rows with weight, and each row's prediction without its own outcome.

    ``y`` and the predictions are (n_outcomes, n_rows).
    """
    terms, used = specification.terms, np.flatnonzero(weights.values)
    within = WeightedStrata(weights.values, strata)
    moments = Moments.measure(terms.blocks(features, used), len(terms.terms), y, within)
    ridge = moments.solve(specification.penalty * _independent_unit(weights))
    fitted, stretch = ridge.left_out(terms.blocks(features, used), moments.y, weights.leaving)
    for rows, values in terms.blocks(features, np.flatnonzero(weights.values == 0)):
        fitted[:, rows] = ridge.coef @ values
    return FlexibleFit(specification, ridge, stretch), fitted


def specify(
    features: Features,
    y: Array,
    weights: Weights,
    strata: Array | None,
    ordered_rows: Callable[[], Array],
) -> Specification | None:
    """Choose the terms, which all outcomes share; None if no feature varies.

    ``ordered_rows`` gives the rows with weight in an order that depends on their values alone,
    with each stratum's together. A large sample is thinned along it.
    """
    rows, kept = _thinned(weights, ordered_rows, 1 if strata is None else _RUN)
    own = weights.take(rows)
    weight = own.values * kept / _independent_unit(weights)
    unit_share = np.minimum(own.leaving / own.values / kept, 1.0)
    codes = None if strata is None else np.unique(strata[rows], return_inverse=True)[1]
    within = WeightedStrata(weight, codes)

    values = features.take(rows)
    filling = Filling.learn(values, weight)
    columns, y = filling(values), _standardised(y[:, rows], weight)
    if not np.ptp(columns, axis=1).any():
        return None
    binned = BinnedRamps.learn(columns, weight)
    searches = [TermSearch(columns, binned, outcome, within, unit_share) for outcome in y]
    chosen = list(dict.fromkeys(term for search in searches for term in search.run()))
    lines: list[Term] = [(ramp,) for ramp in np.flatnonzero(binned.ramps.kind == LINE).tolist()]
    others = [line for line in lines if line not in chosen]
    terms = Terms.learn(filling, binned.ramps, chosen, others, columns)

    # As if a chosen term's standardised coefficient had the outcome's variance a priori.
    noise = np.mean([search.residual @ search.residual for search in searches]) / weight.sum()
    penalties = [
        np.repeat([max(noise, _LEAST_PENALTY), penalty], [len(chosen), len(others)])
        for penalty in (_LINE_PENALTIES if others else _LINE_PENALTIES[:1])
    ]
    best = _best_penalty(penalties, terms.values(values), y, within, weight * unit_share)
    return Specification(terms, best)


def _independent_unit(weights: Weights) -> float:
    """The weight of one independent observation, on average. A resample's copies are one."""
    return float(weights.values @ weights.leaving / weights.values.sum())


def _thinned(weights: Weights, ordered_rows: Callable[[], Array], run: int) -> tuple[Array, Array]:
    """Evenly spaced runs of observations: their rows, and the share kept of each row."""
    total = round(weights.counts.sum())
    step = int(total / max(_SEARCHED_ROWS, total * _SEARCHED_SHARE) + 1e-9)
    if step < 2:
        rows = np.flatnonzero(weights.values)
        return rows, np.ones(len(rows))
    rows = ordered_rows()
    counts = weights.counts[rows].round(9)
    periods, rest = np.divmod(np.append(0.0, np.cumsum(counts)) + run * (step // 2), run * step)
    kept = np.diff(periods * run + np.minimum(rest, run))
    return rows[kept > 0], kept[kept > 0] / counts[kept > 0]


def _standardised(y: Array, weight: Array) -> Array:
    y = y - y[:, :1]  # exactly 0 if it is constant
    y /= np.maximum(np.abs(y).max(axis=1, keepdims=True), 1e-300)
    y -= (y @ weight / weight.sum())[:, None]
    return y / np.maximum(np.sqrt(y**2 @ weight / weight.sum()), 1e-300)[:, None]


def _best_penalty(
    penalties: list[Array], values: Array, y: Array, strata: WeightedStrata, leaving: Array
) -> Array:
    """The one with the least leave-one-out error."""
    if len(penalties) == 1:
        return penalties[0]
    blocks = [(np.arange(values.shape[1]), values)]
    moments, errors = Moments.measure(blocks, len(values), y, strata), []
    for penalty in penalties:
        fitted, _ = moments.solve(penalty).left_out(blocks, moments.y, leaving)
        errors.append((strata.demeaned(y - fitted) ** 2 @ strata.weight).sum())
    return penalties[np.array(errors, dtype=np.float32).argmin()]
