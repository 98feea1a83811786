"""Fitted models side by side."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np
from sklearn.utils.validation import check_is_fitted

from ._diagnostics import quoted, whole_if_near
from ._inputs.options import check_choice
from ._numerics.hypothesis_tests import HypothesisTest
from ._pipelines import reach_final_step
from ._typing import Learner
from .matching._base import Matcher
from .selection._base import SelectionModel
from .selection._switching import SwitchingRegressor
from .selection._wrappers.base import SelectionWrapper
from .tables import Table

_LEVELS = (0.1, 0.05, 0.01)
_GROUP_ORDER = {"effects": 0, "correction": 2, "selection": 3}  # outcome equations stand at 1
_POSITIVE = ("sigma", "df")  # so a test of 0 means nothing
_COUNTS = ("selected", "unselected", "treated", "untreated", "matched")
_TESTS = ("no selection (Wald)", "normal errors", "strength of excluded columns")


@dataclass(frozen=True)
class Entry:
    """One cell."""

    value: float | None = None
    se: float | None = None
    p_value: float = np.nan


def compare(
    models: Mapping[str, Learner], *, stars: bool = False, terms: Iterable[str] | None = None
) -> Table:
    """Estimates with their standard errors, counts and tests; a column for each model.

    Parameters
    ----------
    models : mapping of str to fitted estimator
        Selection models, wrappers or matchers; each may end a Pipeline or a search. A Heckman
        model's ``uncorrected(X, y)`` gives the plain fit to set beside it.
    stars : bool, default=False
        Mark p-values below 0.1, 0.05 and 0.01.
    terms : list of str, optional
        The estimates to show. The default is all.

    Returns
    -------
    Table
    """
    check_choice("stars", stars, (True, False))
    if not isinstance(models, Mapping) or not models:
        raise ValueError("models must be a dict of fitted estimators, by the name to show.")
    fits = {str(name): _final_step(name, model) for name, model in models.items()}
    summaries = {name: fit.summary() for name, fit in fits.items()}
    estimates = {name: _estimates(table) for name, table in summaries.items()}
    index = _merged(estimates.values())
    groups = sorted(
        dict.fromkeys(group for group, _ in index), key=lambda g: _GROUP_ORDER.get(g, 1)
    )
    index.sort(key=lambda row: groups.index(row[0]))
    if terms is not None:
        index = _chosen(index, [terms] if isinstance(terms, str) else list(terms))
    facts = {name: _statistics(fits[name], table) for name, table in summaries.items()}
    index += sorted(_merged(facts.values()), key=lambda row: row[0] != "sample")
    entries = {name: estimates[name] | facts[name] for name in fits}
    cells = {name: [own.get(row, Entry()) for row in index] for name, own in entries.items()}
    return Table(
        "Models compared",
        ("equation", "term"),
        index,
        {name: [cell.value for cell in own] for name, own in cells.items()},
        notes=_notes(fits, summaries, stars),
        standard_errors={name: [cell.se for cell in own] for name, own in cells.items()},
        marks={
            name: ["*" * sum(stars and cell.p_value < level for level in _LEVELS) for cell in own]
            for name, own in cells.items()
        },
    )


def _final_step(name: object, model: Learner) -> Learner:
    final, _ = reach_final_step(model, None)
    if not isinstance(final, SelectionModel | SelectionWrapper | Matcher):
        raise ValueError(
            f"{name!r} must be a selection model or a matcher; got {type(final).__name__}. For "
            "the plain regression, pass a Heckman model's uncorrected(X, y)."
        )
    check_is_fitted(final)
    return final


def _estimates(summary: Table) -> dict[tuple[str, str], Entry]:
    """By (equation, term). A matcher's rows are effects."""
    rows = zip(
        summary.index, summary["estimate"], summary["std_error"], summary["p_value"], strict=True
    )
    return {
        (labels[0] if labels[1:] else "effects", labels[-1]): Entry(
            value, None if np.isnan(se) else se, np.nan if labels[-1] in _POSITIVE else p_value
        )
        for labels, value, se, p_value in rows
    }


def _statistics(fit: Learner, summary: Table) -> dict[tuple[str, str], Entry]:
    names = _COUNTS[2:] if isinstance(fit, Matcher | SwitchingRegressor) else _COUNTS[:2]
    counts = {name: getattr(fit, f"n_{name}_") for name in names if hasattr(fit, f"n_{name}_")}
    entries = {
        ("sample", name): Entry(whole_if_near(count)) for name, count in counts.items() if count
    }
    if np.isfinite(getattr(fit, "log_likelihood_", np.nan)):
        entries["sample", "log-likelihood"] = Entry(fit.log_likelihood_)
    for name in _TESTS:
        test = summary.facts.get(name)
        if isinstance(test, HypothesisTest) and not test.reason:
            entries["p-value of the test", name] = Entry(test.p_value)
    return entries


def _merged(models: Iterable[Iterable[tuple[str, str]]]) -> list[tuple[str, str]]:
    """All models' rows. A new one goes before the next of its model's rows that is known."""
    merged: list[tuple[str, str]] = []
    for rows in models:
        place = len(merged)
        for row in reversed(list(rows)):
            if row in merged:
                place = merged.index(row)
            else:
                merged.insert(place, row)
    return merged


def _chosen(index: list[tuple[str, str]], terms: list[str]) -> list[tuple[str, str]]:
    known = dict.fromkeys(term for _, term in index)
    if unknown := [term for term in terms if term not in known]:
        raise ValueError(f"terms names {quoted(unknown)}, but the models have {quoted(known)}.")
    return [row for row in index if row[1] in terms]


def _notes(fits: Mapping[str, Learner], summaries: Mapping[str, Table], stars: bool) -> list[str]:
    """The kinds of standard error, the stars' levels, and every model's warnings."""
    kinds = {name: table.facts["standard errors"] for name, table in summaries.items()}
    listed = "; ".join(f"{name}, {kind}" for name, kind in kinds.items())
    if len(set(kinds.values())) == 1:
        [listed] = set(kinds.values())
    notes = [f"Standard errors in parentheses: {listed}."]
    notes += ["Stars mark p-values below 0.1 (*), 0.05 (**) and 0.01 (***)."] * stars
    for name, fit in fits.items():
        notes += [f"{name}: {message}" for message, category in fit.result_.diagnostics if category]
    return notes
