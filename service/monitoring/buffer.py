"""The part of logging that a prediction waits for: naming its rows, and leaving them in memory."""

import threading
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial

from sqlalchemy import select
from sqlalchemy.orm import Session

from algorithms.errors import quote, warn
from algorithms.features.frame import Frame
from algorithms.numerics.arrays import Array
from service.models.bundle import ReadingRules
from service.models.stored import document_of
from service.monitoring.ids import MAX_ID_CHARACTERS, IdGenerator, read_id
from service.monitoring.reading import FrameWithCells, KeepingReader
from service.monitoring.requests import BufferedRequest, SingleRowRequests
from service.monitoring.schemas import MonitorSettings
from service.monitoring.terms import Challenger
from service.predictions.columns import ColumnReader
from service.predictions.predictor import Predictor
from service.predictions.results import TargetPredictions
from service.store.backend import parse_document
from service.store.records import MonitorRecord, VersionRecord
from service.tables.schemas import ColumnRule
from service.tables.single_row import SingleRow

_MAX_RECORDERS = 1000


class MonitorRecorder:
    """The `Recorder` of one version under a monitor's present settings."""

    def __init__(self, buffer: "Buffer", session: Session, monitor: MonitorRecord, version_id: str) -> None:
        self._buffer, self.ids = buffer, buffer.ids
        self.monitor_id, self.version_id = monitor.id, version_id
        self.settings = MonitorSettings.model_validate(monitor.settings)
        self.challenger_id = None if monitor.challenger_id == version_id else monitor.challenger_id
        self.challenger = Challenger.model_validate(monitor.challenger) if self.challenger_id else None
        recipe = parse_document(document_of(session, version_id))["recipe"]
        further = ("group", "time", "weight") if self.settings.store_inputs else ("group",)
        self._recipe_columns = {recipe.get(field) for field in further}
        self._inline_reader: ColumnReader | None = None

    def further_rules(self, reading: ReadingRules) -> list[ColumnRule]:
        """The rules of the columns to keep that the version does not read itself, or reads in another way."""
        own = set(reading.inputs)
        theirs = [rule for rule in self.challenger.inputs if rule not in own] if self.challenger else []
        return [*(rule for rule in reading.others if rule.name in self._recipe_columns), *theirs]

    def reader(self, predictor: Predictor) -> Callable[..., ColumnReader]:
        reading = predictor.bundle.reading
        names = [self.settings.id_column, *(rule.name for rule in self.further_rules(reading))]
        kept = tuple(dict.fromkeys(filter(None, names)))
        return partial(KeepingReader, reading, kept) if kept else partial(ColumnReader, reading)

    def inline_reader(self, predictor: Predictor) -> ColumnReader:
        if self._inline_reader is None:
            self._inline_reader = self.reader(predictor)(*predictor.inline_reader.limits)
        return self._inline_reader

    def _own_ids(self, column: str, cells: list[object]) -> list[str]:
        ids = [read_id(cell) or "" for cell in cells]
        if lacking := ids.count(""):
            warn(
                "missing_id",
                f"{lacking:,} of the rows have no {quote(column)}, as a value of up to {MAX_ID_CHARACTERS} "
                "characters, so their ids were generated.",
            )
            spare = iter(self.ids.take(lacking))
            ids = [given or next(spare) for given in ids]
        return ids

    def record(self, predictor: Predictor, frame: Frame, targets: list[TargetPredictions]) -> Sequence[str]:
        if column := self.settings.id_column:
            assert isinstance(frame, FrameWithCells)
            ids: Sequence[str] = self._own_ids(column, frame.cells[column])
        else:
            ids = self.ids.take(len(frame))
        predictions = [part.values for part in targets]
        if isinstance(frame, SingleRow):
            self._buffer.add_row(self, predictor, ids[0], frame, predictions)
        else:
            self._buffer.add(self, predictor, BufferedRequest.of(ids, frame, predictions))
        return ids


Waiting = dict[MonitorRecorder, tuple[Predictor, list[BufferedRequest]]]


class Buffer:
    """The rows that this process has answered and not yet written. Past its limit, it counts them as dropped."""

    def __init__(self, limit_bytes: int) -> None:
        self.ids = IdGenerator()
        self.filling = threading.Event()
        """Set when a quarter of the room is taken."""
        self._limit, self._size = limit_bytes, 0
        self._waiting: dict[MonitorRecorder, tuple[Predictor, list[BufferedRequest | SingleRowRequests]]] = {}
        self._dropped = Counter[MonitorRecorder]()
        self._recorders: dict[object, MonitorRecorder] = {}
        self._lock = threading.Lock()

    def find_recorder(self, session: Session, version: VersionRecord) -> MonitorRecorder | None:
        """The version's recorder, if its model has a monitor."""
        monitor = session.scalar(select(MonitorRecord).filter_by(model=version.model))
        if monitor is None:
            return None
        key = monitor.id, monitor.revision, monitor.challenger_id, version.id
        if len(self._recorders) >= _MAX_RECORDERS:
            self._recorders = {}
        known = self._recorders
        return known.get(key) or known.setdefault(key, MonitorRecorder(self, session, monitor, version.id))

    def add(self, recorder: MonitorRecorder, predictor: Predictor, request: BufferedRequest) -> None:
        """Keeps a request if there is room."""
        size = request.size()
        with self._lock:
            requests = self._requests(recorder, predictor)
            if self._size + size > self._limit:
                self._dropped[recorder] += len(request.ids)
            else:
                requests.append(request)
                self._grow(size)

    def add_row(
        self, recorder: MonitorRecorder, predictor: Predictor, row_id: str, row: SingleRow, predictions: list[Array]
    ) -> None:
        """Keeps a request of a single row, unless the buffer is full already."""
        with self._lock:
            requests = self._requests(recorder, predictor)
            if self._size >= self._limit:
                self._dropped[recorder] += 1
                return
            if not (requests and isinstance(rows := requests[-1], SingleRowRequests)):
                requests.append(rows := SingleRowRequests(row, len(predictions)))
            self._grow(rows.add(row_id, row, predictions))

    def _requests(self, recorder: MonitorRecorder, predictor: Predictor) -> list[BufferedRequest | SingleRowRequests]:
        if recorder not in self._waiting:
            self._waiting[recorder] = predictor, []
        return self._waiting[recorder][1]

    def _grow(self, size: int) -> None:
        self._size += size
        if 4 * self._size > self._limit:
            self.filling.set()

    def take(self) -> tuple[Waiting, Counter[MonitorRecorder]]:
        """Empties the buffer. Every recorder that dropped rows is among those that wait."""
        with self._lock:
            waiting, dropped = self._waiting, self._dropped
            self._waiting, self._dropped, self._size = {}, Counter(), 0
            self.filling.clear()
        return {
            recorder: (
                predictor,
                [kept.as_request() if isinstance(kept, SingleRowRequests) else kept for kept in requests],
            )
            for recorder, (predictor, requests) in waiting.items()
        }, dropped

    def drop(self, recorder: MonitorRecorder, predictor: Predictor, rows: int) -> None:
        """Counts rows that were taken and could not be written."""
        with self._lock:
            self._requests(recorder, predictor)
            self._dropped[recorder] += rows
