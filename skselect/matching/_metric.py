"""The Mahalanobis distance, as a map from X to places."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._inputs.encoding import Encoding
from .._inputs.frame import Frame
from .._inputs.options import check_number
from .._inputs.specs import resolve_column
from .._numerics.arrays import Array
from .._numerics.design import Design
from .._numerics.weights import Weights
from ..exceptions import EstimationError
from ._kd_index import Places


@dataclass(frozen=True)
class Metric:
    """d(a, b)² = (a - b)ᵀ S⁻¹ (a - b), where S is the features' covariance."""

    encoding: Encoding
    center: Array  # (k,)
    whitening: Array  # (r, k); a feature that repeats earlier ones has no part
    calipers: tuple[tuple[Encoding, float], ...]
    is_pooled: bool

    @classmethod
    def learn(
        cls,
        frame: Frame,
        columns: list[int],
        caliper: Mapping[Any, float] | None,
        groups: Array | None,
        weights: Weights,
    ) -> "Metric":
        """S is pooled within the two ``groups`` or, if they are None, is the whole sample's."""
        encoding = Encoding.learn(frame, columns)
        design = Design.build(encoding.read_complete(frame), weights.used_rows)
        if design.width == 1:
            raise EstimationError("No column of features varies, so there is no distance.")
        rows = design.source_rows(slice(None))
        weight = weights.values[rows]
        members = [True] if groups is None else [groups[rows], ~groups[rows]]
        grams = [design.gram(weight * own) for own in members]
        scatter = sum(
            gram[1:, 1:] - np.outer(gram[0, 1:], gram[0, 1:]) / gram[0, 0] for gram in grams
        )
        covariance = scatter / max(weight.sum() - len(grams) * weights.typical_unit, 1e-9)
        # A faint share of the whole spread, for a feature that is constant within each group.
        covariance += 1e-12 * np.diag(np.sum(grams, axis=0).diagonal()[1:]) / weight.sum()
        whitening = np.linalg.solve(np.linalg.cholesky(covariance), design.basis.to_raw[1:, 1:].T)
        return cls(
            encoding, design.center, whitening, _read_calipers(caliper, frame), groups is not None
        )

    def read(self, frame: Frame, strata: Array | None) -> Places:
        axes = (self.encoding.read_complete(frame).to_array() - self.center) @ self.whitening.T
        calipers = np.empty((frame.n_rows, len(self.calipers)))
        for own, (encoding, width) in zip(calipers.T, self.calipers, strict=True):
            own[:] = encoding.read_complete(frame).to_array()[:, 0] / width
        return Places(axes, calipers, np.zeros(frame.n_rows, np.intp) if strata is None else strata)


def _read_calipers(
    caliper: Mapping[Any, float] | None, frame: Frame
) -> tuple[tuple[Encoding, float], ...]:
    if caliper is None:
        return ()
    if not isinstance(caliper, Mapping):
        raise ValueError(
            f"caliper must map columns to widths, as in {{'age': 2}}; got {caliper!r}."
        )
    for column, width in caliper.items():
        check_number(f"The caliper of {column!r}", width)
    return tuple(
        (Encoding.numeric(frame, resolve_column(column, frame, "caliper")), float(width))
        for column, width in caliper.items()
    )
