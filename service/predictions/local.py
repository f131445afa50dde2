"""An export's predictions, made in the caller's process by the server's own readers and writers."""

import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

from fastapi.exceptions import RequestValidationError

from algorithms.errors import InputError, Notice, Notices
from algorithms.features.frame import Frame
from service.datasets.derived import free_names
from service.errors import Problem, ServiceError, explain
from service.models import export_file
from service.predictions.batch import tabulate
from service.predictions.codec import native_codec
from service.predictions.predictor import Predictor
from service.predictions.replies import dump_in_pieces
from service.predictions.results import PredictionResult, TargetPredictions
from service.predictions.schemas import PredictOptions
from service.settings import Settings
from service.tables.columns import to_json, whole
from service.tables.reading import read_file
from service.tables.schemas import ReadOptions
from service.tables.table import Table, append, conform
from service.web.failures import explain_invalid
from service.web.routing import parse_query

REFUSALS = (InputError, ServiceError, RequestValidationError)
"""What a server answers with a 4xx."""

_CELLS_AT_ONCE = 1 << 16


def explain_refusal(error: InputError | ServiceError | RequestValidationError) -> Problem:
    """The problem object with which a server would answer."""
    return explain_invalid(error) if isinstance(error, RequestValidationError) else explain(error)


def _unloadable(reason: str) -> InputError:
    message = f"The file cannot be loaded: {reason.rstrip('.')}. Give an .npz export exactly as it was downloaded."
    return InputError("invalid_model_file", message)


def _rows(table: Table, names: list[str]) -> Iterator[list[Any]]:
    for batch in table.data.select(names).to_batches(1 + _CELLS_AT_ONCE // len(names)):
        yield from map(list, zip(*(to_json(whole(column)) for column in batch.columns), strict=True))


class LocalPredictor:
    """An export, opened. It has no limit on time or on the size of an answer."""

    def __init__(self, data: bytes) -> None:
        self.export = export_file.read(data, _unloadable)
        self._predictor = Predictor(self.export.bundle)

    def answer(self, body: bytes, content_type: bytes, query: bytes) -> bytes:
        """The JSON with which /predict would answer."""
        codec, version = native_codec(query, content_type), self.export.version
        with Notices() as notices:
            frame, options = codec.read(body, self._predictor.reader)
            self._predictor.check(options)
            targets = self._predict(frame, options)
        result = PredictionResult(version.model, version.version, targets, notices)
        return b"".join(codec.write(options, self.export.bundle, result, dump_in_pieces).pieces)

    def tabulate(
        self, file: IO[bytes], has_header: bool, with_inputs: bool, query: bytes
    ) -> tuple[list[str], Iterator[list[Any]], list[Notice]]:
        """The column names, rows and warnings that uploading the file and predicting it as a batch would give."""
        options = parse_query(query, PredictOptions)
        self._predictor.check(options)
        reading, settings = self.export.bundle.reading, Settings()
        with Notices() as notices, tempfile.TemporaryDirectory() as folder:
            with (upload := Path(folder) / "upload").open("wb") as copy:
                shutil.copyfileobj(file, copy)
            table, read_as = read_file(
                upload,
                ReadOptions(header=True) if has_header else ReadOptions(),
                max_bytes=settings.max_upload_bytes,
                max_columns=settings.max_columns,
                like=(*reading.inputs, *reading.others),
            )
            columns = tabulate(self._predict(conform(table, reading.inputs), options))
        own = [rule.name for rule in table.rules]
        added = free_names([name for name, _ in columns], own)
        table = append(table, {name: values for name, (_, values) in zip(added, columns, strict=True)})
        # Nothing else says which image a row is about.
        kept = own if with_inputs else own[1:] if read_as.format == "images" else []
        return [*kept, *added], _rows(table, [*kept, *added]), notices

    def _predict(self, frame: Frame, options: PredictOptions) -> list[TargetPredictions]:
        *_, (_, targets) = self._predictor.predict_in_blocks(frame, options)
        return targets
