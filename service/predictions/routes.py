"""The prediction routes, and the shortcut that takes requests to them past the router."""

import re
from typing import Annotated, Any

from fastapi import Query, Request, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from service.models.routes import ModelName, Reference
from service.predictions.schemas import Answer, PredictOptions, PredictRequest
from service.predictions.serving import Serving
from service.web import failures
from service.web.routing import examples, problems, router

routes = router("Predictions")

_PATH = re.compile(r"/v1/models/([^/]+)(?:/versions/([^/]+))?/predict")
_PENGUIN = {
    "island": "Biscoe",
    "bill_length_mm": 47.1,
    "bill_depth_mm": 14.6,
    "flipper_length_mm": 217,
    "body_mass_g": 5200,
    "sex": "female",
    "year": 2008,
}
_EXAMPLES = {
    "Rows by name": {"rows": [_PENGUIN]},
    "Columns and rows": {"columns": list(_PENGUIN), "rows": [list(_PENGUIN.values())]},
}
_CSV = f"{','.join(_PENGUIN)}\n{','.join(map(str, _PENGUIN.values()))}\n"
_DESCRIPTION: dict[str, Any] = {
    "response_model": Answer,
    "responses": problems(400, 404, 413, 503),
    "openapi_extra": {
        "requestBody": {
            "required": True,
            "content": {
                "application/json": {
                    "schema": PredictRequest.model_json_schema(),
                    "examples": examples(_EXAMPLES),
                },
                "text/csv": {"schema": {"type": "string"}, "example": _CSV},
            },
        }
    },
}

Options = Annotated[PredictOptions, Query()]


@routes.post("/v1/models/{model}/predict", **_DESCRIPTION)
async def predict(request: Request, model: ModelName, options: Options) -> Response:
    """Predicts with the version that the alias `production` points at or, if there is none, the latest."""
    serving: Serving = request.app.state.serving
    return await serving.predict(request, (model, None))


@routes.post("/v1/models/{model}/versions/{version}/predict", **_DESCRIPTION)
async def predict_with_version(request: Request, model: ModelName, version: Reference, options: Options) -> Response:
    """Predicts with one version."""
    serving: Serving = request.app.state.serving
    return await serving.predict(request, (model, version))


class Shortcut:
    """Middleware that answers the two routes above as they would, without FastAPI's routing and validation."""

    def __init__(self, app: ASGIApp, serving: Serving) -> None:
        self._app = app
        self._serving = serving

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        path = _PATH.fullmatch(scope["path"]) if scope.get("method") == "POST" else None
        if path is None:
            await self._app(scope, receive, send)
            return
        request = Request(scope, receive)
        try:
            response = await self._serving.predict(request, (path[1], path[2]))
        except Exception as error:
            response = await failures.respond(request, error)
        await response(scope, receive, send)
