"""The plain regression that a selection model becomes when every outcome is observed."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from .._models.binary_choice import fit_binary
from .._models.binary_term import BinaryTerm
from .._numerics.arrays import Array, block_diagonal
from .._numerics.design import Design
from .._numerics.newton import invert
from .._numerics.variance import Sandwich
from ._estimates import ErrorModel, Estimate, SelectionEstimates


@dataclass(frozen=True)
class PlainFit:
    """A regression on a design's working columns."""

    design: Design
    coef: Array  # (width,)
    covariance: Array
    sigma: float
    diverging: Array  # mask over [1, features]

    def as_selection_model(self, n_selection: int) -> SelectionEstimates:
        """Selection is certain: its intercept is infinite and every correction is 0."""
        basis, unused = self.design.basis, np.zeros(n_selection, dtype=bool)
        errors = {
            "inverse_mills": Estimate(0.0),
            "sigma": Estimate(self.sigma),
            "rho": Estimate(0.0),
        }
        return SelectionEstimates(
            params=np.concatenate([[np.inf], np.zeros(n_selection - 1), basis.to_raw @ self.coef]),
            covariance=block_diagonal(
                np.zeros((n_selection, n_selection)),
                basis.to_raw @ self.covariance @ basis.to_raw.T,
            ),
            kept=np.append(unused, basis.kept),
            diverging=np.append(unused, self.diverging),
            error_names=(),
            errors=(ErrorModel(errors, np.empty(0)),),
            dependence=None,
            collinearity=(),
            n_iter=1,
            converged=True,
        )


def least_squares(
    design: Design, y: Array, weight: Array, sandwich: Sandwich | None, alpha: float
) -> PlainFit:
    """β = (Σ w x xᵀ + the ridge)⁻¹ Σ w x y, with σ² = Σ w e² / (n - k)."""
    penalty = design.ridge(weight, alpha) if alpha else 0.0
    bread = invert(design.gram(weight) + penalty, np.ones(design.width, dtype=bool))
    coef = bread @ sum(block @ (weight[rows] * y[rows]) for rows, block in design.blocks())
    spare, none = weight.sum() - design.width, np.zeros_like(design.basis.kept)
    if spare < 1e-9:  # the fit is exact, and shows nothing of the noise
        return PlainFit(design, coef, np.nan * bread, np.nan, none)
    residual = y - design.dot(coef)
    variance = weight @ residual**2 / spare

    def scores() -> Iterator[tuple[slice | Array, Array]]:
        for positions, block in design.blocks():
            yield design.source_rows(positions), block * residual[positions]

    covariance = variance * bread if sandwich is None else bread @ sandwich.meat(scores) @ bread
    return PlainFit(design, coef, covariance, float(np.sqrt(variance)), none)


def plain_probit(
    design: Design, y: Array, weight: Array, sandwich: Sandwich | None, alpha: float
) -> PlainFit:
    """P(y = 1) = Φ(x·β), by maximum likelihood."""
    term = BinaryTerm(design, 2 * y - 1, weight)
    penalty = design.ridge(weight, alpha) if alpha else None
    fit = fit_binary(term, tol=1e-7, max_iter=100, allow_complete_separation=True, penalty=penalty)
    covariance = fit.covariance
    if sandwich is not None:
        covariance = covariance @ sandwich.meat(lambda: term.scores(fit.params)) @ covariance
    return PlainFit(design, fit.params, covariance, 1.0, fit.diverging)
