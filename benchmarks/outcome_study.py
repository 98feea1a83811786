"""The matcher's outcome model where the score is wrong, and the search over bandwidth and trim."""

import timeit
import warnings

import numpy as np
from scipy.special import expit
from simulation import arguments, covers, publish, repeat, run
from sklearn.base import clone
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.model_selection import GridSearchCV

from skselect import PropensityMatcher
from skselect.datasets import load_lalonde, make_matching
from skselect.exceptions import ImbalanceWarning
from skselect.metrics import neg_effect_error
from skselect.model_selection import TreatmentKFold


def rmse(errors):
    return np.sqrt(np.mean(errors**2, axis=0))


def sample(rng, x, log_odds, untreated, effect=1.0):
    """X, whose first column is the treatment; y; and the treated rows' mean effect."""
    treated = rng.random(len(x)) < expit(log_odds)
    y = untreated + treated * effect + rng.normal(size=len(x))
    return np.column_stack([treated, x]), y, np.broadcast_to(effect, len(x))[treated].mean()


def plain(rng, n=2000):
    x = rng.normal(size=(n, 3))
    return sample(rng, x, 0.8 * x[:, 0] + 0.4 * x[:, 1] - 0.5, x.sum(axis=1))


def kang_schafer(rng):
    """Kang and Schafer (2007): both models are linear in z, and only functions of z are seen."""
    z = rng.normal(size=(1000, 4))
    a, b, c, d = z.T
    x = [np.exp(a / 2), b / (1 + np.exp(a)) + 10, (a * c / 25 + 0.6) ** 3, (b + d + 20) ** 2]
    untreated = 210 + z @ [27.4, 13.7, 13.7, 13.7]
    return sample(rng, np.column_stack(x), z @ [-1, 0.5, -0.25, -0.1], untreated, 0.0)


def squares(rng):
    x = rng.normal(size=(2000, 5))
    shared = x[:, 0] ** 2 - 1
    return sample(rng, x, 0.5 * shared + 0.5 * x[:, 1] - 0.7, shared + x[:, 1] + x[:, 2])


def products(rng):
    x = rng.normal(size=(2000, 5))
    shared = x[:, 0] * x[:, 1]
    return sample(rng, x, 0.7 * shared + 0.5 * x[:, 2] - 0.7, shared + x[:, 0] + x[:, 2])


def thresholds(rng):
    x = rng.normal(size=(2000, 5))
    shared = 1.0 * (np.abs(x[:, 0]) > 1) + (x[:, 1] > 0.5)
    return sample(rng, x, shared - 1.3, 2 * shared + x[:, 2])


def skewed(rng):
    z = rng.normal(size=(2000, 4))
    return sample(rng, np.exp(z), 0.6 * z[:, 0] - 0.6 * z[:, 1] - 0.7, z @ [1, -1, 0.5, 0])


def varying(rng):
    x = rng.normal(size=(2000, 5))
    untreated = np.sin(2 * x[:, 0]) + x[:, 1] + x[:, 2]
    return sample(rng, x, 0.8 * x[:, 0] + 0.4 * x[:, 1] - 0.5, untreated, 1 + x[:, 0] + x[:, 3])


def rising(rng, n=10_000):
    x = rng.normal(size=(n, 3))
    log_odds = 1.2 * x[:, 0] + 0.6 * x[:, 1] - 0.5
    return sample(rng, x, log_odds, x.sum(axis=1), 1 + log_odds)


def coded(rng):
    X, y, truth = plain(rng)
    X[:, 1] = 45 + 10 * X[:, 1]
    X[rng.choice(len(y), 10, replace=False), 1] = 999
    return X, y, truth


def strata(rng):
    group, x = rng.integers(2000, size=40_000), rng.normal(size=40_000)
    level = rng.normal(size=2000)[group] / 2
    return sample(rng, np.column_stack([x, group]), x / 2 + level - 1, x + 2 * level)


def small(rng):
    return plain(rng, 50)


def wide(rng):
    x = rng.normal(size=(2000, 80))
    return sample(rng, x, 0.8 * x[:, 0] + 0.4 * x[:, 1] - 0.5, x @ (1 / np.arange(1, 81)))


FOREST = RandomForestClassifier(50, random_state=0)
# The data, the matcher's options, and the share of the draws that a slow design gets.
DESIGNS = {
    "Kang and Schafer, 1,000": (kang_schafer, {}, 1),
    "the logit omits a square": (squares, {}, 1),
    "the logit omits a product": (products, {}, 1),
    "the logit omits thresholds": (thresholds, {}, 1),
    "the logit omits logarithms": (skewed, {}, 1),
    "effects vary with the covariates": (varying, {}, 1),
    "effects rise with the score, 10,000": (rising, {}, 0.4),
    "ten ages coded 999": (coded, {}, 1),
    "default boosting as the score": (plain, {"propensity": HistGradientBoostingClassifier()}, 0.2),
    "a forest as the score": (plain, {"propensity": FOREST}, 0.2),
    "2,000 strata of 20": (strata, {"exact": [2], "propensity_features": [1]}, 0.2),
    "50 rows": (small, {}, 1),
    "80 columns": (wide, {}, 0.2),
}


