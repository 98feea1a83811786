"""The correction around any classifier."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import multivariate_normal, norm
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.inspection import permutation_importance
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier

from skselect import HeckmanClassifier, SelectionCorrectedClassifier
from skselect.datasets import make_credit
from skselect.exceptions import IdentificationWarning
from skselect.selection._wrappers.label_shift import SelectedErrors

OUTCOME = [0, 1, 2]
# Among the selected, the probability is not a logit in the columns even where f is linear.
CUBIC = make_pipeline(PolynomialFeatures(3), LogisticRegression())


def corrected(learner=None, **options):
    learner = LogisticRegression() if learner is None else learner
    return SelectionCorrectedClassifier(learner, **{"outcome_features": OUTCOME} | options)


@pytest.mark.parametrize("rho", [-0.9, -0.3, 0.6])
@pytest.mark.parametrize("residuals", [[0.0], [-1.5, 1.5], [-0.4, -0.4, 0.0, 3.0]])
def test_the_shift_inverts_the_selected_probability(rho, residuals):
    f, center = (grid.ravel() for grid in np.meshgrid([-2.1, -0.33, 1.0], [-1.23, 0.4, 2.0]))
    joint = multivariate_normal(cov=[[1, rho], [rho, 1]], seed=0)
    both = sum(joint.cdf(np.c_[f, center + r]) for r in residuals)
    selected = both / sum(norm.cdf(center + r) for r in residuals)
    shift = SelectedErrors.learn(np.array(residuals), np.ones(len(residuals))).shift(rho)
    usable = selected > 1e-4  # where scipy's value has digits
    found = shift(norm.ppf(selected[usable]), center[usable])
    assert_allclose(norm.cdf(found), norm.cdf(f[usable]), atol=1e-3)


@pytest.mark.parametrize(("rho", "most"), [(-0.6, 0.5), (0.0, 1.1)])
@pytest.mark.parametrize("is_binary", [False, True])
def test_boosting_is_corrected(rho, most, is_binary):
    rng = np.random.default_rng(0)
    x, (z, u, noise) = rng.normal(size=(40_000, 3)), rng.normal(size=(3, 40_000))
    z = 0.75 * np.sign(z) if is_binary else z
    f = -0.7 + 0.5 * x[:, 0] + 0.4 * np.sin(2 * x[:, 1]) + 0.3 * x[:, 0] * x[:, 2]
    label, seen = f + rho * u + (1 - rho**2) ** 0.5 * noise > 0, 0.3 - 0.6 * x[:, 0] + z + u > 0
    X, learner = np.c_[x, z], HistGradientBoostingClassifier(max_leaf_nodes=7, random_state=0)
    model = corrected(learner).fit(X, np.where(seen, label, np.nan))
    assert model.rho_ == pytest.approx(rho, abs=0.1)
    ours, plain = model.predict_proba(X)[:, 1], model.estimator_.predict_proba(x)[:, 1]
    assert np.linalg.norm(ours - norm.cdf(f)) < most * np.linalg.norm(plain - norm.cdf(f))
    rejects = model.predict_proba(X[~seen], "unselected")[:, 1].mean()
    assert rejects == pytest.approx(label[~seen].mean(), abs=0.02)


class ExactAmongSelected(ClassifierMixin, BaseEstimator):
    """A fitted probit model's q, averaged over a standard normal last column."""

    def __init__(self, probit):
        self.probit = probit

    def fit(self, X, y):
        self.classes_ = self.probit.classes_
        return self

    def predict_proba(self, X):
        total = 0
        for node, weight in zip(*np.polynomial.hermite_e.hermegauss(12), strict=True):
            whole = np.c_[X, np.full(len(X), node)]
            chance = weight * self.probit.predict_selection_proba(whole)
            total += chance[:, None] * self.probit.predict_proba(whole, "selected")
        return total / total.sum(axis=1, keepdims=True)


