"""These run on whichever database the suite is given."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import func, inspect, select, text

from service.errors import Unavailable
from service.resources import open_database
from service.store import migrate
from service.store.database import Database
from service.store.records import JobInputRecord, Record
from tests.service.jobs.support import add_job


@pytest.fixture
def settings(site):
    """Of a current database with a job in it."""
    with open_database(site.settings()) as database, database.write() as session:
        add_job(session, "job_1", "training", {}, ["ds_1"])
    return site.settings()


@pytest.fixture
def release(tmp_path, monkeypatch):
    """Pretends that this release has one more migration, made of the given lines."""

    def add(*lines):
        head, folder = migrate._revisions()[0], shutil.copytree(migrate._FOLDER, tmp_path / "migrations")
        top = f"import sqlalchemy as sa\nfrom alembic import op\nrevision, down_revision = 'next', {head!r}\n"
        (folder / "versions" / "next.py").write_text(top + "\n    ".join(["def upgrade():", *lines]))
        monkeypatch.setattr(migrate, "_FOLDER", folder)
        migrate._revisions.cache_clear()

    yield add
    migrate._revisions.cache_clear()


def state(settings):
    with closing(Database(settings)) as database, database.read() as session:
        return (
            session.scalar(text("SELECT version_num FROM alembic_version")),
            sorted(inspect(session.connection()).get_table_names()),
            session.scalar(select(func.count()).select_from(JobInputRecord)),
        )


def open_and_close(settings):
    with open_database(settings) as database:
        migrate.check_schema(database)


def test_migrations_produce_the_declared_schema(settings):
    with open_database(settings) as database, database.read() as session:
        context = MigrationContext.configure(session.connection(), opts={"compare_server_default": True})
        assert compare_metadata(context, Record.metadata) == []
        # Alembic does not compare primary keys.
        for name, table in Record.metadata.tables.items():
            found = inspect(session.connection()).get_pk_constraint(name)
            assert found["constrained_columns"] == table.primary_key.columns.keys()


def test_the_files_are_named_for_their_revisions_in_order():
    scripts = ScriptDirectory(migrate._FOLDER).walk_revisions()
    assert migrate._revisions() == [script.revision for script in scripts]


def test_many_may_migrate_at_once(site):
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(open_and_close, [site.settings()] * 4))
    assert state(site.settings())[1] == sorted([*Record.metadata.tables, "alembic_version"])


def test_a_database_from_a_newer_release_is_refused_and_left_alone(settings):
    with open_database(settings) as database:
        with database.write() as session:
            session.execute(text("UPDATE alembic_version SET version_num = '9999'"))
        with pytest.raises(Unavailable, match="newer release"):
            migrate.check_schema(database)
    before = state(settings)
    with pytest.raises(Unavailable, match="schema 9999, from a newer release"):
        open_and_close(settings)
    assert state(settings) == before


def test_a_failing_migration_changes_nothing(settings, release):
    before = state(settings)
    release("op.drop_table('workers')", "op.execute('DELETE FROM job_inputs')", "op.drop_table('absent')")
    with pytest.raises(Unavailable, match="absent"):
        open_and_close(settings)
    assert state(settings) == before
    with closing(Database(settings)) as database, pytest.raises(Unavailable, match="not migrated"):
        migrate.check_schema(database)


def test_altering_a_table_keeps_the_rows_that_refer_to_it(settings, release):
    release("with op.batch_alter_table('jobs') as jobs:", "    jobs.alter_column('stage', nullable=True)")
    open_and_close(settings)
    revision, _, inputs = state(settings)
    assert (revision, inputs) == ("next", 1)


@pytest.mark.sqlite_only
def test_a_migration_that_would_leave_dangling_rows_changes_nothing(settings, release):
    before = state(settings)
    release("op.execute('DELETE FROM jobs')")
    with pytest.raises(Unavailable, match="dangling rows in job_inputs"):
        open_and_close(settings)
    assert state(settings) == before
