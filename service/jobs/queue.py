"""The job table. It holds all the state of the queue, so a worker has nothing that a restart could lose."""

from collections.abc import Collection
from dataclasses import asdict, dataclass
from typing import Any

from sqlalchemy import ColumnElement, Text, cast, delete, func, select, update
from sqlalchemy.orm import Session

from algorithms.errors import quote
from algorithms.schema import Json
from service.errors import Conflict, NotFound, Problem, TooMany, problem
from service.jobs.schemas import UNFINISHED, JobDocument, Status
from service.names import is_name
from service.store.database import Database
from service.store.records import JobInputRecord, JobRecord, Now
from service.web.answers import timestamp

MAX_CRASHES = 3
"""How many attempts a job may lose to the death of its own child or to storage."""

QUARANTINE_DEATHS = 3
"""A job that was running at this many deaths of a worker is run alone from then on."""

MAX_WORKER_DEATHS = 10
"""At this many a job fails, even if no two of them came at the same point of its work."""

# Progress is stored a few times a second, so one point of the work is not always the same fraction.
_SAME_POINT = 0.05
_PRUNED_AT_ONCE = 100


class ClaimLost(Exception):
    """The job was cancelled, or has gone to another worker."""


@dataclass(frozen=True)
class Idempotency:
    """A request's Idempotency-Key."""

    key: str
    digest: str
    """Of the request that the key came with."""


@dataclass(frozen=True)
class Subject:
    """What a job is about, as the API shows that."""

    model: str | None
    compared_with: str | None
    dataset: str | None
    dataset_name: str | None
    target: str | list[str] | None


@dataclass(frozen=True)
class Claim:
    """A worker's right to run one attempt of a job."""

    job_id: str
    attempt: int
    kind: str
    payload: str
    """Unparsed JSON, so that a damaged payload fails its job rather than every claim."""
    quarantined: bool
    """Whether the worker may run no other job beside it."""


def describe(job: JobRecord) -> JobDocument:
    """The job as the API shows it."""
    return {
        "id": job.id,
        "kind": job.kind,
        "model": job.model,
        "compared_with": job.compared_with,
        "dataset": job.dataset,
        "dataset_name": job.dataset_name,
        "target": job.target,
        "status": job.status,
        "progress": {"fraction": job.fraction, "stage": job.stage},
        "result": job.result,
        "error": job.error,
        "attempts": job.attempts,
        "created_at": timestamp(job.created_at),
        "started_at": timestamp(job.started_at),
        "finished_at": timestamp(job.finished_at),
    }


def find(session: Session, job_id: str) -> JobRecord:
    """The job with this id. Raises `NotFound`."""
    job = session.scalar(select(JobRecord).filter_by(id=job_id)) if is_name(job_id) else None
    if job is None:
        raise NotFound("unknown_job", f"There is no job {quote(job_id)}. GET /v1/jobs lists them.")
    return job


def started_with(session: Session, idempotency: Idempotency | None) -> str | None:
    """The id of the job that this key already started."""
    if idempotency is None:
        return None
    job = session.scalar(select(JobRecord).filter_by(idempotency_key=idempotency.key))
    if job is not None and job.request_digest != idempotency.digest:
        message = f"This Idempotency-Key started {job.id} with a different request. Use a new key."
        raise Conflict("idempotency_conflict", message)
    return None if job is None else job.id


def check_room(session: Session, limit: int) -> None:
    """Raises `TooMany` if the queue is full."""
    if (session.scalar(select(func.count()).where(JobRecord.status == "queued")) or 0) >= limit:
        raise TooMany("queue_full", f"{limit:,} jobs are queued, which is the limit. Try again later.")


def add(
    session: Session,
    job_id: str,
    kind: str,
    payload: Json,
    inputs: Collection[str],
    idempotency: Idempotency | None,
    subject: Subject,
) -> None:
    """Queues a job. `inputs` are the ids of what must not be deleted until it has ended."""
    job = JobRecord(id=job_id, kind=kind, status="queued", stage="queued", payload=payload, **asdict(subject))
    if idempotency is not None:
        job.idempotency_key, job.request_digest = idempotency.key, idempotency.digest
    session.add(job)
    session.flush()
    session.add_all(JobInputRecord(job_id=job.id, input_id=input_id) for input_id in set(inputs))


