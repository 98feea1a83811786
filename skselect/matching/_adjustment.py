"""Regression adjustment: matching on y - m(x), where m is fitted to the group matched to."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from .._numerics.arrays import Array
from .._numerics.weights import Weights
from ..smoothing._points import SortedRows
from ..smoothing._smoother import Smoother
from ._kd_index import Places
from ._score_line import ScoreLine

if TYPE_CHECKING:
    from .._inputs.frame import Frame


@dataclass(frozen=True)
class ScoredSample:
    """The rows in the caller's order, with their propensity scores."""

    log_odds: Array  # ±inf for a row whose treatment is predicted without error
    treated: Array
    strata: Array | None
    weights: Weights
    y: Array  # (n_outcomes, n)
    outcome_model: "OutcomeModel | None" = None
    adjust: Any = None  # its columns, as it read them
    folds: list[tuple[Array, Array]] | None = None  # of a cross-fitted score
    coordinates: Places | None = None  # if rows are matched on their features
    fits: dict[int, "tuple[Adjustment, Array] | None"] = field(default_factory=dict, init=False)

    def outcome_fit(
        self, group: int, groups: Sequence[SortedRows], line: ScoreLine
    ) -> "tuple[Adjustment, Array] | None":
        """The outcome model's fit to ``group``, made once for all bandwidths and trims."""
        if self.outcome_model is not None and group not in self.fits:
            self.fits[group] = self.outcome_model.fit(self, group, groups, line)
        return self.fits.get(group)


class Adjustment(ABC):
    """A fitted m. It keeps no columns, so methods take them as the model read them."""

    @abstractmethod
    def predict(self, columns: Any) -> Array:
        """m(x), (n_outcomes, n_rows)."""

    def outcome_weights(self, columns: Any, sources: SortedRows, mass: Array) -> Array | float:
        """Per-unit weights on the sources' outcomes that give Σ mass · m over the training rows.

        They are 0 if m is not linear in the outcomes.
        """
        return 0.0

    @property
    def is_idle(self) -> bool:
        """Whether the columns that the user asked to adjust for change nothing."""
        return False

    @property
    def term_names(self) -> list[str] | None:
        """The terms, if the model chose them."""
        return None


class OutcomeModel(ABC):
    """A kind of m, and the columns of X that it reads."""

    has_weights = True  # m is linear in the outcomes
    is_flexible = True  # so it adjusts for whatever imbalance is left in its columns
    uses_matches = False  # it is fitted after matching, by ``fit_to_matches``

    @property
    @abstractmethod
    def name(self) -> str: ...

    @property
    @abstractmethod
    def column_names(self) -> tuple[str, ...]: ...

    @abstractmethod
    def read(self, frame: "Frame") -> Any: ...

    def with_score(self, columns: Any, log_odds: Array) -> Any:
        """What ``read`` gave, and the score too if the model takes it as a column."""
        return columns

    @abstractmethod
    def fit(
        self, sample: ScoredSample, group: int, groups: Sequence[SortedRows], line: ScoreLine
    ) -> tuple[Adjustment, Array] | None:
        """m, fitted to ``group``'s rows, and its value for every row of the sample."""

    def refit(
        self, sample: ScoredSample, sources: SortedRows, smoother: Smoother
    ) -> tuple[Adjustment, Array] | None:
        """The fit with the matcher's final smoother, if m depends on that."""
        return None

    def fit_to_matches(
        self, sample: ScoredSample, sources: SortedRows, used: Array
    ) -> tuple[Adjustment, Array]:
        """The fit given each source row's matching weight per unit of its own."""
        raise NotImplementedError

    def settled(self, adjustments: Mapping[int, Adjustment | None]) -> "OutcomeModel":
        """The model with whatever it chose held as in ``adjustments``, which are by group."""
        return self
