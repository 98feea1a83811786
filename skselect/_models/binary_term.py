"""The log-likelihood of a probit or a logit."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from .._numerics.arrays import Array
from .._numerics.design import Design, gram
from .._numerics.newton import Derivatives
from .._numerics.normal import log_cdf_and_mills, mills_slope

# From a row's index, signed toward its own class: log-likelihood, slope and minus curvature.
Link = Callable[[Array], tuple[Array, Array, Array]]

_MOST_LOG_ODDS = 700.0  # exp overflows soon after


def probit(margin: Array) -> tuple[Array, Array, Array]:
    """log Φ(m), λ(m) and λ(m) (λ(m) + m)."""
    log_cdf, ratio = log_cdf_and_mills(margin)
    return log_cdf, ratio, mills_slope(margin, ratio)


def logit(margin: Array) -> tuple[Array, Array, Array]:
    """With p = 1 / (1 + exp(-m)): log p, 1 - p and p (1 - p)."""
    odds = np.exp(margin.clip(-_MOST_LOG_ODDS, _MOST_LOG_ODDS))
    miss = 1 / (1 + odds)
    hit = odds * miss
    return np.log(hit) + np.minimum(margin + _MOST_LOG_ODDS, 0), miss, hit * miss


@dataclass(frozen=True)
class BinaryTerm:
    """Σ weight · log F(sign · index) over a design's rows.

    With ``powers``, the index's square and cube join the derivatives as two more columns whose
    coefficients stay 0: the raw material of the normality test.
    """

    design: Design
    sign: Array  # ±1
    weight: Array
    link: Link = probit
    powers: bool = False

    @property
    def n_params(self) -> int:
        return self.design.width + 2 * self.powers

    def subset(self, positions: Array, scale: float = 1.0) -> "BinaryTerm":
        """Some of the rows, with their weights times ``scale``."""
        design, weight = self.design.subset(positions), self.weight[positions] * scale
        return replace(self, design=design, sign=self.sign[positions], weight=weight)

    def evaluate(self, params: Array, positions: slice, block: Array) -> tuple[Array, Array, Array]:
        """A block's log-likelihood, its slope in the index and minus its curvature.

        With ``powers``, it fills the block's two spare rows.
        """
        width, sign = self.design.width, self.sign[positions]
        index = params[:width] @ block[:width]
        value, slope, curvature = self.link(sign * index)
        if self.powers:
            np.multiply(np.square(index, out=block[-2]), index, out=block[-1])
        return value, slope * sign, curvature

    def __call__(self, params: Array) -> Derivatives:
        def measure(positions: slice, block: Array) -> tuple[Array, ...]:
            value, slope, curvature = self.evaluate(params, positions, block)
            weight = self.weight[positions]
            return weight @ value, np.dot(block, weight * slope), gram(block, weight * curvature)

        return Derivatives(*self.design.sums(measure, 2 * self.powers))

    def scores(self, params: Array) -> Iterator[tuple[slice | Array, Array]]:
        """Per block: the caller's rows and their scores per unit weight, (n_params, n_block)."""
        for positions, block in self.design.blocks(2 * self.powers):
            slope = self.evaluate(params, positions, block)[1]
            yield self.design.source_rows(positions), block * slope
