"""Learning curves: how the scores change as the training set grows."""

from typing import Literal

from algorithms.errors import Notice
from algorithms.evaluation.metrics import Figure, Metric
from algorithms.evaluation.recipe import Settings
from algorithms.schema import Schema


class CurvePoint(Schema):
    """The scores at one size of training set."""

    rows: int
    """The training rows in each fold."""
    train: Figure = None
    """The metric on up to 2,000 of those rows, averaged over the folds."""
    validation: Figure = None
    """The metric on each fold's test rows, averaged over the folds."""
    train_std: Figure = None
    """The folds' standard deviation of `train`."""
    validation_std: Figure = None
    """The folds' standard deviation of `validation`."""
    error: Notice | None = None
    """Why this size could not be scored."""


class LearningCurve(Schema):
    """If `validation` still improves at the last point, more rows will help. If `train` has met it, they will not."""

    kind: Literal["estimate"] = "estimate"
    """No theorem stands behind these figures."""
    metric: Metric
    """What was measured."""
    higher_is_better: bool
    """The metric's direction; none is negated."""
    algorithm: Settings
    """Whose curve this is. Of several candidates, the best by cross-validation."""
    points: list[CurvePoint]
    """From the fewest rows to the most."""
    warnings: list[Notice]
    """What was decided for you, or happened inside the folds."""
