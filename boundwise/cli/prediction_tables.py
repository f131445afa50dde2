"""Predicts a file in one request, as a batch or with an export, and writes the same table in each case."""

import csv
import io
import json
import math
import re
import secrets
import shutil
import sys
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import IO, Any

from boundwise._client import Client
from boundwise._documents import Dataset, Document
from boundwise._errors import ApiError, BoundwiseError
from boundwise._loading import load, predict_table
from boundwise._progress import printable
from boundwise._tables import is_image, open_table
from boundwise._transport import route
from boundwise.cli import session

# What the prediction routes read. Other formats need the upload's readers.
_TEXT_SUFFIXES = (".csv", ".tsv", ".txt")
_REQUEST_BYTES = 16 << 20
_PAGE_CELLS = 1_000_000
_PAGE_ROWS = 10_000
# The rule of the server's own CSV downloads.
_FORMULA = re.compile(r"(?![+-][0-9]+(\.[0-9]+)?\Z)[=+\-@\t\r]")

Column = tuple[str, Sequence[Any]]


@dataclass(frozen=True)
class PredictionTable:
    """A file's predictions, as the command writes them."""

    model: str
    version: int
    columns: Sequence[str]
    rows: Iterable[Sequence[Any]]
    warnings: Sequence[Document]


def _as_text(value: Any) -> str | None:
    return value if value is None or isinstance(value, str) else json.dumps(value)


def _named_columns(stem: str, labels: Iterable[Any], rows: Sequence[Sequence[Any]]) -> Iterator[Column]:
    return zip((f"{stem}_{_as_text(label)}" for label in labels), zip(*rows, strict=True), strict=True)


def _reason_columns(rows: Sequence[Document]) -> Iterator[Column]:
    for rank, reasons in enumerate(zip(*(row.columns for row in rows), strict=True), 1):
        cells = [(reason.column, _as_text(reason.value), reason.contribution) for reason in reasons]
        yield from _named_columns(f"reason_{rank}", ("column", "value", "contribution"), cells)
    for field in "baseline", "remainder", "sampled":
        yield f"reasons_{field}", [row[field] for row in rows]


def _columns(answer: Document, schema: Document) -> Iterator[Column]:
    """An answer as the columns that a batch prediction would add, after any ids that a monitor gave."""
    if "ids" in answer:
        yield "id", answer.ids
    match answer.task:
        case "multi_target":
            for target, part in answer.targets.items():
                yield from ((f"{target}_{name}", values) for name, values in _columns(part, schema.targets[target]))
        case "reduction":
            yield from _named_columns("component", range(1, len(answer.predictions[0]) + 1), answer.predictions)
        case "density":
            yield from (("log_density", answer.predictions), ("density", answer.densities))
        case task:
            yield "cluster" if task == "clustering" else "prediction", answer.predictions
    if "probabilities" in answer:
        yield from _named_columns("probability", answer.classes, answer.probabilities)
    if "intervals" in answer:
        yield from _named_columns("prediction", ("low", "high"), answer.intervals)
    if "sets" in answer:
        members = [[label in labels for label in schema.classes] for labels in answer.sets]
        yield from _named_columns("in_set", schema.classes, members)
    if "confident" in answer:
        yield "confident", answer.confident
    if "reasons" in answer:
        yield from _reason_columns(answer.reasons)


def _tabulate(answer: Document, schema: Document) -> PredictionTable:
    names, columns = zip(*_columns(answer, schema), strict=True)
    return PredictionTable(answer.model, answer.version, names, zip(*columns, strict=True), answer.warnings)


def _in_one_request(
    client: Client, model: str, version: str | None, file: Path | bytes, options: dict[str, Any]
) -> PredictionTable:
    answer = client.predict(model, file, version=version, **options)
    return _tabulate(answer, client.request("GET", route("models", model, "versions", answer.version, "schema")))


def _discard(client: Client, dataset_id: str) -> None:
    try:
        client.request("DELETE", route("datasets", dataset_id))
    except BoundwiseError as error:
        session.tell(f"warning: The temporary dataset {dataset_id} is still on the server. {error}")


