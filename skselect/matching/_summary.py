"""What a fitted matcher says about itself."""

from collections.abc import Iterator

import numpy as np

from .._diagnostics import Diagnostic, count_text, quoted, standard_error_text
from ..exceptions import (
    FewClustersWarning,
    IdentificationWarning,
    ImbalanceWarning,
    UnmatchedWarning,
)
from ..tables import Table, critical_value, format_number, inference_columns
from ._matching import TREATED, MatchingDirection
from ._neighbor_variance import linear_trend
from ._result import MatchingResult

GROUP_NAMES = ("comparison", "treated")
_FEW_CLUSTERS_IN_GROUP = 3
_TERMS_SHOWN = 10
_MOST_BIAS = 1.0  # in standard errors, at which a 95% interval covers 83% of the time


def matching_diagnostics(result: MatchingResult) -> list[Diagnostic]:
    diagnostics = result.setup.rule.diagnostics(result.matched)
    for direction in result.matched.directions:
        diagnostics += _unmatched_diagnostics(result, direction)
    diagnostics += result.report.balance.diagnostics(_adjusts_for_score_columns(result))
    if _is_adjustment_idle(result):
        message = (
            "The linear adjustment changes nothing: its columns do not vary among rows with the "
            "same score, so matching already holds them fixed."
        )
        diagnostics.append(Diagnostic(message, IdentificationWarning))
    return [*diagnostics, *_distance_diagnostics(result), *_cluster_diagnostics(result)]


def _distance_diagnostics(result: MatchingResult) -> Iterator[Diagnostic]:
    """Among several features even the nearest rows differ, and always in the same direction."""
    setup, matched = result.setup, result.matched
    if setup.metric is None or setup.outcome_model is not None or not setup.has_outcome:
        return
    bias = np.zeros(len(matched.effect))
    for direction, scale in zip(matched.directions, matched.scales, strict=True):
        on_targets, on_sources = map(np.asarray, linear_trend(matched, direction))
        gaps = on_targets[:, direction.supported] - direction.matches.average(on_sources)
        bias += direction.sign * scale * gaps @ direction.mass[direction.supported]
    worst = np.max(np.abs(bias) / np.maximum(result.report.effect_se, 1e-300))
    if worst > _MOST_BIAS and np.abs(bias).max() > 1e-9 * np.abs(matched.effect).max():
        message = (
            f"What still differs within the matches biases the effect by about {worst:.1f} "
            "standard errors. Set outcome_model='linear' or 'auto' to correct for it."
        )
        yield Diagnostic(message, ImbalanceWarning)


def _unmatched_diagnostics(
    result: MatchingResult, direction: MatchingDirection
) -> Iterator[Diagnostic]:
    options = result.setup.options
    group = GROUP_NAMES[direction.group]
    counts = direction.targets.counts
    total = result.weights.counts @ (result.treated == (direction.group == TREATED))
    supported, found = counts[direction.supported].sum(), direction.matched @ counts
    if supported < total * (1 - 1e-9):
        message = (
            f"{total - supported:,.6g} of {total:,.6g} {group} rows are outside the common "
            "support; the effect describes the others."
        )
        # Trimming is meant to leave some out: only a loss nobody asked for draws a warning.
        expected = 0.0 if isinstance(options.support, tuple) else 1 - 2 * options.trim
        is_surprise = options.support is None or supported < expected * total / 2
        yield Diagnostic(message, UnmatchedWarning if is_surprise else None)
    if found < supported * (1 - 1e-9):
        message = (
            f"{supported - found:,.6g} of {supported:,.6g} supported {group} rows found no "
            f"match; the effect describes the {found:,.6g} that did. Widen the caliper, or "
            "match with replacement."
        )
        yield Diagnostic(message, UnmatchedWarning)


def _is_adjustment_idle(result: MatchingResult) -> bool:
    adjustments = [direction.donors.adjustment for direction in result.matched.directions]
    return all(own is not None and own.is_idle for own in adjustments)


def _adjusts_for_score_columns(result: MatchingResult) -> bool:
    model = result.setup.outcome_model
    if model is None or not model.is_flexible:
        return False
    return set(result.score.column_names) <= set(model.column_names)


