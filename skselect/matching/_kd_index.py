"""Nearest neighbours in several dimensions, within strata and calipers."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.spatial import cKDTree

from .._numerics.arrays import Array, row_blocks

TIE = 1e-9  # distances this close are equal
_STRIDE = 1e7  # between strata, far beyond any distance within one
_LEAF_SIZE = 48
_BLOCK_PAIRS = 1 << 21
_THREADED_ROWS = 1000  # fewer are found before threads have started


@dataclass(frozen=True)
class Places:
    """Rows as points."""

    axes: Array  # (n, r) in which distance is Euclidean
    calipers: Array  # (n, c) in which a match may differ by at most 1
    strata: Array  # (n,)

    def __len__(self) -> int:
        return len(self.strata)

    def __getitem__(self, rows: Array | slice) -> "Places":
        return Places(self.axes[rows], self.calipers[rows], self.strata[rows])

    def without_calipers(self) -> "Places":
        return replace(self, calipers=self.calipers[:, :0])


@dataclass(frozen=True)
class Candidates:
    """Pairs that are allowed, by target and then by distance."""

    target: Array
    source: Array
    distance: Array
    reach: Array  # (n_targets,) every allowed source that is nearer than this is listed

    @classmethod
    def joined(cls, parts: list["Candidates"]) -> "Candidates":
        """Of consecutive blocks of targets."""
        firsts = np.cumsum([0, *(len(part.reach) for part in parts[:-1])])
        target = np.concatenate(
            [part.target + first for part, first in zip(parts, firsts, strict=True)]
        )
        return cls(
            target,
            *(
                np.concatenate([getattr(part, name) for part in parts])
                for name in ("source", "distance", "reach")
            ),
        )

    @cached_property
    def starts(self) -> Array:
        """Where each target's pairs begin, and then where the last end."""
        return self.target.searchsorted(np.arange(len(self.reach) + 1))


@dataclass(frozen=True)
class KDIndex:
    """A k-d tree of the sources."""

    sources: Places
    workers: int = 1

    @cached_property
    def _tree(self) -> cKDTree:
        return cKDTree(_lifted(self.sources.axes, self.sources), _LEAF_SIZE, balanced_tree=False)

    @cached_property
    def _caliper_tree(self) -> cKDTree:
        return cKDTree(_lifted(self.sources.calipers, self.sources), balanced_tree=False)

    def query(self, targets: Places, k: int) -> Candidates:
        """The allowed ones among each target's ``k`` nearest sources, or more."""
        size = len(self.sources)
        # A caliper that rules out so many allows so few that it is quicker to list those.
        if targets.calipers.size and k * k > 16 * size:
            find, rows = self._within_calipers, 256
        else:
            find, rows = self._nearest, max(1, _BLOCK_PAIRS // min(k, size))
        return Candidates.joined(
            [find(targets[block], k) for block in row_blocks(len(targets), rows)]
        )

    def nearest(self, targets: Places, counts: Array, n_neighbors: int) -> tuple[Array, Array]:
        """The pairs that give each target ``n_neighbors`` observations, and all that tie with the
        last. ``counts`` are the sources' observations."""
        pending, k, pairs = np.arange(len(targets)), n_neighbors + 1, [np.empty((2, 0), np.intp)]
        while pending.size:
            found = self.query(targets[pending], k)
            held = np.append(0.0, np.cumsum(counts[found.source]))
            last = held.searchsorted(held[found.starts[:-1]] + n_neighbors - 1e-6) - 1
            distances = np.append(found.distance, np.inf)
            limit = np.where(last < found.starts[1:], distances[last], np.inf) + TIE
            is_done = (limit < found.reach) | np.isinf(found.reach)
            kept = is_done[found.target] & (found.distance <= limit[found.target])
            pairs.append(np.array([pending[found.target[kept]], found.source[kept]]))
            pending, k = pending[~is_done], 4 * k
        target, source = np.hstack(pairs)
        order = target.argsort(kind="stable")
        return target[order], source[order]

    def _nearest(self, targets: Places, k: int) -> Candidates:
        size, bound = len(self.sources), _STRIDE / 2
        workers = self.workers if len(targets) >= _THREADED_ROWS else 1
        # Asked in the order of a tree of their own, targets find their leaves still in cache.
        points = _lifted(targets.axes, targets)
        order = cKDTree(points, 256, balanced_tree=False).indices
        found = self._tree.query(
            points[order], min(k, size), distance_upper_bound=bound, workers=workers
        )
        back = np.empty_like(order)
        back[order] = np.arange(len(order))
        distance, source = (own.reshape(len(targets), -1)[back] for own in found)
        reach = distance[:, -1] if k < size else np.full(len(targets), np.inf)
        target, rank = np.nonzero(np.isfinite(distance))
        source, distance = source[target, rank], distance[target, rank]
        if targets.calipers.size:
            gaps = np.abs(targets.calipers[target] - self.sources.calipers[source])
            is_allowed = gaps.max(axis=1, initial=0.0) <= 1 + TIE
            target, source, distance = target[is_allowed], source[is_allowed], distance[is_allowed]
        return Candidates(target, source, distance, reach)

    def _within_calipers(self, targets: Places, k: int) -> Candidates:
        tree = cKDTree(_lifted(targets.calipers, targets))
        pairs = tree.sparse_distance_matrix(
            self._caliper_tree, 1 + TIE, p=np.inf, output_type="ndarray"
        )
        target, source = pairs["i"], pairs["j"]
        distance = np.linalg.norm(targets.axes[target] - self.sources.axes[source], axis=1)
        order = np.lexsort([distance, target])
        return Candidates(
            target[order], source[order], distance[order], np.full(len(targets), np.inf)
        )


def _lifted(values: Array, places: Places) -> Array:
    return np.column_stack([values, _STRIDE * places.strata])
