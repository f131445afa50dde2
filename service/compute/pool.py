"""Runs units in warm child processes, and kills those that pass their budget."""

import multiprocessing
import os
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection, wait
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import psutil

from algorithms.base import Progress
from algorithms.units import Unit
from service.compute import child
from service.compute.budget import Budget, stopped
from service.compute.child import Advanced, Compiling, Raised, Returned
from service.compute.executor import WATCH_SECONDS, Executor, Result, unpickle
from service.errors import Unavailable

if TYPE_CHECKING:  # Windows has no fork server
    from multiprocessing.context import ForkServerContext, SpawnContext


T = TypeVar("T")

# Allocators keep what a large unit freed. A child that has grown by this much is replaced.
_BLOAT_BYTES = 256 << 20
# Starting a process polls all the others, and must not meet one that another thread is closing.
_process_lock = threading.Lock()


class ChildDied(Unavailable):
    """A child process ended while it had a unit, and the pool had not killed it."""


class _Child:
    """A child process and the pipe to it."""

    def __init__(self, context: "ForkServerContext | SpawnContext", preload: Sequence[str]) -> None:
        self.connection, far_end = context.Pipe()
        self.process = context.Process(target=child.serve, args=(far_end, preload), name="boundwise-unit")
        try:
            with far_end, _process_lock:
                self.process.start()
            self.connection.recv()
            self._statistics = psutil.Process(self.process.pid)
        except (EOFError, ConnectionError, psutil.Error) as error:
            self.connection.close()
            raise Unavailable("child_not_started", "A child process could not start. Try again.") from error
        self.memory_at_birth = self.memory()

    def memory(self) -> int:
        """What it occupies, less mapped files, which the system can drop."""
        try:
            usage = self._statistics.memory_info()
        except psutil.Error:
            return 0
        return int(usage.rss - getattr(usage, "shared", 0))

    def exit_code(self, timeout: float | None = None) -> int | None:
        wait([self.process.sentinel], timeout)
        with _process_lock:
            return self.process.exitcode

    def kill(self) -> None:
        if self.exit_code(0) is None:
            self.process.kill()
            self.exit_code()
        with _process_lock:
            self.process.join()
            self.process.close()
        self.connection.close()


class Pool(Executor):
    """Child processes that any number of threads share.

    Each call always gets one child, and more only while cores are free, so a short job never waits for a long one.
    """

    def __init__(self, cores: int, preload: Sequence[str]) -> None:
        """`preload` names the modules that children should be born with."""
        self.cores = cores
        self._preload = preload
        # Or children would import from the current folder first, where a `service` may be the user's own.
        os.environ["PYTHONSAFEPATH"] = "1"
        self._context: ForkServerContext | SpawnContext = multiprocessing.get_context("spawn")
        if "forkserver" in multiprocessing.get_all_start_methods():
            self._context = multiprocessing.get_context("forkserver")
            self._context.set_forkserver_preload(list(preload))
        self._lock = threading.Lock()
        self._idle: list[_Child] = []
        self._busy = 0
        self._closed = False

    def _results(self, units: Sequence[Unit[Any]], budget: Budget, progress: Progress) -> Generator[Result, None, None]:
        return _Batch(self, units, budget).run(progress)

    def call(self, function: Callable[[], T], budget: Budget) -> T:
        """One picklable function, such as a `partial`, in a child."""
        return self.run([_Call(function)], budget)[0]

    def close(self) -> None:
        """Kills the idle children. Calls that are under way raise `Stopped`."""
        with self._lock:
            self._closed, idle, self._idle = True, self._idle, []
        for idle_child in idle:
            idle_child.kill()

    @property
    def closed(self) -> bool:
        """Whether `close` has been called."""
        return self._closed

    def acquire(self, *, even_if_full: bool) -> _Child | None:
        """An idle or a new child, or None if every core is busy."""
        with self._lock:
            if self._busy >= self.cores and not even_if_full:
                return None
            self._busy += 1
            found = self._idle.pop() if self._idle else None
        try:
            # An idle child says nothing, so anything to read is the end of its pipe.
            if found is not None and wait([found.connection], 0):
                found.kill()
                found = None
            return found or _Child(self._context, self._preload)
        except BaseException:
            with self._lock:
                self._busy -= 1
            raise

    def release(self, used: _Child, *, reusable: bool) -> None:
        """Keeps an acquired child for the next unit, or kills it."""
        reusable = reusable and used.memory() - used.memory_at_birth < _BLOAT_BYTES
        with self._lock:
            self._busy -= 1
            if reusable and not self._closed and len(self._idle) <= self.cores:
                self._idle.append(used)
                return
        used.kill()


