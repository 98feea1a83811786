"""Forward selection of terms.

Each round shortlists the ramps and products that correlate most with the residuals. It then adds
them one at a time, best first, for as long as their t statistics pass a threshold.
"""

from collections import Counter
from collections.abc import Iterator
from itertools import combinations

import numpy as np

from ..._numerics.arrays import Array
from .ramps import LINE, BinnedRamps
from .strata import WeightedStrata
from .terms import Term, multiply, renumbered

_ROUNDS, _ADDED_PER_ROUND = 8, 25
_ROWS_PER_TERM = 8  # at least
_SHORTLISTED_RAMPS, _SHORTLISTED_PRODUCTS = 40, 60
_PARENTS = 40  # terms that are tried in a product with every ramp
_LOOKED_AT = 400  # of the best scores, from which a varied shortlist is made
# The t² to pass, by the number of ramps in the term. It rises with the number of candidates.
_THRESHOLDS = {1: 3.0**2, 2: 3.8**2, 3: 4.2**2}
# Products of lines are fewer, and a few steps should not replace a smooth curve by chance.
_POLYNOMIAL_THRESHOLDS = {1: 2.5**2, 2: 3.0**2, 3: 3.6**2}
_USUAL_COLUMNS = 80  # with more, every threshold rises by 2 · log of the ratio
_ROBUST_SHARE = 0.7  # of the threshold, which the noisier robust t² must pass as well
_ALIASED = 1e-6  # a term with less of its variation left adds nothing


def _best(scores: Array) -> Array:
    """Positions of the highest scores, best first. Rounding error does not decide a tie."""
    rounded = scores.astype(np.float32).ravel()
    count = min(_LOOKED_AT, rounded.size)
    top = np.flatnonzero((rounded >= np.partition(rounded, -count)[-count]) & (rounded > 1e-12))
    return top[np.argsort(-rounded[top], kind="stable")][:count]


