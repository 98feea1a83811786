"""Which terms are worth a test: those that correlate most with the residuals."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np

from ..._numerics.arrays import Array
from .ramps import LINE, BinnedRamps
from .subsample import Subsample
from .terms import Term, multiply, renumbered

MAX_ORDER = 3  # ramps in a term
ALIASED = 1e-6  # a term with a smaller share of its variation left adds nothing
_RAMPS, _PRODUCTS = 40, 60  # on a shortlist
_PARENTS, _NEW_PARENTS = 40, 10  # from the model and from outside it, to multiply by every ramp
_LOOKED_AT = 400  # of the best scores, from which a varied shortlist is made


def _best(scores: Array) -> list[int]:
    """Positions of the highest scores, best first. Rounding error does not decide a tie."""
    rounded = scores.astype(np.float32).ravel()
    count = min(_LOOKED_AT, rounded.size)
    top = np.flatnonzero((rounded >= np.partition(rounded, -count)[-count]) & (rounded > 1e-12))
    return top[np.argsort(-rounded[top], kind="stable")][:count].tolist()


@dataclass(frozen=True)
class SearchSpace:
    """The ramps, the rows that they are tested on, and rows that will be predicted."""

    binned: BinnedRamps
    sample: Subsample
    columns: Array  # (n_columns, n_rows) of the sample
    targets: Subsample
    target_columns: Array

    @cached_property
    def size(self) -> float:
        return float(self.sample.weight.sum())

    @cached_property
    def lines(self) -> Array:
        return np.flatnonzero(self.binned.ramps.kind == LINE)

    @cached_property
    def _line_of(self) -> Array:
        """For each ramp, its column's line."""
        column = self.binned.ramps.column
        return self.lines[column[self.lines].searchsorted(column)]

    def is_polynomial(self, term: Term) -> bool:
        return all(self.binned.ramps.kind[ramp] == LINE for ramp in term)

    def values(self, terms: list[Term], columns: Array) -> Array:
        return multiply(*renumbered(self.binned.ramps, terms), columns)

    def with_relatives(self, terms: list[Term], model: list[Term]) -> list[Term]:
        """The terms, the parts of the model's products, and their polynomials; less the model."""
        terms = terms + [
            part for term in model for part in combinations(term, len(term) - 1) if part
        ]
        terms = [*self._polynomials(terms), *terms]
        return [term for term in dict.fromkeys(terms) if term not in model]

    def best_ramps(self, residual: Array, variation: Array) -> list[Term]:
        """By (Σ w · ramp · residual)² / its variation outside the model.

        A column gets one ramp of each kind.
        """
        ramps = self.binned.ramps
        slopes = self.binned.sums((self.sample.weight * residual)[None])[:, 0]
        best: dict[tuple[int, int], Term] = {}
        for ramp in _best(slopes**2 / np.where(variation > ALIASED * self.size, variation, np.inf)):
            best.setdefault((ramps.column[ramp], ramps.kind[ramp]), (ramp,))
        return list(best.values())[:_RAMPS]

    def _parents(self, model: list[Term], residual: Array) -> list[Term]:
        """The model's terms and their parts, then the lines along which the residuals spread.

        The latter find a product whose columns have no effect alone.
        """
        parts = [ramp for term in model for ramp in term]
        parents = [term for term in model if len(term) < MAX_ORDER]
        parents += [(ramp,) for ramp in parts + self._line_of[parts].tolist()]
        weight, squares = self.sample.weight, residual**2
        excess = weight * (squares - squares @ weight / self.size)
        spread = self.binned.square_sums(excess[None])[self.lines, 0]
        fourth = self.binned.table[self.lines].power(4) @ (self.binned.bins @ weight)
        new = [(int(self.lines[i]),) for i in _best(spread**2 / fourth)[:_NEW_PARENTS]]
        return list(dict.fromkeys(list(dict.fromkeys(parents))[:_PARENTS] + new))

    def best_products(self, model: list[Term], residual: Array) -> list[Term]:
        """Of a parent with any ramp; at most two for a set of columns."""
        parents, weight = self._parents(model, residual), self.sample.weight
        if not parents:
            return []
        values = self.values(parents, self.columns)
        values -= (values @ weight / self.size)[:, None]
        slopes = self.binned.sums(values * (weight * residual))
        variation = self.binned.square_sums(values**2 * weight)
        products: list[Term] = []
        taken: Counter[tuple[int, ...]] = Counter()
        for place in _best(slopes**2 / np.maximum(variation, ALIASED * self.size)):
            ramp, parent = divmod(place, len(parents))
            term = tuple(sorted((*parents[parent], ramp)))
            columns = tuple(self.binned.ramps.column[i] for i in term)
            if taken[columns] < 2 and term not in products and term not in model:
                taken[columns] += 1
                products.append(term)
        return products[:_PRODUCTS]

    def _polynomials(self, terms: list[Term]) -> Iterator[Term]:
        """Each term with lines in place of its ramps; for a step or a hinge, the square too."""
        for term in terms:
            lines = tuple(sorted(int(self._line_of[ramp]) for ramp in term))
            yield lines
            if len(term) == 1 and term != lines:
                yield lines * 2
