"""A version that a job works with: found when the job is accepted, and kept from deletion until it ends."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from algorithms.errors import InputError, Notice, quote
from algorithms.features.labels import fold
from algorithms.guarantees.certificate import Certificate
from algorithms.matrix import Target
from algorithms.planning.recipe import Recipe
from algorithms.schema import Schema
from algorithms.units import Source
from service.datasets.references import DatasetRef
from service.errors import NotFound
from service.jobs.kinds import Payload
from service.models.bundle import ReadingRules
from service.models.certificates import by_target
from service.models.schemas import VersionNumber, VersionTask
from service.models.stored import ModelFile, StoredVersion
from service.workspace import Workspace


class VersionReference(Schema):
    """A stored version."""

    model: str
    """The model's name."""
    version: VersionNumber | str | None = None
    """A number, `latest` or an alias. By default the alias `production` or, if there is none, the latest."""


class UsedVersion(Schema):
    """The version that a name meant when the job was accepted."""

    model: str
    """The model's name."""
    version: int
    """The version's number."""


class VersionsPayload(Payload):
    """What a job on stored versions is queued with. A number is never reused, so it keeps its meaning."""

    versions: list[UsedVersion]
    warnings: list[Notice]
    """Those given when the job was accepted."""

    def find_versions(self, workspace: Workspace) -> list["VersionRef"]:
        """The job's versions, which cannot have been deleted."""
        return [VersionRef.named_in(workspace, VersionReference(**dict(version))) for version in self.versions]

    def warnings_with(self, notices: Sequence[Notice]) -> list[Notice]:
        """The warnings from when the job was accepted, followed by `notices`, each once."""
        return list(dict.fromkeys([*self.warnings, *notices]))


@dataclass(frozen=True)
class VersionRef:
    """What a job needs to know of a stored version, and the way to its model file."""

    id: str
    fingerprint: str
    used: UsedVersion
    """How payloads and results name it."""
    file: ModelFile
    dataset: str
    """The id of the dataset that it was trained on."""
    recipe: Recipe
    task: VersionTask
    targets: tuple[Target, ...]
    reading: ReadingRules
    delta: float
    certificates: dict[str, Certificate]
    """By target, as stored."""

    @classmethod
    def named_in(cls, workspace: Workspace, reference: VersionReference, *loc: str | int) -> Self:
        """Finds the version that a request names at `loc`, where an unknown one is bad input."""
        try:
            stored = StoredVersion.fetch(workspace, reference.model, reference.version)
        except NotFound as error:
            field = "model" if error.code == "unknown_model" else "version"
            raise InputError(error.code, error.message, [*loc, field]) from None
        return workspace.call(cls._of, stored)

    @classmethod
    def _of(cls, stored: StoredVersion) -> Self:
        version, bundle = stored.version(), stored.bundle()
        return cls(
            id=stored.id,
            fingerprint=stored.fingerprint,
            used=UsedVersion(model=version.model, version=version.version),
            file=stored.file,
            dataset=version.dataset,
            recipe=version.recipe,
            task=version.task,
            targets=bundle.pipeline.targets,
            reading=bundle.reading,
            delta=bundle.delta,
            certificates=by_target(version),
        )

    def __str__(self) -> str:
        return f"version {self.used.version} of {quote(self.used.model)}"

    def read(self, workspace: Workspace, dataset: DatasetRef, *, scored: bool) -> Source:
        """The inputs as this version reads them. Rows that are to be scored also need the targets and the group."""
        reading = self.reading
        further = {*self.recipe.targets, self.recipe.group} if scored else set()
        if scored and self.recipe.segments:  # those of them that the dataset has
            present = {fold(rule.name) for rule in dataset.rules}
            further |= {name for name in self.recipe.segments if fold(name) in present}
        return dataset.frame(workspace, [*reading.inputs, *(rule for rule in reading.others if rule.name in further)])
