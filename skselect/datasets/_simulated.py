"""Simulated data with known truth. Each returns a Bunch of numpy arrays."""

import numpy as np
from scipy.special import expit, ndtr, ndtri
from sklearn.utils import Bunch

from .._inputs.options import check_choice, check_count, check_number
from .._numerics.arrays import Array
from .._numerics.normal import density
from .._typing import SeedOrGenerator


def _correlated(rng: np.random.Generator, u: Array, rho: float) -> Array:
    if not -1 <= rho <= 1:
        raise ValueError(f"A correlation must lie in [-1, 1]; got {rho!r}.")
    return rho * u + np.sqrt(1 - rho**2) * rng.standard_normal(len(u))


def make_selection(
    n_samples: int = 1000,
    n_features: int = 4,
    *,
    rho: float = 0.5,
    sigma: float = 1.0,
    nonlinear: bool = False,
    random_state: SeedOrGenerator = None,
) -> Bunch:
    """Heckman's model, with about 60% of the outcomes observed.

    The last column affects selection alone.

    Returns
    -------
    Bunch
        ``X``; ``y``, NaN where not selected; ``y_complete``; ``population_mean``, E[y | x];
        ``outcome_features``; and the true ``coef``, ``intercept``, ``selection_coef``,
        ``selection_intercept``, ``rho`` and ``sigma``. With ``nonlinear``, the mean also has
        curved terms that ``coef`` does not describe.
    """
    check_count("n_features", n_features, 2)
    rng, k = np.random.default_rng(random_state), n_features - 1
    X, u = rng.standard_normal((n_samples, n_features)), rng.standard_normal(n_samples)
    coef = np.linspace(1.0, -0.5, k)
    selection_coef = np.append(np.full(k, 0.7 / np.sqrt(k)), 1.0)
    mean = 1.0 + X[:, :k] @ coef
    if nonlinear:
        mean += np.sin(2 * X[:, 0]) + np.abs(X[:, k - 1])
    complete = mean + sigma * _correlated(rng, u, rho)
    return Bunch(
        X=X,
        y=np.where(0.4 + X @ selection_coef + u > 0, complete, np.nan),
        y_complete=complete,
        population_mean=mean,
        outcome_features=list(range(k)),
        coef=coef,
        intercept=1.0,
        selection_coef=selection_coef,
        selection_intercept=0.4,
        rho=rho,
        sigma=sigma,
    )


def make_credit(
    n_samples: int = 10_000,
    n_features: int = 4,
    *,
    rho: float = -0.6,
    random_state: SeedOrGenerator = None,
) -> Bunch:
    """Loan applications whose default is seen only if they were approved.

    Loan officers see risk that the features do not (``rho`` < 0). The last column, the officer's
    leniency, affects approval alone.

    Returns
    -------
    Bunch
        ``X``; ``y``, 1 for a default and NaN where rejected; ``y_complete``;
        ``outcome_features``; and the true ``coef``, ``intercept`` and ``rho``.
    """
    check_count("n_features", n_features, 2)
    rng, k = np.random.default_rng(random_state), n_features - 1
    X, u = rng.standard_normal((n_samples, n_features)), rng.standard_normal(n_samples)
    coef = np.full(k, 0.6 / np.sqrt(k))
    complete = 1.0 * (-0.7 + X[:, :k] @ coef + _correlated(rng, u, rho) > 0)
    approved = 0.4 - X[:, :k] @ coef + X[:, k] + u > 0
    return Bunch(
        X=X,
        y=np.where(approved, complete, np.nan),
        y_complete=complete,
        outcome_features=list(range(k)),
        coef=coef,
        intercept=-0.7,
        rho=rho,
    )


