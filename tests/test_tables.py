"""Tables as text and as HTML."""

import pytest

from skselect import (
    HeckmanRegressor,
    PropensityMatcher,
    plots,
)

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
