"""A selection model's estimates across fixed values of ρ."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy.interpolate import CubicSpline

from .._diagnostics import quoted
from .._numerics.arrays import Array
from .._pickling import VersionedPickle
from ..tables import ShownAsSummary, Table, critical_value, format_number, inference_columns

POPULATION, UNSELECTED = "population mean", "unselected mean"


@dataclass(frozen=True)
class Curves:
    """Some terms' estimates and standard errors, each (n_terms, n_rho)."""

    terms: tuple[str, ...]
    estimates: Array
    standard_errors: Array
    df: float
    selected_mean: float
    notes: tuple[str, ...] = ()

    def position(self, term: str) -> int:
        if term not in self.terms:
            raise ValueError(f"term must be one of {quoted(self.terms)}; got {term!r}.")
        return self.terms.index(term)


@dataclass(frozen=True, repr=False, eq=False)
class RhoSensitivity(ShownAsSummary, VersionedPickle):
    """What :func:`sensitivity` found for a selection model.

    Attributes
    ----------
    rho : ndarray
        The values at which ρ was held.
    fitted_rho : float
    term, null : str, float
        The conclusion is that ``term`` lies above, or below, ``null``.
    """

    rho: Array
    curves: Curves
    fitted_rho: float
    term: str
    null: float

    def curve(self, term: str | None = None) -> Array:
        """A term's estimates and the ends of its 95% intervals, of shape (3, len(rho))."""
        i = self.curves.position(self.term if term is None else term)
        margin = critical_value(self.curves.df) * self.curves.standard_errors[i]
        return self.curves.estimates[i] + np.outer([0, -1, 1], margin)

    @property
    def rho_to_overturn(self) -> float:
        """The ρ nearest to the fitted one at which the estimate is ``null``; NaN if none is."""
        return self._crossing(self.curves.estimates[self.curves.position(self.term)])

    @property
    def rho_to_insignificance(self) -> float:
        """The same for the nearest ρ at which the 95% interval holds ``null``."""
        _, lower, upper = self.curve()
        if self._at_fit(lower) > self.null:
            return self._crossing(lower)
        return self._crossing(upper) if self._at_fit(upper) < self.null else self._start

    @property
    def conclusion(self) -> str:
        """One sentence on where the conclusion turns."""
        value = self._at_fit(self.curves.estimates[self.curves.position(self.term)])
        name = f"the {self.term}" if self.term in (POPULATION, UNSELECTED) else repr(self.term)
        side, null = "above" if value > self.null else "below", format_number(self.null)
        turn, doubt = self.rho_to_overturn, self.rho_to_insignificance
        ending = f"it would cross at rho = {turn:.2f}"
        if np.isnan(turn):
            ending = f"it stays {side} for every rho from {self.rho[0]:g} to {self.rho[-1]:g}"
        if doubt == self._start:
            ending = f"that is not significant even there, and {ending}"
        elif not np.isnan(doubt):
            ending += f", and significance is lost at rho = {doubt:.2f}"
        start = f"At rho = {self._start:.2f}, {name} is {format_number(value)}"
        return f"{start}, {side} {null}; {ending}."

    def summary(self, terms: str | Iterable[str] | None = None) -> Table:
        """Estimates and intervals at each ρ: of ``terms``, or of all with the chosen one first."""
        curves = self.curves
        if terms is None:
            terms = dict.fromkeys([self.term, *curves.terms])
        shown = [curves.position(term) for term in ([terms] if isinstance(terms, str) else terms)]
        columns = inference_columns(
            curves.estimates[shown].ravel(), curves.standard_errors[shown].ravel(), curves.df
        )
        del columns["z"], columns["p_value"]
        return Table(
            "Sensitivity to selection on unobservables",
            ("term", "rho"),
            [(curves.terms[i], rho) for i in shown for rho in self.rho.tolist()],
            columns,
            {
                "fitted rho": self.fitted_rho,
                "mean of the selected": curves.selected_mean,
                "conclusion": self.conclusion,
            },
            curves.notes,
        )

    @property
    def _start(self) -> float:
        return float(np.clip(self.fitted_rho, self.rho[0], self.rho[-1]))

    def _spline(self, values: Array) -> CubicSpline | None:
        known = np.isfinite(values)
        return (
            CubicSpline(self.rho[known], values[known], extrapolate=False)
            if known.sum() > 1
            else None
        )

    def _at_fit(self, values: Array) -> float:
        spline = self._spline(values)
        return float(values[0] if spline is None else spline(self._start))

    def _crossing(self, values: Array) -> float:
        spline = self._spline(values)
        roots = [] if spline is None else spline.solve(self.null).tolist()
        return min(roots, key=lambda root: abs(root - self._start), default=np.nan)
