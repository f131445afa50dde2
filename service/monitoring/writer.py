"""Empties the buffer into the log, in short transactions."""

import logging
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

import numpy as np
from sqlalchemy.orm import Session

from algorithms.monitoring.drift import DriftTest
from algorithms.monitoring.recurrence import NaturalRepeats
from service.errors import NotFound, Unavailable
from service.monitoring import log, monitors, states
from service.monitoring.batches import make_batch
from service.monitoring.buffer import Buffer, MonitorRecorder
from service.monitoring.requests import BufferedRequest
from service.monitoring.terms import Contest
from service.monitoring.watch_setup import ensure_watch
from service.monitoring.watches import Watch, lock_monitor
from service.predictions.cache import PredictorCache
from service.predictions.predictor import Predictor
from service.resources import Resources
from service.store.database import WRITE_PAUSE_SECONDS
from service.store.records import MonitorRecord

_log = logging.getLogger(__name__)

_MAX_ROWS, _MAX_CELLS = 5000, 1 << 17
_MIN_ROWS = 50


def _find(session: Session, monitor: MonitorRecord | None, version_id: str) -> Watch:
    record = monitors.find_watch(session, monitor.id, version_id) if monitor and monitor.model else None
    if monitor is None or record is None:
        raise NotFound("no_monitor", "The monitor or the version has been deleted.")
    return Watch.of(monitor, record)


class Writer:
    """Writes one process's buffer."""

    def __init__(self, resources: Resources, buffer: Buffer, predictors: PredictorCache) -> None:
        self._resources, self._database = resources, resources.database
        self._buffer, self._predictors = buffer, predictors
        self._lock = threading.Lock()
        self._failing = set[MonitorRecorder]()
        """Those whose last write failed, which has been reported."""

    def flush(self) -> None:
        """When this returns, every row that was answered before it began is either stored or counted as dropped."""
        with self._lock:
            waiting, dropped = self._buffer.take()
            failing = set()
            for recorder, (predictor, requests) in waiting.items():
                unwritten = dropped[recorder] + sum(len(request.ids) for request in requests)
                try:
                    for done in self._write(recorder, predictor, requests, dropped[recorder]):
                        unwritten -= done
                except NotFound:
                    pass
                except Exception as error:
                    if recorder not in self._failing:
                        unexpected = not isinstance(error, Unavailable)
                        _log.warning("Predictions could not be logged: %s", error, exc_info=unexpected)
                    failing.add(recorder)
                    self._buffer.drop(recorder, predictor, unwritten)
            self._failing = failing

    def flush_all(self) -> None:
        """As `flush`, in every process of the server."""
        self.flush()
        self._resources.call_peers("flush_log")

    @contextmanager
    def _locked(self, recorder: MonitorRecorder) -> Iterator[tuple[Session, Watch]]:
        with self._database.write(serial=False) as session:
            yield session, _find(session, lock_monitor(session, recorder.monitor_id), recorder.version_id)

    def _challenge(self, recorder: MonitorRecorder, watch: Watch) -> tuple[Predictor, Contest] | None:
        if recorder.challenger and watch.contest and recorder.challenger_id == watch.record.challenger_id:
            # A file that cannot be read says nothing of the model in it, so these rows are not compared.
            with suppress(Unavailable):
                assert recorder.challenger_id is not None
                return self._predictors.load(recorder.challenger_id, recorder.challenger.blob_id), watch.contest
        return None

    def _write(
        self, recorder: MonitorRecorder, predictor: Predictor, requests: Sequence[BufferedRequest], dropped: int
    ) -> Iterator[int]:
        """Yields after each transaction how many of the answered rows it has dealt with."""
        bundle, sample = predictor.bundle, recorder.settings.sample
        ensure_watch(self._resources, recorder.monitor_id, recorder.version_id, bundle)
        if dropped:
            with self._locked(recorder) as (_, watch):
                watch.record.dropped += round(dropped * sample)
                watch.record.revision += 1
            yield dropped
        if not requests:
            return
        with self._database.read() as session:
            watch = _find(session, session.get(MonitorRecord, recorder.monitor_id), recorder.version_id)
            reference = bundle.record.drift or states.REFERENCE.load(session, watch.record.id)
        batch = make_batch(recorder, predictor, requests, watch.terms, reference, self._challenge(recorder, watch))
        if batch is None:
            return
        drift = DriftTest(reference, watch.settings.alpha) if reference else None
        natural = reference.repeats if reference else NaturalRepeats.of(bundle.record.training_hashes)
        step = int(np.clip(_MAX_CELLS // len(bundle.reading.inputs), _MIN_ROWS, _MAX_ROWS))
        answered = sum(len(request.ids) for request in requests)
        for start in range(0, len(batch.ids), step):
            time.sleep(WRITE_PAUSE_SECONDS if start else 0)
            part = batch[start : start + step]
            with self._locked(recorder) as (session, watch):
                log.append(session, watch, part, recorder.challenger_id, drift, natural)
            yield answered * len(part.ids) // len(batch.ids)
