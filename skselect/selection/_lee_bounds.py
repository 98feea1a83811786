"""Bounds on the effect of a random treatment when some outcomes go missing."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from .._diagnostics import Diagnostic, cluster_diagnostics, count_text, standard_error_text
from .._inputs.frame import Frame
from .._inputs.groups import Strata, Treatment
from .._inputs.options import check_number
from .._inputs.specs import resolve_column, resolve_features
from .._inputs.targets import read_outcome
from .._inputs.weights import read_weights
from .._numerics.arrays import Array, run_starts
from .._numerics.bounds import Bounds
from .._numerics.variance import variances
from .._numerics.weights import Weights
from .._pickling import VersionedPickle
from .._runtime import warn_of
from .._typing import ColumnSpec, GroupsLike, TableLike, TargetLike, WeightsLike
from ..exceptions import EstimationError, IdentificationWarning
from ..tables import ShownAsSummary, Table, format_number
from ._lee_trimming import Arm, combined_bounds

_FEW_SEEN = 20  # in an arm of a typical cell; below it, chance differences in rates widen bounds


@dataclass(frozen=True, repr=False)
class LeeBounds(ShownAsSummary, VersionedPickle, Bounds):
    """What :func:`lee_bounds` found.

    Attributes
    ----------
    lower, upper : float
        Bounds on the mean effect among those whose outcome would be seen in either arm.
    lower_se, upper_se : float
    trimmed_share : float
        Of the seen rows in the arm that is seen more often, over all cells.
    """

    trimmed_share: float
    facts: Mapping[str, str]
    notes: tuple[str, ...]

    def confidence_interval(self, level: float = 0.95) -> tuple[float, float]:
        """Imbens and Manski's interval for the effect."""
        check_number("level", level, 1)
        return self.imbens_manski(level)

    def summary(self) -> Table:
        """The bounds, and the interval for the effect."""
        interval = " to ".join(map(format_number, self.confidence_interval()))
        columns = {
            "estimate": [self.lower, self.upper],
            "std_error": [self.lower_se, self.upper_se],
        }
        facts = {**self.facts, "95% interval for the effect": interval}
        return Table("Lee bounds", ("bound",), [("lower",), ("upper",)], columns, facts, self.notes)


def lee_bounds(
    X: TableLike,
    y: TargetLike,
    treatment: str | int,
    *,
    cells: ColumnSpec = None,
    sample_weight: WeightsLike = None,
    clusters: GroupsLike = None,
    treated_label: object = None,
    weight_type: str = "sampling",
) -> LeeBounds:
    """Bound the effect of a randomised treatment when it also changes whose outcome is seen.

    No excluded column is needed. The one assumption is that, within a cell, the treatment moves
    everyone's chance of being seen in the same direction. The arm that is seen more often is then
    trimmed to the other's rate, once from below and once from above.

    Parameters
    ----------
    X : array-like or DataFrame of shape (n_samples, n_features)
    y : array-like of shape (n_samples,)
        Missing where the outcome was not seen.
    treatment : str or int
        The column of X with two values. With numbers or booleans the larger is treated.
    cells : column spec, optional
        Columns that were fixed before treatment. Trimming within each combination of their values
        narrows the bounds, if they predict the outcome or its loss.
    sample_weight, clusters, treated_label, weight_type
        As in :class:`PropensityMatcher`.

    Returns
    -------
    LeeBounds

    References
    ----------
    Lee, D. S. (2009). Training, wages, and sample selection: estimating sharp bounds on treatment
    effects. Review of Economic Studies 76, 1071-1102.

    Imbens, G. W. and Manski, C. F. (2004). Confidence intervals for partially identified
    parameters. Econometrica 72, 1845-1857.
    """
    frame = Frame(X)
    outcome = read_outcome(y, frame.n_rows)
    weights = read_weights(weight_type, X, sample_weight, clusters)
    column = resolve_column(treatment, frame, "treatment")
    reader = Treatment.learn(frame, column, treated_label, weights.values)
    treated = reader.read(frame, weights.values)
    columns = [] if cells is None else resolve_features(cells, frame, "cells", column)
    pooled = _cells(0 * treated, treated, outcome, weights)[0]
    rates = [arm.rate for arm in pooled]
    if not min(rates):
        raise EstimationError("One arm has no outcome that is seen.")
    base = int(rates[1] < rates[0])
    every = (
        _cells(Strata.learn(frame, columns)[1], treated, outcome, weights) if columns else [pooled]
    )
    usable = [cell for cell in every if all(arm.rate for arm in cell)]
    if not usable:
        raise EstimationError("No cell has an outcome that is seen in both arms. Use fewer cells.")

    bounds, influence = combined_bounds(usable, base, frame.n_rows)
    variance, size = variances(influence, weights), weights.counts.sum()
    if weights.clusters is None:  # Lee's formula, which Stata follows, has no n / (n - 1)
        variance *= (size - 1) / size
    diagnostics = _cell_diagnostics(usable, len(every) - len(usable), base)
    diagnostics += cluster_diagnostics(weights)
    warn_of(diagnostics, stacklevel=2)
    facts = {
        "treatment": str(reader),
        "treated": f"{count_text(weights, treated)}, of whom {rates[1]:.1%} are seen",
        "controls": f"{count_text(weights, ~treated)}, of whom {rates[0]:.1%} are seen",
        "cells": f"{len(usable):,}",
        "standard errors": standard_error_text(weights, "robust"),
    }
    (lower, upper), (lower_se, upper_se) = bounds.tolist(), np.sqrt(variance).tolist()
    notes, share = tuple(own.message for own in diagnostics), 1 - min(rates) / max(rates)
    return LeeBounds(
        lower, upper, lower_se, upper_se, weights.degrees_of_freedom, share, facts, notes
    )


def _cells(codes: Array, treated: Array, y: Array, weights: Weights) -> list[tuple[Arm, Arm]]:
    """Each cell's controls and treated."""
    rows = np.flatnonzero(weights.values)
    rows, counts = rows[np.argsort((2 * codes + treated)[rows], kind="stable")], weights.counts
    cells = []
    for own in np.split(rows, run_starts(codes[rows])[1:]):
        control, other = np.split(own, [np.count_nonzero(~treated[own])])
        if not (control.size and other.size):
            raise EstimationError(
                f"The cell of row {own[0]} has only one arm. Use fewer or coarser cells."
            )
        first, second = (
            Arm(arm, y[arm], weights.values[arm], counts[arm]) for arm in (control, other)
        )
        cells.append((first, second))
    return cells


def _cell_diagnostics(cells: list[tuple[Arm, Arm]], n_empty: int, base: int) -> list[Diagnostic]:
    """``cells`` have outcomes in both arms, and ``n_empty`` others do not."""
    diagnostics = []
    if n_empty:
        message = (
            f"In {n_empty:,} cells one arm has no outcome. Nobody there would be seen in both "
            "arms, so the bounds do not describe them."
        )
        diagnostics.append(Diagnostic(message, IdentificationWarning))
    if count := sum(cell[base].rate > cell[1 - base].rate for cell in cells):
        message = f"In {count:,} cells the other arm is seen more often, and is the one trimmed."
        diagnostics.append(Diagnostic(message))
    seen = [min(arm.counts @ arm.seen for arm in cell) for cell in cells]
    if len(cells) > 1 and np.average(seen, weights=seen) < _FEW_SEEN:
        message = (
            f"A typical cell has under {_FEW_SEEN} outcomes in an arm, too few for the bounds and "
            "their standard errors to be trusted. Use fewer cells."
        )
        diagnostics.append(Diagnostic(message, IdentificationWarning))
    return diagnostics
