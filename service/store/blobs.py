"""Large values in the database, in chunks, so that no transaction is long.

A blob is written unowned, published in the transaction that stores its owner, and unlinked in the one that
deletes its owner. Whatever stays unowned past its `keep_until` is purged, a crash's leftovers included.

A blob's id ends in a dot and the checksum of its bytes, unless release 0.1.0 wrote it.
"""

import hashlib
import secrets
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from io import BufferedIOBase

from sqlalchemy import delete, insert, select, update
from sqlalchemy.orm import Session
from xxhash import xxh3_64

from service.errors import Unavailable
from service.store.database import Database
from service.store.records import BlobRecord, ChunkRecord, Now

CHUNK_BYTES = 1 << 20
CHUNKS_A_TRANSACTION = 4
"""Each commit waits for the disk, and on SQLite other writers wait for each transaction."""
GRACE_SECONDS = 60.0
"""How long an unowned blob is safe from the purge. A writer or a reader renews that before it runs out."""

_PURGE_CHUNKS = 16


class BlobDamaged(ValueError):
    """A blob is not as it was written. Its reader knows what it held, and so what to tell the user."""


def _renew_grace(session: Session, blob_id: str) -> bool:
    """Starts an unowned blob's grace period again, and says whether it did. Once expired, the purge may have begun."""
    unexpired = update(BlobRecord).where(BlobRecord.id == blob_id, BlobRecord.keep_until >= Now())
    return session.scalar(unexpired.values(keep_until=Now() + GRACE_SECONDS).returning(BlobRecord.id)) is not None


def purged() -> Unavailable:
    """The error for a blob that the purge took while it was being written or read."""
    return Unavailable("blob_expired", "The data was deleted, or storage stalled for too long. Try again.")


def write(database: Database, source: BufferedIOBase) -> str:
    """Stores a whole file, which is open at its start, as an unowned blob, and gives its id."""
    checksum = hashlib.file_digest(source, xxh3_64).hexdigest()
    blob_id, size = f"{secrets.token_hex(12)}.{checksum}", source.seek(0, 2)
    source.seek(0)
    count = max(1, -(-size // CHUNK_BYTES))
    for first in range(0, count, CHUNKS_A_TRANSACTION):
        numbers = range(first, min(first + CHUNKS_A_TRANSACTION, count))
        chunks = [{"blob_id": blob_id, "number": number, "data": source.read(CHUNK_BYTES)} for number in numbers]
        with database.write(serial=False) as session:
            if first == 0:
                session.execute(insert(BlobRecord).values(id=blob_id, size=size, keep_until=Now() + GRACE_SECONDS))
            elif not _renew_grace(session, blob_id):
                raise purged()
            session.execute(insert(ChunkRecord), chunks)
    return blob_id


def keep(database: Database, blob_id: str, until: threading.Event) -> None:
    """Keeps an unowned blob from the purge until the event is set."""
    while not until.wait(GRACE_SECONDS / 3):
        with suppress(Unavailable), database.write(serial=False) as session:
            _renew_grace(session, blob_id)


def publish(session: Session, blob_id: str) -> None:
    """Makes a blob owned, in the transaction that stores its owner."""
    if not _renew_grace(session, blob_id):
        raise purged()
    session.execute(update(BlobRecord).where(BlobRecord.id == blob_id).values(keep_until=None))


def unlink(session: Session, blob_id: str) -> None:
    """Leaves a blob to the purge, in the transaction that deletes its owner."""
    session.execute(update(BlobRecord).where(BlobRecord.id == blob_id).values(keep_until=Now() + GRACE_SECONDS))


def has_checksum(blob_id: str) -> bool:
    """Whether `read` verifies this blob's bytes. If not, the reader must find a way of its own."""
    return "." in blob_id


def read(database: Database, blob_id: str) -> Iterator[bytes]:
    """Yields a blob's chunks. Use none before the last has come: only then is `BlobDamaged` ruled out."""
    with database.read() as session:
        remaining = session.scalar(select(BlobRecord.size).where(BlobRecord.id == blob_id))
    if remaining is None:
        raise purged()
    number, checksum, renewed_at = 0, xxh3_64(), time.monotonic()
    while remaining > 0:
        if time.monotonic() - renewed_at > GRACE_SECONDS / 3:
            renewed_at = time.monotonic()
            with suppress(Unavailable), database.write() as session:
                _renew_grace(session, blob_id)
        with database.read() as session:
            data = session.scalar(select(ChunkRecord.data).filter_by(blob_id=blob_id, number=number))
            if not data:
                is_owned = session.scalar(select(BlobRecord.id).filter_by(id=blob_id, keep_until=None))
                raise BlobDamaged("a part of it is missing") if is_owned else purged()
        number, remaining = number + 1, remaining - len(data)
        checksum.update(data)
        yield data
    if has_checksum(blob_id) and not blob_id.endswith(checksum.hexdigest()):
        raise BlobDamaged("its checksum does not match")


def purge_some(database: Database) -> bool:
    """Deletes a few chunks of an expired blob, and says whether there was one."""
    expired = select(BlobRecord.id).where(BlobRecord.keep_until < Now()).limit(1).correlate(None)
    with database.read() as session:
        if session.scalar(expired) is None:
            return False
    with database.write() as session:
        # Marked for good, or a clock that is set back would let a writer publish what is left.
        marking = update(BlobRecord).where(BlobRecord.id == expired.scalar_subquery(), BlobRecord.keep_until < Now())
        blob_id = session.scalar(marking.values(keep_until=0).returning(BlobRecord.id))
        numbers = session.scalars(select(ChunkRecord.number).filter_by(blob_id=blob_id).limit(_PURGE_CHUNKS)).all()
        session.execute(delete(ChunkRecord).where(ChunkRecord.blob_id == blob_id, ChunkRecord.number.in_(numbers)))
        if len(numbers) < _PURGE_CHUNKS:
            session.execute(delete(BlobRecord).where(BlobRecord.id == blob_id))
    return True
