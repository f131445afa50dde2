"""PostgreSQL, shared by any number of machines. One advisory lock makes its writes as serial as SQLite's."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import Any

import psycopg
from psycopg.abc import Buffer
from psycopg.types.string import StrDumperUnknown
from sqlalchemy import URL, Connection, create_engine, event, exc, make_url

from algorithms.errors import InputError
from service.errors import Unavailable
from service.store.backend import ENGINE_OPTIONS, busy, holding, unavailable

_log = logging.getLogger(__name__)

_CHANNEL = "boundwise"
_WRITE_LOCK = int.from_bytes(b"boundwis")
_LISTEN_SECONDS = 0.25
# The URL may override these. They notice in about 15 s a server that vanished without closing its connections.
_CONNECTION_DEFAULTS = {
    "application_name": "boundwise",
    "client_encoding": "utf8",
    "connect_timeout": "5",
    "keepalives_idle": "5",
    "keepalives_interval": "2",
    "keepalives_count": "5",
    "tcp_user_timeout": "15000",
}


def _parse(text: str) -> URL:
    # With a second @, a part of the password would pass for the host, and be shown in errors.
    with suppress(exc.ArgumentError, ValueError):
        if text.count("@") < 2 and (url := make_url(text)).get_backend_name() in ("postgresql", "postgres"):
            return url.set(drivername="postgresql+psycopg", query={**_CONNECTION_DEFAULTS, **url.query})
    raise InputError(
        "invalid_database_url",
        "BOUNDWISE_DATABASE_URL must look like postgresql://user:password@host:5432/database, "
        "with special characters percent-encoded (%40 for @). Leave it unset for SQLite.",
    )


class _TextDumper(StrDumperUnknown):
    """PostgreSQL's text cannot hold NUL. A name with one should find nothing, as on SQLite, rather than fail."""

    def dump(self, obj: str) -> Buffer | None:
        return super().dump(obj.replace("\0", "\N{REPLACEMENT CHARACTER}"))


class Postgres:
    def __init__(self, url: str, lock_timeout: float) -> None:
        parsed = _parse(url)
        self.location = str(URL.create("postgresql", host=parsed.host, port=parsed.port, database=parsed.database))
        self.engine = create_engine(
            parsed,
            # Under anything stricter, a writer's snapshot would date from before it got the lock.
            isolation_level="READ COMMITTED",
            pool_size=5,
            max_overflow=10,
            pool_timeout=lock_timeout,
            pool_pre_ping=True,
            **ENGINE_OPTIONS,
        )
        event.listen(self.engine, "connect", self._configure)
        self._snapshots = self.engine.execution_options(isolation_level="REPEATABLE READ", postgresql_readonly=True)
        self._timeout = lock_timeout
        self._thread_lock = threading.Lock()
        # The server drops a writer that stalls, well before those who wait for its lock give up.
        self._limit_idling = f"SET LOCAL idle_in_transaction_session_timeout = '{max(lock_timeout / 3, 2):f}s'"
        self._take_lock = f"SELECT pg_advisory_xact_lock({_WRITE_LOCK}); NOTIFY {_CHANNEL}"

    def _configure(self, connection: psycopg.Connection[Any], record: object) -> None:
        connection.adapters.register_dumper(str, _TextDumper)
        connection.execute(f"SET lock_timeout = '{max(self._timeout, 0.001):f}s'")
        connection.commit()

    @contextmanager
    def _transaction(self, *opening: str) -> Iterator[Connection]:
        with self.engine.begin() as connection:
            connection.exec_driver_sql("; ".join(opening))
            yield connection

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        with self._snapshots.connect() as connection:
            connection.begin()
            yield connection

    @contextmanager
    def writing(self, *, serial: bool) -> Iterator[Connection]:
        if not serial:
            with self._transaction(self._limit_idling) as connection:
                yield connection
            return
        # Threads queue here first, so that waiting writers cannot take all the connections from readers.
        with (
            holding(self._thread_lock, self._timeout),
            self._transaction(self._limit_idling, self._take_lock) as connection,
        ):
            yield connection

    def migrating(self) -> AbstractContextManager[Connection]:
        return self._transaction(self._take_lock)

    def watch(self, announce: Callable[[], None], closed: threading.Event) -> None:
        arguments, options = self.engine.dialect.create_connect_args(self.engine.url)
        lost = False
        while not closed.is_set():
            try:
                with psycopg.connect(*arguments, **options, autocommit=True) as connection:
                    connection.execute(f"LISTEN {_CHANNEL}")
                    if lost:
                        _log.info("The database is back")
                    lost = False
                    announce()  # for whatever was committed while no one listened
                    while not closed.is_set():
                        if list(connection.notifies(timeout=_LISTEN_SECONDS, stop_after=1)):
                            announce()
            except psycopg.Error as error:
                if not lost:
                    _log.warning("Lost the database: %s", error)
                lost = True
                closed.wait(_LISTEN_SECONDS)

    def outage(self, error: exc.DBAPIError) -> Unavailable | None:
        if isinstance(error.orig, psycopg.errors.LockNotAvailable):
            return busy(self._timeout)
        if isinstance(error, exc.OperationalError) or error.connection_invalidated:
            # The driver's own words name the host and the user, which are for the log and not for callers.
            from_server = isinstance(error.orig, psycopg.Error) and error.orig.diag.message_primary
            return unavailable(from_server or "no connection")
        return None
