"""Effects and biases, and how sure they are."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import logit
from sklearn.base import clone

from .._extras import require
from .._inputs.options import outcome_position
from .._numerics.arrays import Array
from .._numerics.normal import Z_95
from .._pipelines import final_step
from .._resampling.bootstrap import BootstrapResult, bootstrap
from .._typing import Learner, TableLike, TargetLike, WeightsLike
from ..matching._base import Matcher
from ..matching._bias_result import BiasDecomposition
from ..matching._decompose_bias import decompose_bias
from ..matching._propensity_matcher import PropensityMatcher
from ..matching._tuning_grid import effects_over_grid
from ..tables import critical_value, format_number
from ._display import (
    BLUE,
    GREEN,
    GREY,
    ORANGE,
    Display,
    fitted,
    label_log_odds,
    literal,
    plain_log_axis,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def _pick(values: ArrayLike, position: int) -> float:
    return float(np.ravel(values)[position])


def _outcome(matcher: Matcher, outcome: str | int, what: str) -> tuple[int, str]:
    """The outcome's position, and an axis label that says ``what`` of it is shown."""
    setup = matcher.result_.setup
    setup.require_outcome()
    position, names = outcome_position(setup.outcome_labels, outcome), setup.outcome_labels
    return position, what if names is None else f"{what}: {literal(names[position])}"


@dataclass(eq=False)
class SensitivityDisplay(Display):
    """The effect across bandwidths, a line for each trim with the share of rows that it keeps."""

    bandwidths: Array
    trims: Array
    effects: Array  # (n_trims, n_bandwidths)
    kept: Array
    fit: tuple[float, float, float]  # the matcher's own bandwidth, effect and 95% margin
    group: str
    label: str = "effect"

    @classmethod
    def from_estimator(
        cls,
        matcher: Learner,
        X: TableLike,
        y: TargetLike,
        *,
        bandwidths: ArrayLike | None = None,
        trims: ArrayLike | None = None,
        sample_weight: WeightsLike = None,
        outcome: str | int = 0,
        ax: "Axes | None" = None,
    ) -> Self:
        """Rematch on one fitted score; by default from 1/4 to 8 times ``matcher``'s bandwidth."""
        matcher, X = fitted(matcher, X, PropensityMatcher)
        matcher.result_.require_as_in_fit(sample_weight=sample_weight)
        outcome, label = _outcome(matcher, outcome, "effect")
        own = matcher.treated_bandwidth_ if matcher.estimand == "atc" else matcher.bandwidth_
        bandwidths = own * 2.0 ** np.arange(-2, 4) if bandwidths is None else np.sort(bandwidths)
        if trims is None:
            trims = np.unique([0, matcher.trim, 0.1]) if matcher.support == "density" else [0]
        problem = clone(matcher).set_params(bandwidth=list(bandwidths)).prepare(X, y, sample_weight)
        effects, kept = effects_over_grid(problem, bandwidths, np.asarray(trims))
        margin = critical_value(matcher.result_.weights.degrees_of_freedom) * matcher.effect_se_
        fit = own, _pick(matcher.effect_, outcome), _pick(margin, outcome)
        group = {"att": "treated", "atc": "comparisons", "ate": "rows"}[matcher.estimand]
        return cls(
            bandwidths, np.asarray(trims), effects[..., outcome], kept, fit, group, label
        ).plot(ax)

    def _draw(self, ax: "Axes") -> None:
        colors = require("matplotlib", "plots").colormaps["viridis"](
            np.linspace(0.1, 0.8, len(self.trims))
        )
        for trim, effects, kept, color in zip(
            self.trims, self.effects, self.kept, colors, strict=True
        ):
            label = f"trim {trim:g}: {kept:.0%} of {self.group} kept"
            ax.plot(self.bandwidths, effects, ".-", color=color, label=label)
        bandwidth, effect, margin = self.fit
        ax.errorbar(
            bandwidth,
            effect,
            margin,
            fmt="o",
            color=ORANGE,
            capsize=3,
            label="the fit, 95% interval",
        )
        plain_log_axis(ax)
        ax.set(xlabel="bandwidth", ylabel=self.label, title="Sensitivity to bandwidth and trim")
        ax.legend(frameon=False)


@dataclass(eq=False)
class EffectDisplay(Display):
    """The effect, or the selection bias, along the score, with a pointwise 95% band."""

    log_odds: Array
    values: Array
    standard_errors: Array
    average: float
    label: str
    df: float = np.inf  # of the band's t distribution

    @classmethod
    def from_estimator(
        cls,
        matcher: Learner,
        *,
        outcome: str | int = 0,
        label: str = "effect",
        ax: "Axes | None" = None,
    ) -> Self:
        """Plot ``predict_effect`` over the middle 98% of a fitted matcher's matched rows.

        Gaps in the support stay blank.
        """
        matcher, _ = fitted(matcher, None, Matcher)
        result, (outcome, label) = matcher.result_, _outcome(matcher, outcome, label)
        average, curve = _pick(matcher.effect_, outcome), result.effect_curve
        ends = curve.gaps.points.quantile([0.01, 0.99])
        grid = np.linspace(ends[0], ends[1], 60)
        blank = np.where(result.matched.overlap.support.in_any_stratum(grid), 0.0, np.nan)
        se = result.effect_curve_se(grid, outcome) + blank
        log_odds = logit(grid) if result.setup.options.on_probability else grid
        return cls(
            log_odds,
            curve(grid)[outcome] + blank,
            se,
            average,
            label,
            result.weights.degrees_of_freedom,
        ).plot(ax)

    @classmethod
    def from_result(
        cls, result: BiasDecomposition, *, outcome: str | int = 0, ax: "Axes | None" = None
    ) -> Self:
        """Plot the selection bias that :func:`~skselect.decompose_bias` found."""
        return cls.from_estimator(result.matcher, outcome=outcome, label="selection bias", ax=ax)

    def _draw(self, ax: "Axes") -> None:
        margin = critical_value(self.df) * self.standard_errors
        low, high = self.values - margin, self.values + margin
        ax.axhline(0, color="black", linewidth=0.6)
        ax.fill_between(
            self.log_odds, low, high, color=BLUE, alpha=0.2, linewidth=0, label="95% band"
        )
        ax.plot(self.log_odds, self.values, color=BLUE)
        ax.axhline(
            self.average,
            color=ORANGE,
            linestyle="--",
            label=f"average: {format_number(self.average)}",
        )
        ax.set(
            ylabel=self.label, title=f"{self.label.partition(':')[0].capitalize()} along the score"
        )
        ax.legend(frameon=False)
        label_log_odds(ax)


