"""The first step of the estimators that take any model of selection."""

from dataclasses import dataclass

from scipy.special import ndtri

from .._diagnostics import Diagnostic
from .._inputs.frame import Frame
from .._inputs.specs import resolve_columns
from .._models.learners import CrossFitting
from .._models.probability_fit import (
    IndexFit,
    ProbabilityFit,
    ProbabilityInput,
    check_probability_model,
    read_probability_input,
)
from .._numerics.arrays import Array
from .._numerics.weights import Weights
from .._typing import ColumnSpec, Learner
from ._checks import (
    least_supported,
    misfit_diagnostics,
    overlap_diagnostics,
    separation_diagnostics,
)
from ._equations import SELECTION
from ._normality import normality_test


def read_selection_input(
    model: str | Learner,
    features: ColumnSpec,
    frame: Frame,
    cross_fitting: CrossFitting,
    ignores_unknown: bool,
) -> tuple[ProbabilityInput, list[int]]:
    """The model's input, and the positions of its columns."""
    check_probability_model(model, SELECTION)
    columns = resolve_columns(features, frame, "selection_features")
    own = read_probability_input(
        model,
        SELECTION,
        frame,
        columns,
        cross_fitting,
        tests_normality=True,
        ignores_unknown=ignores_unknown,
    )
    return own, columns


@dataclass(frozen=True)
class SelectionScore:
    """A fitted model of selection, checked on its training rows."""

    fit: ProbabilityFit
    index: Array  # (n_rows,) Φ⁻¹ of the probability; cross-fitted for a classifier
    is_supported: Array
    diagnostics: tuple[Diagnostic, ...]

    @classmethod
    def of(cls, fit: ProbabilityFit, selected: Array, weights: Weights) -> "SelectionScore":
        index, diagnostics = fit.probit_index, fit.diagnostics()
        if isinstance(fit, IndexFit):
            diagnostics += separation_diagnostics(fit.diverging_names)
            diagnostics += misfit_diagnostics(normality_test(fit.binary, weights), weights)
        is_supported = index >= ndtri(least_supported(selected, weights))
        diagnostics += overlap_diagnostics(is_supported, weights, "selected")
        return cls(fit, index, is_supported, tuple(diagnostics))
