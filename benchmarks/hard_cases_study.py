"""Inputs that break an assumption, and how often clean data draw a warning."""

import warnings

import numpy as np
from scipy.special import expit
from simulation import arguments, covers, publish, repeat, run
from sklearn.base import clone
from sklearn.linear_model import LinearRegression

import skselect as sk
from skselect.datasets import make_credit, make_matching, make_roy, make_selection

MOST = slice(0, -1)
CLEAN = {
    "two-step": (sk.HeckmanRegressor(outcome_features=MOST), make_selection),
    "ML": (sk.HeckmanRegressor(outcome_features=MOST, method="ml"), make_selection),
    "classifier": (sk.HeckmanClassifier(outcome_features=MOST), make_credit),
    "Mills transformer": (sk.InverseMillsTransformer(outcome_features=MOST), make_selection),
    "any learner": (
        sk.SelectionCorrectedRegressor(LinearRegression(), outcome_features=MOST),
        make_selection,
    ),
    "switching": (sk.SwitchingRegressor(0, outcome_features=MOST), make_roy),
    "switching ML": (sk.SwitchingRegressor(0, outcome_features=MOST, method="ml"), make_roy),
    "local linear matcher": (sk.PropensityMatcher(0), make_matching),
    "nearest neighbour": (sk.NearestNeighborMatcher(0), make_matching),
}


def fit_and_listen(estimator, X, y):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        return clone(estimator).fit(X, y), bool(caught)


def warning_draw(seed, estimator, make, n_rows):
    data = make(n_rows, random_state=seed)
    return fit_and_listen(estimator, data.X, data.y)[1]


def false_alarms(draws, write):
    sizes, rows = (500, 1000, 5000), []
    for name, case in CLEAN.items():
        rates = [100 * repeat(warning_draw, draws // 2, *case, size).mean() for size in sizes]
        rows.append([name, *(f"{rate:.1f}" for rate in rates)])
    header = ["", *(f"{size:,} rows" for size in sizes)]
    publish("validation.md", "false alarms", header, rows, write)


def skew_draw(seed, options):
    rng = np.random.default_rng(seed)
    x, z, u = rng.normal(size=(3, 2000))
    error = (rng.lognormal(0, 0.5, 2000) - np.exp(0.125)) / 0.604
    y = np.where(0.3 + 0.7 * x + 0.5 * z + u > 0, 1 + x + error, np.nan)
    estimator = sk.HeckmanRegressor(outcome_features=[0], **options)
    model, warned = fit_and_listen(estimator, np.column_stack([x, z]), y)
    return model.intercept_ - 1, model.intercept_se_, warned


def skew(draws, write):
    fits = {
        "two-step": {},
        "ML": {"method": "ml"},
        "ML, `rho_search=False`": {"method": "ml", "rho_search": False},
        'ML, `rho_search="highest"`': {"method": "ml", "rho_search": "highest"},
    }
    results = {name: repeat(skew_draw, draws // 2, options).T for name, options in fits.items()}
    plain, rows = np.abs(results["ML, `rho_search=False`"][0]), []
    for name, (error, se, warned) in results.items():
        silent = np.sum((np.abs(error) > 4 * se) & (warned == 0))
        worse = "" if name == "two-step" else np.sum(np.abs(error) > plain + 1e-6)
        rmse = np.sqrt(np.mean(error**2))
        rows.append([name, f"{rmse:.3f}", f"{covers(error, se):.1f}", silent, worse])
    header = ["", "RMSE", "coverage %", "misses by 4 SE, unwarned", "fits worse than no search"]
    publish("validation.md", "skew", header, rows, write)


def noise_draw(seed, matcher, design):
    rng = np.random.default_rng(seed)
    x, noise = rng.normal(size=(2000, 3)), rng.normal(size=2000)
    index = 0.8 * (x[:, 0] + x[:, 1] / 2)
    is_rare = design.endswith("events")
    treated = rng.random(2000) < expit(index - 2.5 if is_rare else 1.5 * index - 0.5)
    y = {
        "unequal variances": 0.3 * x[:, 0] + np.exp(0.75 * index) * noise,
        "covariates that predict the outcome": x[:, 0] - x[:, 1] + 2 * x[:, 2] + noise,
        "0.5% events": 1.0 * (rng.random(2000) < 0.005),
        "2% events": 1.0 * (rng.random(2000) < 0.02),
    }[design]
    model = clone(matcher).fit(np.column_stack([treated, x]), y)
    return model.effect_, model.effect_se_


def noise(draws, write):
    matchers = {
        "local linear": sk.PropensityMatcher(0, outcome_model=None, trim=0.02),
        "1 neighbour": sk.NearestNeighborMatcher(0, trim=0.02),
        "1 neighbour, `variance_neighbors=0`": sk.NearestNeighborMatcher(
            0, trim=0.02, variance_neighbors=0
        ),
    }
    designs = [
        "unequal variances",
        "covariates that predict the outcome",
        "0.5% events",
        "2% events",
    ]
    rows = []
    for design in designs:
        results = [repeat(noise_draw, draws, matcher, design).T for matcher in matchers.values()]
        cells = [f"{covers(e, se):.1f} ({se.mean() / e.std():.2f})" for e, se in results]
        rows.append([design, *cells])
    publish("validation.md", "matching noise", ["", *matchers], rows, write)


if __name__ == "__main__":
    run([false_alarms, skew, noise], arguments(__doc__, draws=2000))