def _outcome_model_facts(result: MatchingResult) -> dict[str, str]:
    model = result.setup.outcome_model
    if model is None:
        return {"outcome model": "none"}
    columns = "nothing" if _is_adjustment_idle(result) else quoted(model.column_names)
    facts = {"outcome model": f"{model.name}, on {columns}"}
    for group, adjustment in result.matched.adjustments.items():
        names = None if adjustment is None else adjustment.term_names
        if names is not None:
            shown = ", ".join(names[:_TERMS_SHOWN]) or "none"
            if len(names) > _TERMS_SHOWN:
                shown += f" and {len(names) - _TERMS_SHOWN} more"
            facts[f"{GROUP_NAMES[group]} terms"] = shown
    return facts


def _estimand_name(result: MatchingResult) -> str:
    """It says whom the effect describes, if that is not everyone."""
    estimand, counts = result.setup.options.estimand, result.weights.counts
    total = sum(counts @ (result.treated == d.group) for d in result.matched.directions)
    if result.matched.n_matched >= total * (1 - 1e-9):
        return estimand.upper()
    whom = {"att": "treated rows", "atc": "comparison rows", "ate": "rows"}[estimand]
    left_out = f"{total - result.matched.n_matched:,.6g} of {total:,.6g} {whom} left out"
    return f"{estimand.upper()} on the common support ({left_out})"


def _cluster_diagnostics(result: MatchingResult) -> Iterator[Diagnostic]:
    """Many clusters do not help if one group lies in very few of them."""
    clusters = result.weights.clusters
    if clusters is None:
        return
    for group, rows in zip(GROUP_NAMES, (~result.treated, result.treated), strict=True):
        count = np.count_nonzero(np.bincount(clusters.codes[rows], result.report.row_weights[rows]))
        if count <= _FEW_CLUSTERS_IN_GROUP:
            message = (
                f"The matched {group} rows lie in only {count} of the clusters, so the standard "
                "error cannot show how much that group's clusters vary."
            )
            yield Diagnostic(message, FewClustersWarning)


def summary_table(result: MatchingResult, title: str, details: dict[str, str]) -> Table:
    setup, report, weights = result.setup, result.report, result.weights
    options = setup.options
    columns = quoted(result.score.column_names) or "a constant"
    facts: dict[str, object] = {"treatment": str(setup.treatment)}
    if setup.metric is None:
        facts["propensity"] = f"{result.score.name}, on {columns}"
        facts["scale"] = "probability" if options.on_probability else "log-odds"
        is_density = options.support == "density"
        facts["support"] = f"density, trim {options.trim:g}" if is_density else str(options.support)
    else:
        facts["distance"] = (
            f"{'pooled' if setup.metric.is_pooled else 'total'} covariance of {columns}"
        )
    facts |= details
    if setup.strata is not None:
        facts["exact"] = quoted(setup.strata.names)
    facts.update(_outcome_model_facts(result))
    if options.population_share is not None:
        facts["population share"] = options.population_share
    for group, rows in zip(GROUP_NAMES[::-1], (result.treated, ~result.treated), strict=True):
        used = count_text(weights, rows & report.in_support)
        facts[group] = f"{count_text(weights, rows)}, of which {used} in the support"
    facts["worst imbalance"] = report.balance.worst()
    facts["standard errors"] = standard_error_text(weights, setup.rule.variance_name)
    title, notes = f"{title}: {_estimand_name(result)}", [own.message for own in result.diagnostics]
    if not setup.has_outcome:
        return Table(title, ("effect",), [], inference_columns([], [], np.inf), facts, notes)
    names, estimand = setup.outcome_names, options.estimand.upper()
    table = inference_columns(result.matched.effect, report.effect_se, weights.degrees_of_freedom)
    if setup.outcome_model is not None:
        table["unadjusted"] = result.unadjusted_effect()
    return Table(
        title,
        ("effect" if names is None else "outcome",),
        [(name,) for name in names or [estimand]],
        table,
        facts | _mean_facts(result),
        [*notes, "Matching leaves any selection on unobservables in place."],
    )


def _mean_facts(result: MatchingResult) -> dict[str, object]:
    means, facts = result.report.means, dict[str, object]()
    margins = np.exp(critical_value(result.weights.degrees_of_freedom) * means.log_ratio_se)
    for i, name in enumerate(result.setup.outcome_labels or ["outcome"]):
        both = format_number(means.treated[i]), format_number(means.untreated[i])
        facts[f"mean {name}"] = "{} with the treatment, {} without".format(*both)
        if np.isfinite(means.ratio[i]):
            ends = map(format_number, means.ratio[i] * margins[i] ** np.array([0, -1, 1]))
            facts[f"risk ratio of {name}"] = "{}; 95% interval {} to {}".format(*ends)
    return facts
