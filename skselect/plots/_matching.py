"""Checks on a match: overlap, balance and the bandwidth."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from scipy.special import expit

from .._inputs.options import check_choice
from .._numerics.arrays import Array
from .._typing import Learner, TableLike, WeightsLike
from ..matching._base import Matcher
from ..matching._propensity_matcher import PropensityMatcher
from ..smoothing._regressor import LocalLinearRegressor
from ._display import (
    BLUE,
    GREEN,
    GREY,
    MOST_ROWS,
    ORANGE,
    Display,
    fitted,
    label_log_odds,
    label_rows,
    plain_log_axis,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(eq=False)
class OverlapDisplay(Display):
    """Each group's scores as shares of that group, with the common support shaded."""

    edges: Array  # scores
    shares: Array  # (2, n_bins): treated, then comparison
    sizes: Array
    grid: Array
    is_supported: Array
    on_probability: bool = False

    @classmethod
    def from_estimator(
        cls, matcher: Learner, *, bins: int = 40, scale: str = "log-odds", ax: "Axes | None" = None
    ) -> Self:
        """Plot a fitted matcher's training scores.

        ``scale="probability"`` gives the paper's Figure 1.
        """
        check_choice("scale", scale, ("log-odds", "probability"))
        matcher, _ = fitted(matcher, None, Matcher)
        result = matcher.result_
        score, treated, weight = result.report.log_odds, result.treated, result.weights.values
        # A long tail far from the support would squeeze it out of sight.
        first, last = np.quantile(score[matcher.support_ & treated], [0, 1])
        margin, finite = max(last - first, 1e-6), score[np.isfinite(score)]
        span = max(finite.min(), first - margin) - 1e-6, min(finite.max(), last + margin) + 1e-6
        if scale == "probability":
            score = expit(score)
            span = 0.0, np.ceil(10 * score.max()) / 10

        def counts(rows: Array, n_bins: int) -> Array:
            return np.histogram(score[rows], n_bins, span, weights=weight[rows])[0]

        sizes = np.array([result.weights.counts @ rows for rows in (treated, ~treated)])
        shares = np.array([counts(rows, bins) / (weight @ rows) for rows in (treated, ~treated)])
        inside, outside = counts(matcher.support_, 600), counts(~matcher.support_, 600)
        grid, seen = np.linspace(*span, 600), inside + outside > 0
        is_supported = np.interp(grid, grid[seen], 1.0 * (inside[seen] > 0)) == 1
        return cls(
            np.linspace(*span, bins + 1), shares, sizes, grid, is_supported, scale == "probability"
        ).plot(ax)

    def _draw(self, ax: "Axes") -> None:
        groups = zip(
            ("treated", "comparison"), (1, -1), (ORANGE, BLUE), self.shares, self.sizes, strict=True
        )
        for name, side, color, shares, size in groups:
            hidden = 1 - shares.sum()
            note = f"; {hidden:.0%} off the plot" if hidden > 0.005 else ""
            label = f"{name} ({size:,.0f}{note})"
            ax.stairs(100 * side * shares, self.edges, fill=True, color=color, label=label)
        shading: dict[str, Any] = {
            "color": GREEN,
            "alpha": 0.15,
            "linewidth": 0,
            "zorder": 0,
            "label": "common support",
        }
        ax.fill_between(
            self.grid, 0, 1, self.is_supported, transform=ax.get_xaxis_transform(), **shading
        )
        ax.yaxis.set_major_formatter(lambda value, _: f"{abs(value):g}%")
        ax.set(ylabel="share of the group", title="Overlap of the scores")
        ax.legend(frameon=False)
        if self.on_probability:
            ax.set_xlabel("propensity score")
        else:
            label_log_odds(ax)


@dataclass(eq=False)
class BalanceDisplay(Display):
    """Absolute standardised differences before and after matching; the 30 largest."""

    names: Array
    before: Array
    after: Array

    @classmethod
    def from_estimator(
        cls,
        matcher: Learner,
        X: TableLike,
        *,
        sample_weight: WeightsLike = None,
        ax: "Axes | None" = None,
    ) -> Self:
        """Plot ``matcher.balance(X)``."""
        matcher, X = fitted(matcher, X, Matcher)
        table = matcher.balance(X, sample_weight)
        before, after = np.abs(table["smd_before"]), np.abs(table["smd_after"])
        order = np.argsort(-np.maximum(before, after))[:MOST_ROWS]
        return cls(np.array(table.index)[order, 0], before[order], after[order]).plot(ax)

    def _height(self) -> float:
        return max(3.0, 1.2 + 0.26 * len(self.names))

    def _draw(self, ax: "Axes") -> None:
        rows = np.arange(len(self.names))
        ax.axvspan(0, 0.1, color=GREEN, alpha=0.15, linewidth=0, label="within 0.1")
        ax.hlines(rows, self.before, self.after, color="lightgrey")
        ax.plot(self.before, rows, "o", color=GREY, markerfacecolor="white", label="before")
        ax.plot(self.after, rows, "o", color=BLUE, label="after matching")
        label_rows(ax, self.names)
        ax.set(xlabel="absolute standardised difference", title="Covariate balance")
        ax.legend(frameon=False, loc="lower right")


@dataclass(eq=False)
class BandwidthDisplay(Display):
    """The leave-one-out error at each candidate bandwidth."""

    bandwidths: Array
    errors: Array
    used: float

    @classmethod
    def from_estimator(cls, estimator: Learner, *, ax: "Axes | None" = None) -> Self:
        """Plot a fitted matcher's or smoother's ``cv_results_``."""
        estimator, _ = fitted(estimator, None, PropensityMatcher, LocalLinearRegressor)
        results = estimator.cv_results_
        if results is None:
            raise ValueError("There is no curve to plot: fit with bandwidth='cv' or a list.")
        return cls(results["bandwidth"], results["mean_squared_error"], estimator.bandwidth_).plot(
            ax
        )

    def _draw(self, ax: "Axes") -> None:
        best = self.errors.argmin()
        excess = 100 * (self.errors - self.errors[best]) / (self.errors[best] or 1.0)
        ax.plot(self.bandwidths, excess, ".-", color=BLUE)
        ax.plot(
            self.bandwidths[best],
            0,
            "o",
            color=BLUE,
            label=f"least error: {self.bandwidths[best]:.3g}",
        )
        ax.axvline(self.used, color=ORANGE, linestyle="--", label=f"used: {self.used:.3g}")
        plain_log_axis(ax)
        ax.set(
            xlabel="bandwidth",
            ylabel="leave-one-out error above the least, %",
            title="Bandwidth search",
        )
        ax.legend(frameon=False)
