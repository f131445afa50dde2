"""Takes predictions past FastAPI's routing and validation, which cost more than a small prediction does."""

from collections.abc import Callable, Iterable

from starlette.requests import Request
from starlette.types import ASGIApp, Receive, Scope, Send

from service.web import access, failures
from service.web.routing import Route

_direct: set[Callable[..., object]] = set()


def direct(endpoint: access.Endpoint) -> access.Endpoint:
    """Has a POST route called as `await endpoint(request, **path_parameters)`, once its key has been checked.

    It reads its own query and body, and returns a `Response`. Whatever else the route declares only describes it.
    """
    _direct.add(endpoint)
    return endpoint


def is_direct(route: Route) -> bool:
    return route.endpoint in _direct


class Shortcut:
    """The middleware that serves the `direct` routes."""

    def __init__(self, app: ASGIApp, routes: Iterable[Route]) -> None:
        self._app = app
        self._routes = [(route, route.key) for route in routes if is_direct(route)]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        answer = self._app
        if scope["method"] == "POST":
            path = scope["path"].removeprefix(scope["root_path"])
            for route, key in self._routes:
                if found := route.path_regex.match(path):
                    scope["route"], scope["path_params"] = route, found.groupdict()
                    answer = await self._call(route, key, Request(scope, receive))
                    break
        await answer(scope, receive, send)

    @staticmethod
    async def _call(route: Route, key: access.Key, request: Request) -> ASGIApp:
        try:
            access.admit(request, key)
            response: ASGIApp = await route.endpoint(request, **request.scope["path_params"])
        except Exception as error:
            return await failures.respond(request, error)
        return response
