"""A fitted parametric selection model: its parameters, predictions and tests."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._base import Result
from .._inputs.frame import Frame
from .._models.probability import IndexModel
from .._numerics.arrays import Array
from .._numerics.hypothesis_tests import HypothesisTest, wald_test
from ._equations import Equations
from ._estimates import ErrorModel, SelectionEstimates
from ._families.base import Family
from ._families.laws import Law, law_of


@dataclass(frozen=True)
class SelectionReport:
    """What a complete fit knows besides its estimates; a resample skips it."""

    title: str
    facts: Mapping[str, object]  # about the sample
    counts: tuple[float, float]  # of the selected, or treated, and of the others
    normality: HypothesisTest
    is_supported: Array  # (n_rows,) False where a row is almost never seen
    is_dummy: Array  # by feature of either equation, the outcome's first


@dataclass(frozen=True)
class SelectionResult(Result):
    """Parameters stand in the order of ``labels``."""

    family: Family
    equations: Equations
    outcome_names: Mapping[str, tuple[str, ...]]  # each outcome equation's features, by its name
    estimates: SelectionEstimates
    probit: IndexModel | None  # the first step alone, from which resamples start
    has_exclusion: bool
    is_robust: bool
    holds_rho: bool
    alpha: float
    df: float  # of t tests
    full_report: SelectionReport | None

    @property
    def report(self) -> SelectionReport:
        assert self.full_report is not None
        return self.full_report

    @property
    def converged(self) -> bool:
        return self.estimates.converged

    @property
    def statistic(self) -> float | Array:
        """The outcome's slopes; NaN where they have no estimate."""
        return np.where(self.is_estimated, self.estimates.params, np.nan)[self.place(0)][1:]

    @property
    def statistic_names(self) -> tuple[str, ...]:
        return self.outcome_names[self.equation_names[0]]

    @property
    def is_corrected(self) -> bool:
        return self.probit is not None

    @property
    def errors(self) -> ErrorModel:
        """Those of the first outcome equation."""
        return self.estimates.errors[0]

    @property
    def law(self) -> Law:
        return law_of(self.errors)

    @property
    def equation_names(self) -> tuple[str, ...]:
        return tuple(self.outcome_names)

    @cached_property
    def labels(self) -> list[tuple[str, str]]:
        """Each parameter's (equation, term)."""
        labels = [("selection", name) for name in ("intercept", *self.equations.selection.names)]
        for equation, names in self.outcome_names.items():
            labels += [
                (equation, term) for term in ("intercept", *names, *self.estimates.error_names)
            ]
        return labels

    @property
    def is_estimated(self) -> Array:
        return self.estimates.kept & ~self.estimates.diverging

    @cached_property
    def standard_errors(self) -> Array:
        variance = np.abs(self.estimates.covariance.diagonal())
        return np.sqrt(np.where(self.is_estimated, variance, np.nan))

    @property
    def covariance(self) -> Array:
        """With NaN for the parameters that have no estimate."""
        is_estimated = np.outer(self.is_estimated, self.is_estimated)
        return np.where(is_estimated, self.estimates.covariance, np.nan)

    @property
    def selection_place(self) -> slice:
        return slice(0, len(self.equations.selection.names) + 1)

    def place(self, equation: int) -> slice:
        """Where an outcome equation's intercept and coefficients stand among the parameters."""
        widths = [len(names) + 1 for names in self.outcome_names.values()]
        start = (
            self.selection_place.stop
            + sum(widths[:equation])
            + equation * len(self.estimates.error_names)
        )
        return slice(start, start + widths[equation])

    @property
    def error_place(self) -> slice:
        """Where the first outcome equation's error parameters stand."""
        return slice(self.place(0).stop, self.place(0).stop + len(self.estimates.error_names))

    def mills_gradient(self, equation: int) -> Array:
        """The derivative of an equation's ρσ in the parameters."""
        own, start = self.estimates.errors[equation].mills_gradient, self.place(equation).stop
        gradient = np.zeros(len(self.estimates.params))
        gradient[start : start + len(own)] = own
        return gradient

    def delta_variance(self, gradients: Array) -> Array:
        """gᵀ V g for each gradient g along the last axis."""
        return ((gradients @ self.estimates.covariance) * gradients).sum(axis=-1)

    def selection_index(self, frame: Frame, rows: Array | None = None) -> Array:
        """z·γ. Only the masked ``rows`` need be complete, here and below."""
        coef = self.estimates.params[self.selection_place]
        return self.equations.selection.index(frame, coef[1:], coef[0], rows)

    def indices(
        self, frame: Frame, side: int, rows: Array | None = None
    ) -> tuple[Array, Array | None]:
        """x·β of the first equation, and z·γ if the mean on this ``side`` of selection needs it."""
        coef, used = self.estimates.params[self.place(0)], slice(None) if rows is None else rows
        index = self.equations.outcome.index(frame, coef[1:], coef[0], rows)[used]
        if side == 0 or self.errors["rho"].value == 0:
            return index, None
        return index, self.selection_index(frame, rows)[used]

    def mean(self, frame: Frame, side: int, rows: Array | None = None) -> Array:
        """The mean outcome of the selected (``side`` 1), the unselected (-1) or everyone (0)."""
        return self.family.mean(*self.indices(frame, side, rows), side, self.errors)

    def selection_test(self) -> HypothesisTest:
        if self.estimates.dependence is None:
            return HypothesisTest.unavailable("every outcome is observed")
        if self.holds_rho:
            return HypothesisTest.unavailable("rho is held fixed")
        return wald_test(*self.estimates.dependence, self.df)

    def likelihood_ratio_test(self) -> HypothesisTest:
        if np.isnan(self.estimates.log_likelihood):
            return HypothesisTest.unavailable("it needs a fit by maximum likelihood")
        if self.is_robust:
            return HypothesisTest.unavailable("it is not valid with a robust covariance")
        if self.holds_rho or self.alpha:
            return HypothesisTest.unavailable("it is not valid with a fixed rho or a penalty")
        if np.isnan(self.estimates.independent_log_likelihood):
            return HypothesisTest.unavailable("the errors are Student's t")
        gain = self.estimates.log_likelihood - self.estimates.independent_log_likelihood
        return HypothesisTest.chi_squared(2 * max(gain, 0.0), len(self.equation_names))

    def wald_test(self, terms: Iterable[str | tuple[str, str]]) -> HypothesisTest:
        tested = list(dict.fromkeys(i for term in terms for i in self._positions(term)))
        tested = [i for i in tested if self.is_estimated[i]]
        if not tested:
            return HypothesisTest.unavailable("none of the terms has an estimate")
        covariance = self.estimates.covariance[np.ix_(tested, tested)]
        return wald_test(self.estimates.params[tested], covariance, self.df)

    def _positions(self, term: str | tuple[str, str]) -> list[int]:
        """A bare name is looked up in the outcome equations, and only then in selection."""
        is_label = isinstance(term, tuple) and len(term) == 2
        name = term[1] if is_label else term
        for equations in [term[:1]] if is_label else [self.equation_names, ("selection",)]:
            for names in ({name}, self.equations.made_from(str(name))):
                found = [
                    i
                    for i, own in enumerate(self.labels)
                    if own[0] in equations and own[1] in names
                ]
                if found:
                    return found
        raise ValueError(f"{term!r} is not a term of the model; see parameter_names_.")

    def exclusion_test(self) -> HypothesisTest:
        tested = 1 + np.flatnonzero(self.equations.is_excluded)
        tested = tested[self.is_estimated[tested]]
        if tested.size == 0:
            return HypothesisTest.unavailable("no column is in the selection equation alone")
        covariance = self.estimates.covariance[np.ix_(tested, tested)]
        return wald_test(self.estimates.params[tested], covariance, self.df)
