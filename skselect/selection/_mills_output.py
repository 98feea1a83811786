"""The output that ``HeckmanRegressor`` and ``InverseMillsTransformer`` share."""

from abc import ABC, abstractmethod

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import OneToOneFeatureMixin, TransformerMixin

from .._inputs.encoding import Encoding
from .._inputs.frame import Frame
from .._numerics.arrays import Array
from .._numerics.features import Features
from .._typing import TableLike


class MillsOutputMixin(TransformerMixin, ABC):
    """Transforms X to the outcome features and the inverse Mills ratio."""

    @abstractmethod
    def _outcome_encoding(self) -> Encoding:
        """How the fit reads the outcome features."""

    @abstractmethod
    def _mills(self, frame: Frame) -> Array:
        """Each row's inverse Mills ratio."""

    def _with_mills(self, frame: Frame, ratio: Array) -> Array:
        features = self._outcome_encoding().read(frame)
        return (features + Features.single(ratio, "inverse_mills")).to_array()

    def transform(self, X: TableLike) -> Array:
        """The outcome features, then the inverse Mills ratio.

        A missing value in a column that the selection equation does not use stays missing.
        """
        frame = self.read_frame(X)
        return self._with_mills(frame, self._mills(frame))

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> Array:
        """The outcome features' names, then "inverse_mills"."""
        names = OneToOneFeatureMixin.get_feature_names_out(self, input_features)
        encoding = self._outcome_encoding()
        columns = zip(encoding.columns, encoding.column_names, strict=True)
        own = encoding.feature_names(names[j] if j < len(names) else term for j, term in columns)
        return np.array([*own, "inverse_mills"], dtype=object)
