"""One call for the sensitivity of either family of estimators."""

import numbers
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone

from .._base import Estimator
from .._inputs.frame import with_columns_from
from .._inputs.options import MOST_RHO, check_choice, outcome_position, read_grid
from .._inputs.specs import resolve_features
from .._inputs.weights import read_groups
from .._numerics.arrays import Array
from .._pipelines import reach_final_step
from .._typing import (
    ColumnSpec,
    GroupsLike,
    Learner,
    SeedOrGenerator,
    TableLike,
    TargetLike,
    WeightsLike,
)
from ..matching._base import Matcher
from ..selection._base import SelectionModel
from ..selection._regressor import HeckmanRegressor
from ..selection._wrappers.base import SelectionWrapper
from .confounder import ConfounderSensitivity
from .matcher import Unexplained, omitted_variable, pair_differences
from .omitted_variable import MOST_SHARE
from .parametric import parametric_curves
from .rho_curve import POPULATION, UNSELECTED, RhoSensitivity
from .rosenbaum import RosenbaumBounds
from .wrappers import wrapper_curves

_RHO = (np.arange(-10, 11) / 10).clip(-0.95, 0.95)
_STRENGTHS = (0.0, 0.01, 0.02, 0.05, 0.1, 0.2)
_GAMMA = (1.0, 1.25, 1.5, 2.0, 3.0, 4.0)
_NOISY_SCORE = "The score is noisy or extreme, so the bounds use its plain weights and are wide."


@dataclass(frozen=True)
class Data:
    """The arguments of ``fit``, with X as it arrives at the last step."""

    X: TableLike
    y: TargetLike
    sample_weight: WeightsLike
    clusters: Array | None

    def prepare(self, model: Estimator[Any], X: TableLike | None = None, **options: object) -> Any:
        twin = clone(model).set_params(**options)
        return twin.prepare(self.X if X is None else X, self.y, self.sample_weight, self.clusters)


def sensitivity(
    fitted: Learner,
    X: TableLike,
    y: TargetLike,
    *,
    sample_weight: WeightsLike = None,
    clusters: GroupsLike = None,
    null: float | None = None,
    term: str | None = None,
    rho: ArrayLike | None = None,
    benchmarks: Iterable[ColumnSpec] | Mapping[str, ColumnSpec] | None = None,
    strengths: ArrayLike | None = None,
    gamma: ArrayLike | None = None,
    interval: str | None = None,
    outcome: str | int | None = None,
    random_state: SeedOrGenerator = None,
) -> RhoSensitivity | ConfounderSensitivity:
    """How much hidden selection would it take to overturn a result?

    A selection model is refitted with ρ held at each of several values. A matcher's effect is
    bounded under confounders of several strengths.

    Parameters
    ----------
    fitted : selection model, wrapper or matcher
        It may end a Pipeline or a search.
    X, y, sample_weight, clusters
        As in its ``fit``.
    null : float, optional
        The conclusion is that an estimate lies on one side of this. The default is 0 or, for a
        mean, the selected rows' mean.
    term : str, optional
        Selection models: a feature's name, "intercept", "population mean" or, by default,
        "unselected mean". For a Roy model the default is the treatment.
    rho : array-like, optional
        Selection models: the values to hold. The default is 21 from -0.95 to 0.95.
    benchmarks : list or dict of column specs, optional
        Matchers: observed covariates, or groups of them, whose strength to compare with.
    strengths : array-like, optional
        Matchers: the shares to tabulate.
    gamma : array-like, optional
        1:1 pairs: the values of Rosenbaum's Γ to tabulate.
    interval : {"two-sided", "one-sided"}, optional
        Matchers: Imbens and Manski's 95% interval, by default; or each end at 95%, as DoubleML has.
    outcome : str or int, optional
        Matchers: which of several outcomes. The default is the first.
    random_state : int or Generator, optional
        1:1 pairs: how rows with the same score draw their partners. None is the same every time.

    Returns
    -------
    RhoSensitivity or ConfounderSensitivity
        Each has ``summary()`` and ``conclusion``.

    References
    ----------
    Chernozhukov, V., Cinelli, C., Newey, W., Sharma, A. and Syrgkanis, V. (2022). Long story
    short: omitted variable bias in causal machine learning. NBER Working Paper 30302.

    Rosenbaum, P. R. (2002). Observational Studies, 2nd edition, chapter 4. Springer.
    """
    codes = None if clusters is None else read_groups(clusters, "clusters", X)
    model, X = reach_final_step(fitted, X)
    if not isinstance(model, Matcher | SelectionModel | SelectionWrapper):
        raise ValueError(
            f"sensitivity needs a selection model or a matcher; got {type(model).__name__}."
        )
    model.read_frame(X)
    model.result_.require_as_in_fit(sample_weight=sample_weight, clusters=clusters)
    if null is not None and not (isinstance(null, numbers.Real) and np.isfinite(null)):
        raise ValueError(f"null must be a finite number; got {null!r}.")
    data = Data(X, y, sample_weight, codes)
    of_matchers: dict[str, object] = {
        "benchmarks": benchmarks,
        "strengths": strengths,
        "gamma": gamma,
        "interval": interval,
        "outcome": outcome,
        "random_state": random_state,
    }
    of_selection: dict[str, object] = {"term": term, "rho": rho}
    own, other = (
        (of_matchers, of_selection) if isinstance(model, Matcher) else (of_selection, of_matchers)
    )
    for name, value in other.items():
        if value is not None:
            raise ValueError(f"{name} does not apply to {type(model).__name__}.")
    given: dict[str, Any] = {name: value for name, value in own.items() if value is not None}
    with model.blas_limit():
        if isinstance(model, Matcher):
            return _of_matcher(model, data, null or 0.0, **given)
        return _of_selection(model, data, null, **given)


