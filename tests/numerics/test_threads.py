"""Threads change how long a fit takes, and nothing else."""

import threading

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.linear_model import LinearRegression
from threadpoolctl import threadpool_info, threadpool_limits

from skselect import (
    HeckmanClassifier,
    HeckmanRegressor,
    PropensityMatcher,
    SelectionCorrectedRegressor,
)
from skselect._numerics.arrays import row_blocks
from skselect._numerics.threads import block_threads, map_blocks, sum_blocks
from skselect._runtime import threads_by_rows
from skselect.datasets import make_credit, make_matching, make_selection

MOST = slice(0, -1)


@pytest.mark.parametrize(
    ("model", "make", "names"),
    [
        (HeckmanRegressor(outcome_features=MOST), make_selection, ["params_", "covariance_"]),
        (HeckmanClassifier(outcome_features=MOST), make_credit, ["params_", "covariance_"]),
        (PropensityMatcher(0), make_matching, ["effect_", "effect_se_", "weights_"]),
    ],
)
def test_every_digit_is_the_same_on_any_number_of_threads(model, make, names):
    data, found = make(120_000, 4, random_state=0), []
    for count in (1, 3):
        with threadpool_limits(count):
            model.fit(data.X, data.y)
        found.append([np.array(getattr(model, name)) for name in names])
    for alone, shared in zip(*found, strict=True):
        assert_array_equal(alone, shared)


@pytest.mark.parametrize("count", [1, 2])
def test_the_limit_on_blas_is_ours_and_no_thread_is_left(count):
    before = set(threading.enumerate())
    with threadpool_limits(count), threads_by_rows():
        workers = set(map_blocks(lambda _: threading.current_thread(), row_blocks(50, 1)))
    assert len(workers) <= count
    assert (threading.current_thread() in workers) == (count == 1)
    assert set(threading.enumerate()) <= before


def test_workers_treat_overflow_as_the_caller_does():
    def measure(_):
        return [np.exp(np.array([1e4]))]

    with block_threads(2):
        with np.errstate(over="ignore"):
            assert sum_blocks(measure, row_blocks(8, 1))[0] == np.inf
        with np.errstate(over="raise"), pytest.raises(FloatingPointError):
            sum_blocks(measure, row_blocks(8, 1))


def test_a_learner_is_fitted_with_the_threads_that_blas_had():
    def blas_threads():
        return {lib["num_threads"] for lib in threadpool_info() if lib["user_api"] == "blas"}

    class Spy(LinearRegression):
        def fit(self, X, y):
            self.threads_ = blas_threads()
            return super().fit(X, y)

    data = make_selection(300, random_state=0)
    with threadpool_limits(2):
        model = SelectionCorrectedRegressor(Spy(), outcome_features=MOST).fit(data.X, data.y)
        assert model.estimator_.threads_ == blas_threads() == {2}
