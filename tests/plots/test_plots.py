"""The displays show the estimators' numbers."""

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skselect import (
    HeckmanClassifier,
    NearestNeighborMatcher,
    PropensityMatcher,
    SwitchingRegressor,
    plots,
)
from skselect.datasets import make_credit, make_matching, make_roy

pytestmark = pytest.mark.usefixtures("close_figures")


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
@pytest.mark.slow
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


def test_hidden_selection_shows_where_the_conclusion_turns():
    data, loans = make_matching(600, random_state=0), make_credit(1000, random_state=0)
    matcher = PropensityMatcher(0).fit(data.X, data.y)
    model = HeckmanClassifier(outcome_features=[0, 1, 2]).fit(loans.X, loans.y)
    for display in (
        plots.HiddenSelectionDisplay.from_estimator(
            matcher, data.X, data.y, benchmarks={"$a_$": 1}
        ),
        plots.HiddenSelectionDisplay.from_estimator(model, loans.X, loans.y),
    ):
        display.figure_.canvas.draw()
        at_turn = np.interp(display.marks["turns"], display.x, display.bounds[0])
        assert at_turn == pytest.approx(display.null, abs=0.005)


def test_plots_name_their_outcome_and_leave_gaps_blank():
    rng = np.random.default_rng(0)
    x = rng.uniform(-3, 3, 3000)
    X = np.c_[(rng.random(3000) < 0.5 + x / 10) & (np.abs(x) > 1), x]
    y = pd.DataFrame({"wage": x + rng.normal(size=3000), "hours": rng.normal(size=3000)})
    display = plots.EffectDisplay.from_estimator(PropensityMatcher(0).fit(X, y), outcome="hours")
    assert "hours" in display.ax_.get_ylabel() + display.ax_.get_title()
    blank = np.isnan(max((line.get_ydata() for line in display.ax_.lines), key=len))
    assert blank[len(blank) // 2] and not blank[0] and not blank[-1]