def test_it_agrees_with_the_probit_model_where_that_is_true():
    loans = make_credit(30_000, random_state=0)
    probit = HeckmanClassifier(outcome_features=OUTCOME).fit(loans.X, loans.y)
    model = corrected(ExactAmongSelected(FrozenEstimator(probit))).fit(loans.X, loans.y)
    assert model.rho_ == pytest.approx(probit.rho_, abs=0.01)
    assert model.rho_se_ == pytest.approx(probit.rho_se_, rel=0.05)
    kinds = ("population", "selected", "unselected")
    ours, theirs = (
        [m.predict_proba(loans.X, kind)[:, 1] for kind in kinds] for m in (model, probit)
    )
    assert np.abs(np.subtract(ours, theirs)).mean(axis=1).max() < 0.005
    chance = model.predict_selection_proba(loans.X)
    assert_allclose(chance * ours[1] + (1 - chance) * ours[2], ours[0], atol=1e-9)


def test_calibrated_and_frozen_learners_keep_the_correction():
    loans = make_credit(20_000, random_state=0)
    seen = ~np.isnan(loans.y)
    trained = LogisticRegression().fit(loans.X[seen, :3], loans.y[seen])
    assert trained.predict_proba(loans.X[:, :3])[:, 1].mean() < loans.y_complete.mean() - 0.07
    for learner in (
        CalibratedClassifierCV(LinearSVC(), method="isotonic"),
        FrozenEstimator(trained),
    ):
        rate = corrected(learner).fit(loans.X, loans.y).predict_proba(loans.X)[:, 1].mean()
        assert rate == pytest.approx(loans.y_complete.mean(), abs=0.015)
    with pytest.raises(ValueError, match="CalibratedClassifierCV gives"):
        corrected(LinearSVC()).fit(loans.X, loans.y)


def test_a_held_rho_needs_no_excluded_column():
    loans = make_credit(20_000, random_state=0)
    model = corrected(CUBIC, outcome_features=None)
    with pytest.raises(ValueError, match="hold rho="):
        model.fit(loans.X, loans.y)
    rate = model.set_params(rho=loans.rho).fit(loans.X, loans.y).predict_proba(loans.X)[:, 1].mean()
    assert rate == pytest.approx(loans.y_complete.mean(), abs=0.015)
    model.set_params(rho=0).fit(loans.X, loans.y)
    assert_allclose(
        model.predict_proba(loans.X), model.estimator_.predict_proba(loans.X), atol=1e-9
    )


def test_text_labels_and_certain_probabilities():
    loans = make_credit(3000, random_state=0)
    y = pd.Series(loans.y).map({0.0: "repaid", 1.0: "defaulted"})
    tree = DecisionTreeClassifier(class_weight={"repaid": 1, "defaulted": 1}, random_state=0)
    model = corrected(tree).fit(loans.X, y)
    assert model.classes_.tolist() == ["defaulted", "repaid"]
    assert model.rho_ == pytest.approx(-corrected().fit(loans.X, loans.y).rho_, abs=1e-3)
    assert np.isfinite(model.predict_proba(loans.X, "unselected")).all()


def test_the_population_model_stands_alone():
    loans = make_credit(3000, random_state=0)
    X = pd.DataFrame(loans.X, columns=list("abcz"))
    model = corrected().fit(X, loans.y)
    population, columns = model.population_model_, X[list("abc")]
    assert_allclose(population.predict_proba(columns), model.predict_proba(X))
    assert_array_equal(population.predict(columns), model.predict(X))
    found = permutation_importance(
        population, columns, loans.y_complete, scoring="roc_auc", random_state=0
    )
    assert (found.importances_mean > 0.01).all()
    with pytest.raises(ValueError, match="feature names"):
        population.predict(columns.iloc[:, ::-1])
    with pytest.raises(ValueError, match="erase the correction"):
        clone(population).fit(columns, loans.y_complete)


def test_a_useless_excluded_column_warns():
    loans = make_credit(3000, random_state=0)
    X = np.c_[loans.X[:, :3], np.random.default_rng(1).normal(size=3000)]
    with pytest.warns(IdentificationWarning) as seen:
        corrected().fit(X, loans.y)
    assert any("hold rho" in str(warning.message) for warning in seen)