@dataclass(eq=False)
class DecompositionDisplay(Display):
    """A waterfall from B1, B2 and B3 to B, with 95% intervals."""

    terms: Array
    standard_errors: Array
    label: str = "bias"

    @classmethod
    def from_result(
        cls, result: BiasDecomposition, *, outcome: str | int = 0, ax: "Axes | None" = None
    ) -> Self:
        """Plot the result of :func:`~skselect.decompose_bias`."""
        outcome, label = _outcome(final_step(result.matcher), outcome, "bias")
        names = ("nonoverlap", "weighting", "selection", "conventional")
        values = [
            [_pick(getattr(result, n + suffix), outcome) for n in names] for suffix in ("", "_se")
        ]
        return cls(np.array(values[0]), np.array(values[1]), label).plot(ax)

    @classmethod
    def from_estimator(
        cls,
        matcher: Learner,
        X: TableLike,
        y: TargetLike,
        *,
        outcome: str | int = 0,
        ax: "Axes | None" = None,
        **options: Any,
    ) -> Self:
        """Run :func:`~skselect.decompose_bias` with ``options``, and plot it."""
        return cls.from_result(decompose_bias(matcher, X, y, **options), outcome=outcome, ax=ax)

    def _draw(self, ax: "Axes") -> None:
        ends = np.append(np.cumsum(self.terms[:3]), self.terms[3])
        ax.use_sticky_edges = False
        ax.bar(range(4), self.terms, 0.6, ends - self.terms, color=[BLUE, GREEN, ORANGE, GREY])
        ax.hlines(ends[:3], np.arange(3) + 0.3, np.arange(3) + 0.7, color=GREY, linewidth=0.8)
        ax.errorbar(
            range(4),
            ends,
            Z_95 * np.nan_to_num(self.standard_errors),
            fmt="none",
            color="black",
            linewidth=1,
        )
        ax.axhline(0, color="black", linewidth=0.6)
        names = ("B1: non-overlap", "B2: weighting", "B3: selection", "B: total")
        ax.set_xticks(
            range(4), [f"{n}\n{format_number(v)}" for n, v in zip(names, self.terms, strict=True)]
        )
        ax.set(ylabel=self.label, title="Sources of measured selection bias")


@dataclass(eq=False)
class BootstrapDisplay(Display):
    """The bootstrap distribution with the estimate and its 95% percentile interval."""

    draws: Array
    estimate: float
    interval: tuple[float, float]
    label: str = "statistic"

    @classmethod
    def from_result(
        cls, result: BootstrapResult, *, entry: str | int = 0, ax: "Axes | None" = None
    ) -> Self:
        """Plot one ``entry`` of the result of :func:`~skselect.bootstrap`."""
        names = result.names or tuple(map(str, range(np.size(result.estimate))))
        entry = outcome_position(names, entry, "entry")
        label = literal(names[entry]) if result.names else "statistic"
        estimate, low, high = (
            _pick(v, entry) for v in (result.estimate, *result.confidence_interval())
        )
        draws = result.distribution.reshape(len(result.distribution), -1)[:, entry]
        return cls(draws[np.isfinite(draws)], estimate, (low, high), label).plot(ax)

    @classmethod
    def from_estimator(
        cls,
        estimator: Learner,
        X: TableLike,
        y: TargetLike,
        *,
        entry: str | int = 0,
        ax: "Axes | None" = None,
        **options: Any,
    ) -> Self:
        """Run :func:`~skselect.bootstrap` with ``options``, and plot it."""
        return cls.from_result(bootstrap(estimator, X, y, **options), entry=entry, ax=ax)

    def _draw(self, ax: "Axes") -> None:
        label = "95%: " + " to ".join(map(format_number, self.interval))
        ax.axvspan(*self.interval, color=BLUE, alpha=0.12, linewidth=0, label=label)
        ax.hist(self.draws, int(np.clip(len(self.draws) ** 0.5, 5, 50)), color=BLUE)
        ax.axvline(self.estimate, color=ORANGE, label=f"estimate: {format_number(self.estimate)}")
        ax.margins(y=0.25)
        ax.set(xlabel=self.label, ylabel="resamples", title="Bootstrap distribution")
        ax.legend(frameon=False, loc="upper left")
