"""The batch prediction job: the predict route's answers for a whole dataset, stored as another."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from sqlalchemy.orm import Session

from algorithms.base import Progress, ignore_progress
from algorithms.errors import InputError, Notices, warn_again
from algorithms.matrix import spell
from algorithms.numerics.threads import blocks
from algorithms.schema import Json
from algorithms.units import Source, Stage
from service.datasets.derived import Columns, by_class, check_room, derive, name_after
from service.datasets.references import DatasetRef
from service.jobs.kinds import Commit, JobContext
from service.jobs.submission import JobSpec
from service.models.references import VersionRef, VersionsPayload
from service.models.stored import ModelFile
from service.names import check_name
from service.predictions.batch_schemas import BatchPrediction, BatchPredictionRequest
from service.predictions.predictor import ABOUT_ALL_ROWS, Predictor
from service.predictions.reasons import Reasons
from service.predictions.results import TargetPredictions
from service.predictions.schemas import PredictOptions
from service.workspace import Workspace

# Each unit loads the model, so there are few, and none is small.
_MAX_UNITS = 16
_MIN_UNIT_ROWS, _MIN_UNIT_ROWS_WITH_REASONS = 1 << 14, 1 << 10


class BatchPayload(VersionsPayload):
    """What a batch prediction is queued with."""

    kind = "batch_prediction"

    dataset: str
    name: str
    """Of the new dataset."""
    options: PredictOptions


def _reason_columns(reasons: Reasons) -> Columns:
    """Values are text, since one column holds those of several inputs."""
    columns: Columns = []
    for rank in range(reasons.columns.shape[1]):
        texts = [None if value is None else spell(value) for value in reasons.values[:, rank]]
        parts = reasons.columns[:, rank], np.array(texts, object), reasons.contributions[:, rank]
        columns += zip((f"reason_{rank + 1}_{end}" for end in ("column", "value", "contribution")), parts, strict=True)
    of_row = {"baseline": reasons.baselines, "remainder": reasons.remainders, "sampled": reasons.sampled}
    return columns + [(f"reasons_{name}", values) for name, values in of_row.items()]


def _columns_of(part: TargetPredictions) -> Columns:
    """One target's predictions, as columns."""
    match part.task:
        case "reduction":
            columns = by_class("component", range(1, part.values.shape[1] + 1), part.values)
        case "density":
            columns = [("log_density", part.values)]
        case "clustering":
            columns = [("cluster", part.values)]
        case _:
            columns = [("prediction", part.values if part.labels is None else part.labels[part.values])]
    if part.densities is not None:
        columns.append(("density", part.densities))
    for stem, suffixes, values in (
        ("probability", part.classes, part.probabilities),
        ("score", part.classes, part.scores),
        ("prediction", ["low", "high"], part.intervals),
        ("in_set", part.classes, part.sets),
    ):
        if values is not None:
            columns += by_class(stem, suffixes, values)
    if part.confident is not None:
        columns.append(("confident", part.confident))
    return columns if part.reasons is None else columns + _reason_columns(part.reasons)


def tabulate(targets: Sequence[TargetPredictions]) -> Columns:
    """The columns that a batch adds to its rows."""
    if len(targets) == 1:
        return _columns_of(targets[0])
    return [(f"{part.name}_{name}", values) for part in targets for name, values in _columns_of(part)]


def _stack(parts: Sequence[Columns]) -> Columns:
    return [(same[0][0], np.concatenate([values for _, values in same])) for same in zip(*parts, strict=True)]


@dataclass(frozen=True)
class _Predict:
    """Predicts a stretch of rows a block at a time, so that only one block is ever encoded."""

    file: ModelFile
    source: Source
    rows: range
    options: PredictOptions
    reviews_table: bool = False
    """One unit warns of the whole table's rows, so that each thing is said once."""

    def __call__(self, progress: Progress) -> Columns:
        predictor, table = Predictor(self.file.bundle()), self.source()
        frame = table.take(np.arange(self.rows.start, self.rows.stop))
        with Notices() as notices:
            for block, targets in predictor.predict_in_blocks(frame, self.options):  # noqa: B007
                progress(block.stop / len(frame))
        warn_again(notice for notice in notices if notice.code not in ABOUT_ALL_ROWS)
        if self.reviews_table:
            predictor.review_rows(table, self.options)
        return tabulate(targets)


def _check_options(file: ModelFile, options: PredictOptions) -> None:
    try:
        Predictor(file.bundle()).check(options)
    except InputError as error:  # here the options are fields of the body
        raise InputError(error.code, error.message, error.loc[-1:]) from None


def prepare(workspace: Workspace, request: BatchPredictionRequest) -> JobSpec:
    """Checks the request, and that the new columns will fit in memory."""
    options = PredictOptions(**request.model_dump(include=set(PredictOptions.model_fields)))
    with Notices() as notices:
        version = VersionRef.named_in(workspace, request)
        dataset = DatasetRef.named_in(workspace, request.dataset, "dataset")
        name = name_after(dataset.name, "predictions") if request.name is None else check_name(request.name, "dataset")
        workspace.call(_check_options, version.file, options)
        source = version.read(workspace, dataset, scored=False)
    with Notices():  # the job will warn of this row again
        first_row = workspace.call(_Predict(version.file, source, range(1), options), ignore_progress)
    check_room(workspace, len(first_row), len(source()), "Ask for fewer columns, or split the dataset.", "dataset")
    payload = BatchPayload(versions=[version.used], warnings=notices, dataset=dataset.id, name=name, options=options)
    return JobSpec(payload, datasets=[dataset.id], versions=[version.id], target=version.recipe.target)


def run(context: JobContext, payload: BatchPayload) -> Commit:
    """Predicts the dataset, and writes the new one."""
    (version,) = payload.find_versions(context.workspace)
    dataset = DatasetRef.named_in(context.workspace, payload.dataset, "dataset")
    with Notices() as notices:
        source = version.read(context.workspace, dataset, scored=False)
        rows = len(source())
        fewest = _MIN_UNIT_ROWS_WITH_REASONS if payload.options.reasons else _MIN_UNIT_ROWS
        stretches = blocks(rows, max(fewest, -(-rows // _MAX_UNITS)))
        units = [
            _Predict(version.file, source, range(rows)[stretch], payload.options, reviews_table=not stretch.start)
            for stretch in stretches
        ]
        columns = _stack(list(context.run(units, Stage("predicting", 0, 0.9))))
    pending, names = derive(context, dataset, payload.name, columns)
    warnings, used = payload.warnings_with(notices), version.used.model_dump()
    result = BatchPrediction(dataset=pending.id, columns=names, rows=rows, warnings=warnings, **used)

    def commit(session: Session) -> Json:
        pending.publish(session)
        return result.model_dump(mode="json")

    return commit
