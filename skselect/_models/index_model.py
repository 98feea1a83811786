"""A logit or probit propensity score, and what its estimation adds to a standard error."""

from dataclasses import dataclass

import numpy as np

from .._numerics.arrays import Array, row_blocks
from .._numerics.features import Features
from .._numerics.normal import log_cdf_and_mills
from .binary_choice import BinaryFit, logit


@dataclass(frozen=True)
class IndexModel:
    """Coefficients on [1, features]."""

    is_logit: bool
    coef: Array
    limit: Array | None  # rows with an index along this are predicted without error

    @classmethod
    def from_fit(cls, fit: BinaryFit) -> "IndexModel":
        to_raw = fit.term.design.basis.to_raw
        limit = None if fit.limit is None else to_raw @ fit.limit
        return cls(fit.term.link is logit, to_raw @ fit.finite, limit)

    def index(self, features: Features) -> Array:
        return features.ordered_dot(self.coef[1:], self.coef[0])

    def log_odds(self, features: Features, index: Array) -> Array:
        if not self.is_logit:
            index = log_cdf_and_mills(index)[0] - log_cdf_and_mills(-index)[0]
        if self.limit is None:
            return index
        rate = features.dot(self.limit[1:], self.limit[0])
        return np.where(np.abs(rate) > 1e-4, np.copysign(np.inf, rate), index)


@dataclass(frozen=True)
class ScoreInfluence:
    """Turns d(estimate)/d(each row's log-odds) into each row's influence through the fit."""

    features: Features
    to_raw: Array
    covariance: Array
    is_logit: bool
    index: Array
    log_odds: Array
    treated: Array
    group_weights: tuple[float, float]  # comparison, treated

    def __call__(self, sensitivity: Array) -> Array:
        """(k, n_rows) in, which is overwritten, and out."""
        slope = np.empty(len(self.index))
        for rows in row_blocks(len(slope), 16384):
            index, treated = self.index[rows], self.treated[rows]
            if self.is_logit:
                slope[rows] = treated - 0.5 - 0.5 * np.tanh(0.5 * index)
            else:
                up, down = log_cdf_and_mills(index)[1], log_cdf_and_mills(-index)[1]
                slope[rows] = np.where(treated, up, -down)
                sensitivity[:, rows] *= up + down
        slope *= np.isfinite(self.log_odds)
        if self.group_weights != (1.0, 1.0):
            slope *= np.where(self.treated, *self.group_weights[::-1])
        sums = np.column_stack([sensitivity.sum(axis=1), self.features.weighted_sums(sensitivity)])
        for out, coef in zip(
            sensitivity, sums @ self.to_raw @ self.covariance @ self.to_raw.T, strict=True
        ):
            np.multiply(self.features.dot(coef[1:], coef[0]), slope, out=out)
        return sensitivity
