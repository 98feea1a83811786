"""Turning a rough score into a probit index that is right at all values of the features."""

from dataclasses import dataclass, replace

import numpy as np

from ..._numerics.arrays import Array
from ..._numerics.design import Design
from ..._numerics.features import Features
from ..._numerics.normal import mills
from ..._numerics.weights import Weights
from ..binary_choice import fit_binary
from ..binary_term import BinaryTerm
from ..index_model import LinearIndex
from .regression import searched_size, specify
from .strata import WeightedStrata
from .subsample import Subsample, independent_unit
from .terms import Terms

_RIDGE = 0.1  # in observations; it only keeps the index finite where the labels are certain
_MOST_INDEX = 3.5  # further out, one surprise would swamp the search


@dataclass(frozen=True)
class Calibration:
    """A probit on the score, and on the terms that a search finds it to have missed."""

    terms: Terms | None
    linear: LinearIndex

    @classmethod
    def learn(
        cls, score: Array, columns: Features, labels: Array, weights: Weights
    ) -> "Calibration":
        """The search is that of the flexible regression, on the working response of a probit on
        the score alone: index + s · λ(s · index) / v, with weight v = λ(index) λ(-index)."""
        alone = cls(None, _probit(_regressors(None, score, columns), labels, weights))
        index, sign = alone.index(score, columns).clip(-_MOST_INDEX, _MOST_INDEX), 2.0 * labels - 1
        sample = Subsample.along(
            score, Features.single(labels, "label") + columns, weights, searched_size(weights)
        )
        own, working = sample.rows, np.zeros((1, len(index)))
        precision = mills(index[own]) * mills(-index[own])
        working[0, own] = index[own] + sign[own] * mills(sign[own] * index[own]) / precision
        weight = sample.weight * precision / np.average(precision, weights=sample.weight)
        searched = replace(sample, strata=WeightedStrata(weight, None))
        found = specify(Features.single(score, "score") + columns, working, searched)
        if found is None or not found.terms.n_chosen:
            return alone
        terms = replace(found.terms, terms=found.terms.terms[: found.terms.n_chosen])
        return cls(terms, _probit(_regressors(terms, score, columns), labels, weights))

    def regressors(self, score: Array, columns: Features) -> Features:
        return _regressors(self.terms, score, columns)

    def index(self, score: Array, columns: Features) -> Array:
        """Φ⁻¹ of the calibrated probability."""
        return self.linear.index(self.regressors(score, columns))


def _regressors(terms: Terms | None, score: Array, columns: Features) -> Features:
    first = Features.single(score, "score")
    if terms is None:
        return first
    values = np.hstack([block for _, block in terms.blocks(first + columns, np.arange(len(score)))])
    return first + Features((values.T,), ("term",) * len(values), len(score))


def _probit(features: Features, labels: Array, weights: Weights) -> LinearIndex:
    design = Design.build(features, weights.used_rows)
    rows = design.source_rows(slice(None))
    term = BinaryTerm(design, 2.0 * labels[rows] - 1, weights.values[rows])
    penalty = design.ridge(term.weight, _RIDGE * independent_unit(weights))
    return LinearIndex.from_fit(fit_binary(term, tol=1e-5, max_iter=100, penalty=penalty))
