"""Blobs and their purge, the queue's fences, the disk cache and processes' folders, without a server."""

import hashlib
import io
import os
import random
import shutil
import subprocess
import sys
from contextlib import closing
from functools import partial
from unittest.mock import Mock

import pytest
from sqlalchemy import func, select, update

from service.errors import Unavailable, problem
from service.jobs import queue
from service.resources import open_database
from service.store import blobs, process_dir
from service.store.disk_cache import DiskCache
from service.store.records import BlobRecord, ChunkRecord, JobRecord
from tests.service.jobs.support import add_job

CHUNK = 4096
DATA = random.Random(0).randbytes(40 * CHUNK + 7)
GRACE = blobs.GRACE_SECONDS


@pytest.fixture
def database(site, monkeypatch):
    monkeypatch.setattr(blobs, "CHUNK_BYTES", CHUNK)
    with open_database(site.settings()) as opened:
        yield opened


def let_pass(database, seconds):
    with database.write() as session:
        session.execute(update(BlobRecord).values(keep_until=BlobRecord.keep_until - seconds))
        session.execute(update(JobRecord).values(finished_at=JobRecord.finished_at - seconds))


def purge(database):
    """Gives the number of chunks that remain."""
    while blobs.purge_some(database):
        pass
    with database.read() as session:
        return session.scalar(select(func.count()).select_from(ChunkRecord))


def change(database, function, *arguments):
    with database.write() as session:
        return function(session, *arguments)


def stored(database):
    blob_id = blobs.write(database, io.BytesIO(DATA))
    change(database, blobs.publish, blob_id)
    return blob_id


class Source(io.BytesIO):
    """Calls `between` before each transaction but the first."""

    def __init__(self, between):
        super().__init__(DATA)
        self._between = between

    def read(self, size):
        if self.tell() and not self.tell() % (blobs.CHUNKS_A_TRANSACTION * CHUNK):
            self._between()
        return super().read(size)


def test_the_purge_takes_what_was_deleted_once_its_grace_is_over_and_nothing_else(database):
    kept, deleted = stored(database), stored(database)
    change(database, blobs.unlink, deleted)
    assert purge(database) == 82
    let_pass(database, GRACE + 1)
    assert purge(database) == 41
    assert b"".join(blobs.read(database, kept)) == DATA
    with pytest.raises(Unavailable):
        next(blobs.read(database, deleted))


@pytest.mark.sqlite_only
def test_the_space_of_what_was_deleted_is_used_again(database):
    def size():
        with database.read() as session:
            query = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
            return session.connection().exec_driver_sql(query).scalar()

    empty, sizes = size(), []
    for _ in range(3):
        change(database, blobs.unlink, stored(database))
        let_pass(database, GRACE + 1)
        purge(database)
        sizes.append(size())
    assert empty + 40 * CHUNK <= sizes[0] == sizes[2]


def test_the_purge_takes_what_a_crash_left_half_written_or_unpublished(database):
    with pytest.raises(SystemExit):
        blobs.write(database, Source(sys.exit))
    blobs.write(database, io.BytesIO(DATA))
    assert purge(database) == blobs.CHUNKS_A_TRANSACTION + 41
    let_pass(database, GRACE + 1)
    assert purge(database) == 0


def test_a_slow_writer_is_spared_and_a_stalled_one_is_refused(database):
    def taking(seconds):
        return Source(lambda: (let_pass(database, seconds), purge(database)))

    assert b"".join(blobs.read(database, blobs.write(database, taking(GRACE / 2)))) == DATA
    with pytest.raises(Unavailable):
        blobs.write(database, taking(GRACE + 1))


def test_a_blob_is_kept_for_as_long_as_its_owner_takes(database):
    class SlowOwner:
        waits = 0

        def wait(self, seconds):
            let_pass(database, seconds)
            purge(database)
            self.waits += 1
            return self.waits > 6

    blob_id = blobs.write(database, io.BytesIO(b"table"))
    blobs.keep(database, blob_id, until=SlowOwner())
    change(database, blobs.publish, blob_id)
    assert list(blobs.read(database, blob_id)) == [b"table"]


