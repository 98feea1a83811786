"""The sources of measured selection bias."""

import copy
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit

from .._inputs.options import check_count
from .._models.probability_fit import IndexInput
from .._numerics.arrays import Array
from .._numerics.hypothesis_tests import HypothesisTest
from .._pickling import VersionedPickle
from .._pipelines import final_step
from .._resampling.job import ResamplingJob, check_resampling
from .._resampling.scheduling import MAX_RESAMPLES, run_resamples
from .._runtime import single_blas_thread
from .._typing import (
    GroupsLike,
    Learner,
    SeedOrGenerator,
    TableLike,
    TargetLike,
    WeightsLike,
)
from ..tables import ShownAsSummary, Table, inference_columns
from ._base import Matcher
from ._decomposition import BinnedBias, bias_by_bin, decompose, zero_bias_test
from ._kernel_rule import KernelRule, kernel_imputer
from ._matching import COMPARISON
from ._problem import MatchingProblem
from ._result import MatchingResult

_TERMS = {
    "conventional": "B (conventional)",
    "nonoverlap": "B1 (non-overlap)",
    "weighting": "B2 (density weighting)",
    "selection": "B3 (selection)",
    "mean_selection_bias": "mean selection bias",
}
# What each tested bin needs for the test to keep its size.
_ROWS_PER_TESTED_BIN, _CLUSTERS_PER_TESTED_BIN = 15, 8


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
    _along_score: tuple[BinnedBias, HypothesisTest] | None  # the deciles and the test

    @cached_property
    def _outcomes(self) -> tuple[list[str], Array]:
        """The labels of the outcomes that tables show, and each as a combination of y's columns."""
        names = self._result.setup.outcome_names or ["y"]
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
        """The paper's Table 1: each term, its standard error and its share of B."""
        _, combinations = self._outcomes
        terms, draws = self._terms @ combinations.T, self._draws @ combinations.T
        percent = 100 * terms / np.where(terms[0] == 0, np.nan, terms[0])
        percent[4] = np.nan
        columns = {"estimate": terms, "std_error": _spread(draws), "percent_of_B": percent}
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
            *self._index(_TERMS.values(), "term"),
            {name: values.T.ravel() for name, values in columns.items()},
            facts,
            ["Matching removes B1 and B2, and leaves the mean selection bias."],
        )

    def _binned(self) -> tuple[BinnedBias, HypothesisTest]:
        if self._along_score is None:
            raise ValueError("Standard errors along the score need a PropensityMatcher.")
        return self._along_score

    def by_decile(self) -> Table:
        """The paper's Table 2: the bias in each tenth of the supported participants, by score.

        Standard errors are asymptotic. Tied scores stay together, which can leave fewer rows.
        """
        binned, (outcomes, combinations) = self._binned()[0], self._outcomes
        variance = np.einsum("ai,bibj,aj->ab", combinations, binned.covariance, combinations)
        scores = np.array([binned.lowest, binned.highest])
        low, high = scores if self._result.setup.options.on_probability else expit(scores)
        columns = inference_columns(
            (combinations @ binned.bias.T).ravel(), np.sqrt(variance).ravel(), binned.cluster_df
        )
        return Table(
            "Selection bias by decile of the participants' score",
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
        clusters.
        """
        return self._binned()[1]


def _bias_along_score(
    result: MatchingResult, problem: MatchingProblem
) -> tuple[BinnedBias, HypothesisTest] | None:
    """Computed at once, since ``problem`` holds views of the user's X, which may change."""
    if not isinstance(result.setup.rule, KernelRule):
        return None
    matched, n_outcomes = result.matched, len(problem.y)
    residuals = kernel_imputer(matched, COMPARISON).residuals()
    with single_blas_thread():
        is_index = isinstance(problem.propensity, IndexInput)
        through_score = problem.scored(result.score)[0].influence if is_index else None
        bins = partial(
            bias_by_bin, matched, residuals, problem.adjust, problem.weights, through_score
        )
        deciles = bins(10)
        for n_bins in (10, 5, 3, 2, 1):
            tested = deciles if n_bins == 10 else bins(n_bins)
            has_rows = tested.effective_size.min() >= _ROWS_PER_TESTED_BIN + 3 * n_outcomes
            if has_rows and tested.cluster_df >= _CLUSTERS_PER_TESTED_BIN * n_bins * n_outcomes:
                break
    return deciles, zero_bias_test(tested, np.eye(n_outcomes))


def _spread(draws: Array) -> Array:
    return draws.std(axis=0, ddof=1) if len(draws) > 1 else np.full(draws.shape[1:], np.nan)


def _measure(result: MatchingResult, problem: MatchingProblem) -> Array:
    return decompose(result.matched, problem.y, problem.treated, problem.weights.values)


def _on_score_alone(matcher: Learner) -> Learner:
    """A copy in which "auto" means no outcome model, or a linear one if it has its own columns."""
    matcher = copy.deepcopy(
        matcher
    )  # not a clone, which would forget the weights of an earlier fit
    final = final_step(matcher)
    if isinstance(final.outcome_model, str) and final.outcome_model == "auto":
        final.set_params(outcome_model=None if final.adjust is None else "linear")
    return matcher


def decompose_bias(
    matcher: Learner,
    X: TableLike,
    y: TargetLike,
    *,
    impact: ArrayLike | None = None,
    n_resamples: int = 199,
    sample_weight: WeightsLike = None,
    clusters: GroupsLike = None,
    n_jobs: int | None = None,
    random_state: SeedOrGenerator = None,
    progress: bool | str = "auto",
) -> BiasDecomposition:
    """Split a difference in no-treatment outcomes into B1 + B2 + B3.

    This is equation 6 of Heckman, Ichimura, Smith and Todd (1996). Nobody in the data may have
    been treated: the "treated" rows are would-be participants, such as an experiment's controls,
    or participants before the programme.

    Parameters
    ----------
    matcher : PropensityMatcher, NearestNeighborMatcher or a Pipeline that ends in one
        It is cloned, so it may be unfitted. Its estimand must be "att". The split is about the
        score, so ``outcome_model="auto"`` counts as None, or as "linear" if ``adjust`` is given.
    X : array-like or DataFrame of shape (n_samples, n_features)
    y : array-like of shape (n_samples,) or (n_samples, n_outcomes)
        The no-treatment outcome. Several outcomes share their resamples.
    impact : float or array-like of shape (n_outcomes,), optional
        The programme's true effect, to show the bias as a percentage of it.
    n_resamples : int, default=199
        0 gives the estimates alone, and is the only choice for nearest neighbours.
    sample_weight, clusters, n_jobs, random_state, progress
        As in :func:`bootstrap`.

    Returns
    -------
    BiasDecomposition

    References
    ----------
    Heckman, J. J., Ichimura, H., Smith, J. and Todd, P. (1996). Sources of selection bias in
    evaluating social programs. Proceedings of the National Academy of Sciences 93, 13416-13420.
    """
    final = final_step(matcher)
    if not isinstance(final, Matcher):
        raise ValueError(
            f"matcher must be a matcher or a Pipeline that ends in one; got {final!r}."
        )
    if final.estimand != "att":
        raise ValueError("The decomposition is defined for the participants; use estimand='att'.")
    check_count("n_resamples", n_resamples, 0, MAX_RESAMPLES)
    if n_resamples == 1:
        raise ValueError("n_resamples must be 0, or at least 2 to give a standard error.")
    if n_resamples:
        check_resampling(matcher)
    job = ResamplingJob.prepare(_on_score_alone(matcher), X, y, sample_weight, clusters, _measure)
    terms, shares = job.estimate[:5], job.estimate[5:, 0]
    if impact is not None:
        impact = np.array(impact, dtype=float, ndmin=1)
        if (
            impact.shape not in ((1,), terms.shape[1:])
            or not (np.isfinite(impact) & (impact != 0)).all()
        ):
            raise ValueError(f"impact must be a non-zero number, or {terms.shape[1]} of them.")
        impact = np.broadcast_to(impact, terms.shape[1])
    draws, n_failed = run_resamples(job, n_resamples, n_jobs, random_state, progress)
    result = final_step(job.reference).result_
    assert isinstance(job.problem, MatchingProblem)
    return BiasDecomposition(
        **{name: result.setup.shaped(term) for name, term in zip(_TERMS, terms, strict=True)},
        **{
            f"{name}_se": result.setup.shaped(se)
            for name, se in zip(_TERMS, _spread(draws), strict=False)
        },
        treated_in_support=float(shares[0]),
        comparison_in_support=float(shares[1]),
        n_failed=n_failed,
        matcher=job.reference,
        _terms=terms,
        _draws=draws[:, :5],
        _impact=impact,
        _result=result,
        _along_score=_bias_along_score(result, job.problem),
    )
