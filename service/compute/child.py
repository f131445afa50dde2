"""The life of a child process: take a unit, run it, answer, and die with the parent."""

import gc
import multiprocessing
import os
import signal
import threading
import time
import traceback
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from importlib import import_module
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from numba.core import event

from algorithms.errors import InputError, Notice, Notices
from algorithms.numerics.threads import use_threads
from algorithms.units import Unit
from service.errors import ServiceError

# Low enough that the kernel lets a prediction in the server run first.
_NICENESS = 10
_PROGRESS_SECONDS = 0.1
_OOM_SCORE = Path("/proc/self/oom_score_adj")


@dataclass(frozen=True)
class Advanced:
    """The unit has done this fraction of its work."""

    fraction: float


@dataclass(frozen=True)
class Compiling:
    """The unit has begun or ended compiling a kernel."""

    depth_change: int
    """1 when a compilation starts, and -1 when it ends."""


@dataclass(frozen=True)
class Returned:
    """The unit's result, and what it warned of."""

    value: Any
    notices: list[Notice]


@dataclass(frozen=True)
class Raised:
    """The error that ended the unit."""

    error: Exception


class UnitFailed(Exception):
    """A unit raised what no input should cause. Holds the child's traceback."""


class _Reporter(event.Listener):  # type: ignore[misc]
    """Tells the parent of progress and of compilation, from any thread."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._lock = threading.Lock()
        self._told_at = 0.0

    def send(self, message: Advanced | Compiling | Returned | Raised) -> None:
        with self._lock:
            self._connection.send(message)

    def progress(self, fraction: float) -> None:
        if time.monotonic() - self._told_at > _PROGRESS_SECONDS:
            self._told_at = time.monotonic()
            self.send(Advanced(float(fraction)))

    def on_start(self, _: object) -> None:
        self.send(Compiling(1))

    def on_end(self, _: object) -> None:
        self.send(Compiling(-1))


def _die_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _run_unit(reporter: _Reporter, unit: Unit[Any], threads: int) -> None:
    use_threads(threads)
    try:
        with Notices() as notices:
            value = unit(reporter.progress)
        reporter.send(Returned(value, notices))
    except (InputError, ServiceError) as error:
        reporter.send(Raised(error))
    except MemoryError:
        reporter.send(Raised(MemoryError()))
    except OSError as error:
        reporter.send(Raised(OSError(error.errno, error.strerror or str(error))))
    except Exception:
        reporter.send(Raised(UnitFailed(traceback.format_exc())))


def serve(connection: Connection, preload: Sequence[str]) -> None:
    """Imports `preload`, says that it is ready, and runs units until the pipe closes."""
    # A terminal or a supervisor signals the whole group. The parent decides what becomes of the work.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    if hasattr(os, "nice"):
        os.nice(_NICENESS)
    # Budgets may add up to more than a container has. Linux then kills the largest process, which is often the server,
    # unless another has the highest score.
    with suppress(OSError):
        _OOM_SCORE.write_text("1000")
    for module in preload:  # a spawned child inherits nothing, and its first unit should not pay for that
        with suppress(ImportError):
            import_module(module)
    gc.freeze()  # or every full collection would walk, and so copy, all that the fork server imported
    threading.Thread(target=_die_with_parent, daemon=True).start()
    reporter = _Reporter(connection)
    event.register("numba:compiler_lock", reporter)
    try:
        connection.send(None)
        while True:
            _run_unit(reporter, *connection.recv())
    except (EOFError, ConnectionError):
        return
