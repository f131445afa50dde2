"""What the rest of the service assumes of `Database`, on whichever one the suite is given."""

import io
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from sqlalchemy import select, update
from sqlalchemy.exc import IntegrityError

from algorithms.errors import InputError
from service.errors import Unavailable
from service.resources import open_database, open_resources
from service.store import blobs
from service.store.postgres import Postgres
from service.store.records import JobRecord, ModelRecord, Now
from tests.service.backends import needs_postgres
from tests.service.harness import eventually, free_port
from tests.service.jobs.support import add_job

COUNTER = select(ModelRecord.last_number)


@pytest.fixture
def database(site):
    with open_database(site.settings()) as opened:
        with opened.write() as session:
            session.add(ModelRecord(name="counter", last_number=0))
        yield opened


@pytest.fixture
def other(site, database):
    """As another process would have it, sharing no lock in memory."""
    with open_database(site.settings()) as opened:
        yield opened


def count_up(database):
    with database.write() as session:
        model = session.scalars(select(ModelRecord)).one()
        time.sleep(0.001)
        model.last_number += 1
    return model.last_number


def test_writes_are_serial(database, other):
    with ThreadPoolExecutor(20) as threads:
        assert sorted(threads.map(count_up, [database, other] * 30)) == list(range(1, 61))


def test_a_read_sees_one_snapshot_and_waits_for_no_writer(database, other):
    with database.read() as reader:
        with other.write() as writer:
            writer.execute(update(ModelRecord).values(last_number=1))
            assert reader.scalar(COUNTER) == 0
        assert reader.scalar(COUNTER) == 0
    assert count_up(database) == 2


def test_a_write_that_fails_at_its_end_changes_nothing(database):
    def write_twice():
        with database.write() as session:
            session.execute(update(ModelRecord).values(last_number=7))
            session.add(ModelRecord(name="counter", last_number=0))

    with pytest.raises(IntegrityError):
        write_twice()
    assert count_up(database) == 1


def test_waiting_for_the_lock_ends_in_a_503(site, database):
    with open_database(site.settings(lock_timeout=0.2)) as impatient:
        with database.write(), pytest.raises(Unavailable, match=r"locked for 0\.2 s") as refusal:
            count_up(impatient)
        assert (refusal.value.status, refusal.value.code) == (503, "storage_busy")
        assert count_up(impatient) == 1


def test_another_process_hears_of_a_commit_also_after_an_outage(site, database, other, monkeypatch):
    monkeypatch.setattr("service.store.postgres.RECHECK_SECONDS", 3600)
    other.watch()
    for expected in 1, 2:
        heard = eventually(lambda: other.changes.generation)
        assert count_up(database) == expected
        eventually(lambda heard=heard: other.changes.generation > heard)
        with site.outage():
            with pytest.raises(Unavailable, match="unavailable"):
                count_up(database)
            with pytest.raises(Unavailable, match="unavailable"), database.read():
                pass


def test_documents_come_back_as_they_went_in(database):
    document = {"z": 1, "nul\0": "a\0b", "é": "😀", "big": 2**63 - 1, "tiny": 5e-324, "whole": 1.0, "a": [None]}
    with database.write() as session:
        add_job(session, "job_1", "training", document | {"nan": [float("nan"), float("inf")]})
    with database.read() as session:
        assert repr(session.scalar(select(JobRecord.payload))) == repr(document | {"nan": [None, None]})


def test_odd_keys_find_nothing_and_text_sorts_by_code_point(database):
    with database.write() as session:
        session.add_all(ModelRecord(name=name, last_number=2**40) for name in ("a_b", "B", "a-c"))
    with database.read() as session:
        assert session.scalar(select(ModelRecord).filter_by(name="counter\0")) is None
        assert session.scalar(select(ModelRecord).filter_by(seq=2**62)) is None
        names = select(ModelRecord.name).filter_by(last_number=2**40).order_by(ModelRecord.name)
        assert session.scalars(names).all() == ["B", "a-c", "a_b"]


def test_the_clock_counts_seconds_since_1970_and_moves_within_a_transaction(database):
    with database.write() as session:
        before = time.time()
        time.sleep(0.02)
        assert before < session.scalar(select(Now())) < time.time() + 0.01


@needs_postgres
def test_chunks_are_written_while_another_holds_the_lock(database, other):
    content = bytes(range(256)) * 5000
    with database.write():
        blob_id = blobs.write(other, io.BytesIO(content))
    assert b"".join(blobs.read(database, blob_id)) == content


@needs_postgres
def test_a_writer_that_stalls_loses_the_lock_and_its_changes(site, database):
    def stall(stalling):
        with stalling.write() as session:
            session.execute(update(ModelRecord).values(last_number=100))
            assert count_up(database) == 1

    with open_database(site.settings(lock_timeout=1)) as stalling:
        with pytest.raises(Unavailable):
            stall(stalling)
        assert count_up(stalling) == 2


@pytest.mark.parametrize(
    ("url", "complaint"),
    [
        ("postgresql://me:hunter2@127.0.0.1:{port}/db", r"Cannot open postgresql://127\.0\.0\.1:\d+/db: .*refused"),
        ("postgres://127.0.0.1:{port}/db?password=hunter2", "Cannot open .*refused"),
        ("postgresql://me:a@hunter2@127.0.0.1:{port}/db", "percent-encoded"),
        ("postgresql://me:hunter2/db", "must look like"),
        ("mysql://me:hunter2@127.0.0.1:{port}/db", "must look like"),
        ("postgresql://me:hunter2,x/db", "must look like"),
        ("postgresql://me:hunter2@127.0.0.1:{port},127.0.0.1:{port}/db", r"Cannot open postgresql://127[\d.:,]+/db"),
        ("hunter2", "must look like"),
    ],
)
def test_a_bad_url_is_explained_without_its_password(site, url, complaint):
    settings = site.settings(database_url=url.format(port=free_port()))
    with pytest.raises((InputError, Unavailable), match=complaint) as refusal, open_database(settings):
        pass
    assert "hunter2" not in f"{refusal.value} {refusal.value.__context__} {settings}"


@pytest.mark.parametrize(
    ("setting", "module", "extra"),
    [("database_url", "service.store.database", "postgres"), ("dask_scheduler", "service.resources", "dask")],
)
def test_a_missing_extra_is_named(site, monkeypatch, setting, module, extra):
    monkeypatch.setattr(f"{module}.find_spec", lambda name: None)
    with pytest.raises(InputError, match=f"needs the extra `{extra}`"), open_resources(site.settings(**{setting: "x"})):
        pass


@pytest.mark.sqlite_only
def test_an_old_sqlite_is_refused_before_anything_is_stored(site, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 34, 1))
    monkeypatch.setattr(sqlite3, "sqlite_version", "3.34.1")
    complaint = r"has SQLite 3\.34\.1, .* needs 3\.35 or later\. Use a Python"
    with pytest.raises(InputError, match=complaint), open_database(site.settings()):
        pass
    assert not list(site.data_dir.iterdir())


@pytest.mark.parametrize("host", ["127.0.0.1", "127.0.0.1:5432"])
def test_a_password_among_the_options_may_hold_an_at_sign_and_is_not_shown(host):
    backend = Postgres(f"postgresql://{host}/db?user=me&password=a@hunter2", lock_timeout=1)  # connects only on use
    assert backend.location == f"postgresql://{host}/db"
    assert (backend.engine.url.host, backend.engine.url.query["password"]) == ("127.0.0.1", "a@hunter2")
