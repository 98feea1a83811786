"""Each job as skselect and each Python peer would do it. Run by compare.py, one process a time.

A contender takes X and y and returns the call to time, which returns a number to compare.
Imports are local because the peers live in an environment of their own.
"""

import json
import sys
import time
import warnings

import numpy as np

PAPER = {"outcome_model": None, "trim": 0.02}  # the matching peers fit no outcome model
RESAMPLES = 40


def _frame(X, y):
    import pandas as pd

    names = [f"x{j}" for j in range(X.shape[1])]
    return pd.DataFrame(X, columns=names).assign(y=y, s=1.0 * ~np.isnan(y)), names


def _held(X, order):
    """In "C" or "F" order, or as a "pandas" table."""
    return _frame(X, X[:, 0])[0].iloc[:, :-2] if order == "pandas" else np.asarray(X, order=order)


def skselect_heckman(X, y, method="two-step", order="C"):
    from skselect import HeckmanRegressor

    X = _held(X, order)
    model = HeckmanRegressor(outcome_features=slice(0, -1), method=method)
    return lambda: model.fit(X, y).coef_[0]


def skselect_classifier(X, y):
    from skselect import HeckmanClassifier

    return lambda: HeckmanClassifier(outcome_features=slice(0, -1)).fit(X, y).coef_[0]


def gram(X, y, order="C"):
    X = np.asarray(X, order=order)
    return lambda: np.nan * (X.T @ X)[0, 0]


def statsmodels_two_step(X, y, order="C"):
    import statsmodels.api as sm
    from scipy.stats import norm

    X = _held(X, order)

    def fit():
        selected, Z = ~np.isnan(y), np.asarray(sm.add_constant(X))
        index = Z[selected] @ sm.Probit(1.0 * selected, Z).fit(disp=0).params
        design = np.column_stack([Z[selected, :-1], norm.pdf(index) / norm.cdf(index)])
        result = sm.OLS(y[selected], design).fit()
        return result.params[1] + 0 * result.bse[1]

    return fit


def statspai_selection(X, y, function, **options):
    import statspai

    data, names = _frame(X, y)

    def fit():
        result = getattr(statspai, function)(data, "y", names[:-1], "s", names, **options)
        detail = result.detail
        return detail.loc[detail["variable"] == "x0", "coefficient"].iloc[0]

    return fit


def openecon_selection(X, y, function, **options):
    import openecon

    data, names = _frame(X, y)

    def fit():
        call = getattr(openecon, function)
        result = call(data=data, y="y", x=names[:-1], select="s", select_x=names, **options)
        return next(row.estimate for row in result.coefficients if row.term.endswith("x0"))

    return fit


def skselect_matcher(X, y, **options):
    from skselect import PropensityMatcher

    return lambda: PropensityMatcher(0, **options).fit(X, y).effect_


def doubleml_att(X, y):
    from doubleml import DoubleMLData, DoubleMLIRM
    from lightgbm import LGBMClassifier, LGBMRegressor

    data = DoubleMLData.from_arrays(X[:, 1:], y, X[:, 0])
    learners = LGBMRegressor(verbose=-1), LGBMClassifier(verbose=-1)
    return lambda: DoubleMLIRM(data, *learners, score="ATTE").fit().coef[0]


def skselect_neighbors(X, y, **options):
    from skselect import NearestNeighborMatcher

    return lambda: NearestNeighborMatcher(0, support=None, **options).fit(X, y).effect_


def skselect_mahalanobis(X, y, **options):
    from skselect import MahalanobisMatcher

    return lambda: MahalanobisMatcher(0, outcome_model=None, **options).fit(X, y).effect_


def statspai_optimal(X, y, metric):
    import statspai

    data, names = _frame(X, y)
    return lambda: statspai.optimal_match(data, "x0", "y", names[1:], metric=metric).ate


def statspai_matcher(X, y, **options):
    import statspai

    data, names = _frame(X, y)
    return lambda: (
        statspai.psmatch2(data, treat="x0", covariates=names[1:], outcome="y", **options).att
    )


def skselect_curve(X, y):
    from skselect import LocalLinearRegressor

    def fit():
        grid = np.linspace(X.min(), X.max(), 401)
        return np.interp(0.5, grid, LocalLinearRegressor().fit(X, y).predict(grid[:, None]))

    return fit


def skselect_resamples(X, y):
    from skselect import PropensityMatcher, bootstrap

    return lambda: bootstrap(PropensityMatcher(0, **PAPER), X, y, n_resamples=RESAMPLES).estimate


def best_time(call, budget=3.0):
    """The least of repeated runs, at least two unless the first takes over ten seconds."""
    times = []
    while len(times) < 200 and (sum(times) < budget or (len(times) < 2 and times[0] < 10)):
        began = time.perf_counter()
        answer = call()
        times.append(time.perf_counter() - began)
    return min(times), answer


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    path, n_columns, name, options = sys.argv[1:]
    table = np.fromfile(path).reshape(-1, int(n_columns))
    call = globals()[name](table[:, 1:].copy(), table[:, 0].copy(), **json.loads(options))
    seconds, answer = best_time(call)
    print(seconds, float(answer))
