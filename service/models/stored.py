"""Reading a stored version: its model file, verified, and its document."""

import io
import tempfile
import threading
import zipfile
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import BinaryIO, Self

from sqlalchemy import Text, cast, select
from sqlalchemy.orm import Session

from algorithms.schema import Json
from service.compute.inputs import InputFiles
from service.errors import NotFound
from service.models import refutations, registry
from service.models.bundle import Bundle
from service.models.schemas import Refutation, TargetSchema, Version, VersionSchema
from service.store import blobs
from service.store.backend import parse_document
from service.store.damage import damaged_model
from service.store.database import Database
from service.store.records import VersionRecord
from service.workspace import Workspace

_parsing = threading.Lock()


def _check_archive(file: BinaryIO) -> None:
    """A model file is a zip archive, whose CRCs can be checked without loading it."""
    try:
        with zipfile.ZipFile(file) as archive:
            is_sound = archive.testzip() is None
    except Exception:  # zipfile has many ways to choke on damage
        is_sound = False
    if not is_sound:
        raise blobs.BlobDamaged("its checksum does not match")


def _copy_model(database: Database, blob_id: str, file: BinaryIO) -> None:
    try:
        file.writelines(blobs.read(database, blob_id))
        file.flush()
        if not blobs.has_checksum(blob_id):
            _check_archive(file)
    except blobs.BlobDamaged as error:
        with database.read() as session:
            record = session.scalar(select(VersionRecord).filter_by(blob_id=blob_id))
        raise (damaged_model(record.model, record.number, error) if record else blobs.purged()) from None


def read_model(database: Database, blob_id: str) -> bytes:
    """A version's model file. Raises `Damaged` unless it is as it was written."""
    file = io.BytesIO()
    _copy_model(database, blob_id, file)
    return file.getvalue()


def document_of(session: Session, version_id: str) -> str:
    """A version's document, as JSON that has not been parsed."""
    text = session.scalar(select(cast(VersionRecord.document, Text)).where(VersionRecord.id == version_id))
    if text is None:
        raise NotFound("unknown_version", "Someone has just deleted this version.")
    return text


def read_document(database: Database, version_id: str) -> Json:
    """A version's document, parsed but not validated."""
    with database.read() as session:
        document: Json = parse_document(document_of(session, version_id))
    return document


def schema_of(database: Database, version_id: str) -> VersionSchema:
    """What a version's callers need to know. Any of them may ask, so whole documents are parsed one at a time."""
    with _parsing:
        return _parse_schema(database, version_id)


@lru_cache(maxsize=32)
def _parse_schema(database: Database, version_id: str) -> VersionSchema:
    document = read_document(database, version_id)
    fields = {name: document[name] for name in VersionSchema.model_fields}
    if targets := fields["targets"]:
        fields["targets"] = {
            name: TargetSchema(task=part["task"], classes=part["classes"]) for name, part in targets.items()
        }
    return VersionSchema(**fields)


class ModelFile(InputFiles):
    """A model file on local disk. It may be large, so only a child process opens it."""

    @classmethod
    def fetch(cls, workspace: Workspace, blob_id: str) -> Self:
        """Copies the file into the workspace. Raises `Damaged` unless it is as it was written."""
        fetched = cls(Path(tempfile.mkdtemp(prefix="model-", dir=workspace.folder)))
        with fetched.path.open("w+b") as file:
            _copy_model(workspace.resources.database, blob_id, file)
        return fetched

    @property
    def path(self) -> Path:
        """Where the file is."""
        return self.folder / "model.npz"

    def bundle(self) -> Bundle:
        """Loads it."""
        return Bundle.loads(self.path.read_bytes())


@dataclass(frozen=True)
class StoredVersion:
    """A version on its way to a child process. Its document and its file may be large, so only the child opens them."""

    id: str
    fingerprint: str
    number: int
    document: str
    """As JSON."""
    file: ModelFile
    refutations: list[Refutation]
    """The latest few, newest first."""

    @classmethod
    def fetch(cls, workspace: Workspace, model: str, reference: str | int | None) -> Self:
        """Copies the model file into the workspace."""
        with workspace.resources.database.read() as session:
            record = registry.find_version(session, model, reference)
            document, refuted = document_of(session, record.id), refutations.of_version(session, record.id)
        file = ModelFile.fetch(workspace, record.blob_id)
        return cls(record.id, record.fingerprint, record.number, document, file, refuted)

    def version(self) -> Version:
        """Parses the document."""
        return Version.model_validate(parse_document(self.document))

    def bundle(self) -> Bundle:
        """Loads the model file."""
        return self.file.bundle()
