"""Claims on jobs and their pruning, without a server."""

from functools import partial

import pytest
from sqlalchemy import select, update

from service.errors import problem
from service.jobs import queue
from service.resources import open_database
from service.store.records import JobRecord
from tests.service.jobs.support import add_job


@pytest.fixture
def database(site):
    with open_database(site.settings()) as opened:
        yield opened


def change(database, function, *arguments):
    with database.write() as session:
        return function(session, *arguments)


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
    with database.write() as session:
        session.execute(update(JobRecord).values(finished_at=JobRecord.finished_at - 2000))
    change(database, queue.cancel, "recent")
    assert [queue.prune_some(database, 1000) for _ in range(2)] == [True, False]
    with database.read() as session:
        assert set(session.scalars(select(JobRecord.id))) == {"waiting", "recent"}
