"""Pickles that know which versions wrote them."""

import sys
import warnings
from typing import Any

import sklearn

from .exceptions import PickleVersionWarning

_KEY = "_pickled_by"


def versions() -> str:
    return f"skselect {sys.modules['skselect'].__version__} with scikit-learn {sklearn.__version__}"


class VersionedPickle:
    """Records the versions in each pickle, and warns when others open it."""

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), _KEY: versions()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        written = state.pop(_KEY, "skselect 0.1.0")
        if written != versions():
            warnings.warn(
                f"This {type(self).__name__} was pickled by {written}, but this is {versions()}. "
                "It may fail or give wrong results: refit it, or use the versions that wrote it.",
                PickleVersionWarning,
                stacklevel=2,
            )
        vars(self).update(state)
