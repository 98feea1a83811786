"""What a fitted selection model says about itself: its tests and its warnings."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from .._base import Diagnostic, quoted
from .._numerics.arrays import Array
from .._numerics.hypothesis_tests import HypothesisTest, wald_test
from ..exceptions import AliasedColumnWarning, IdentificationWarning, MultipleMaximaWarning
from ._checks import collinearity_diagnostics, separation_diagnostics
from ._design import SelectionFit

_DISAGREEMENT = 0.002  # a p-value small enough that clean data rarely draw the warning


@dataclass(frozen=True)
class Report:
    fit: SelectionFit
    selection_names: tuple[str, ...]
    outcome_names: tuple[str, ...]
    equations: tuple[str, ...]
    kept: Array  # by parameter: False if aliased
    diverging: Array  # by parameter
    is_excluded: Array  # by selection feature: it is not an outcome feature
    has_exclusion: bool
    normality: HypothesisTest
    df: float  # of t tests
    covariance_name: str
    is_robust: bool

    @property
    def is_corrected(self) -> bool:
        return bool(self.fit.error_names)

    @cached_property
    def labels(self) -> list[tuple[str, str]]:
        labels = [("selection", name) for name in ("intercept", *self.selection_names)]
        terms = ("intercept", *self.outcome_names, *self.fit.error_names)
        return labels + [(equation, term) for equation in self.equations for term in terms]

    @cached_property
    def standard_errors(self) -> Array:
        is_estimated = self.kept & ~self.diverging
        return np.sqrt(np.where(is_estimated, np.abs(self.fit.covariance.diagonal()), np.nan))

    @property
    def covariance(self) -> Array:
        is_estimated = self.kept & ~self.diverging
        return np.where(np.outer(is_estimated, is_estimated), self.fit.covariance, np.nan)

    def place(self, equation: int) -> slice:
        """Where an outcome equation's intercept and coefficients stand among the parameters."""
        width = len(self.outcome_names) + 1
        start = len(self.selection_names) + 1 + equation * (width + len(self.fit.error_names))
        return slice(start, start + width)

    def mills_gradient(self, equation: int) -> Array:
        """The derivative of an equation's ρσ in the parameters."""
        gradient, start = np.zeros(len(self.fit.params)), self.place(equation).stop
        errors = slice(start, start + len(self.fit.error_names))
        gradient[errors] = self.fit.params[errors][::-1] if "sigma" in self.fit.error_names else 1.0
        return gradient

    def selection_test(self) -> HypothesisTest:
        if not self.is_corrected:
            return HypothesisTest.unavailable("every outcome is observed")
        n_errors = len(self.fit.error_names)
        last = [self.place(i).stop + n_errors - 1 for i in range(len(self.equations))]
        estimate, covariance = self.fit.params[last], self.fit.covariance[np.ix_(last, last)]
        if "rho" in self.fit.error_names:  # on the unbounded scale, as Stata does
            slope = 1 / (1 - estimate**2)
            estimate, covariance = np.arctanh(estimate), covariance * np.outer(slope, slope)
        return wald_test(estimate, covariance, self.df)

    def likelihood_ratio_test(self) -> HypothesisTest:
        if np.isnan(self.fit.log_likelihood):
            return HypothesisTest.unavailable("it needs a fit by maximum likelihood")
        if self.is_robust:
            return HypothesisTest.unavailable("it is not valid with a robust covariance")
        gain = self.fit.log_likelihood - self.fit.independent_log_likelihood
        return HypothesisTest.chi_squared(2 * max(gain, 0.0), len(self.equations))

    def excluded(self) -> Array:
        positions = 1 + np.flatnonzero(self.is_excluded)
        return positions[self.kept[positions]]

    def exclusion_test(self) -> HypothesisTest:
        tested = self.excluded()
        tested = tested[~self.diverging[tested]]
        if tested.size == 0:
            return HypothesisTest.unavailable("no column is in the selection equation alone")
        return wald_test(
            self.fit.params[tested], self.fit.covariance[np.ix_(tested, tested)], self.df
        )

    def warnings(self) -> list[Diagnostic]:
        """Findings that put the estimates themselves in doubt."""
        return (
            self._column_diagnostics()
            + self._identification_diagnostics()
            + self._search_diagnostics()
        )

    def _column_diagnostics(self) -> list[Diagnostic]:
        diagnostics: list[Diagnostic] = []
        if self.kept.all() and not self.diverging.any():
            return diagnostics
        equation, term = np.array(self.labels, dtype=object).T
        for name in ("selection",) * self.is_corrected + self.equations:
            aliased = term[(equation == name) & ~self.kept]
            if aliased.size:
                message = (
                    f"Aliased in the {name} equation: {quoted(aliased)}. On that equation's rows "
                    "each is constant or a combination of earlier columns, so its coefficient is 0 "
                    "and has no standard error."
                )
                diagnostics.append(Diagnostic(message, AliasedColumnWarning))
            diverging = term[
                (equation == name) & self.diverging & ~np.isin(term, ["intercept", "rho"])
            ]
            diagnostics += separation_diagnostics(
                diverging, name if name == "selection" else "the outcome"
            )
        return diagnostics

    def _identification_diagnostics(self) -> list[Diagnostic]:
        worst = max(self.fit.collinearity, default=0.0)
        diagnostics = collinearity_diagnostics(worst, self.has_exclusion)
        for error in self.fit.errors:
            if abs(error.implied_rho) > 1:
                message = (
                    f"The two-step estimates imply rho = {error.implied_rho:.3f}, outside [-1, 1]; "
                    f"it was truncated to {error.rho:.0f}. The sample is small, the excluded "
                    "columns are weak, or the model does not fit."
                )
                diagnostics.append(Diagnostic(message, IdentificationWarning))
        return diagnostics

    def _reported_maximum(self) -> str:
        if self.fit.log_likelihood == self.fit.maxima[0][0]:
            return "The highest is reported; rho_search=False gives the one that R and Stata reach."
        if self.fit.two_step_test is None:
            return "The highest inside the boundary is reported."
        return (
            f"That of {self.fit.log_likelihood:.3f} is reported, as the two-step rejects those "
            "above it; rho_search='highest' gives the highest."
        )

    def _search_diagnostics(self) -> list[Diagnostic]:
        fit, diagnostics = self.fit, []
        if fit.on_boundary:
            message = (
                "The likelihood rises all the way to the boundary |rho| = 1, so it has no maximum "
                "and there are no standard errors. The sample is small or the errors are not "
                "normal; for a continuous outcome, transform it or use method='two-step'."
            )
            diagnostics.append(Diagnostic(message, ConvergenceWarning))
        elif not fit.converged:
            message = (
                f"The fit did not converge in {fit.n_iter} iterations, so there are no standard "
                "errors. Raise max_iter, or simplify the model."
            )
            diagnostics.append(Diagnostic(message, ConvergenceWarning))
        if len(fit.maxima) > 1:
            listed = "; ".join(
                f"{value:.3f} at rho = {', '.join(f'{r:.3f}' for r in rho)}"
                for value, rho in fit.maxima
            )
            message = (
                f"The likelihood has {len(fit.maxima)} local maxima that disagree ({listed}). "
                f"{self._reported_maximum()} Several maxima often mean a skewed outcome or weak "
                "excluded columns."
            )
            diagnostics.append(Diagnostic(message, MultipleMaximaWarning))
        if fit.two_step_test is not None and fit.two_step_test.p_value < _DISAGREEMENT:
            message = (
                "Maximum likelihood and the two-step disagree about the correction "
                f"({fit.two_step_test}). The errors are probably not normal, which misleads the "
                "likelihood more: transform the outcome or use method='two-step'."
            )
            diagnostics.append(Diagnostic(message, IdentificationWarning))
        return diagnostics
