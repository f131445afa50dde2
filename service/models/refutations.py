"""What has contradicted a version's certificate. A version never changes, so this is kept beside it."""

from collections.abc import Sequence

from sqlalchemy import Select, delete, func, select
from sqlalchemy.orm import Session

from service.models.schemas import Refutation, RefutationSource
from service.store.records import EvaluationRecord, RefutationRecord, VersionRecord
from service.web.answers import timestamp


def record(session: Session, version_id: str, source: RefutationSource, reference: str, message: str) -> None:
    """Notes a refutation, unless this source has given one under this reference."""
    identity = {"version_id": version_id, "source": source, "reference": reference}
    if session.scalar(select(RefutationRecord).filter_by(**identity)) is None:
        session.add(RefutationRecord(**identity, message=message))


def _as_imported(refutation: Refutation) -> Refutation:
    """Marks a monitor's number as another server's, or the monitor with that number here would withdraw it."""
    if refutation.source != "monitor" or not refutation.reference.isdecimal():
        return refutation
    return refutation.model_copy(update={"reference": f"imported:{refutation.reference}"})


def restore(session: Session, version_id: str, exported: Sequence[Refutation]) -> None:
    """Gives an imported version the refutations, newest first, that it was exported with."""
    distinct = {(found.source, found.reference): found for found in map(_as_imported, exported)}
    for found in reversed(distinct.values()):
        fields = dict(found) | {"refuted_at": found.refuted_at.timestamp()}
        session.add(RefutationRecord(version_id=version_id, **fields))


def withdraw(session: Session, version_id: str, source: RefutationSource, reference: str) -> None:
    """Removes a refutation whose evidence was corrected, if there is one."""
    session.execute(delete(RefutationRecord).filter_by(version_id=version_id, source=source, reference=reference))


def describe(refutation: RefutationRecord) -> Refutation:
    """A record as the API shows it."""
    return Refutation(
        source=refutation.source,
        reference=refutation.reference,
        message=refutation.message,
        refuted_at=timestamp(refutation.refuted_at),
    )


def _holdout_of(version: VersionRecord) -> object:
    return version.document["recipe"].get("holdout")


def applying_to(session: Session, version_id: str) -> Select[RefutationRecord]:
    """The query for a version's refutations, and those of any other of its model that is the same fit and holdout.

    Posting a recipe again gives the same certificate, which is no truer for its new number.
    """
    ids = [version_id]
    if version := session.get(VersionRecord, version_id):
        twins = select(VersionRecord).filter_by(model=version.model, fingerprint=version.fingerprint)
        refuted = twins.where(VersionRecord.id != version_id, VersionRecord.id.in_(select(RefutationRecord.version_id)))
        ids += [twin.id for twin in session.scalars(refuted) if _holdout_of(twin) == _holdout_of(version)]
    return select(RefutationRecord).where(RefutationRecord.version_id.in_(ids))


def of_version(session: Session, version_id: str, most: int = 20) -> list[Refutation]:
    """A version's latest refutations, newest first."""
    query = applying_to(session, version_id).order_by(RefutationRecord.seq.desc())
    return [describe(refutation) for refutation in session.scalars(query.limit(most))]


def evaluation_number(session: Session, version_id: str, content: str) -> int:
    """Counts the tables that a version was evaluated on, and gives this one's place. A repeat keeps its first."""
    if known := session.get(EvaluationRecord, (version_id, content)):
        return known.number
    number = 1 + session.scalars(select(func.count()).where(EvaluationRecord.version_id == version_id)).one()
    session.add(EvaluationRecord(version_id=version_id, content=content, number=number))
    return number
