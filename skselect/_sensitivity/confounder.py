"""A matching estimate under a confounder that X lacks."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from .._inputs.options import check_number
from .._numerics.arrays import Array
from .._pickling import VersionedPickle
from ..tables import ShownAsSummary, Table, format_number
from .omitted_variable import OmittedVariable
from .rosenbaum import RosenbaumBounds


@dataclass(frozen=True, repr=False, eq=False)
class ConfounderSensitivity(ShownAsSummary, VersionedPickle):
    """What :func:`sensitivity` found for a matcher.

    A confounder's strength is two shares: of the outcome's residual variance, and of the variation
    in the weights that matching would need. For the effect on the treated, the second is about the
    part of their mean odds of treatment that X misses.

    Attributes
    ----------
    sigma2, nu2 : float
        The residual variance, and the weights' mean square.
    benchmarks : mapping of str to (float, float)
        The two shares for a confounder as strong as each named covariate.
    rosenbaum : RosenbaumBounds or None
        If the matches are independent 1:1 pairs.
    """

    model: OmittedVariable
    null: float
    sigma2: float
    nu2: float
    strengths: Array
    benchmarks: Mapping[str, tuple[float, float]]
    rosenbaum: RosenbaumBounds | None
    outcome_name: str | None
    notes: tuple[str, ...]

    @property
    def robustness_value(self) -> float:
        """The least strength, in both shares, that could move the effect to ``null``."""
        return self.model.robustness_value(self.null)

    @property
    def value_to_insignificance(self) -> float:
        """The same for the 95% interval to reach ``null``."""
        return self.model.value_to_insignificance(self.null)

    def bounds(self, outcome_share: float, treatment_share: float) -> tuple[float, float]:
        """The least and greatest effect under a confounder of that strength."""
        _check_shares(outcome_share, treatment_share)
        bounds = self.model.bounds(outcome_share, treatment_share)
        return bounds.lower, bounds.upper

    def confidence_interval(
        self, outcome_share: float, treatment_share: float
    ) -> tuple[float, float]:
        """The 95% interval for the effect under a confounder of that strength."""
        _check_shares(outcome_share, treatment_share)
        return self.model.interval(outcome_share, treatment_share)

    @property
    def conclusion(self) -> str:
        """One sentence on how strong a confounder would overturn the result."""
        doubt = self.value_to_insignificance
        text = (
            f"A confounder that explained {self.robustness_value:.1%} of what X leaves of both the "
            "outcome and the treatment could move the effect from "
            f"{format_number(self.model.effect)} to {format_number(self.null)}, and "
        )
        text += (
            f"{doubt:.1%} could make it insignificant" if doubt else "it is insignificant as it is"
        )
        if not self.benchmarks:
            return text + "."
        strong = [name for name, shares in self.benchmarks.items() if self._overturns(shares)]
        if strong:
            return f"{text}; one as strong as {' or '.join(strong)} could overturn it."
        return f"{text}; one as strong as {' or '.join(self.benchmarks)} could not overturn it."

    def _overturns(self, shares: tuple[float, float]) -> bool:
        lower, upper = self.bounds(*shares)
        return lower <= self.null <= upper

    def summary(self) -> Table:
        """Bounds and 95% intervals at each strength, and for each benchmark."""
        cases = {("equal shares", f"{100 * c:g}%"): (c, c) for c in self.strengths.tolist()}
        cases |= {("as strong as", name): shares for name, shares in self.benchmarks.items()}
        rows = [
            [*own, *self.bounds(*own), *self.confidence_interval(*own)] for own in cases.values()
        ]
        names = ("outcome_share", "treatment_share", "lower", "upper", "lower_95", "upper_95")
        facts: dict[str, object] = (
            {} if self.outcome_name is None else {"outcome": self.outcome_name}
        )
        facts |= {"effect": self.model.effect, "robustness value": self.robustness_value}
        if self.rosenbaum is not None:
            facts["Rosenbaum's gamma"] = self.rosenbaum.gamma_to_overturn
        return Table(
            "Sensitivity to a hidden confounder",
            ("kind", "confounder"),
            list(cases),
            dict(zip(names, np.transpose(rows), strict=True)),
            facts | {"conclusion": self.conclusion},
            self.notes,
        )


def _check_shares(outcome_share: float, treatment_share: float) -> None:
    check_number("outcome_share", outcome_share, 1, allow_zero=True)
    check_number("treatment_share", treatment_share, 1, allow_zero=True)
