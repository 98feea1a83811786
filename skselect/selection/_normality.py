"""Bera, Jarque and Lee's score test of the probit's normal errors."""

from dataclasses import replace

import numpy as np

from .._models.binary_choice import BinaryFit
from .._numerics.hypothesis_tests import HypothesisTest, wald_test
from .._numerics.variance import covariance
from .._numerics.weights import Weights


def normality_test(probit: BinaryFit, weights: Weights) -> HypothesisTest:
    """Test whether the index's square and cube help to predict selection.

    It is a Wald test on their two scores, less their projection on the probit's own.
    """
    last = probit.maximum.last
    partial_out = np.hstack([-last.information[-2:, :-2] @ probit.covariance, np.eye(2)])
    variance = partial_out @ last.information @ partial_out.T
    if not (variance.diagonal() > 1e-10 * last.information.diagonal()[-2:]).all():
        return HypothesisTest.unavailable("the selection index takes too few values")
    params = np.append(probit.params, [0.0, 0.0])
    if weights.clusters is not None:
        blocks = [(rows, partial_out @ scores) for rows, scores in probit.term.scores(params)]
        variance = covariance(lambda: blocks, weights)
    elif weights.kind == "sampling":
        rows = probit.term.design.source_rows(slice(None))
        # The null gives each score's variance, which is far steadier than its square.
        squared = replace(probit.term, weight=weights.squares[rows])(params).information
        variance = partial_out @ squared @ partial_out.T
    return wald_test(partial_out @ last.gradient, variance, weights.degrees_of_freedom)
