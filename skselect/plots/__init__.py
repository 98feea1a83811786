"""Plots, in scikit-learn's Display convention. They need the "plots" extra.

Each ``from_estimator`` draws on ``ax``, or on a new figure, and returns the display, which keeps
the numbers it shows and has ``ax_``, ``figure_`` and ``plot(ax=None)``.
"""

from ._effects import BootstrapDisplay, DecompositionDisplay, EffectDisplay, SensitivityDisplay
from ._hidden_selection import HiddenSelectionDisplay
from ._matching import BalanceDisplay, BandwidthDisplay, OverlapDisplay
from ._selection import CoefficientDisplay, RhoProfileDisplay

__all__ = [
    "BalanceDisplay",
    "BandwidthDisplay",
    "BootstrapDisplay",
    "CoefficientDisplay",
    "DecompositionDisplay",
    "EffectDisplay",
    "HiddenSelectionDisplay",
    "OverlapDisplay",
    "RhoProfileDisplay",
    "SensitivityDisplay",
]
