"""The plain regression that a selection model becomes when every outcome is observed."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from .._models.binary_choice import BinaryTerm, fit_binary
from .._numerics.arrays import Array
from .._numerics.design import Design
from .._numerics.newton import invert
from .._numerics.variance import Sandwich


@dataclass(frozen=True)
class PlainFit:
    coef: Array  # on the working columns
    covariance: Array
    sigma: float
    diverging: Array  # mask over [1, features]


def least_squares(design: Design, y: Array, weight: Array, sandwich: Sandwich | None) -> PlainFit:
    spare = weight.sum() - design.width
    bread = invert(design.gram(weight), np.ones(design.width, dtype=bool))
    coef = bread @ sum(block @ (weight[rows] * y[rows]) for rows, block in design.blocks())
    if spare < 1e-9:  # the fit is exact, and shows nothing of the noise
        return PlainFit(coef, np.nan * bread, np.nan, np.zeros_like(design.basis.kept))
    residual = y - design.dot(coef)
    variance = weight @ residual**2 / weight.sum() * (1 + design.width / spare)
    covariance = variance * bread
    if sandwich is not None:

        def scores() -> Iterator[tuple[slice | Array, Array]]:
            for positions, block in design.blocks():
                yield design.source_rows(positions), block * residual[positions]

        covariance = bread @ sandwich.meat(scores) @ bread
    return PlainFit(coef, covariance, float(np.sqrt(variance)), np.zeros_like(design.basis.kept))


def plain_probit(design: Design, y: Array, weight: Array, sandwich: Sandwich | None) -> PlainFit:
    fit = fit_binary(
        BinaryTerm(design, 2 * y - 1, weight),
        tol=1e-7,
        max_iter=100,
        allow_complete_separation=True,
    )
    covariance = fit.covariance
    if sandwich is not None:
        meat = sandwich.meat(lambda: fit.term.scores(fit.params))
        covariance = covariance @ meat @ covariance
    return PlainFit(fit.params, covariance, 1.0, fit.diverging)
