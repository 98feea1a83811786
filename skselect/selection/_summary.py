"""A selection model's summary table."""

from collections.abc import Mapping

import numpy as np

from .._numerics.arrays import Array
from ..tables import Table, critical_value, inference_columns
from ._estimates import Estimate
from ._result import SelectionResult

_WEAK_EXCLUSION = 10  # chi2 / df; the usual rule of thumb for instruments
HELD_RHO = "rho is held fixed, so the estimates and their intervals are right only if it is."


def summary_table(result: SelectionResult, effects: Mapping[str, Estimate] | None = None) -> Table:
    """Any ``effects``, the outcome equations with their errors, and the selection equation."""
    rows = [("effects", name, estimate) for name, estimate in (effects or {}).items()]
    rho_rows = []
    for i, (name, errors) in enumerate(
        zip(result.equation_names, result.estimates.errors, strict=True)
    ):
        rows += _coefficient_rows(result, result.place(i))
        if result.is_corrected:
            rho_rows.append(len(rows) + list(errors.estimates).index("rho"))
            rows += [(name, term, estimate) for term, estimate in errors.estimates.items()]
    if result.is_corrected:
        rows += _coefficient_rows(result, result.selection_place)

    columns = estimate_columns([estimate for _, _, estimate in rows], rho_rows, result.df)
    index = [(equation, term) for equation, term, _ in rows]
    notes = [diagnostic.message for diagnostic in result.diagnostics] + _remarks(result)
    facts = {**result.report.facts, **_test_facts(result)}
    return Table(result.report.title, ("equation", "term"), index, columns, facts, notes)


def estimate_columns(estimates: list[Estimate], rho_rows: list[int], df: float) -> dict[str, Array]:
    """The intervals of ``rho_rows`` are made on the atanh scale, so that they stay within ±1."""
    estimate, se = np.array(estimates).T
    columns = inference_columns(estimate, se, df)
    for i in rho_rows:
        if se[i] > 0:
            margin = critical_value(df) * se[i] / (1 - estimate[i] ** 2)
            bounds = np.tanh(np.arctanh(estimate[i]) + np.array([-margin, margin]))
            columns["lower_95"][i], columns["upper_95"][i] = bounds
    return columns


def _coefficient_rows(result: SelectionResult, place: slice) -> list[tuple[str, str, Estimate]]:
    parts = (result.labels[place], result.estimates.params[place], result.standard_errors[place])
    return [(*label, Estimate(value, se)) for label, value, se in zip(*parts, strict=True)]


def _test_facts(result: SelectionResult) -> dict[str, object]:
    if not result.is_corrected:
        return {}
    fit = result.estimates
    facts: dict[str, object] = {
        "converged": f"{'yes' if fit.converged else 'no'}, {fit.n_iter} iterations"
    }
    if result.alpha:
        facts["ridge penalty"] = f"alpha = {result.alpha:g}"
    if not np.isnan(fit.log_likelihood):
        name = "penalised log-likelihood" if result.alpha else "log-likelihood"
        facts[name] = f"{fit.log_likelihood:,.3f}"
        facts["no selection (likelihood ratio)"] = result.likelihood_ratio_test()
    if fit.two_step_test is not None:
        facts["agreement with the two-step"] = fit.two_step_test
    if fit.tail_test is not None:
        facts["normal errors"] = fit.tail_test
    if fit.instrument_strength is not None:
        facts["strength of instruments"] = f"Cragg-Donald F = {fit.instrument_strength:.1f}"
    facts["no selection (Wald)"] = result.selection_test()
    facts["strength of excluded columns"] = result.exclusion_test()
    facts["collinearity of Mills ratio"] = "R2 = " + ", ".join(
        f"{r2:.3f}" for r2 in fit.collinearity
    )
    facts["normality of probit"] = result.report.normality
    return facts


def _remarks(result: SelectionResult) -> list[str]:
    if not result.is_corrected:
        return ["Every outcome is observed, so this is a plain regression with no correction."]
    remarks = [HELD_RHO] if result.holds_rho else []
    if result.estimates.tail_test is not None and "df" not in result.errors.estimates:
        remarks.append("The tails are no heavier than the normal's, so this is the normal fit.")
    selection, exclusion = result.selection_test(), result.exclusion_test()
    if selection.p_value < 0.05:
        remarks.append("The test finds selection on unobservables: a plain regression is biased.")
    elif not selection.reason:
        remarks.append("The test finds no selection on unobservables, which does not rule it out.")
    is_weak = exclusion.statistic < _WEAK_EXCLUSION * exclusion.df
    if result.has_exclusion and is_weak and not result.holds_rho:
        remarks.append(
            "The excluded columns predict selection weakly (chi2 / df is below 10), so the "
            "correction is imprecise and leans on normality."
        )
    if result.report.normality.p_value < 0.05:
        remarks.append(
            "The probit fails the normality test, so the inverse Mills ratio may have the "
            "wrong shape. Try more terms in the selection equation."
        )
    return remarks
