"""The two threads of a server that monitors need: one writes its buffer, and one keeps statuses and retention."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from service.errors import Unavailable
from service.monitoring import retention, status
from service.monitoring.buffer import Buffer
from service.monitoring.writer import Writer
from service.store.database import Database

_log = logging.getLogger(__name__)

_WRITE_SECONDS = 0.7
_UPDATE_SECONDS = 1.0
_PURGE_SECONDS = 2.0
_PURGE_PAUSE_SECONDS = 0.02
# A label for a very old row reruns the tests from there, and that may take only so much of the process's time.
_BUSY_SHARE = 0.2


@contextmanager
def _logging_errors(what: str) -> Iterator[None]:
    try:
        yield
    except Unavailable:
        pass  # reported by /readyz and /metrics
    except Exception:
        _log.exception("%s failed, and will be tried again", what)


def _write(buffer: Buffer, writer: Writer, stop: threading.Event) -> None:
    while not stop.is_set():
        buffer.filling.wait(_WRITE_SECONDS)
        writer.flush()
    writer.flush()


def _purge(database: Database, stop: threading.Event) -> bool:
    """Purges until statuses are due again, and says whether it finished."""
    deadline = time.monotonic() + _UPDATE_SECONDS
    with _logging_errors("The purge of the prediction log"):
        for _ in retention.purge(database):
            if stop.wait(_PURGE_PAUSE_SECONDS) or time.monotonic() > deadline:
                return False
    return True


def _maintain(database: Database, stop: threading.Event) -> None:
    pause = next_purge = 0.0
    while not stop.wait(pause):
        started = time.thread_time()
        with _logging_errors("Looking for changed monitors"):
            for watch_id in status.stale_watches(database):
                with _logging_errors("Updating a monitor's status"):
                    status.update(database, watch_id)
        pause = max(_UPDATE_SECONDS, (time.thread_time() - started) * (1 / _BUSY_SHARE - 1))
        if time.monotonic() > next_purge and _purge(database, stop):
            next_purge = time.monotonic() + _PURGE_SECONDS


@contextmanager
def monitoring(database: Database, buffer: Buffer, writer: Writer, *, with_upkeep: bool) -> Iterator[None]:
    """Runs the threads until the block ends, and then writes what is left. One process of a server does its upkeep."""
    stop = threading.Event()
    threads = [threading.Thread(target=_write, args=(buffer, writer, stop), name="log-writer")]
    if with_upkeep:
        threads.append(threading.Thread(target=_maintain, args=(database, stop), name="monitor-upkeep"))
    for thread in threads:
        thread.start()
    try:
        yield
    finally:
        stop.set()
        buffer.filling.set()
        for thread in threads:
            thread.join()