@dataclass(frozen=True)
class _Call(Generic[T]):
    function: Callable[[], T]

    def __call__(self, progress: Progress) -> T:
        return self.function()


@dataclass
class _Running:
    """A unit that a child is working on."""

    child: _Child
    index: int
    baseline_bytes: int
    """What earlier units and the compiler left in the child."""
    fraction: float = 0.0
    compiling: int = 0
    """How many nested compilations are under way."""

    def memory(self) -> int:
        return 0 if self.compiling else self.child.memory() - self.baseline_bytes

    def note_compiling(self, depth_change: int) -> None:
        """Adds to the baseline the growth between the start and the end of the outermost compilation."""
        before, self.compiling = self.compiling, self.compiling + depth_change
        if not (before and self.compiling):
            self.baseline_bytes -= depth_change * self.child.memory()


class _Batch:
    """The units of one call, on their way through the pool."""

    def __init__(self, pool: Pool, units: Sequence[Unit[Any]], budget: Budget) -> None:
        self._pool, self._units, self._budget = pool, units, budget
        self._waiting = deque(range(len(units)))
        self._running: dict[Connection, _Running] = {}
        self._max_children = min(len(units), pool.cores)
        self._charged_at = time.monotonic()

    def run(self, progress: Progress) -> Generator[Result, None, None]:
        try:
            while self._waiting or self._running:
                self._enforce_budget()
                self._start_units()
                ready = wait(list(self._running), WATCH_SECONDS)
                self._charge()
                results = [self._receive(connection) for connection in list(self._running) if connection in ready]
                left = len(self._waiting) + sum(1 - running.fraction for running in self._running.values())
                progress(1 - left / len(self._units))
                yield from filter(None, results)
        finally:
            while self._running:
                self._pool.release(self._running.popitem()[1].child, reusable=False)

    def _charge(self) -> None:
        """Counts the time since the last charge, which includes building units and the caller's use of results."""
        now = time.monotonic()
        if not any(running.compiling for running in self._running.values()):
            self._budget.spent += now - self._charged_at
        self._charged_at = now

    def _start_units(self) -> None:
        while self._waiting and len(self._running) < self._max_children:
            self._charge()
            if (free := self._pool.acquire(even_if_full=not self._running)) is None:
                return
            self._charged_at = time.monotonic()  # starting a child is free of charge
            index = self._waiting.popleft()
            self._running[free.connection] = _Running(free, index, free.memory())
            # Units run in waves, and the last may be narrower: the fifth of five folds has two cores to itself.
            wave_size = min(self._max_children, len(self._units) - index // self._max_children * self._max_children)
            with suppress(ConnectionError):  # `_receive` will find the child dead
                free.connection.send((self._units[index], self._pool.cores // wave_size))

    def _receive(self, connection: Connection) -> Result | None:
        running = self._running[connection]
        try:
            pickled = connection.recv_bytes()
        except (EOFError, OSError):
            raise ChildDied("child_died", f"A child process ended with code {running.child.exit_code(1)}.") from None
        message, size = unpickle(pickled)
        match message:
            case Advanced(fraction):
                running.fraction = fraction
            case Compiling(depth_change):
                running.note_compiling(depth_change)
            case Raised(MemoryError()):
                raise self._budget.out_of_memory()
            case Raised(error):
                self._pool.release(self._running.pop(connection).child, reusable=True)
                raise error
            case Returned(value, notices):
                self._pool.release(self._running.pop(connection).child, reusable=True)
                return Result(running.index, value, notices, size)
        return None

    def _enforce_budget(self) -> None:
        budget = self._budget
        if self._pool.closed:
            raise stopped()
        budget.enforce()
        if budget.result_bytes + sum(running.memory() for running in self._running.values()) > budget.memory_bytes:
            if len(self._running) <= 1:
                raise budget.out_of_memory()
            # What does not fit side by side may fit in turn.
            _, youngest = self._running.popitem()
            self._pool.release(youngest.child, reusable=False)
            self._waiting.appendleft(youngest.index)
            self._max_children = len(self._running)
