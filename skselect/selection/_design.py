"""The data of a selection model, and the form of its estimates."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import block_diag

from .._models.binary_choice import BinaryTerm
from .._numerics.arrays import Array
from .._numerics.design import Basis, Design
from .._numerics.features import Features
from .._numerics.hypothesis_tests import HypothesisTest
from ..exceptions import EstimationError


@dataclass(frozen=True)
class Equation:
    """What an outcome equation reads. Its rows hold no missing value."""

    features: Features  # outcome features, then the selection features not among them
    n_outcome: int
    selection_positions: Array  # where each selection feature stands in ``features``
    rows: Array  # mask of the rows that the equation describes
    y: Array


@dataclass(frozen=True)
class EquationDesign:
    """An outcome equation on one design, which holds a column that both equations use once.

    The outcome's working columns are the design's leading ones.
    """

    term: BinaryTerm  # the design, with each row's side of the selection rule and its weight
    outcome: Basis
    selection_map: Array  # (width, selection width): selection coefficients to this design's
    y: Array  # a continuous outcome's coefficients on the design; a binary one's ±1 by row
    has_exclusion: bool  # a selection feature varies apart from the outcome's, on these rows


@dataclass(frozen=True)
class SelectionDesign:
    selection: BinaryTerm
    arms: tuple[EquationDesign, ...]
    unobserved: Array  # positions in ``selection`` of the rows that no arm describes

    @classmethod
    def build(
        cls,
        selection: BinaryTerm,
        equations: list[Equation],
        counts: Array,
        *,
        binary: bool = False,
    ) -> "SelectionDesign":
        used = selection.design.source_rows(slice(None))
        arms = tuple(_arm(selection, equation, counts, binary) for equation in equations)
        observed = np.logical_or.reduce([equation.rows[used] for equation in equations])
        return cls(selection, arms, np.flatnonzero(~observed))

    def to_raw(self, n_error_params: int) -> Array:
        """From working parameters to coefficients on [1, features], equation by equation."""
        blocks = [self.selection.design.basis.to_raw]
        for arm in self.arms:
            blocks += [arm.outcome.to_raw, np.eye(n_error_params)]
        return block_diag(*blocks)

    def places(self, n_error_params: int) -> list[slice]:
        """Where each arm's working parameters stand, after the selection equation's."""
        start, places = self.selection.design.width, []
        for arm in self.arms:
            places.append(slice(start, start + len(arm.outcome.from_raw) + n_error_params))
            start = places[-1].stop
        return places


def _arm(selection: BinaryTerm, equation: Equation, counts: Array, binary: bool) -> EquationDesign:
    source = selection.design.source_rows
    positions = np.flatnonzero(equation.rows[source(slice(None))])
    rows = np.asarray(source(positions))
    features = equation.features
    design = Design.build(features if binary else features + Features.single(equation.y, "y"), rows)
    term = BinaryTerm(design, selection.sign[positions], selection.weight[positions])
    outcome = design.basis.leading(equation.n_outcome + 1)
    n_coefficients = len(outcome.from_raw) + 1
    if len(rows) < n_coefficients or counts[rows].sum() <= n_coefficients:
        raise EstimationError(
            f"Only {len(rows)} rows have an outcome, too few for an equation with "
            f"{equation.n_outcome} features, an intercept and the correction. Use fewer "
            "outcome_features."
        )
    from_raw = design.basis.from_raw
    selection_map = (
        from_raw[:, np.append(0, equation.selection_positions + 1)] @ selection.design.basis.to_raw
    )
    return EquationDesign(
        term,
        outcome,
        selection_map,
        2 * equation.y[rows] - 1 if binary else from_raw[:, -1],
        bool(design.basis.kept[equation.n_outcome + 1 : len(features) + 1].any()),
    )


@dataclass(frozen=True)
class ErrorModel:
    """The joint normal errors of one outcome equation and the selection rule."""

    sigma: float
    rho: float
    sigma_se: float = np.nan
    rho_se: float = np.nan
    mills_se: float = np.nan
    implied_rho: float = np.nan  # the two-step's value before truncation

    @property
    def mills(self) -> float:
        return self.rho * self.sigma


@dataclass(frozen=True)
class SelectionFit:
    """Coefficients on [1, features]: the selection equation's, then each outcome equation's
    followed by its error parameters."""

    params: Array
    covariance: Array
    error_names: tuple[str, ...]
    errors: tuple[ErrorModel, ...]
    collinearity: tuple[float, ...]  # R² of the inverse Mills ratio on the outcome features
    n_iter: int
    converged: bool
    log_likelihood: float = np.nan
    independent_log_likelihood: float = np.nan  # the maximum with every ρ = 0
    maxima: tuple[
        tuple[float, tuple[float, ...]], ...
    ] = ()  # (log-likelihood, each ρ), highest first
    two_step_test: HypothesisTest | None = None  # that the two-step has the same ρσ
    on_boundary: bool = False
