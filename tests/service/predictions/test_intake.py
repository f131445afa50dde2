"""A body costs about its own size, however small the pieces in which it comes."""

import asyncio
import tracemalloc
from types import SimpleNamespace

import pytest
from starlette.requests import Request

from service.predictions.intake import Intake
from service.settings import Settings


@pytest.mark.parametrize("size", [60_000, 150_000], ids=["uncounted", "counted"])
def test_a_body_sent_two_bytes_at_a_time_takes_little_more_than_its_size(size):
    content, starts = b"ab" * (size // 2), iter(range(0, size, 2))

    async def receive():
        start = next(starts)
        return {"type": "http.request", "body": content[start : start + 2], "more_body": start + 2 < size}

    async def scenario():
        request = Request({"type": "http", "headers": [(b"content-length", b"%d" % size)]}, receive)
        intake = Intake(SimpleNamespace(pool=None, settings=Settings()))
        tracemalloc.start()
        try:
            return (await intake.receive(request, None, [])).content, tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    received, peak = asyncio.run(scenario())
    assert received == content
    assert peak < 3 * size


def test_a_body_of_unknown_length_has_the_time_limit_however_small_the_size_limit():
    async def receive():
        await asyncio.sleep(0.01)
        return {"type": "http.request", "body": b"1", "more_body": True}

    settings = Settings(max_prediction_bytes=2000, prediction_time_limit=0.1)
    request = Request({"type": "http", "headers": [(b"transfer-encoding", b"chunked")]}, receive)
    with pytest.raises(TimeoutError):
        asyncio.run(Intake(SimpleNamespace(pool=None, settings=settings)).receive(request, None, []))