def refuse_if_needed(session: Session, input_id: str, described: str) -> None:
    """Raises `Conflict` if an unfinished job needs this dataset or version."""
    needing = select(JobRecord.id).join(JobInputRecord).where(JobInputRecord.input_id == input_id)
    if job_id := session.scalar(needing.where(JobRecord.status.in_(UNFINISHED)).limit(1)):
        raise Conflict("in_use", f"Job {job_id} needs {described}. Wait for it to end, or cancel it.")


def next_training(session: Session, model: str) -> JobRecord | None:
    """The oldest unfinished job that trains this model."""
    trainings = select(JobRecord).filter_by(model=model, kind="training").where(JobRecord.status.in_(UNFINISHED))
    return session.scalar(trainings.order_by(JobRecord.seq).limit(1)) if is_name(model) else None


def _ended(status: Status, **values: object) -> dict[str, Any]:
    return {"status": status, "stage": status, "finished_at": Now(), "lease_until": None, **values}


_REQUEUED = {"status": "queued", "stage": "queued", "fraction": 0.0, "worker_id": None, "lease_until": None}


def cancel(session: Session, job_id: str) -> None:
    """Cancels a job. One that has ended stays as it ended."""
    unfinished = update(JobRecord).where(JobRecord.id == job_id, JobRecord.status.in_(UNFINISHED))
    session.execute(unfinished.values(_ended("cancelled")))


def _lease_expired() -> ColumnElement[bool]:
    return (JobRecord.status == "running") & (JobRecord.lease_until < Now())


def _next_job(session: Session, kinds: Collection[str], *, idle: bool) -> int | None:
    """The oldest queued job's `seq`. A busy worker takes nothing past a quarantined job, which would else starve."""
    queued = select(JobRecord.seq, JobRecord.worker_deaths).filter_by(status="queued").where(JobRecord.kind.in_(kinds))
    oldest = session.execute(queued.order_by(JobRecord.seq).limit(1)).first()
    return oldest.seq if oldest and (idle or oldest.worker_deaths < QUARANTINE_DEATHS) else None


def has_work(session: Session, kinds: Collection[str], *, idle: bool) -> bool:
    """Whether `claim` has anything to do. It only reads, so that a worker need not take the write lock to ask."""
    expired = session.scalar(select(JobRecord.seq).where(_lease_expired()).limit(1))
    return expired is not None or _next_job(session, kinds, idle=idle) is not None


def claim(
    session: Session, kinds: Collection[str], worker_id: str, lease_seconds: float, *, idle: bool
) -> Claim | None:
    """Takes the oldest job that is queued, or whose lease has run out. `idle` says that the worker runs no other."""
    _recover(session, _lease_expired())
    if (seq := _next_job(session, kinds, idle=idle)) is None:
        return None
    job_id, attempt, kind, payload, deaths = session.execute(
        update(JobRecord)
        .filter_by(seq=seq)
        .values(status="running", stage="starting", fraction=0.0, started_at=Now())
        .values(attempts=JobRecord.attempts + 1, worker_id=worker_id, lease_until=Now() + lease_seconds)
        .returning(
            JobRecord.id, JobRecord.attempts, JobRecord.kind, cast(JobRecord.payload, Text), JobRecord.worker_deaths
        )
    ).one()
    return Claim(job_id, attempt, kind, payload, quarantined=deaths >= QUARANTINE_DEATHS)


def held_by(session: Session, worker_id: str) -> set[tuple[str, int]]:
    """The id and attempt of each job that this worker may still write to."""
    held = select(JobRecord.id, JobRecord.attempts).filter_by(status="running", worker_id=worker_id)
    return {(job_id, attempt) for job_id, attempt in session.execute(held)}


