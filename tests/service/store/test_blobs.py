"""Blobs and their purge, without a server."""

import io
import random
import sys

import pytest
from sqlalchemy import func, select, update

from service.errors import Unavailable
from service.resources import open_database
from service.store import blobs
from service.store.records import BlobRecord, ChunkRecord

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
