"""What both wrappers do around their own estimate: model selection, and fit the learner."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..._diagnostics import Diagnostic, count_fact, count_of, standard_error_text
from ..._inputs.formula import Formula
from ..._inputs.frame import Frame
from ..._inputs.learner_input import LearnerInput
from ..._models.fit_params import FitParams, with_prepared_validation
from ..._models.learners import fit_on_rows
from ..._models.nuisance import Nuisance, NuisanceFit, Request
from ..._models.probability_fit import IndexFit, ProbabilityInput
from ..._numerics.arrays import Array, weighted_sd
from ..._numerics.variance import variances
from ..._numerics.weights import Weights
from ..._typing import Learner, TableLike, TargetLike
from ...exceptions import IdentificationWarning
from .._equations import is_fully_observed
from .._estimates import Estimate
from .._selection_score import SelectionScore
from .._summary import HELD_RHO
from .label_shift import SelectedErrors

_WEAK = 0.05  # share of λ's variance that the outcome features leave


@dataclass(frozen=True)
class WrapperInputs:
    """All that is read from the options, X and y."""

    selection: ProbabilityInput
    nuisance: Nuisance
    learner: Learner
    reader: LearnerInput
    layout: tuple[int, list[Any], tuple[Formula, ...]]  # X's width, its labels, and any formulas
    X: TableLike  # the outcome features
    y: Array  # NaN where not selected
    rho: float | None
    fit_params: FitParams = field(default_factory=dict)

    @property
    def selected(self) -> Array:
        return ~np.isnan(self.y)


@dataclass(frozen=True)
class FirstStage:
    """The model of selection under some weights."""

    inputs: WrapperInputs
    weights: Weights
    score: SelectionScore
    rows: Array  # the selected ones that have weight

    @classmethod
    def fit(cls, inputs: WrapperInputs, weights: Weights) -> "FirstStage":
        selected = inputs.selected
        is_fully_observed(selected, weights.values, False, "")
        score = SelectionScore.of(inputs.selection.fit(selected, weights), selected, weights)
        return cls(inputs, weights, score, np.flatnonzero(selected & (weights.values > 0)))

    @property
    def selected_weights(self) -> Weights:
        """With 0 for the unselected."""
        return self.weights.masked(self.inputs.selected)

    def fit_learner(
        self, target: Array, read_validation: Callable[[Frame, TargetLike], tuple[Array, Array]]
    ) -> Learner:
        """The user's learner, fitted to the selected rows.

        ``read_validation`` gives the mask of observed rows, and the target, of data for early
        stopping that have X's columns. Other such data are the learner's own business.
        """
        inputs, (n_columns, labels, formulas) = self.inputs, self.inputs.layout

        def prepare(X: Any, y: TargetLike) -> tuple[TableLike, TargetLike]:
            if np.shape(X)[1:] != (n_columns,):
                return X, y
            frame = Frame(X, formulas)
            if frame.labels != labels:
                raise ValueError(f"The validation data must have X's columns, {labels}.")
            observed, values = read_validation(frame, y)
            return inputs.reader.read(frame.take(observed)), values[observed]

        params = with_prepared_validation(inputs.fit_params, prepare)
        return fit_on_rows(inputs.learner, inputs.X, target, self.weights, self.rows, params)

    def center(self) -> tuple[NuisanceFit, SelectedErrors]:
        """The selection index's regression on the outcome features, and what that leaves."""
        index, weight = self.score.index, self.weights.values
        fit = self.inputs.nuisance.fit(index[None], self.weights, index, Request(for_new_rows=True))
        return fit, SelectedErrors.learn((index - fit.held_out[0])[weight > 0], weight[weight > 0])

    def through_selection(self, in_index: Array) -> Array | float:
        """From derivatives in the rows' index, (k, n_rows), to influences through its model."""
        through = self.score.fit.influence
        return 0.0 if through is None else through.through_index(in_index)

    def on_all_rows(self, values: Array) -> Array:
        """From (k, len(rows)) to (k, n_rows), with 0 elsewhere."""
        spread = np.zeros((len(values), len(self.weights.values)))
        spread[:, self.rows] = values
        return spread

    def standard_errors(self, own: Array, through_index: Array) -> Array:
        """From the influences of ``rows`` through their outcomes, and through their index."""
        influence = self.on_all_rows(own) + self.through_selection(self.on_all_rows(through_index))
        return np.sqrt(variances(influence, self.weights))

    def shared_fields(self, unexplained: float, diagnostics: list[Diagnostic]) -> dict[str, Any]:
        """Those of :class:`WrapperResult` but the learner and the estimates.

        ``unexplained`` is the share of the Mills ratio's variance that the outcome features leave.
        """
        inputs, weights, fit = self.inputs, self.weights, self.score.fit
        if inputs.rho is not None:
            diagnostics = [Diagnostic(HELD_RHO), *diagnostics]
        elif unexplained < _WEAK:
            message = (
                f"The outcome features explain {1 - unexplained:.1%} of the inverse Mills ratio, "
                "so the correction is poorly identified. The excluded columns are weak; consider "
                "holding rho at values that you find plausible."
            )
            diagnostics = [Diagnostic(message, IdentificationWarning), *diagnostics]
        return {
            "selection": fit.model,
            "reader": inputs.reader,
            "selection_estimates": _coefficients(fit) if isinstance(fit, IndexFit) else {},
            "is_supported": self.score.is_supported,
            "counts": (count_of(weights, inputs.selected), count_of(weights, ~inputs.selected)),
            "facts": {
                "selected": count_fact(weights, inputs.selected),
                "unselected": count_fact(weights, ~inputs.selected),
                "selection model": fit.model.name,
                "nuisance fits": inputs.nuisance.name,
                "collinearity of Mills ratio": f"R2 = {max(1 - unexplained, 0):.3f}",
                "standard errors": standard_error_text(weights, "robust"),
            },
            "df": weights.degrees_of_freedom,
            "diagnostics": (*self.score.diagnostics, *diagnostics),
        }


def _coefficients(fit: IndexFit) -> dict[str, Estimate]:
    names = ("intercept", *fit.features.names)
    return dict(
        zip(names, map(Estimate, fit.model.linear.capped_coef, fit.standard_errors()), strict=True)
    )


def unexplained_share(ratio: Array, residual: Array, weight: Array) -> float:
    """The variance of λ's residual over that of λ; 0 if λ is constant."""
    whole, left = (weighted_sd(own, weight) for own in (ratio, residual))
    return (left / whole) ** 2 if whole > 1e-9 else 0.0
