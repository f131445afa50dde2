"""What all jobs have in common. Each kind adds its `kind` and the type of its `result`."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import Field

from algorithms.schema import Schema
from service.errors import Problem
from service.web.answers import PageOptions

Status = Literal["queued", "running", "succeeded", "failed", "cancelled"]
UNFINISHED: tuple[Status, ...] = ("queued", "running")


class JobProgress(Schema):
    """How far a job has come."""

    fraction: float
    """From 0 to 1."""
    stage: str
    """What it is doing."""


class Job(Schema):
    id: str
    """The job's id."""
    status: Status
    """It has ended when this is `succeeded`, `failed` or `cancelled`."""
    progress: JobProgress
    """How far it has come."""
    error: Problem | None
    """Why it failed."""
    attempts: int
    """How many times a worker has taken it up."""
    created_at: datetime
    """When it was accepted."""
    started_at: datetime | None
    """When its latest attempt began."""
    finished_at: datetime | None
    """When it ended."""


class TimeLimit(Schema):
    """Part of every request that starts a job."""

    time_limit: Annotated[float, Field(gt=0)] | None = None
    """Seconds that the job may compute for. By default, and at most, the server's limit."""


class JobFilter(PageOptions):
    status: Status | None = None
    """Lists only the jobs in this state."""
