"""PostgreSQL, shared by any number of machines. One advisory lock makes its writes as serial as SQLite's."""

import logging
import math
import re
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import Any

import psycopg
from psycopg.abc import Buffer
from psycopg.conninfo import conninfo_to_dict
from psycopg.types.string import StrDumperUnknown
from sqlalchemy import URL, Connection, create_engine, event, exc, make_url
from sqlalchemy.engine import ExceptionContext
from sqlalchemy.pool import ConnectionPoolEntry

from algorithms.errors import InputError
from service.errors import Unavailable
from service.store.backend import ENGINE_OPTIONS, busy, holding, unavailable
from service.store.damage import damaged_database

_log = logging.getLogger(__name__)

_CHANNEL = "boundwise"
_WRITE_LOCK = int.from_bytes(b"boundwis")
_LISTEN_SECONDS = 0.25
RECHECK_SECONDS = 2.0
"""How often the watcher announces a change unprompted, since NOTIFY does not pass a pooler in transaction mode."""
_URL = re.compile(r"(?P<before>[^:/]*://(?:[^@]*@)?)(?P<hosts>[^/?@]*)(?P<after>[^@]*)")
_PASSWORD_OPTION = re.compile(r"[?&]password=[^&]*")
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


def _parse(text: str) -> tuple[URL, str]:
    """The URL as SQLAlchemy takes it, and its hosts and database alone, which are safe to show."""
    # libpq allows an @ in this option, but here what follows it would pass for the host.
    text = _PASSWORD_OPTION.sub(lambda option: option[0].replace("@", "%40"), text)
    with suppress(exc.ArgumentError, psycopg.ProgrammingError, ValueError):
        # A second @ does not match: a part of the password would pass for the host, and be shown in errors.
        if parts := _URL.fullmatch(text):
            hosts, options = parts["hosts"], dict(_CONNECTION_DEFAULTS)
            if "," in hosts or "%" in hosts:
                # SQLAlchemy takes several hosts, or a socket's folder, only as options.
                options |= {name: str(value) for name, value in conninfo_to_dict(f"postgresql://{hosts}").items()}
                text = parts["before"] + parts["after"]
            url = make_url(text)
            has_several = "," in hosts or "," in ",".join(url.normalized_query.get("host", ()))
            if has_several:  # or libpq would go back to a demoted primary for as long as it answers
                options["target_session_attrs"] = "read-write"
            if url.get_backend_name() in ("postgresql", "postgres") and re.fullmatch(
                "[0-9,]*", options.get("port", "")
            ):
                url = url.set(drivername="postgresql+psycopg", query={**options, **url.query})
                return url, f"postgresql://{hosts}/{url.database or ''}"
    raise InputError(
        "invalid_database_url",
        "BOUNDWISE_DATABASE_URL must look like postgresql://user:password@host:5432/database, "
        "with special characters percent-encoded (%40 for @). Leave it unset for SQLite.",
    )


class _TextDumper(StrDumperUnknown):
    """PostgreSQL's text cannot hold NUL. A name with one should find nothing, as on SQLite, rather than fail."""

    def dump(self, obj: str) -> Buffer | None:
        return super().dump(obj.replace("\0", "\N{REPLACEMENT CHARACTER}"))


def _drop_if_read_only(context: ExceptionContext) -> None:
    """After a failover the pool's connections lead to the old primary. New ones may find the new."""
    if isinstance(context.original_exception, psycopg.errors.ReadOnlySqlTransaction):
        context.is_disconnect = True


def _configure(connection: psycopg.Connection[Any], record: ConnectionPoolEntry) -> None:
    record.info["opened"] = time.monotonic()
    connection.adapters.register_dumper(str, _TextDumper)
    # A pooler hands the watcher's notifications to whoever has its session, and psycopg would keep them for ever.
    connection.add_notify_handler(lambda notification: None)
    connection.prepare_threshold = None


