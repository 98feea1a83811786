"""The fit that the parametric selection models share."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import block_diag
from scipy.special import ndtr
from sklearn.utils.validation import check_is_fitted

from .._base import Diagnostic, Estimator, Resample, standard_error_text
from .._inputs.frame import Frame
from .._inputs.options import check_choice, check_count, check_number
from .._numerics.arrays import Array
from .._numerics.design import Design
from .._numerics.features import Features
from .._numerics.hypothesis_tests import HypothesisTest
from .._numerics.variance import Sandwich
from .._numerics.weights import Weights
from ..tables import Table
from ._checks import (
    crowding_diagnostics,
    misfit_diagnostics,
    overlap_diagnostics,
    refuse_two_values,
    supported_rows,
)
from ._design import Equation, ErrorModel, SelectionDesign, SelectionFit
from ._equations import Equations, fit_probit
from ._maximum_likelihood import build_model, fit_likelihood
from ._normality import normality_test
from ._result import Report
from ._rho_search import profile_likelihood
from ._summary import summary_table
from ._two_step import fit_two_step
from ._two_step_check import TwoStepCheck
from ._uncorrected import least_squares, plain_probit


class LocalMaximum(NamedTuple):
    log_likelihood: float
    rho: Any  # a pair for separate regimes


@dataclass(frozen=True)
class SelectionData:
    selection: Features
    selected: Array
    equations: dict[str, Equation]  # by the name that the summary shows
    outcome: Features
    weights: Weights

    @cached_property
    def is_dummy(self) -> Array:
        """Which of the equations' features hold only 0 and 1, or are missing."""
        features = next(iter(self.equations.values())).features
        head = features.read(slice(32), np.empty((len(features), min(32, features.n_rows))))
        flags = ((head == 0) | (head == 1) | np.isnan(head)).all(axis=1)
        columns = list(features.columns()) if flags.any() else []
        for j in np.flatnonzero(flags):
            flags[j] = ((columns[j] == 0) | (columns[j] == 1) | np.isnan(columns[j])).all()
        return flags