def test_a_blob_that_the_purge_has_begun_on_is_never_published_even_if_the_clock_goes_back(database):
    blob_id = blobs.write(database, io.BytesIO(DATA))
    let_pass(database, GRACE + 1)
    blobs.purge_some(database)
    let_pass(database, -3600)
    with pytest.raises(Unavailable):
        change(database, blobs.publish, blob_id)


def test_a_slow_reader_outlasts_a_deletion_and_a_stalled_one_is_told(database, monkeypatch):
    class Clock:
        now = 0

        def monotonic(self):
            return self.now

    def read_while_deleted(seconds_a_chunk):
        blob_id = stored(database)
        for number, chunk in enumerate(blobs.read(database, blob_id)):
            yield chunk
            if number == 0:
                change(database, blobs.unlink, blob_id)
            clock.now += seconds_a_chunk
            let_pass(database, seconds_a_chunk)
            purge(database)

    monkeypatch.setattr(blobs, "time", clock := Clock())
    assert b"".join(read_while_deleted(GRACE / 4)) == DATA
    with pytest.raises(Unavailable):
        b"".join(read_while_deleted(GRACE + 1))


def test_only_the_latest_claim_can_write_to_a_job(database):
    claim = partial(queue.claim, idle=True)
    change(database, add_job, "job_1", "sums", {})
    assert change(database, claim, ["other"], "a", 30) is None
    expired, latest = change(database, claim, ["sums"], "a", -1), change(database, claim, ["sums"], "b", 99)
    assert change(database, claim, ["sums"], "c", 30) is None
    error = problem(500, "crashed", "")
    for function, *arguments in [
        (queue.renew, 30, 0.5, "fitting"),
        (queue.succeed, {}),
        (queue.fail, error),
        (queue.retry_or_fail, error),
        (queue.release,),
    ]:
        with pytest.raises(queue.ClaimLost):
            change(database, function, expired, *arguments)
    change(database, queue.cancel, "job_1")
    with pytest.raises(queue.ClaimLost):
        change(database, queue.succeed, latest, {})


def test_jobs_are_pruned_by_when_they_ended(database):
    for job_id in "waiting", "old", "recent":
        change(database, add_job, job_id, "sums", {}, ["ds_1"])
    change(database, queue.cancel, "old")
    let_pass(database, 2000)
    change(database, queue.cancel, "recent")
    assert [queue.prune_some(database, 1000) for _ in range(2)] == [True, False]
    with database.read() as session:
        assert set(session.scalars(select(JobRecord.id))) == {"waiting", "recent"}


class Shelf:
    """A cache with room for two entries of two files, which counts how often it has to fill one."""

    def __init__(self, folder):
        self.folder, self.root, self.fills = folder, folder / "cache", 0
        self.cache = DiskCache(self.root, 4500)

    def fill(self, folder):
        self.fills += 1
        for name in "ab":
            (folder / name).write_bytes(DATA[:1000])

    def fetch(self, key):
        scratch = self.folder / os.urandom(8).hex()
        scratch.mkdir()
        folder = self.cache.fetch(key, scratch, self.fill)
        assert {file.name: file.read_bytes() for file in folder.iterdir()} == dict.fromkeys("ab", DATA[:1000])
        return folder


def test_the_cache_evicts_the_least_recently_used_and_its_users_keep_their_files(tmp_path):
    shelf = Shelf(tmp_path)
    _, held = shelf.fetch("first"), shelf.fetch("second")
    for age, key in enumerate(["first", "second"]):
        os.utime(shelf.root / key, (age, age))
    shelf.fetch("first")
    shelf.fetch("third")
    assert (shelf.fills, {entry.name for entry in shelf.root.iterdir()}) == (3, {"first", "third"})
    assert (held / "a").read_bytes() == DATA[:1000]


