"""Fits and resamples leave the process as they found it, on every backend."""

import warnings
from concurrent.futures import ThreadPoolExecutor

import pytest
from joblib import parallel_config
from numpy.testing import assert_array_equal
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from threadpoolctl import threadpool_info, threadpool_limits

from skselect import (
    InverseMillsTransformer,
    LocalLinearRegressor,
    ObservedOnly,
    PropensityMatcher,
    bootstrap,
)
from skselect.datasets import make_matching, make_selection
from skselect.exceptions import IdentificationWarning

DATA = make_matching(1500, random_state=0)


def draws(n_jobs=None, seed=0):
    options = {"statistic": "effect_", "n_resamples": 16, "n_jobs": n_jobs, "random_state": seed}
    return bootstrap(PropensityMatcher(0), DATA.X, DATA.y, **options).distribution


@threadpool_limits.wrap(limits=2)
def test_threads_leave_warning_filters_and_blas_alone():
    before = list(warnings.filters), threadpool_info()
    with parallel_config(backend="threading"):
        draws(n_jobs=2)
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda seed: draws(seed=seed), range(6)))
        list(pool.map(lambda _: PropensityMatcher(0).fit(DATA.X, DATA.y), range(12)))
    assert (list(warnings.filters), threadpool_info()) == before


def test_resamples_do_not_repeat_the_fits_warning():
    data = make_selection(300, random_state=0)
    model = make_pipeline(InverseMillsTransformer(), ObservedOnly(LinearRegression()))
    with pytest.warns(IdentificationWarning) as caught:
        bootstrap(model, data.X[:, :3], data.y, n_resamples=5)
    assert len(caught) == 1


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("backend", ["multiprocessing", "threading", "sequential"])
def test_every_backend_gives_the_same_results(backend):
    smoother = LocalLinearRegressor(bandwidth=[0.05 * i for i in range(1, 40)], n_jobs=2)
    expected = draws(), smoother.fit(DATA.X[:, 1:2], DATA.y).bandwidth_
    with parallel_config(backend=backend):
        assert_array_equal(draws(n_jobs=2), expected[0])
        assert smoother.fit(DATA.X[:, 1:2], DATA.y).bandwidth_ == expected[1]