class SelectionModel(Estimator):
    """A probit for selection and one or two outcome equations with jointly normal errors."""

    selection_features: Any
    outcome_features: Any
    covariance: str
    rho_search: bool | str
    max_iter: int
    tol: float

    _is_binary = False
    _rare_state = "selected"
    _equations: Equations

    @property
    def _is_two_step(self) -> bool:
        return getattr(self, "method", "ml") == "two-step"

    def _check_options(self) -> None:
        check_choice("method", getattr(self, "method", "ml"), ("two-step", "ml"))
        check_choice("covariance", self.covariance, ("classical", "robust", "sandwich"))
        check_choice("rho_search", self.rho_search, (True, "highest", False))
        check_count("max_iter", self.max_iter, 1)
        check_number("tol", self.tol)

    def _check_sample(self, selected: Array, weight: Array) -> bool:
        """Raise if the sample cannot be fitted; return True if it needs no correction."""
        raise NotImplementedError

    def _check_exclusion(self, has_exclusion: bool) -> None:
        """Raise if the model should not be fitted without an excluded column."""

    def _supported(self, probability: Array, weights: Weights) -> Array:
        return supported_rows(probability, weights)

    def _describe(self, data: SelectionData, weights: Weights) -> tuple[str, dict[str, Any]]:
        """The summary's title and its counts."""
        raise NotImplementedError

    def _publish(self, data: SelectionData, weights: Weights) -> None:
        """Set the outcome equations' public attributes."""
        raise NotImplementedError

    def _problem(
        self,
        data: SelectionData,
        weights: Weights,
        start: Array | None = None,
        powers: bool = False,
    ) -> tuple[SelectionDesign, Any]:
        max_iter = self.max_iter if self._is_two_step else 100
        probit = fit_probit(
            data.selection,
            data.selected,
            weights,
            tol=self.tol,
            max_iter=max_iter,
            start=start,
            powers=powers,
        )
        equations = list(data.equations.values())
        return SelectionDesign.build(
            probit.term, equations, weights.counts, binary=self._is_binary
        ), probit

    def _estimate(self, data: SelectionData, resample: Resample | None = None) -> None:
        weights = data.weights if resample is None else resample.weights
        is_complete = resample is None or not resample.estimate_only
        sandwich = self._sandwich(weights) if is_complete else None
        normality = HypothesisTest.unavailable("there is no selection equation")
        diagnostics: list[Diagnostic] = []
        has_exclusion, self.support_ = True, np.ones(len(data.selected), dtype=bool)
        if self._check_sample(data.selected, weights.values):
            fit, kept, diverging = self._fit_uncorrected(data, weights, sandwich)
        else:
            start, search = None, bool(self.rho_search)
            if resample is not None:
                reference = resample.reference
                is_same = reference._equations.selection.names == data.selection.names
                start = reference._probit_start if is_same else None
                search = search and len(reference.local_maxima_) > 1
            problem, probit = self._problem(data, weights, start, powers=is_complete)
            design = probit.term.design
            self._probit_start = design.basis.to_raw @ probit.finite[: design.width]
            has_exclusion = all(arm.has_exclusion for arm in problem.arms)
            self._check_exclusion(has_exclusion)
            if self._is_two_step:
                fit = fit_two_step(problem, probit, sandwich, with_covariance=is_complete)
                outcome_diverging = np.empty(0, dtype=np.intp)
            else:
                if not self._is_binary:
                    refuse_two_values(next(iter(data.equations.values())).y, weights)
                model = build_model(problem, probit, binary=self._is_binary)
                check = None
                if not self._is_binary and (is_complete or search):
                    check = TwoStepCheck.fit(problem, probit, self._sandwich(weights), weights)
                fit = fit_likelihood(
                    problem,
                    model,
                    sandwich,
                    search=search,
                    two_step=check,
                    prefer_highest=self.rho_search == "highest",
                    tol=self.tol,
                    max_iter=self.max_iter,
                )
                outcome_diverging = model.diverging
            errors = np.ones(len(fit.error_names), dtype=bool)
            kept = np.concatenate(
                [design.basis.kept, *(np.append(arm.outcome.kept, errors) for arm in problem.arms)]
            )
            diverging = np.zeros(len(kept), dtype=bool)
            diverging[np.append(np.flatnonzero(probit.diverging), outcome_diverging)] = True
            if is_complete:
                normality = normality_test(probit, weights)
                probability = ndtr(
                    data.selection.dot(fit.params[1 : len(data.selection) + 1], fit.params[0])
                )
                self.support_ = self._supported(probability, weights)
                diagnostics += overlap_diagnostics(self.support_, weights, self._rare_state)
                diagnostics += misfit_diagnostics(normality, weights)
                diagnostics += crowding_diagnostics(self._equations.selection, weights)

        first = next(iter(data.equations.values()))
        self._report = report = Report(
            fit,
            data.selection.names,
            data.outcome.names,
            tuple(data.equations),
            kept,
            diverging,
            first.selection_positions >= first.n_outcome,
            has_exclusion,
            normality,
            weights.degrees_of_freedom,
            standard_error_text(weights, "classical" if sandwich is None else "robust"),
            sandwich is not None,
        )
        k = len(data.selection) + 1
        self.selection_intercept_, self.selection_coef_ = float(fit.params[0]), fit.params[1:k]
        self.selection_intercept_se_ = float(report.standard_errors[0])
        self.selection_coef_se_ = report.standard_errors[1:k]
        self.selection_feature_names_ = np.array(data.selection.names, dtype=object)
        self.outcome_feature_names_ = np.array(data.outcome.names, dtype=object)
        self.log_likelihood_ = fit.log_likelihood
        self.local_maxima_ = [
            LocalMaximum(value, rho[0] if len(rho) == 1 else rho) for value, rho in fit.maxima
        ]
        self.n_iter_, self.converged_ = fit.n_iter, fit.converged
        self._publish(data, weights)
        if is_complete:
            self.covariance_ = report.covariance
            self._heading = self._describe(data, weights)
            self._diagnostics: list[Diagnostic] = report.warnings() + diagnostics

    def _sandwich(self, weights: Weights) -> Sandwich | None:
        if self.covariance == "classical" and not weights.need_sandwich:
            return None
        return Sandwich(weights, correct_leverage=self.covariance != "sandwich")

    def _fit_uncorrected(
        self, data: SelectionData, weights: Weights, sandwich: Sandwich | None
    ) -> tuple[SelectionFit, Array, Array]:
        """Selection is certain: its intercept is infinite and every correction is 0."""
        design = Design.build(data.outcome, weights.used_rows)
        rows, to_raw = design.source_rows(slice(None)), design.basis.to_raw
        y = next(iter(data.equations.values())).y
        solve = plain_probit if self._is_binary else least_squares
        plain = solve(design, y[rows], weights.values[rows], sandwich)
        k = len(data.selection) + 1
        fit = SelectionFit(
            params=np.concatenate([[np.inf], np.zeros(k - 1), to_raw @ plain.coef]),
            covariance=block_diag(np.zeros((k, k)), to_raw @ plain.covariance @ to_raw.T),
            error_names=(),
            errors=(ErrorModel(plain.sigma, 0.0),),
            collinearity=(),
            n_iter=1,
            converged=True,
        )
        unused = np.zeros(k, dtype=bool)
        return fit, np.append(unused, design.basis.kept), np.append(unused, plain.diverging)

    def _profile(self, data: SelectionData, rho: Array) -> Array:
        """The log-likelihood with the first ρ held at each value."""
        problem, probit = self._problem(data, data.weights)
        model = build_model(problem, probit, binary=self._is_binary)
        return profile_likelihood(
            model.likelihood, model.start, model.free, model.rho_positions[0], np.arctanh(rho)
        )

    def _selection_index(self, frame: Frame, rows: Array | None = None) -> Array:
        coef, intercept = self.selection_coef_, self.selection_intercept_
        return self._equations.selection.index(frame, coef, intercept, rows)

    def predict_selection_proba(self, X: Any) -> Array:
        """Each row's probability of being selected, of shape (n_samples,)."""
        return ndtr(self._selection_index(Frame.for_predict(self, X)))

    def summary(self) -> Table:
        """Coefficients, tests and diagnostics."""
        check_is_fitted(self)
        return summary_table(self._report, *self._heading, self._diagnostics)

    @property
    def parameter_names_(self) -> list[tuple[str, str]]:
        """The (equation, term) of each row of ``covariance_``."""
        return self._report.labels

    @property
    def selection_test_(self) -> HypothesisTest:
        """Wald test that there is no selection on unobservables."""
        return self._report.selection_test()

    @property
    def likelihood_ratio_test_(self) -> HypothesisTest:
        """Likelihood-ratio test of the same."""
        return self._report.likelihood_ratio_test()

    @property
    def exclusion_test_(self) -> HypothesisTest:
        """Wald test that the columns of the selection equation alone do not predict selection."""
        return self._report.exclusion_test()

    @property
    def normality_test_(self) -> HypothesisTest:
        """Score test of the probit's normal errors."""
        return self._report.normality
