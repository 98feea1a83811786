"""Coverage under informative survey weights and under clusters, for every standard error."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit
from simulation import arguments, covers, publish, repeat, run
from sklearn.base import clone
from sklearn.linear_model import LinearRegression

import skselect as sk

N_ROWS = 2000
CLUSTER_COUNTS = (10, 50, 200)


class Case(NamedTuple):
    estimator: object
    kind: str  # of data
    attribute: str
    truth: float


CASES = {
    "two-step, slope": Case(sk.HeckmanRegressor(outcome_features=[0]), "wage", "coef", 1),
    "two-step, Mills": Case(sk.HeckmanRegressor(outcome_features=[0]), "wage", "mills_coef", 0.5),
    "ML, slope": Case(sk.HeckmanRegressor(outcome_features=[0], method="ml"), "wage", "coef", 1),
    "classifier, slope": Case(sk.HeckmanClassifier(outcome_features=[0]), "label", "coef", 0.5),
    "any learner, Mills": Case(
        sk.SelectionCorrectedRegressor(LinearRegression(), outcome_features=[0]),
        "wage",
        "mills_coef",
        0.5,
    ),
    "switching two-step, ATT": Case(
        sk.SwitchingRegressor(0, outcome_features=[1]), "roy", "effect", 1
    ),
    "switching ML, ATT": Case(
        sk.SwitchingRegressor(0, outcome_features=[1], method="ml"), "roy", "effect", 1
    ),
    "local linear matcher": Case(sk.PropensityMatcher(0), "matching", "effect", 1),
    "1 neighbour": Case(sk.NearestNeighborMatcher(0), "matching", "effect", 1),
    "4 neighbours": Case(sk.NearestNeighborMatcher(0, n_neighbors=4), "matching", "effect", 1),
    "local linear, whole clusters treated": Case(sk.PropensityMatcher(0), "sites", "effect", 1),
    "1 neighbour, whole clusters treated": Case(sk.NearestNeighborMatcher(0), "sites", "effect", 1),
}


def observed(kind, x, z, u, v, rng, clusters):
    """X and y from four standard normal variables."""
    if kind in ("matching", "sites"):
        treated = rng.random(len(x)) < expit(0.6 * x + 0.3 * z - 0.5)
        if kind == "sites":
            treated = clusters % 5 < 2
        return np.column_stack([treated, x, z]), x + 0.5 * z + treated + v
    error, selected = 0.5 * u + np.sqrt(0.75) * v, 0.3 + 0.5 * x + z + u > 0
    if kind == "roy":
        return np.column_stack([selected, x, z]), x + selected + error
    outcome = 1 + x + error if kind == "wage" else 0.5 * x - 0.3 + error > 0
    return np.column_stack([x, z]), np.where(selected, outcome, np.nan)


def survey(kind, rng):
    """The chance of being sampled varies ninefold, with a covariate and the outcome's error."""
    variables = rng.normal(size=(4, 2 * N_ROWS))
    X, y = observed(kind, *variables, rng, None)
    is_treated = X[:, 0] if kind in ("matching", "roy") else 0
    chance = 0.1 + 0.8 * expit(0.5 * variables[0] + 1.5 * variables[3] * (1 - 2 * is_treated))
    rows = rng.random(2 * N_ROWS) < chance
    return X[rows], y[rows], {"sample_weight": np.rint(1000 / chance[rows])}


def clustered(kind, rng, n_clusters):
    """Half of the variance of every column and error is shared within a cluster."""
    clusters = np.arange(N_ROWS) % n_clusters
    shared = rng.normal(size=(4, n_clusters))[:, clusters]
    variables = (shared + rng.normal(size=(4, N_ROWS))) / np.sqrt(2)
    return *observed(kind, *variables, rng, clusters), {"clusters": clusters}


def sample(case, seed, n_clusters):
    rng = np.random.default_rng(seed)
    return survey(case.kind, rng) if n_clusters is None else clustered(case.kind, rng, n_clusters)


def first(model, name):
    return np.ravel(getattr(model, name))[0]


def coverage_draw(seed, case, n_clusters):
    X, y, metadata = sample(case, seed, n_clusters)
    model = clone(case.estimator).fit(X, y, **metadata)
    return first(model, f"{case.attribute}_") - case.truth, first(model, f"{case.attribute}_se_")


def coverage(draws, write):
    rows = []
    for name, case in CASES.items():
        rows.append([name])
        for n_clusters in (None, *CLUSTER_COUNTS):
            if n_clusters is None and case.kind == "sites":
                rows[-1].append("")
                continue
            error, se = repeat(coverage_draw, draws, case, n_clusters).T
            rows[-1].append(f"{covers(error, se, n_clusters - 1 if n_clusters else np.inf):.1f}")
    header = ["", "survey weights", *(f"{count} clusters" for count in CLUSTER_COUNTS)]
    publish("validation.md", "survey coverage", header, rows, write)


def agreement_draw(seed, case, n_clusters):
    X, y, metadata = sample(case, seed, n_clusters)
    model = clone(case.estimator).fit(X, y, **metadata)
    statistic = f"{case.attribute}_" if case.attribute == "mills_coef" else None
    draws = sk.bootstrap(
        model, X, y, statistic=statistic, n_resamples=200, random_state=seed, **metadata
    )
    return first(model, f"{case.attribute}_se_") / np.ravel(draws.standard_error)[0]


def agreement(draws, write):
    rows = []
    for name, case in CASES.items():
        if not isinstance(case.estimator, sk.NearestNeighborMatcher) and case.kind != "sites":
            ratios = [
                repeat(agreement_draw, draws // 200, case, count) for count in (None, 50, 200)
            ]
            rows.append([name, *(f"{own.mean():.2f}" for own in ratios)])
    header = ["", "survey weights", "50 clusters", "200 clusters"]
    publish("validation.md", "bootstrap agreement", header, rows, write)


def size_draw(seed, case, n_clusters):
    X, y, metadata = sample(case, seed, n_clusters)
    split = sk.decompose_bias(case.estimator, X, y - X[:, 0], n_resamples=0, **metadata)
    return split.test().p_value < 0.05, np.mean(split.by_decile()["p_value"] < 0.05)


def test_size(draws, write):
    rows = []
    for name in ("local linear matcher", "local linear, whole clusters treated"):
        counts = (None, *CLUSTER_COUNTS) if CASES[name].kind == "matching" else CLUSTER_COUNTS
        rates = [
            100 * repeat(size_draw, draws, CASES[name], count).mean(axis=0) for count in counts
        ]
        cells = [f"{joint:.1f} / {single:.1f}" for joint, single in rates]
        rows.append([name, *[""] * (4 - len(cells)), *cells])
    header = ["", "survey weights", *(f"{count} clusters" for count in CLUSTER_COUNTS)]
    publish("validation.md", "clustered test size", header, rows, write)


if __name__ == "__main__":
    run([coverage, agreement, test_size], arguments(__doc__, draws=2000))
