"""Signs that a selection model's correction cannot be trusted."""

from .._diagnostics import Diagnostic, quoted
from .._numerics.arrays import Array
from .._numerics.hypothesis_tests import HypothesisTest
from .._numerics.weights import Weights
from ..exceptions import IdentificationWarning, OverlapWarning, SeparationWarning

_COLLINEAR = 0.99  # R² of the inverse Mills ratio on the outcome features
_RARE = 0.02  # of the share selected: about 1% when half the rows are selected
_MOST_UNSUPPORTED = 0.2
# Large samples reject any model, so a misfit must also be large for each row.
_MISFIT_P_VALUE, _MISFIT_PER_ROW = 1e-5, 0.005
_ADD_EXCLUSION = (
    "so the correction rests on the normal curve's shape and a small misfit can bias it far beyond "
    "its standard error. Add to selection_features a column that strongly affects selection and "
    "is not in outcome_features."
)
NO_EXCLUSION = Diagnostic(
    "There is no exclusion restriction. The inverse Mills ratio is collinear with the outcome "
    f"features but for its curvature, {_ADD_EXCLUSION}",
    IdentificationWarning,
)


def separation_diagnostics(names: Array, what: str = "selection") -> list[Diagnostic]:
    if not len(names):
        return []
    message = (
        f"{quoted(names)} predicts {what} without error on some or all rows, so its coefficient "
        "is infinite and has no standard error. The other estimates are those of that limit. To "
        "predict such rows, merge rare levels or, in the Heckman models, set alpha."
    )
    return [Diagnostic(message, SeparationWarning)]


def collinearity_diagnostics(r_squared: float, has_exclusion: bool) -> list[Diagnostic]:
    if not has_exclusion:
        return [NO_EXCLUSION]
    if not r_squared > _COLLINEAR:
        return []
    message = (
        "The inverse Mills ratio is nearly collinear with the outcome features "
        f"(R2 = {r_squared:.3f}), {_ADD_EXCLUSION}"
    )
    return [Diagnostic(message, IdentificationWarning)]


def misfit_diagnostics(normality: HypothesisTest, weights: Weights) -> list[Diagnostic]:
    is_large = normality.statistic > _MISFIT_PER_ROW * weights.effective_size
    if not (is_large and normality.p_value < _MISFIT_P_VALUE):
        return []
    message = (
        f"The probit fits selection very badly (normality: {normality}), so the inverse Mills "
        "ratio has the wrong shape and can show selection where there is none. A cut-off with "
        "overrides does this. Add terms to selection_features, or give a classifier as the "
        "selection_model of SelectionCorrectedRegressor or SelectionCorrectedClassifier."
    )
    return [Diagnostic(message, IdentificationWarning)]


def least_supported(is_seen: Array, weights: Weights) -> float:
    """The least probability of being seen that the data speak for: a fiftieth of the share seen."""
    return _RARE * float(weights.values @ is_seen / weights.values.sum())


def overlap_diagnostics(is_supported: Array, weights: Weights, state: str) -> list[Diagnostic]:
    share = weights.values @ ~is_supported / weights.values.sum()
    if share <= _MOST_UNSUPPORTED:
        return []
    message = (
        f"{share:.0%} of the rows are almost never {state}; support_ is False for them. Unless "
        "rows with the same outcome features often are, predictions for them are extrapolation, "
        "which no correction or held-out score can vouch for."
    )
    return [Diagnostic(message, OverlapWarning)]
