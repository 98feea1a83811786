"""The built-in regression against direct formulas."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from skselect._models.flexible.regression import fit_flexible, specify
from skselect._models.flexible.subsample import Subsample
from skselect._numerics.features import Features
from skselect._numerics.weights import Weights


def features_of(x):
    return Features((x,), tuple("abcdefgh"[: x.shape[1]]), len(x))


def fitted(x, y, weights, strata=None):
    sample = Subsample.draw(weights, strata, None, len(y))
    specification = specify(features_of(x), y[None], sample, sample)
    return fit_flexible(specification, features_of(x), y[None], weights, strata)


@pytest.mark.parametrize("n_strata", [1, 6])
def test_fits_equal_ridge_refitted_without_the_row(n_strata):
    rng = np.random.default_rng(0)
    x, strata = rng.normal(size=(120, 4)), np.arange(120) % n_strata
    y = x[:, 0] ** 2 + 2 * (x[:, 1] > 0) + strata + rng.normal(size=120) / 2
    weights = Weights.sampling(rng.choice([0.0, 1.0, 3.0], 120))
    fit, left_out = fitted(x, y, weights, strata if n_strata > 1 else None)

    terms, w = fit.specification.terms.values(x.T).T, weights.values
    variance = np.diag(np.cov(terms.T, aweights=w, ddof=0))
    penalty = np.append(fit.specification.penalty * weights.typical_unit * variance, [0] * n_strata)
    design = np.c_[terms, np.eye(n_strata)[strata]]

    def slopes(w):
        return np.linalg.solve(design.T * w @ design + np.diag(penalty), design.T @ (w * y))[
            :-n_strata
        ]

    assert_allclose(fit.predict(features_of(x))[0], terms @ slopes(w), atol=1e-9)
    for row in range(20):
        own = strata == strata[row]
        mean = np.average(terms[own], axis=0, weights=w[own])
        expected = mean @ slopes(w) + (terms[row] - mean) @ slopes(w * (np.arange(120) != row))
        assert left_out[0, row] == pytest.approx(expected, abs=1e-9)
    mass = rng.normal(size=120)
    assert fit.outcome_weights(features_of(x), mass) @ y == pytest.approx(mass @ left_out[0])


def test_it_finds_a_step_a_bend_and_a_product():
    def truth(x):
        return 2 * (x[:, 0] > 0.7) + np.abs(x[:, 1]) + x[:, 2] * (x[:, 3] > 0)

    rng = np.random.default_rng(0)
    x, new = rng.normal(size=(2, 5000, 6))
    fit, _ = fitted(x, truth(x) + rng.normal(size=5000), Weights(np.ones(5000)))
    assert np.std(fit.predict(features_of(new))[0] - truth(new)) < 0.25


def test_noise_gets_few_terms_and_a_constant_gets_none():
    rng = np.random.default_rng(0)
    counts = [
        fitted(x, y, Weights(np.ones(500)))[0].specification.terms.n_chosen
        for x, y in zip(
            rng.normal(size=(20, 500, 5)),
            [np.full(500, 0.1), *rng.normal(size=(19, 500))],
            strict=True,
        )
    ]
    assert counts[0] == 0
    assert np.mean(counts) < 1


def test_a_line_without_noise_is_fitted_exactly():
    x = np.random.default_rng(0).normal(size=(300, 3))
    y = x @ [1.0, -2.0, 0.5]
    assert np.ptp(fitted(x, y, Weights(np.ones(300)))[1] - y) < 1e-6
