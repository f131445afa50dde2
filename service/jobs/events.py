"""A job's progress as server-sent events."""

import asyncio
import time
from collections.abc import AsyncIterator

import orjson
from starlette.concurrency import run_in_threadpool

from algorithms.schema import Json
from service.errors import NotFound, Unavailable
from service.jobs.schemas import UNFINISHED
from service.jobs.submission import read_job
from service.resources import Resources

# Every commit of every job wakes every stream, so each looks no more often than this.
_PAUSE_SECONDS = 0.1
# Proxies close a connection that stays silent.
_HEARTBEAT_SECONDS = 15.0
# Behind the announcements of commits, in case one is missed.
_LOOK_SECONDS = 1.0


async def follow(resources: Resources, job: Json) -> AsyncIterator[bytes]:
    """The job now and after each change, until it ends. If the server cannot go on, the client reconnects."""
    changes, sent, sent_at, generation = resources.database.changes, None, 0.0, -1
    while True:
        if job != sent or time.monotonic() - sent_at > _HEARTBEAT_SECONDS:
            yield b": waiting\n\n" if job == sent else b"data: %b\n\n" % orjson.dumps(job)
            sent, sent_at = job, time.monotonic()
        if job["status"] not in UNFINISHED or resources.draining.is_set():
            return
        await asyncio.sleep(_PAUSE_SECONDS)
        await changes.wait_async(generation, _LOOK_SECONDS)
        generation = changes.generation
        try:
            job = await run_in_threadpool(read_job, resources, job["id"])
        except (NotFound, Unavailable):
            return
