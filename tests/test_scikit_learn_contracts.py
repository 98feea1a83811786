"""Meta-estimators, frozen estimators, metadata routing and groups."""

import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import StackingRegressor, VotingRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV, cross_validate
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import skselect as sk
from skselect.datasets import make_matching, make_selection
from skselect.model_selection import SelectionKFold, TreatmentKFold

DATA, TREATED = make_selection(800, random_state=0), make_matching(800, random_state=0)
X, y, SEEN, OUTCOME = DATA.X, DATA.y, ~np.isnan(DATA.y), [0, 1, 2]
WEIGHT = np.rint(20_000 * np.exp(X[:, 0]))
GROUPS = np.random.default_rng(0).integers(40, size=800)


def routing(is_on=True):
    return sklearn.config_context(enable_metadata_routing=is_on)


def piped():
    return make_pipeline(StandardScaler(), LinearRegression())


@pytest.mark.parametrize(
    "learner",
    [
        piped(),
        GridSearchCV(LinearRegression(), {"fit_intercept": [True]}, cv=2),
        GridSearchCV(piped(), {"standardscaler__with_std": [True]}, cv=2),
        TransformedTargetRegressor(piped()),
        VotingRegressor([("only", LinearRegression())]),
        StackingRegressor([("only", LinearRegression())], LinearRegression(), cv="prefit"),
    ],
)
def test_weights_reach_the_learner_inside_a_meta_estimator(learner):
    plain = LinearRegression().fit(X[SEEN], y[SEEN], WEIGHT[SEEN])
    if isinstance(learner, StackingRegressor):
        learner.set_params(only=FrozenEstimator(plain))
    assert_allclose(sk.ObservedOnly(learner).fit(X, y, WEIGHT).predict(X), plain.predict(X))


def test_a_learner_without_weights_gets_repeated_rows_or_an_error():
    model, counts = sk.ObservedOnly(KNeighborsRegressor()), np.arange(800) % 3
    with pytest.raises(ValueError, match="KNeighborsRegressor takes no sample_weight"):
        model.fit(X, y, counts)
    rows = np.repeat(np.arange(800), counts)
    expected = model.fit(X[rows], y[rows]).predict(X)
    model.set_params(weight_type="frequency")
    assert_allclose(model.fit(X, y, counts).predict(X), expected)
    with pytest.raises(ValueError, match="up to 50,000,000"):
        model.fit(X, y, 100 * WEIGHT)


def test_large_frequencies_are_never_repeated_in_a_pipeline():
    model = make_pipeline(StandardScaler(), sk.PropensityMatcher(0, weight_type="frequency"))
    result = sk.bootstrap(model, TREATED.X, TREATED.y, sample_weight=1e4 * WEIGHT, n_resamples=3)
    assert result.standard_error < 1e-2


def test_routing_requests_are_followed():
    unweighted = sk.ObservedOnly(LinearRegression()).fit(X, y).predict(X)
    weighted = sk.ObservedOnly(LinearRegression()).fit(X, y, WEIGHT).predict(X)
    with routing():
        for request, expected in ((True, weighted), (False, unweighted)):
            scaler = StandardScaler().set_fit_request(sample_weight=False)
            learner = LinearRegression().set_fit_request(sample_weight=request)
            model = sk.ObservedOnly(make_pipeline(scaler, learner))
            assert_allclose(model.fit(X, y, WEIGHT).predict(X), expected)

        model = make_pipeline(scaler, Ridge().set_fit_request(sample_weight=True))
        options = {"sample_weight": WEIGHT, "statistic": "coef_", "n_resamples": 2}
        result = sk.bootstrap(model, X, DATA.y_complete, **options)
        assert_allclose(
            result.estimate, model.fit(X, DATA.y_complete, sample_weight=WEIGHT)[-1].coef_
        )


def test_resamples_need_no_request_when_there_are_no_weights():
    matcher = sk.PropensityMatcher(0, propensity=CalibratedClassifierCV(LogisticRegression(), cv=2))

    def draws(is_on):
        with routing(is_on):
            return sk.bootstrap(matcher, TREATED.X, TREATED.y, n_resamples=2, random_state=0)

    assert_allclose(draws(True).distribution, draws(False).distribution)


def test_frozen_estimators_work_or_are_refused():
    heckman = sk.HeckmanRegressor(outcome_features=OUTCOME).fit(X, y)
    assert sk.metrics.observed_r2(FrozenEstimator(heckman), X, y) == heckman.score(X, y)
    ridge = FrozenEstimator(Ridge().fit(X[SEEN, :3], y[SEEN]))
    for call in (
        lambda: sk.bootstrap(FrozenEstimator(heckman), X, y, statistic="coef_"),
        lambda: sk.bootstrap(sk.ObservedOnly(ridge), X[:, :3], y),
        lambda: sk.SelectionCorrectedRegressor(ridge, outcome_features=OUTCOME).fit(X, y),
    ):
        with pytest.raises(ValueError, match="FrozenEstimator is never refitted"):
            call()

    ratio = sk.InverseMillsTransformer(outcome_features=OUTCOME).fit(X, y)
    options = {"statistic": "coef_", "n_resamples": 4, "random_state": 0}
    assert_allclose(
        sk.bootstrap(
            make_pipeline(FrozenEstimator(ratio), Ridge()), X[SEEN], y[SEEN], **options
        ).distribution,
        sk.bootstrap(Ridge(), ratio.transform(X[SEEN]), y[SEEN], **options).distribution,
    )
    score = LogisticRegression().fit(TREATED.X[:, 1:], TREATED.X[:, 0])
    matcher = sk.PropensityMatcher(0, propensity=FrozenEstimator(score))
    matcher.fit(TREATED.X, TREATED.y, 1 + GROUPS)
    assert_allclose(matcher.propensity_, score.predict_proba(TREATED.X[:, 1:])[:, 1])


def test_neighbors_inside_a_search_are_not_resampled():
    search = GridSearchCV(sk.NearestNeighborMatcher(0), {"n_neighbors": [1]})
    with pytest.raises(ValueError, match="not valid for nearest"):
        sk.bootstrap(search, TREATED.X, TREATED.y, statistic="best_score_")


@pytest.mark.parametrize("is_routed", [False, True])
@pytest.mark.parametrize("folds", [SelectionKFold(4), TreatmentKFold(0, 4, shuffle=False)])
def test_groups_stay_whole(folds, is_routed):
    groups = {"params": {"groups": GROUPS}} if is_routed else {"groups": GROUPS}
    with routing(is_routed):
        splits = cross_validate(
            sk.ObservedOnly(Ridge()), TREATED.X, y, cv=folds, return_indices=True, **groups
        )["indices"]
    assert sorted(np.concatenate(splits["test"])) == list(range(800))
    for train, test in zip(splits["train"], splits["test"], strict=True):
        assert not set(GROUPS[train]) & set(GROUPS[test])
        assert np.mean(SEEN[test]) == pytest.approx(SEEN.mean(), abs=0.1)


def test_cross_fitting_keeps_clusters_whole():
    class Spy(LogisticRegression):
        def fit(self, X, y):
            self.seen_ = set(X[:, -1])
            return super().fit(X[:, :-1], y)

        def predict_proba(self, X):
            assert len(self.seen_) == 40 or not self.seen_ & set(X[:, -1])
            return super().predict_proba(X[:, :-1])

    matcher = sk.PropensityMatcher(0, propensity=Spy())
    matcher.fit(np.c_[TREATED.X, GROUPS], TREATED.y, clusters=-1)
    assert matcher.effect_ == pytest.approx(2, abs=0.3)
