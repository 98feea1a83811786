"""A pickle from another version is never used in silence."""

import pickle

import pytest
import sklearn

import skselect
from skselect.datasets import make_matching
from skselect.exceptions import PickleVersionWarning

DATA = make_matching(300, random_state=0)
MATCHER = skselect.PropensityMatcher(0)
STORED = {
    "estimator": lambda: skselect.PropensityMatcher(0).fit(DATA.X, DATA.y),
    "bootstrap": lambda: skselect.bootstrap(MATCHER, DATA.X, DATA.y, n_resamples=3),
    "decomposition": lambda: skselect.decompose_bias(MATCHER, DATA.X, DATA.y, n_resamples=0),
}


@pytest.mark.parametrize("name", STORED)
@pytest.mark.parametrize("library", [skselect, sklearn], ids=["skselect", "scikit-learn"])
def test_another_versions_pickle_warns(name, library, monkeypatch):
    original = STORED[name]()
    stored, version = pickle.dumps(original), library.__version__
    assert str(pickle.loads(stored).summary()) == str(original.summary())
    monkeypatch.setattr(library, "__version__", "9.9.9")
    with pytest.warns(PickleVersionWarning, match=f"pickled by.* {version}.*but this is.* 9.9.9"):
        pickle.loads(stored)


def test_a_pickle_without_a_version_is_from_the_first_release():
    with pytest.warns(PickleVersionWarning, match="pickled by skselect 0.1.0"):
        skselect.LocalLinearRegressor().__setstate__({"degree": 1})
