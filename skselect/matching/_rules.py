"""How a matcher imputes outcomes along the score, and what that implies for its variance."""

from abc import ABC, abstractmethod

from .._diagnostics import Diagnostic
from .._models.index_model import ScoreInfluence
from .._numerics.arrays import Array
from .._numerics.variance import variances
from .._numerics.weights import Weights
from ..smoothing._points import SortedRows
from ._adjustment import ScoredSample
from ._imputers import Imputer
from ._influence import MatchingInfluence
from ._matching import Matching, Overlap
from ._rare_events import unseen_event_variance


class MatchingRule(ABC):
    """The options that set one matcher apart from another."""

    @property
    def reach(self) -> float:
        """How far along the score a window that the user set can look."""
        return 0.0

    @property
    def variance_name(self) -> str:
        return "robust"

    @abstractmethod
    def imputer(self, overlap: Overlap, group: int, sources: SortedRows) -> Imputer:
        """What imputes ``group``'s outcomes from its rows, ``sources``."""

    def diagnostics(self, matched: Matching) -> list[Diagnostic]:
        """What the rule itself has to say of a match."""
        return []

    def settled(self, matched: Matching) -> "MatchingRule":
        """The rule with whatever it tuned held at the values in ``matched``."""
        return self

    @abstractmethod
    def influence(
        self, matched: Matching, source_weights: list[Array], weights: Weights
    ) -> MatchingInfluence:
        """Each row's influence on the effect."""

    def variance(
        self,
        matched: Matching,
        sample: ScoredSample,
        source_weights: list[Array],
        row_weights: Array,
        through_score: ScoreInfluence | None,
    ) -> Array:
        """The effect's variance, (n_outcomes,)."""
        weights = sample.weights
        influence = self.influence(matched, source_weights, weights).total(through_score)
        unseen = [unseen_event_variance(y, sample.treated, row_weights, weights) for y in sample.y]
        return variances(influence, weights) + unseen
