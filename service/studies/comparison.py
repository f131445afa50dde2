"""The comparison job: two stored versions on the same rows, which neither was trained on."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from sqlalchemy.orm import Session

from algorithms.base import Progress
from algorithms.errors import InputError, Notices, listing, quote, suggestion
from algorithms.features.grouping import RepeatedRows
from algorithms.matrix import Cost
from algorithms.pipeline import Pipeline
from algorithms.planning.recipe import Recipe
from algorithms.planning.splits import RowSet
from algorithms.schema import Json
from algorithms.scoring.costs import read_costs, write_costs
from algorithms.studies.comparison import ComparedModel, Verdict, check_rows, compare
from algorithms.units import Source, Stage
from service.datasets.references import DatasetRef
from service.jobs.kinds import Commit, JobContext
from service.jobs.submission import JobSpec
from service.models.references import VersionRef, VersionsPayload
from service.models.stored import ModelFile
from service.studies.holdouts import TestRows, common_holdout
from service.studies.schemas import Comparison, ComparisonRequest
from service.training.ledger import Ledger
from service.workspace import Workspace


class ComparisonPayload(VersionsPayload):
    """What a comparison is queued with."""

    kind = "comparison"

    dataset: str | None
    """An id, or `None` for the rows that both held out."""
    target: str
    repeated_rows: RepeatedRows | None = None
    costs: tuple[Cost, ...] = ()


def _test_rows(workspace: Workspace, versions: Sequence[VersionRef], dataset: str | None) -> TestRows:
    """The named dataset, or else the rows that both versions held out."""
    if dataset is None:
        return common_holdout(workspace, versions)
    return TestRows(DatasetRef.named_in(workspace, dataset, "dataset"))


def _common_target(versions: Sequence[VersionRef], wanted: str | None) -> str:
    first, second = ({target.name: target.task for target in version.targets} for version in versions)
    common = [name for name, task in first.items() if second.get(name) == task]
    if not common:
        described = (
            ", ".join(f"{quote(name)} by {task}" for name, task in tasks.items()) or "no target"
            for tasks in (first, second)
        )
        message = "A comparison needs one target and task, but the first predicts {} and the second {}."
        raise InputError("different_targets", message.format(*described), ["models"])
    if wanted is None and len(common) > 1:
        raise InputError("target_required", f'Both predict {listing(common)}. Name one as "target".', ["target"])
    if wanted is not None and wanted not in common:
        message = f"They do not both predict {quote(wanted)}. {suggestion(wanted, common)}"
        raise InputError("different_targets", message, ["target"])
    return wanted or common[0]


def _common_costs(versions: Sequence[VersionRef], target: str, request: ComparisonRequest) -> tuple[Cost, ...]:
    known = [own for version in versions for own in version.targets if own.name == target]
    if request.costs is not None:
        if not known[0].classes:
            raise InputError("wrong_task", f"costs needs a target of classes, and {quote(target)} is not.", ["costs"])
        return read_costs(request.costs, list(dict.fromkeys(label for own in known for label in own.classes)))
    if "costs" in request.model_fields_set:
        return ()
    if len(declared := {own.costs for own in known if own.costs}) > 1:
        message = 'The two were trained with different costs. Give the "costs" to compare them by, or null for errors.'
        raise InputError("different_costs", message, ["costs"])
    return next(iter(declared), ())


@dataclass(frozen=True)
class _Compare:
    """The unit that compares two model files, each of which reads the test table by its own rules."""

    models: Sequence[tuple[ModelFile, Recipe, Source]]
    target: str
    holdouts: Sequence[RowSet]
    is_random: bool
    costs: tuple[Cost, ...]

    @classmethod
    def of(
        cls,
        workspace: Workspace,
        versions: Sequence[VersionRef],
        target: str,
        rows: TestRows,
        rule: RepeatedRows | None,
        costs: tuple[Cost, ...],
    ) -> Self:
        models = [
            (version.file, version.recipe.with_repeated_rows(rule), version.read(workspace, rows.dataset, scored=True))
            for version in versions
        ]
        return cls(models, target, rows.holdouts, rows.is_random, costs)

    def _load(self) -> tuple[list[Pipeline], list[ComparedModel]]:
        pipelines, models = [], []
        for file, recipe, source in self.models:
            bundle = file.bundle()
            pipelines.append(bundle.pipeline)
            models.append(ComparedModel(recipe, bundle.record, source))
        return pipelines, models

    def check(self) -> None:
        """Refuses a comparison that would have no rows."""
        check_rows(self._load()[1], self.holdouts, self.is_random)

    def __call__(self, progress: Progress) -> Verdict:
        return compare(*self._load(), self.target, self.holdouts, self.is_random, self.costs)


def prepare(workspace: Workspace, request: ComparisonRequest) -> JobSpec:
    """Checks the request, and gives the job to queue."""
    with Notices() as notices:
        versions = [VersionRef.named_in(workspace, name, "models", index) for index, name in enumerate(request.models)]
        target = _common_target(versions, request.target)
        costs = _common_costs(versions, target, request)
        rows = _test_rows(workspace, versions, request.dataset)
        workspace.call(_Compare.of(workspace, versions, target, rows, request.repeated_rows, costs).check)
    payload = ComparisonPayload(
        versions=[version.used for version in versions],
        warnings=notices,
        dataset=None if request.dataset is None else rows.dataset.id,
        target=target,
        repeated_rows=request.repeated_rows,
        costs=costs,
    )
    datasets = [dataset.id for dataset in (rows.dataset, *rows.needed)]
    return JobSpec(payload, datasets=datasets, versions=[version.id for version in versions], target=target)


def run(context: JobContext, payload: ComparisonPayload) -> Commit:
    """Compares the versions, and enters the use of the rows in the ledger for each."""
    workspace, target = context.workspace, payload.target
    versions = payload.find_versions(workspace)
    with Notices() as notices:
        rows = _test_rows(workspace, versions, payload.dataset)
        unit = _Compare.of(workspace, versions, target, rows, payload.repeated_rows, payload.costs)
        (verdict,) = context.run([unit], Stage("comparing"))
    warnings = payload.warnings_with(notices)
    result = Comparison(
        **dict(verdict),
        models=payload.versions,
        dataset=rows.dataset.id,
        target=target,
        costs=write_costs(payload.costs) or None,
        warnings=warnings,
    )

    def commit(session: Session) -> Json:
        for version, digest in zip(versions, rows.digests, strict=True):
            Ledger.of(session, rows.dataset, target).use(version.fingerprint, digest)
        return result.model_dump(mode="json")

    return commit
