"""The effect within subgroups, each matched on its own."""

import numbers
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._diagnostics import Diagnostic, count_of, whole_if_near
from .._inputs.column import Column
from .._inputs.frame import Frame
from .._inputs.specs import resolve_columns
from .._inputs.targets import read_vector, series_name
from .._numerics.arrays import Array
from .._numerics.hypothesis_tests import HypothesisTest, wald_test
from .._numerics.variance import covariance, in_one_block
from .._numerics.weights import Weights
from ..exceptions import EstimationError
from ..tables import Table, inference_columns
from ._problem import MatchingProblem
from ._result import MatchingResult

MAX_SUBGROUPS = 100


@dataclass(frozen=True)
class Subgroup:
    """One subgroup's fit."""

    label: str
    rows: Array
    result: MatchingResult
    influence: Array | None  # (n_outcomes, len(rows)), if clusters may link the subgroups


def read_subgroups(by: Any, frame: Frame) -> tuple[str, list[Column]]:
    """What to call the subgroups, and the coded columns that make them."""
    if isinstance(by, str | numbers.Integral | list):
        spec: Any = by
        columns = resolve_columns(spec, frame, "by")
        return ", ".join(frame.names[j] for j in columns), [frame.ids(j) for j in columns]
    column = read_vector(by, "by", frame.n_rows, as_ids=True).require_complete().coded()
    return (series_name(by) or ["subgroup"])[0], [column]


def fit_subgroups(
    ids: list[Column], weights: Weights, prepare: Callable[[Array], MatchingProblem]
) -> list[Subgroup]:
    """``prepare`` gives the problem of some rows."""
    codes = np.zeros(len(weights.values), dtype=np.intp)
    for column in ids:
        codes = np.unique(codes * len(column.levels or ()) + column.values, return_inverse=True)[1]
    present = np.unique(codes[weights.values > 0])
    if not 2 <= len(present) <= MAX_SUBGROUPS:
        raise ValueError(
            f"by must make from 2 to {MAX_SUBGROUPS} subgroups, but makes {len(present):,}."
        )
    subgroups = []
    for code in present:
        rows = np.flatnonzero(codes == code)
        label = ", ".join(str((column.levels or ())[column.values[rows[0]]]) for column in ids)
        try:
            problem = prepare(rows)
            result = problem.estimate()
        except EstimationError as error:
            raise EstimationError(f"In the subgroup {label!r}: {error}") from error
        influence = None
        if weights.clusters is not None:  # per unit of the whole sample's weights
            influence = (
                problem.influence(result)
                * problem.weights.values.sum()
                / weights.values[rows].sum()
            )
        subgroups.append(Subgroup(label, rows, result, influence))
    return subgroups


def subgroup_diagnostics(subgroups: list[Subgroup]) -> list[Diagnostic]:
    """The fits' warnings."""
    return [
        Diagnostic(f"In the subgroup {own.label!r}: {message}", category)
        for own in subgroups
        for message, category in own.result.diagnostics
        if category is not None
    ]


def subgroup_table(subgroups: list[Subgroup], name: str, weights: Weights) -> Table:
    setup, results = subgroups[0].result.setup, [own.result for own in subgroups]
    effects = np.transpose([own.matched.effect for own in results])
    se, names = np.transpose([own.report.effect_se for own in results]), setup.outcome_names
    df = np.tile([own.weights.degrees_of_freedom for own in results], len(effects))
    counts = {
        "treated": [count_of(own.weights, own.treated) for own in results],
        "untreated": [count_of(own.weights, ~own.treated) for own in results],
        "matched": [whole_if_near(own.matched.n_matched) for own in results],
    }
    labels = [(own.label,) for own in subgroups]
    tests = {
        "equal effects" + ("" if names is None else f" on {names[i]}"): _equality_test(
            subgroups, i, effects[i], se[i], weights
        )
        for i in range(len(effects))
    }
    return Table(
        f"{setup.options.estimand.upper()} by {name}, matched within each subgroup",
        (name,) if names is None else ("outcome", name),
        labels if names is None else [(outcome, *label) for outcome in names for label in labels],
        inference_columns(effects.ravel(), se.ravel(), df)
        | {k: own * len(effects) for k, own in counts.items()},
        tests,
        [diagnostic.message for diagnostic in subgroup_diagnostics(subgroups)],
    )


def _equality_test(
    subgroups: list[Subgroup], outcome: int, effects: Array, se: Array, weights: Weights
) -> HypothesisTest:
    """The estimates are independent, unless clusters reach across subgroups."""
    correlation = np.eye(len(subgroups))
    if weights.clusters is not None:
        influence = np.zeros((len(subgroups), len(weights.values)))
        for own, subgroup in zip(influence, subgroups, strict=True):
            assert subgroup.influence is not None
            own[subgroup.rows] = subgroup.influence[outcome]
        joint = covariance(in_one_block(influence), weights, correct_leverage=False)
        correlation = joint / np.sqrt(np.outer(joint.diagonal(), joint.diagonal()) + 1e-300)
    contrasts = np.diff(np.eye(len(subgroups)), axis=0)
    return wald_test(
        contrasts @ effects,
        contrasts @ (correlation * np.outer(se, se)) @ contrasts.T,
        weights.degrees_of_freedom,
    )
