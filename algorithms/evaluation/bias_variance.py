"""Splits the expected loss into bias and variance, by refitting on bootstrap resamples (Domingos 2000)."""

from typing import Literal

from algorithms.errors import Notice
from algorithms.evaluation.metrics import Figure
from algorithms.evaluation.recipe import Settings
from algorithms.schema import Schema


class Decomposition(Schema):
    """One candidate's loss: `expected_loss` = `bias_and_noise` + `variance`."""

    algorithm: Settings
    """Its settings, all resolved."""
    expected_loss: Figure = None
    """The loss on the test rows, averaged over the resamples."""
    bias_and_noise: Figure = None
    """The loss of the main prediction, which is the mean or the mode. One label a row cannot tell the two apart."""
    variance: Figure = None
    """What disagreement between resamples adds. For 0-1 loss it is the next two's difference, and may be negative."""
    unbiased_variance: Figure = None
    """For 0-1 loss, the errors added by straying from a main prediction that is right."""
    biased_variance: Figure = None
    """For 0-1 loss, the errors saved by straying from a main prediction that is wrong."""
    error: Notice | None = None
    """Why the candidate could not be scored."""


class BiasVariance(Schema):
    """A resample holds about 63% of the distinct training rows, so the losses are on the high side."""

    kind: Literal["estimate"] = "estimate"
    """No theorem stands behind these figures."""
    loss: Literal["squared", "zero_one"]
    """Squared error for regression, and the share of wrong answers for classification."""
    resamples: int
    """How many times each candidate was fitted."""
    train_rows: int
    """The rows that the resamples were drawn from."""
    test_rows: int
    """The rows that every fit predicted."""
    candidates: list[Decomposition]
    """In the order of the request."""
    warnings: list[Notice]
    """What was decided for you, or happened inside the fits."""
