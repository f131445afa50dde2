"""One run of one job, from its claim to the transaction that ends it."""

import logging
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from sqlalchemy.orm import Session

from algorithms.errors import InputError
from algorithms.evaluation.units import Stage, Unit
from algorithms.schema import Json
from service.compute.pool import ChildDied, Stopped
from service.errors import ServiceError, Unavailable, explain, problem
from service.jobs import queue
from service.resources import Resources
from service.workspace import Workspace

T = TypeVar("T")

Commit = Callable[[Session], Json]
"""Stores what a job made and gives its result, in the transaction that marks the job as succeeded."""

_log = logging.getLogger(__name__)
_STORAGE_PAUSE_SECONDS = 2.0


@dataclass(frozen=True)
class Task:
    """What a handler works with."""

    payload: Json
    workspace: Workspace
    report: Callable[[float, str], None]

    def run(self, units: Sequence[Unit[T]], stage: Stage) -> list[T]:
        """The job's `Runner`."""

        def advance(fraction: float) -> None:
            self.report(stage.start + fraction * (stage.stop - stage.start), stage.name)

        advance(0.0)
        return self.workspace.resources.pool.run(units, self.workspace.budget, advance)


Handler = Callable[[Task], Commit]
"""Does a job's work. It may be run again from the start, so it leaves every visible change to its `Commit`."""


class Attempt:
    def __init__(self, resources: Resources, claim: queue.Claim, handler: Handler) -> None:
        self.claim = claim
        self.budget = resources.budget(claim.payload.get("time_limit"))
        self.progress = (0.0, "starting")
        self._resources = resources
        self._handler = handler

    def run(self) -> None:
        """Never raises. If even the ending cannot be stored, the lease runs out and the job is taken again."""
        with suppress(queue.Lost, Unavailable):
            try:
                with self._resources.home.scratch() as folder:
                    self._work(folder)
            except queue.Lost:
                raise
            except Exception as error:
                self._end_badly(error)

    def _report(self, fraction: float, stage: str) -> None:
        self.progress = (max(self.progress[0], round(fraction, 4)), stage)

    def _work(self, folder: Path) -> None:
        workspace = Workspace(self._resources, folder, self.budget)
        commit = self._handler(Task(self.claim.payload, workspace, self._report))
        with self._resources.database.write() as session:
            queue.succeed(session, self.claim, commit(session))

    def _end_badly(self, error: Exception) -> None:
        claim = self.claim
        if isinstance(error, Unavailable | OSError) and not isinstance(error, Stopped):
            _log.warning("Job %s was interrupted: %s", claim.job_id, error)
            self.budget.stop.wait(0 if isinstance(error, ChildDied) else _STORAGE_PAUSE_SECONDS)
        elif not isinstance(error, InputError | ServiceError):
            _log.error("Job %s failed", claim.job_id, exc_info=error)
        with self._resources.database.write() as session:
            match error:
                case ChildDied():
                    queue.note_crash(session, claim, str(error))
                case Unavailable() | OSError():
                    queue.release(session, claim)
                case InputError() | ServiceError():
                    queue.fail(session, claim, explain(error))
                case _:
                    detail = "The job failed unexpectedly. The worker's log has the cause."
                    queue.fail(session, claim, problem(500, "internal_error", detail))
