"""The effect on the treated in the ACIC 2016 competition's data (Dorie et al. 2019).

The data are not part of this repository. The folder must hold x.csv.gz, the 4,802 rows of
covariates, and draws.npz with one row of "treated" and "y", and one "att", for each setting.
"""

import argparse
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from simulation import covers, publish
from sklearn.ensemble import HistGradientBoostingRegressor
from threadpoolctl import threadpool_limits

from skselect import NearestNeighborMatcher, PropensityMatcher


def matching(kind=PropensityMatcher, **options):
    def estimate(x, treated, y):
        matcher = kind("treated", **options).fit(x.assign(treated=treated), y)
        return matcher.effect_, matcher.effect_se_

    return estimate


def double_ml(x, treated, y):
    from doubleml import DoubleMLData, DoubleMLIRM
    from lightgbm import LGBMClassifier, LGBMRegressor

    np.random.seed(0)  # noqa: NPY002 (it draws its folds from the global generator)
    data = DoubleMLData.from_arrays(pd.get_dummies(x).to_numpy(float), y, 1.0 * treated)
    learners = LGBMRegressor(verbose=-1, n_jobs=1), LGBMClassifier(verbose=-1, n_jobs=1)
    model = DoubleMLIRM(data, *learners, score="ATTE").fit()
    return model.coef[0], model.se[0]


def with_lightgbm(x, treated, y):
    from lightgbm import LGBMRegressor

    learner = LGBMRegressor(
        max_depth=3, n_estimators=500, learning_rate=0.15, min_child_samples=5, n_jobs=1, verbose=-1
    )
    return matching(outcome_model=learner)(x, treated, y)


BOOSTING = HistGradientBoostingRegressor(max_depth=3, max_iter=300, early_stopping=False)
METHODS = {
    "default": matching(),
    "outcome model: scikit-learn's boosting, 300 trees": matching(outcome_model=BOOSTING),
    "outcome model: LightGBM, 500 trees": with_lightgbm,
    "the paper's estimator": matching(outcome_model=None, trim=0.02),
    "nearest neighbour, corrected": matching(NearestNeighborMatcher, outcome_model="auto"),
    "DoubleML with LightGBM": double_ml,
}


def one_setting(names, x, treated, y, truth):
    """Each method's error and standard error in standard deviations of y, and its seconds."""
    rows = []
    with warnings.catch_warnings(), threadpool_limits(1):
        warnings.simplefilter("ignore")
        for name in names:
            start = time.perf_counter()
            effect, se = METHODS[name](x, treated, y)
            rows.append([(effect - truth) / y.std(), se / y.std(), time.perf_counter() - start])
    return rows


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("methods", nargs="*", default=list(METHODS))
    parser.add_argument("--write", action="store_true", help="update the table in docs/")
    args = parser.parse_args()
    x, draws = pd.read_csv(args.folder / "x.csv.gz"), np.load(args.folder / "draws.npz")
    settings = zip(draws["treated"], draws["y"].astype(float), draws["att"], strict=True)
    results = np.array(Parallel(-1)(delayed(one_setting)(args.methods, x, *s) for s in settings))
    seconds, rows = np.median(results[:, :, 2], axis=0), []
    for name, (error, se, _), own in zip(
        args.methods, results.transpose(1, 2, 0), seconds, strict=True
    ):
        cells = f"{np.sqrt(np.mean(error**2)):.4f}", f"{covers(error, se):.0f}"
        rows.append([name, *cells, f"{own / seconds[0]:.1f}"])
    header = ["", "RMSE, in sd of y", "coverage %", f"time, relative to the {args.methods[0]}"]
    publish("validation.md", "acic", header, rows, args.write)
    print(f"The {args.methods[0]} took {seconds[0]:.2f} s for the median setting.")


if __name__ == "__main__":
    main()
