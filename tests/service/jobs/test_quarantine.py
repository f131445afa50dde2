"""What becomes of the jobs of a worker that keeps dying."""

import os
import signal
import threading
from contextlib import closing, contextmanager

import pytest
from alembic import command
from alembic.config import Config
from sqlalchemy import MetaData, Table, column, select, table, text, update

from service.jobs import queue
from service.jobs.dispatcher import Dispatcher
from service.jobs.queue import MAX_WORKER_DEATHS, QUARANTINE_DEATHS
from service.resources import open_database, open_resources
from service.store.database import Database
from service.store.records import JobRecord
from tests.service.harness import ROOT, eventually
from tests.service.jobs.support import add_job, first_release
from tests.service.jobs.toy_worker import KINDS


def add(database, job_id, kind="wait", gate="never"):
    with database.write() as session:
        add_job(session, job_id, kind, {"gate": str(gate)})


def states(database):
    with database.read() as session:
        found = session.execute(select(JobRecord.id, JobRecord.status, JobRecord.worker_deaths))
        return {job_id: (status, deaths) for job_id, status, deaths in found}


def error_code(database, job_id):
    with database.read() as session:
        return queue.find(session, job_id).error["code"]


def die_at(database, fraction, noticed_by="lock"):
    """An idle worker takes the oldest job, comes this far with it, and dies."""
    with database.write() as session:
        claim = queue.claim(session, KINDS, "doomed", 60, idle=True)
        queue.renew(session, claim, -1, fraction, "fitting")
        if noticed_by == "lock":
            queue.recover_from(session, "doomed")
        else:
            assert queue.has_work(session, [], idle=False)
            assert queue.claim(session, [], "other", 60, idle=True) is None
    return claim


@contextmanager
def dispatching(site):
    """A worker in this process, which shuts down cleanly."""
    stop = threading.Event()
    with open_resources(site.settings()) as resources:
        thread = threading.Thread(target=Dispatcher(resources, KINDS).run, args=(stop,))
        thread.start()
        try:
            yield
        finally:
            stop.set()
            resources.database.changes.announce()
            thread.join()


def test_a_job_that_kills_real_workers_fails_alone_and_its_neighbour_succeeds(site, database, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT), prepend=os.pathsep)
    trigger, finish = tmp_path / "trigger", tmp_path / "finish"
    add(database, "guilty", "kill", trigger)
    add(database, "neighbour", "wait", finish)
    for deaths in range(QUARANTINE_DEATHS + 1):
        worker = site.start(module="tests.service.jobs.toy_worker", lease_seconds=3600)
        beside = "running" if deaths < QUARANTINE_DEATHS else "queued"
        expected = {"guilty": ("running", deaths), "neighbour": (beside, deaths)}
        eventually(lambda expected=expected: states(database) == expected, 180)
        trigger.touch()
        assert worker.wait(90) == -signal.SIGKILL
        trigger.unlink()
    finish.touch()
    with dispatching(site):
        eventually(lambda: states(database)["neighbour"] == ("succeeded", QUARANTINE_DEATHS))
    assert states(database)["guilty"] == ("failed", QUARANTINE_DEATHS + 1)
    assert error_code(database, "guilty") == "worker_died"


@pytest.mark.parametrize("noticed_by", ["lock", "lease"])
def test_a_job_is_blamed_once_it_dies_alone_at_the_same_point(database, noticed_by):
    add(database, "job")
    claims = [die_at(database, fraction, noticed_by) for fraction in (0.2, 0.2, 0.2, 0.7, 0.1, 0.5)]
    assert [claim.quarantined for claim in claims] == [False] * 3 + [True] * 3
    assert states(database) == {"job": ("queued", 6)}
    die_at(database, 0.52, noticed_by)
    assert states(database) == {"job": ("failed", 7)}


def test_a_job_that_dies_at_ever_other_points_cannot_go_on_for_ever(database):
    add(database, "job")
    for death in range(MAX_WORKER_DEATHS):
        die_at(database, death % 2)
    assert states(database) == {"job": ("failed", MAX_WORKER_DEATHS)}


def test_a_busy_worker_makes_room_for_a_quarantined_job_and_a_clean_stop_counts_for_nothing(site, database, tmp_path):
    add(database, "first", gate=tmp_path / "first")
    with dispatching(site):
        eventually(lambda: states(database)["first"] == ("running", 0))
        with database.write() as session:
            for job_id in "suspect", "later":
                add_job(session, job_id, "wait", {"gate": "never"})
            session.execute(update(JobRecord).filter_by(id="suspect").values(worker_deaths=QUARANTINE_DEATHS))
            assert not queue.has_work(session, KINDS, idle=False)
        (tmp_path / "first").touch()
        eventually(lambda: states(database)["suspect"][0] == "running")
    assert states(database) == {"first": ("succeeded", 0), "suspect": ("queued", 3), "later": ("queued", 0)}
    with database.read() as session:
        assert queue.find(session, "later").attempts == 0


def test_a_payload_that_cannot_be_read_fails_its_job_and_no_other(site, database, tmp_path):
    for job_id in "misshapen", "cut", "sound":
        add(database, job_id, gate=tmp_path)
    with database.write() as session:
        session.execute(text("UPDATE jobs SET payload = '[1]' WHERE id = 'misshapen'"))
        cut = "{}" if site.database_url else '{"gate'  # PostgreSQL stores only whole JSON
        session.execute(text(f"UPDATE jobs SET payload = '{cut}' WHERE id = 'cut'"))
    with dispatching(site):
        eventually(
            lambda: [status for status, _ in sorted(states(database).values())] == ["failed"] * 2 + ["succeeded"]
        )
    assert {error_code(database, job_id) for job_id in ("misshapen", "cut")} == {"unreadable_job"}


def test_the_jobs_of_the_first_release_are_migrated_whole(site, tmp_path):
    """Its archive holds an SQLite file, so the rows are copied into that schema on whichever database is given."""
    rows = first_release(tmp_path, "jobs")["jobs"]
    site.data_dir.mkdir()
    with closing(Database(site.settings())) as database, database.backend.migrating() as connection:
        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", str(ROOT / "migrations"))
        command.upgrade(config, "0001")
        connection.execute(table("jobs", *map(column, rows[0])).insert(), rows)
        released = select(Table("jobs", MetaData(), autoload_with=connection)).order_by("seq")
        before = connection.execute(released).all()
    with open_database(site.settings()) as database, database.write() as session:
        assert session.execute(released).all() == before
        assert set(session.scalars(select(JobRecord.worker_deaths))) == {0}
        claim = queue.claim(session, ["training"], "worker", 60, idle=True)
    (queued,) = [row for row in rows if row["status"] == "queued"]
    assert (claim.job_id, claim.payload, claim.quarantined) == (queued["id"], queued["payload"], False)