def test_an_entry_too_large_for_the_cache_displaces_no_other(tmp_path):
    shelf = Shelf(tmp_path)
    shelf.fetch("small")
    os.utime(shelf.root / "small", (0, 0))
    shelf.cache.fetch("large", tmp_path, lambda folder: (folder / "a").write_bytes(DATA))
    assert [entry.name for entry in shelf.root.iterdir()] == ["small"]


@pytest.mark.parametrize("lose", [lambda root: (root / "key" / "b").unlink(), shutil.rmtree])
def test_the_cache_mends_an_entry_that_lost_files(tmp_path, lose):
    shelf = Shelf(tmp_path)
    shelf.fetch("key")
    lose(shelf.root)
    shelf.fetch("key")
    shelf.fetch("key")
    assert shelf.fills == 2


@pytest.mark.parametrize("is_restarted", [False, True])
@pytest.mark.parametrize(
    ("name", "content"),
    [("a", DATA[:500]), ("b", DATA[:500] + bytes(500)), (".checksums", b'{"a":'), (".checksums", b"[]")],
    ids=["cut", "zeroed", "cut index", "other index"],
)
def test_the_cache_rebuilds_a_damaged_entry(tmp_path, name, content, is_restarted):
    shelf = Shelf(tmp_path)
    shelf.fetch("key")
    (shelf.root / "key" / name).write_bytes(content)
    os.utime(shelf.root / "key" / name, (1, 1))  # the file system's clock may not have moved yet
    if is_restarted:
        shelf.cache = DiskCache(shelf.root, 4500)
    shelf.fetch("key")
    shelf.fetch("key")
    assert shelf.fills == 2


def test_the_cache_rebuilds_an_entry_of_the_first_release_which_had_no_checksums(tmp_path):
    shelf = Shelf(tmp_path)
    (shelf.root / "key").mkdir(parents=True)
    for name, content in {"a": DATA[:1000], "b": bytes(1000), ".index": b"a\nb"}.items():
        (shelf.root / "key" / name).write_bytes(content)
    shelf.fetch("key")
    shelf.fetch("key")
    assert shelf.fills == 1


def test_a_process_reads_a_cached_file_only_once_to_verify_it(tmp_path, monkeypatch):
    Shelf(tmp_path).fetch("key")
    shelf, digest = Shelf(tmp_path), Mock(wraps=hashlib.file_digest)
    monkeypatch.setattr(hashlib, "file_digest", digest)
    shelf.fetch("key")
    shelf.fetch("key")
    assert (shelf.fills, digest.call_count) == (0, 2)


def test_a_fill_that_fails_leaves_nothing_to_be_taken_for_whole(tmp_path):
    shelf = Shelf(tmp_path)
    with pytest.raises(SystemExit):
        shelf.cache.fetch("key", tmp_path, sys.exit)
    assert len(list(shelf.cache.fetch("key", tmp_path, shelf.fill).iterdir())) == 2


def test_a_process_is_known_to_be_dead_by_its_lock_and_its_files_are_removed(tmp_path):
    script = (
        "import pathlib, sys; from service.store.process_dir import ProcessDir\n"
        "process_dir = ProcessDir(pathlib.Path(sys.argv[1]))\n"
        "with process_dir.scratch(): print(process_dir.id, flush=True); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", script, tmp_path], **pipes) as other:
        other_id = other.stdout.readline().strip()
        with closing(process_dir.ProcessDir(tmp_path)) as own:
            assert not any(map(own.has_died, [own.id, other_id, "on-another-machine"]))
            assert list(tmp_path.rglob(f"{other_id}/*"))
            other.kill()
            other.wait()
            assert own.has_died(other_id)
            own.tidy()
            assert not list(tmp_path.rglob(f"{other_id}*"))
            assert process_dir.is_in_use(tmp_path)
    assert not process_dir.is_in_use(tmp_path)
