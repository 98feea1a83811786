"""What the two nearest-neighbour matchers share."""

from sklearn.utils.validation import check_is_fitted

from .._inputs.options import check_choice, check_count
from ..tables import Table
from ._base import Matcher
from ._neighbor_rule import NeighborRule, neighbors_found
from ._pairs import weighted_pairs
from ._result import MatchingResult


class NeighborMatcher(Matcher):
    """Its matches need no outcome, so ``fit`` may go without one."""

    n_neighbors: int
    replace: bool
    optimal: bool
    variance_neighbors: int | None

    _needs_outcome = False

    def _neighbor_rule(
        self, has_clusters: bool, caliper: float | None = None, workers: int = 1
    ) -> NeighborRule:
        check_count("n_neighbors", self.n_neighbors, 1, 1000)
        if self.variance_neighbors is not None:
            check_count("variance_neighbors", self.variance_neighbors, 0, 1000)
            if has_clusters:
                raise ValueError(
                    "variance_neighbors asks for a standard error that takes the rows as "
                    "independent. With clusters, leave it as None."
                )
        check_choice("replace", self.replace, (True, False))
        check_choice("optimal", self.optimal, (True, False))
        with_replacement = bool(self.replace and not self.optimal)
        if not with_replacement and self.estimand == "ate":
            raise ValueError(
                "estimand='ate' needs replace=True and optimal=False: without replacement the "
                "larger group cannot all be matched."
            )
        return NeighborRule(
            self.n_neighbors,
            with_replacement,
            bool(self.optimal),
            caliper,
            self.variance_neighbors,
            workers,
        )

    def check_resampling(self) -> None:
        raise ValueError(
            "The bootstrap is not valid for nearest-neighbour matching (Abadie and Imbens 2008). "
            "Use the fitted matcher's effect_se_, or PropensityMatcher; in decompose_bias, "
            "n_resamples=0 gives the estimates alone."
        )

    def _neighbor_facts(self, result: MatchingResult) -> dict[str, str]:
        rule, (found, counts) = rule_of(result), neighbors_found(result.matched)
        neighbors = f"{rule.n_neighbors}"
        if found.min() < rule.n_neighbors * (1 - 1e-9):
            neighbors = (
                f"{found.min():.3g} to {found.max():.3g} found of {rule.n_neighbors} asked for, "
                f"{found @ counts / counts.sum():.3g} on average"
            )
        replacement = "with replacement" if rule.with_replacement else "without replacement"
        return {
            "neighbours": f"{neighbors}, {replacement}" + ", optimal" * rule.is_optimal,
            "matched": f"{self.n_matched_:,.6g}",
        }

    def matched_pairs(self) -> Table:
        """The pairs: positions of a "row" and its "match", and the pair's "weight".

        The weighted mean of the pairs' treated less untreated outcomes is ``effect_``, before
        any adjustment. A row's weights sum to its part in that mean: 1, unless it has a sample
        weight or shares too few matches with rows of the same score.
        """
        check_is_fitted(self)
        rows, matches, weights = weighted_pairs(self.result_.matched)
        columns = {"row": rows, "match": matches, "weight": weights}
        return Table("Matched pairs", ("pair",), list(zip(range(len(rows)))), columns)


def rule_of(result: MatchingResult) -> NeighborRule:
    assert isinstance(result.setup.rule, NeighborRule)
    return result.setup.rule
