"""The default database: one SQLite file in the data directory."""

import sqlite3
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from filelock import FileLock, Timeout
from sqlalchemy import URL, Connection, create_engine, exc

from algorithms.errors import InputError
from service.errors import Unavailable
from service.settings import Settings
from service.store.backend import ENGINE_OPTIONS, busy, holding, unavailable
from service.store.damage import damaged_database

_POLL_SECONDS = 0.02
_OLDEST_VERSION = (3, 35)  # the first with RETURNING


class Sqlite:
    """The `Backend` for SQLite, in WAL mode."""

    def __init__(self, settings: Settings) -> None:
        if sqlite3.sqlite_version_info < _OLDEST_VERSION:
            raise InputError(
                "old_sqlite",
                f"This Python has SQLite {sqlite3.sqlite_version}, and Boundwise needs 3.35 or later. Use a Python "
                "with a newer one (`uv python install` gives one), or set BOUNDWISE_DATABASE_URL to use PostgreSQL.",
            )
        self.path = settings.data_dir / "boundwise.db"
        self.location = str(self.path)
        self.engine = create_engine(
            URL.create("sqlite", database=self.location), creator=self._open, max_overflow=-1, **ENGINE_OPTIONS
        )
        self._timeout = settings.lock_timeout
        self._thread_lock = threading.Lock()
        self._file_lock = FileLock(f"{self.path}.lock", thread_local=False)

    def _open(self) -> sqlite3.Connection:
        connection = sqlite3.connect(
            # Creating a file in place of one that was moved away would delete the log beside it.
            f"{self.path.as_uri()}?mode=rw",
            uri=True,
            timeout=self._timeout,
            isolation_level=None,  # the driver would begin transactions late, and deferred
            check_same_thread=False,
        )
        connection.execute("PRAGMA synchronous = FULL")
        connection.execute("PRAGMA foreign_keys = ON")
        connection.execute(f"PRAGMA journal_size_limit = {64 << 20}")
        return connection

    @contextmanager
    def exclusively(self) -> Iterator[None]:
        """Holds our own write lock, since SQLite's WAL is reported to have a rare race before 3.51.3."""
        try:
            with (
                holding(self._thread_lock, self._timeout),
                self._file_lock.acquire(timeout=self._timeout, poll_interval=0.002),
            ):
                yield
        except Timeout:
            raise busy(self._timeout) from None

    @contextmanager
    def _transaction(self, begin: str) -> Iterator[Connection]:
        if not self.path.exists():  # open connections would go on with the file, wherever it now is
            raise unavailable("its file is gone")
        with self.engine.connect() as connection:
            connection.exec_driver_sql(begin)
            yield connection

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        """A deferred transaction, whose first query fixes its snapshot."""
        with self._transaction("BEGIN") as connection:
            yield connection

    @contextmanager
    def writing(self, *, serial: bool) -> Iterator[Connection]:
        """SQLite has one writer at a time. A serial transaction that changed something also tells `watch`."""
        # A deferred transaction that turns to writing fails at once if another wrote in between.
        with self.exclusively(), self._transaction("BEGIN IMMEDIATE") as connection:
            run = connection.exec_driver_sql
            before = run("SELECT total_changes()").scalar()
            yield connection
            if serial and run("SELECT total_changes()").scalar() != before:
                run(f"PRAGMA user_version = {(run('PRAGMA user_version').scalar_one() + 1) % (1 << 31)}")
            connection.commit()

    @contextmanager
    def migrating(self) -> Iterator[Connection]:
        """Creates the file if need be, and checks foreign keys only at the end."""
        with self.exclusively():
            if not self.path.exists():
                self.path.touch()
            with self.engine.connect() as connection:
                connection.detach()  # so that no one else gets it with foreign keys off
                run = connection.exec_driver_sql
                # Takes effect only in a new file. Blobs are written twice as fast as in pages of the usual 4 KiB.
                run("PRAGMA page_size = 16384")
                run("PRAGMA journal_mode = WAL")
                # Alembic alters a table by rebuilding it, which would cascade deletes to the rows that refer to it.
                run("PRAGMA foreign_keys = OFF")
                run("BEGIN IMMEDIATE")
                before = run("SELECT total_changes()").scalar()
                yield connection
                changed = run("SELECT total_changes()").scalar() != before
                if changed and (broken := run("PRAGMA foreign_key_check").first()):
                    message = f"Migrating would leave dangling rows in {broken[0]}, so nothing was changed."
                    raise Unavailable("migration_failed", message)
                connection.commit()

    def watch(self, announce: Callable[[], None], closed: threading.Event) -> None:
        """Polls `user_version`. Unlike `data_version`, it stands still while the prediction log is written."""
        while not closed.wait(_POLL_SECONDS):
            with suppress(sqlite3.Error, exc.DBAPIError), self.engine.connect() as connection:
                cursor, seen = connection.connection.cursor(), None
                while not closed.wait(_POLL_SECONDS):
                    cursor.execute("PRAGMA user_version")
                    if (version := cursor.fetchall()) != seen:
                        seen = version
                        announce()

    def check(self) -> None:
        """Runs `quick_check`, which reads every page."""
        with self.reading() as connection:
            if connection.exec_driver_sql("PRAGMA quick_check(1)").scalar() != "ok":
                raise damaged_database("it fails SQLite's integrity check")

    def explain(self, error: exc.DBAPIError) -> Unavailable | None:
        """Tells damage from an outage by SQLite's error code."""
        code = getattr(error.orig, "sqlite_errorcode", None)
        if code is not None and code & 0xFF in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
            return damaged_database(error.orig)
        if not isinstance(error, exc.OperationalError):
            return None
        # This one is the driver's own, so it has no code. It goes on to quote the text.
        if str(error.orig).startswith("Could not decode"):
            return damaged_database("stored text is not UTF-8")
        return unavailable(error.orig)
