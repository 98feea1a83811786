"""Errors and warnings. Every error is a ``ValueError``."""

__all__ = [
    "AliasedColumnWarning",
    "BootstrapError",
    "EstimationError",
    "FarValueWarning",
    "FewClustersWarning",
    "IdentificationWarning",
    "ImbalanceWarning",
    "MultipleMaximaWarning",
    "NoOverlapError",
    "NoSelectionError",
    "OverlapWarning",
    "PickleVersionWarning",
    "SelectionWarning",
    "SeparationError",
    "SeparationWarning",
    "UnmatchedWarning",
]


class EstimationError(ValueError):
    """The data are well formed, but the model cannot be estimated from them."""


class NoSelectionError(EstimationError):
    """Every outcome is observed, so there is no selection to model."""


class SeparationError(EstimationError):
    """The features predict selection or treatment without error."""


class NoOverlapError(EstimationError):
    """The treated and the comparison rows have no scores in common."""


class BootstrapError(EstimationError):
    """Too many resamples failed for the rest to be trusted."""


class SelectionWarning(UserWarning):
    """Base class of this package's warnings."""


class AliasedColumnWarning(SelectionWarning):
    """A column repeats earlier ones, so its coefficient is set to 0."""


class SeparationWarning(SelectionWarning):
    """A column predicts some rows without error, so its coefficient is infinite."""


class IdentificationWarning(SelectionWarning):
    """The data say little about the correction, or contradict the model."""


class FarValueWarning(SelectionWarning):
    """A value stands so far from its column's others that it may be a code, such as 999."""


class MultipleMaximaWarning(SelectionWarning):
    """The likelihood has several maxima that disagree."""


class UnmatchedWarning(SelectionWarning):
    """Rows that the effect should describe found no match, or fewer than were asked for."""


class ImbalanceWarning(SelectionWarning):
    """The matched groups still differ grossly in a covariate."""


class OverlapWarning(SelectionWarning):
    """Many rows are almost never selected, so the data say little about their outcomes."""


class FewClustersWarning(SelectionWarning):
    """There are too few clusters for standard errors to be trusted."""


class PickleVersionWarning(SelectionWarning):
    """A pickle was written by another version of skselect or scikit-learn."""
