"""The user's own rows, with what a match makes of them."""

from collections.abc import Mapping

import narwhals as nw
import numpy as np
from scipy import sparse

from .._diagnostics import quoted
from .._inputs.frame import Frame, take_rows
from .._numerics.arrays import Array
from .._typing import TableLike
from ._neighbor_rule import NeighborRule
from ._pairs import whole_pairs
from ._result import MatchingResult


def matched_columns(result: MatchingResult, rng: np.random.Generator) -> dict[str, Array]:
    """Each output row's "weight", its "pair" if the matches are neighbours, and its "row" in X."""
    rule, matched, weight = result.setup.rule, result.matched, result.weights.values
    if not isinstance(rule, NeighborRule):
        rows = np.flatnonzero(result.report.row_weights)
        return {"weight": result.report.row_weights[rows], "row": rows}
    if result.weights.kind == "frequency":
        raise ValueError(
            "Whole pairs need single rows. Repeat the rows by their frequencies, and refit."
        )
    heads: list[Array] = []
    matches: list[Array] = []
    parts: list[Array] = []
    for direction, scale in zip(matched.directions, matched.scales, strict=True):
        rows, partners = whole_pairs(
            direction, rule.n_neighbors if rule.with_replacement else None, rng
        )
        targets, part = direction.targets, np.zeros(len(weight))
        emphasis = direction.share / np.where(direction.matched > 0, direction.matched, 1.0)
        part[targets.rows] = targets.to_rows(emphasis) * targets.weight * scale * matched.n_matched
        heads.append(rows)
        matches.append(partners)
        parts.append(part[rows])
    match = np.concatenate(matches)
    head, first, pair = np.unique(np.concatenate(heads), return_index=True, return_inverse=True)
    own = np.concatenate(parts)[first]
    shared = own[pair] * weight[match] / np.bincount(pair, weight[match])[pair]
    pairs = np.append(np.arange(len(head)), pair)
    order = pairs.argsort(kind="stable")
    return {
        "weight": np.append(own, shared)[order],
        "pair": pairs[order],
        "row": np.append(head, match)[order],
    }


def with_columns(frame: Frame, columns: Mapping[str, Array], prefix: str) -> TableLike:
    """X's rows at ``columns["row"]``, followed by the columns."""
    rows = take_rows(frame.container, columns["row"])
    if frame.table is None:
        extra = np.column_stack(list(columns.values()))
        return (
            sparse.hstack([rows, extra], format="csr")
            if sparse.issparse(rows)
            else np.hstack([rows, extra])
        )
    if taken := [prefix + name for name in columns if prefix + name in frame.labels]:
        raise ValueError(
            f"X already has a column {quoted(taken)}. Pass a prefix, such as 'match_'."
        )
    series = [
        nw.new_series(prefix + name, values, backend=frame.table.implementation)
        for name, values in columns.items()
    ]
    return nw.maybe_reset_index(nw.from_native(rows)).with_columns(series).to_native()
