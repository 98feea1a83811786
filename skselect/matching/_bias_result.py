"""What ``decompose_bias`` returns, and its tables."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import expit

from .._numerics.arrays import Array
from .._numerics.hypothesis_tests import HypothesisTest
from .._pickling import VersionedPickle
from .._typing import Learner
from ..tables import ShownAsSummary, Table, inference_columns
from ._decomposition import BinnedBias
from ._result import MatchingResult

TERMS = {
    "conventional": "B (conventional)",
    "nonoverlap": "B1 (non-overlap)",
    "weighting": "B2 (density weighting)",
    "selection": "B3 (selection)",
    "mean_selection_bias": "mean selection bias",
}
_ZERO_NOTE = (
    "B1 and B2 depend on the outcome's zero: adding a constant to it moves an amount from one to "
    "the other. B, B3 and their sum do not."
)


@dataclass(frozen=True)
class BiasAlongScore:
    """By decile of the supported participants and of all; and the test of no bias."""

    supported: BinnedBias
    everyone: BinnedBias
    test: HypothesisTest


@dataclass(frozen=True, repr=False, eq=False)
class BiasDecomposition(VersionedPickle, ShownAsSummary):
    """The result of :func:`decompose_bias`. Terms are arrays if y is 2-D.

    Attributes
    ----------
    conventional : float
        B, the difference in mean no-treatment outcomes.
    nonoverlap : float
        B1, from rows outside the common support.
    weighting : float
        B2, from the groups' different scores inside the support.
    selection : float
        B3, the difference that is left at equal scores.
    mean_selection_bias : float
        B3 per participant in the support: the bias of matching.
    conventional_se, nonoverlap_se, weighting_se, selection_se, mean_selection_bias_se : float
        From the bootstrap; NaN without resamples.
    treated_in_support, comparison_in_support : float
        Each group's share in the support.
    n_failed : int
        Resamples that could not be fitted.
    matcher : estimator
        The matcher, fitted to all rows.
    """

    conventional: float | Array
    nonoverlap: float | Array
    weighting: float | Array
    selection: float | Array
    mean_selection_bias: float | Array
    conventional_se: float | Array
    nonoverlap_se: float | Array
    weighting_se: float | Array
    selection_se: float | Array
    mean_selection_bias_se: float | Array
    treated_in_support: float
    comparison_in_support: float
    n_failed: int
    matcher: Learner
    _terms: Array  # (5, n_outcomes)
    _draws: Array  # (n_resamples, 5, n_outcomes)
    _impact: Array | None
    _result: MatchingResult
    _along_score: BiasAlongScore | None

    @cached_property
    def _outcomes(self) -> tuple[list[str], Array]:
        """The labels of the outcomes that tables show, and each as a combination of y's columns."""
        names = self._result.setup.outcome_labels or ["y"]
        if len(names) == 1:
            return names, np.eye(1)
        return [*names, "average"], np.vstack(
            [np.eye(len(names)), np.full(len(names), 1 / len(names))]
        )

    def _index(
        self, labels: Collection[object], name: str
    ) -> tuple[tuple[str, ...], list[tuple[Any, ...]]]:
        outcomes, _ = self._outcomes
        if len(outcomes) == 1:
            return (name,), [(label,) for label in labels]
        return ("outcome", name), [(outcome, label) for outcome in outcomes for label in labels]

    def summary(self) -> Table:
        """Each term, its standard error and its share of B; a row for each."""
        _, combinations = self._outcomes
        terms, draws = self._terms @ combinations.T, self._draws @ combinations.T
        percent = 100 * terms / np.where(terms[0] == 0, np.nan, terms[0])
        percent[4] = np.nan
        columns = {"estimate": terms, "std_error": spread(draws), "percent_of_B": percent}
        if self._impact is not None:
            columns["percent_of_impact"] = 100 * np.abs(terms / (combinations @ self._impact))
        facts = {
            "participants in the support": f"{self.treated_in_support:.1%}",
            "comparisons in the support": f"{self.comparison_in_support:.1%}",
            "resamples": f"{len(draws):,}",
        }
        if self.n_failed:
            facts["resamples"] += f" ({self.n_failed} more failed)"
        return Table(
            "Decomposition of measured selection bias",
            *self._index(TERMS.values(), "term"),
            {name: values.T.ravel() for name, values in columns.items()},
            facts,
            ["Matching removes B1 and B2, and leaves the mean selection bias.", _ZERO_NOTE],
        )

    def table_1(self) -> Table:
        """The paper's Table 1: a row for each outcome, and a column for each term."""
        rows, (outcomes, _) = self.summary(), self._outcomes
        values, se, percent = (
            rows[name].reshape(-1, 5).T for name in ("estimate", "std_error", "percent_of_B")
        )
        names = ("B", "B1", "B2", "B3", "average bias")
        columns = dict(zip(names, values, strict=True))
        if self._impact is not None:
            columns["percent of impact"] = rows["percent_of_impact"][4::5]
        return Table(
            "Decomposition of the mean difference between participants and comparisons",
            ("outcome",),
            list(zip(outcomes)),
            columns,
            rows.facts,
            [
                "B is the mean difference, B1 its part from non-overlapping support, B2 from "
                "different density weighting and B3 from selection bias. The average bias is B3 "
                "per participant in the support. Bootstrap standard errors are in parentheses, and "
                "percentages of B in brackets.",
                _ZERO_NOTE,
            ],
            standard_errors={name: _or_blank(own) for name, own in zip(names, se, strict=True)},
            marks={
                names[i]: [f" [{p:.0f}]" if np.isfinite(p) else "" for p in percent[i]]
                for i in (1, 2, 3)
            },
        )

    def table_2(self) -> Table:
        """The paper's Table 2: a row for each outcome, and a column for each decile."""
        binned, (outcomes, _) = self._along().everyone, self._outcomes
        bias, se = np.full((2, 10, len(outcomes)), np.nan)
        bias[binned.numbers], se[binned.numbers] = (own.T for own in self._by_bin(binned))
        return Table(
            "Selection bias at deciles of the propensity score",
            ("outcome",),
            list(zip(outcomes)),
            {str(i + 1): _or_blank(own) for i, own in enumerate(bias)},
            notes=[
                "Deciles are of all participants' scores. Each cell is the mean bias of those in "
                "the support, and is blank if there are none. Asymptotic standard errors are in "
                "parentheses."
            ],
            standard_errors={str(i + 1): _or_blank(own) for i, own in enumerate(se)},
        )

    def by_decile(self) -> Table:
        """The bias in each tenth of the supported participants, by score.

        Standard errors are asymptotic. Tied scores stay together, which can leave fewer rows.
        """
        binned, (outcomes, _) = self._along().supported, self._outcomes
        scores, (bias, se) = np.array([binned.lowest, binned.highest]), self._by_bin(binned)
        low, high = scores if self._result.setup.options.on_probability else expit(scores)
        columns = inference_columns(bias.ravel(), se.ravel(), binned.cluster_df)
        return Table(
            "Selection bias by decile of the supported participants' score",
            *self._index(range(1, len(low) + 1), "decile"),
            {
                "propensity_from": np.tile(low, len(outcomes)),
                "propensity_to": np.tile(high, len(outcomes)),
                **{name: columns[name] for name in ("estimate", "std_error", "z", "p_value")},
            },
        )

    def test(self) -> HypothesisTest:
        """Test that the bias is 0 across the support, jointly for all outcomes.

        It is a Wald test on the deciles, or on fewer bins if they would hold too few rows or
        clusters. Its p-value is from a scaled F distribution.
        """
        return self._along().test

    def _along(self) -> BiasAlongScore:
        if self._along_score is None:
            raise ValueError("Standard errors along the score need a PropensityMatcher.")
        return self._along_score

    def _by_bin(self, binned: BinnedBias) -> tuple[Array, Array]:
        """The shown outcomes' biases and standard errors, (n_shown, n_bins)."""
        _, combinations = self._outcomes
        variance = np.einsum("ai,bibj,aj->ab", combinations, binned.covariance, combinations)
        return combinations @ binned.bias.T, np.sqrt(variance)


def _or_blank(values: Array) -> list[float | None]:
    return [None if np.isnan(value) else value for value in values.tolist()]


def spread(draws: Array) -> Array:
    return draws.std(axis=0, ddof=1) if len(draws) > 1 else np.full(draws.shape[1:], np.nan)
