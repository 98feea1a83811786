"""joblib's Dask backend, on a cluster of processes that the tests start on loopback."""

import os
from operator import attrgetter

import numpy as np
import pytest
from distributed import Client, LocalCluster
from joblib import parallel_config
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import GridSearchCV

from skselect import PropensityMatcher, bootstrap, decompose_bias
from skselect.datasets import make_matching
from skselect.model_selection import TreatmentKFold

pytestmark = [
    pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning"),
    pytest.mark.filterwarnings("ignore::ResourceWarning"),
]
DATA = make_matching(3000, random_state=0)
OPTIONS = {"n_resamples": 80, "random_state": 0}


@pytest.fixture(scope="module")
def client():
    cluster = LocalCluster(
        2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    )
    with cluster, Client(cluster) as client:
        yield client


def test_results_equal_the_local_ones(client):
    def run():
        search = GridSearchCV(PropensityMatcher(0), {"trim": [0.02, 0.1]}, cv=TreatmentKFold(0, 2))
        return (
            bootstrap(PropensityMatcher(0), DATA.X, DATA.y, **OPTIONS).distribution,
            decompose_bias(PropensityMatcher(0), DATA.X, DATA.y, **OPTIONS).selection_se,
            search.fit(DATA.X, DATA.y).cv_results_["mean_test_score"],
        )

    local = run()
    with parallel_config(backend="dask"):
        remote = run()
    assert_array_equal(remote[0], local[0])
    assert remote[1] == local[1]
    assert_allclose(remote[2], local[2], rtol=1e-12)


def test_the_data_leave_the_client_once(client):
    class Counted:
        sent = 0

        def __call__(self, matcher):
            return np.nan  # only a copy that has travelled gives the effect

        def __reduce__(self):
            Counted.sent += 1
            return attrgetter, ("effect_",)

    with parallel_config(backend="dask"):
        result = bootstrap(PropensityMatcher(0), DATA.X, DATA.y, statistic=Counted(), **OPTIONS)
    assert result.n_failed == 0
    assert 1 <= Counted.sent <= 3  # Dask may try more than one pickler


@pytest.mark.parametrize("fatal_resample", [0, 50])
def test_a_worker_lost_midway(client, tmp_path, fatal_resample):
    local = bootstrap(PropensityMatcher(0), DATA.X, DATA.y, **OPTIONS).distribution
    marker = tmp_path / "lost"

    def effect(matcher):
        if np.isclose(matcher.effect_, local[fatal_resample], rtol=1e-9) and not marker.exists():
            marker.touch()
            os._exit(1)
        return matcher.effect_

    client.wait_for_workers(2)
    with parallel_config(backend="dask"):
        result = bootstrap(PropensityMatcher(0), DATA.X, DATA.y, statistic=effect, **OPTIONS)
    assert marker.exists()
    assert_array_equal(result.distribution, local)
