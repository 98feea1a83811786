"""Nearest neighbours along a line. Tied points always share a match equally."""

from array import array
from typing import Any

import numpy as np

from .._numerics.arrays import Array
from ..smoothing._points import SortedRows


def nearest_ranges(
    sources: SortedRows, targets: Array, n_neighbors: int, radius: float, tolerance: Array
) -> tuple[Array, Array]:
    """For each target, the least range of points that holds ``n_neighbors`` observations."""
    x, counts = sources.x, sources.counts
    lo = x.searchsorted(targets)
    hi, held = lo.copy(), np.zeros(len(targets))
    active: slice | Array = slice(None)
    for _ in range(n_neighbors):
        left, right, place = lo[active], hi[active], targets[active]
        below = np.where(left > 0, place - x[left - 1], np.inf)
        above = np.where(right < len(x), x.take(right, mode="clip") - place, np.inf)
        limit = np.minimum(np.minimum(below, above), min(radius, 1e300)) + tolerance[active]
        go_left, go_right = below <= limit, above <= limit
        held[active] += go_left * counts[left - 1] + go_right * counts.take(right, mode="clip")
        lo[active], hi[active] = left - go_left, right + go_right
        unfinished = (held[active] < n_neighbors) & (go_left | go_right)
        active = np.flatnonzero(unfinished) if isinstance(active, slice) else active[unfinished]
        if active.size == 0:
            break
    return lo, hi


def match_greedily(
    x: Array,
    supply: Array,
    targets: Array,
    demand: Array,
    n_neighbors: int,
    radius: float,
    tolerance: Array,
) -> tuple[Array, Array, Array, Array]:
    """Without replacement: from the highest target down, each takes the nearest unused rows.

    Further neighbours are taken in further rounds, as MatchIt does. Returns each pair's target,
    source and amount, and the fraction of each target's demand that the first round met.
    """
    left = np.array(supply)
    rounds, wanted = [], demand
    for _ in range(n_neighbors):
        pairs = _greedy_round(x, left, targets, wanted, radius, tolerance)
        rounds.append(pairs)
        wanted = np.bincount(pairs[:, 0].astype(np.intp), pairs[:, 2], len(targets))
        if len(rounds) == 1:
            matched = np.where(wanted > demand * (1 - 1e-9), 1.0, wanted / demand)
        if len(pairs) == 0:
            break
    pairs = np.concatenate(rounds)
    keys, pair = np.unique(
        pairs[:, 0].astype(np.int64) * len(x) + pairs[:, 1].astype(np.int64), return_inverse=True
    )
    (target, source), amount = np.divmod(keys, len(x)), np.bincount(pair, pairs[:, 2])
    return target, source, amount, matched


def _greedy_round(
    x: Array, supply: Array, targets: Array, demand: Array, radius: float, tolerance: Array
) -> Array:
    """(target, source, amount) rows. Uses up ``supply``.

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
