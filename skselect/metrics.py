"""Scorers for searches and cross-validation; greater is better.

scikit-learn's own scorers fail on missing outcomes and would score a matcher on treated rows.
These take an estimator, a Pipeline or a fitted search. A good score shows that a model predicts
the rows it can be checked on; it does not show that a correction is right.

``neg_effect_error`` is minus an estimate of the squared error of a matcher's effect: its variance,
plus the square of the shift that trimming and smoothing cause. Use it to choose those two.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.special import expit
from sklearn import metrics
from sklearn.base import is_classifier
from sklearn.utils.metadata_routing import MetadataRequest
from sklearn.utils.validation import check_is_fitted

from ._inputs.frame import n_rows_of, take_rows
from ._inputs.groups import FOLD_HINT
from ._inputs.options import check_choice, check_number
from ._inputs.targets import read_labels, read_outcome, read_outcomes
from ._inputs.weights import read_sample_weight
from ._pipelines import reach_final_step
from ._runtime import threads_by_rows
from ._typing import Learner, TableLike, TargetLike, WeightsLike
from .matching._base import Matcher
from .matching._effect_error import squared_error
from .selection._equations import scored_rows
from .selection._single_outcome import SingleOutcomeModel
from .selection._wrappers.base import SelectionWrapper

__all__ = [
    "comparison_neg_mean_squared_error",
    "comparison_r2",
    "hit_rate",
    "make_comparison_scorer",
    "make_hit_rate_scorer",
    "make_observed_scorer",
    "neg_effect_error",
    "neg_imbalance",
    "observed_accuracy",
    "observed_neg_log_loss",
    "observed_neg_mean_squared_error",
    "observed_r2",
    "observed_roc_auc",
    "share_in_support",
]


class _Scorer:
    """Calls ``function`` with the last step of an estimator, and X as it arrives there."""

    def __init__(self, function: Callable[..., float], sign: int = 1) -> None:
        self.function, self.sign = function, sign

    def __call__(
        self,
        estimator: Learner,
        X: TableLike,
        y: TargetLike | None = None,
        sample_weight: WeightsLike = None,
    ) -> float:
        final, X = reach_final_step(estimator, X)
        return self.sign * float(self.function(final, X, y, sample_weight))

    def get_metadata_routing(self) -> MetadataRequest:
        request = MetadataRequest(owner="skselect scorer")
        request.score.add_request(param="sample_weight", alias=True)
        return request


def _observed(
    metric: Callable[..., float],
    method: str,
    model: Learner,
    X: TableLike,
    y: TargetLike,
    sample_weight: WeightsLike,
) -> float:
    if is_classifier(model):
        classes, codes = read_labels(y, n_rows_of(X))
        rows, weight = scored_rows(codes >= 0, sample_weight)
        truth = classes[codes[rows]]
    else:
        outcome = read_outcome(y, n_rows_of(X))
        rows, weight = scored_rows(~np.isnan(outcome), sample_weight)
        truth = outcome[rows]
    has_kinds = isinstance(model, SingleOutcomeModel | SelectionWrapper)
    kind = {"prediction": "selected"} if has_kinds else {}
    response = getattr(model, method)(take_rows(X, np.flatnonzero(rows)), **kind)
    if method == "predict_proba":
        truth, response = truth == model.classes_[1], response[:, 1]
    return metric(truth, response, sample_weight=weight)


def make_observed_scorer(
    metric: Callable[..., float],
    *,
    response_method: str = "predict",
    greater_is_better: bool = True,
) -> Callable[..., float]:
    """Score the *selected* prediction on the rows with an outcome.

    Parameters
    ----------
    metric : callable
        ``metric(y_true, y_pred, sample_weight=...)``.
    response_method : {"predict", "predict_proba"}, default="predict"
        With "predict_proba", the metric gets whether each label is the second class, and that
        class's probability.
    greater_is_better : bool, default=True
    """
    check_choice("response_method", response_method, ("predict", "predict_proba"))
    return _Scorer(partial(_observed, metric, response_method), 1 if greater_is_better else -1)


def _matcher(model: Learner) -> Matcher:
    if not isinstance(model, Matcher):
        raise ValueError(f"This scorer needs a matcher; got {type(model).__name__}.")
    return model


def _comparison(
    metric: Callable[..., float],
    model: Learner,
    X: TableLike,
    y: TargetLike,
    sample_weight: WeightsLike,
) -> float:
    frame = _matcher(model).read_frame(X)
    truth, prediction, weight = model.result_.comparison_predictions(
        frame, read_outcomes(y, frame.n_rows)[0], read_sample_weight(sample_weight, frame.n_rows)
    )
    return metric(truth, prediction, sample_weight=weight)


def make_comparison_scorer(
    metric: Callable[..., float], *, greater_is_better: bool = True
) -> Callable[..., float]:
    """Score a matcher's imputed outcome on all comparison rows, supported or not."""
    return _Scorer(partial(_comparison, metric), 1 if greater_is_better else -1)


