"""The public data sets."""

import pytest

from skselect.datasets import load_lalonde


def test_data_sets(mroz, lalonde):
    assert mroz.y.notna().sum() == 428 and len(mroz.X) == 753
    assert lalonde.experimental_effect == pytest.approx(1794.34, abs=0.01)
    for groups, sizes in {
        ("treated", "psid"): (185, 2490),
        ("controls", "cps"): (260, 15_992),
        ("treated", "controls"): (185, 260),
    }.items():
        X, y = load_lalonde(*groups, return_X_y=True)
        assert (X.treat.sum(), (1 - X.treat).sum()) == sizes
        assert (X.dtypes == "float64").all() and y.mean() > 4000
