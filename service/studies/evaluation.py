"""The evaluation job: a stored version's metrics and certificate on a dataset."""

from dataclasses import dataclass

from sqlalchemy.orm import Session

from algorithms.base import Progress
from algorithms.errors import InputError, Notices, quote, warn
from algorithms.features.grouping import RepeatedRows
from algorithms.guarantees.certificate import certify
from algorithms.guarantees.refutation import contradiction
from algorithms.planning.columns import with_targets
from algorithms.planning.recipe import Recipe
from algorithms.schema import Json
from algorithms.studies.assessment import Assessment, assess
from algorithms.studies.importance import Importance, importance_metric, permute, rank
from algorithms.units import Source, Stage
from service.datasets.references import DatasetRef
from service.jobs.kinds import Commit, JobContext
from service.jobs.submission import JobSpec
from service.models import refutations
from service.models.certificates import combine
from service.models.references import VersionRef, VersionsPayload
from service.models.stored import ModelFile
from service.studies.schemas import Evaluation, EvaluationRequest, TargetEvaluation
from service.training.ledger import Ledger
from service.workspace import Workspace

# Each unit loads the model.
_MAX_UNITS = 8


class EvaluationPayload(VersionsPayload):
    """What an evaluation is queued with."""

    kind = "evaluation"

    dataset: str
    importances: bool
    delta: float
    repeated_rows: RepeatedRows | None = None


@dataclass(frozen=True)
class _Assess:
    """The unit that scores a model file on a table."""

    file: ModelFile
    recipe: Recipe
    source: Source
    repeated_rows: RepeatedRows | None

    def __call__(self, progress: Progress) -> Assessment:
        bundle = self.file.bundle()
        return assess(bundle.pipeline, bundle.record, self.recipe, self.source(), self.repeated_rows)


@dataclass(frozen=True)
class _Permute:
    """The unit that finds the importances of some columns."""

    file: ModelFile
    recipe: Recipe
    source: Source
    columns: list[str]

    def __call__(self, progress: Progress) -> list[list[Importance]]:
        return permute(self.file.bundle().pipeline, self.recipe, self.source(), self.columns, progress)


def _check_targets(source: Source, targets: list[str]) -> None:
    with_targets(source(), targets)


def prepare(workspace: Workspace, request: EvaluationRequest) -> JobSpec:
    """Checks the request, and gives the job to queue."""
    with Notices() as notices:
        version = VersionRef.named_in(workspace, request)
        dataset = DatasetRef.named_in(workspace, request.dataset, "dataset")
        if request.importances and not version.targets:
            raise InputError("no_target", f"Importances need a target, and {version} has none.", ["importances"])
        workspace.call(_check_targets, version.read(workspace, dataset, scored=True), version.recipe.targets)
    payload = EvaluationPayload(
        versions=[version.used],
        warnings=notices,
        dataset=dataset.id,
        importances=request.importances,
        delta=request.delta or version.delta,
        repeated_rows=request.repeated_rows,
    )
    return JobSpec(payload, datasets=[dataset.id], versions=[version.id], target=version.recipe.target)


def _importances(context: JobContext, version: VersionRef, source: Source) -> list[list[Importance]]:
    """For each target, the inputs ranked by permutation importance."""
    columns = [rule.name for rule in version.reading.inputs]
    step = -(-len(columns) // _MAX_UNITS)
    units = [
        _Permute(version.file, version.recipe, source, columns[at : at + step]) for at in range(0, len(columns), step)
    ]
    found = [column for unit in context.run(units, Stage("shuffling columns", 0.1, 1)) for column in unit]
    return [rank(of_target) for of_target in zip(*found, strict=True)]


def _test_certificates(session: Session, version: VersionRef, dataset: DatasetRef, assessment: Assessment) -> None:
    """Warns of each certificate that these rows contradict and, unless they give only an estimate, records that."""
    if not version.certificates:
        return
    number = refutations.evaluation_number(session, version.id, dataset.content)
    for target, evidence in zip(version.targets, assessment.evidence, strict=True):
        if (found := contradiction(version.certificates[target.name], evidence, number)) is None:
            continue
        rows, certificate = f"The rows of {quote(dataset.name)}", f"the certificate for {quote(target.name)}"
        if evidence.assumptions.objections:
            outcome = "They give only an estimate, so this is not recorded, and the gate does not know of it."
            warn("certificate_refuted", f"{rows} seem to contradict {certificate}. {found} {outcome}")
        else:
            message = f"{rows} refute {certificate}. {found}"
            refutations.record(session, version.id, "evaluation", dataset.id, message)
            warn("certificate_refuted", f"{message} A gate with a limit now refuses {version}.")


def run(context: JobContext, payload: EvaluationPayload) -> Commit:
    """Scores the version. Its certificates wait for the commit, in which the ledger counts this use of the rows."""
    (version,) = payload.find_versions(context.workspace)
    dataset = DatasetRef.named_in(context.workspace, payload.dataset, "dataset")
    with Notices() as notices:
        source = version.read(context.workspace, dataset, scored=True)
        unit = _Assess(version.file, version.recipe, source, payload.repeated_rows)
        (assessment,) = context.run([unit], Stage("evaluating", 0, 0.1 if payload.importances else 1))
    importances = _importances(context, version, source) if payload.importances else None

    def describe(session: Session, index: int) -> TargetEvaluation:
        target = version.targets[index]
        uses = Ledger.of(session, dataset, target.name).use(version.fingerprint, "")
        return TargetEvaluation(
            task=target.task,
            metrics=assessment.metrics[index],
            certificate=certify(assessment.evidence[index], payload.delta, uses),
            importance_metric=importance_metric(version.recipe, target) if importances else None,
            importances=importances[index] if importances else None,
        )

    def commit(session: Session) -> Json:
        parts = {target.name: describe(session, index) for index, target in enumerate(version.targets)}
        with Notices() as refuted:
            _test_certificates(session, version, dataset, assessment)
        evaluation = Evaluation(
            **dict(version.used),
            dataset=dataset.id,
            task=version.task,
            rows=assessment.rows,
            rows_seen_in_training=assessment.seen,
            metrics=None if parts else assessment.metrics[0],
            warnings=payload.warnings_with([*refuted, *notices]),
        )
        if len(parts) == 1:
            evaluation = evaluation.model_copy(update=dict(*parts.values()))
        elif parts:
            certificate = combine({name: part.certificate for name, part in parts.items()})
            evaluation = evaluation.model_copy(update={"certificate": certificate, "targets": parts})
        return evaluation.model_dump(mode="json")

    return commit
