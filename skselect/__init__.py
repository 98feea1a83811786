"""scikit-learn estimators that measure and correct selection bias."""

from . import datasets, exceptions, metrics, model_selection, plots
from ._numerics.hypothesis_tests import HypothesisTest
from ._resampling.bootstrap import BootstrapResult, bootstrap
from .matching._decompose_bias import BiasDecomposition, decompose_bias
from .matching._neighbor_matcher import NearestNeighborMatcher
from .matching._propensity_matcher import PropensityMatcher
from .selection._classifier import HeckmanClassifier
from .selection._mills_transformer import InverseMillsTransformer
from .selection._observed_only import ObservedOnly
from .selection._regressor import HeckmanRegressor
from .selection._switching import SwitchingRegressor
from .selection._wrappers.classifier import SelectionCorrectedClassifier
from .selection._wrappers.regressor import SelectionCorrectedRegressor
from .smoothing._regressor import LocalLinearRegressor
from .tables import Table

__version__ = "0.2.0.dev0"

__all__ = [
    "BiasDecomposition",
    "BootstrapResult",
    "HeckmanClassifier",
    "HeckmanRegressor",
    "HypothesisTest",
    "InverseMillsTransformer",
    "LocalLinearRegressor",
    "NearestNeighborMatcher",
    "ObservedOnly",
    "PropensityMatcher",
    "SelectionCorrectedClassifier",
    "SelectionCorrectedRegressor",
    "SwitchingRegressor",
    "Table",
    "bootstrap",
    "datasets",
    "decompose_bias",
    "exceptions",
    "metrics",
    "model_selection",
    "plots",
]
