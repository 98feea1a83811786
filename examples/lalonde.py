"""Can matching recover a training experiment's result from survey comparisons?"""

from skselect import NearestNeighborMatcher, PropensityMatcher, decompose_bias
from skselect.datasets import load_lalonde

PAPER = PropensityMatcher("treat", outcome_model=None, trim=0.02)


def with_terms(X):
    return X.assign(age2=X.age**2, educ2=X.educ**2, u74=X.re74 == 0, u75=X.re75 == 0)


for survey in ("cps", "psid"):
    data = load_lalonde(comparison=survey)
    X, y = with_terms(data.X), data.y
    raw = y[X.treat == 1].mean() - y[X.treat == 0].mean()
    print(f"\n{survey.upper()}: experiment {data.experimental_effect:,.0f}, raw gap {raw:,.0f}")
    for name, matcher, outcome in [
        ("default", PropensityMatcher("treat"), y),
        ("the paper's estimator", PAPER, y),
        ("difference-in-differences", PropensityMatcher("treat"), y - X.re75),
        ("nearest neighbour", NearestNeighborMatcher("treat"), y),
    ]:
        matcher.fit(X, outcome)
        print(f"  {name:26}{matcher.effect_:7,.0f} ({matcher.effect_se_:,.0f})")

    # Nobody here was trained, so any difference is bias.
    controls = load_lalonde("controls", survey)
    split = decompose_bias(
        PAPER,
        with_terms(controls.X),
        controls.y,
        impact=data.experimental_effect,
        n_resamples=99,
        random_state=0,
    )
    print(split.summary(), split.by_decile(), f"No bias at any score: {split.test()}", sep="\n\n")
