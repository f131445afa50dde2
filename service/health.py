"""Liveness and readiness."""

from typing import Literal

from algorithms.schema import Schema
from service.errors import Unavailable
from service.jobs.dispatcher import live_workers
from service.resources import Shared
from service.store.migrate import check_schema
from service.web.routing import problems, router

routes = router("Operation", key="none")


class Health(Schema):
    """The process answers."""

    status: Literal["ok"] = "ok"
    """Always `ok`."""


class Readiness(Health):
    """The database is reachable and has this release's schema."""

    workers: list[str]
    """The ids of the live workers. Without one, jobs wait and predictions go on."""


@routes.get("/healthz")
async def check_health() -> Health:
    """Answers as long as the process does."""
    return Health()


@routes.get("/readyz", responses=problems(503))
def check_readiness(resources: Shared) -> Readiness:
    """Answers 200 when the server can take requests."""
    if resources.draining.is_set():
        raise Unavailable("shutting_down", "The server is shutting down.")
    check_schema(resources.database)
    with resources.database.read() as session:
        return Readiness(workers=live_workers(session))
