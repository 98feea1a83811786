"""Forward selection: in each round, add a shortlist's terms for as long as they pass a test."""

import numpy as np

from ..._numerics.arrays import Array
from .shortlist import ALIASED, SearchSpace
from .terms import Term

_ROUNDS, _ADDED_PER_ROUND = 8, 25
_ROWS_PER_TERM = 8  # at least
# The t² to pass, by the number of ramps in the term. It rises with the number of candidates.
_THRESHOLDS = {1: 3.0**2, 2: 3.8**2, 3: 4.2**2}
# Products of lines are fewer, and a few steps should not replace a smooth curve by chance.
_POLYNOMIAL_THRESHOLDS = {1: 2.5**2, 2: 3.0**2, 3: 3.6**2}
_USUAL_COLUMNS = 80  # with more, every threshold rises by 2 · log of the ratio
_TAME = 1.001  # a 0/1 column can reach 1 exactly
_ROBUST_SHARE = 0.7  # of the threshold, which the noisier robust t² must pass as well


class TermSearch:
    """The search for one outcome, whose variance is about 1, or 0.

    A vector holds a function's values times √weight: on the sample, and then on the targets, which
    are carried along but enter no inner product.
    """

    def __init__(self, space: SearchSpace, y: Array) -> None:
        sample, targets = space.sample, space.targets
        self.space, self.n_rows, self.root = space, len(y), np.sqrt(sample.weight)
        self.target_root = np.sqrt(targets.weight / targets.weight.sum())
        self.degrees_of_freedom = space.size - len(sample.strata.totals)
        self.residual = self.root * sample.strata.demeaned(y[None])[0]
        self.terms: list[Term] = []
        self.basis = np.empty((0, len(y) + len(targets.rows)))  # orthonormal; spans the terms

    def run(self) -> list[Term]:
        """The chosen terms."""
        space, binned = self.space, self.space.binned
        variation = binned.square_sums(space.sample.weight[None])[:, 0]
        for i in range(_ROUNDS):
            # Columns go first, or a product would stand in for its parts.
            residual, is_first = self.residual / self.root, i == 0
            candidates = space.best_ramps(residual, variation)
            if not is_first:
                candidates += space.best_products(self.terms, residual)
            added = self._add_from(space.with_relatives(candidates, self.terms))
            if not len(added) and not is_first:
                break
            self.basis = np.vstack([self.basis, added])
            variation -= (binned.sums(added[:, : self.n_rows] * self.root) ** 2).sum(axis=1)
        return self.terms

    def _threshold(self, term: Term) -> float:
        thresholds = _POLYNOMIAL_THRESHOLDS if self.space.is_polynomial(term) else _THRESHOLDS
        return thresholds[len(term)] + 2 * np.log(max(1.0, len(self.space.lines) / _USUAL_COLUMNS))

    def _vectors(self, terms: list[Term]) -> Array:
        space = self.space
        vectors = space.values(terms, np.hstack([space.columns, space.target_columns]))
        parts = vectors[:, : self.n_rows], vectors[:, self.n_rows :]
        for part, rows in zip(parts, (space.sample, space.targets), strict=True):
            part -= rows.strata.per_weight(part, rows.weight)
        vectors *= np.append(self.root, self.target_root)
        return vectors

    def _add_from(self, candidates: list[Term]) -> Array:
        """Add candidates by Gram-Schmidt, best first, and return their orthonormal vectors.

        With q a candidate's unit vector outside the model and r the residual, t² = (q·r)² / var(r).
        """
        n, vectors = self.n_rows, self._vectors(candidates)
        own = vectors[:, :n]
        least = ALIASED * np.maximum(np.einsum("kn,kn->k", own, own), ALIASED * self.space.size)
        vectors -= own @ self.basis[:, :n].T @ self.basis
        variation, slopes = np.einsum("kn,kn->k", own, own), own @ self.residual
        thresholds = np.array([self._threshold(term) for term in candidates])
        is_open = np.ones(len(candidates), dtype=bool)

        room = int(self.degrees_of_freedom / _ROWS_PER_TERM + 1e-9) - len(self.terms)
        added, count = np.empty((max(0, min(room, _ADDED_PER_ROUND)), vectors.shape[1])), 0
        while count < len(added):
            is_open &= variation > least
            noise = self.residual @ self.residual / self.degrees_of_freedom
            if noise < 1e-16 or not is_open.any():
                break
            excess = (
                np.where(is_open, slopes**2 / np.maximum(variation, least) / noise, 0) - thresholds
            )
            best = excess.astype(np.float32).argmax()
            if excess[best] < 0:
                break
            is_open[best] = False
            vector = vectors[best] - added[:count, :n] @ own[best] @ added[:count]
            vector /= np.linalg.norm(vector[:n])
            if self._is_sound(vector, noise, thresholds[best]):
                coef, overlaps = vector[:n] @ self.residual, own @ vector[:n]
                variation -= overlaps**2
                slopes -= overlaps * coef
                self.residual, added[count] = self.residual - coef * vector[:n], vector
                self.terms.append(candidates[best])
                count += 1
        return added[:count]

    def _is_sound(self, vector: Array, noise: float, threshold: float) -> bool:
        """Whether a term passes under unequal variances and under clusters, and is tame.

        It is tame if its spread over the targets is within its largest value in the sample. A
        term that nearly repeats others on few distinct rows may be huge elsewhere.
        """
        sample, unit = self.space.sample, vector[: self.n_rows]
        coef = unit @ self.residual
        residual = self.residual - coef * unit
        robust = sample.unit_share @ (unit * residual) ** 2
        clustered = noise + sample.shared_variance(unit / self.root, residual / self.root)
        is_tame = np.linalg.norm(vector[self.n_rows :]) <= _TAME * np.abs(unit / self.root).max()
        return is_tame and coef**2 >= threshold * max(_ROBUST_SHARE * robust, clustered)
