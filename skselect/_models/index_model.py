"""A fitted logit or probit, and what its estimation adds to a standard error."""

from dataclasses import dataclass

import numpy as np

from .._numerics.arrays import Array, row_blocks
from .._numerics.features import Features
from .._numerics.normal import mills, probit_log_odds
from .binary_choice import BinaryFit
from .binary_term import logit

_SEPARATED = 1e-4  # along ``limit`` the other rows' index is 0 up to rounding, and these rows' 1


@dataclass(frozen=True)
class LinearIndex:
    """P(label) = F(coef · [1, features]), with F logistic or normal."""

    is_logit: bool
    coef: Array  # (k + 1,)
    limit: Array | None  # (k + 1,) rows with an index along this are predicted without error
    capped_coef: Array  # (k + 1,) finite, and gives the limit's probabilities to rounding
    to_raw: Array  # (k + 1, m) from the design's working coefficients
    covariance: Array  # (m, m) the inverse information, in the working coefficients

    @classmethod
    def from_fit(cls, fit: BinaryFit) -> "LinearIndex":
        design = fit.term.design
        to_raw = design.basis.to_raw
        return cls(
            is_logit=fit.term.link is logit,
            coef=to_raw @ fit.finite[: design.width],
            limit=None if fit.limit is None else to_raw @ fit.limit,
            capped_coef=to_raw @ fit.params,
            to_raw=to_raw,
            covariance=fit.covariance,
        )

    def index(self, features: Features) -> Array:
        """(n_rows,). Identical rows get identical values, to the last bit."""
        return features.ordered_dot(self.coef[1:], self.coef[0])

    def log_odds(self, features: Features, index: Array) -> Array:
        """log F(index) - log F(-index), and ±inf on the rows that are predicted without error."""
        if not self.is_logit:
            index = probit_log_odds(index)
        if self.limit is None:
            return index
        rate = features.dot(self.limit[1:], self.limit[0])
        return np.where(np.abs(rate) > _SEPARATED, np.copysign(np.inf, rate), index)


@dataclass(frozen=True)
class ScoreInfluence:
    """Each row's influence on an estimate through the fitted coefficients.

    With d_j the estimate's derivative in row j's index, V the inverse information and s_i the
    slope of row i's log-likelihood in its index, that is (Σ_j d_j x_j)ᵀ V x_i s_i.
    """

    model: LinearIndex
    features: Features
    index: Array  # (n_rows,)
    is_uncertain: Array  # False for a row that is predicted without error
    labels: Array
    label_weights: tuple[float, float]  # further weights of the rows with label 0 and 1

    def __call__(self, sensitivity: Array) -> Array:
        """From derivatives in the log-odds, (k, n_rows), which it overwrites, to influences."""
        if not self.model.is_logit:
            for rows in row_blocks(len(self.index)):
                sensitivity[:, rows] *= mills(self.index[rows]) + mills(-self.index[rows])
        return self.through_index(sensitivity)

    def through_index(self, sensitivity: Array) -> Array:
        """The same from derivatives in the index."""
        slope = np.empty(len(self.index))
        for rows in row_blocks(len(slope)):
            index, labels = self.index[rows], self.labels[rows]
            if self.model.is_logit:
                slope[rows] = labels - 0.5 - 0.5 * np.tanh(0.5 * index)
            else:
                sign = 2.0 * labels - 1
                slope[rows] = sign * mills(sign * index)
        slope *= self.is_uncertain
        if self.label_weights != (1.0, 1.0):
            slope *= np.where(self.labels, *self.label_weights[::-1])
        sums = np.column_stack([sensitivity.sum(axis=1), self.features.weighted_sums(sensitivity)])
        directions = sums @ self.model.to_raw @ self.model.covariance @ self.model.to_raw.T
        for out, coef in zip(sensitivity, directions, strict=True):
            np.multiply(self.features.dot(coef[1:], coef[0]), slope, out=out)
        return sensitivity
