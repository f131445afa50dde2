"""Answers a small prediction without a task or ASGI's messages, which would double its cost.

This is only ever an attempt. A request that would have to wait, or that fails in any way, goes to the application
from its start, so that errors are made and logged in one place.
"""

from collections.abc import Awaitable, Callable, Generator
from functools import lru_cache, partial
from time import perf_counter
from urllib.parse import unquote

import httptools
from starlette.requests import Request
from starlette.types import ASGIApp, Receive, Scope, Send

from service.settings import Settings
from service.web import access, access_log
from service.web.fast_path import FastPathMiddleware, Match, Responder
from service.web.metrics import RequestMetrics
from service.web.proxies import with_root_path
from service.web.stages import StageRunner

# A request that proves too slow is read twice, so it has to be small.
_MAX_BODY_BYTES = 1 << 14
_REMEMBERED_HEADS = 128
# Each asks for something that only uvicorn or the application does.
_UNUSUAL_HEADERS = frozenset({b"content-encoding", b"expect", b"origin", b"transfer-encoding"})

DirectAttempt = Callable[[bytes], Generator[None, None, bytes | None]]
"""From a request's whole body to the rest of a 200 answer after uvicorn's own headers, or None to leave it."""


class DirectApplication:
    """An ASGI application, whose fast path a `Connection` can also call without ASGI."""

    def __init__(self, app: ASGIApp, routes: FastPathMiddleware, metrics: RequestMetrics, settings: Settings) -> None:
        """`app` is `routes` inside the middleware, whose work is done here too."""
        self._app, self._routes, self._metrics, self._root = app, routes, metrics, settings.root_path
        self._max_bytes = min(_MAX_BODY_BYTES, settings.max_prediction_bytes)
        self._vary = b"vary: Origin\r\n" if settings.cors_origins else b""
        self.stages = StageRunner()
        self._admit = lru_cache(_REMEMBERED_HEADS)(self._check_head)

    def __call__(self, scope: Scope, receive: Receive, send: Send) -> Awaitable[None]:
        return self._app(scope, receive, send)

    def begin(self, url: bytes, headers: list[tuple[bytes, bytes]]) -> DirectAttempt | None:
        """Checks the head of a POST, with its key. None leaves the request to the application."""
        started, named = perf_counter(), dict(headers)
        if len(named) < len(headers) or not _UNUSUAL_HEADERS.isdisjoint(named) or access_log.logs_predictions():
            return None
        length, request_id = named.pop(b"content-length", 0), access_log.identify(named.pop(b"x-request-id", None))
        named.pop(b"traceparent", None)  # differs in each request, and nothing here reads it
        try:
            if int(length) > self._max_bytes:
                return None
            match, answer = self._admit(url, *named.items())
        except Exception:
            return None
        return partial(self._finish, match, answer, request_id, started)

    def _check_head(self, url: bytes, *headers: tuple[bytes, bytes]) -> tuple[Match, Responder]:
        """Raises unless the head is admitted. That depends on nothing else, and a client sends the same one each time.

        A known head is found by its hash, so the time taken says nothing of its key.
        """
        parts = httptools.parse_url(url)
        path = with_root_path(unquote(parts.path.decode("ascii")), self._root).removeprefix(self._root)
        if match := self._routes.match(path):
            scope = {"type": "http", "app": self._routes.app, "headers": headers, "path_params": match.parameters}
            request = Request(scope | {"query_string": parts.query or b""})
            access.admit(request, match.key)
            if answer := match.direct(request):
                return match, answer
        raise LookupError

    def _finish(
        self, match: Match, answer: Responder, request_id: bytes, started: float, body: bytes
    ) -> Generator[None, None, bytes | None]:
        try:
            if (reply := (yield from answer(body))) is None:
                return None
        except Exception:
            return None
        content, headers, media_type = reply
        own = "".join(f"{name.lower()}: {value}\r\n" for name, value in headers.items()).encode() if headers else b""
        self._metrics.record("POST", match.route.path_format, match.parameters["model"], 200, perf_counter() - started)
        return (
            b"%bcontent-length: %d\r\ncontent-type: %b\r\nx-request-id: %b\r\ncache-control: no-store\r\n%b\r\n%b"
            % (own, len(content), media_type.encode(), request_id, self._vary, content)
        )
