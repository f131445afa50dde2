"""The router that every resource uses: closed without a key, strict about options, lenient about Content-Type."""

from collections.abc import Callable, Collection, Coroutine, Iterable, Iterator, Mapping
from typing import Any, ClassVar, TypeVar, cast
from urllib.parse import parse_qsl

from fastapi import APIRouter, Request, Response
from fastapi.dependencies.models import Dependant
from fastapi.exceptions import RequestValidationError
from fastapi.openapi.models import Example
from fastapi.routing import APIRoute, iter_route_contexts
from pydantic import BaseModel, ValidationError

from algorithms.errors import InputError, quote, suggestion
from algorithms.schema import Schema
from service.errors import Problem
from service.web import access, bodies
from service.web.failures import PROBLEMS, ErrorShape
from service.web.validation import validate_in_child

Options = TypeVar("Options", bound=Schema)

# Checking the depth of a larger body, or validating it, could hold up the event loop.
_INLINE_BYTES = 1 << 14
_HEALTH_CHECKS = ("/healthz", "/readyz", "/health", "/ping", "/live", "/ready")
_STATUSES = {
    400: "The body is not JSON.",
    404: "Nothing has the name in the path.",
    409: "The request conflicts with what is stored.",
    413: "The body, or the answer that it asks for, is too large.",
    422: "The input cannot be used; `detail` says why.",
    429: "The queue is full.",
    503: "Storage is unavailable or damaged, or the server is busy; `code` says which.",
}


def problems(*statuses: int) -> dict[int | str, dict[str, Any]]:
    """The OpenAPI description of a route's errors."""
    return {status: {"model": Problem, "description": _STATUSES[status]} for status in statuses}


def example(value: object) -> dict[str, Example]:
    """A parameter's example, which /docs fills in. Examples work on a server started with `--demo`."""
    return {"demo": {"summary": str(value), "value": value}}


def examples(values: Mapping[str, object]) -> dict[str, Example]:
    """A body's examples, by their captions."""
    return {caption: {"summary": caption, "value": value} for caption, value in values.items()}


def parse_query(query: bytes, schema: type[Options]) -> Options:
    """The options in a query string, with the errors that FastAPI would give."""
    given = dict(parse_qsl(query.decode("latin-1"), keep_blank_values=True))
    refuse_unknown_options(given, schema.model_fields)
    try:
        return schema.model_validate(given)
    except ValidationError as error:
        faults = [{**fault, "loc": ("query", *fault["loc"])} for fault in error.errors()]
        raise RequestValidationError(faults) from None


def refuse_unknown_options(given: Iterable[str], valid: Collection[str]) -> None:
    """Raises for a name in the query that the route does not take, and suggests the nearest that it does."""
    for name in given:
        if name not in valid:
            message = f"Unknown option {quote(name)}. {suggestion(name, valid)}"
            raise InputError("unknown_option", message, ["query", name])


class _JsonRequest(Request):
    """A request whose body has been read as JSON whatever the Content-Type says, since `curl -d` calls JSON a form."""

    def __init__(self, request: Request, body: bytes, document: object) -> None:
        headers = [header for header in request.scope["headers"] if header[0] != b"content-type"]
        scope = {**request.scope, "headers": [*headers, (b"content-type", b"application/json")]}
        super().__init__(scope, request.receive)
        self._content = body
        self._document = document

    async def body(self) -> bytes:
        return self._content

    async def json(self) -> Any:
        return self._document


async def _read_json(request: Request, schema: type[BaseModel]) -> _JsonRequest:
    """Keeps the body as the user wrote it in `request.state.sent`. FastAPI may be handed it already validated."""
    settings = request.app.state.settings
    body = await bodies.read(request, settings.max_json_bytes, "Upload a large table as a dataset.")
    if len(body) <= _INLINE_BYTES:
        request.state.sent = bodies.parse_json(body, settings.max_json_depth)
        return _JsonRequest(request, body, request.state.sent)
    request.state.sent, validated = await validate_in_child(request, body, schema)
    return _JsonRequest(request, body, validated)


def _option_names(dependant: Dependant) -> Iterator[str]:
    """The names in a route's query. FastAPI does not promise to keep `Dependant`; a test holds this to OpenAPI."""
    for option in dependant.query_params:
        kind = option.field_info.annotation
        yield from kind.model_fields if isinstance(kind, type) and issubclass(kind, Schema) else [option.alias]
    for dependency in dependant.dependencies:
        yield from _option_names(dependency)


class Route(APIRoute):
    """A route that checks the key, then the names in the query, and only then reads a JSON body, within its limit."""

    router_key: ClassVar[access.Key]
    errors: ClassVar[ErrorShape]

    @property
    def key(self) -> access.Key:
        """The least key that opens the route."""
        return access.key_of(self.endpoint, self.router_key)

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()
        options = list(_option_names(self.dependant))

        async def checked(request: Request) -> Response:
            access.admit(request, self.key)
            refuse_unknown_options(request.query_params, options)
            if self.body_field is not None:
                request = await _read_json(request, cast(type[BaseModel], self.body_field.field_info.annotation))
            return await handle(request)

        return checked


def router(tag: str, key: access.Key = "admin", errors: ErrorShape = PROBLEMS) -> APIRouter:
    """A router whose operation ids are its functions' names, which generated clients rely on."""
    return APIRouter(
        tags=[tag],
        route_class=type("Route", (Route,), {"router_key": key, "errors": errors}),
        responses=problems(422),
        generate_unique_id_function=lambda route: route.name,
    )


def head_routes(routes: Iterable[Route]) -> APIRouter:
    """A HEAD route for each health check, since many monitors probe with that. uvicorn leaves out the body."""
    heads = APIRouter(include_in_schema=False)
    for route in routes:
        if route.methods == {"GET"} and route.path.endswith(_HEALTH_CHECKS):
            heads.add_api_route(
                route.path,
                route.endpoint,
                methods=["HEAD"],
                dependencies=route.dependencies,
                response_class=route.response_class,
                route_class_override=type(route),
            )
    return heads


def routes_of(routers: Iterable[APIRouter]) -> list[Route]:
    """Lists the routers' routes. Refuses one that `router` did not make, since nothing would check its key."""
    found = []
    for context in iter_route_contexts([route for included in routers for route in included.routes]):
        if not isinstance(context.original_route, Route):
            raise TypeError(f"{context.path} must be declared on a router that `router` made.")
        found.append(context.original_route)
    return found
