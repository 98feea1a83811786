"""A fit's peak extra memory is at most one float64 copy of X."""

import tracemalloc

import pandas as pd
import pytest

from skselect import HeckmanRegressor, NearestNeighborMatcher, PropensityMatcher
from skselect.datasets import make_matching, make_selection


def peak_memory(model, X, y):
    tracemalloc.start()
    model.fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


@pytest.mark.parametrize(
    ("model", "make"),
    [
        (
            HeckmanRegressor(outcome_features=slice(0, -1), method="ml", covariance="robust"),
            make_selection,
        ),
        (PropensityMatcher(0, outcome_model=None), make_matching),
        (NearestNeighborMatcher(0, replace=False, trim=0.02), make_matching),
    ],
)
def test_peak_memory(model, make):
    data = make(400_000, 20, random_state=0)
    X = pd.DataFrame(data.X).astype({0: "float32"})
    assert peak_memory(model, X, data.y) < data.X.nbytes


def test_the_outcome_model_takes_at_most_half_a_copy_more():
    data = make_matching(400_000, 20, random_state=0)
    assert peak_memory(PropensityMatcher(0), data.X, data.y) < 1.5 * data.X.nbytes


def test_memory_goes_by_rows_not_by_neighbors():
    data = make_matching(30_000, 20, random_state=0)
    peaks = [
        peak_memory(NearestNeighborMatcher(0, n_neighbors=k), data.X, data.y) for k in (1, 300)
    ]
    assert peaks[1] < 1.2 * peaks[0]
