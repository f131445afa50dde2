"""The evaluation job: a stored version's metrics and certificate on a dataset."""

from dataclasses import dataclass

from sqlalchemy.orm import Session

from algorithms.base import Progress
from algorithms.errors import InputError, Notices
from algorithms.evaluation.assessment import Assessment, assess
from algorithms.evaluation.certificate import certify
from algorithms.evaluation.columns import with_targets
from algorithms.evaluation.importance import Importance, importance_metric, permute, rank
from algorithms.evaluation.recipe import Recipe
from algorithms.evaluation.units import Source, Stage
from algorithms.schema import Json
from service.datasets.handles import Handle
from service.jobs.attempt import Commit, Task
from service.jobs.submission import Prepared
from service.ledger import Ledger
from service.models.bundle import Bundle
from service.models.certificates import combine
from service.studies.schemas import Evaluation, EvaluationRequest, TargetEvaluation
from service.studies.versions import Pinned, prepared, warnings_of
from service.workspace import Workspace

# Each unit is sent the model, and loads it.
_MAX_UNITS = 8


@dataclass(frozen=True)
class _Assess:
    file: bytes
    recipe: Recipe
    source: Source

    def __call__(self, progress: Progress) -> Assessment:
        bundle = Bundle.loads(self.file)
        return assess(bundle.pipeline, bundle.findings, self.recipe, self.source())


@dataclass(frozen=True)
class _Permute:
    file: bytes
    recipe: Recipe
    source: Source
    columns: list[str]

    def __call__(self, progress: Progress) -> list[list[Importance]]:
        return permute(Bundle.loads(self.file).pipeline, self.recipe, self.source(), self.columns, progress)


def prepare(workspace: Workspace, request: EvaluationRequest) -> Prepared:
    with Notices() as notices:
        version = Pinned.named_in(workspace, request)
        dataset = Handle.named_in(workspace, request.dataset, "dataset")
        if request.importances and not version.targets:
            raise InputError("no_target", f"Importances need a target, and {version} has none.", ["importances"])
        with_targets(version.read(workspace, dataset, scored=True)(), version.recipe.targets)
    delta = request.delta or version.bundle.delta
    return prepared([version], [dataset], notices, dataset=dataset.id, importances=request.importances, delta=delta)


def _importances(task: Task, version: Pinned, source: Source) -> list[list[Importance]]:
    """For each target."""
    columns = [rule.name for rule in version.bundle.reading.inputs]
    step = -(-len(columns) // _MAX_UNITS)
    units = [
        _Permute(version.file, version.recipe, source, columns[at : at + step]) for at in range(0, len(columns), step)
    ]
    found = [column for unit in task.run(units, Stage("shuffling columns", 0.1, 1)) for column in unit]
    return [rank(of_target) for of_target in zip(*found, strict=True)]


def run(task: Task) -> Commit:
    (version,), shuffles = Pinned.all_of(task), task.payload["importances"]
    dataset = Handle.named_in(task.workspace, task.payload["dataset"], "dataset")
    with Notices() as notices:
        source = version.read(task.workspace, dataset, scored=True)
        unit = _Assess(version.file, version.recipe, source)
        (assessment,) = task.run([unit], Stage("evaluating", 0, 0.1 if shuffles else 1))
    importances = _importances(task, version, source) if shuffles else None

    def describe(session: Session, index: int) -> TargetEvaluation:
        target = version.targets[index]
        uses = Ledger(session, dataset.content, target.name).use(version.fingerprint, "")
        return TargetEvaluation(
            task=target.task,
            metrics=assessment.metrics[index],
            certificate=certify(assessment.evidence[index], task.payload["delta"], uses),
            importance_metric=importance_metric(version.recipe, target) if importances else None,
            importances=importances[index] if importances else None,
        )

    def commit(session: Session) -> Json:
        parts = {target.name: describe(session, index) for index, target in enumerate(version.targets)}
        fields: Json = {"task": version.document["task"], "metrics": assessment.metrics[0]}
        if len(parts) == 1:
            fields = dict(*parts.values())
        elif parts:
            certificate = combine({name: part.certificate for name, part in parts.items()})
            fields |= {"metrics": None, "certificate": certificate, "targets": parts}
        return Evaluation(
            **version.reference,
            **fields,
            dataset=dataset.id,
            rows=assessment.rows,
            rows_seen_in_training=assessment.seen,
            warnings=warnings_of(task, notices),
        ).model_dump(mode="json")

    return commit
