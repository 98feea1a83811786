"""Both papers on real data. Run by `make demo`; pictures go to the folder named, if any."""

import sys
from pathlib import Path

from sklearn.model_selection import GridSearchCV

from skselect import HeckmanRegressor, PropensityMatcher, bootstrap, decompose_bias, plots
from skselect.datasets import load_lalonde, load_mroz
from skselect.metrics import neg_effect_error
from skselect.model_selection import TreatmentKFold


def with_terms(X):
    """The terms of Dehejia and Wahba's score for the CPS."""
    return X.assign(
        age2=X.age**2,
        age3=X.age**3,
        educ2=X.educ**2,
        educ_re74=X.educ * X.re74,
        u74=X.re74 == 0,
        u75=X.re75 == 0,
    )


print("1. Married women's wages (Mroz), with and without the correction\n")
mroz = load_mroz()
working = mroz.y.notna()
heckman = HeckmanRegressor(outcome_features=mroz.outcome_features).fit(mroz.X, mroz.y)
ols = HeckmanRegressor(outcome_features=mroz.outcome_features, if_fully_observed="ols")
print(heckman.summary(), ols.fit(mroz.X[working], mroz.y[working]).summary(), sep="\n\n")

print("\n2. Job training (NSW against the CPS): a search over bandwidth and trim\n")
nsw = load_lalonde()
X = with_terms(nsw.X)
grid = {"bandwidth": [0.1, 0.3, 1.0, 3.0], "trim": [0.0, 0.02, 0.1]}
search = GridSearchCV(
    PropensityMatcher("treat"),
    grid,
    scoring=neg_effect_error,
    cv=TreatmentKFold("treat", n_splits=3),
    error_score="raise",
)
results = search.fit(X, nsw.y).cv_results_
for params, score in zip(results["params"], results["mean_test_score"], strict=True):
    mark = "  <- chosen" if params == search.best_params_ else ""
    print(f"{params!s:36} estimated error {(-score) ** 0.5:,.0f}{mark}")
matcher = search.best_estimator_
draws = bootstrap(matcher, X, nsw.y, n_resamples=199, random_state=0)
low, high = draws.confidence_interval()
print(f"\n{matcher.summary()}\n")
print(f"Effect {draws.estimate:,.0f}, 95% bootstrap interval {low:,.0f} to {high:,.0f}")
print(f"The experiment found {nsw.experimental_effect:,.0f}")

print("\n3. Why the raw comparison fails: the experiment's controls against the CPS\n")
controls = load_lalonde("controls")
split = decompose_bias(
    PropensityMatcher("treat", outcome_model=None, trim=0.02),  # the paper's settings
    with_terms(controls.X),
    controls.y,
    impact=nsw.experimental_effect,
    random_state=0,
)
print(split.summary())

if len(sys.argv) > 1:
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    displays = {
        "coefficients": plots.CoefficientDisplay.from_estimator(heckman, mroz.X, mroz.y),
        "overlap": plots.OverlapDisplay.from_estimator(matcher),
        "balance": plots.BalanceDisplay.from_estimator(matcher, X),
        "sensitivity": plots.SensitivityDisplay.from_estimator(matcher, X, nsw.y),
        "bootstrap": plots.BootstrapDisplay.from_result(draws),
        "decomposition": plots.DecompositionDisplay.from_result(split),
    }
    for name, display in displays.items():
        display.figure_.savefig(folder / f"{name}.png", dpi=110)
    print(f"\nPictures are in {folder}/")
