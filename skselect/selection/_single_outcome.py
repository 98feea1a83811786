"""What the models with one outcome, seen only when selected, have in common."""

from abc import abstractmethod
from dataclasses import replace
from typing import Self

import numpy as np
from sklearn.base import clone

from .._inputs.encoding import Encoding
from .._inputs.frame import Frame
from .._inputs.options import check_choice
from .._inputs.weights import read_weights
from .._numerics.arrays import Array
from .._typing import GroupsLike, TableLike, TargetLike, WeightsLike
from ._base import SelectionModel
from ._equation_design import Equation
from ._equations import SIDES, Equations
from ._problem import FitOptions, SelectionProblem
from ._result import SelectionResult


class SingleOutcomeModel(SelectionModel):
    """One outcome equation, for the selected rows."""

    prediction: str
    if_fully_observed: str

    @abstractmethod
    def _options(self) -> tuple[FitOptions, tuple[str, str]]:
        """The checked options, and the summary's titles with the correction and without."""

    @abstractmethod
    def _read_outcome(self, y: TargetLike | None, weight: Array) -> tuple[Array, dict[str, str]]:
        """y as float64, NaN where not observed, and what the summary should say of it."""

    def _instruments(self, frame: Frame, equations: Equations) -> Encoding | None:
        return None

    def prepare(
        self,
        X: TableLike,
        y: TargetLike | None,
        sample_weight: WeightsLike,
        clusters: GroupsLike = None,
    ) -> SelectionProblem:
        options, titles = self._options()
        check_choice("prediction", self.prediction, SIDES)
        check_choice("if_fully_observed", self.if_fully_observed, ("raise", "ols"))
        frame = self.read_frame(X, reset=True)
        equations = Equations.learn(
            frame, self.selection_features, self.outcome_features, self.handle_unknown
        )
        selection = equations.selection.read_complete(frame)
        weights = read_weights(self.weight_type, X, sample_weight, clusters)
        outcome, facts = self._read_outcome(y, weights.values)
        selected, instruments = ~np.isnan(outcome), self._instruments(frame, equations)
        whole = equations.both if instruments is None else equations.both + instruments
        is_checked = len(whole.columns) == len(equations.selection.columns)
        equation = Equation(
            whole.read(frame) if is_checked else whole.read_complete(frame, selected),
            len(equations.outcome.names),
            equations.selection.positions_in(whole),
            selected,
            outcome,
            instrument_positions=None if instruments is None else instruments.positions_in(whole),
        )
        return SelectionProblem(
            options=replace(options, allow_fully_observed=self.if_fully_observed == "ols"),
            equations=equations,
            selection=selection,
            selected=selected,
            outcome_equations={"outcome": equation},
            titles=titles,
            facts=facts,
            weights=weights,
        )

    def uncorrected(
        self,
        X: TableLike,
        y: TargetLike,
        sample_weight: WeightsLike = None,
        clusters: GroupsLike = None,
    ) -> Self:
        """A new model: plain least squares, or a probit, on the rows with an outcome."""
        if self.__sklearn_is_fitted__():
            self.result_.require_as_in_fit(sample_weight=sample_weight, clusters=clusters)
        plain = clone(self).set_params(if_fully_observed="ols", **self._plain_options())
        problem = plain.prepare(X, y, sample_weight, clusters)
        weights = problem.weights.masked(problem.selected)
        if weights.clusters is not None:  # some may have no outcome
            weights = weights.clustered(weights.clusters.codes)
        return plain.fit_problem(replace(problem, weights=weights))

    def _plain_options(self) -> dict[str, object]:
        """Further options that the uncorrected model must reset."""
        return {}

    def _set_attributes(self, result: SelectionResult) -> None:
        super()._set_attributes(result)
        coef, se = result.estimates.params[result.place(0)], result.standard_errors[result.place(0)]
        self.intercept_, self.coef_ = float(coef[0]), coef[1:]
        self.intercept_se_, self.coef_se_ = float(se[0]), se[1:]
        self.rho_, self.rho_se_ = result.errors["rho"]
