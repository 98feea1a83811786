"""Married women's wages, from the raw data to a paper's tables and figure, in the folder named."""

import sys
from pathlib import Path

from skselect import HeckmanRegressor, compare, plots
from skselect.datasets import load_mroz

women = load_mroz().frame  # the log wage is NaN for those who did not work
X, y = women.drop(columns="lwage"), women["lwage"]
wage = "~ educ + exper + I(exper**2)"
work = wage + " + nwifeinc + age + kidslt6 + kidsge6"
equations = {"outcome_features": wage, "selection_features": work}

two_step = HeckmanRegressor(**equations).fit(X, y)
models = {
    "OLS": two_step.uncorrected(X, y),
    "Two-step": two_step,
    "ML": HeckmanRegressor(**equations, method="ml").fit(X, y),
    "Student's t": HeckmanRegressor(**equations, method="ml", errors="t").fit(X, y),
}
estimates, effects = compare(models, stars=True), two_step.marginal_effects(X)
print(
    estimates, effects, f"Experience: {two_step.wald_test(['exper', 'I(exper ** 2)'])}", sep="\n\n"
)

folder = Path(sys.argv[1] if sys.argv[1:] else "build/wages")
folder.mkdir(parents=True, exist_ok=True)
plots.HiddenSelectionDisplay.from_estimator(two_step, X, y).figure_.savefig(folder / "rho.pdf")
paper = [
    r"\documentclass{article}\usepackage[margin=2cm]{geometry}\usepackage{graphicx}",
    r"\begin{document}",
    estimates.to_latex("Log wages of married women, 1975"),
    effects.to_latex(),
    r"\begin{figure}\centering\includegraphics[width=12cm]{rho}\end{figure}",
    r"\end{document}",
]
(folder / "paper.tex").write_text("\n".join(paper))
