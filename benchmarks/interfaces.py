"""Time every public feature through each container, and how cost grows with the data."""

import pickle
import subprocess
import sys
import tempfile
import tracemalloc
import warnings

import numpy as np
import pandas as pd
import polars as pl
from compare import duration
from contenders import best_time
from simulation import arguments, publish
from sklearn.base import clone
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import skselect as sk
from skselect.datasets import make_credit, make_matching, make_selection
from skselect.model_selection import TreatmentKFold

PAGE = "performance.md"
CONTAINERS = {
    "numpy": lambda X: X,
    "pandas": lambda X: pd.DataFrame(X).add_prefix("x"),
    "polars": pl.DataFrame,
}
MOST = slice(0, -1)


def seconds(call, budget=0.3):
    return best_time(call, budget)[0]


def models(n, k):
    """Each estimator with data for it."""
    selection, credit, matching = (
        make(n, k, random_state=2) for make in (make_selection, make_credit, make_matching)
    )
    return {
        "two-step": (sk.HeckmanRegressor(outcome_features=MOST), selection.X, selection.y),
        "ML": (sk.HeckmanRegressor(outcome_features=MOST, method="ml"), selection.X, selection.y),
        "classifier": (sk.HeckmanClassifier(outcome_features=MOST), credit.X, credit.y),
        "Mills transformer": (
            sk.InverseMillsTransformer(outcome_features=MOST),
            selection.X,
            selection.y,
        ),
        "switching": (sk.SwitchingRegressor(0, outcome_features=MOST), matching.X, matching.y),
        "local linear matcher": (sk.PropensityMatcher(0), matching.X, matching.y),
        "nearest neighbour": (sk.NearestNeighborMatcher(0), matching.X, matching.y),
        "Student's t": (
            sk.HeckmanRegressor(outcome_features=MOST, method="ml", errors="t"),
            selection.X,
            selection.y,
        ),
        "any regressor": (
            sk.SelectionCorrectedRegressor(LinearRegression(), outcome_features=MOST),
            selection.X,
            selection.y,
        ),
        "any classifier": (
            sk.SelectionCorrectedClassifier(LogisticRegression(), outcome_features=MOST),
            credit.X,
            credit.y,
        ),
        "Mahalanobis, 3 columns": (
            sk.MahalanobisMatcher(0, features=[1, 2, 3]),
            matching.X,
            matching.y,
        ),
        "smoother": (sk.LocalLinearRegressor(), matching.X[:, 1:2].copy(), matching.y),
    }


def containers(write):
    rows = []
    for name, (model, X, y) in models(300_000, 15).items():
        method = "predict" if hasattr(model, "predict") else "transform"
        fits, calls, single = [], [], []
        for wrap in CONTAINERS.values():
            data, row = wrap(X), wrap(X[:1])
            fits.append(seconds(lambda m=model, d=data, y=y: m.fit(d, y)))
            call, plain = getattr(model, method), LinearRegression().fit(data[:99], np.arange(99))
            calls.append(seconds(lambda c=call, d=data: c(d)))
            single.append(
                seconds(lambda c=call, r=row: c(r)) / seconds(lambda p=plain, r=row: p.predict(r))
            )
        cells = [" / ".join(map(duration, times)) for times in (fits, calls)]
        small = seconds(lambda m=model, X=X, y=y: m.fit(X[:1000], y[:1000]))
        rows.append([name, duration(small), *cells, " / ".join(f"{r:.1f}" for r in single)])
    header = [
        "",
        "fit 1,000 rows",
        "fit",
        "predict or transform",
        "one row ÷ LinearRegression",
    ]
    publish(PAGE, "containers", header, rows, write)


