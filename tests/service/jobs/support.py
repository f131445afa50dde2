"""Made-up jobs, and the rows that the first release stored."""

import sqlite3
import tarfile
from contextlib import closing

from service.jobs import queue
from tests.service.releases import archive_of


def add_job(session, job_id, kind, payload, inputs=()):
    """Queues a job that is about no model or dataset."""
    queue.add(session, job_id, kind, payload, inputs, None, queue.Subject(None, None, None, None, None))


def first_release(tmp_path, *names):
    """The rows of these tables, as release 0.1.0 stored them."""
    with tarfile.open(archive_of("0.1.0")) as archive:
        archive.extract("backup.db", tmp_path, filter="data")
    with closing(sqlite3.connect(tmp_path / "backup.db")) as stored:
        stored.row_factory = sqlite3.Row
        return {name: list(map(dict, stored.execute(f"SELECT * FROM {name}"))) for name in names}
