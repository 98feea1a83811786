"""The kinds of object that users pass in."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, Protocol, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from ._numerics.arrays import Array


class DataFrameLike(Protocol):
    """A pandas, polars or Arrow table."""

    @property
    def columns(self) -> Iterable[object]: ...


class SparseLike(Protocol):
    """A scipy sparse matrix or array."""

    def toarray(self) -> Array: ...


class Learner(Protocol):
    """A scikit-learn estimator. Which further methods it needs depends on its role."""

    def fit(self, *args: Any, **kwargs: Any) -> Any: ...

    def get_params(self, deep: bool = ...) -> dict[str, Any]: ...

    def __getattr__(self, name: str) -> Any: ...


class Splitter(Protocol):
    """A scikit-learn cross-validator."""

    def split(self, X: Any, y: Any = ..., groups: Any = ...) -> Iterable[tuple[Array, Array]]: ...


TableLike: TypeAlias = ArrayLike | DataFrameLike | SparseLike
TargetLike: TypeAlias = ArrayLike | DataFrameLike | Sequence[object]
WeightsLike: TypeAlias = ArrayLike | None
GroupsLike: TypeAlias = ArrayLike | Sequence[object] | None  # labels by row, or a column of X
ColumnSpec: TypeAlias = str | int | slice | Iterable[str | int] | Callable[[Any], Any] | None
CrossValidator: TypeAlias = int | Splitter | Iterable[tuple[Array, Array]] | None
Bandwidth: TypeAlias = str | float | Iterable[float]
SupportSpec: TypeAlias = str | tuple[float, float] | None
Seed: TypeAlias = int | np.random.RandomState | None
SeedOrGenerator: TypeAlias = Seed | np.random.Generator
