"""How an estimate moves as hidden selection grows."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from .._numerics.arrays import Array
from .._sensitivity.confounder import ConfounderSensitivity
from .._sensitivity.function import sensitivity
from .._sensitivity.rho_curve import RhoSensitivity
from .._typing import Learner, TableLike, TargetLike
from ._display import BLUE, GREY, ORANGE, Display, literal

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(eq=False)
class HiddenSelectionDisplay(Display):
    """An estimate across ρ, or a matcher's bounds across a confounder's strength."""

    x: Array
    bounds: Array  # (2, n); the same twice for a selection model
    interval: Array  # (2, n)
    null: float
    marks: dict[str, float]  # values of x, by label
    labels: tuple[str, str]  # of the axes

    @classmethod
    def from_estimator(
        cls,
        estimator: Learner,
        X: TableLike,
        y: TargetLike,
        *,
        ax: "Axes | None" = None,
        **options: Any,
    ) -> Self:
        """``options`` go to :func:`~skselect.sensitivity`."""
        return cls.from_result(sensitivity(estimator, X, y, **options), ax=ax)

    @classmethod
    def from_result(
        cls, result: RhoSensitivity | ConfounderSensitivity, *, ax: "Axes | None" = None
    ) -> Self:
        """A benchmark stands at the equal shares that would bias the effect as much."""
        if isinstance(result, RhoSensitivity):
            curve = result.curve()
            marks = {"fitted": result.fitted_rho, "turns": result.rho_to_overturn}
            labels = "ρ, held fixed", result.term
            return cls(result.rho, curve[[0, 0]], curve[1:], result.null, marks, labels).plot(ax)
        marks = {"turns": 100 * result.robustness_value}
        for name, own in result.benchmarks.items():
            marks[f"like {name}"] = 100 * result.model.robustness_value(result.bounds(*own)[0])
        shares = np.linspace(0, np.clip(0.013 * max(marks.values()), 0.01, 0.95), 41)
        bounds = np.transpose([result.bounds(share, share) for share in shares])
        interval = np.transpose([result.confidence_interval(share, share) for share in shares])
        effect = "effect" if result.outcome_name is None else f"effect on {result.outcome_name}"
        labels = "a hidden confounder's share of outcome and treatment, %", effect
        return cls(100 * shares, bounds, interval, result.null, marks, labels).plot(ax)

    def _draw(self, ax: "Axes") -> None:
        ax.fill_between(
            self.x, *self.interval, color=BLUE, alpha=0.15, linewidth=0, label="95% interval"
        )
        ax.plot(self.x, self.bounds.T, color=BLUE)
        ax.axhline(self.null, color="black", linewidth=0.6)
        for label, place in self.marks.items():
            if np.isfinite(place):
                color = ORANGE if label == "turns" else GREY
                ax.axvline(place, color=color, linestyle="--", linewidth=1)
                ax.annotate(
                    literal(f"{label}: {place:.2f}"),
                    (place, 0.99),
                    (-3, 0),
                    xycoords=("data", "axes fraction"),
                    textcoords="offset points",
                    rotation=90,
                    ha="right",
                    va="top",
                    color=color,
                )
        ax.set(
            xlabel=self.labels[0],
            ylabel=literal(self.labels[1]),
            title="Sensitivity to hidden selection",
        )
        ax.legend(frameon=False, loc="lower left")
