"""Brings the database to this release's schema, all or nothing."""

from functools import cache
from pathlib import Path

from alembic import command
from alembic.config import Config
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import Connection, exc

from service.errors import Unavailable
from service.store.database import Database

_PACKAGE = Path(__file__).resolve().parent.parent
# A wheel holds the migrations inside the package; a checkout holds them at its top.
_FOLDER = _PACKAGE / "migrations" if (_PACKAGE / "migrations").is_dir() else _PACKAGE.parent / "migrations"


def configuration(connection: Connection | None = None) -> Config:
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(_FOLDER).replace("%", "%%"))
    return config


@cache
def _revisions() -> list[str]:
    """Newest first."""
    return [script.revision for script in ScriptDirectory.from_config(configuration()).walk_revisions()]


def _current(connection: Connection) -> str | None:
    revision = MigrationContext.configure(connection).get_current_revision()
    if revision is not None and revision not in _revisions():
        message = f"The database has schema {revision}, from a newer release of Boundwise. Upgrade to open it."
        raise Unavailable("newer_schema", message)
    return revision


def check_schema(database: Database) -> None:
    with database.read() as session:
        if _current(session.connection()) != _revisions()[0]:
            raise Unavailable("old_schema", "The database is not migrated. Run `boundwise migrate`.")


def migrate(database: Database) -> None:
    """Any number of processes may call this at once."""
    try:
        with database.backend.migrating() as connection:
            if _current(connection) != _revisions()[0]:
                command.upgrade(configuration(connection), "head")
    except exc.DBAPIError as error:
        cause = " ".join(str(error.orig).split()).rstrip(".")
        raise Unavailable("storage_unavailable", f"Cannot open {database.location}: {cause}.") from error
