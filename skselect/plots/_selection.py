"""What a selection model changed, and how well the data pin down ρ."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np
from sklearn.base import clone

from .._inputs.frame import n_rows_of, take_rows
from .._inputs.targets import read_vector
from .._inputs.weights import read_groups, read_sample_weight
from .._numerics.arrays import Array, spread_rows
from .._runtime import muted, threads_by_rows
from .._typing import (
    GroupsLike,
    Learner,
    TableLike,
    TargetLike,
    WeightsLike,
)
from ..selection._classifier import HeckmanClassifier
from ..selection._regressor import HeckmanRegressor
from ..selection._switching import SwitchingRegressor
from ..tables import critical_value
from ._display import BLUE, GREY, MOST_ROWS, ORANGE, Display, fitted, label_rows

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_PROFILED_ROWS = 50_000


@dataclass(eq=False)
class CoefficientDisplay(Display):
    """Corrected against uncorrected coefficients, each times its feature's standard deviation.

    With more than 30 features, those that the correction moves most.
    """

    names: Array
    corrected: Array  # (2, n_features): estimates, then standard errors
    naive: Array
    df: float = np.inf  # of the intervals' t distribution

    @classmethod
    def from_estimator(
        cls,
        estimator: Learner,
        X: TableLike,
        y: TargetLike,
        *,
        sample_weight: WeightsLike = None,
        clusters: GroupsLike = None,
        ax: "Axes | None" = None,
    ) -> Self:
        """Compare a fitted Heckman model with a plain fit to the observed rows."""
        codes = None if clusters is None else read_groups(clusters, "clusters", X)
        model, X = fitted(estimator, X, HeckmanRegressor, HeckmanClassifier)
        model.result_.require_as_in_fit(sample_weight=sample_weight, clusters=clusters)
        frame = model.read_frame(X)
        observed = ~read_vector(y, "y", frame.n_rows).missing
        weight = read_sample_weight(sample_weight, frame.n_rows) * observed
        with muted():  # the fitted model has given the warnings
            naive = model.uncorrected(X, y, sample_weight, codes)
        rows = np.flatnonzero(weight)
        rows = rows[spread_rows(len(rows), 100_000)]
        columns = model.result_.equations.outcome.read(frame).columns()
        sd = np.sqrt([np.cov(column[rows], aweights=weight[rows], ddof=0) for column in columns])
        ours, plain = (np.array([fit.coef_, fit.coef_se_]) * sd for fit in (model, naive))
        shown = np.sort(np.argsort(-np.abs(ours[0] - plain[0]))[:MOST_ROWS])
        return cls(
            model.outcome_feature_names_[shown], ours[:, shown], plain[:, shown], model.result_.df
        ).plot(ax)

    def _height(self) -> float:
        return max(3.0, 1.2 + 0.35 * len(self.names))

    def _draw(self, ax: "Axes") -> None:
        rows = np.arange(len(self.names))
        for (estimate, se), shift, color, label in (
            (self.naive, -0.13, GREY, "observed rows only"),
            (self.corrected, 0.13, BLUE, "corrected"),
        ):
            ax.errorbar(
                estimate,
                rows + shift,
                xerr=critical_value(self.df) * np.nan_to_num(se),
                fmt="o",
                color=color,
                label=label,
            )
        ax.axvline(0, color="black", linewidth=0.6)
        label_rows(ax, self.names)
        ax.set_ylim(top=-0.9 - len(rows) / 20)  # room for the legend
        ax.set(
            xlabel="coefficient × standard deviation, 95% interval",
            title="Effect of the correction",
        )
        ax.legend(frameon=False, loc="upper center", ncols=2)


@dataclass(eq=False)
class RhoProfileDisplay(Display):
    """The highest log-likelihood at each ρ; for separate regimes, the untreated state's ρ."""

    rho: Array
    log_likelihood: Array
    estimate: float
    note: str

    @classmethod
    def from_estimator(
        cls,
        estimator: Learner,
        X: TableLike,
        y: TargetLike,
        *,
        sample_weight: WeightsLike = None,
        ax: "Axes | None" = None,
    ) -> Self:
        """Profile a fitted model's likelihood, on 50,000 of the rows if there are more."""
        model, X = fitted(estimator, X, HeckmanRegressor, HeckmanClassifier, SwitchingRegressor)
        model.result_.require_as_in_fit(sample_weight=sample_weight)
        weight, note = read_sample_weight(sample_weight, n_rows_of(X)), ""
        if len(weight) > _PROFILED_ROWS:
            rows = spread_rows(len(weight), _PROFILED_ROWS)
            X, y, weight = take_rows(X, rows), take_rows(y, rows), weight[rows]
            note = f" ({_PROFILED_ROWS:,} of the rows)"
        estimate, twin = float(np.ravel(model.rho_)[0]), clone(model)
        reach = max(2.3, np.arctanh(min(abs(estimate), 0.9999)) + 0.7)
        rho = np.tanh(np.linspace(-reach, reach, 61))
        with threads_by_rows():
            values = twin.prepare(X, y, weight).profile(rho)
        return cls(rho, values, estimate, note).plot(ax)

    def _draw(self, ax: "Axes") -> None:
        ax.plot(np.arctanh(self.rho), self.log_likelihood, color=BLUE)
        estimate = np.arctanh(np.clip(self.estimate, self.rho[0], self.rho[-1]))
        ax.axvline(estimate, color=ORANGE, linestyle="--", label=f"estimate: {self.estimate:.3f}")
        ticks = np.array([-0.999, -0.99, -0.9, -0.5, 0, 0.5, 0.9, 0.99, 0.999])
        ticks = ticks[np.abs(ticks) <= self.rho[-1]]
        ax.set_xticks(np.arctanh(ticks), [f"{tick:g}" for tick in ticks])
        # The ends plunge so far that they would flatten the part that matters.
        top, middle = self.log_likelihood.max(), np.quantile(self.log_likelihood, 0.3)
        ax.set_ylim(
            max(self.log_likelihood.min(), top - 1.5 * (top - middle)) - 0.01,
            top + 0.08 * (top - middle) + 0.01,
        )
        ax.set(xlabel="ρ", ylabel="log-likelihood", title=f"Profile over ρ{self.note}")
        ax.legend(frameon=False)
