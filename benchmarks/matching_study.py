"""Accuracy and coverage of the default matcher, and the decomposition on the Roy model."""

import numpy as np
from simulation import arguments, covers, publish, repeat, run

from skselect import (
    MahalanobisMatcher,
    NearestNeighborMatcher,
    PropensityMatcher,
    bootstrap,
    decompose_bias,
)
from skselect.datasets import make_matching, make_roy

EFFECT = 2.0
DESIGNS = {
    "good overlap, 500": {"n_samples": 500, "separation": 0.6},
    "good overlap, curved, 2,000": {"n_samples": 2000, "separation": 0.6, "outcome": "curved"},
    "poor overlap, curved, 2,000": {"n_samples": 2000, "separation": 2.0, "outcome": "curved"},
    "3% treated, curved, 2,000": {"n_samples": 2000, "base_rate": 0.02, "outcome": "curved"},
    "wavy, 1,000": {"n_samples": 1000, "outcome": "wavy"},
    "10 dummies, curved, 2,000": {
        "n_samples": 2000,
        "n_features": 10,
        "discrete": True,
        "outcome": "curved",
    },
    "heteroskedastic, curved, 5,000": {
        "n_samples": 5000,
        "heteroskedastic": True,
        "outcome": "curved",
    },
    "wavy, 20,000": {"n_samples": 20_000, "outcome": "wavy"},
    "poor overlap, curved, 20,000": {"n_samples": 20_000, "separation": 2.0, "outcome": "curved"},
}
STRENGTHS = {"weak": 0.5, "strong": 1.5}
FIXED_BANDWIDTHS = 0.1 * 2.0 ** np.arange(0, 5, 0.5)


def rmse(errors):
    return np.sqrt(np.mean(errors**2, axis=0))


def accuracy_draw(seed, design):
    data = make_matching(**design, effect=EFFECT, random_state=seed)
    matchers = (
        PropensityMatcher(0),
        NearestNeighborMatcher(0),
        PropensityMatcher(0, outcome_model=None),
    )
    effects = [matcher.fit(data.X, data.y).effect_ - EFFECT for matcher in matchers]
    return *effects, matchers[0].effect_se_


def accuracy(draws, write):
    rows, table = [], []
    for design in DESIGNS.values():
        row = []
        for strength in STRENGTHS.values():
            result = repeat(accuracy_draw, draws, {**design, "covariate_strength": strength})
            ours, neighbor, unadjusted = rmse(result[:, :3])
            row += [ours / neighbor, ours / unadjusted, covers(result[:, 0], result[:, 3])]
        table.append(row)
    for name, row in zip([*DESIGNS, "mean"], [*table, np.mean(table, axis=0)], strict=True):
        rows.append([name, *(f"{value:.1f}" if value > 10 else f"{value:.2f}" for value in row)])
    columns = ("to a neighbour", "to no model", "coverage %")
    header = ["design, rows", *(f"{kind}: {column}" for kind in STRENGTHS for column in columns)]
    publish("validation.md", "matching accuracy", header, rows, write)


def criterion_draw(seed, design):
    data = make_matching(**design, effect=EFFECT, random_state=seed)
    comparison, effects, criteria = data.X[:, 0] == 0, [], []
    for bandwidth in FIXED_BANDWIDTHS:
        matcher = PropensityMatcher(0, bandwidth=bandwidth, support=None, outcome_model=None)
        score, _, left_out = matcher.fit_transform(data.X, data.y)[comparison].T
        squares = (data.y[comparison] - left_out) ** 2
        criteria.append([squares.mean(), np.average(squares, weights=score / (1 - score))])
    chosen = FIXED_BANDWIDTHS[np.argmin(criteria, axis=0)]
    narrowing = min(comparison.sum(), (~comparison).sum()) ** -0.125
    for bandwidth in [*chosen, *chosen * narrowing, *FIXED_BANDWIDTHS]:
        matcher = PropensityMatcher(0, bandwidth=bandwidth, outcome_model=None, trim=0.02)
        effects.append(matcher.fit(data.X, data.y).effect_)
    neighbor = NearestNeighborMatcher(0, trim=0.02).fit(data.X, data.y)
    return np.array([neighbor.effect_, *effects]) - EFFECT


