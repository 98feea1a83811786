"""A flexible regression that needs no tuning, and is linear in y once its terms are chosen."""

from dataclasses import dataclass

import numpy as np

from ..._numerics.arrays import Array
from ..._numerics.features import Features
from ..._numerics.weights import Weights
from .ramps import BinnedRamps
from .ridge import Moments, Ridge
from .search import TermSearch
from .shortlist import SearchSpace
from .strata import WeightedStrata
from .subsample import Subsample, independent_unit
from .terms import Filling, Term, Terms

_SEARCHED_ROWS, _SEARCHED_SHARE = 8000, 1 / 50  # whichever is more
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

    def weights_with_intercept(self, features: Features, mass: Array) -> Array:
        """The same for one stratum, whose intercept makes the residuals' mean 0."""
        through_mean = mass.sum() * self.ridge.strata.weight / self.ridge.strata.weight.sum()
        return through_mean + self.outcome_weights(features, mass - through_mean)


def fit_flexible(
    specification: Specification,
    features: Features,
    y: Array,
    weights: Weights,
    strata: Array | None,
    leave_out: bool = True,
) -> tuple[FlexibleFit, Array]:
    """The fit to the rows with weight, and each row's prediction; with ``leave_out``, that is made
    without its own outcome.

    ``y`` and the predictions are (n_outcomes, n_rows).
    """
    terms, used = specification.terms, np.flatnonzero(weights.values)
    within = WeightedStrata(weights.values, strata)
    moments = Moments.measure(terms.blocks(features, used), len(terms.terms), y, within)
    ridge = moments.solve(specification.penalty * independent_unit(weights))
    is_left_out = (weights.values > 0) & leave_out
    blocks = terms.blocks(features, np.flatnonzero(is_left_out))
    fitted, stretch = ridge.left_out(blocks, moments.y, weights.leaving)
    for rows, values in terms.blocks(features, np.flatnonzero(~is_left_out)):
        fitted[:, rows] = ridge.coef @ values
    return FlexibleFit(specification, ridge, stretch), fitted


def searched_size(weights: Weights) -> float:
    """The ``size`` of the subsample that terms are chosen on."""
    return max(_SEARCHED_ROWS, round(weights.counts.sum()) * _SEARCHED_SHARE)


def specify(
    features: Features, y: Array, sample: Subsample, targets: Subsample | None = None
) -> Specification | None:
    """Choose the terms, which all outcomes share; None if no feature varies.

    ``targets`` are rows that will be predicted, if they are unlike the sample's. Their outcomes are
    not read.
    """
    targets = targets or Subsample(
        sample.rows[:1], WeightedStrata(np.ones(1), None), np.ones(1), None
    )
    values, weight = features.take(sample.rows), sample.weight
    filling = Filling.learn(values, weight)
    columns, y = filling(values), _standardised(y[:, sample.rows], weight)
    if not np.ptp(columns, axis=1).any():
        return None
    binned = BinnedRamps.learn(columns, weight)
    space = SearchSpace(binned, sample, columns, targets, filling(features.take(targets.rows)))
    searches = [TermSearch(space, outcome) for outcome in y]
    chosen = list(dict.fromkeys(term for search in searches for term in search.run()))
    lines: list[Term] = [(ramp,) for ramp in space.lines.tolist()]
    others = [line for line in lines if line not in chosen]
    terms = Terms.learn(filling, binned.ramps, chosen, others, columns)

    # As if a chosen term's standardised coefficient had the outcome's variance a priori.
    noise = np.mean([search.residual @ search.residual for search in searches]) / weight.sum()
    penalties = [
        np.repeat([max(noise, _LEAST_PENALTY), penalty], [len(chosen), len(others)])
        for penalty in (_LINE_PENALTIES if others else _LINE_PENALTIES[:1])
    ]
    best = _best_penalty(penalties, terms.values(values), y, sample)
    return Specification(terms, best)


def _standardised(y: Array, weight: Array) -> Array:
    y = y - y[:, :1]  # exactly 0 if it is constant
    y /= np.maximum(np.abs(y).max(axis=1, keepdims=True), 1e-300)
    y -= (y @ weight / weight.sum())[:, None]
    return y / np.maximum(np.sqrt(y**2 @ weight / weight.sum()), 1e-300)[:, None]


def _best_penalty(penalties: list[Array], values: Array, y: Array, sample: Subsample) -> Array:
    """The one with the least leave-one-out error."""
    if len(penalties) == 1:
        return penalties[0]
    strata, leaving = sample.strata, sample.weight * sample.unit_share
    blocks = [(np.arange(values.shape[1]), values)]
    moments, errors = Moments.measure(blocks, len(values), y, strata), []
    for penalty in penalties:
        fitted, _ = moments.solve(penalty).left_out(blocks, moments.y, leaving)
        errors.append((strata.demeaned(y - fitted) ** 2 @ strata.weight).sum())
    return penalties[np.array(errors, dtype=np.float32).argmin()]
