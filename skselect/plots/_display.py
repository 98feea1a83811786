"""What the displays share."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from scipy.special import logit
from sklearn.utils.validation import check_is_fitted

from .._extras import require
from .._numerics.arrays import Array
from .._pipelines import reach_final_step
from .._typing import Learner, TableLike

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Okabe and Ito's colours, which stay distinct to colour-blind readers.
BLUE, ORANGE, GREEN, GREY = "#0072B2", "#D55E00", "#009E73", "#777777"
MOST_ROWS = 30
# Probabilities that may label a log-odds axis, the most wanted first.
_TICKS = (0.5, 0.1, 0.9, 0.01, 0.99, 1e-3, 0.999, 1e-4, 1e-6, 1e-8)
_TICKS_IF_ROOM = (0.3, 0.7, 0.03, 0.2, 0.8, 0.4, 0.6, 0.05)


class Display(ABC):
    """Holds the numbers of one picture."""

    @abstractmethod
    def _draw(self, ax: "Axes") -> None:
        """Draw the numbers."""

    def _height(self) -> float:
        return 4.2

    def plot(self, ax: "Axes | None" = None) -> Self:
        """Draw on ``ax``, or on a new figure."""
        if ax is None:
            pyplot = require("matplotlib.pyplot", "plots")
            _, ax = pyplot.subplots(figsize=(7, self._height()), layout="constrained")
        ax.spines[["top", "right"]].set_visible(False)
        self._draw(ax)
        self.ax_, self.figure_ = ax, ax.figure
        return self


def fitted(estimator: Learner, X: TableLike | None, *kinds: type) -> tuple[Any, Any]:
    """The last step of a fitted estimator, Pipeline or search, and X as it arrives there."""
    final, X = reach_final_step(estimator, X)
    if not isinstance(final, kinds):
        expected = " or ".join(kind.__name__ for kind in kinds)
        raise ValueError(f"This plot needs a fitted {expected}; got {type(final).__name__}.")
    check_is_fitted(final)
    return final, X


def literal(name: object) -> str:
    """A user's name as matplotlib must get it to show it as text, not as mathematics."""
    text = str(name)
    return (text if len(text) <= 40 else text[:39] + "…").replace("$", r"\$")


def label_rows(ax: "Axes", names: Array) -> None:
    ax.set_yticks(np.arange(len(names)), [literal(name) for name in names])
    ax.set_ylim(len(names) - 0.5, -0.5)


def label_log_odds(ax: "Axes") -> None:
    """Label a log-odds axis with probabilities."""
    low, high = ax.get_xlim()
    ticks: list[float] = []
    for p in _TICKS + _TICKS_IF_ROOM:
        if low <= logit(p) <= high and all(
            abs(logit(p) - logit(t)) > (high - low) / 11 for t in ticks
        ):
            ticks.append(p)
    if len(ticks) < 2:
        ax.set_xlabel("log-odds of treatment")
        return
    ax.set_xticks(logit(ticks), [f"{p:g}" for p in ticks])
    ax.set_xlabel("propensity score (log-odds scale)")


def plain_log_axis(ax: "Axes") -> None:
    """A logarithmic x axis, labelled with plain numbers."""
    ticker = require("matplotlib.ticker", "plots")
    ax.set_xscale("log")
    ax.xaxis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5)))
    ax.xaxis.set_major_formatter("{x:g}")
    ax.xaxis.set_minor_formatter(ticker.NullFormatter())