def criterion(draws, write):
    ratios = []
    for design in DESIGNS.values():
        errors = rmse(repeat(criterion_draw, draws // 10, design))
        ratios.append([*errors[1:5], errors[5:].min()] / errors[0])
    rules = ["plain", "weighted toward the treated", "plain, narrowed (the default rule)"]
    rules += ["weighted, narrowed", "each design's best fixed bandwidth, in hindsight"]
    rows = [
        [rule, f"{column.mean():.2f}", f"{column.max():.2f}"]
        for rule, column in zip(rules, np.transpose(ratios), strict=True)
    ]
    publish("validation.md", "criterion", ["rule", "mean RMSE ratio", "worst"], rows, write)


def bootstrap_draw(seed, design):
    data = make_matching(**design, effect=EFFECT, random_state=seed)
    paper = PropensityMatcher(0, outcome_model=None, trim=0.02)
    result = bootstrap(paper, data.X, data.y, n_resamples=99, random_state=seed)
    # Plotting positions (i / 100) make 99 resamples behave like many.
    low, high = np.quantile(result.distribution, [0.025, 0.975], method="weibull")
    return result.estimate - EFFECT, result.standard_error, low < EFFECT < high


def resampling(draws, write):
    rows = []
    for name, design in DESIGNS.items():
        count = draws // 2 if design["n_samples"] < 10_000 else draws // 4
        result = repeat(bootstrap_draw, count, design)
        normal = covers(result[:, 0], result[:, 1])
        rows.append([name, count, f"{100 * result[:, 2].mean():.1f}", f"{normal:.1f}"])
    header = ["design, rows", "draws", "percentile coverage %", "normal coverage %"]
    publish("validation.md", "bootstrap coverage", header, rows, write)


def roy_draw(seed, n_samples, rho):
    data = make_roy(n_samples, rho_untreated=rho, random_state=seed)
    matcher = PropensityMatcher(0, propensity="probit", support=data.support)
    split = decompose_bias(matcher, data.X, data.untreated_outcome, n_resamples=0)
    return split.nonoverlap, split.weighting, split.selection, split.test().p_value


def roy(draws, write):
    rows = []
    for n_samples, rho in [
        (500, 0.0),
        (2000, 0.0),
        (10_000, 0.0),
        (2000, 0.1),
        (2000, 0.2),
        (10_000, 0.5),
    ]:
        result, truth = repeat(roy_draw, draws, n_samples, rho), make_roy(1, rho_untreated=rho)
        terms = zip(result.mean(axis=0), ("nonoverlap", "weighting", "selection"), strict=False)
        cells = [f"{mean:.3f} ({truth[name]:.3f})" for mean, name in terms]
        rows.append([f"{n_samples:,}", rho, *cells, f"{100 * np.mean(result[:, 3] < 0.05):.1f}"])
    header = ["rows", "ρ", "B1 (truth)", "B2 (truth)", "B3 (truth)", "test rejects %"]
    publish("validation.md", "roy", header, rows, write)


def mahalanobis_draw(seed, size, model):
    data = make_matching(*size, effect=2.0, random_state=seed)
    fit = MahalanobisMatcher(0, outcome_model=model).fit(data.X, data.y)
    return fit.effect_ - 2, fit.effect_se_


def mahalanobis(draws, write):
    rows = []
    for size in ((500, 3), (2000, 5), (2000, 10)):
        found = [repeat(mahalanobis_draw, 300, size, own).T for own in (None, "linear", "auto")]
        cells = [f"{error.mean():+.3f} ({covers(error, se):.0f})" for error, se in found]
        rows.append(["{:,} × {}".format(*size), *cells])
    publish("validation.md", "mahalanobis", ["", "no model", "linear", "the default"], rows, write)


if __name__ == "__main__":
    run([accuracy, criterion, resampling, roy, mahalanobis], arguments(__doc__, draws=2000))
