"""MLflow's routes, which name no model, under the path of a model or of a version."""

from functools import lru_cache
from typing import Annotated, Any

from fastapi import Body, Request, Response
from fastapi.responses import PlainTextResponse

from algorithms.errors import listing, quote
from service.errors import NotFound, Problem
from service.models import registry
from service.models.examples import PENGUIN, PENGUIN_CSV
from service.models.routes import ModelName, Reference
from service.predictions.cache import Address
from service.predictions.serving import serving
from service.protocols.common import VERSIONED, AddressDep
from service.protocols.mlflow.codec import CSV, INLINE_BYTES, PARQUET, InvocationCodec
from service.protocols.mlflow.schemas import Invocation, InvocationError, InvocationOptions, InvocationReply
from service.resources import ResourcesDep
from service.tables.formats.raw import Limits
from service.web.access import needs
from service.web.failures import ErrorShape
from service.web.fast_path import Responder, fast_path
from service.web.routing import examples, parse_query, problems, router

_CODES = {
    401: "UNAUTHENTICATED",
    403: "PERMISSION_DENIED",
    404: "RESOURCE_DOES_NOT_EXIST",
    422: "INVALID_PARAMETER_VALUE",
    500: "INTERNAL_ERROR",
    503: "TEMPORARILY_UNAVAILABLE",
}


def _render(problem: Problem) -> InvocationError:
    return InvocationError(error_code=_CODES.get(problem.status, "BAD_REQUEST"), message=problem.detail)


routes = router("MLflow", key="predict", errors=ErrorShape(InvocationError, _render, {422: 400}))

_MODEL = "/v1/models/{model}"
_VERSION = "/v1/models/{model}/versions/{version}"

_EXAMPLES = {
    "dataframe_split": {"dataframe_split": {"columns": list(PENGUIN), "data": [list(PENGUIN.values())]}},
    "dataframe_records, with probabilities": {"dataframe_records": [PENGUIN], "params": {"probabilities": True}},
    "instances": {"instances": [list(PENGUIN.values())]},
    "inputs": {"inputs": {name: [value] for name, value in PENGUIN.items()}},
}


@lru_cache(256)
def _options(query: bytes) -> InvocationOptions:
    return parse_query(query, InvocationOptions)


def _codec(request: Request) -> InvocationCodec | None:
    """None if the Content-Type is not one of ours."""
    content_type = request.headers.get("content-type", "")
    media_type, *parameters = (part.strip() for part in content_type.lower().replace('"', "").split(";"))
    if media_type not in INLINE_BYTES or not set(parameters) <= {"", "charset=utf-8"}:
        return None
    settings = request.app.state.settings
    limits = Limits(settings.max_prediction_bytes, settings.max_columns)
    return InvocationCodec(_options(request.scope["query_string"]), media_type, limits)


async def _invoke(request: Request, address: Address) -> Response:
    if (codec := _codec(request)) is None:
        given = request.headers.get("content-type", "")
        message = f"Content-Type is {quote(given)}. Use one of {listing(INLINE_BYTES)}"
        return PlainTextResponse(f"{message}, with no parameter but charset=utf-8.", 415)
    return await serving(request).serve(request, address, codec)


def _invoke_directly(request: Request) -> Responder | None:
    codec = _codec(request)
    return None if codec is None else serving(request).direct(request, codec)


_invocation = fast_path(
    _invoke_directly, query=InvocationOptions, body=Annotated[Invocation, Body(openapi_examples=examples(_EXAMPLES))]
)
_INVOCATION: dict[str, Any] = {
    "response_model": InvocationReply,
    "responses": {
        **problems(400, 404, 413, 503),
        415: {
            "description": "The Content-Type is none of the three, in UTF-8.",
            "content": {"text/plain": {"schema": {"type": "string"}}},
        },
    },
    "openapi_extra": {
        "requestBody": {
            "content": {
                CSV: {"schema": {"type": "string"}, "example": PENGUIN_CSV},
                PARQUET: {"schema": {"type": "string", "format": "binary"}},
            }
        }
    },
}
_TEXT: dict[str, Any] = {"response_class": PlainTextResponse, "responses": problems(404, 503)}


@routes.post(f"{_MODEL}/invocations", **_INVOCATION)
@_invocation
async def invoke(request: Request, model: ModelName) -> Response:
    """Predicts with the version that the alias `production` points at or, if there is none, the latest."""
    return await _invoke(request, (model, None))


@routes.post(f"{_VERSION}/invocations", **_INVOCATION)
@_invocation
async def invoke_version(request: Request, model: ModelName, version: Reference) -> Response:
    """Predicts with one version."""
    return await _invoke(request, (model, version))


@routes.get(f"{_VERSION}/health", name="check_version_health", dependencies=VERSIONED, **_TEXT)
@routes.get(f"{_VERSION}/ping", name="ping_version", dependencies=VERSIONED, **_TEXT)
@routes.get(f"{_MODEL}/health", name="check_model_health", **_TEXT)
@routes.get(f"{_MODEL}/ping", **_TEXT)
@needs("none")
def ping_model(request: Request, resources: ResourcesDep, address: AddressDep) -> str:
    """Answers with a newline if the version exists."""
    # Anyone may call this, so it loads nothing, and its error does not name the models that do exist.
    if serving(request).predictors.peek(address) is None:
        try:
            with resources.database.read() as session:
                registry.find_version(session, *address)
        except NotFound as error:
            raise NotFound(error.code, "There is no such model or version.") from None
    return "\n"


@routes.get(f"{_VERSION}/version", name="get_release_at_version", dependencies=VERSIONED, **_TEXT)
@routes.get(f"{_MODEL}/version", **_TEXT)
async def get_release(request: Request, address: AddressDep) -> str:
    """Gives the server's release, where MLflow gives its own."""
    await serving(request).find(address)
    return str(request.app.version)