class TermSearch:
    """The search for one outcome. Vectors over the rows are held multiplied by √weight.

    The weights sum to the effective sample size. ``unit_share`` is the part of each row's weight
    that one independent observation has.
    """

    def __init__(
        self,
        columns: Array,
        binned: BinnedRamps,
        y: Array,
        strata: WeightedStrata,
        unit_share: Array,
    ) -> None:
        self.columns, self.binned, self.ramps = columns, binned, binned.ramps
        self.strata, self.unit_share, self.root = strata, unit_share, np.sqrt(strata.weight)
        self.size = float(strata.weight.sum())
        self.degrees_of_freedom = self.size - len(strata.totals)
        self.residual = self.root * strata.demeaned(y[None])[0]
        self.terms: list[Term] = []
        self.basis = np.empty((0, len(y)))  # orthonormal, and spans the terms
        self.ramp_variation = binned.square_sums(strata.weight[None])[:, 0]  # outside the basis
        lines = np.flatnonzero(self.ramps.kind == LINE)
        self.line_of = lines[self.ramps.column[lines].searchsorted(self.ramps.column)]
        self.surcharge = 2 * np.log(max(1.0, len(lines) / _USUAL_COLUMNS))

    def run(self) -> list[Term]:
        """The chosen terms. ``y`` must have a variance of about 1, or 0."""
        for _ in range(_ROUNDS):
            candidates = [*self._best_ramps(), *self._best_products(), *self._lower_orders()]
            candidates = [*self._polynomials(candidates), *candidates]
            candidates = [term for term in dict.fromkeys(candidates) if term not in self.terms]
            added = self._add_from(candidates)
            if not len(added):
                break
            self.basis = np.vstack([self.basis, added])
            self.ramp_variation -= (self.binned.sums(added * self.root) ** 2).sum(axis=1)
        return self.terms

    def _values(self, terms: list[Term]) -> Array:
        return multiply(*renumbered(self.ramps, terms), self.columns)

    def _best_ramps(self) -> list[Term]:
        """By (Σ w · ramp · residual)² / the ramp's variation; one of each kind for a column."""
        slopes = self.binned.sums((self.root * self.residual)[None])[:, 0]
        is_new = self.ramp_variation > _ALIASED * self.size
        best: dict[tuple[int, int], Term] = {}
        for ramp in _best(slopes**2 / np.where(is_new, self.ramp_variation, np.inf)).tolist():
            best.setdefault((self.ramps.column[ramp], self.ramps.kind[ramp]), (ramp,))
        return list(best.values())[:_SHORTLISTED_RAMPS]

    def _best_products(self) -> list[Term]:
        """Of a term in the model, or a part of one, with any ramp; two for a set of columns."""
        parts = [ramp for term in self.terms for ramp in term]
        parents = [term for term in self.terms if len(term) < max(_THRESHOLDS)]
        parents += [(ramp,) for ramp in parts + self.line_of[parts].tolist()]
        parents = list(dict.fromkeys(parents))[:_PARENTS]
        if not parents:
            return []
        values = self._values(parents)
        values -= (values @ self.strata.weight / self.size)[:, None]
        slopes = self.binned.sums(values * (self.root * self.residual))
        variation = self.binned.square_sums(values**2 * self.strata.weight)
        shortlist: list[Term] = []
        taken: Counter[tuple[int, ...]] = Counter()
        for place in _best(slopes**2 / np.maximum(variation, _ALIASED * self.size)).tolist():
            ramp, parent = divmod(place, len(parents))
            term = tuple(sorted((*parents[parent], ramp)))
            columns = tuple(self.ramps.column[list(term)].tolist())
            if taken[columns] < 2 and term not in shortlist and term not in self.terms:
                taken[columns] += 1
                shortlist.append(term)
        return shortlist[:_SHORTLISTED_PRODUCTS]

    def _lower_orders(self) -> Iterator[Term]:
        for term in self.terms:
            if len(term) > 1:
                yield from combinations(term, len(term) - 1)

    def _polynomials(self, candidates: list[Term]) -> Iterator[Term]:
        """Each candidate with lines in place of its ramps; for a step or hinge, the square too."""
        for term in candidates:
            lines = tuple(sorted(self.line_of[list(term)].tolist()))
            yield lines
            if len(term) == 1 and term != lines:
                yield lines * 2

    def _threshold(self, term: Term) -> float:
        is_polynomial = (self.ramps.kind[list(term)] == LINE).all()
        thresholds = _POLYNOMIAL_THRESHOLDS if is_polynomial else _THRESHOLDS
        return thresholds[len(term)] + self.surcharge

    def _add_from(self, candidates: list[Term]) -> Array:
        """Add the best candidates by Gram-Schmidt, and return their orthonormal vectors.

        With q a candidate's unit vector outside the model, b = q·r is its coefficient. Its t² is
        b² / var(r), and its robust t² is b² / Σ q² (r - b q)².
        """
        values = self.strata.demeaned(self._values(candidates))
        values *= self.root
        least_variation = _ALIASED * np.maximum((values**2).sum(axis=1), _ALIASED * self.size)
        values -= values @ self.basis.T @ self.basis
        variation, slopes = (values**2).sum(axis=1), values @ self.residual
        thresholds = np.array([self._threshold(term) for term in candidates])
        is_open = np.ones(len(candidates), dtype=bool)

        room = int(self.degrees_of_freedom / _ROWS_PER_TERM + 1e-9) - len(self.terms)
        added = np.empty((max(0, min(room, _ADDED_PER_ROUND)), len(self.root)))
        count = 0
        while count < len(added):
            is_open &= variation > least_variation
            noise = self.residual @ self.residual / self.degrees_of_freedom
            if noise < 1e-16 or not is_open.any():
                break
            squares = slopes**2 / np.where(is_open, variation, np.inf)
            best = (squares / noise - thresholds).astype(np.float32).argmax()
            if squares[best] < noise * thresholds[best]:
                is_open &= squares >= noise * thresholds
                continue
            is_open[best] = False
            unit = values[best] - added[:count] @ values[best] @ added[:count]
            unit /= np.linalg.norm(unit)
            coef = unit @ self.residual
            residual = self.residual - coef * unit
            if coef**2 < _ROBUST_SHARE * thresholds[best] * (
                self.unit_share @ (unit * residual) ** 2
            ):
                continue
            overlaps = values @ unit
            variation -= overlaps**2
            slopes -= overlaps * coef
            self.residual, added[count] = residual, unit
            self.terms.append(candidates[best])
            count += 1
        return added[:count]