def _of_selection(
    model: SelectionModel | SelectionWrapper[Any],
    data: Data,
    null: float | None,
    term: str | None = None,
    rho: ArrayLike = _RHO,
) -> RhoSensitivity:
    grid, options = read_grid("rho", rho, -MOST_RHO, MOST_RHO), {"rho": 0.0}
    if isinstance(model, SelectionWrapper):
        curves = wrapper_curves(data.prepare(model, **options), grid)
    else:
        if not model.result_.is_corrected:
            raise ValueError("Every outcome is observed, so there is no selection to vary.")
        is_normal = isinstance(model, HeckmanRegressor) and model.df_ == np.inf
        problem = data.prepare(model, **options, **({"errors": "normal"} if is_normal else {}))
        curves = parametric_curves(problem, grid)
    if term is None:
        term = UNSELECTED if UNSELECTED in curves.terms else curves.terms[0]
    curves.position(term)
    if null is None:
        null = curves.selected_mean if term in (POPULATION, UNSELECTED) else 0.0
    return RhoSensitivity(grid, curves, float(np.ravel(model.rho_)[0]), term, float(null))


def _of_matcher(
    model: Matcher,
    data: Data,
    null: float,
    benchmarks: Iterable[ColumnSpec] | Mapping[str, ColumnSpec] = (),
    strengths: ArrayLike = _STRENGTHS,
    gamma: ArrayLike | None = None,
    interval: str = "two-sided",
    outcome: str | int = 0,
    random_state: SeedOrGenerator = 0,
) -> ConfounderSensitivity:
    check_choice("interval", interval, ("two-sided", "one-sided"))
    shares = read_grid("strengths", strengths, 0, MOST_SHARE)
    left_out = _benchmark_columns(model, data, benchmarks)
    problem = data.prepare(model)
    problem.setup.require_outcome()
    names = problem.setup.outcome_labels
    position, result = outcome_position(names, outcome), problem.estimate()
    differences = pair_differences(result, problem.y[position], np.random.default_rng(random_state))
    if differences is None and gamma is not None:
        raise ValueError("gamma needs 1:1 pairs without replacement, weights or clusters.")
    grid = read_grid("gamma", _GAMMA if gamma is None else gamma, 1, 1e6)

    # σ² is all that X leaves, which only a flexible model finds.
    flexible = "auto" if isinstance(model.outcome_model, str | None) else model.outcome_model

    def unexplained(X: TableLike) -> Unexplained:
        is_same = X is data.X and flexible == model.outcome_model
        own = problem if is_same else data.prepare(model, X, outcome_model=flexible)
        return Unexplained.measure(own, result, position)

    left = unexplained(data.X)
    return ConfounderSensitivity(
        model=omitted_variable(problem, result, left, position, interval == "one-sided"),
        null=float(null),
        sigma2=left.sigma2,
        nu2=left.nu2,
        strengths=shares,
        benchmarks={
            name: left.gain_over(unexplained(_without(model, data.X, columns)))
            for name, columns in left_out.items()
        },
        rosenbaum=None if differences is None else RosenbaumBounds(differences, grid, null),
        outcome_name=None if names is None else names[position],
        notes=(_NOISY_SCORE,) * left.is_noisy,
    )


def _without(model: Matcher, X: TableLike, columns: list[int]) -> TableLike:
    """X with some columns made useless, so that any learner's pipeline still finds them.

    They get one value. A formula's splines need a spread, so for those they are shuffled.
    """
    frame = model.read_frame(X)
    if set(columns) & set(frame.sources(range(frame.n_columns, len(frame.names)))):
        return with_columns_from(X, columns, np.random.default_rng(0).permutation(frame.n_rows))
    complete = np.argmin(sum(frame.column(j).missing for j in columns))
    return with_columns_from(X, columns, np.full(frame.n_rows, complete))


def _benchmark_columns(
    model: Matcher, data: Data, benchmarks: Iterable[ColumnSpec] | Mapping[str, ColumnSpec]
) -> dict[str, list[int]]:
    """Each benchmark's columns, by the name that it is shown under."""
    frame, setup, found = model.read_frame(data.X), model.result_.setup, {}
    specs = [benchmarks] if isinstance(benchmarks, str | int) else benchmarks
    named = specs.items() if isinstance(specs, Mapping) else [(None, spec) for spec in specs]
    fitted_to = model.result_.score.column_names
    used = frame.sources(j for j, name in enumerate(frame.names) if name in fitted_to)
    for name, spec in named:
        columns = resolve_features(spec, frame, "benchmarks", setup.treatment.column)
        names = [frame.names[j] for j in columns]
        if model.propensity == "precomputed" or not names or not set(columns) <= set(used):
            raise ValueError(
                f"benchmarks must be columns that the score is fitted to; got {spec!r}."
            )
        found[" + ".join(names) if name is None else str(name)] = columns
    return found
