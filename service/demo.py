"""`--demo`: loads the penguins and trains what the examples in /docs refer to."""

import logging
from pathlib import Path

from sqlalchemy import select

from algorithms.schema import Json
from service.datasets.operations import PendingDataset
from service.errors import Unavailable
from service.jobs.schemas import UNFINISHED
from service.jobs.submission import enqueue
from service.jobs.watching import read_job
from service.models import aliases, registry
from service.models.schemas import AliasRequest, RecipeRequest
from service.models.stored import read_document
from service.monitoring import labels, monitors
from service.monitoring.schemas import MonitorSettings
from service.monitoring.writer import Writer
from service.names import demo_id, new_id
from service.predictions.cache import PredictorCache
from service.predictions.schemas import PredictOptions
from service.resources import Resources
from service.store.records import DatasetRecord, JobRecord, ModelRecord
from service.tables.schemas import ReadOptions
from service.training import job as training
from service.training import planning
from service.workspace import open_workspace

_log = logging.getLogger(__name__)

_SAMPLE = Path(__file__).parent / "sample" / "penguins.csv"
_SPECIES = {"dataset": "penguins", "target": "species"}
# The third and the fourth are there for the examples of DELETE to remove, as is the dataset `spare`.
_VERSIONS: list[tuple[str, Json]] = [
    ("species", {**_SPECIES, "algorithm": "logistic_regression"}),
    ("species", {**_SPECIES, "algorithm": {"name": "logistic_regression", "C": 0.01}}),
    ("species", {**_SPECIES, "algorithm": {"name": "logistic_regression", "C": 100}}),
    ("mass", {"dataset": "penguins", "target": "body_mass_g", "algorithm": "linear_regression"}),
    ("sex", {"dataset": "penguins", "target": "sex", "algorithm": "logistic_regression", "cv": None}),
]


def _train(resources: Resources, model: str, request: Json, job_id: str) -> int:
    """Queues a training job and waits for it. Gives the new version's number."""
    database = resources.database
    with open_workspace(resources) as workspace:
        spec = training.prepare(workspace, model, RecipeRequest.model_validate(request), request)
        enqueue(resources, spec, job_id=job_id)
    while True:
        generation = database.changes.generation
        job = read_job(resources, job_id)
        if job["status"] == "succeeded":
            return int(job["result"]["version"])
        if job["status"] not in UNFINISHED:
            raise Unavailable("demo_failed", f"The demo's training did not succeed: {job['error']}")
        database.changes.wait(generation, 1)


def _monitor_sex(resources: Resources, predictors: PredictorCache, writer: Writer) -> None:
    """Logs and labels the model's holdout rows, which stand in for live ones."""
    monitor_id, _ = monitors.put(resources.database, "sex", MonitorSettings(), None)
    resolved, _ = predictors.look_up(("sex", None))
    predictor = predictors.load(resolved.version_id, resolved.blob_id)
    recipe = planning.StoredRecipe.within(read_document(resources.database, resolved.version_id)["recipe"])
    with open_workspace(resources) as workspace:
        plan = planning.restore(workspace, recipe, "training").plan
        assert plan.holdout is not None
        rows, names = plan.source().take(plan.holdout.numbers()), [*recipe.features, "sex"]
        *cells, truths = (rows.labels(name).decode().tolist() for name in names)
    frame = predictor.reader.read_columns(recipe.features, cells, False)
    assert resolved.recorder is not None
    ids = resolved.recorder.record(predictor, frame, predictor.predict(frame, PredictOptions()))
    writer.flush()
    labels.store(
        resources.database, monitor_id, [(row, {"sex": str(sex)}) for row, sex in zip(ids, truths, strict=True)]
    )


def load(resources: Resources, predictors: PredictorCache, writer: Writer) -> None:
    """Stores the demo's datasets, models and monitors, which needs a worker.

    It does nothing if any of their names is taken, so it never touches a user's own work.
    """
    with resources.database.read() as session:
        taken = (
            select(JobRecord.id).filter_by(id=demo_id("job")),
            select(DatasetRecord.id).filter_by(id=demo_id("ds")),
            select(ModelRecord.name).where(ModelRecord.name.in_([model for model, _ in _VERSIONS])),
            select(DatasetRecord.id).where(DatasetRecord.name.in_(["penguins", "spare"])),
        )
        if any(session.scalar(query.limit(1)) for query in taken):
            _log.info("The demo is loaded already, or its names are in use.")
            return
    _log.info("Loading the demo: the dataset penguins, and the models species, mass and sex.")
    for name, dataset_id in ("spare", demo_id("ds")), ("penguins", None):
        with open_workspace(resources) as workspace:
            PendingDataset.read(workspace, _SAMPLE, name, ReadOptions(), dataset_id=dataset_id).store(resources)
    first = _train(resources, *_VERSIONS[0], demo_id("job"))
    for alias in registry.PRODUCTION, "staging":
        aliases.point(resources.database, "species", alias, AliasRequest(version=first))
    for model, request in _VERSIONS[1:]:
        _train(resources, model, request, new_id("job"))
    monitors.put(resources.database, "mass", MonitorSettings(), None)
    _monitor_sex(resources, predictors, writer)
