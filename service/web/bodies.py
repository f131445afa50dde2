"""Reading request bodies within their limits."""

from collections.abc import AsyncIterator
from typing import Any

import orjson
from starlette.requests import Request

from service.errors import TooLarge, Unparsable


async def stream(request: Request, limit: int, remedy: str) -> AsyncIterator[bytes]:
    """The body in pieces. One that is too large is refused as soon as that is known, unread if declared."""
    declared = request.headers.get("content-length", "")
    size = int(declared) if declared.isdecimal() else 0
    if size <= limit:
        size = 0
        async for piece in request.stream():
            size += len(piece)
            if size > limit:
                break
            yield piece
    if size > limit:
        raise TooLarge("too_large", f"The body is larger than the limit of {limit:,} bytes. {remedy}")


async def read(request: Request, limit: int, remedy: str) -> bytes:
    return b"".join([piece async for piece in stream(request, limit, remedy)])


def parse_json(body: bytes, max_depth: int | None) -> Any:
    try:
        document = orjson.loads(body.removeprefix(b"\xef\xbb\xbf"))
    except orjson.JSONDecodeError as error:
        detail = f"The body is not valid JSON: {error.msg} at line {error.lineno}, column {error.colno}."
        raise Unparsable("invalid_json", detail) from None
    if max_depth is None:
        return document
    level = [document]
    for _ in range(max_depth + 1):
        containers = [item for item in level if isinstance(item, dict | list)]
        if not containers:
            return document
        level = [child for item in containers for child in (item.values() if isinstance(item, dict) else item)]
    raise Unparsable("too_deep", f"The JSON is nested more than {max_depth} levels deep.")
