"""A column spec that starts with ~, which formulaic evaluates.

formulaic gets only the columns that the formula names, as float64 or as our categories, and only
complete rows. So it reads every container as the rest of the package does.
"""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from .._diagnostics import quoted
from .._extras import require
from .._numerics.arrays import Array, spread_rows
from .._numerics.features import Features
from .column import Column, read_column

ColumnReader = Callable[[int], Column]
_PROBED_ROWS = 16
_FEW_VALUES = 12


def is_formula(spec: object) -> bool:
    return isinstance(spec, str) and spec.lstrip().startswith("~")


@dataclass(frozen=True)
class Derived:
    """A column that a formula computes."""

    name: str
    position: int  # in formulaic's matrix
    sources: tuple[int, ...]  # the columns of X that it is computed from


@dataclass(frozen=True)
class FormulaData:
    """How the columns that a formula names are handed to formulaic."""

    names: Mapping[int, str]
    levels: Mapping[int, tuple[Any, ...] | None]  # None for numbers
    needed: frozenset[int]  # by derived terms; the others only decide how those are coded
    ignores_unknown: bool

    def read(self, column: ColumnReader) -> tuple[Any, Array]:
        """The complete rows as a DataFrame, and their mask."""
        pandas, data = require("pandas", "formulas"), {}
        is_complete = np.asarray(~np.any([column(j).missing for j in self.needed], axis=0))
        for j, levels in self.levels.items():
            if j not in self.needed:
                values = np.zeros(is_complete.sum(), dtype=float if levels is None else np.intp)
            elif levels is None:
                values = column(j).numbers()[is_complete].astype(float)
            else:
                values = column(j).known_codes(levels, self.ignores_unknown)[is_complete].clip(0)
            data[self.names[j]] = (
                values if levels is None else pandas.Categorical.from_codes(values, list(levels))
            )
        return pandas.DataFrame(data), is_complete


@dataclass(frozen=True)
class Formula:
    """A formula with what it learnt at fit: levels, knots, means."""

    text: str
    spec: Any  # formulaic's ModelSpec
    data: FormulaData
    terms: tuple[int | Derived, ...]  # a term that is just a column of X is that column
    # Of the numeric columns that enter a 0/1 term: those with few values, and the others.
    discrete: Mapping[int, tuple[float, ...]] = field(default_factory=dict)
    stepped: tuple[int, ...] = ()

    @classmethod
    def learn(
        cls, text: str, names: list[str], column: ColumnReader, ignores_unknown: bool
    ) -> "Formula":
        parsed, place = _parse(text, names), {name: j for j, name in enumerate(names)}
        sources = {term: _sources(term, place, text) for term in parsed if str(term) != "1"}
        used = sorted({j for own in sources.values() for j in own})
        plain = {
            term for term in sources if [f.eval_method.value for f in term.factors] == ["lookup"]
        }
        reader = FormulaData(
            names={j: names[j] for j in used},
            levels={j: column(j).feature_levels() for j in used},
            needed=frozenset(j for term, own in sources.items() if term not in plain for j in own),
            ignores_unknown=ignores_unknown,
        )
        if not reader.needed:
            return cls(text, None, reader, tuple(own[0] for own in sources.values()))
        data = reader.read(column)[0]
        matrix = _evaluate(parsed, data, text, ignores_unknown)
        spec, terms = matrix.model_spec, list[int | Derived]()
        for term, own in sources.items():
            derived = [Derived(spec.column_names[i], i, own) for i in spec.term_indices[term]]
            terms += own if term in plain else derived
        formula, values = cls(text, spec, reader, tuple(terms)), np.asarray(matrix)
        _require_row_by_row(formula, data, values)
        return _with_discrete_columns(formula, data, values)

    @property
    def derived(self) -> list[Derived]:
        return [term for term in self.terms if isinstance(term, Derived)]

    def read(self, column: ColumnReader) -> Array:
        """formulaic's matrix, (n_columns, n_rows); NaN on the rows that lack a value."""
        data, is_complete = self.data.read(column)
        values = np.full((len(self.spec.column_names), len(is_complete)), np.nan)
        if is_complete.any():
            values[:, is_complete] = self.evaluate(data).T
        return values

    def evaluate(self, data: Any) -> Array:
        return np.asarray(
            _evaluate(self.spec, data, self.text, self.data.ignores_unknown), dtype=float
        )


