"""Whether sensitivity intervals, Lee's bounds and the Student-t model cover; and what they cost."""

import timeit
import warnings

import numpy as np
from scipy.stats import logistic
from simulation import arguments, covers, publish, repeat, run
from sklearn.base import clone, is_classifier
from sklearn.dummy import DummyClassifier, DummyRegressor

import skselect as sk

N_ROWS, RHO = 2000, 0.5


def holds(interval, truth):
    return interval[0] <= truth <= interval[1]


def confounded(rng, n, strength):
    """The effect is 1. A hidden normal variable moves the log-odds and y by ``strength``."""
    x, hidden = rng.normal(size=(n, 2)), rng.normal(size=n)
    index = 0.5 * x[:, 0] + 0.3 * x[:, 1] - 0.5
    treated = rng.random(n) < logistic.cdf(index + strength * hidden)
    y = x[:, 0] + 0.5 * x[:, 1] ** 2 + treated + strength * hidden + rng.normal(size=n)
    return np.c_[treated, x], y, index


def true_shares(strength, estimand):
    """By quadrature over the hidden variable."""
    index = confounded(np.random.default_rng(0), 200_000, strength)[2]
    nodes, mass = np.polynomial.hermite_e.hermegauss(31)
    mass, long = mass / mass.sum(), logistic.cdf(index[:, None] + strength * nodes)
    left = strength**2 * (
        1 - sum(((p * nodes) @ mass) ** 2 / (p @ mass) for p in (long, 1 - long)).mean()
    )

    def squares(p):
        return p / (1 - p) if estimand == "att" else 1 / (p * (1 - p))

    shares = left / (1 + left), 1 - squares(long @ mass).mean() / (squares(long) @ mass).mean()
    return np.maximum(shares, 0)


def confounder_draw(seed, matcher, strength, shares):
    X, y, _ = confounded(np.random.default_rng(seed), N_ROWS, strength)
    fit = clone(matcher).fit(X, y)
    found = [sk.sensitivity(fit, X, y, interval=kind) for kind in ("two-sided", "one-sided")]
    plain = found[0].confidence_interval(0, 0)
    return [holds(own, 1) for own in (plain, *(r.confidence_interval(*shares) for r in found))]


def confounders(draws, write):
    matchers = {
        "local linear": sk.PropensityMatcher(0),
        "local linear, ATE": sk.PropensityMatcher(0, estimand="ate"),
        "4 neighbours": sk.NearestNeighborMatcher(0, n_neighbors=4),
    }
    rows = []
    for name, matcher in matchers.items():
        for strength in (0.0, 0.3, 1.0):
            shares = true_shares(strength, matcher.estimand)
            rates = 100 * repeat(confounder_draw, draws // 2, matcher, strength, shares).mean(
                axis=0
            )
            rows.append([name, "{:.1%}, {:.1%}".format(*shares), *(f"{r:.1f}" for r in rates)])
    header = ["matcher", "true shares", "no allowance", "at the true shares", "one-sided ends"]
    publish("validation.md", "confounders", header, rows, write)


def selected_sample(rng, n, is_label):
    x, z, u, noise = rng.normal(size=(4, n))
    y, seen = 0.5 * x - 0.3 + RHO * u + np.sqrt(1 - RHO**2) * noise, 0.3 + 0.7 * x + z + u > 0
    return np.c_[x, z], 1.0 * (y > 0) if is_label else y, seen


def rho_draw(seed, model, truths):
    X, y, seen = selected_sample(np.random.default_rng(seed), N_ROWS, is_classifier(model))
    y = np.where(seen, y, np.nan)
    found = sk.sensitivity(clone(model).fit(X, y), X, y, rho=[RHO])
    return [
        holds(found.curve(term)[1:, 0], truth) if term in found.curves.terms else np.nan
        for term, truth in truths.items()
    ]


def known_rho(draws, write):
    models = {
        "two-step": sk.HeckmanRegressor(rho=0),
        "maximum likelihood": sk.HeckmanRegressor(method="ml", rho=0),
        "`HeckmanClassifier`": sk.HeckmanClassifier(rho=0),
        "any regressor": sk.SelectionCorrectedRegressor(DummyRegressor(), rho=0),
        "any classifier": sk.SelectionCorrectedClassifier(DummyClassifier(), rho=0),
    }
    rows = []
    for name, model in models.items():
        _, y, seen = selected_sample(np.random.default_rng(0), 5_000_000, is_classifier(model))
        truths = {"x0": 0.5, "population mean": y.mean(), "unselected mean": y[~seen].mean()}
        for excluded, columns in (("yes", [0]), ("no", None)):
            own = clone(model).set_params(outcome_features=columns)
            rates = 100 * repeat(rho_draw, draws, own, truths).mean(axis=0)
            rows.append([name, excluded, *("" if np.isnan(r) else f"{r:.1f}" for r in rates)])
    header = ["model", "excluded column", "slope", "population mean", "unselected mean"]
    publish("validation.md", "known rho", header, rows, write)


