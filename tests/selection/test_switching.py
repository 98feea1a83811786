"""The Roy model."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import norm
from sklearn.exceptions import ConvergenceWarning

from skselect import PropensityMatcher, SwitchingRegressor, bootstrap
from skselect.datasets import make_roy


@pytest.mark.parametrize("method", ["two-step", "ml"])
def test_switching_recovers_what_matching_misses(method):
    data = make_roy(60_000, random_state=0)
    model = SwitchingRegressor(0, outcome_features=[1, 2], method=method).fit(data.X, data.y)
    gain, treated = data.treated_outcome - data.untreated_outcome, data.X[:, 0] == 1
    assert gain[treated].mean() == pytest.approx(data.att, abs=0.02)
    for name, truth in (("ate", data.ate), ("att", data.att), ("atc", gain[~treated].mean())):
        assert abs(getattr(model, f"{name}_") - truth) < 3 * getattr(model, f"{name}_se_") < 0.1
    assert PropensityMatcher(0).fit(data.X, data.y).effect_ > data.att + 0.5

    curve = model.marginal_treatment_effect([0.1, 0.5, 0.9])
    assert (
        np.abs(curve["estimate"] - 1 + 0.2 * norm.ppf([0.1, 0.5, 0.9])) < 3 * curve["std_error"]
    ).all()
    assert_allclose(model.predict_effect(data.X[:9]), 1 + 0.5 * data.X[:9, 1], atol=0.07)
    assert_allclose(
        model.predict(data.X, "treated"), model.predict_potential_outcomes(data.X)[:, 1]
    )


@pytest.mark.parametrize("regimes", ["separate", "common"])
@pytest.mark.parametrize("covariance", ["classical", "robust"])
def test_switching_standard_errors_agree_with_the_bootstrap(regimes, covariance):
    data = make_roy(3000, rho_treated=0.5, random_state=0)
    model = SwitchingRegressor(0, outcome_features=[1, 2], regimes=regimes, covariance=covariance)
    draws = bootstrap(
        model,
        data.X,
        data.y,
        statistic=lambda m: [m.ate_, m.att_, m.atc_],
        n_resamples=400,
        random_state=0,
    )
    model.fit(data.X, data.y)
    assert_allclose([model.ate_se_, model.att_se_, model.atc_se_], draws.standard_error, rtol=0.12)


@pytest.mark.filterwarnings("ignore::skselect.exceptions.SelectionWarning")
@pytest.mark.parametrize("seed", [256, 269])
def test_a_climb_to_the_boundary_does_not_end_below_the_fit_without_selection(seed):
    rng = np.random.default_rng(seed)
    X, (u, e) = rng.normal(size=(100, 6)), rng.normal(size=(2, 100))
    X, y = np.c_[X, 0.3 + X[:, :5].sum(axis=1) / 8 + u > 0], np.exp(e)
    model = SwitchingRegressor(6, outcome_features=slice(0, 5), method="ml")
    with pytest.warns(ConvergenceWarning, match="boundary"):
        assert model.fit(X, y).likelihood_ratio_test_.statistic > 10
