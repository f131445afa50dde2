"""What one process of the service holds open, whether it serves, works or both."""

import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from typing import Annotated

from fastapi import Depends, Request

from service.compute.pool import Budget, Pool
from service.settings import Settings
from service.store.database import Database
from service.store.disk_cache import DiskCache
from service.store.home import Home
from service.store.migrate import migrate

# Between them these import every unit, so a new child is ready in milliseconds.
_PRELOAD = ["service.worker", "boundwise.cli"]


@dataclass(frozen=True)
class Resources:
    settings: Settings
    database: Database
    home: Home
    cache: DiskCache
    pool: Pool
    draining: threading.Event = field(default_factory=threading.Event)
    """Set when the process begins to shut down, so that long waits end."""

    @property
    def runner(self) -> Pool:
        """Where the units of a job run."""
        return self.pool

    def budget(self, seconds: float | None = None) -> Budget:
        return Budget(seconds or self.settings.job_time_limit, self.settings.job_memory_bytes)


@contextmanager
def open_database(settings: Settings) -> Iterator[Database]:
    """Created if need be, and migrated."""
    settings.data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
    with closing(Database(settings)) as database:
        migrate(database)
        yield database


@contextmanager
def open_resources(settings: Settings) -> Iterator[Resources]:
    with (
        open_database(settings) as database,
        closing(Home(settings.data_dir)) as home,
        closing(Pool(settings.cores, _PRELOAD)) as pool,
    ):
        database.watch()
        yield Resources(
            settings, database, home, DiskCache(settings.data_dir / "cache", settings.table_cache_bytes), pool
        )


async def _resources(request: Request) -> Resources:
    resources: Resources = request.app.state.resources
    return resources


Shared = Annotated[Resources, Depends(_resources)]
"""How a route asks for the resources."""