def attrition_draw(seed, extra, has_cells, n_clusters):
    """The effect is 1. The treatment keeps an ``extra`` share, who are the worst off."""
    rng = np.random.default_rng(seed)
    clusters = np.arange(N_ROWS) % (n_clusters or N_ROWS)
    treated = (rng.random(N_ROWS) < 0.5)[clusters]
    shared, own, cell = *rng.normal(size=(2, N_ROWS)), rng.integers(4, size=N_ROWS)
    chance, y = rng.random(N_ROWS), 0.5 * shared[clusters] + own + cell + treated
    y = np.where(chance < 0.6, y, np.where(treated & (chance < 0.6 + extra), y - 20, np.nan))
    options = {"cells": 1 if has_cells else None, "clusters": clusters if n_clusters else None}
    return holds(sk.lee_bounds(np.c_[treated, cell], y, 0, **options).confidence_interval(), 1)


def attrition(draws, write):
    designs = [(False, None), (True, None), (False, 50)]
    rows = [
        [
            f"{extra:.0%}",
            *(f"{100 * repeat(attrition_draw, draws, extra, *d).mean():.1f}" for d in designs),
        ]
        for extra in (0.0, 0.02, 0.2)
    ]
    header = ["more of the treated are seen", "no cells", "4 cells", "50 clusters"]
    publish("validation.md", "attrition", header, rows, write)


def heavy_tailed(rng, n, df, k=2):
    X, (u, noise) = rng.normal(size=(n, k)), rng.normal(size=(2, n))
    scale = 1.0 if df == np.inf else np.sqrt(df / rng.chisquare(df, n))
    y = 1 + X[:, 0] + scale * (RHO * u + np.sqrt(1 - RHO**2) * noise)
    return X, np.where(0.3 + 0.7 * X[:, 0] + X[:, -1] + scale * u > 0, y, np.nan)


def tails_draw(seed, df, errors):
    X, y = heavy_tailed(np.random.default_rng(seed), N_ROWS, df)
    with warnings.catch_warnings(record=True) as seen:
        warnings.simplefilter("always")
        fit = sk.HeckmanRegressor(outcome_features=[0], method="ml", errors=errors).fit(X, y)
    estimates = fit.coef_[0] - 1, fit.intercept_ - 1, fit.rho_ - RHO
    se = fit.coef_se_[0], fit.intercept_se_, fit.rho_se_
    return *estimates, *se, fit.tail_test_.p_value < 0.05, bool(seen)


def tails(draws, write):
    rows = []
    for name, df in (("t(4)", 4), ("normal", np.inf)):
        for errors in ("t", "normal"):
            found = repeat(tails_draw, draws, df, errors)
            rates = [*covers(found[:, :3], found[:, 3:6]), *(100 * found[:, 6:].mean(axis=0))]
            cells = [f"{rate:.1f}" for rate in rates]
            cells[3] *= errors == "t"
            rows.append([name, errors, f"{np.sqrt(np.mean(found[:, 0] ** 2)):.4f}", *cells])
    header = ["data", "model", "slope's RMSE", "slope", "intercept", "ρ", "rejects normal", "warns"]
    publish("validation.md", "tails", header, rows, write)


def instrument_draw(seed, covariance):
    w, z, u, v, noise = np.random.default_rng(seed).normal(size=(5, N_ROWS))
    x = 0.7 * w + 0.3 * z + v + 0.3 * u
    y = np.where(0.3 + 0.3 * w + z + u > 0, 1 + x + 0.7 * u + 0.5 * v + 0.5 * noise, np.nan)
    columns = {"selection_features": [1, 2], "instrument_features": [1, 2], "outcome_features": [0]}
    fit = sk.HeckmanRegressor(covariance=covariance, **columns).fit(np.c_[x, w, z], y)
    return fit.coef_[0] - 1, fit.mills_coef_ - 0.7, fit.coef_se_[0], fit.mills_coef_se_


def instruments(draws, write):
    rows = []
    for covariance in ("classical", "robust"):
        found = repeat(instrument_draw, draws, covariance)
        rows.append([covariance, *(f"{rate:.1f}" for rate in covers(found[:, :2], found[:, 2:]))])
    header = ["covariance", "endogenous slope", "Mills coefficient"]
    publish("validation.md", "instruments", header, rows, write)


def seconds(function, *arguments):
    with warnings.catch_warnings(action="ignore"):
        return min(timeit.repeat(lambda: function(*arguments), number=1, repeat=5))


def cost(draws, write):
    normal = sk.HeckmanRegressor(outcome_features=slice(-1), method="ml")
    models = {
        "two-step": clone(normal).set_params(method="two-step"),
        "maximum likelihood": normal,
        "Student's t": clone(normal).set_params(errors="t"),
        "`HeckmanClassifier`": sk.HeckmanClassifier(outcome_features=slice(-1)),
    }
    rows, sizes = {}, (1000, 20_000, 200_000)
    for n in sizes:
        X, y = heavy_tailed(np.random.default_rng(0), n, 4, 10)
        times = {}
        for name, model in models.items():
            own = np.where(np.isnan(y), y, y > 1) if is_classifier(model) else y
            times[name] = seconds(model.fit, X, own)
            rows.setdefault(f"a 21-point curve over a fit: {name}", []).append(
                seconds(sk.sensitivity, model, X, own) / times[name]
            )
        ratio = times["Student's t"] / times["maximum likelihood"]
        rows.setdefault("a Student-t fit over a normal one", []).append(ratio)
    table = [[name, *(f"{ratio:.1f}x" for ratio in ratios)] for name, ratios in rows.items()]
    publish(
        "performance.md", "sensitivity cost", ["", *(f"{n:,} × 10" for n in sizes)], table, write
    )


if __name__ == "__main__":
    run([confounders, known_rho, attrition, tails, instruments, cost], arguments(__doc__, 1000))
