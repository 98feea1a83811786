"""Maximum likelihood for the selection models."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from .._numerics.arrays import Array
from .._numerics.newton import Maximum, anchored, invert, maximize
from .._numerics.variance import Sandwich
from ._estimates import ErrorModel, LocalMaximum, SelectionEstimates
from ._families.base import BOUNDARY
from ._likelihood import Likelihood, LikelihoodModel
from ._rho_search import other_starts, walk_profile
from ._two_step_check import TwoStepCheck

_SEARCH_ROWS_PER_PARAMETER = 30
# Half the 95% point of chi2(1). The likelihood often creeps upward toward ρ = ±1 in small
# samples; that end wins only if it beats every true maximum by this much.
_BOUNDARY_MARGIN = 1.92
_NEAR_BOUNDARY = BOUNDARY - 1.5  # |ρ| = 0.99997, where steps stall before reaching the bound
_SAME_MAXIMUM = 0.01  # climbs that end this close in atanh(ρ) found one maximum
_WALK_TOLERANCE = 4e-3  # for the last step along a profile, which leaves about its square


@dataclass(frozen=True)
class MaximumLikelihood:
    """Finds the likelihood's maxima, and reports one of them."""

    model: LikelihoodModel
    tol: float
    max_iter: int

    @cached_property
    def _likelihood(self) -> Likelihood:
        return self.model.likelihood()

    @cached_property
    def _sample(self) -> Likelihood | None:
        """On a seventh or so of the rows, if they are many."""
        share = self._search_share
        return self._likelihood.thinned(max(share, 1 / 7)) if share < 0.2 else None

    @cached_property
    def _bound(self) -> Array:
        bound = np.full(len(self.model.start), np.inf)
        for name, size in self.model.family.bounds.items():
            bound[self.model.positions(name)] = size
        return bound

    @property
    def _threshold(self) -> float:
        return self.tol**2 * self.model.design.selection.weight.sum()

    @property
    def _search_share(self) -> float:
        size = max(self.model.family.search_rows, _SEARCH_ROWS_PER_PARAMETER * len(self._bound))
        return min(1.0, size / self.model.design.selection.design.n_rows)

    def fit(
        self, rho_search: bool | str, two_step: TwoStepCheck | None, sandwich: Sandwich | None
    ) -> SelectionEstimates:
        """The highest maximum that ``rho_search`` allows."""
        independent = self.model.probit.maximum.value + sum(
            own.independent_log_likelihood for own in self.model.starts
        )
        first, *others = self._climb_all(bool(rho_search))
        # A climb that broke off below the fit with ρ = 0 is no rival, however near the two-step.
        # With Student's t that fit's value is NaN, and every climb stays.
        found = [first, *(own for own in others if own.converged or not own.value < independent)]
        best = self._choose(found, None if rho_search == "highest" else two_step)
        estimates = self.estimates(best, sandwich)
        test = None
        if two_step is not None:
            test = two_step.hausman_test(self._as_two_step(best.params, estimates.errors))
        return replace(
            estimates,
            independent_log_likelihood=float(independent),
            maxima=self._distinct_maxima(best, found),
            two_step_test=test,
        )

    def along(self, rho: Array, sandwich: Sandwich | None) -> list[SelectionEstimates]:
        """The estimates at each of some increasing values, for a model that holds ρ."""
        start, grid = self.model.start, np.arctanh(rho)
        split = grid.searchsorted(start[self.model.rho_positions[0]])
        above = self._walk(start, grid[split:])
        below = self._walk(above[0].params if above else start, grid[:split][::-1])
        return [self.estimates(point, sandwich) for point in below[::-1] + above]

    def _walk(self, start: Array, grid: Array) -> list[Maximum]:
        model, threshold = self.model, _WALK_TOLERANCE**2 * self.model.design.selection.weight.sum()
        return list(
            walk_profile(
                self._likelihood, start, model.free, model.rho_positions[0], grid, threshold
            )
        )

    def estimates(self, best: Maximum, sandwich: Sandwich | None) -> SelectionEstimates:
        """The covariance is H⁻¹, or H⁻¹ B H⁻¹ with a sandwich; H is the observed information."""
        model = self.model
        is_regular = best.converged and not self._is_on_boundary(best)
        working = np.full((len(best.params),) * 2, np.nan)
        if is_regular:
            working = invert(best.last.information, model.free)
            if sandwich is not None:
                meat = sandwich.meat(lambda: self._likelihood.scores(best.params))
                working = working @ meat @ working

        params, jacobian = model.natural(best.params)
        covariance = jacobian @ working @ jacobian.T
        errors = self._errors(params, covariance)
        names, rhos = model.family.error_names, model.rho_positions
        to_raw = model.design.to_raw(len(names))
        return SelectionEstimates(
            params=to_raw @ params,
            covariance=to_raw @ covariance @ to_raw.T,
            kept=model.design.kept(len(names)),
            diverging=np.hstack([model.probit.diverging, *(own.diverging for own in model.starts)]),
            error_names=names,
            errors=errors,
            dependence=(best.params[rhos], working[np.ix_(rhos, rhos)]),  # atanh(ρ), as in Stata
            collinearity=tuple(own.collinearity for own in model.starts),
            n_iter=best.n_iter,
            converged=is_regular,
            log_likelihood=float(best.value),
            on_boundary=self._is_on_boundary(best),
        )

    def _climb(self, start: Array) -> Maximum:
        return maximize(
            self._likelihood,
            np.clip(start, -self._bound, self._bound),
            self.model.free,
            threshold=self._threshold,
            max_iter=self.max_iter,
            bound=self._bound,
            sample=self._sample,
        )

    def _climb_all(self, search: bool) -> list[Maximum]:
        start = self.model.start
        if self.model.family.starts_far and self._sample is not None:
            start = self._improved(start, self._sample)
        first = self._climb(start)
        return [first, *map(self._climb, self._other_starts(first) if search else [])]

    def _other_starts(self, first: Maximum) -> Iterator[Array]:
        model, rhos = self.model, self.model.rho_positions
        shape = np.isfinite(self._bound)  # such as ν, which may drift where the profile is flat
        shape[rhos] = False
        has_run_off = np.abs(first.params) >= self._bound
        if has_run_off[shape].any() or not model.free[rhos].all():
            return
        weight = model.design.selection.weight
        depth = model.family.deepest_valley * (weight @ weight) / weight.sum()
        moving = model.free & ~shape & ~has_run_off  # one ρ would run on during the other's walk
        yield from other_starts(self._likelihood, first, moving, rhos, self._search_share, depth)
        if self._is_on_boundary(first):  # a walk from there can miss the hills inside
            centre = model.start
            centre[rhos] = 0.0
            yield centre

    def _improved(self, start: Array, sample: Likelihood) -> Array:
        """A few loose steps on the subsample, which save as many on all rows."""
        rough = anchored(sample, start, 1e-4 * np.abs(sample(start).information.diagonal()))
        threshold = 1e10 * self._threshold
        return maximize(
            rough, start, self.model.free, threshold=threshold, max_iter=5, bound=self._bound
        ).params

    def _is_on_boundary(self, maximum: Maximum) -> bool:
        return bool(np.abs(maximum.params[self.model.rho_positions]).max() > _NEAR_BOUNDARY)

    def _errors(self, params: Array, covariance: Array) -> tuple[ErrorModel, ...]:
        read = self.model.family.error_model
        return tuple(read(params[own], covariance[own, own]) for own in self.model.error_places)

    def _as_two_step(self, params: Array, errors: tuple[ErrorModel, ...]) -> Array:
        """By equation, the Mills coefficient that the two-step should find, and its error."""
        model, selection = self.model, params[: self.model.n_selection]
        return np.array(
            [
                np.multiply(
                    own["inverse_mills"],
                    model.family.two_step_factor(design, model.probit.params, selection, own),
                )
                for design, own in zip(model.design.equations, errors, strict=True)
            ]
        )

    def _choose(self, found: list[Maximum], two_step: TwoStepCheck | None) -> Maximum:
        """The highest maximum that the two-step accepts or, if it accepts none, the nearest."""

        def errors(maximum: Maximum) -> Array:
            params = maximum.params
            own = self._errors(self.model.natural(params)[0], np.eye(len(params)))
            return self._as_two_step(params, own)

        def merit(maximum: Maximum) -> float:
            is_regular = maximum.converged and not self._is_on_boundary(maximum)
            return maximum.value if is_regular else maximum.value - _BOUNDARY_MARGIN

        if two_step is None or len(found) == 1:
            return max(found, key=merit)
        accepted = [maximum for maximum in found if not two_step.rejects(errors(maximum))]
        if not accepted:
            return min(found, key=lambda maximum: two_step.distance(errors(maximum)))
        return max(accepted, key=merit)

    def _distinct_maxima(self, best: Maximum, found: list[Maximum]) -> tuple[LocalMaximum, ...]:
        rhos, maxima = self.model.rho_positions, [best]
        for candidate in sorted(found, key=lambda maximum: -maximum.value):
            gap = min(np.abs(candidate.params - known.params)[rhos].max() for known in maxima)
            if candidate.converged and not self._is_on_boundary(candidate) and gap > _SAME_MAXIMUM:
                maxima.append(candidate)
        listed = []
        for maximum in sorted(maxima, key=lambda maximum: -maximum.value):
            rho = tuple(np.tanh(maximum.params[rhos]).tolist())
            listed.append(LocalMaximum(float(maximum.value), rho[0] if len(rho) == 1 else rho))
        return tuple(listed)