def _evaluate(spec: Any, data: Any, text: str, ignores_unknown: bool) -> Any:
    errors, context = require("formulaic.errors", "formulas"), _functions(ignores_unknown)
    try:
        with np.errstate(all="ignore"):  # a later check names the term that is not finite
            return spec.get_model_matrix(data, context=context, output="numpy", na_action="ignore")
    except errors.FormulaicError as error:
        raise ValueError(f"The formula {text!r} failed: {error}") from error


def _require_row_by_row(formula: Formula, data: Any, matrix: Array) -> None:
    rows = spread_rows(len(data), _PROBED_ROWS)[::-1]
    alone = formula.evaluate(data.iloc[np.append(rows, rows[0])].reset_index(drop=True))[:-1]
    same = np.isclose(alone, matrix[rows], rtol=1e-9, atol=1e-12, equal_nan=True)
    if names := [term.name for term in formula.derived if not same[:, term.position].all()]:
        raise ValueError(
            f"The term {quoted(names)} depends on the other rows, so it would change its meaning "
            "at predict. Use center() or scale(), or add it to X as a column."
        )


def _with_discrete_columns(formula: Formula, data: Any, matrix: Array) -> Formula:
    is_dummy = Features((matrix,), tuple(formula.spec.column_names), len(matrix)).dummies()
    in_dummies = {j for term in formula.derived if is_dummy[term.position] for j in term.sources}
    discrete, stepped = {}, []
    for j in sorted(j for j in formula.data.needed if formula.data.levels[j] is None):
        name = formula.data.names[j]
        is_factor = re.search(rf"\bC\(\s*`?{re.escape(name)}`?\s*[,)]", formula.text)
        if is_factor or j in in_dummies or data[name].isin([0, 1]).all():
            values = np.unique(data[name])
            if len(values) > _FEW_VALUES and not is_factor:
                stepped.append(j)
            elif len(values) > 1:
                discrete[j] = tuple(values.tolist())
    return replace(formula, discrete=discrete, stepped=tuple(stepped))


def _parse(text: str, names: list[str]) -> Any:
    formulaic, errors = require("formulaic", "formulas"), require("formulaic.errors", "formulas")
    try:
        parsed = formulaic.Formula.from_spec(
            text, context={"__formulaic_variables_available__": names}
        )
    except (errors.FormulaicError, SyntaxError) as error:
        raise ValueError(f"The formula {text!r} cannot be read: {error}") from None
    if not isinstance(parsed, formulaic.SimpleFormula) or "1" not in map(str, parsed):
        raise ValueError(f"The formula {text!r} must have one part, and keep its intercept.")
    return parsed


def _sources(term: Any, place: Mapping[str, int], text: str) -> tuple[int, ...]:
    names = {str(name) for factor in term.factors for name in factor.required_variables}
    for factor in term.factors:  # formulaic overlooks a column named like one of its functions
        names |= (
            set(re.findall(r"(?<![\w.'\"])[A-Za-z_]\w*\b(?!\s*(?:[.(]|=[^=]))", factor.expr))
            & place.keys()
        )
    if unknown := names - place.keys() or not names and {str(term)}:
        raise ValueError(
            f"The formula {text!r} names {quoted(unknown)}, but X has only {quoted(place)}."
        )
    return tuple(sorted(place[name] for name in names))


def _functions(ignores_unknown: bool) -> dict[str, Any]:
    """Two of formulaic's, made safe for new rows."""
    transforms, pandas = require("formulaic.transforms", "formulas"), require("pandas", "formulas")

    @transforms.stateful_transform
    def category(data: Any, *args: Any, _state: Any = None, **options: Any) -> Any:
        """formulaic's own reads an unseen level as the first, with only a warning."""
        values = pandas.Series(data)
        if "levels" not in _state:
            _state["levels"] = list(
                options.get("levels") or values.drop_duplicates().sort_values().dropna()
            )
        column = read_column(values, "A C() term")
        codes = column.known_codes(tuple(_state["levels"]), ignores_unknown).clip(0)
        known = pandas.Categorical.from_codes(codes, _state["levels"])
        return transforms.C(pandas.Series(known), *args, **options)

    @transforms.stateful_transform
    def spline(data: Any, *args: Any, _state: Any = None, **options: Any) -> Any:
        """It goes on beyond the values seen, as R's does, so that new rows can be predicted."""
        return transforms.basis_spline(
            data, *args, _state=_state, **{"extrapolation": "extend"} | options
        )

    return {"C": category, "bs": spline}