def _imbalance(model: Learner, X: TableLike, y: TargetLike, sample_weight: WeightsLike) -> float:
    if sample_weight is None and _matcher(model).result_.weights.kind != "none":
        sample_weight = 1.0  # as with any scorer, rows count alike unless told otherwise
    return np.abs(_matcher(model).balance(X, sample_weight)["smd_after"][1:]).mean()


def _effect_error(model: Learner, X: TableLike, y: TargetLike, sample_weight: WeightsLike) -> float:
    """No held-out row shows an effect, so this reads the fit alone. Outcomes count alike."""
    check_is_fitted(_matcher(model))
    with threads_by_rows():
        return squared_error(model.result_).mean()


def _share_in_support(
    model: Learner, X: TableLike, y: TargetLike, sample_weight: WeightsLike
) -> float:
    frame, result = _matcher(model).read_frame(X), model.result_
    estimand = result.setup.options.estimand
    weight = read_sample_weight(sample_weight, frame.n_rows)
    if estimand != "ate":
        weight = weight * (result.setup.treatment.read(frame, weight) == (estimand == "att"))
    if not weight.any():
        raise ValueError(f"There are no rows of the group that the effect describes. {FOLD_HINT}")
    return np.average(result.impute(frame, result.score.log_odds(frame))[0], weights=weight)


def _hit_rate(
    cutoff: float | None,
    balanced: bool,
    model: Learner,
    X: TableLike,
    y: TargetLike,
    sample_weight: WeightsLike,
) -> float:
    weight = read_sample_weight(sample_weight, n_rows_of(X))
    if isinstance(model, Matcher):
        frame, result = model.read_frame(X), model.result_
        treated = result.setup.treatment.read(frame, weight)
        probability = expit(result.score.log_odds(frame))
        cutoff = result.setup.options.population_share if cutoff is None else cutoff
    else:
        classes, codes = read_labels(y, len(weight))
        treated, probability = classes[codes] == model.classes_[1], model.predict_proba(X)[:, 1]
    cutoff = np.average(treated, weights=weight) if cutoff is None else cutoff
    rate = metrics.balanced_accuracy_score if balanced else metrics.accuracy_score
    return rate(treated, probability > cutoff, sample_weight=weight)


def make_hit_rate_scorer(
    cutoff: float | None = None, *, balanced: bool = False
) -> Callable[..., float]:
    """The share of rows classed right when a propensity above ``cutoff`` predicts treatment.

    Heckman, Ichimura, Smith and Todd choose covariates this way. Use it with a classifier, the
    treatment as y, and a selector such as ``SequentialFeatureSelector``; or with a matcher.

    Parameters
    ----------
    cutoff : float, optional
        The default is a matcher's ``population_share``, or else the share of treated among the
        scored rows.
    balanced : bool, default=False
        Average the two groups' rates, so that a large comparison group does not decide alone.
    """
    if cutoff is not None:
        check_number("cutoff", cutoff, 1)
    return _Scorer(partial(_hit_rate, cutoff, balanced))


observed_r2 = make_observed_scorer(metrics.r2_score)
observed_neg_mean_squared_error = make_observed_scorer(
    metrics.mean_squared_error, greater_is_better=False
)
observed_accuracy = make_observed_scorer(metrics.accuracy_score)
observed_roc_auc = make_observed_scorer(metrics.roc_auc_score, response_method="predict_proba")
observed_neg_log_loss = make_observed_scorer(
    partial(metrics.log_loss, labels=[False, True]),
    response_method="predict_proba",
    greater_is_better=False,
)
comparison_r2 = make_comparison_scorer(metrics.r2_score)
comparison_neg_mean_squared_error = make_comparison_scorer(
    metrics.mean_squared_error, greater_is_better=False
)
neg_effect_error = _Scorer(_effect_error, -1)
neg_imbalance = _Scorer(_imbalance, -1)
share_in_support = _Scorer(_share_in_support)
hit_rate = make_hit_rate_scorer()
