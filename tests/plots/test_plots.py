"""Tables, plots and data sets."""

import numpy as np
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skselect import (
    HeckmanClassifier,
    HeckmanRegressor,
    NearestNeighborMatcher,
    PropensityMatcher,
    SwitchingRegressor,
    plots,
)
from skselect.datasets import load_lalonde, make_credit, make_matching, make_roy

pytestmark = pytest.mark.usefixtures("close_figures")
NAME = r"<b>$\oops_{$ & co</b>"


def test_names_stay_text(mroz):
    X = mroz.X.rename(columns={"educ": NAME, "age": "two\nlines"})
    model = HeckmanRegressor(outcome_features=[NAME, "exper"]).fit(X, mroz.y)
    table = model.summary()
    assert "<b>" not in table._repr_html_() and "&lt;b&gt;" in table._repr_html_()
    assert NAME in str(table) and r"two\nlines" in str(table)
    assert table.to_frame().loc[("outcome", NAME), "estimate"] == model.coef_[0]
    plots.CoefficientDisplay.from_estimator(
        model, X, mroz.y
    ).figure_.canvas.draw()  # mathtext would raise


def test_text_columns_line_up(lalonde):
    lines = str(
        PropensityMatcher("treat").fit(lalonde.X, lalonde.y).balance(lalonde.X)
    ).splitlines()
    rules = [i for i, line in enumerate(lines) if set(line) == {"-"}]
    assert len({len(line) for line in lines[rules[0] : rules[-1]]}) == 1


@pytest.mark.parametrize(
    "matcher",
    [
        PropensityMatcher(0),
        NearestNeighborMatcher(0),
        PropensityMatcher(0, estimand="ate", scale="probability", exact=6, adjust=2),
    ],
)
def test_matching_plots_show_the_matchers_numbers(matcher):
    data = make_matching(1500, random_state=0)
    X = np.c_[data.X, data.X[:, 3] > 0]
    pipeline = make_pipeline(StandardScaler(), matcher).fit(X, data.y)
    _, ax = pyplot.subplots()
    overlap = plots.OverlapDisplay.from_estimator(pipeline, ax=ax)
    assert overlap.ax_ is ax and overlap.is_supported.any()
    assert_allclose(overlap.shares.sum(axis=1), 1)
    balance = plots.BalanceDisplay.from_estimator(pipeline, X)
    assert_allclose(
        np.sort(balance.after),
        np.sort(np.abs(matcher.balance(pipeline[0].transform(X))["smd_after"])),
    )
    effect = plots.EffectDisplay.from_estimator(pipeline)
    assert (np.abs(effect.values - 2) < 4 * effect.standard_errors).all()
    if isinstance(matcher, PropensityMatcher):
        assert plots.BandwidthDisplay.from_estimator(pipeline).used == matcher.bandwidth_
        assert (
            np.diff(plots.SensitivityDisplay.from_estimator(pipeline, X, data.y).kept) < 0
        ).all()
    else:
        with pytest.raises(ValueError, match="needs a fitted PropensityMatcher"):
            plots.BandwidthDisplay.from_estimator(pipeline)


def test_sensitivity_equals_refitting():
    data = make_matching(500, random_state=0)
    matcher = PropensityMatcher(0).fit(data.X, data.y)
    display = plots.SensitivityDisplay.from_estimator(
        matcher, data.X, data.y, bandwidths=[0.2, 1.0], trims=[0, 0.1]
    )
    assert display.effects[1, 0] == pytest.approx(
        matcher.set_params(bandwidth=0.2, trim=0.1).fit(data.X, data.y).effect_
    )


@pytest.mark.parametrize("Matcher", [PropensityMatcher, NearestNeighborMatcher])
def test_effect_bands_cover(Matcher):
    z = []
    for seed in range(40):
        data = make_matching(1500, random_state=seed)
        display = plots.EffectDisplay.from_estimator(Matcher(0).fit(data.X, data.y))
        z.append((display.values - 2) / display.standard_errors)
        pyplot.close(display.figure_)
    assert 0.91 < np.mean(np.abs(z) < 1.96) < 0.995


def test_resampling_plots():
    data, options = make_roy(500, random_state=0), {"n_resamples": 10, "random_state": 0}
    waterfall = plots.DecompositionDisplay.from_estimator(
        PropensityMatcher(0), data.X, data.y, **options
    )
    assert waterfall.terms[:3].sum() == pytest.approx(waterfall.terms[3])
    spread = plots.BootstrapDisplay.from_estimator(PropensityMatcher(0), data.X, data.y, **options)
    assert len(spread.draws) == 10 and spread.interval[0] < spread.interval[1]


@pytest.mark.parametrize(
    ("model", "make"),
    [
        (HeckmanClassifier(outcome_features=[0, 1, 2]), make_credit),
        (SwitchingRegressor(0, outcome_features=[1, 2], method="ml"), make_roy),
    ],
)
def test_profile_peaks_at_the_estimate(model, make):
    data = make(1000, random_state=0)
    display = plots.RhoProfileDisplay.from_estimator(model.fit(data.X, data.y), data.X, data.y)
    assert 0 <= model.log_likelihood_ - display.log_likelihood.max() < 0.1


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
