"""scikit-learn estimators that measure and correct selection bias."""

from . import datasets, exceptions, metrics, model_selection, plots
from ._compare import compare
from ._numerics.hypothesis_tests import HypothesisTest
from ._resampling.bootstrap import BootstrapResult, bootstrap
from ._sensitivity.confounder import ConfounderSensitivity
from ._sensitivity.function import sensitivity
from ._sensitivity.rho_curve import RhoSensitivity
from ._sensitivity.rosenbaum import RosenbaumBounds
from .matching._bias_result import BiasDecomposition
from .matching._decompose_bias import decompose_bias
from .matching._mahalanobis_matcher import MahalanobisMatcher
from .matching._neighbor_matcher import NearestNeighborMatcher
from .matching._propensity_matcher import PropensityMatcher
from .selection._classifier import HeckmanClassifier
from .selection._lee_bounds import LeeBounds, lee_bounds
from .selection._mills_transformer import InverseMillsTransformer
from .selection._observed_only import ObservedOnly
from .selection._regressor import HeckmanRegressor
from .selection._switching import SwitchingRegressor
from .selection._wrappers.classifier import SelectionCorrectedClassifier
from .selection._wrappers.regressor import SelectionCorrectedRegressor
from .smoothing._regressor import LocalLinearRegressor
from .tables import Table

__version__ = "0.2.0"

__all__ = [
    "BiasDecomposition",
    "BootstrapResult",
    "ConfounderSensitivity",
    "HeckmanClassifier",
    "HeckmanRegressor",
    "HypothesisTest",
    "InverseMillsTransformer",
    "LeeBounds",
    "LocalLinearRegressor",
    "MahalanobisMatcher",
    "NearestNeighborMatcher",
    "ObservedOnly",
    "PropensityMatcher",
    "RhoSensitivity",
    "RosenbaumBounds",
    "SelectionCorrectedClassifier",
    "SelectionCorrectedRegressor",
    "SwitchingRegressor",
    "Table",
    "bootstrap",
    "compare",
    "datasets",
    "decompose_bias",
    "exceptions",
    "lee_bounds",
    "metrics",
    "model_selection",
    "plots",
    "sensitivity",
]
