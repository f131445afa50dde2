"""Models and their numbered, immutable versions."""

import time

from sqlalchemy import ScalarSelect, Select, delete, exists, func, select
from sqlalchemy.orm import InstrumentedAttribute, Session, aliased

from algorithms.errors import listing, quote, suggestion, warn
from algorithms.schema import Json
from service.errors import Conflict, NotFound
from service.jobs import queue
from service.models.schemas import Model, Version, VersionDescription
from service.names import is_name, new_id
from service.store import blobs
from service.store.records import AliasMoveRecord, AliasRecord, ModelRecord, MonitorRecord, VersionRecord
from service.web.answers import timestamp

PRODUCTION = "production"
# What a reader looks for first comes first in a version's document.
_LEADING_FIELDS = (
    "description",
    "tags",
    "certificate",
    "warnings",
    "task",
    "classes",
    "metrics",
    "targets",
    "algorithm",
)


def models_with_versions() -> Select[ModelRecord]:
    """A query for the models that have versions. An emptied model keeps its record, so that no number is reused."""
    return select(ModelRecord).where(exists().where(VersionRecord.model == ModelRecord.name))


def find_model(session: Session, name: str) -> ModelRecord:
    """The model with this name. Raises `NotFound`, with the nearest name, if it has no versions."""
    model = session.scalar(models_with_versions().filter_by(name=name)) if is_name(name) else None
    if model is None:
        if job := queue.next_training(session, name):
            message = f"Model {quote(name)} has no version yet: job {job.id}, which trains one, is {job.status}."
            raise NotFound("unknown_model", f"{message} GET /v1/jobs/{job.id}?wait=60 waits for it.")
        names = [other.name for other in session.scalars(models_with_versions().limit(1000))]
        raise NotFound("unknown_model", f"There is no model {quote(name)}. {suggestion(name, names)}")
    return model


def aliases_of(session: Session, model: str) -> dict[str, int]:
    """The number of the version that each of a model's aliases points at."""
    aliases = session.scalars(select(AliasRecord).filter_by(model=model).order_by(AliasRecord.name))
    return {alias.name: alias.version.number for alias in aliases}


def latest_number(model: str | InstrumentedAttribute[str]) -> ScalarSelect[int]:
    """A subquery for the highest number among a model's versions."""
    version = aliased(VersionRecord)
    return select(func.max(version.number)).where(version.model == model).scalar_subquery()


def describe_model(session: Session, name: str) -> Model:
    """A model with its latest version and its aliases."""
    latest = session.scalars(select(latest_number(find_model(session, name).name))).one()
    return Model(name=name, latest_version=latest, aliases=aliases_of(session, name))


def versions_of(model: str) -> Select[VersionRecord]:
    """A query for a model's versions."""
    return select(VersionRecord).filter_by(model=model)


def _default_version(session: Session, model: str) -> VersionRecord:
    if production := session.get(AliasRecord, (model, PRODUCTION)):
        return production.version
    latest, *older = session.scalars(versions_of(model).order_by(VersionRecord.number.desc()).limit(2))
    if older:
        warn(
            "no_production_alias",
            f"Served the latest version, {latest.number}, which the next training will replace. "
            f"To pin one, PUT /v1/models/{model}/aliases/{PRODUCTION}.",
        )
    return latest


def find_version(session: Session, model: str, reference: str | int | None) -> VersionRecord:
    """Finds a version by number, `latest` or alias. `None` means the alias `production`, or else the latest."""
    find_model(session, model)
    if reference is None:
        return _default_version(session, model)
    text, version = str(reference), None
    if text == "latest":
        version = session.scalar(versions_of(model).order_by(VersionRecord.number.desc()).limit(1))
    elif is_name(text) and not text.isdecimal():
        alias = session.get(AliasRecord, (model, text))
        version = None if alias is None else alias.version
    elif is_name(text) and len(text) < 10:
        version = session.scalar(versions_of(model).filter_by(number=int(text)))
    if version is None:
        numbers = session.scalars(
            select(VersionRecord.number).filter_by(model=model).order_by(VersionRecord.number.desc())
        )
        known = listing(["latest", *aliases_of(session, model), *numbers])
        raise NotFound("unknown_version", f"Model {quote(model)} has no version {quote(text)}. It has {known}.")
    return version


def parse_version(record: VersionRecord) -> Version:
    """The stored document as a type, for the service's own use. Callers are served the document itself."""
    return Version.model_validate(record.document)


def add_version(session: Session, name: str, blob_id: str, fingerprint: str, description: VersionDescription) -> Json:
    """Publishes a model file under the model's next number, and gives the version's document as it is stored."""
    model = session.scalar(select(ModelRecord).filter_by(name=name)) or ModelRecord(name=name, last_number=0)
    model.last_number += 1
    session.add(model)
    blobs.publish(session, blob_id)
    document = {
        "model": name,
        "version": model.last_number,
        **dict.fromkeys(_LEADING_FIELDS),
        **description.model_dump(mode="json"),
        "created_at": timestamp(time.time()),
    }
    session.add(
        VersionRecord(
            id=new_id("ver"),
            model=name,
            number=model.last_number,
            blob_id=blob_id,
            fingerprint=fingerprint,
            document=document,
        )
    )
    return document


def delete_version(session: Session, version: VersionRecord) -> None:
    """Deletes a version, unless an alias points at it or a job needs it. Deleting the last ends the monitor."""
    described = f"version {version.number} of {quote(version.model)}"
    if aliases := session.scalars(select(AliasRecord.name).filter_by(version_id=version.id)).all():
        raise Conflict("aliased", f"The alias {listing(aliases)} points at {described}. Move or delete it first.")
    queue.refuse_if_needed(session, version.id, described)
    blobs.unlink(session, version.blob_id)
    monitor = session.scalar(select(MonitorRecord).filter_by(model=version.model).with_for_update(key_share=True))
    session.delete(version)
    if monitor and session.scalar(versions_of(version.model).limit(1)) is None:
        monitor.model = None


def delete_model(session: Session, name: str) -> None:
    """Deletes all of a model's versions, and the history of its aliases."""
    for version in session.scalars(versions_of(find_model(session, name).name)).all():
        delete_version(session, version)
    session.execute(delete(AliasMoveRecord).filter_by(model=name))
