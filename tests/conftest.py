import json
from pathlib import Path

import matplotlib
import pytest
from hypothesis import settings
from matplotlib import pyplot
from threadpoolctl import threadpool_limits

from skselect.datasets import load_lalonde, load_mroz

threadpool_limits(1)  # the tests already run on every core
matplotlib.use("Agg")
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=8, database=None)
settings.load_profile("seeded")


def _reference(name):
    return json.loads((Path(__file__).parent / "reference" / name).read_text())


@pytest.fixture(scope="session")
def selection_reference():
    return _reference("selection.json")


@pytest.fixture(scope="session")
def matching_reference():
    return _reference("matching.json")


@pytest.fixture(scope="session")
def mroz():
    return load_mroz()


@pytest.fixture(scope="session")
def lalonde():
    return load_lalonde()


@pytest.fixture
def close_figures():
    yield
    pyplot.close("all")


@pytest.fixture(scope="session")
def extensions_reference():
    return _reference("extensions.json")
