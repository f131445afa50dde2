"""Takes predictions past FastAPI's routing and validation, which cost more than a small prediction does."""

import inspect
from collections.abc import Awaitable, Callable, Generator, Mapping
from typing import Annotated, NamedTuple

from fastapi import FastAPI, Query
from fastapi.routing import iter_route_contexts
from starlette.requests import Request
from starlette.types import Receive, Scope, Send

from algorithms.schema import Schema
from service.web import access, failures
from service.web.routing import Route

Content = tuple[bytes, Mapping[str, str] | None, str]
"""An answer's bytes, headers and media type."""
Responder = Callable[[bytes], Generator[None, None, Content | None]]
"""From a request's body to its answer, or to None if it would have to wait. It pauses between its stages."""
Direct = Callable[[Request], Responder | None]
"""An endpoint's twin that never waits, which `web.direct` tries first. Its result serves all with the same head."""

_endpoints: dict[Callable[..., object], Direct] = {}


def fast_path(
    direct: Direct, *, query: type[Schema], body: object = None, header: object = None
) -> Callable[[access.Endpoint], access.Endpoint]:
    """Has a POST route called as `await endpoint(request, **path_parameters)`, once its key has been checked.

    The endpoint reads the rest of the request itself, and returns a `Response`. The arguments describe that rest in
    OpenAPI: the query's schema, the body as `Annotated[..., Body()]`, an optional header as `Annotated[..., Header()]`.
    """
    keyword = inspect.Parameter.KEYWORD_ONLY
    described = [
        inspect.Parameter("query", keyword, annotation=Annotated[query, Query()]),
        inspect.Parameter("body", keyword, annotation=body),
        inspect.Parameter("header", keyword, annotation=header, default=None),
    ]

    def declare(endpoint: access.Endpoint) -> access.Endpoint:
        signature = inspect.signature(endpoint)
        parameters = [*signature.parameters.values(), *(part for part in described if part.annotation is not None)]
        endpoint.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
        _endpoints[endpoint] = direct
        return endpoint

    return declare


def is_on_fast_path(route: Route) -> bool:
    """Whether the route's endpoint was declared with `fast_path`."""
    return route.endpoint in _endpoints


class Match(NamedTuple):
    """A route of the fast path, and the parameters that a path gives it."""

    route: Route
    key: access.Key
    direct: Direct
    parameters: dict[str, str]


class FastPathMiddleware:
    """Serves the routes that are declared with `fast_path`, and passes other requests on."""

    def __init__(self, app: FastAPI) -> None:
        self.app = app
        self._routes: list[tuple[Route, access.Key]] = []
        # A context includes what the route's routers have added to it.
        for context in iter_route_contexts(app.routes):
            route = context.original_route
            if isinstance(route, Route) and is_on_fast_path(route):
                if context.dependant.dependencies:
                    raise TypeError(f"{route.path} is on the fast path, where its dependencies would never run.")
                self._routes.append((route, route.key))

    def match(self, path: str) -> Match | None:
        """The route that takes a POST to this path, which is without the root path."""
        for route, key in self._routes:
            if found := route.path_regex.match(path):
                return Match(route, key, _endpoints[route.endpoint], found.groupdict())
        return None

    def __call__(self, scope: Scope, receive: Receive, send: Send) -> Awaitable[None]:
        if scope["method"] == "POST" and (match := self.match(scope["path"].removeprefix(scope["root_path"]))):
            scope["app"], scope["route"], scope["path_params"] = self.app, match.route, match.parameters
            return _serve(match.route, match.key, scope, receive, send)
        return self.app(scope, receive, send)


async def _serve(route: Route, key: access.Key, scope: Scope, receive: Receive, send: Send) -> None:
    request = Request(scope, receive)
    try:
        access.admit(request, key)
        response = await route.endpoint(request, **scope["path_params"])
    except Exception as error:
        response = await failures.respond(request, error)
    await response(scope, receive, send)
