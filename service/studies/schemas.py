"""Studies as the API takes and shows them."""

from typing import Literal

from algorithms.evaluation.search import CrossValidation
from service.jobs.schemas import Job


class CrossValidationJob(Job):
    """A job that cross-validates a recipe's candidates."""

    kind: Literal["cross_validation"]
    """Tags the kind of job."""
    result: CrossValidation | None
    """The scores, once the job has succeeded."""