def _change(session: Session, claim: Claim, values: dict[str, Any]) -> int:
    """Every write under a claim goes through here, and fails if the claim is no longer the latest."""
    held = update(JobRecord).filter_by(id=claim.job_id, attempts=claim.attempt, status="running")
    crashes: int | None = session.scalar(held.values(values).returning(JobRecord.crashes))
    if crashes is None:
        raise ClaimLost
    return crashes


def renew(session: Session, claim: Claim, lease_seconds: float, fraction: float, stage: str) -> None:
    """Extends the lease, and stores the job's progress."""
    _change(session, claim, {"lease_until": Now() + lease_seconds, "fraction": fraction, "stage": stage})


def succeed(session: Session, claim: Claim, result: Json) -> None:
    """Ends the job with its result."""
    _change(session, claim, _ended("succeeded", fraction=1.0, result=result))


def fail(session: Session, claim: Claim, error: Problem) -> None:
    """Ends the job with an error."""
    _change(session, claim, _ended("failed", error=error.model_dump(mode="json")))


def release(session: Session, claim: Claim) -> None:
    """Puts the job back in the queue, and counts nothing against it."""
    _change(session, claim, _REQUEUED)


def retry_or_fail(session: Session, claim: Claim, error: Problem) -> None:
    """Queues the job again or, if it has crashed too often for that to be chance, fails it with `error`."""
    if _change(session, claim, {"crashes": JobRecord.crashes + 1}) < MAX_CRASHES:
        release(session, claim)
    else:
        fail(session, claim, error)


def running_workers(session: Session) -> set[str]:
    """The ids of the workers that hold a job, alive or not."""
    return set(filter(None, session.scalars(select(JobRecord.worker_id).filter_by(status="running"))))


def _kills_its_workers(job: JobRecord) -> bool:
    """Whether a job is to blame for the death that its worker has just died.

    Only a job that ran alone can be. Jobs are deterministic, so one that kills its worker does so at the same point
    each time, while a `kill -9` from outside falls anywhere.
    """
    if job.worker_deaths < QUARANTINE_DEATHS:
        return False
    at_same_point = abs(job.fraction - (job.fraction_at_death or 0.0)) <= _SAME_POINT
    return at_same_point or job.worker_deaths + 1 >= MAX_WORKER_DEATHS


def _recover(session: Session, orphaned: ColumnElement[bool]) -> None:
    """Counts a death against each of these jobs, and queues it again or fails it."""
    for job in session.scalars(select(JobRecord).where(orphaned)).all():
        deaths, outcome = job.worker_deaths + 1, _REQUEUED
        if _kills_its_workers(job):
            detail = (
                f"The worker died {deaths} times while it ran this job, and at last it ran no other. "
                "The job may need more memory than the worker has: ask for less, or give the worker more."
            )
            outcome = _ended("failed", error=problem(500, "worker_died", detail).model_dump(mode="json"))
        counted = update(JobRecord).filter_by(seq=job.seq).values(worker_deaths=deaths, fraction_at_death=job.fraction)
        session.execute(counted.values(outcome))


def recover_from(session: Session, dead_worker_id: str) -> None:
    """Takes back the jobs of a worker that is known to have died, without waiting for their leases."""
    _recover(session, (JobRecord.status == "running") & (JobRecord.worker_id == dead_worker_id))


def prune_some(database: Database, seconds: float) -> bool:
    """Deletes a few jobs that ended over `seconds` ago, and says whether there were any. What they made stays."""
    # Jobs end roughly in order, so a look at the oldest spares a scan of the table.
    oldest = select(JobRecord.seq, JobRecord.finished_at).where(JobRecord.finished_at.is_not(None))
    batch = oldest.order_by(JobRecord.seq).limit(_PRUNED_AT_ONCE).subquery()
    with database.read() as session:
        expired = session.scalars(select(batch.c.seq).where(batch.c.finished_at < Now() - seconds)).all()
    if expired:
        with database.write() as session:
            session.execute(delete(JobRecord).where(JobRecord.seq.in_(expired)))
    return bool(expired)
