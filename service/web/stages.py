"""Runs the requests that arrive in one turn of the event loop together, a stage at a time.

The code of a whole request is more than the processor's caches and branch predictor hold, and that of a stage is not.
"""

import asyncio
import logging
from collections.abc import Iterator

# Each request holds its rows until its last stage.
_MOST_AT_ONCE = 32
_ENDED = object()

_log = logging.getLogger(__name__)


class StageRunner:
    """Takes generators that pause between their stages, and never wait for anything."""

    def __init__(self) -> None:
        self._waiting: list[Iterator[None]] = []

    def add(self, stages: Iterator[None]) -> None:
        """Has the generator run to its end in the loop's next turn."""
        if not self._waiting:
            asyncio.get_running_loop().call_soon(self._run, self._waiting)
        self._waiting.append(stages)
        if len(self._waiting) == _MOST_AT_ONCE:
            self._waiting = []

    def _run(self, running: list[Iterator[None]]) -> None:
        if running is self._waiting:
            self._waiting = []
        while running:
            running = [stages for stages in running if _advance(stages)]


def _advance(stages: Iterator[None]) -> bool:
    """Runs the next stage, and says whether it paused for another. One that fails must not strand the others."""
    try:
        return next(stages, _ENDED) is not _ENDED
    except Exception:
        _log.exception("A request failed, and was not answered")
        return False
