"""How alike the groups' covariates are, before and after matching."""

from dataclasses import dataclass

import numpy as np

from .._diagnostics import Diagnostic, quoted
from .._inputs.encoding import MAX_FEATURES, Encoding
from .._inputs.frame import Frame
from .._numerics.arrays import Array, row_blocks
from .._numerics.features import Features
from .._numerics.weights import Weights
from ..exceptions import ImbalanceWarning
from ..tables import Table

_NOTICEABLE, _GROSS = 0.1, 0.25  # standardised differences; the usual marks
_BEYOND_CHANCE = 3.0  # standard errors of a difference between random groups of the same sizes


def comparable_columns(frame: Frame, columns: list[int]) -> tuple[Features, list[str]]:
    """Every level of each column that can be compared, and the names of the other columns."""
    features, skipped = Features((), (), frame.n_rows), []
    if len(columns) > MAX_FEATURES:  # fine for a learner
        return features, [frame.names[j] for j in columns]
    if frame.numeric is not None:
        return Encoding.learn(frame, columns).read(frame), []
    for j in columns:
        try:
            features += Encoding.learn(frame, [j]).with_first_levels().read(frame)
        except ValueError:  # an ID, a date: fine in X if the score does not use it
            skipped.append(frame.names[j])
    return features, skipped


def can_be_feature(frame: Frame, column: int) -> bool:
    return not comparable_columns(frame, [column])[1]


@dataclass(frozen=True)
class Balance:
    """Each feature's moments in four groups: treated and comparison, before and after matching."""

    names: Array  # (k,)
    mean: Array  # (4, k)
    variance: Array  # (4, k)
    size: Array  # (4,) Kish's effective sizes
    difference: Array  # (2, k) standardised, before and after

    @classmethod
    def measure(
        cls, features: Features, treated: Array, weights: Weights, after: Array, estimand: str
    ) -> "Balance":
        """Differences are in standard deviations, before matching, of the ``estimand``'s group."""
        with np.errstate(invalid="ignore"):
            mean, variance, size, is_dummy = _moments(features, treated, weights, after)
        variance = np.where(
            is_dummy, variance, variance * (size / np.maximum(size - 1, 1))[:, None]
        )
        pooled = variance[:2].mean(axis=0)
        yardstick = {"att": variance[0], "atc": variance[1], "ate": pooled}[estimand]
        yardstick = np.sqrt(np.abs(np.where(yardstick > 1e-12 * pooled, yardstick, pooled)))
        gap = mean[::2] - mean[1::2]
        difference = np.divide(gap, yardstick, out=np.zeros(gap.shape), where=yardstick > 0)
        return cls(np.array(features.names, dtype=object), mean, variance, size, difference)

    def worst(self) -> str:
        """The largest standardised difference after matching, and its feature."""
        j = np.abs(self.difference[1]).argmax()
        return f"{abs(self.difference[1, j]):.3f} standard deviations, in {self.names[j]!r}"

    def diagnostics(self, is_adjusted: bool) -> list[Diagnostic]:
        """Differences that are both large and more than chance would leave.

        They draw a warning, unless an outcome model adjusts for them.
        """
        noise = np.sqrt(np.abs((self.variance[2:] / self.size[2:, None]).sum(axis=0)))
        is_real = np.abs(self.mean[2] - self.mean[3]) > _BEYOND_CHANCE * noise
        is_gross = is_real & (np.abs(self.difference[1]) > _GROSS)
        if not is_gross.any():
            return []
        message = (
            f"The matched groups still differ in {quoted(self.names[is_gross])}, by up to "
            f"{np.abs(self.difference[1, is_gross]).max():.2f} standard deviations"
        )
        if is_adjusted:
            return [Diagnostic(f"{message}, so the effect leans on the outcome model.")]
        message += (
            ", so the effect may be biased. See balance(X). Use outcome_model='auto', add terms to "
            "the score, narrow the bandwidth or the caliper, or match with replacement."
        )
        return [Diagnostic(message, ImbalanceWarning)]

    def table(self, skipped: list[str]) -> Table:
        variance, pooled = self.variance, self.variance[:2].mean(axis=0)
        is_defined = (variance[1::2] > 1e-12 * pooled) & (variance[::2] >= 0)
        ratio = np.full(self.difference.shape, np.nan)
        np.divide(variance[::2], variance[1::2], out=ratio, where=is_defined)
        columns = {
            "treated_mean": self.mean[0],
            "comparison_mean": self.mean[1],
            "smd_before": self.difference[0],
            "smd_after": self.difference[1],
            "var_ratio_before": ratio[0],
            "var_ratio_after": ratio[1],
            "treated_after": self.mean[2],
            "comparison_after": self.mean[3],
        }
        facts = {
            f"effective {group} rows": f"{self.size[i]:,.1f} before, {self.size[i + 2]:,.1f} after"
            for i, group in enumerate(("treated", "comparison"))
        }
        shown, notes = np.isfinite(self.mean).all(axis=0), []
        apart = self.names[shown & (np.abs(self.difference[1]) > _NOTICEABLE)]
        if apart.size:
            notes.append(f"Still more than 0.1 standard deviations apart: {quoted(apart)}.")
        if skipped := skipped + self.names[~shown].tolist():
            notes.append(f"Not compared (missing values, IDs or dates): {quoted(skipped)}.")
        index = [(name,) for name in self.names[shown]]
        columns = {name: values[shown] for name, values in columns.items()}
        return Table("Covariate balance", ("covariate",), index, columns, facts, notes)


def _moments(
    features: Features, treated: Array, weights: Weights, after: Array
) -> tuple[Array, Array, Array, Array]:
    """The four groups' means, variances and effective sizes, and which features are 0/1."""
    origin = features.read(slice(1), np.empty((len(features), 1)))
    first, second = np.zeros((2, 4, len(features)))
    total, squares = np.zeros((2, 4))
    is_dummy, counts = np.ones(len(features), dtype=bool), weights.counts
    for rows in row_blocks(features.n_rows, 4096):
        block = features.read(rows, np.empty((len(features), rows.stop - rows.start)))
        is_dummy[is_dummy] = (block[is_dummy] == (block[is_dummy] > 0)).all(axis=1)
        block -= origin
        sides = (treated[rows], ~treated[rows])
        groups = np.array([own[rows] * side for own in (weights.values, after) for side in sides])
        total += groups.sum(axis=1)
        # A row that is two observations gives each of them half of its weight.
        squares += np.square(groups) @ (1 / np.where(counts[rows] > 0, counts[rows], 1.0))
        first += groups @ block.T
        second += groups @ np.square(block, out=block).T
    mean = first / total[:, None]
    return mean + origin.T, second / total[:, None] - mean**2, total**2 / squares, is_dummy
