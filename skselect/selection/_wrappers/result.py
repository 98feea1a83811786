"""A wrapper's result and its summary."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from ..._base import Result
from ..._inputs.learner_input import LearnerInput
from ..._models.probability import ProbabilityModel
from ..._numerics.arrays import Array
from ..._pipelines import final_step
from ..._typing import Learner
from ...tables import Table
from .._estimates import Estimate
from .._summary import estimate_columns


@dataclass(frozen=True, kw_only=True)
class WrapperResult(Result):
    """A model of selection, the correction's estimates and the user's fitted learner."""

    selection: ProbabilityModel
    reader: LearnerInput
    learner: Learner
    estimates: Mapping[str, Estimate]
    selection_estimates: Mapping[str, Estimate]  # a probit's coefficients
    is_supported: Array
    counts: tuple[float, float]  # of the selected and the unselected
    facts: Mapping[str, object]
    df: float

    @property
    def statistic_names(self) -> list[str]:
        return list(self.estimates)[: np.size(self.statistic)]

    def summary(self) -> Table:
        groups = {"correction": self.estimates, "selection": self.selection_estimates}
        index = [(group, term) for group, own in groups.items() for term in own]
        estimates = [estimate for own in groups.values() for estimate in own.values()]
        rho_rows = [i for i, labels in enumerate(index) if labels == ("correction", "rho")]
        return Table(
            f"Selection correction around {type(final_step(self.learner)).__name__}",
            ("equation", "term"),
            index,
            estimate_columns(estimates, rho_rows, self.df),
            self.facts,
            [diagnostic.message for diagnostic in self.diagnostics],
        )
