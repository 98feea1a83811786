"""Smoothing kernels, each integrating to 1."""

from dataclasses import dataclass

import numpy as np

from .._numerics.arrays import Array
from .._numerics.normal import density


@dataclass(frozen=True)
class Kernel:
    """A polynomial on each of ``pieces`` (from, to, coefficients by power); none if Gaussian."""

    name: str
    pieces: tuple[tuple[float, float, tuple[float, ...]], ...]
    peak: float  # K(0)
    roughness: float  # ∫K²
    variance: float  # ∫u²K
    reach: float = 1 - 1e-11  # a point on the window's edge has no weight, whatever the rounding

    @property
    def ridge(self) -> float:
        """Seifert and Gasser's constant."""
        return self.peak / (4 * self.roughness)

    @property
    def stretch(self) -> float:
        """The bandwidth that smooths as much as an Epanechnikov bandwidth of 1."""
        return (self.roughness / self.variance**2 / 15) ** 0.2

    def __call__(self, u: Array) -> Array:
        """K(u), for u within reach."""
        if not self.pieces:
            return density(u)
        return np.maximum(np.polyval(self.pieces[-1][2][::-1], np.abs(u)), 0.0)


KERNELS = {
    kernel.name: kernel
    for kernel in (
        Kernel("epanechnikov", ((-1, 1, (0.75, 0, -0.75)),), 0.75, 0.6, 0.2),
        Kernel("biweight", ((-1, 1, (0.9375, 0, -1.875, 0, 0.9375)),), 0.9375, 5 / 7, 1 / 7),
        Kernel("triangular", ((-1, 0, (1, 1)), (0, 1, (1, -1))), 1.0, 2 / 3, 1 / 6),
        Kernel("uniform", ((-1, 1, (0.5,)),), 0.5, 0.5, 1 / 3, reach=1 + 1e-11),
        Kernel("gaussian", (), (2 * np.pi) ** -0.5, (4 * np.pi) ** -0.5, 1.0, reach=26.0),
    )
}
