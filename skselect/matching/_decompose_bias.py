"""The sources of measured selection bias."""

import copy
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from .._inputs.options import check_count
from .._models.probability_fit import IndexInput
from .._numerics.arrays import Array
from .._pipelines import final_step
from .._resampling.job import ResamplingJob, check_resampling
from .._resampling.scheduling import MAX_RESAMPLES, run_resamples
from .._runtime import threads_by_rows
from .._typing import (
    GroupsLike,
    Learner,
    SeedOrGenerator,
    TableLike,
    TargetLike,
    WeightsLike,
)
from ._base import Matcher
from ._bias_result import TERMS, BiasAlongScore, BiasDecomposition, spread
from ._decomposition import bias_by_bin, decompose, zero_bias_test
from ._kernel_rule import KernelRule, kernel_imputer
from ._matching import COMPARISON
from ._problem import MatchingProblem
from ._result import MatchingResult

# What each tested bin needs for the test to keep its size.
_ROWS_PER_TESTED_BIN, _CLUSTERS_PER_TESTED_BIN = 15, 8


def _bias_along_score(result: MatchingResult, problem: MatchingProblem) -> BiasAlongScore | None:
    """Computed at once, since ``problem`` holds views of the user's X, which may change."""
    if not isinstance(result.setup.rule, KernelRule):
        return None
    matched, n_outcomes = result.matched, len(problem.y)
    residuals = kernel_imputer(matched, COMPARISON).residuals()
    with threads_by_rows():
        is_index = isinstance(problem.propensity, IndexInput)
        through_score = problem.fit_score(result.score)[0].influence if is_index else None
        bins = partial(
            bias_by_bin, matched, residuals, problem.adjust, problem.weights, through_score
        )
        deciles, everyone = bins(10), bins(10, float(problem.weights.values @ problem.treated))
        for n_bins in (10, 5, 3, 2, 1):
            tested = deciles if n_bins == 10 else bins(n_bins)
            has_rows = tested.effective_size.min() >= _ROWS_PER_TESTED_BIN + 3 * n_outcomes
            if has_rows and tested.cluster_df >= _CLUSTERS_PER_TESTED_BIN * n_bins * n_outcomes:
                break
    return BiasAlongScore(deciles, everyone, zero_bias_test(tested, np.eye(n_outcomes)))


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
    final_step(job.reference).result_.setup.require_outcome()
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
        **{name: result.setup.shaped(term) for name, term in zip(TERMS, terms, strict=True)},
        **{
            f"{name}_se": result.setup.shaped(se)
            for name, se in zip(TERMS, spread(draws), strict=False)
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
