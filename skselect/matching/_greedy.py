"""Matching without replacement, in which each target in turn takes the nearest unused rows."""

from array import array
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from .._numerics.arrays import Array
from ._kd_index import Candidates, KDIndex, Places

_LISTED, _BLOCK_ROWS = 8, 1024
_QUERY_COST = 200  # of one target's query alone, in sources' worth of building a tree


class Pairs(NamedTuple):
    """Each target takes ``amount`` of a source's observations."""

    target: Array
    source: Array
    amount: Array
    matched: Array  # (n_targets,) the fraction of each target's observations that have a match

    @classmethod
    def merged(cls, taken: Array, served: Array, demand: Array, n_sources: int) -> "Pairs":
        """From (target, source, amount) rows, which may repeat a pair."""
        target, source = taken[:, :2].T.astype(np.int64)
        keys, pair = np.unique(target * n_sources + source, return_inverse=True)
        target, source = np.divmod(keys, n_sources)
        matched = np.where(served > demand * (1 - 1e-9), 1.0, served / demand)
        return cls(target, source, np.bincount(pair, taken[:, 2]), matched)


def in_rounds(
    serve: Callable[[Array, Array], Array], supply: Array, demand: Array, n_neighbors: int
) -> Pairs:
    """Further neighbours are taken in further rounds, as MatchIt does."""
    left, rounds, served = np.array(supply), [], [demand]
    for _ in range(n_neighbors):
        rounds.append(serve(left, served[-1]))
        served.append(np.bincount(rounds[-1][:, 0].astype(np.intp), rounds[-1][:, 2], len(demand)))
        if not rounds[-1].size:
            break
    taken = np.concatenate(rounds)
    del rounds, left  # merging is the peak of a fit's memory
    return Pairs.merged(taken, served[1], demand, len(supply))


def serve_in_space(
    index: KDIndex, supply: Array, targets: Places, demand: Array, order: Array
) -> Array:
    """(target, source, amount) rows. Uses up ``supply``.

    A target whose listed neighbours are all taken asks for more. Once that has cost as much as a
    new tree would, one is built of the unused sources.
    """
    taken: list[tuple[int, int, float]] = []
    work = np.inf
    for start in range(0, len(order), _BLOCK_ROWS):
        if work > len(supply):
            unused, work = np.flatnonzero(supply), 0
            if not unused.size:
                break
            own = (
                index
                if len(unused) == len(supply)
                else replace(index, sources=index.sources[unused])
            )
        block = order[start : start + _BLOCK_ROWS]
        lists = _lists(own.query(targets[block], _LISTED), unused)
        for target, (sources, is_complete) in zip(block.tolist(), lists, strict=True):
            need, size = _take(target, sources, demand[target], supply, taken), _LISTED
            while need and not is_complete:
                size *= 4
                work += size + _QUERY_COST
                [(sources, is_complete)] = _lists(
                    own.query(targets[target : target + 1], size), unused
                )
                need = _take(target, sources[supply[sources] > 0], need, supply, taken)
    return np.reshape(taken, (-1, 3))


def _lists(found: Candidates, names: Array) -> list[tuple[Array, bool]]:
    """Each target's sources, nearest first, and whether there are no others.

    Rounding error does not decide a tie, nor does a list's end cut through one.
    """
    distance = found.distance.round(9)
    order = np.lexsort([found.source, distance, found.target])
    order = order[distance[order] < found.reach.round(9)[found.target]]
    starts = found.target[order].searchsorted(np.arange(1, len(found.reach)))
    return list(
        zip(
            np.split(names[found.source[order]], starts),
            np.isinf(found.reach).tolist(),
            strict=True,
        )
    )


def _take(
    target: int, sources: Array, need: float, supply: Array, taken: list[tuple[int, int, float]]
) -> float:
    """What is still needed after these sources."""
    dust = 1e-12 * need
    for source in sources.tolist():
        if left := supply[source]:
            amount = need if left > need + dust else left
            supply[source], need = left - amount, need - amount
            taken.append((target, source, amount))
            if need <= dust:
                return 0.0
    return need


def serve_on_line(
    x: Array, supply: Array, targets: Array, demand: Array, radius: float, tolerance: Array
) -> Array:
    """The same along a line, from the highest target down.

    Unused points above the current target wait on a stack, nearest on top; those below it are
    the unbroken run that ends at ``below``. So a round takes linear time.
    """
    inf, radius = float("inf"), min(radius, 1e300)
    unused = np.flatnonzero(supply)
    # Memory views index as fast as lists do, in a quarter of the space.
    views: list[Any] = [
        a.data for a in (supply, np.r_[-1, unused, -1], np.r_[-inf, x[unused], inf])
    ]
    left, names, places = views
    order = np.flatnonzero(demand)[::-1]
    split = x[unused].searchsorted(targets[order])
    columns = (order, targets[order], demand[order], split, tolerance[order])
    stack, below = array("q", [len(places) - 1]), len(places) - 2
    taken = array("d")
    for target, place, need, highest_below, slack in zip(
        *(np.ascontiguousarray(c).data for c in columns), strict=True
    ):
        if below > highest_below:
            stack.extend(range(below, highest_below, -1))
            below = highest_below
        dust = 1e-12 * need
        while need > dust:
            down, up = place - places[below], places[stack[-1]] - place
            goes_up = up <= down + slack
            if (up if goes_up else down) > radius + slack:
                break
            source = names[stack[-1] if goes_up else below]
            amount = left[source]
            if amount > need + dust:
                amount = need
            elif goes_up:
                stack.pop()
            else:
                below -= 1
            left[source] -= amount
            need -= amount
            taken.extend((target, source, amount))
    return np.asarray(taken).reshape(-1, 3)
