"""``memory=`` shares fits where that is right, and never changes a result."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import GridSearchCV

from skselect import PropensityMatcher, bootstrap
from skselect.datasets import make_matching
from skselect.model_selection import TreatmentKFold

pytestmark = pytest.mark.filterwarnings("ignore::skselect.exceptions.SelectionWarning")
DATA = make_matching(600, 3, random_state=0)
X, y = pd.DataFrame(DATA.X, columns=list("dabc")).assign(c=lambda f: 1.0 * (f.c > 0)), DATA.y


def n_stored(folder):
    return len(list(folder.rglob("output.pkl")))


@pytest.mark.parametrize("container", [pd.DataFrame, pl.from_pandas, np.array])
def test_a_search_fits_once_for_each_fold(tmp_path, container):
    grid = {"bandwidth": [0.3, 1.0], "trim": [0.0, 0.1], "kernel": ["gaussian", "biweight"]}
    plain, cached = (
        GridSearchCV(PropensityMatcher(0, memory=memory), grid, cv=TreatmentKFold(0, 3))
        .fit(container(X), y)
        .cv_results_["mean_test_score"]
        for memory in (None, str(tmp_path))
    )
    assert_allclose(cached, plain, rtol=1e-9)
    assert n_stored(tmp_path) == 3 + 1


def test_no_other_option_or_data_gets_a_stored_fit(tmp_path):
    options = [
        {},
        {"propensity": "probit"},
        {"propensity": LogisticRegression(), "outcome_model": LinearRegression()},
        {"propensity_features": lambda _: ["a"]},
        {"propensity_features": "~ a + I(a**2)"},
        {"adjust": ["b"]},
        {"outcome_model": "linear", "exact": "c", "estimand": "ate"},
        {"outcome_model": None, "population_share": 0.05},
    ]
    data = [(X.assign(a=X.a**3), y), (X, y**2), (X, y, 1 + X.c), (X, y, None, X.index % 20)]
    for own, arguments in [*((own, (X, y)) for own in options), *(({}, own) for own in data)]:
        for bandwidth in (0.5, 3.0):
            plain, cached = (
                PropensityMatcher("d", bandwidth=bandwidth, memory=memory, random_state=0, **own)
                for memory in (None, str(tmp_path))
            )
            first, second = (model.fit(*arguments).summary() for model in (plain, cached))
            assert_allclose(second["upper_95"], first["upper_95"], rtol=1e-9)
    assert n_stored(tmp_path) == len(options) + len(data)


def test_resamples_are_not_stored(tmp_path):
    plain, cached = (
        bootstrap(PropensityMatcher("d", memory=memory), X, y, n_resamples=5, random_state=0)
        for memory in (None, str(tmp_path))
    )
    assert_allclose(cached.distribution, plain.distribution)
    assert n_stored(tmp_path) == 1
