"""Sample weights and clusters."""

import numbers

import numpy as np

from .._numerics.arrays import Array
from .._numerics.weights import Weights
from .._typing import GroupsLike, TableLike, WeightsLike
from .frame import Frame, n_rows_of
from .options import check_choice
from .specs import resolve_column
from .targets import read_vector


def read_sample_weight(sample_weight: WeightsLike, n_rows: int) -> Array:
    """The weights as given, in an array of our own; ones if there are none."""
    if sample_weight is None:
        return np.ones(n_rows)
    if np.isscalar(sample_weight):
        sample_weight = np.full(n_rows, sample_weight)
    column = read_vector(sample_weight, "sample_weight", n_rows).require_complete()
    weight = column.numbers().astype(float)
    count = np.count_nonzero((weight < 0) | np.isinf(weight))
    if count:
        raise ValueError(f"sample_weight is negative or infinite in {count} rows.")
    if not weight.any():
        raise ValueError("sample_weight must hold at least one weight that is not zero.")
    return weight


def read_weights(
    weight_type: str, X: TableLike, sample_weight: WeightsLike, clusters: GroupsLike = None
) -> Weights:
    """The weights of X's rows. ``clusters`` holds a label for each row, or names a column."""
    check_choice("weight_type", weight_type, ("sampling", "frequency"))
    values = read_sample_weight(sample_weight, n_rows_of(X))
    if sample_weight is None:
        weights = Weights(values)
    elif weight_type == "sampling":
        weights = Weights.sampling(values)
    elif values.sum() < min(2, np.count_nonzero(values)):
        raise ValueError(
            f"sample_weight sums to {values.sum():.3g}, but weight_type='frequency' reads it as "
            "counts of rows. For survey or importance weights, use weight_type='sampling'."
        )
    else:
        weights = Weights(values, "frequency")
    if clusters is None:
        return weights
    weights = weights.clustered(read_groups(clusters, "clusters", X))
    if weights.degrees_of_freedom < 1:
        raise ValueError(
            "clusters has a single value among the rows that count; at least two clusters are "
            "needed."
        )
    return weights


def read_groups(groups: GroupsLike, parameter: str, X: TableLike) -> Array:
    """Each row's group as a code from 0."""
    if isinstance(groups, str | numbers.Integral):
        frame = Frame(X)
        return frame.ids(resolve_column(groups, frame, parameter)).values
    column = read_vector(groups, parameter, n_rows_of(X), as_ids=True)
    return column.require_complete().coded().values
