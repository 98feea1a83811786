"""Greene's wage equation has the wage in levels, whose skew gives the likelihood two maxima."""

import warnings

from skselect import HeckmanRegressor
from skselect.datasets import load_mroz
from skselect.exceptions import MultipleMaximaWarning

women = load_mroz().frame
greene = HeckmanRegressor(
    selection_features="~ age + I(age**2) + faminc + I(kidslt6 + kidsge6 > 0) + educ",
    outcome_features="~ exper + I(exper**2) + educ + city",
    method="ml",
)
with warnings.catch_warnings(action="ignore", category=MultipleMaximaWarning):
    greene.fit(women, women["wage"])
for maximum in greene.local_maxima_:
    print(f"log-likelihood {maximum.log_likelihood:.3f} at rho = {maximum.rho:.3f}")
print(f"reported, as the two-step rejects the higher one: rho = {greene.rho_:.3f}")