def feature_calls(n):
    own = models(n, 15)
    (heckman, X, y), (matcher, M, outcome) = own["two-step"], own["local linear matcher"]
    classifier, C, labels = own["classifier"]
    rng = np.random.default_rng(0)
    fitted, matched = clone(heckman).fit(X, y), matcher.fit(M, outcome)
    classifier.fit(C, labels)
    clusters, strata = rng.integers(n // 5, size=n), np.c_[M, rng.integers(n // 100, size=n)]
    frame, squares = pd.DataFrame(X).add_prefix("x"), "~ x0 + I(x0**2) + x0:x1 + bs(x2, df=4)"
    formulas = sk.HeckmanRegressor(outcome_features=squares).fit(frame, y)
    pairs = sk.NearestNeighborMatcher(0, optimal=True).fit(M, outcome)

    def match(data=M, **options):
        return sk.PropensityMatcher(0, **options).fit(data, outcome)

    return {
        "two-step in a Pipeline with a scaler": lambda: make_pipeline(
            StandardScaler(), heckman
        ).fit(X, y),
        "two-step, a cluster for every 5 rows": lambda: heckman.fit(X, y, clusters=clusters),
        "`transform`": lambda: fitted.transform(X),
        "`predict_interval`, selected": lambda: fitted.predict_interval(X, "selected"),
        "`marginal_effects`": lambda: fitted.marginal_effects(X),
        "classifier's `predict_proba`, unselected": lambda: classifier.predict_proba(
            C, "unselected"
        ),
        "two-step with a formula of 7 terms": lambda: formulas.fit(frame, y),
        "its `predict`": lambda: formulas.predict(frame),
        "its `marginal_effects`": lambda: formulas.marginal_effects(frame),
        "`lee_bounds`": lambda: sk.lee_bounds(M, y, 0),
        "matcher": match,
        "matcher, Gaussian kernel": lambda: match(kernel="gaussian"),
        "matcher, heavy ties": lambda: match(np.c_[M[:, 0], M[:, 1:5].round()]),
        "matcher, a stratum for every 100 rows": lambda: match(strata, exact=-1),
        "matcher, ATE": lambda: match(estimand="ate"),
        "matcher, linear outcome model": lambda: match(outcome_model="linear"),
        "matcher's `fit_transform`": lambda: matcher.fit_transform(M, outcome),
        "`balance`": lambda: matched.balance(M),
        "`predict_effect`, first call": lambda: pickle.loads(pickle.dumps(matched)).predict_effect(
            M
        ),
        "`decompose_bias` and `test`, no resamples": lambda: sk.decompose_bias(
            matcher, M, outcome, n_resamples=0
        ).test(),
        "matcher's `sensitivity`": lambda: sk.sensitivity(matched, M, outcome),
        "`effect_by`, 2 subgroups": lambda: matched.effect_by(M, outcome, M[:, 1] > 0),
        "optimal pairs on the score": lambda: pairs.fit(M, outcome),
        "their `matched_data`": lambda: pairs.matched_data(M),
    }


def features(write):
    small, large = feature_calls(3000), feature_calls(300_000)
    rows = [
        [name, duration(seconds(small[name])), duration(seconds(large[name]))] for name in small
    ]
    publish(PAGE, "features", ["", "3,000 rows", "300,000 rows"], rows, write)


def search_row(name, n_rows, **options):
    data, matcher = make_matching(n_rows, 15, random_state=2), sk.PropensityMatcher(0, **options)

    def search(memory=None):
        grid = {"bandwidth": [0.1, 0.3, 1.0], "trim": [0.02, 0.1]}
        own = clone(matcher).set_params(memory=memory)
        return GridSearchCV(own, grid, cv=TreatmentKFold(0, 3)).fit(data.X, data.y)

    def cached_search():
        with tempfile.TemporaryDirectory() as folder:
            return search(folder)

    fit = seconds(lambda: matcher.fit(data.X, data.y), 3)
    cells = [f"{duration(own)} ({own / fit:.1f})" for own in map(seconds, (search, cached_search))]
    return [f"{name}, {n_rows:,} × 15", duration(fit), *cells]


def searches(write):
    boosting = HistGradientBoostingRegressor(random_state=0)
    rows = [
        search_row("default", 300_000),
        search_row("boosting as the outcome model", 100_000, outcome_model=boosting),
    ]
    publish(PAGE, "searches", ["matcher", "one fit", "search", "with `memory`"], rows, write)


def peak_memory(model, X, y):
    tracemalloc.start()
    model.fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def scaling(write):
    names = [name for name in models(100, 20) if name not in ("Mills transformer", "smoother")]
    rows = {name: [name] for name in [*names, "matcher, Gaussian kernel"]}
    previous = {}
    for n, k in [(100_000, 20), (1_000_000, 20), (10_000_000, 20), (20_000, 500)]:
        own = models(n, k)
        own["matcher, Gaussian kernel"] = (
            sk.PropensityMatcher(0, kernel="gaussian"),
            *own["switching"][1:],
        )
        for name, row in rows.items():
            model, X, y = own[name]
            taken = seconds(lambda m=model, X=X, y=y: m.fit(X, y))
            row.append(
                duration(taken) + (f" ({taken / previous[name]:.1f}x)" if n >= 1_000_000 else "")
            )
            previous[name] = taken
            if n == 1_000_000:
                row.append(f"{peak_memory(model, X, y) / X.nbytes:.2f}")
        del own, model, X, y
    header = ["fit", "100,000 × 20", "1M × 20", "peak memory ÷ X", "10M × 20", "20,000 × 500"]
    publish(PAGE, "scaling", header, rows.values(), write)


def resamples(write):
    rows, own = [], models(20_000, 10)
    for name in ("two-step", "ML", "local linear matcher"):
        model, X, y = own[name]
        if hasattr(model, "bandwidth"):
            model.set_params(bandwidth=model.fit(X, y).bandwidth_)

        def run(count, n_jobs, model=model, X=X, y=y):
            return seconds(lambda: sk.bootstrap(model, X, y, n_resamples=count, n_jobs=n_jobs))

        cold, long = seconds(lambda m=model, X=X, y=y: m.fit(X, y)), run(1500, 1)
        speedups = run(50, 1) / run(50, 2), long / run(1500, 2)
        rows.append(
            [
                name,
                duration(long / 1500),
                f"{long / 1500 / cold:.2f}",
                *(f"{s:.2f}x" for s in speedups),
            ]
        )
    header = [
        "20,000 × 10",
        "a resample",
        "÷ a cold fit",
        "2 jobs, 50 resamples",
        "2 jobs, 1,500 resamples",
    ]
    publish(PAGE, "resamples", header, rows, write)


def pictures(write):
    own, plots = models(1_000_000, 10), sk.plots
    (heckman, X, y), (matcher, M, outcome) = own["ML"], own["local linear matcher"]
    heckman.fit(X, y)
    matcher.fit(M, outcome)
    inputs = {
        plots.OverlapDisplay: [matcher],
        plots.BalanceDisplay: [matcher, M],
        plots.BandwidthDisplay: [matcher],
        plots.SensitivityDisplay: [matcher, M, outcome],
        plots.EffectDisplay: [matcher],
        plots.CoefficientDisplay: [heckman, X, y],
        plots.RhoProfileDisplay: [heckman, X, y],
    }
    times = [
        seconds(lambda d=display, a=args: d.from_estimator(*a).figure_.canvas.draw())
        for display, args in inputs.items()
    ]
    header = [display.__name__.removesuffix("Display") for display in inputs]
    publish(PAGE, "pictures", header, [list(map(duration, times))], write)


def imports(write):
    rows = [
        [
            f"`import {module}`",
            duration(
                seconds(lambda m=module: subprocess.run([sys.executable, "-c", f"import {m}"]), 3)
            ),
        ]
        for module in ("skselect", "sklearn.linear_model")
    ]
    publish(PAGE, "imports", ["", "time"], rows, write)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    args = arguments(__doc__, draws=0)
    for part in (containers, features, searches, scaling, resamples, pictures, imports):
        if not args.parts or part.__name__ in args.parts:
            part(args.write)