def design_draw(seed, name):
    make, options, _ = DESIGNS[name]
    X, y, truth = make(np.random.default_rng(seed))
    matcher = PropensityMatcher(0, **options).fit(X, y)
    return matcher.effect_ - truth, matcher.effect_se_, matcher.summary()["unadjusted"][0] - truth


def designs(draws, write):
    rows = []
    for name, (_, _, share) in DESIGNS.items():
        error, se, unadjusted = repeat(design_draw, int(draws * share), name).T
        cells = (f"{value:.3f}" for value in (rmse(unadjusted), rmse(error), error.mean()))
        rows.append([name, len(error), *cells, f"{covers(error, se):.1f}"])
    header = ["design", "draws", "RMSE, no model", "RMSE", "bias", "coverage %"]
    publish("validation.md", "outcome model", header, rows, write)


def training(draws, write):
    rows = []
    for survey in ("cps", "psid"):
        data = load_lalonde(comparison=survey)
        paper = PropensityMatcher("treat", outcome_model=None, trim=0.02)
        with warnings.catch_warnings(action="ignore", category=ImbalanceWarning):
            paper.fit(data.X, data.y)
        fits = PropensityMatcher("treat").fit(data.X, data.y), paper
        rows.append([survey.upper(), *(f"{m.effect_:,.0f} ({m.effect_se_:,.0f})" for m in fits)])
    header = ["comparison group", "default", "the paper's estimator"]
    publish("validation.md", "training", header, rows, write)


def simulated(**options):
    def make(rng):
        data = make_matching(2000, effect=2.0, random_state=int(rng.integers(2**31)), **options)
        return data.X, data.y, 2.0

    return make


GRID = {"bandwidth": [0.2, 0.6, 2.0], "trim": [0.0, 0.02, 0.1]}
SEARCHES = {
    "poor overlap, one effect": (simulated(separation=2.0, outcome="curved"), "auto"),
    "effects rise with the score": (lambda rng: rising(rng, 2000), "auto"),
    "poor overlap, one effect, no model": (simulated(separation=2.0, outcome="curved"), None),
    "effects rise with the score, no model": (lambda rng: rising(rng, 2000), None),
    "wavy, no model": (simulated(outcome="wavy"), None),
}


def search_draw(seed, name):
    """The chosen candidate's position, then each candidate's error."""
    make, model = SEARCHES[name]
    X, y, truth = make(np.random.default_rng(seed))
    matcher = PropensityMatcher(0, outcome_model=model)
    folds = TreatmentKFold(0, n_splits=3)
    found = GridSearchCV(matcher, GRID, scoring=neg_effect_error, cv=folds, refit=False).fit(X, y)
    fits = [clone(matcher).set_params(**own).fit(X, y) for own in found.cv_results_["params"]]
    return found.best_index_, *(fit.effect_ - truth for fit in fits)


def search(draws, write):
    rows = []
    for name in SEARCHES:
        result = repeat(search_draw, draws // 5, name)
        chosen, errors = result[:, 0].astype(int), result[:, 1:]
        grid, ours = rmse(errors), rmse(errors[np.arange(len(chosen)), chosen])
        bandwidth, trim = divmod(grid.argmin(), len(GRID["trim"]))
        best = f"{GRID['bandwidth'][bandwidth]}, {GRID['trim'][trim]}"
        rows.append([name, best, f"{ours / grid.min():.2f}", f"{grid.max() / grid.min():.2f}"])
    header = ["design", "best bandwidth, trim", "the search's RMSE over the best", "the worst's"]
    publish("validation.md", "search", header, rows, write)


def seconds(matcher, data):
    return min(timeit.repeat(lambda: matcher.fit(data.X, data.y), number=1, repeat=3))


def cost(draws, write):
    rows = []
    for outcome in ("linear", "wavy", "curved"):
        rows.append([outcome])
        for n_samples in (1000, 100_000, 1_000_000):
            data = make_matching(n_samples, 10, outcome=outcome, random_state=0)
            default = PropensityMatcher(0)
            ratio = seconds(default, data) / seconds(PropensityMatcher(0, outcome_model=None), data)
            rows[-1].append(f"{ratio:.1f}x ({len(default.outcome_terms_)})")
    header = ["outcome", "1,000 × 10", "100,000 × 10", "1M × 10"]
    publish("performance.md", "outcome model", header, rows, write)


if __name__ == "__main__":
    run([designs, training, search, cost], arguments(__doc__, draws=500))
