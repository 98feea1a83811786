"""The Roy model's two states, and the average effects that they imply."""

from dataclasses import dataclass, fields

import numpy as np
from scipy.special import ndtr

from .._base import Resample
from .._diagnostics import count_fact
from .._inputs.frame import Frame
from .._inputs.groups import FOLD_HINT, Treatment
from .._numerics.arrays import Array
from .._numerics.features import Features
from .._numerics.normal import density
from .._numerics.variance import variances
from ..exceptions import EstimationError
from ._checks import least_supported
from ._estimates import ErrorModel, Estimate
from ._families.laws import Law
from ._problem import SelectionProblem
from ._result import SelectionResult


@dataclass(frozen=True)
class States:
    """The untreated and the treated state, as functions of a model's parameters."""

    coef: Array  # (2, k + 1) on [1, outcome features]
    coef_gradient: Array  # (2, k + 1, n_params)
    errors: tuple[ErrorModel, ErrorModel]
    sorting: float  # the treated state's ρσ less the untreated's
    sorting_gradient: Array  # (n_params,)

    @classmethod
    def of(cls, result: SelectionResult, positions: tuple[Array, ...]) -> "States":
        """``positions`` says where each state's features stand among all outcome features."""
        params, last = result.estimates.params, len(result.equation_names) - 1
        gradient = np.zeros((2, len(result.equations.outcome.names) + 1, len(params)))
        for state, (equation, own) in enumerate(zip((0, last), positions, strict=True)):
            rows = np.eye(len(params))[result.place(equation)]
            if last == 0:  # one equation, whose first feature is the treatment
                rows = np.vstack([rows[0] + state * rows[1], rows[2:]])
            gradient[state, np.append(0, own + 1)] = rows
        untreated, treated = result.estimates.errors[0], result.estimates.errors[last]
        return cls(
            coef=gradient @ params,
            coef_gradient=gradient,
            errors=(untreated, treated),
            sorting=treated["inverse_mills"].value - untreated["inverse_mills"].value,
            sorting_gradient=result.mills_gradient(last) - result.mills_gradient(0),
        )


@dataclass(frozen=True)
class AverageEffect:
    """An effect with the two parts of its error."""

    value: float
    gradient: Array  # in the model's parameters
    sampling_variance: float  # from averaging over these rows' covariates


@dataclass(frozen=True)
class SwitchingResult(SelectionResult):
    """A fitted Roy model."""

    treatment: Treatment
    states: States
    effects: dict[str, AverageEffect]  # "ATE", "ATT" and "ATC"

    @property
    def statistic(self) -> float:
        return self.effects["ATT"].value

    @property
    def statistic_names(self) -> tuple[str, ...]:
        return ("ATT",)

    def estimate(self, name: str) -> Estimate:
        effect = self.effects[name]
        variance = abs(self.delta_variance(effect.gradient)) + effect.sampling_variance
        return Estimate(effect.value, float(np.sqrt(variance)))

    def potential_outcome(self, frame: Frame, state: int) -> Array:
        coef = self.states.coef[state]
        return self.equations.outcome.index(frame, coef[1:], coef[0])


@dataclass(frozen=True)
class SwitchingProblem(SelectionProblem):
    """A probit for the treatment, and outcome equations for both of its sides."""

    treatment: Treatment
    covariates: Features  # of either state
    state_positions: tuple[Array, ...]  # of each state's features among them

    def estimate(self, resample: Resample[SelectionResult] | None = None) -> SwitchingResult:
        result = super().estimate(resample)
        _check_identified(result)
        states = States.of(result, self.state_positions)
        shared = {field.name: getattr(result, field.name) for field in fields(result)}
        effects = self._average_effects(result, states)
        return SwitchingResult(**shared, treatment=self.treatment, states=states, effects=effects)

    def _average_effects(self, result: SelectionResult, states: States) -> dict[str, AverageEffect]:
        """With g = x·(β₁ - β₀), a = z·γ and c = ρ₁σ₁ - ρ₀σ₀,

            ATE = mean g,   ATT = Σ (Φ(a) g + c φ(a)) / Σ Φ(a),   ATC likewise with Φ(-a) and -c.

        Rows count by their probability of being in the group, so each average depends on the
        covariates alone and its sampling error is independent of the estimates'.
        """
        weight, coef = self.weights.values, result.estimates.params[result.selection_place]
        index, gain_coef = self.selection.dot(coef[1:], coef[0]), states.coef[1] - states.coef[0]
        gain, sorting = self.covariates.dot(gain_coef[1:], gain_coef[0]), states.sorting
        gain_gradient = states.coef_gradient[1] - states.coef_gradient[0]
        probability, bell, effects = ndtr(index), density(index), {}
        for name, share, side in (
            ("ATE", 1.0, 0),
            ("ATT", probability, 1),
            ("ATC", 1 - probability, -1),
        ):
            mass = weight * share
            total, height = mass.sum(), side * bell
            effect = (mass @ gain + sorting * (weight @ height)) / total
            means = np.append(1.0, self.covariates.weighted_sums(mass) / total)
            gradient = means @ gain_gradient + weight @ height / total * states.sorting_gradient
            if side:
                shift = weight * height * (gain - effect - sorting * index) / total
                through_index = np.append(shift.sum(), self.selection.weighted_sums(shift))
                gradient[result.selection_place] += through_index
            influence = (share * (gain - effect) + sorting * height) / total
            sampling = float(variances(influence[None], self.weights)[0])
            effects[name] = AverageEffect(float(effect), gradient, sampling)
        return effects

    def _needs_correction(self) -> bool:
        weight = self.weights.values
        if not (weight @ self.selected and weight @ ~self.selected):
            raise EstimationError(f"One treatment group is empty. {FOLD_HINT}")
        return True

    def _supported(self, index: Array, law: Law) -> tuple[Array, str]:
        low, high = (
            law.quantile(least_supported(is_seen, self.weights))
            for is_seen in (self.selected, ~self.selected)
        )
        return (index >= low) & (index <= -high), "seen in one of the two states"

    def _sample_facts(self) -> dict[str, object]:
        return {
            "treatment": str(self.treatment),
            "treated": count_fact(self.weights, self.selected),
            "untreated": count_fact(self.weights, ~self.selected),
        }


def _check_identified(result: SelectionResult) -> None:
    """A column that varies in one state only leaves the other's outcome unknown there."""
    kept = [
        dict(zip(names, result.estimates.kept[result.place(i)][1:], strict=True))
        for i, names in enumerate(result.outcome_names.values())
    ]
    lopsided = [name for name, own in kept[0].items() if kept[-1].get(name, own) != own]
    if lopsided:
        raise EstimationError(
            f"Column {lopsided[0]!r} varies in one treatment group only, so the other group's "
            "outcome at its values, and the effects, are not identified. Leave it out of "
            "outcome_features, merge rare categories, or use regimes='common'."
        )
