"""Estimating a parametric selection model from checked inputs."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from .._base import Problem, Resample
from .._diagnostics import count_fact, count_of, standard_error_text
from .._inputs.column_checks import crowding_diagnostics
from .._models.probability import IndexModel
from .._models.probability_fit import IndexFit, IndexInput
from .._numerics.arrays import Array
from .._numerics.design import Design
from .._numerics.features import Features
from .._numerics.hypothesis_tests import HypothesisTest
from .._numerics.variance import Sandwich
from ..exceptions import EstimationError
from ._checks import least_supported, misfit_diagnostics, overlap_diagnostics
from ._equation_design import Equation, SelectionDesign
from ._equations import SELECTION, Equations, is_fully_observed
from ._estimates import SelectionEstimates
from ._families.base import Family
from ._families.laws import Law
from ._families.normal import NormalFamily
from ._families.student import StudentFamily
from ._fit_diagnostics import fit_diagnostics
from ._fixed_two_step import FixedTwoStep
from ._heavy_tails import heavier_or_normal
from ._likelihood import LikelihoodModel
from ._maximum_likelihood import MaximumLikelihood
from ._normality import normality_test
from ._result import SelectionReport, SelectionResult
from ._rho_search import profile_likelihood
from ._two_step import fit_two_step
from ._two_step_check import TwoStepCheck


@dataclass(frozen=True)
class FitOptions:
    """How a selection model is estimated."""

    family: Family
    is_two_step: bool
    covariance: str
    rho_search: bool | str
    tol: float
    max_iter: int
    rho: float | None
    alpha: float
    allow_fully_observed: bool = False
    require_exclusion: bool = False

    @property
    def method_name(self) -> str:
        return "two-step" if self.is_two_step else "maximum likelihood"


@dataclass(frozen=True)
class SelectionProblem(Problem[SelectionResult]):
    """A probit for selection, and an outcome equation for the selected rows."""

    options: FitOptions
    equations: Equations
    selection: Features
    selected: Array  # (n_rows,)
    outcome_equations: Mapping[str, Equation]  # by the name that the summary shows
    titles: tuple[str, str]  # with the correction and without
    facts: Mapping[str, str]  # for the summary, beside the counts

    @property
    def _first_equation(self) -> Equation:
        return next(iter(self.outcome_equations.values()))

    @property
    def _sandwich(self) -> Sandwich | None:
        if self.options.covariance == "classical" and not self.weights.need_sandwich:
            return None
        return Sandwich(self.weights, correct_leverage=self.options.covariance != "sandwich")

    def estimate(self, resample: Resample[SelectionResult] | None = None) -> SelectionResult:
        is_complete = resample is None or not resample.estimate_only
        probit, has_exclusion = None, True
        if self._needs_correction():
            warm, search = None, self.options.rho_search
            if resample is not None:  # searching again pays only if the sample had several maxima
                warm = resample.reference.probit
                search = len(resample.reference.estimates.maxima) > 1 and search
            probit, design = self._first_step(warm, is_complete)
            has_exclusion = self._check_exclusion(design)
            estimates = self._second_step(probit, design, search, is_complete)
        else:
            estimates = self._uncorrected(is_complete)
        result = self._result(estimates, probit, has_exclusion)
        return self._reported(result, probit) if is_complete else result

    def along_rho(self, rho: Array) -> list[SelectionResult]:
        """The fit at each of some increasing values, if the options hold ρ. They have no report."""
        (probit, design), sandwich = self._first_step(None, False), self._sandwich
        if self.options.is_two_step:
            fits = list(map(FixedTwoStep(design, probit.binary, sandwich, True).at, rho.tolist()))
        else:
            fits = self._climber(self.options.family, probit, design).along(rho, sandwich)
        return [self._result(fit, probit, True) for fit in fits]

    def _result(
        self, estimates: SelectionEstimates, probit: IndexFit | None, has_exclusion: bool
    ) -> SelectionResult:
        return SelectionResult(
            family=self.options.family,
            equations=self.equations,
            outcome_names={name: own.outcome_names for name, own in self.outcome_equations.items()},
            estimates=estimates,
            probit=None if probit is None else probit.model,
            has_exclusion=has_exclusion,
            is_robust=self._sandwich is not None,
            holds_rho=self.options.rho is not None,
            alpha=self.options.alpha,
            df=self.weights.degrees_of_freedom,
            full_report=None,
        )

    def profile(self, rho: Array) -> Array:
        """The log-likelihood with the first equation's ρ held at each value."""
        model = self.likelihood_model()
        return profile_likelihood(
            model.likelihood(), model.start, model.free, model.rho_positions[0], np.arctanh(rho)
        )

    def likelihood_model(self) -> LikelihoodModel:
        probit, design = self._first_step(None, False)
        return self._climber(self.options.family, probit, design).model

    def _climber(
        self, family: Family, probit: IndexFit, design: SelectionDesign
    ) -> MaximumLikelihood:
        options, y = self.options, self._first_equation.y
        model = LikelihoodModel.build(family, design, probit.binary, y, options.rho)
        return MaximumLikelihood(model, options.tol, options.max_iter)

    def _needs_correction(self) -> bool:
        """Raise if the sample cannot be fitted."""
        way_out = "To fit without a correction instead, set if_fully_observed='ols'. "
        allowed = self.options.allow_fully_observed
        return not is_fully_observed(self.selected, self.weights.values, allowed, way_out)

    def _first_step(
        self, warm: IndexModel | None, is_complete: bool
    ) -> tuple[IndexFit, SelectionDesign]:
        options = self.options
        first = IndexInput(
            "probit",
            SELECTION,
            self.equations.selection,
            self.selection,
            is_complete,
            options.tol,
            alpha=options.alpha,
        )
        if options.is_two_step:  # otherwise max_iter is for the likelihood
            first = replace(first, max_iter=options.max_iter)
        probit = first.fit(self.selected, self.weights, warm)
        equations = list(self.outcome_equations.values())
        return probit, SelectionDesign.build(
            probit.binary.term,
            equations,
            self.weights.counts,
            options.family.columns,
            options.alpha,
        )

    def _check_exclusion(self, design: SelectionDesign) -> bool:
        has_exclusion = all(equation.has_exclusion for equation in design.equations)
        has_exclusion &= any(self.equations.is_excluded) or len(design.equations) > 1
        if self.options.require_exclusion and self.options.rho is None and not has_exclusion:
            raise EstimationError(
                "There is no exclusion restriction, and without one a binary label says almost "
                "nothing about rho: even its sign is often wrong. Leave out of outcome_features a "
                "column that affects selection but not the label; or hold rho= at values that you "
                "find plausible; or set require_exclusion=False to rely on the normal curve's "
                "shape alone."
            )
        return has_exclusion

    def _second_step(
        self, probit: IndexFit, design: SelectionDesign, search: bool | str, is_complete: bool
    ) -> SelectionEstimates:
        options, sandwich = self.options, self._sandwich
        if options.is_two_step and options.rho is not None:
            return FixedTwoStep(design, probit.binary, sandwich, is_complete).at(options.rho)
        if options.is_two_step:
            return fit_two_step(design, probit.binary, sandwich, with_covariance=is_complete)
        check = None
        if options.family.has_two_step and options.rho is None and (is_complete or search):
            two_step = fit_two_step(design, probit.binary, sandwich, with_covariance=True)
            check = TwoStepCheck(two_step.errors, self.weights.degrees_of_freedom)

        def fit(family: Family) -> SelectionEstimates:
            return self._climber(family, probit, design).fit(
                search, check, sandwich if is_complete else None
            )

        if not isinstance(options.family, StudentFamily):
            return fit(options.family)
        is_plain, df = sandwich is None and not options.alpha, self.weights.degrees_of_freedom
        return heavier_or_normal(fit(options.family), fit(NormalFamily()), is_plain, df)

    def _uncorrected(self, is_complete: bool) -> SelectionEstimates:
        design = Design.build(self._first_equation.outcome, self.weights.used_rows)
        rows, sandwich = design.source_rows(slice(None)), self._sandwich if is_complete else None
        y, weight = self._first_equation.y[rows], self.weights.values[rows]
        plain = self.options.family.fit_uncorrected(design, y, weight, sandwich, self.options.alpha)
        return plain.as_selection_model(len(self.selection) + 1)

    def _reported(self, result: SelectionResult, probit: IndexFit | None) -> SelectionResult:
        weights, diagnostics = self.weights, fit_diagnostics(result)
        normality = HypothesisTest.unavailable("there is no selection equation")
        is_supported = np.ones(len(self.selected), dtype=bool)
        if probit is not None:
            normality = HypothesisTest.unavailable("the errors are Student's t")
            if "df" not in result.errors.estimates:
                normality = normality_test(probit.binary, weights)
            coef = result.estimates.params[result.selection_place]
            is_supported, state = self._supported(self.selection.dot(coef[1:], coef[0]), result.law)
            diagnostics += overlap_diagnostics(is_supported, weights, state)
            diagnostics += misfit_diagnostics(normality, weights)
            diagnostics += crowding_diagnostics(self.equations.selection, weights)
        errors = standard_error_text(weights, "robust" if result.is_robust else "classical")
        report = SelectionReport(
            title=self.titles[probit is None],
            facts={**self._sample_facts(), "standard errors": errors},
            counts=(count_of(weights, self.selected), count_of(weights, ~self.selected)),
            normality=normality,
            is_supported=is_supported,
            is_dummy=self._first_equation.features.leading(
                len(self.equations.both.names)
            ).dummies(),
        )
        return replace(result, full_report=report, diagnostics=tuple(diagnostics))

    def _supported(self, index: Array, law: Law) -> tuple[Array, str]:
        """The rows that the data speak for, and what the others almost never are."""
        return index >= law.quantile(least_supported(self.selected, self.weights)), "selected"

    def _sample_facts(self) -> dict[str, object]:
        return {
            "selected": count_fact(self.weights, self.selected),
            "unselected": count_fact(self.weights, ~self.selected),
            **self.facts,
        }
