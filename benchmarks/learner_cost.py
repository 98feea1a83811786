"""What the correction adds to a learner's own time and memory. It needs lightgbm."""

import multiprocessing
import resource
import time

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier, LGBMRegressor
from scipy import sparse
from simulation import arguments, publish
from sklearn.base import is_classifier
from sklearn.linear_model import Ridge

from skselect import SelectionCorrectedClassifier, SelectionCorrectedRegressor


def outcome_and_selection(rng, mean, shared):
    u, noise = rng.normal(size=(2, len(mean)))
    return mean + 0.6 * u + 0.8 * noise, 0.3 + shared @ [0.5, 0.3, -0.3, 1.0] + u > 0


def table(n=200_000, k=20):
    """The last four columns affect selection, and the very last nothing else."""
    rng = np.random.default_rng(0)
    x, shared, level = rng.normal(size=(n, k)), rng.normal(size=(n, 4)), rng.integers(800, size=n)
    mean = np.sin(2 * x[:, 0]) + x[:, 1] * x[:, 2] + shared[:, 0] + rng.normal(size=800)[level] / 2
    x[rng.random(x.shape) < 0.1] = np.nan
    X = pd.DataFrame(np.c_[x, shared]).add_prefix("x")
    X.insert(0, "level", pd.Categorical(level))
    return X, *outcome_and_selection(rng, mean, shared)


def words(per_row, is_skewed, n=50_000, k=20_000):
    """Counts of words that are equally common, or that follow Zipf's law."""
    rng = np.random.default_rng(0)
    draws = rng.random(n * per_row)
    columns = (k**draws - 1 if is_skewed else k * draws).astype(int)
    counts = sparse.csr_array(
        (np.ones(len(draws)), (np.arange(len(draws)) // per_row, columns)), (n, k)
    )
    shared = rng.normal(size=(n, 4))
    mean = counts @ rng.normal(size=k) / np.sqrt(per_row) + shared[:, 0]
    return sparse.hstack([counts, shared], format="csr"), *outcome_and_selection(rng, mean, shared)


JOBS = {
    "LightGBM regressor, 200,000 × 24": (LGBMRegressor(verbose=-1), table, ()),
    "LightGBM classifier, the same": (LGBMClassifier(verbose=-1), table, ()),
    "Ridge, 50,000 × 20,000, 50 Zipf words a row": (Ridge(), words, (50, True)),
    "Ridge, 50 equally common words a row": (Ridge(), words, (50, False)),
    "Ridge, 10 equally common words a row": (Ridge(), words, (10, False)),
}


def measure(learner, X, y, seen, is_corrected):
    """The best of three fits' seconds, and the process's peak memory in MB."""
    y, seconds = 1.0 * (y > 0.5) if is_classifier(learner) else y, []
    wrapper = (
        SelectionCorrectedClassifier if is_classifier(learner) else SelectionCorrectedRegressor
    )
    model = wrapper(learner, selection_features=slice(-4, None), outcome_features=slice(-1))
    for _ in range(3):
        start = time.perf_counter()
        if is_corrected:
            model.fit(X, np.where(seen, y, np.nan))
        else:
            learner.fit(X[seen][:, :-1] if sparse.issparse(X) else X.iloc[seen, :-1], y[seen])
        seconds.append(time.perf_counter() - start)
    return min(seconds), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


if __name__ == "__main__":
    write, rows = arguments(__doc__, 1).write, []
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        for name, (learner, make, options) in JOBS.items():
            data = pool.apply(make, options)  # apart, so that its peak does not count
            (alone, held), (ours, peak) = (
                pool.apply(measure, (learner, *data, own)) for own in (False, True)
            )
            rows.append([name, f"{alone:.2f} s", f"{ours / alone:.1f}x", f"{peak / held:.2f}x"])
    header = ["job", "the learner alone", "time with the correction", "peak memory"]
    publish("performance.md", "learner cost", header, rows, write)
