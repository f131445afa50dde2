"""Backup and restore of a SQLite database. Each builds its file aside and renames it into place."""

import os
import shutil
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from algorithms.errors import InputError
from service.errors import Conflict, Unavailable
from service.settings import Settings
from service.store import process_dir
from service.store.database import Database
from service.store.migrate import migrate
from service.store.sqlite import Sqlite

_INCOMPLETE_BLOBS = """
    SELECT id FROM blobs WHERE keep_until IS NULL
    AND size != (SELECT coalesce(sum(length(data)), 0) FROM blob_chunks WHERE blob_id = blobs.id)
"""


def _require_sqlite(settings: Settings, tool: str) -> None:
    if settings.database_url is not None:
        message = f"BOUNDWISE_DATABASE_URL is set, and that database holds everything. Use PostgreSQL's {tool}."
        raise InputError("not_sqlite", message)


def _connect(path: Path, timeout: float) -> closing[sqlite3.Connection]:
    """Opens a database, but never creates its file."""
    return closing(sqlite3.connect(f"{path.resolve().as_uri()}?mode=rw", timeout, isolation_level=None, uri=True))


def _files_of(database: Path) -> list[Path]:
    return [database.with_name(database.name + suffix) for suffix in ("", "-wal", "-shm")]


def _copy(source: sqlite3.Connection, destination: Path) -> None:
    """Copies one snapshot, without its free pages. Writers are not held up."""
    destination.touch(0o600)
    source.execute("VACUUM INTO ?", [str(destination)])


def _summary(connection: sqlite3.Connection) -> str:
    counts = {
        noun: connection.execute(f"SELECT count(*) FROM {noun}s").fetchone()[0] for noun in ("dataset", "version")
    }
    return " and ".join(f"{count:,} {noun}{'s' * (count != 1)}" for noun, count in counts.items())


@contextmanager
def _staging(beside: Path) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix=f".{beside.name}-", dir=beside.parent) as folder:
        yield Path(folder)


def _move_durably(source: Path, destination: Path) -> None:
    with source.open("r+b") as file:
        os.fsync(file.fileno())
    source.replace(destination)
    with suppress(OSError):  # not every system can sync a folder
        folder = os.open(destination.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


def back_up(settings: Settings, file: Path, *, replace: bool) -> str:
    """Writes a backup and says what it holds. It does not migrate, so a new release can back up an old one's data."""
    _require_sqlite(settings, "pg_dump")
    path, file = Sqlite(settings).path, file.resolve()
    if not path.is_file():
        raise InputError("no_database", f"There is no database in {settings.data_dir}. Pass --data-dir.")
    if file in _files_of(path.resolve()) or file.is_dir() or not file.parent.is_dir():
        raise InputError("invalid_path", f"Cannot write a backup to {file}. Name a new file in a folder that exists.")
    if file.exists() and not replace:
        raise Conflict("file_exists", f"{file} exists. Pass --replace to overwrite it.")
    try:
        with _staging(file) as folder:
            staged = folder / file.name
            with _connect(path, settings.lock_timeout) as source:
                _copy(source, staged)
            with _connect(staged, 0) as copy:
                summary = _summary(copy)
            _move_durably(staged, file)
    except sqlite3.Error as error:
        raise Unavailable("backup_failed", f"The backup failed ({error}), and nothing was written.") from None
    return summary


def _check(backup: sqlite3.Connection, size: int) -> None:
    """Raises `sqlite3.DatabaseError` unless the backup, a file of `size` bytes, is whole."""

    def first(query: str) -> object:
        return (backup.execute(query).fetchone() or [None])[0]

    if size % backup.execute("PRAGMA page_size").fetchone()[0]:
        raise sqlite3.DatabaseError("it is cut short")
    if first("PRAGMA integrity_check(1)") != "ok":
        raise sqlite3.DatabaseError("it fails SQLite's integrity check")
    if not first("SELECT version_num FROM alembic_version"):
        raise sqlite3.DatabaseError("it names no schema")
    if first("PRAGMA foreign_key_check") or first(_INCOMPLETE_BLOBS):
        raise sqlite3.DatabaseError("parts of it are missing")


def _is_open_elsewhere(path: Path) -> bool:
    """Whether anyone, such as a backup or a shell, has it open. In WAL mode each connection holds a shared lock."""
    try:
        with _connect(path, 0) as connection:
            connection.execute("PRAGMA locking_mode = EXCLUSIVE")
            connection.execute("BEGIN EXCLUSIVE")
    except sqlite3.Error as error:  # a database that is damaged or absent is what a restore is for
        return error.sqlite_errorcode & 0xFF == sqlite3.SQLITE_BUSY
    return False


def _check_destination(path: Path, *, replace: bool) -> None:
    if process_dir.is_in_use(path.parent) or _is_open_elsewhere(path):
        raise Conflict("in_use", f"{path.parent} is in use. Stop its servers and workers first.")
    if not replace and any(file.exists() for file in _files_of(path)):
        message = f"{path.parent} has a database already. Choose another --data-dir, or pass --replace to destroy it."
        raise Conflict("database_exists", message)


def _stage(file: Path, settings: Settings) -> str:
    """Fills an empty data directory with a checked and migrated copy of the backup, and says what it holds."""
    try:
        with _connect(file, 0) as backup:
            _check(backup, file.stat().st_size)
            summary = _summary(backup)
            _copy(backup, Sqlite(settings).path)
    except sqlite3.Error as error:
        raise InputError("invalid_backup", f"Cannot restore from {file}: {error}. Nothing was changed.") from None
    with closing(Database(settings)) as database:
        migrate(database)
    return summary


def restore(settings: Settings, file: Path, *, replace: bool) -> str:
    """Restores a backup and says what it held. The old database stays until the new one is known to be sound."""
    _require_sqlite(settings, "pg_restore on a file from pg_dump")
    if not file.is_file():
        raise InputError("invalid_backup", f"There is no file {file}.")
    settings.data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
    database = Sqlite(settings)
    _check_destination(database.path, replace=replace)
    with _staging(database.path) as folder:
        summary = _stage(file, settings.model_copy(update={"data_dir": folder}))
        # A process that starts now waits for this lock before it opens the database.
        with database.exclusively():
            _check_destination(database.path, replace=replace)
            shutil.rmtree(settings.data_dir / "cache", ignore_errors=True)
            for log in _files_of(database.path)[1:]:  # SQLite would replay the old log into the new file
                log.unlink(missing_ok=True)
            _move_durably(folder / database.path.name, database.path)
    return summary
