"""The log-likelihood of a whole selection model."""

from dataclasses import dataclass, replace

import numpy as np

from .._models.binary_choice import BinaryFit
from .._numerics.arrays import Array, block_diagonal, spread_rows
from .._numerics.newton import Derivatives, penalised
from ._equation_design import SelectionDesign
from ._families.base import Family, Scores, StartingPoint, Term

_LEAST_THINNED_ROWS = 1000  # of each term, so that a rare group still shapes the subsample's fit


@dataclass(frozen=True)
class Likelihood:
    """A sum of terms over disjoint rows, each with the positions of the parameters it reads."""

    terms: tuple[tuple[Term, Array], ...]
    penalty: Array | None  # (p, p) of a ridge

    def __call__(self, params: Array) -> Derivatives:
        return (self._sum if self.penalty is None else penalised(self._sum, self.penalty))(params)

    def _sum(self, params: Array) -> Derivatives:
        size = len(params)
        total, gradient, information = 0.0, np.zeros(size), np.zeros(size * size)
        for term, place in self.terms:
            part = term(params[place])
            total += part.value
            gradient[place] += part.gradient
            cells = (size * place[:, None] + place).ravel()  # far quicker than a 2-D index
            np.add.at(information, cells, part.information.ravel())
        return Derivatives(total, gradient, information.reshape(size, size))

    def scores(self, params: Array) -> Scores:
        """Each row's gradient per unit weight."""
        for term, place in self.terms:
            for rows, block in term.scores(params[place]):
                scores = np.zeros((len(params), block.shape[1]))
                scores[place] = block
                yield rows, scores

    def thinned(self, share: float) -> "Likelihood":
        """About ``share`` times the likelihood. A small term keeps more rows, at less weight."""
        terms = []
        for term, place in self.terms:
            n_rows = len(term.weight)
            rows = spread_rows(n_rows, max(int(share * n_rows), _LEAST_THINNED_ROWS))
            terms.append((term.subset(rows, share * n_rows / len(rows)), place))
        return Likelihood(tuple(terms), None if self.penalty is None else share * self.penalty)


@dataclass(frozen=True)
class LikelihoodModel:
    """A likelihood, with what is needed to climb it and to read its parameters."""

    family: Family
    design: SelectionDesign
    probit: BinaryFit
    starts: tuple[StartingPoint, ...]  # by outcome equation
    holds_rho: bool

    @classmethod
    def build(
        cls, family: Family, design: SelectionDesign, probit: BinaryFit, y: Array, rho: float | None
    ) -> "LikelihoodModel":
        """``y`` is by the caller's rows."""
        starts = [
            family.start(equation, y[equation.design.source_rows(slice(None))], probit.params, rho)
            for equation in design.equations
        ]
        return cls(family, design, probit, tuple(starts), rho is not None)

    @property
    def n_selection(self) -> int:
        return self.design.selection.design.width

    @property
    def places(self) -> list[slice]:
        return self.design.places(len(self.family.error_names))

    @property
    def error_places(self) -> list[slice]:
        size = len(self.family.error_names)
        return [slice(place.stop - size, place.stop) for place in self.places]

    def positions(self, name: str) -> list[int]:
        """Where each outcome equation's error parameter of that name stands."""
        return [place.start + self.family.error_names.index(name) for place in self.error_places]

    @property
    def rho_positions(self) -> list[int]:
        return self.positions("rho")

    @property
    def start(self) -> Array:
        return np.concatenate([self.probit.params, *(own.params for own in self.starts)])

    @property
    def free(self) -> Array:
        selection = self.probit.free[: self.n_selection]
        free = np.concatenate([selection, *(own.free for own in self.starts)])
        free[self.rho_positions] &= not self.holds_rho
        return free

    def likelihood(self) -> Likelihood:
        """The outcome terms, and log F(-z·γ) for each row without an outcome."""
        k, design = self.n_selection, self.design
        terms: list[tuple[Term, Array]] = [
            (own.term, np.r_[:k, place])
            for own, place in zip(self.starts, self.places, strict=True)
        ]
        if design.unobserved.size:
            rows = replace(design.selection, powers=False).subset(design.unobserved)
            term, names = self.family.unselected_term(rows)
            terms.append((term, np.hstack([np.arange(k), *map(self.positions, names)])))
        penalty = self.probit.penalty
        if penalty is not None:
            penalty = block_diagonal(penalty, *(own.term.penalty() for own in self.starts))
        return Likelihood(tuple(terms), penalty)

    def natural(self, working: Array) -> tuple[Array, Array]:
        """The parameters on the scales that are reported, (p,), and their Jacobian, (p, p)."""
        params, jacobian = working.copy(), np.eye(len(working))
        for own, place, errors in zip(self.starts, self.places, self.error_places, strict=True):
            coef = working[place.start : errors.start]
            params[place], jacobian[place, place] = own.term.natural(coef, working[errors])
        return params, jacobian
