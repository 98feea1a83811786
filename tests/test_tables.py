"""Tables as text, HTML, LaTeX and Markdown."""

import re

import numpy as np
import pytest
import statsmodels.api as sm
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LinearRegression

from skselect import HeckmanRegressor, PropensityMatcher, compare, plots
from skselect.tables import format_number

pytestmark = pytest.mark.usefixtures("close_figures")
NAME = r"<b>$\oops_{$ & co</b>"


def test_names_stay_text(mroz):
    X = mroz.X.rename(columns={"educ": NAME, "age": "two\nlines"})
    model = HeckmanRegressor(outcome_features=[NAME, "exper"]).fit(X, mroz.y)
    table = model.summary()
    assert "<b>" not in table._repr_html_() and "&lt;b&gt;" in table._repr_html_()
    assert NAME in str(table) and r"two\nlines" in str(table)
    assert table.to_frame().loc[("outcome", NAME), "estimate"] == model.coef_[0]
    plots.CoefficientDisplay.from_estimator(
        model, X, mroz.y
    ).figure_.canvas.draw()  # mathtext would raise


def test_text_columns_line_up(lalonde):
    lines = str(
        PropensityMatcher("treat").fit(lalonde.X, lalonde.y).balance(lalonde.X)
    ).splitlines()
    rules = [i for i, line in enumerate(lines) if set(line) == {"-"}]
    assert len({len(line) for line in lines[rules[0] : rules[-1]]}) == 1


def test_latex_and_markdown_keep_names_as_text(mroz):
    X = mroz.X.rename(columns={"educ": NAME, "exper": "[50%] a|b ~#^"})
    model = HeckmanRegressor(outcome_features=list(X.columns[X.columns.str.contains("[<|]")]))
    table = compare({r"\input{x}": model.fit(X, mroz.y)})
    latex, markdown = table.to_latex(title="10% & more"), table.to_markdown()
    assert not re.search(r"\\oops|\\input|(?<!\\)[%#~_]", latex)
    assert r"\caption{10\% \& more}" in latex
    rows = [line for line in markdown.splitlines() if line.startswith("|")]
    assert {len(re.findall(r"(?<!\\)\|", row)) for row in rows} == {3}
    assert not re.search(r"(?<!\\)[<$\[]", markdown)


def test_compare_shows_each_model_s_numbers(mroz):
    model = HeckmanRegressor(outcome_features=["educ", "exper"], method="ml").fit(mroz.X, mroz.y)
    plain = model.uncorrected(mroz.X, mroz.y)
    table = compare({"OLS": plain, "ML": model}, stars=True)
    frame, workers = table.to_frame(), mroz.y.notna()
    ols = sm.OLS(mroz.y[workers], sm.add_constant(mroz.X[workers][["educ", "exper"]])).fit()
    assert frame.loc[("outcome", "educ"), "OLS"] == pytest.approx(ols.params["educ"])
    assert plain.coef_se_[0] == pytest.approx(ols.bse["educ"])
    assert frame.loc[("outcome", "educ"), "ML"] == model.coef_[0]
    assert frame.loc[("sample", "selected"), "ML"] == model.n_selected_ == 428
    assert f"({format_number(model.coef_se_[0])})" in str(table) and "***" in str(table)
    assert "**" not in str(compare({"ML": model}, terms=["educ"]))


def test_compare_refuses_what_it_cannot_show(mroz):
    model = HeckmanRegressor(outcome_features=["educ"])
    with pytest.raises(NotFittedError):
        compare({"a": model})
    with pytest.raises(ValueError, match="uncorrected"):
        compare({"a": LinearRegression()})
    with pytest.raises(ValueError, match="'school'"):
        compare({"a": model.fit(mroz.X, mroz.y)}, terms=["school"])


def test_params_and_wald_tests_follow_the_covariance(mroz):
    model = HeckmanRegressor(outcome_features=["educ", "exper", "expersq"], method="ml")
    labels = list(model.fit(mroz.X, mroz.y).params_)
    assert labels == list(model.parameter_names_)
    own = [labels.index(("outcome", name)) for name in ("exper", "expersq")]
    expected = model.coef_[1:] @ np.linalg.solve(
        model.covariance_[np.ix_(own, own)], model.coef_[1:]
    )
    assert model.wald_test(["exper", "expersq"]).statistic == pytest.approx(expected)
    assert model.params_["outcome", "educ"] == model.coef_[0]
    with pytest.raises(ValueError, match="'school'"):
        model.wald_test("school")
