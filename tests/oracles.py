"""Slow, direct versions of the formulas, written without the package."""

import numpy as np
from scipy.integrate import quad
from scipy.stats import norm
from sklearn.linear_model import LogisticRegression

KERNELS = {
    "epanechnikov": lambda u: 0.75 * (1 - u**2) * (np.abs(u) <= 1),
    "biweight": lambda u: 15 / 16 * (1 - u**2) ** 2 * (np.abs(u) <= 1),
    "triangular": lambda u: (1 - np.abs(u)) * (np.abs(u) <= 1),
    "uniform": lambda u: 0.5 * (np.abs(u) <= 1),
    "gaussian": norm.pdf,
}


def smooth(x, y, targets, h, kernel="epanechnikov", degree=1, ridge=True, weight=1.0):
    """The fit at each target, and the number of points that weigh on it."""
    K = KERNELS[kernel]
    roughness = quad(lambda u: K(u) ** 2, -8, 8, points=[-1, 0, 1])[0]
    r = ridge * K(0.0) / (4 * roughness)
    offset = x - targets[:, None]
    k = K(offset / h) * weight
    with np.errstate(all="ignore"):
        mean_x, mean_y = ((k * v).sum(axis=1) / k.sum(axis=1) for v in (offset, y))
        centred = offset - mean_x[:, None]
        slope = (k * centred * (y - mean_y[:, None])).sum(axis=1)
        slope /= (k * centred**2).sum(axis=1) + r * h * np.abs(mean_x)
        return mean_y - degree * mean_x * np.nan_to_num(slope), (k > 1e-6).sum(axis=1)


def density_support(score, treated, trim, at=None):
    def densities(targets):
        values = []
        for own in (score[treated], score[~treated]):
            sd, iqr = own.std(ddof=1), np.ptp(np.quantile(own, [0.25, 0.75]))
            h = 2.78 * (min(sd, iqr / 1.349) if iqr else sd) * len(own) ** -0.2
            values.append([KERNELS["biweight"]((own - t) / h).mean() / h for t in targets])
        return np.array(values)

    pooled = densities(score[treated])
    cutoff = np.quantile(pooled[:, (pooled > 0).all(axis=0)], trim)
    lowest = densities(score if at is None else at).min(axis=0)
    return (lowest > 0) & (lowest >= cutoff * (1 - 1e-12))


def jacobian(function, point, step=1e-5):
    moves = step * np.eye(len(point))
    return np.array([function(point + m) - function(point - m) for m in moves]).T / (2 * step)


def mills(index):
    return np.exp(norm.logpdf(index) - norm.logcdf(index))


def with_intercept(X):
    return np.column_stack([np.ones(len(X)), X])


def logistic(C, **options):
    """scikit-learn 1.10 replaces C by its inverse, alpha."""
    has_alpha = "alpha" in LogisticRegression().get_params()
    return LogisticRegression(**({"alpha": 1 / C} if has_alpha else {"C": C}), **options)
