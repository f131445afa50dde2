"""The SQLite database, and the only two ways into it: `read` and `write`."""

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import orjson
from filelock import FileLock, Timeout
from sqlalchemy import URL, create_engine, event, exc
from sqlalchemy.orm import Session

from service.errors import Unavailable
from service.settings import Settings
from service.store.changes import Changes

_POLL_SECONDS = 0.02


def _configure(connection: sqlite3.Connection, record: object) -> None:
    connection.isolation_level = None  # the driver would begin transactions late, and deferred
    connection.execute("PRAGMA synchronous = FULL")
    connection.execute("PRAGMA foreign_keys = ON")
    connection.execute(f"PRAGMA journal_size_limit = {64 << 20}")


def _to_json(document: Any) -> str:
    return orjson.dumps(document).decode()


class Database:
    def __init__(self, settings: Settings) -> None:
        self.path = settings.data_dir / "boundwise.db"
        self.changes = Changes()
        self.engine = create_engine(
            URL.create("sqlite", database=str(self.path)),
            connect_args={"timeout": settings.lock_timeout},
            max_overflow=-1,
            json_serializer=_to_json,
            json_deserializer=orjson.loads,
            hide_parameters=True,
        )
        event.listen(self.engine, "connect", _configure)
        self._timeout = settings.lock_timeout
        self._thread_lock = threading.Lock()
        self._file_lock = FileLock(f"{self.path}.lock", thread_local=False)
        self._closed = threading.Event()
        self._watcher = threading.Thread(target=self._watch, name="database-watcher", daemon=True)

    def watch(self) -> None:
        """Starts announcing the commits of other processes too."""
        self._watcher.start()

    def close(self) -> None:
        self._closed.set()
        if self._watcher.is_alive():
            self._watcher.join()
        self.engine.dispose()

    @contextmanager
    def read(self) -> Iterator[Session]:
        """One consistent snapshot. It never waits for a writer."""
        with self._transaction("BEGIN") as session:
            yield session

    @contextmanager
    def write(self, *, serial: bool = True) -> Iterator[Session]:
        """The only write transaction in any process; durable once the block ends. Keep it short.

        One that is not `serial` may overlap others, so it must rely on row locks alone.
        """
        # A deferred transaction that turns to writing fails at once if another wrote in between.
        with self.exclusively(), self._transaction("BEGIN IMMEDIATE") as session:
            yield session
            session.commit()
        self.changes.announce()

    @contextmanager
    def exclusively(self) -> Iterator[None]:
        """Keeps writers apart outside SQLite, whose WAL is reported to have a rare race before 3.51.3."""
        busy = Unavailable("storage_busy", f"The database stayed locked for {self._timeout:g} s. Try again.")
        if not self._thread_lock.acquire(timeout=self._timeout):
            raise busy
        try:
            with self._file_lock.acquire(timeout=self._timeout, poll_interval=0.002):
                yield
        except Timeout:
            raise busy from None
        finally:
            self._thread_lock.release()

    @contextmanager
    def _transaction(self, begin: str) -> Iterator[Session]:
        try:
            with Session(self.engine, expire_on_commit=False) as session:
                session.connection().exec_driver_sql(begin)
                yield session
        except exc.OperationalError as error:
            message = f"The database is unavailable ({error.orig}). Nothing was changed; try again."
            raise Unavailable("storage_unavailable", message) from error

    def _watch(self) -> None:
        while not self._closed.wait(_POLL_SECONDS):
            with suppress(sqlite3.Error, exc.DBAPIError), self.engine.connect() as connection:
                cursor, seen = connection.connection.cursor(), None
                while not self._closed.wait(_POLL_SECONDS):
                    cursor.execute("PRAGMA data_version")
                    if (version := cursor.fetchall()) != seen:
                        seen = version
                        self.changes.announce()
