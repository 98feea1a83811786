"""Married women's wages: the two-step, and a likelihood with two maxima."""

import warnings

from skselect import HeckmanRegressor
from skselect.datasets import load_mroz
from skselect.exceptions import MultipleMaximaWarning

mroz = load_mroz()
model = HeckmanRegressor(outcome_features=["educ", "exper", "expersq"], covariance="robust")
print(model.fit(mroz.X, mroz.y).summary(), model.marginal_effects(mroz.X), sep="\n\n")

# Greene's equation has the wage in levels. Its skew gives the likelihood a second, higher maximum,
# which the two-step rejects.
X = mroz.frame.assign(agesq=lambda f: f.age**2, kids=lambda f: f.kidslt6 + f.kidsge6 > 0)
greene = HeckmanRegressor(
    selection_features=["age", "agesq", "faminc", "kids", "educ"],
    outcome_features=["exper", "expersq", "educ", "city"],
    method="ml",
)
with warnings.catch_warnings(action="ignore", category=MultipleMaximaWarning):
    greene.fit(X, X["wage"])
for maximum in greene.local_maxima_:
    print(f"log-likelihood {maximum.log_likelihood:.3f} at rho = {maximum.rho:.3f}")
print(f"reported: rho = {greene.rho_:.3f}")