def _rows(client: Client, dataset: Dataset, columns: Sequence[str]) -> Iterator[list[Any]]:
    place = {column.name: index for index, column in enumerate(dataset.columns)}
    cells = sum(math.prod(column.get("image_shape") or ()) for column in dataset.columns)
    places, size = [place[name] for name in columns], min(_PAGE_ROWS, _PAGE_CELLS // cells + 1)
    for offset in range(0, dataset.rows, size):
        page = client.request("GET", route("datasets", dataset.id, "rows"), offset=offset, limit=size)
        yield from ([row[index] for index in places] for row in page.rows)


def _is_text(file: Path | bytes) -> bool:
    return isinstance(file, bytes) or file.suffix.lower() in _TEXT_SUFFIXES


@contextmanager
def predict_file(
    client: Client, model: str, version: str | None, file: Path | bytes, with_inputs: bool, options: dict[str, Any]
) -> Iterator[PredictionTable]:
    """Gives a file's predictions. If that takes a batch, its two datasets are deleted when the block ends."""
    if (_is_text(file) or is_image(file)) and not with_inputs:
        try:
            table = _in_one_request(client, model, version, file, options)
        except ApiError as error:
            if error.status != 413 or error.code == "too_many_pixels":
                raise
            session.tell("The file is too large for one request, so it goes through a batch prediction.")
        else:
            yield table
            return
    chosen = client.version(model, version or client.model(model).aliases.get("production", "latest"))
    reading: dict[str, Any] = {"header": True} if _is_text(file) else {}
    # The training dataset has the rules to read by, but may have been deleted.
    with suppress(ApiError):
        reading["like"] = client.dataset(chosen.dataset)
    with ExitStack() as cleanup:
        inputs = client.upload(file, f"predict-{secrets.token_hex(4)}", **reading)
        cleanup.callback(_discard, client, inputs.id)
        request = {"model": model, "version": chosen.version, "dataset": inputs, **options}
        result = session.wait(client, session.submit(client, "batch_prediction", request), owned=True)
        cleanup.callback(_discard, client, result.dataset)
        outputs = client.dataset(result.dataset)
        names = [column.name for column in outputs.columns]
        # Nothing else says which image a row is about.
        are_images = inputs.read_as is not None and inputs.read_as.format == "images"
        about = [column.name for column in inputs.columns[1:]] if are_images else []
        columns = names if with_inputs else [*about, *result.columns]
        yield PredictionTable(model, chosen.version, columns, _rows(client, outputs, columns), result.warnings)


def predict_with_export(
    export: Path, file: Path | bytes, with_inputs: bool, options: dict[str, Any]
) -> PredictionTable:
    """Gives what `predict_file` would, from this process alone."""
    loaded = load(export)
    session.tell_refutations(loaded.refutations)
    with open_table(file) as content:
        # A request's reader holds every cell as a Python object, so a large file is read as an upload is.
        if (_is_text(file) or is_image(file)) and not with_inputs and content.seek(0, io.SEEK_END) <= _REQUEST_BYTES:
            return _tabulate(loaded.predict(file, **options), loaded.version)
        content.seek(0)
        names, rows, warnings = predict_table(loaded, content, _is_text(file), with_inputs, options)
    return PredictionTable(loaded.version.model, loaded.version.version, names, rows, warnings)


def _cell(value: Any) -> str:
    if isinstance(value, str):
        return f"'{value}" if _FORMULA.match(value) else value
    if isinstance(value, bool):
        return json.dumps(value)
    return "" if value is None else str(value).removesuffix(".0")


def _write_csv(table: PredictionTable, text: IO[str], for_terminal: bool) -> None:
    writer = csv.writer(text, lineterminator="\n")
    for row in chain([table.columns], table.rows):
        writer.writerow([printable(_cell(value)) for value in row] if for_terminal else map(_cell, row))


def write(table: PredictionTable, output: Path | None, as_json: bool) -> None:
    """Writes CSV or JSON, but only once every row has arrived, so that half an answer is never taken for the whole."""
    with io.TextIOWrapper(tempfile.TemporaryFile(), "utf-8", newline="") as text:
        if as_json:
            text.write(json.dumps({**vars(table), "rows": list(table.rows)}) + "\n")
        else:
            _write_csv(table, text, for_terminal=output is None and sys.stdout.isatty())
        text.seek(0)
        with nullcontext(sys.stdout.buffer) if output is None else output.open("wb") as file:
            shutil.copyfileobj(text.buffer, file)
            file.flush()
