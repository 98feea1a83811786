"""What puts a parametric selection model's estimates in doubt."""

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from .._diagnostics import Diagnostic, quoted
from ..exceptions import AliasedColumnWarning, IdentificationWarning, MultipleMaximaWarning
from ._checks import collinearity_diagnostics, separation_diagnostics
from ._estimates import SelectionEstimates
from ._result import SelectionResult

_DISAGREEMENT = 0.002  # a p-value small enough that clean data rarely draw the warning
_WEAK_INSTRUMENTS = 10


def fit_diagnostics(result: SelectionResult) -> list[Diagnostic]:
    estimates = result.estimates
    collinearity = max(estimates.collinearity, default=0.0)
    return [
        *_column_diagnostics(result),
        *([] if result.holds_rho else collinearity_diagnostics(collinearity, result.has_exclusion)),
        *_instrument_diagnostics(estimates.instrument_strength),
        *_truncation_diagnostics(estimates),
        *_convergence_diagnostics(estimates),
        *_maxima_diagnostics(estimates),
    ]


def _column_diagnostics(result: SelectionResult) -> list[Diagnostic]:
    diagnostics: list[Diagnostic] = []
    if result.is_estimated.all():
        return diagnostics
    equation, term = np.array(result.labels, dtype=object).T
    is_feature = ~np.isin(term, ["intercept", *result.estimates.error_names])
    names = ("selection", *result.equation_names) if result.is_corrected else result.equation_names
    for name in names:
        aliased = term[(equation == name) & ~result.estimates.kept]
        if aliased.size:
            message = (
                f"Aliased in the {name} equation: {quoted(aliased)}. On that equation's rows each "
                "is constant or a combination of earlier columns, so its coefficient is 0 and has "
                "no standard error."
            )
            diagnostics.append(Diagnostic(message, AliasedColumnWarning))
        diverging = term[(equation == name) & result.estimates.diverging & is_feature]
        diagnostics += separation_diagnostics(
            diverging, name if name == "selection" else "the outcome"
        )
    return diagnostics


def _instrument_diagnostics(strength: float | None) -> list[Diagnostic]:
    if strength is None or strength >= _WEAK_INSTRUMENTS:
        return []
    message = (
        f"The instruments are weak (Cragg-Donald F = {strength:.1f}, below {_WEAK_INSTRUMENTS}), "
        "so the estimates lean toward those without instruments and the intervals are too narrow."
    )
    return [Diagnostic(message, IdentificationWarning)]


def _truncation_diagnostics(estimates: SelectionEstimates) -> list[Diagnostic]:
    return [
        Diagnostic(
            f"The two-step estimates imply rho = {error.implied_rho:.3f}, outside [-1, 1]; it was "
            f"truncated to {error['rho'].value:.0f}. The sample is small, the excluded columns "
            "are weak, or the model does not fit.",
            IdentificationWarning,
        )
        for error in estimates.errors
        if abs(error.implied_rho) > 1
    ]


def _convergence_diagnostics(estimates: SelectionEstimates) -> list[Diagnostic]:
    if estimates.converged:
        return []
    message = (
        f"The fit did not converge in {estimates.n_iter} iterations, so there are no standard "
        "errors. Raise max_iter, or simplify the model."
    )
    if estimates.on_boundary:
        message = (
            "The likelihood rises all the way to the boundary |rho| = 1, so it has no maximum "
            "and there are no standard errors. The sample is small or the errors are not "
            "normal; for a continuous outcome, transform it or use method='two-step'."
        )
    return [Diagnostic(message, ConvergenceWarning)]


def _maxima_diagnostics(estimates: SelectionEstimates) -> list[Diagnostic]:
    diagnostics, test = [], estimates.two_step_test
    if len(estimates.maxima) > 1:
        listed = "; ".join(
            f"{value:.3f} at rho = {', '.join(f'{r:.3f}' for r in np.atleast_1d(rho))}"
            for value, rho in estimates.maxima
        )
        message = (
            f"The likelihood has {len(estimates.maxima)} local maxima that disagree ({listed}). "
            f"{_reported_maximum(estimates)} Several maxima often mean a skewed outcome or weak "
            "excluded columns."
        )
        diagnostics.append(Diagnostic(message, MultipleMaximaWarning))
    if test is not None and test.p_value < _DISAGREEMENT:
        message = (
            f"Maximum likelihood and the two-step disagree about the correction ({test}). The "
            "errors are probably not normal, which misleads the likelihood more: transform the "
            "outcome or use method='two-step'."
        )
        diagnostics.append(Diagnostic(message, IdentificationWarning))
    return diagnostics


def _reported_maximum(estimates: SelectionEstimates) -> str:
    if estimates.log_likelihood == estimates.maxima[0].log_likelihood:
        return "The highest is reported; rho_search=False gives the one that R and Stata reach."
    if estimates.two_step_test is None:
        return "The highest inside the boundary is reported."
    return (
        f"That of {estimates.log_likelihood:.3f} is reported, as the two-step rejects those above "
        "it; rho_search='highest' gives the highest."
    )
