"""What the parametric selection models share."""

from abc import abstractmethod
from typing import Self

import numpy as np
from numpy.typing import DTypeLike
from sklearn.utils.validation import check_is_fitted

from .._base import Estimator
from .._inputs.options import check_choice, check_count, check_number, read_rho
from .._inputs.weights import read_sample_weight
from .._numerics.arrays import Array
from .._numerics.hypothesis_tests import HypothesisTest
from .._typing import ColumnSpec, GroupsLike, TableLike, TargetLike, WeightsLike
from ..tables import Table
from ._averages import Averages, SingleOutcomeAverages
from ._families.base import Family
from ._marginal_effects import marginal_effects
from ._problem import FitOptions, SelectionProblem
from ._result import SelectionResult
from ._summary import summary_table


class Parameters(dict[tuple[str, str], float]):
    """A dict that numpy reads as the vector of its values."""

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        return np.array(list(self.values()), dtype=dtype)


class SelectionModel(Estimator[SelectionResult]):
    """A probit for selection and one or two outcome equations with correlated errors."""

    selection_features: ColumnSpec
    outcome_features: ColumnSpec
    covariance: str
    rho_search: bool | str
    rho: float | None
    alpha: float
    handle_unknown: str
    max_iter: int
    tol: float

    @abstractmethod
    def prepare(
        self,
        X: TableLike,
        y: TargetLike | None,
        sample_weight: WeightsLike,
        clusters: GroupsLike = None,
    ) -> SelectionProblem:
        """Check the options, read the inputs, and record X's columns."""

    def fit(
        self,
        X: TableLike,
        y: TargetLike | None,
        sample_weight: WeightsLike = None,
        clusters: GroupsLike = None,
    ) -> Self:
        """Fit to all rows, selected or not.

        Parameters
        ----------
        X : array-like or DataFrame of shape (n_samples, n_features)
            A column of the outcome equation alone may be missing where ``y`` is.
        y : array-like of shape (n_samples,)
            Missing where the row was not selected; complete for :class:`SwitchingRegressor`.
        sample_weight : array-like of shape (n_samples,), optional
            Read by ``weight_type``. Sampling weights make the covariance a sandwich.
        clusters : array-like of shape (n_samples,) or column of X, optional
            Labels of groups whose errors may be correlated. They make the covariance clustered.

        Returns
        -------
        self
        """
        return self.fit_problem(self.prepare(X, y, sample_weight, clusters))

    def _shared_options(self, family: Family, method: str) -> FitOptions:
        check_choice("method", method, ("two-step", "ml"))
        check_choice("covariance", self.covariance, ("classical", "robust", "sandwich"))
        check_choice("rho_search", self.rho_search, (True, "highest", False))
        check_count("max_iter", self.max_iter, 1)
        check_number("tol", self.tol)
        check_number("alpha", self.alpha, allow_zero=True)
        is_two_step, rho = method == "two-step", read_rho(self.rho)
        return FitOptions(
            family,
            is_two_step,
            self.covariance,
            self.rho_search,
            self.tol,
            self.max_iter,
            rho,
            self.alpha,
        )

    def _set_attributes(self, result: SelectionResult) -> None:
        estimates, place = result.estimates, result.selection_place
        coef, se = estimates.params[place], result.standard_errors[place]
        self.selection_intercept_, self.selection_coef_ = float(coef[0]), coef[1:]
        self.selection_intercept_se_, self.selection_coef_se_ = float(se[0]), se[1:]
        self.selection_feature_names_ = np.array(result.equations.selection.names, dtype=object)
        self.outcome_feature_names_ = np.array(result.equations.outcome.names, dtype=object)
        self.covariance_, self.support_ = result.covariance, result.report.is_supported
        self.log_likelihood_, self.local_maxima_ = estimates.log_likelihood, list(estimates.maxima)
        self.n_selected_, self.n_unselected_ = result.report.counts
        self.n_iter_, self.converged_ = estimates.n_iter, estimates.converged

    def predict_selection_proba(self, X: TableLike) -> Array:
        """Each row's probability of being selected, of shape (n_samples,)."""
        frame = self.read_frame(X)
        return self.result_.law.probability(self.result_.selection_index(frame))

    def summary(self) -> Table:
        """Coefficients, tests and diagnostics."""
        check_is_fitted(self)
        return summary_table(self.result_)

    def wald_test(
        self, terms: str | tuple[str, str] | list[str | tuple[str, str]]
    ) -> HypothesisTest:
        """Test that some parameters are all 0.

        A term is an (equation, name) of ``parameter_names_``, or a name alone, which is looked up
        in the outcome equation first. The name of a column that is no term itself, such as a
        category, stands for all terms that are made from it.
        """
        check_is_fitted(self)
        is_label = isinstance(terms, tuple) and terms[0] in (
            "selection",
            *self.result_.equation_names,
        )
        return self.result_.wald_test([terms] if isinstance(terms, str) or is_label else terms)  # type: ignore[list-item]

    def marginal_effects(self, X: TableLike, sample_weight: WeightsLike = None) -> Table:
        """Each column's average effect over the rows of X, with delta-method standard errors.

        The effect goes through every term of a formula that the column enters. A 0/1 column goes
        from 0 to 1, and a category from its first level. A column of X that is the square or the
        product of others is refused, with the formula to write instead.
        """
        frame = self.read_frame(X)
        self.result_.require_as_in_fit(sample_weight=sample_weight)
        with self.blas_limit():
            return marginal_effects(
                self._averages(), frame, read_sample_weight(sample_weight, frame.n_rows)
            )

    def _averages(self) -> Averages:
        return SingleOutcomeAverages(self.result_)

    @property
    def params_(self) -> Parameters:
        """All estimates by (equation, term), in the order of ``covariance_``."""
        return Parameters(
            zip(self.result_.labels, self.result_.estimates.params.tolist(), strict=True)
        )

    @property
    def parameter_names_(self) -> list[tuple[str, str]]:
        """The (equation, term) of each row of ``covariance_``."""
        return self.result_.labels

    @property
    def selection_test_(self) -> HypothesisTest:
        """Wald test that there is no selection on unobservables."""
        return self.result_.selection_test()

    @property
    def likelihood_ratio_test_(self) -> HypothesisTest:
        """Likelihood-ratio test of the same."""
        return self.result_.likelihood_ratio_test()

    @property
    def exclusion_test_(self) -> HypothesisTest:
        """Wald test that the columns of the selection equation alone do not predict selection."""
        return self.result_.exclusion_test()

    @property
    def normality_test_(self) -> HypothesisTest:
        """Score test of the probit's normal errors."""
        return self.result_.report.normality
