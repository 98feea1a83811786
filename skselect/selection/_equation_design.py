"""The design matrices of a selection model."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from .._models.binary_term import BinaryTerm
from .._numerics.arrays import Array, block_diagonal
from .._numerics.design import Basis, Design
from .._numerics.features import Features
from ..exceptions import EstimationError


@dataclass(frozen=True)
class Equation:
    """What an outcome equation reads. Its rows hold no missing value."""

    features: Features  # outcome features, then the other selection features and instruments
    n_outcome: int
    selection_positions: Array  # where each selection feature stands in ``features``
    rows: Array  # (n_rows,) mask of the rows that the equation describes
    y: Array  # (n_rows,)
    n_unpenalised: int = 0  # leading features that a ridge leaves alone
    instrument_positions: Array | None = None  # in ``features``, if some regressors are endogenous

    @property
    def outcome(self) -> Features:
        return self.features.leading(self.n_outcome)

    @property
    def outcome_names(self) -> tuple[str, ...]:
        return self.features.names[: self.n_outcome]


@dataclass(frozen=True)
class EquationDesign:
    """An outcome equation on one design, which holds a column that both equations use once.

    The outcome's working columns are the design's leading ones.
    """

    selection_term: BinaryTerm  # the design, with each row's side of the selection rule and weight
    outcome_basis: Basis
    selection_map: Array  # (width, selection width): selection coefficients to this design's
    has_exclusion: bool  # a selection feature varies apart from the outcome's, on these rows
    penalty: Array | None  # (n_coef, n_coef) the ridge on the outcome's coefficients
    instruments: Array | None  # (width, m) the intercept and instruments, in the working columns

    def padded_penalty(self, size: int) -> Array:
        """The penalty on the outcome's coefficients, followed by parameters that have none."""
        padded = np.zeros((size, size))
        if self.penalty is not None:
            padded[: self.n_coef, : self.n_coef] = self.penalty
        return padded

    @property
    def design(self) -> Design:
        return self.selection_term.design

    @property
    def weight(self) -> Array:
        return self.selection_term.weight

    @property
    def n_coef(self) -> int:
        """The outcome's working columns, with the intercept."""
        return len(self.outcome_basis.from_raw)

    @property
    def last_column(self) -> Array:
        """The last feature as a combination of the working columns, (width,)."""
        return self.design.basis.from_raw[:, -1]


@dataclass(frozen=True)
class SelectionDesign:
    """The selection equation and the outcome equations.

    Parameters stand in that order: the selection equation's coefficients, then each outcome
    equation's, each followed by the parameters of its errors.
    """

    selection: BinaryTerm
    equations: tuple[EquationDesign, ...]
    unobserved: Array  # positions in ``selection`` of the rows that no outcome equation describes

    @classmethod
    def build(
        cls,
        selection: BinaryTerm,
        equations: list[Equation],
        counts: Array,
        columns: Callable[[Equation], Features],
        alpha: float,
    ) -> "SelectionDesign":
        """``columns`` gives an equation's design, and ``counts`` the observations in each row."""
        used = selection.design.source_rows(slice(None))
        designs = tuple(_design(selection, own, counts, columns(own), alpha) for own in equations)
        observed = np.logical_or.reduce([equation.rows[used] for equation in equations])
        return cls(selection, designs, np.flatnonzero(~observed))

    def to_raw(self, n_error_params: int) -> Array:
        """From working parameters to coefficients on [1, features], equation by equation."""
        blocks = [self.selection.design.basis.to_raw]
        for equation in self.equations:
            blocks += [equation.outcome_basis.to_raw, np.eye(n_error_params)]
        return block_diagonal(*blocks)

    def kept(self, n_error_params: int) -> Array:
        """By raw parameter: False if its column is aliased."""
        errors = np.ones(n_error_params, dtype=bool)
        own = [np.append(equation.outcome_basis.kept, errors) for equation in self.equations]
        return np.concatenate([self.selection.design.basis.kept, *own])

    def places(self, n_error_params: int) -> list[slice]:
        """Where each outcome equation's working parameters stand."""
        start, places = self.selection.design.width, []
        for equation in self.equations:
            places.append(slice(start, start + equation.n_coef + n_error_params))
            start = places[-1].stop
        return places


def _design(
    selection: BinaryTerm, equation: Equation, counts: Array, columns: Features, alpha: float
) -> EquationDesign:
    source = selection.design.source_rows
    positions = np.flatnonzero(equation.rows[source(slice(None))])
    rows = np.asarray(source(positions))
    design = Design.build(columns, rows)
    basis = design.basis.leading(equation.n_outcome + 1)
    n_coefficients = len(basis.from_raw) + 1
    if len(rows) < n_coefficients or counts[rows].sum() <= n_coefficients:
        raise EstimationError(
            f"Only {len(rows)} rows have an outcome, too few for an equation with "
            f"{equation.n_outcome} features, an intercept and the correction. Use fewer "
            "outcome_features."
        )
    from_selection = design.basis.from_raw[:, np.append(0, equation.selection_positions + 1)]
    positions_in_design = equation.selection_positions + 1
    is_excluded = design.basis.kept[positions_in_design[positions_in_design > equation.n_outcome]]
    instruments = None
    if equation.instrument_positions is not None:
        instruments = design.basis.from_raw[:, np.append(0, equation.instrument_positions + 1)]
        instruments[0, 1:] = 0.0  # centred, as the intercept is among them
    weight, penalty = selection.weight[positions], None
    if alpha:
        is_penalised = np.arange(equation.n_outcome) >= equation.n_unpenalised
        penalty = design.leading(equation.n_outcome).ridge(weight, alpha * is_penalised)
    return EquationDesign(
        selection_term=BinaryTerm(design, selection.sign[positions], weight),
        outcome_basis=basis,
        selection_map=from_selection @ selection.design.basis.to_raw,
        has_exclusion=bool(is_excluded.any()),
        penalty=penalty,
        instruments=instruments,
    )
