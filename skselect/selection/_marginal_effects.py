"""Average marginal effects of the columns of X, through every term that they enter."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from .._diagnostics import quoted
from .._inputs.column import Column
from .._inputs.encoding import Encoding
from .._inputs.frame import Frame
from .._numerics.arrays import Array
from .._numerics.features import Features
from ..tables import Table, inference_columns
from ._averages import Averages, Rows
from ._dependent_columns import find_products

_INDEX_STEP = 1e-5
_COLUMN_STEP = 1e-7  # of the value, or of the column's spread if that is less
_JUMP = 1e-3  # of a term's range, which no smooth term moves in such a step


@dataclass(frozen=True)
class ColumnEffects:
    """Each effect is (n_kinds, n_params + 1): its gradient, and then its value."""

    averages: Averages
    frame: Frame
    share: Array  # of each row; they sum to 1

    @property
    def _params(self) -> Array:
        return self.averages.result.estimates.params

    def _rows(self, frame: Frame, weight: Array) -> Rows:
        result = self.averages.result
        equations, selection = result.equations, result.equations.selection.read_complete(frame)
        if not result.family.is_linear or frame.has_derived(equations.outcome.columns):
            return Rows(equations.outcome.read_complete(frame), selection, weight)
        outcome = equations.outcome.read(frame)  # its values do not enter, so they may be missing
        pieces = tuple(np.nan_to_num(own) if np.isnan(own).any() else own for own in outcome.pieces)
        return Rows(Features(pieces, outcome.names, frame.n_rows), selection, weight)

    @cached_property
    def _along_intercepts(self) -> tuple[Array, dict[str, tuple[int, Array]]]:
        """The averages; and by equation, its intercept's position and their derivative in it."""
        rows = self._rows(self.frame, self.share)
        params, result = self._params, self.averages.result

        def around(position: int) -> tuple[Array, Array]:
            step = _INDEX_STEP * (np.arange(len(params)) == position)
            up, down = (self.averages(params + own, rows) for own in (step, -step))
            return (up + down) / 2, (up - down) / (2 * _INDEX_STEP)

        averages, slope = around(result.selection_place.start)
        slopes = {"selection": (result.selection_place.start, slope)}
        for i, name in enumerate(result.equation_names):
            position = result.place(i).start
            slopes[name] = position, 0 * slope if result.family.is_linear else around(position)[1]
        return averages, slopes

    def of_plain_number(self, name: str) -> Array:
        """A unit more of it is as much more of each intercept as its coefficient there."""
        (averages, slopes), labels = self._along_intercepts, self.averages.result.labels
        effect = np.zeros(averages.shape)
        for equation, (intercept, slope) in slopes.items():
            if (equation, name) in labels:
                position = labels.index((equation, name))
                effect[:, :-1] += self._params[position] * slope[:, :-1]
                effect[:, position] += averages[:, intercept]
                effect[:, -1] += self._params[position] * averages[:, intercept]
        return effect

    def through_formula(self, j: int) -> Array:
        """A difference quotient just above each row's value, so a step there counts for nothing."""
        x = self.frame.column(j).numbers().astype(float)
        spread = float(np.nanstd(x)) or 1.0
        step = _COLUMN_STEP * np.abs(x).clip(1e-3 * spread, spread)
        low, high = x + step, x + 2 * step
        frames = [self.frame.with_column(j, Column("", own)) for own in (low, high)]
        is_smooth = np.ones(len(x), dtype=bool)
        for i in self.averages.result.equations.both.columns:
            if i >= self.frame.n_columns:
                before, after = (frame.column(i).values for frame in frames)
                is_smooth &= ~(np.abs(after - before) > _JUMP * (np.ptp(before) or np.inf))
        weight = self.share * is_smooth / (self.share @ is_smooth) / (high - low)
        before, after = (self.averages(self._params, self._rows(own, weight)) for own in frames)
        return after - before

    def of_levels(self, j: int, values: tuple[Any, ...], is_category: bool) -> Iterator[Array]:
        """From the first value to each of the others."""

        def at(code: int) -> Array:
            same = np.full(self.frame.n_rows, code if is_category else values[code])
            frame = self.frame.with_column(j, Column("", same, values if is_category else None))
            return self.averages(self._params, self._rows(frame, self.share))

        base = at(0)
        return (at(code) - base for code in range(1, len(values)))