class Postgres:
    """The `Backend` for PostgreSQL.

    Behind a pooler each transaction may get another session. So settings and locks last for one transaction, and
    no statement is prepared.
    """

    def __init__(self, url: str, lock_timeout: float) -> None:
        parsed, self.location = _parse(url)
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
        event.listen(self.engine, "connect", _configure, insert=True)
        event.listen(self.engine, "handle_error", _drop_if_read_only)
        event.listen(self.engine, "checkout", self._drop_if_stale)
        self._reconnected = -math.inf
        self._timeout = lock_timeout
        self._thread_lock = threading.Lock()
        self._limit_waiting = f"SET LOCAL lock_timeout = '{max(lock_timeout, 0.001):f}s'"
        # The server drops a writer that stalls, well before those who wait for its lock give up.
        self._limit_idling = f"SET LOCAL idle_in_transaction_session_timeout = '{max(lock_timeout / 3, 2):f}s'"
        self._take_lock = f"SELECT pg_advisory_xact_lock({_WRITE_LOCK}); NOTIFY {_CHANNEL}"

    def _drop_if_stale(self, connection: object, record: ConnectionPoolEntry, proxy: object) -> None:
        """Has the pool replace a connection that is older than the watcher's.

        Disposing of the pool instead would leave open those that were in use at the time.
        """
        if record.info["opened"] < self._reconnected:
            raise exc.DisconnectionError

    @contextmanager
    def _transaction(self, *opening: str) -> Iterator[Connection]:
        with self.engine.begin() as connection:
            connection.exec_driver_sql("; ".join([self._limit_waiting, *opening]))
            yield connection

    def reading(self) -> AbstractContextManager[Connection]:
        """A read-only transaction at REPEATABLE READ."""
        return self._transaction("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")

    @contextmanager
    def writing(self, *, serial: bool) -> Iterator[Connection]:
        """A serial transaction takes the advisory lock, and notifies the other processes when it commits."""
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
        """Takes the advisory lock, with no limit on idling."""
        return self._transaction(self._take_lock)

    def watch(self, announce: Callable[[], None], closed: threading.Event) -> None:
        """Listens on a connection of its own, which it opens again whenever it is lost or read-only."""
        arguments, options = self.engine.dialect.create_connect_args(self.engine.url)
        lost = has_connected = False
        while not closed.is_set():
            try:
                with psycopg.connect(*arguments, **options, autocommit=True, prepare_threshold=None) as connection:
                    if lost:
                        _log.info("The database is back")
                    if has_connected:  # the pool may lead to the old primary, and reads alone would never show it
                        self._reconnected = time.monotonic()
                    lost, has_connected = False, True
                    self._listen(connection, announce, closed)
            except psycopg.Error as error:
                if not lost:
                    _log.warning("Lost the database: %s", error)
                lost = True
                closed.wait(_LISTEN_SECONDS)

    def _listen(
        self, connection: psycopg.Connection[Any], announce: Callable[[], None], closed: threading.Event
    ) -> None:
        """Announces each notification, and each time the server answers a check. Returns if it is read-only."""
        with suppress(psycopg.errors.ReadOnlySqlTransaction):
            connection.execute(f"LISTEN {_CHANNEL}")
        is_writable = True
        while is_writable and not closed.is_set():
            is_writable = connection.execute("SHOW transaction_read_only").fetchone() == ("off",)
            announce()
            next_check = time.monotonic() + RECHECK_SECONDS
            while time.monotonic() < next_check and not closed.is_set():
                if list(connection.notifies(timeout=_LISTEN_SECONDS, stop_after=1)):
                    announce()

    def check(self) -> None:
        """PostgreSQL verifies each page as it reads it, and a scan of them all is its operator's to schedule."""

    def explain(self, error: exc.DBAPIError) -> Unavailable | None:
        """Tells damage, a failover, a long wait and an outage apart by the server's error code."""
        if isinstance(error.orig, psycopg.errors.DataCorrupted | psycopg.errors.IndexCorrupted):
            return damaged_database(error.orig.diag.message_primary)
        if isinstance(error.orig, psycopg.errors.ReadOnlySqlTransaction):
            return unavailable("it is read-only, as during a failover")
        if isinstance(error.orig, psycopg.errors.LockNotAvailable):
            return busy(self._timeout)
        if isinstance(error, exc.OperationalError) or error.connection_invalidated:
            # The driver's own words name the host and the user, which are for the log and not for callers.
            from_server = isinstance(error.orig, psycopg.Error) and error.orig.diag.message_primary
            return unavailable(from_server or "no connection")
        return None
