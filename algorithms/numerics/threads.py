"""The thread pool behind every parallel loop.

Results must not depend on the number of cores. So BLAS runs on one thread, work is cut into blocks
whose size never depends on the pool's, and results are combined in block order.
"""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from functools import cache
from typing import Generic, TypeVar

import scipy.linalg  # noqa: F401  (brings a BLAS of its own, and a controller knows only those loaded before it)
from threadpoolctl import ThreadpoolController

from algorithms.errors import Notice, Notices, warn_again

T = TypeVar("T")
R = TypeVar("R")

_threads = 1
_is_inside_loop = ContextVar("is_inside_loop", default=False)


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


def use_threads(count: int) -> None:
    """Sets how many threads this process computes on."""
    global _threads
    _threads = count
    _blas().limit(limits=1)


@cache
def _pool(threads: int) -> ThreadPoolExecutor:
    """The threads that work beside a caller's own."""
    return ThreadPoolExecutor(max(1, threads - 1), thread_name_prefix="numerics")


class _Loop(Generic[T, R]):
    """One call of `each`. The caller takes items too, so it never idles while a thread of the pool wakes up."""

    def __init__(self, function: Callable[[T], R], items: Sequence[T]) -> None:
        self._function, self._context, self._pool = function, copy_context(), _pool(_threads)
        self._futures: deque[Future[tuple[R, list[Notice]]]] = deque(Future() for _ in items)
        self._waiting = deque(zip(items, self._futures, strict=True))
        for _ in range(min(_threads, len(items)) - 1):
            self._pool.submit(self._help)

    def _help(self) -> None:
        # After each item it goes to the back of the pool's queue, so that callers take turns at the pool.
        if self._run_next() and self._waiting:
            self._pool.submit(self._help)

    def _run_next(self) -> bool:
        """Runs the first item that no thread has taken, and says whether there was one."""
        try:
            item, future = self._waiting.popleft()
        except IndexError:
            return False
        try:
            future.set_result(self._context.copy().run(self._run, item))
        except BaseException as error:
            self._waiting.clear()
            future.set_exception(error)
            del future  # or the traceback would keep it, and so itself and the item's arrays, until a collection
        return True

    def _run(self, item: T) -> tuple[R, list[Notice]]:
        _is_inside_loop.set(True)
        with Notices() as notices:
            return self._function(item), notices

    def results(self) -> Iterator[R]:
        try:
            while self._futures:
                while not self._futures[0].done() and self._run_next():
                    pass
                result, notices = self._futures.popleft().result()
                warn_again(notices)
                yield result
        finally:
            self._waiting.clear()
            self._futures.clear()


def each(function: Callable[[T], R], items: Sequence[T]) -> Iterator[R]:
    """`map` across the pool. `function` should release the GIL.

    It runs in the caller's context, and its results and warnings come in the order of the items.
    """
    if _threads == 1 or len(items) < 2 or _is_inside_loop.get():
        return map(function, items)
    return _Loop(function, items).results()


@contextmanager
def beside(function: Callable[[], object]) -> Iterator[None]:
    """Runs a function on a thread of the pool while the caller runs the block, whose loops have one thread fewer.

    Both have ended when the block is left. It is not for an item of `each`, whose thread may be the pool's only one.
    """
    running = _pool(_threads).submit(copy_context().run, function)
    try:
        yield
    finally:
        wait([running])
    running.result()


def blocks(count: int, size: int) -> list[slice]:
    """`range(count)` in slices of at most `size`."""
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]


def map_blocks(function: Callable[[slice], R], count: int, size: int) -> list[R]:
    """Applies `function` to each block of `range(count)` across the pool."""
    return list(each(function, blocks(count, size)))


@contextmanager
def blas_threads() -> Iterator[None]:
    """Lends the cores to BLAS for one large factorisation, which cannot be cut into blocks."""
    with _blas().limit(limits=_threads):
        yield