def marginal_effects(averages: Averages, frame: Frame, weight: Array) -> Table:
    """Each column's mean effect on each kind of prediction, with delta-method standard errors."""
    result, calculator = averages.result, ColumnEffects(averages, frame, weight / weight.sum())
    equations, effects, discrete = result.equations, {}, []
    _refuse_products(equations.both, frame, (equations.selection, equations.outcome))
    in_terms = frame.sources(j for j in equations.both.columns if j >= frame.n_columns)
    values = _discrete_values(equations.both, result.report.is_dummy, frame)
    for j in frame.sources(equations.both.columns):
        name = frame.names[j]
        if j in values:
            own, is_category = values[j]
            names = [f"{name}_{value if is_category else format(value, 'g')}" for value in own[1:]]
            names = [name] if not is_category and own == (0, 1) else names
            effects[j] = dict(zip(names, calculator.of_levels(j, own, is_category), strict=True))
            discrete += names
        else:
            effects[j] = {
                name: calculator.through_formula(j)
                if j in in_terms
                else calculator.of_plain_number(name)
            }

    index, rows = [], []
    for i, (kind, uses) in enumerate(averages.kinds.items()):
        encodings = [
            own
            for own, is_used in zip((equations.outcome, equations.selection), uses, strict=True)
            if is_used
        ]
        for j in frame.sources(j for own in encodings for j in own.columns):
            index += [(kind, name) for name in effects[j]]
            rows += [effect[i] for effect in effects[j].values()]
    table = np.reshape(rows, (len(rows), len(result.labels) + 1))
    variance = result.delta_variance(table[:, :-1])
    return Table(
        "Average marginal effects",
        ("effect on", "feature"),
        index,
        inference_columns(
            table[:, -1], np.sqrt(np.where(variance > 0, variance, np.nan)), result.df
        ),
        notes=_notes(discrete, [frame.names[j] for own in frame.formulas for j in own.stepped]),
    )


def _notes(discrete: list[str], stepped: list[str]) -> list[str]:
    notes = {
        "A change from 0, or from the first level": discrete,
        "The slope between its steps, which count for nothing": list(dict.fromkeys(stepped)),
    }
    return [f"{text}: {', '.join(names)}." for text, names in notes.items() if names]


def _discrete_values(
    both: Encoding, is_dummy: Array, frame: Frame
) -> dict[int, tuple[tuple[Any, ...], bool]]:
    """By column of X that has no derivative: its values at fit, and whether it is a category."""
    found: dict[int, tuple[tuple[Any, ...], bool]] = {
        j: ((0, 1), False) for (j, _), flag in zip(both.keys, is_dummy, strict=True) if flag
    }
    levels = dict(zip(both.columns, both.levels, strict=True))
    for formula in frame.formulas:
        found |= {j: (values, False) for j, values in formula.discrete.items()}
        levels |= formula.data.levels
    return found | {j: (own, True) for j, own in levels.items() if own is not None}


def _refuse_products(both: Encoding, frame: Frame, equations: tuple[Encoding, Encoding]) -> None:
    sources = [j for j, _ in both.keys]
    products = {
        sources[k]: (sources[i], sources[j])
        for k, (i, j) in find_products(both.read(frame)).items()
        if sources[k] < frame.n_columns and sources[k] not in (sources[i], sources[j])
    }
    if not products:
        return

    def factors(j: int, depth: int = 0) -> list[str]:
        if j in products and depth < len(products):
            return [name for own in products[j] for name in factors(own, depth + 1)]
        name = frame.names[j]
        return [name if name.isidentifier() or j >= frame.n_columns else f"`{name}`"]

    def term(j: int) -> str:
        powers = Counter(factors(j))
        return ":".join(name if n == 1 else f"I({name}**{n})" for name, n in powers.items())

    selection, outcome = (" + ".join(map(term, own.columns)) or "1" for own in equations)
    raise ValueError(
        f"{quoted(frame.names[j] for j in products)} is the square or product of other columns, "
        "which therefore cannot move alone. Fit with formulas, and the effects go through them: "
        f"selection_features='~ {selection}', outcome_features='~ {outcome}'."
    )
