"""The job that stores a monitor's labelled rows as a dataset."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import orjson
from sqlalchemy import func, select
from sqlalchemy.orm import Session

from algorithms.errors import Notices, quote, warn
from algorithms.features.numbers import SECONDS_A_DAY
from algorithms.schema import Json
from service.datasets.derived import name_after
from service.datasets.operations import PendingDataset
from service.errors import Conflict
from service.jobs.kinds import Commit, JobContext, Payload
from service.jobs.submission import JobSpec
from service.models.references import VersionRef, VersionReference
from service.monitoring import monitors
from service.monitoring.labels import stored_labels
from service.monitoring.schemas import LogDataset, LogDatasetRequest
from service.monitoring.watches import Watch
from service.names import check_name
from service.store.backend import parse_document
from service.store.database import Database
from service.store.records import LoggedBatchRecord
from service.tables.dates import write_date
from service.tables.schemas import ReadOptions

_ROWS_AT_ONCE = 5000


class LogDatasetPayload(Payload):
    """What the job is queued with."""

    kind = "log_dataset"

    model: str
    name: str


def _nothing_to_store(model: str) -> Conflict:
    message = f"The log of {quote(model)} has no labelled row with its inputs."
    return Conflict("no_labelled_rows", f"{message} That takes store_inputs, and labels within retention.")


def prepare(database: Database, model: str, request: LogDatasetRequest) -> JobSpec:
    """Checks that there is something to store, and gives the job to queue."""
    with database.read() as session:
        watches = [watch for watch in Watch.all_of(session, monitors.find(session, model)) if watch.record.labelled]
    if not watches:
        raise _nothing_to_store(model)
    targets = list(dict.fromkeys(claim.name for watch in watches for claim in watch.terms.claims))
    name = name_after(model, "log") if request.name is None else check_name(request.name, "dataset")
    return JobSpec(
        LogDatasetPayload(model=model, name=name), model=model, target=targets[0] if len(targets) == 1 else targets
    )


def _labelled_batches(database: Database, monitor_id: int, watch_id: int, rows: int) -> Iterator[bytes]:
    """A line of JSON for each batch among a watch's first rows that has labels. No transaction spans two."""
    batch, start = LoggedBatchRecord, 0
    while start < rows:
        with database.read() as session:
            own = batch.watch_id == watch_id, batch.first_row >= start
            if (first := session.scalar(select(func.min(batch.first_row)).where(*own))) is None:
                return
            start = first + _ROWS_AT_ONCE
            some = select(batch.ids, batch.inputs).where(*own, batch.first_row < start).order_by(batch.first_row)
            found = [(parse_document(ids), inputs) for ids, inputs in session.execute(some)]
            labels = stored_labels(session, monitor_id, [row_id for ids, _ in found for row_id in ids])
        for ids, inputs in found:
            if any(truths := list(map(labels.get, ids))):
                yield orjson.dumps([ids, truths, inputs and orjson.Fragment(inputs)]) + b"\n"


def _rows(batches: Path, id_column: str | None) -> Iterator[tuple[str, Json]]:
    """Each labelled row with its id. One whose inputs were not stored is empty."""
    with batches.open("rb") as lines:
        for ids, truths, inputs in map(parse_document, lines):
            columns = inputs["columns"] if inputs else {}
            for name in inputs["dates"] if inputs else ():
                columns[name] = [
                    None if at is None else write_date(at, with_time=bool(at % SECONDS_A_DAY)) for at in columns[name]
                ]
            for row, (row_id, truth) in enumerate(zip(ids, truths, strict=True)):
                if truth:
                    cells = {name: values[row] for name, values in columns.items()}
                    yield row_id, cells and ({id_column: row_id} if id_column else {}) | cells | truth


def _tabulate(batches: Path, id_column: str | None, table: Path) -> int:
    """Writes each id as a line of JSON, from the version that logged most of its columns. Gives their number."""
    widths, written = dict[str, int](), 0
    for row_id, row in _rows(batches, id_column):
        widths[row_id] = max(len(row), widths.get(row_id, 0))
    with table.open("wb") as file:
        for row_id, row in _rows(batches, id_column):
            if row and len(row) == widths.get(row_id):
                del widths[row_id]
                file.write(orjson.dumps(row, option=orjson.OPT_APPEND_NEWLINE))
                written += 1
    if widths:
        warn("inputs_not_stored", f"{len(widths):,} labelled rows were logged without their inputs, and are left out.")
    return written


def _spool(context: JobContext, monitor_id: int, watches: Sequence[Watch], path: Path) -> None:
    workspace = context.workspace
    with path.open("wb") as file:
        for done, watch in enumerate(watches):
            context.report(0.5 * done / len(watches), "reading the log")
            for line in _labelled_batches(workspace.resources.database, monitor_id, watch.record.id, watch.record.rows):
                workspace.budget.enforce()
                file.write(line)


def run(context: JobContext, payload: LogDatasetPayload) -> Commit:
    """Copies the labelled batches to a file, and has a child make the table by the serving version's rules."""
    workspace = context.workspace
    with workspace.resources.database.read() as session:
        monitor = monitors.find(session, payload.model)
        watches = Watch.all_of(session, monitor)
    batches, table = workspace.folder / "batches.jsonl", workspace.folder / "table.jsonl"
    _spool(context, monitor.id, watches, batches)
    context.report(0.5, "storing")
    with Notices() as notices:
        if not workspace.call(_tabulate, batches, monitor.settings["id_column"], table):
            raise _nothing_to_store(payload.model)
    reading = VersionRef.named_in(workspace, VersionReference(model=payload.model)).reading
    pending = PendingDataset.read(
        workspace, table, payload.name, ReadOptions(format="jsonl"), [*reading.inputs, *reading.others]
    )
    written, summary = pending.write(workspace.resources), pending.summary
    result = LogDataset(
        model=payload.model,
        dataset=pending.id,
        rows=summary.description.rows,
        columns=[rule.name for rule in summary.rules],
        warnings=notices,
    )

    def commit(session: Session) -> Json:
        written.publish(session)
        return result.model_dump(mode="json")

    return commit
