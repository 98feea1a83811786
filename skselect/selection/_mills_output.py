"""The output that ``HeckmanRegressor`` and ``InverseMillsTransformer`` share."""

from typing import Any

import numpy as np
from sklearn.base import OneToOneFeatureMixin, TransformerMixin

from .._inputs.encoding import Encoding
from .._inputs.frame import Frame
from .._numerics.arrays import Array
from .._numerics.features import Features


class MillsOutputMixin(TransformerMixin):
    def _outcome_encoding(self) -> Encoding:
        raise NotImplementedError

    def _mills(self, frame: Frame) -> Array:
        raise NotImplementedError

    def _with_mills(self, frame: Frame, ratio: Array) -> Array:
        features = self._outcome_encoding().read(frame)
        return (features + Features.single(ratio, "inverse_mills")).to_array()

    def transform(self, X: Any) -> Array:
        """The outcome features, then the inverse Mills ratio.

        A missing value in a column that the selection equation does not use stays missing.
        """
        frame = Frame.for_predict(self, X)
        return self._with_mills(frame, self._mills(frame))

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """The outcome features' names, then "inverse_mills"."""
        names = OneToOneFeatureMixin.get_feature_names_out(self, input_features)
        encoding = self._outcome_encoding()
        own = encoding.feature_names(names[list(encoding.columns)])
        return np.array([*own, "inverse_mills"], dtype=object)