def make_matching(
    n_samples: int = 1000,
    n_features: int = 5,
    *,
    effect: float = 2.0,
    heterogeneity: float = 0.0,
    separation: float = 1.0,
    base_rate: float = 0.3,
    outcome: str = "linear",
    covariate_strength: float = 0.5,
    discrete: bool = False,
    heteroskedastic: bool = False,
    random_state: SeedOrGenerator = None,
) -> Bunch:
    """A treatment chosen on observed covariates alone, by a logit.

    Parameters
    ----------
    n_samples, n_features : int
        X has one more column than ``n_features``: the treatment comes first.
    effect, heterogeneity : float
        A row's effect is ``effect + heterogeneity * t``, with t its standardised index.
    separation : float, default=1.0
        The standard deviation of the log-odds; more means less overlap.
    base_rate : float, default=0.3
        The probability of treatment at average covariates.
    outcome : {"linear", "curved", "wavy"}, default="linear"
        How the no-treatment outcome depends on t.
    covariate_strength : float, default=0.5
        The further slope of the outcome on the last covariate, and its negative on the first.
    discrete : bool, default=False
        Make the covariates 0/1.
    heteroskedastic : bool, default=False
        Let the noise grow with t.
    random_state : int or Generator, optional

    Returns
    -------
    Bunch
        ``X``; ``y``; ``treatment``, the column's position; each row's true ``propensity``,
        ``untreated_outcome`` and ``effects``; and their means ``att``, ``atc`` and ``ate``.
    """
    check_choice("outcome", outcome, ("linear", "curved", "wavy"))
    check_count("n_features", n_features, 1)
    check_number("base_rate", base_rate, 1)
    rng = np.random.default_rng(random_state)
    covariates = rng.standard_normal((n_samples, n_features))
    standard = np.sign(covariates) if discrete else covariates
    direction = np.linspace(1.0, 0.3, n_features)
    t = standard @ direction / np.linalg.norm(direction)
    propensity = expit(np.log(base_rate / (1 - base_rate)) + separation * t)
    treated = rng.random(n_samples) < propensity
    shape = {"linear": t, "curved": t + 0.5 * t**2, "wavy": t + np.sin(4 * t)}[outcome]
    noise = rng.standard_normal(n_samples) * (np.exp(0.4 * t) if heteroskedastic else 1.0)
    untreated = shape + covariate_strength * (standard[:, -1] - standard[:, 0]) + noise
    effects = effect + heterogeneity * t
    return Bunch(
        X=np.column_stack([treated, covariates > 0 if discrete else covariates]).astype(float),
        y=untreated + effects * treated,
        treatment=0,
        propensity=propensity,
        untreated_outcome=untreated,
        effects=effects,
        att=float(effects[treated].mean()),
        atc=float(effects[~treated].mean()),
        ate=float(effects.mean()),
    )


def make_roy(
    n_samples: int = 1000,
    *,
    rho_untreated: float = 0.5,
    rho_treated: float = 0.7,
    support: tuple[float, float] = (0.1, 0.8),
    random_state: SeedOrGenerator = None,
) -> Bunch:
    """The Roy model: a probit choice whose error is correlated with both potential outcomes.

    X holds the treatment, two covariates, and a column that affects the choice alone.
    ``rho_untreated=0`` makes matching valid for the effect on the treated.

    Returns
    -------
    Bunch
        ``X``; ``y``; ``untreated_outcome`` and ``treated_outcome`` for every row; ``treatment``
        and ``outcome_features``, as positions; the population's ``ate`` and ``att``; and its
        ``conventional`` bias, split into ``nonoverlap``, ``weighting`` and ``selection`` for the
        probabilities within ``support``.
    """
    rng = np.random.default_rng(random_state)
    Z, u = rng.standard_normal((n_samples, 3)), rng.standard_normal(n_samples)
    choice, base, gain = np.array([[0.5, 0.3, 0.7], [1.0, 0.5, 0.0], [0.5, 0.0, 0.0]])
    treated = -0.4 + Z @ choice + u > 0
    untreated_outcome = 1.0 + Z @ base + _correlated(rng, u, rho_untreated)
    treated_outcome = 2.0 + Z @ (base + gain) + _correlated(rng, u, rho_treated)

    def integrals(low: float, high: float) -> Array:
        """Over an interval of the index: the terms of each group's mean outcomes."""
        nodes, weights = np.polynomial.legendre.leggauss(200)
        index, sd = low + (nodes + 1) * (high - low) / 2, np.linalg.norm(choice)
        mass, p = weights * (high - low) / 2 * density((index + 0.4) / sd) / sd, ndtr(index)
        share = ndtr(-0.4 / np.sqrt(1 + sd**2))
        mean, mean_gain = 1.0 + np.outer([base @ choice, gain @ choice], (index + 0.4) / sd**2)
        participants = (mean * p + rho_untreated * density(index)) / share
        others = (mean * (1 - p) - rho_untreated * density(index)) / (1 - share)
        selection = rho_untreated * density(index) / ndtr(-index) / share
        effect = (mean_gain * p + (rho_treated - rho_untreated) * density(index)) / share
        return np.array([participants - others, selection, effect]) @ mass

    conventional, _, att = integrals(-10, 10)
    inside, selection, _ = integrals(*np.clip(ndtri(support), -10, 10))
    return Bunch(
        X=np.column_stack([treated, Z]),
        y=np.where(treated, treated_outcome, untreated_outcome),
        untreated_outcome=untreated_outcome,
        treated_outcome=treated_outcome,
        treatment=0,
        outcome_features=[1, 2],
        ate=1.0,
        att=float(att),
        support=support,
        conventional=float(conventional),
        nonoverlap=float(conventional - inside),
        weighting=float(inside - selection),
        selection=float(selection),
    )
