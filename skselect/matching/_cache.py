"""Sharing the score and the outcome model among the candidates of a search."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import joblib
from sklearn.utils.validation import check_memory

from .._pickling import versions
from .._typing import Learner

T = TypeVar("T")

# Neither fit reads the first of these options. The caller gives the columns that the others name,
# since a column spec may be a function, which has no hash.
_AFTER_THE_FITS = {"bandwidth", "kernel", "degree", "ridge", "support", "trim", "memory", "n_jobs"}
_COLUMN_SPECS = {"propensity_features", "adjust", "exact"}


@dataclass(frozen=True)
class FitCache:
    """Where the fits to one sample, under one set of options, are kept."""

    memory: Any
    key: str

    @classmethod
    def open(cls, matcher: Learner, inputs: object) -> "FitCache | None":
        if matcher.memory is None:
            return None
        options = matcher.get_params(deep=False)
        shared = {k: v for k, v in options.items() if k not in _AFTER_THE_FITS | _COLUMN_SPECS}
        key = joblib.hash((versions(), shared, inputs), "sha1")  # twice as fast as the default
        return cls(check_memory(matcher.memory), key)

    def get(self, compute: Callable[[], T]) -> T:
        return self.memory.cache(_stored_fits, ignore=["compute"])(self.key, compute)


def _stored_fits(key: str, compute: Callable[[], T]) -> T:
    return compute()
