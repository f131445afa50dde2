"""Gives each request an id, counts it, times it and logs it."""

import logging
import random
import re
from functools import cache
from time import perf_counter
from urllib.parse import quote

from prometheus_client import CollectorRegistry, Counter, Histogram
from starlette.requests import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from service.logs import request_id
from service.web import failures
from service.web.routing import Route
from service.web.shortcut import is_direct

MAX_MODEL_LABELS = 500

_log = logging.getLogger(__name__)
_SECONDS = (0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 60)
_METHODS = frozenset({"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"})
_GIVEN_ID = re.compile(rb"[\w.:=/+-]{1,128}")


class Meter:
    """Requests by route and model. A caller cannot make up a label, so the series stay few."""

    def __init__(self, registry: CollectorRegistry) -> None:
        labels = ["method", "route", "model"]
        self._count = Counter("boundwise_requests", "Requests answered.", [*labels, "status"], registry=registry)
        self._seconds = Histogram(
            "boundwise_request_duration_seconds", "Time taken to answer.", labels, registry=registry, buckets=_SECONDS
        )
        self._models: set[str] = set()
        self._series = cache(self._find_series)

    def _find_series(self, method: str, route: str, model: str, status: int) -> tuple[Counter, Histogram]:
        return self._count.labels(method, route, model, status), self._seconds.labels(method, route, model)

    def _label(self, model: str, status: int) -> str:
        """A name becomes a label once it has proved to be a model's, by predicting or by failing to."""
        if model not in self._models:
            if not model or status not in (200, 500):
                return ""
            if len(self._models) >= MAX_MODEL_LABELS:
                return "(other)"
            self._models.add(model)
        return model

    def record(self, method: str, route: str, model: str, status: int, seconds: float) -> None:
        count, times = self._series(
            method if method in _METHODS else "(other)", route, self._label(model, status), status
        )
        count.inc()
        times.observe(seconds)


class Traffic:
    """The middleware. It also answers for an exception that nothing else has caught."""

    def __init__(self, app: ASGIApp, meter: Meter) -> None:
        self._app = app
        self._meter = meter

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        started, status = perf_counter(), 0
        given = dict(scope["headers"]).get(b"x-request-id")
        identifier = given if given and _GIVEN_ID.fullmatch(given) else b"%016x" % random.getrandbits(64)
        request_id.set(identifier.decode())

        async def marked(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                message["headers"] = [*message["headers"], (b"x-request-id", identifier)]
            await send(message)

        try:
            await self._app(scope, receive, marked)
        except Exception as error:
            if status:
                raise
            response = await failures.respond(Request(scope), error)
            await response(scope, receive, marked)
        finally:
            self._report(scope, status, perf_counter() - started)

    def _report(self, scope: Scope, status: int, seconds: float) -> None:
        route, template, model, is_routine = scope.get("route"), "(other)", "", True
        if isinstance(route, Route):
            template = route.path_format
            if is_direct(route):
                model = scope["path_params"].get("model", "")
            else:
                is_routine = route.key == "none" or template == "/metrics"
        self._meter.record(scope["method"], template, model, status, seconds)
        # Writing a line costs a good part of a small prediction, and probes would drown the rest.
        level = logging.DEBUG if is_routine and status < 400 else logging.ERROR if status >= 500 else logging.INFO
        if _log.isEnabledFor(level):
            fields = {
                "method": scope["method"],
                "path": quote(scope["path"][:300], errors="replace"),
                "status": status,
                "code": scope.get("error_code"),
                "ms": round(seconds * 1000, 2),
                "client": scope["client"][0] if scope.get("client") else None,
            }
            _log.log(level, "request", extra={"fields": fields})
