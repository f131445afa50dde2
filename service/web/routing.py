"""The router that every resource uses: strict about options, lenient about Content-Type."""

from collections.abc import Callable, Collection, Coroutine, Iterable
from typing import Any

from fastapi import APIRouter, Request, Response
from fastapi.dependencies.utils import get_flat_params
from fastapi.params import Query
from fastapi.routing import APIRoute

from algorithms.errors import InputError, quote, suggestion
from service.errors import Problem
from service.web import bodies

_STATUSES = {
    400: "The body is not JSON.",
    404: "Nothing has the name in the path.",
    409: "The request conflicts with what is stored.",
    413: "The body is too large.",
    422: "The input cannot be used; `detail` says why.",
    429: "The queue is full.",
    503: "Storage is unavailable.",
}


def problems(*statuses: int) -> dict[int | str, dict[str, Any]]:
    """The OpenAPI description of a route's errors."""
    return {status: {"model": Problem, "description": _STATUSES[status]} for status in statuses}


def refuse_unknown_options(given: Iterable[str], valid: Collection[str]) -> None:
    for name in given:
        if name not in valid:
            message = f"Unknown option {quote(name)}. {suggestion(name, valid)}"
            raise InputError("unknown_option", message, ["query", name])


class _JsonRequest(Request):
    """Reads its body as JSON whatever the Content-Type says, since `curl -d` calls JSON a form."""

    def __init__(self, request: Request) -> None:
        headers = [header for header in request.scope["headers"] if header[0] != b"content-type"]
        scope = {**request.scope, "headers": [*headers, (b"content-type", b"application/json")]}
        super().__init__(scope, request.receive)

    async def load(self) -> None:
        settings = self.app.state.settings
        self._body = await bodies.read(self, settings.max_json_bytes, "Upload a large table as a dataset.")
        self._json = bodies.parse_json(self._body, settings.max_json_depth)


class _Route(APIRoute):
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()
        options = [
            field.alias for field in get_flat_params(self.dependant) if isinstance(field.field_info, Query)
        ]

        async def checked(request: Request) -> Response:
            refuse_unknown_options(request.query_params, options)
            if self.body_field is not None:
                request = _JsonRequest(request)
                await request.load()
            return await handle(request)

        return checked


def router(tag: str) -> APIRouter:
    """A router whose operation ids are its functions' names, which generated clients rely on."""
    return APIRouter(
        tags=[tag],
        route_class=_Route,
        responses=problems(422),
        generate_unique_id_function=lambda route: route.name,
    )
