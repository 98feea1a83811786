"""Local linear matching."""

from joblib import Memory

from .._typing import (
    Bandwidth,
    ColumnSpec,
    CrossValidator,
    Learner,
    Seed,
    SupportSpec,
)
from ..smoothing._options import ThreadMapper, read_bandwidth, read_smoothing, search_results
from ..tables import format_number
from ._base import Matcher
from ._kernel_rule import KernelRule, kernel_imputer
from ._matching import COMPARISON, TREATED
from ._result import MatchingResult


class PropensityMatcher(Matcher):
    """Local linear matching on the propensity score, over a trimmed common support.

    A treated row's no-treatment outcome is m(x) + g(score). The outcome model m is fitted to the
    comparison rows, and g is a local linear fit to their residuals. The effect is the mean of
    observed less imputed outcomes over the treated rows in the support. With
    ``outcome_model=None, trim=0.02`` this is the estimator of Heckman, Ichimura, Smith and Todd
    (1996).

    Parameters
    ----------
    treatment : str or int
        The column of X with two values. With numbers or booleans the larger is treated.
    treated_label : object, optional
        The treated value; needed if the column holds text.
    propensity : {"logit", "probit", "precomputed"} or classifier, default="logit"
        The logit and probit are unpenalised. A classifier or Pipeline is cross-fitted.
    propensity_features : column spec, optional
        The score's covariates, or the column of precomputed probabilities. None means all but the
        treatment (if precomputed, also leaving out the ``adjust`` and ``exact`` columns).
    scale : {"log-odds", "probability"}, default="log-odds"
        Where distances and the bandwidth are measured.
    bandwidth : {"cv", "plugin"}, float or list of float, default="cv"
        "cv" cross-validates the fit to the comparison rows, then narrows the window so that
        smoothing bias stays below the effect's standard error. A list picks its best entry.
    kernel, degree, ridge
        As in :class:`LocalLinearRegressor`.
    support : {"density", "range"}, (low, high) or None, default="density"
        Where both groups' densities pass a threshold; where their ranges overlap; bounds on the
        probability; or everywhere.
    trim : float, default=0
        The quantile of the densities, at the treated rows, that is the threshold. At 0, a row is
        left out only if the other group has no row near its score.
    estimand : {"att", "atc", "ate"}, default="att"
        The effect on the treated, on the comparisons, or on both.
    outcome_model : {"auto", "linear"}, learner or None, default="auto"
        "auto" is a built-in regression that finds its own steps, bends and products. "linear" is
        Robinson's partially linear regression. A regressor, or a classifier for a 0/1 outcome, is
        cross-fitted on the score's folds. For "atc" and "ate" the treated get a model of their own.
    adjust : column spec, optional
        The outcome model's columns. None means the score's; a precomputed score has none, so
        "auto" then fits no model.
    exact : column spec, optional
        Match only rows that agree on these columns.
    population_share : float, optional
        The population's share of treated, if the groups were sampled at different rates.
    cv : int or splitter, default=5
        Folds for cross-fitting.
    n_jobs : int, optional
        Candidate bandwidths, or a learner's folds, handled at once.
    random_state : int or RandomState, optional
        Shuffles a learner's folds. None gives the same folds every time.
    weight_type : {"sampling", "frequency"}, default="sampling"
        Whether ``sample_weight`` holds survey weights, whose scale has no meaning, or counts of
        repeated rows.
    memory : str or joblib.Memory, optional
        A folder for the fitted score and outcome model, which fits to the same data then share if
        they differ only in their smoother or support.

    Attributes
    ----------
    effect_, effect_se_ : float, or ndarray if y is 2-D
        The standard error allows for the outcome model and for an estimated logit or probit.
    bandwidth_ : float
        Of the fit to the comparison rows.
    treated_bandwidth_ : float
        Of the fit to the treated rows; only for "atc" and "ate".
    cv_results_ : dict or None
        Arrays "bandwidth" and "mean_squared_error" of the fit to the comparison rows.
    propensity_ : ndarray of shape (n_samples,)
    support_ : ndarray of bool, of shape (n_samples,)
    treated_mean_, untreated_mean_ : float, or ndarray if y is 2-D
        The mean outcomes with the treatment and without, whose difference is ``effect_``.
    risk_ratio_, risk_ratio_se_ : float, or ndarray if y is 2-D
        Their ratio; NaN unless the outcome is 0/1.
    n_treated_, n_untreated_ : int
    weights_ : ndarray of shape (n_samples,)
        The groups' weighted mean outcomes differ by ``effect_``, unless ``outcome_model`` is a
        learner. They include the sample weights, and some may be negative.
    outcome_terms_ : list of str
        The terms that "auto" chose for the comparison rows. Other columns enter linearly, shrunk.
    n_matched_ : float
        Rows that the effect averages over; each group's ``weights_`` sum to it.
    propensity_coef_, propensity_coef_se_, propensity_intercept_
        Of the logit or probit.
    propensity_model_ : classifier
        The classifier, fitted to all rows.

    References
    ----------
    Heckman, J. J., Ichimura, H., Smith, J. and Todd, P. (1996). Sources of selection bias in
    evaluating social programs. Proceedings of the National Academy of Sciences 93, 13416-13420.

    Heckman, J. J., Ichimura, H. and Todd, P. (1997). Matching as an econometric evaluation
    estimator. Review of Economic Studies 64, 605-654.

    Examples
    --------
    >>> from skselect import PropensityMatcher
    >>> from skselect.datasets import make_matching
    >>> data = make_matching(20_000, effect=2.0, random_state=0)
    >>> round(PropensityMatcher(data.treatment).fit(data.X, data.y).effect_, 1)
    2.0
    """

    def __init__(
        self,
        treatment: str | int,
        *,
        treated_label: object = None,
        propensity: str | Learner = "logit",
        propensity_features: ColumnSpec = None,
        scale: str = "log-odds",
        bandwidth: Bandwidth = "cv",
        kernel: str = "epanechnikov",
        degree: int = 1,
        ridge: bool = True,
        support: SupportSpec = "density",
        trim: float = 0.0,
        estimand: str = "att",
        outcome_model: str | Learner | None = "auto",
        adjust: ColumnSpec = None,
        exact: ColumnSpec = None,
        population_share: float | None = None,
        cv: CrossValidator = 5,
        n_jobs: int | None = None,
        random_state: Seed = None,
        weight_type: str = "sampling",
        memory: str | Memory | None = None,
    ) -> None:
        self.treatment = treatment
        self.treated_label = treated_label
        self.propensity = propensity
        self.propensity_features = propensity_features
        self.scale = scale
        self.bandwidth = bandwidth
        self.kernel = kernel
        self.degree = degree
        self.ridge = ridge
        self.support = support
        self.trim = trim
        self.estimand = estimand
        self.outcome_model = outcome_model
        self.adjust = adjust
        self.exact = exact
        self.population_share = population_share
        self.cv = cv
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.weight_type = weight_type
        self.memory = memory

    def _rule(self, has_clusters: bool) -> KernelRule:
        smoothing = read_smoothing(self.kernel, self.degree, self.ridge)
        bandwidth = read_bandwidth(self.bandwidth, smoothing)
        if isinstance(bandwidth, str) and bandwidth == "plugin" and self.exact is not None:
            raise ValueError(
                "bandwidth='plugin' fits one curve, but exact gives each stratum its own; use 'cv'."
            )
        bandwidths = dict.fromkeys((COMPARISON, TREATED), bandwidth)
        return KernelRule(smoothing, bandwidths, ThreadMapper(self.n_jobs))

    def _set_attributes(self, result: MatchingResult) -> None:
        super()._set_attributes(result)
        imputer = kernel_imputer(result.matched, COMPARISON)
        self.bandwidth_ = imputer.smoother.bandwidth
        self.cv_results_ = search_results(imputer.search)
        if TREATED in result.matched.donors:
            self.treated_bandwidth_ = kernel_imputer(result.matched, TREATED).smoother.bandwidth

    def _describe(self, result: MatchingResult) -> tuple[str, dict[str, str]]:
        rule = result.setup.rule
        assert isinstance(rule, KernelRule)
        smoothing, bandwidth = rule.smoothing, rule.bandwidths[COMPARISON]
        fit = "local linear, ridged" if smoothing.ridge else "local linear"
        widths = format_number(self.bandwidth_)
        if TREATED in result.matched.donors:
            widths += f" for comparisons, {format_number(self.treated_bandwidth_)} for the treated"
        if not isinstance(bandwidth, float):
            widths += f" ({bandwidth if isinstance(bandwidth, str) else 'cv'})"
        smoother = f"{fit if smoothing.degree else 'local mean'}, {smoothing.kernel.name} kernel"
        return "Propensity matching", {"smoother": smoother, "bandwidth": widths}
