"""Kernel density estimates along the score line."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from .._numerics.arrays import Array, row_blocks
from ._kernel_sums import PolynomialSums
from ._kernels import KERNELS


@dataclass(frozen=True)
class Density:
    """f(x) = Σ weight_j · K((x_j - x) / h) / (h · total), with the biweight kernel K.

    Each stratum's weights sum to ``total``.
    """

    x: Array
    weight: Array
    total: float
    bandwidth: float
    holes: Array  # the ends, in order, of open intervals where the density is known to be 0

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_sums"}

    @cached_property
    def _sums(self) -> PolynomialSums:
        return PolynomialSums(self.x, self.weight[None], KERNELS["biweight"], self.bandwidth, 0)

    def __call__(self, targets: Array) -> tuple[Array, Array]:
        """The density, exactly 0 where no point is in reach, and a bound on the weight in reach."""
        values, mass = np.empty((2, len(targets)))
        for block in row_blocks(len(targets), 4096):
            sums, mass[block] = self._sums(targets[block])
            values[block] = sums[0, 0]
        is_positive = mass > 0
        if self.holes.size:
            is_positive &= self.holes.searchsorted(targets) % 2 == 0
        density = np.maximum(values / (self.bandwidth * self.total), 1e-300)
        return np.where(is_positive, density, 0.0), mass / self.total
