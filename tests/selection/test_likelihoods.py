"""Each family's derivatives against finite differences."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracles import jacobian

from skselect import HeckmanClassifier, HeckmanRegressor, SwitchingRegressor
from skselect.datasets import make_credit, make_roy, make_selection


@pytest.mark.parametrize(
    ("estimator", "make"),
    [
        (HeckmanRegressor(outcome_features=[0, 1], selection_features=[1, 3]), make_selection),
        (HeckmanClassifier(outcome_features=[0, 1], selection_features=[1, 3]), make_credit),
        (
            HeckmanRegressor(
                outcome_features=[0, 1], method="ml", errors="t", selection_features=[1, 3]
            ),
            make_selection,
        ),
        (SwitchingRegressor(0, outcome_features=[1, 2]), make_roy),
        (SwitchingRegressor(0, outcome_features=[1, 2], regimes="common"), make_roy),
    ],
)
def test_likelihood_derivatives(estimator, make):
    rng, sample = np.random.default_rng(0), make(300, random_state=0)
    problem = estimator.prepare(sample.X, sample.y, rng.random(300) + 0.5)
    model = problem.likelihood_model()
    likelihood = model.likelihood()
    point = model.start + 0.2 * rng.normal(size=len(model.start))
    exact = likelihood(point)
    assert_allclose(exact.gradient, jacobian(lambda p: likelihood(p).value, point), atol=1e-6)
    assert_allclose(
        -exact.information, jacobian(lambda p: likelihood(p).gradient, point), atol=1e-6
    )
    scores = sum(block @ problem.weights.values[rows] for rows, block in likelihood.scores(point))
    assert_allclose(scores, exact.gradient, atol=1e-9)
