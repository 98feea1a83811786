"""A selection model's summary table."""

from typing import Any

import numpy as np

from .._base import Diagnostic
from .._numerics.arrays import Array
from ..tables import Table, inference_columns
from ._result import Report


def _remarks(report: Report) -> list[str]:
    if not report.is_corrected:
        return ["Every outcome is observed, so this is a plain regression with no correction."]
    remarks = []
    selection, exclusion = report.selection_test(), report.exclusion_test()
    if selection.p_value < 0.05:
        remarks.append("The test finds selection on unobservables: a plain regression is biased.")
    elif not selection.reason:
        remarks.append("The test finds no selection on unobservables, which does not rule it out.")
    if report.has_exclusion and exclusion.statistic < 10 * exclusion.df:
        remarks.append(
            "The excluded columns predict selection weakly (chi2 / df is below 10), so the "
            "correction is imprecise and leans on normality."
        )
    if report.normality.p_value < 0.05:
        remarks.append(
            "The probit fails the normality test, so the inverse Mills ratio may have the "
            "wrong shape. Try more terms in the selection equation."
        )
    return remarks


def summary_table(
    report: Report,
    title: str,
    counts: dict[str, Any],
    diagnostics: list[Diagnostic],
    extra: tuple[tuple[str, str, float, float], ...] = (),
) -> Table:
    fit, k = report.fit, len(report.selection_names) + 1
    values = list(zip(fit.params, report.standard_errors, strict=True))
    rows = list(extra)
    for i, (equation, error) in enumerate(zip(report.equations, fit.errors, strict=True)):
        rows += [
            (*label, *value)
            for label, value in zip(
                report.labels[report.place(i)], values[report.place(i)], strict=True
            )
        ]
        if "inverse_mills" in fit.error_names or "sigma" in fit.error_names:
            rows.append((equation, "inverse_mills", error.mills, error.mills_se))
            rows.append((equation, "sigma", error.sigma, error.sigma_se))
        if report.is_corrected:
            rows.append((equation, "rho", error.rho, error.rho_se or np.nan))
    if report.is_corrected:
        rows += [
            (*label, *value) for label, value in zip(report.labels[:k], values[:k], strict=True)
        ]
    index = [row[:2] for row in rows]
    columns = inference_columns([row[2] for row in rows], [row[3] for row in rows], report.df)
    _bound_rho(report, rows, columns)

    facts = {**counts, "standard errors": report.covariance_name}
    if report.is_corrected:
        facts["converged"] = f"{'yes' if fit.converged else 'no'}, {fit.n_iter} iterations"
        if not np.isnan(fit.log_likelihood):
            facts["log-likelihood"] = f"{fit.log_likelihood:,.3f}"
            facts["no selection (likelihood ratio)"] = report.likelihood_ratio_test()
        if fit.two_step_test is not None:
            facts["agreement with the two-step"] = fit.two_step_test
        facts["no selection (Wald)"] = report.selection_test()
        facts["strength of excluded columns"] = report.exclusion_test()
        facts["collinearity of Mills ratio"] = "R2 = " + ", ".join(
            f"{value:.3f}" for value in fit.collinearity
        )
        facts["normality of probit"] = report.normality
    notes = [diagnostic.message for diagnostic in diagnostics] + _remarks(report)
    return Table(title, ("equation", "term"), index, columns, facts, notes)


def _bound_rho(
    report: Report, rows: list[tuple[str, str, float, float]], columns: dict[str, Array]
) -> None:
    """Take ρ's interval on the atanh scale, so that it stays within ±1."""
    rhos = {
        (name, "rho", e.rho) for name, e in zip(report.equations, report.fit.errors, strict=True)
    }
    for i, (equation, term, rho, se) in enumerate(rows):
        if (equation, term, rho) in rhos and se > 0:
            margin = (columns["upper_95"][i] - rho) / (1 - rho**2)
            bounds = np.tanh(np.arctanh(rho) + np.array([-margin, margin]))
            columns["lower_95"][i], columns["upper_95"][i] = bounds
