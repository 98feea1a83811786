"""Job training, from the raw data to a report's tables and figures, in the folder named."""

import sys
from pathlib import Path

from skselect import MahalanobisMatcher, PropensityMatcher, compare, plots
from skselect.datasets import load_lalonde

X, y = load_lalonde(return_X_y=True)
score = "~ age + I(age**2) + educ + black + hisp + marr + nodegree + re74 + re75 + I(re75 == 0)"
matcher = PropensityMatcher("treat", propensity_features=score).fit(X, y)
models = {
    "Local linear": matcher,
    "4 neighbours": MahalanobisMatcher("treat", n_neighbors=4).fit(X, y),
    "Optimal pairs": MahalanobisMatcher("treat", optimal=True).fit(X, y),
}
tables = {
    "Balance": matcher.balance(X, terms="~ educ:re74"),
    "Effect of training on earnings in 1978, in dollars": compare(models, stars=True),
    "Effect by marital status": matcher.effect_by(X, y, "marr"),
}
print(*tables.values(), sep="\n\n")

folder = Path(sys.argv[1] if sys.argv[1:] else "build/training")
folder.mkdir(parents=True, exist_ok=True)
plots.OverlapDisplay.from_estimator(matcher).figure_.savefig(folder / "overlap.pdf")
plots.BalanceDisplay.from_estimator(matcher, X).figure_.savefig(folder / "balance.pdf")
paper = [
    r"\documentclass{article}\usepackage[margin=2cm]{geometry}\usepackage{graphicx}",
    r"\begin{document}",
    *(table.to_latex(title) for title, table in tables.items()),
    r"\begin{figure}\includegraphics[width=8.5cm]{overlap}\includegraphics[width=8.5cm]{balance}",
    r"\end{figure}\end{document}",
]
(folder / "paper.tex").write_text("\n".join(paper))
