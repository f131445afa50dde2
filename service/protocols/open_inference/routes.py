"""The routes under /v2."""

from functools import lru_cache
from typing import Annotated, Any

from fastapi import Body, Depends, Header, Request, Response
from sqlalchemy import select
from starlette.concurrency import run_in_threadpool

from algorithms.errors import quote
from service.errors import NotFound
from service.models import registry
from service.models.examples import PENGUIN
from service.models.routes import ModelName, Reference
from service.predictions.serving import serving
from service.protocols.common import VERSIONED, AddressDep
from service.protocols.open_inference import schemas
from service.protocols.open_inference.codec import InferenceCodec
from service.protocols.open_inference.inputs import HEADER
from service.protocols.open_inference.outputs import Tensor, describe_ids, offered
from service.resources import ResourcesDep
from service.store.records import VersionRecord
from service.tables.schemas import ColumnRule
from service.web.access import needs
from service.web.answers import json_response
from service.web.failures import ErrorShape
from service.web.fast_path import fast_path
from service.web.routing import examples, parse_query, problems, router

_ERRORS = ErrorShape(schemas.InferenceError, lambda problem: schemas.InferenceError(error=problem.detail), {422: 400})
routes = router("Open Inference Protocol", key="predict", errors=_ERRORS)

_NAME = "boundwise"
_MODEL = "/v2/models/{model}"
_VERSION = "/v2/models/{model}/versions/{version}"
_LOOKUP = problems(404, 503)

_EXAMPLES = {
    "One tensor a column": {
        "inputs": [
            {"name": name, "shape": [1, 1], "datatype": "BYTES" if isinstance(value, str) else "FP64", "data": [value]}
            for name, value in PENGUIN.items()
        ],
    },
    "One tensor, with probabilities": {
        "inputs": [
            {"name": "x", "shape": [1, len(PENGUIN)], "datatype": "BYTES", "data": list(map(str, PENGUIN.values()))}
        ],
        "outputs": [{"name": "predict"}, {"name": "predict_proba"}],
    },
}


@lru_cache(256)
def _options(query: bytes) -> schemas.InferOptions:
    return parse_query(query, schemas.InferOptions)


def _codec(request: Request) -> InferenceCodec:
    return InferenceCodec(_options(request.scope["query_string"]), request.headers.get(HEADER))


_inference = fast_path(
    lambda request: serving(request).direct(request, _codec(request)),
    query=schemas.InferOptions,
    body=Annotated[schemas.InferRequest, Body(openapi_examples=examples(_EXAMPLES))],
    header=Annotated[int | None, Header(alias=HEADER, description="With binary tensors, the JSON's length.")],
)
_FRAMED = {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}
_INFERENCE: dict[str, Any] = {
    "response_model": schemas.InferReply,
    "responses": {
        200: {"description": "JSON, which the bytes of any binary outputs follow.", "content": _FRAMED},
        **problems(400, 404, 413, 503),
    },
    "openapi_extra": {"requestBody": {"content": _FRAMED}},
}


@routes.post(f"{_MODEL}/infer", **_INFERENCE)
@_inference
async def infer(request: Request, model: ModelName) -> Response:
    """Predicts with the version that the alias `production` points at or, if there is none, the latest.

    One tensor for all the columns is `[rows, columns]`, or `[columns]` for one row; `[rows, height, width]` is
    flattened. A request may mix datatypes, JSON and binary tensors. A value is read by its column's rule, whatever its
    datatype: an empty string is missing, 0 and 1 fit a boolean column, and an image is base64 or, in a binary tensor,
    the file's own bytes. Unknown parameters are ignored, and a request without any JSON is refused.

    | Output | Shape | Holds |
    |---|---|---|
    | `predict` | `[rows, 1]` | A class, in the type that it was uploaded in; a number, a cluster or a log density |
    | `predict`, of a projection | `[rows, components]` | Coordinates |
    | `predict_proba` | `[rows, classes]` | Probabilities of classes or clusters |
    | `decision_function` | `[rows, classes]` | Scores; larger is likelier |
    | `predict_interval` | `[rows, 2]` | Low and high, at `coverage` |
    | `predict_set` | `[rows, classes]`, `BOOL` | The plausible classes, at `coverage` |
    | `predict_confident` | `[rows, 1]`, `BOOL` | The flags of `max_error`. The metadata does not list it |
    | `ids` | `[rows, 1]`, `BYTES` | Each row's id, while the model has a monitor. It is then a default output too |

    A class is `BYTES`, `INT64`, `FP64` or `BOOL`. With several targets, each name ends in its target's, as in
    `predict_proba:species`.
    """
    return await serving(request).serve(request, (model, None), _codec(request))


@routes.post(f"{_VERSION}/infer", **_INFERENCE)
@_inference
async def infer_with_version(request: Request, model: ModelName, version: Reference) -> Response:
    """Predicts with one version."""
    return await serving(request).serve(request, (model, version), _codec(request))


@routes.get("/v2")
async def get_server_metadata(request: Request) -> schemas.ServerMetadata:
    """Names the server and the extensions that it supports."""
    extensions = ["binary_tensor_data", "model_configuration", "model_repository"]
    return schemas.ServerMetadata(name=_NAME, version=request.app.version, extensions=extensions)


@routes.get("/v2/health/live")
@needs("none")
async def check_server_live() -> schemas.ServerLive:
    """Answers as long as the process does."""
    return schemas.ServerLive()


@routes.get("/v2/health/ready", responses=problems(503))
@needs("none")
def check_server_ready(resources: ResourcesDep) -> schemas.ServerReady:
    """Answers 200 when the server can take requests."""
    resources.check_ready()
    return schemas.ServerReady()


@routes.get(f"{_VERSION}/ready", name="check_version_ready", dependencies=VERSIONED, responses=_LOOKUP)
@routes.get(f"{_MODEL}/ready", responses=_LOOKUP)
async def check_model_ready(request: Request, address: AddressDep) -> schemas.ModelReady:
    """Loads the version if need be, and answers 200 once it can predict."""
    await serving(request).find(address)
    return schemas.ModelReady(name=address[0])


def _datatype(rule: ColumnRule) -> schemas.Datatype:
    if rule.type == "numeric" or (rule.type == "categorical" and rule.labels == "number"):
        return "FP64"
    return "BOOL" if rule.type == "boolean" else "BYTES"


async def _tensors(request: Request, address: AddressDep) -> tuple[list[Tensor], list[Tensor]]:
    """The version's inputs and outputs."""
    resolved, predictor = await serving(request).find(address)
    rules, outputs = predictor.bundle.reading.inputs, offered(predictor.bundle).values()
    inputs = [Tensor(name=rule.name, datatype=_datatype(rule), shape=[-1, 1]) for rule in rules]
    # `predict_confident` is left out: some clients ask for every listed output, and it needs a `max_error`.
    listed = [output.describe(predictor.example, -1) for output in outputs if output.needs != "max_error"]
    return inputs, [*listed, describe_ids(-1)] if resolved.recorder else listed


_Tensors = Annotated[tuple[list[Tensor], list[Tensor]], Depends(_tensors)]
_METADATA: dict[str, Any] = {"response_model": schemas.ModelMetadata, "responses": _LOOKUP}


@routes.get(_VERSION, name="get_version_metadata", dependencies=VERSIONED, **_METADATA)
@routes.get(_MODEL, **_METADATA)
def get_model_metadata(resources: ResourcesDep, address: AddressDep, tensors: _Tensors) -> Response:
    """Shows the tensors that the version takes and gives."""
    name, (inputs, outputs) = address[0], tensors
    with resources.database.read() as session:
        numbers = session.scalars(select(VersionRecord.number).filter_by(model=name).order_by(VersionRecord.number))
        versions = list(map(str, numbers))
    return json_response({"name": name, "versions": versions, "platform": _NAME, "inputs": inputs, "outputs": outputs})


def _for_triton(tensor: Tensor) -> schemas.TensorConfig:
    kind = "STRING" if tensor["datatype"] == "BYTES" else tensor["datatype"]
    return schemas.TensorConfig(name=tensor["name"], data_type=f"TYPE_{kind}", dims=tensor["shape"])


@routes.get(f"{_VERSION}/config", name="get_version_configuration", dependencies=VERSIONED, responses=_LOOKUP)
@routes.get(f"{_MODEL}/config", responses=_LOOKUP)
def get_model_configuration(address: AddressDep, tensors: _Tensors) -> schemas.ModelConfiguration:
    """Shows the version's tensors in Triton's terms."""
    inputs, outputs = (list(map(_for_triton, side)) for side in tensors)
    return schemas.ModelConfiguration(name=address[0], platform=_NAME, input=inputs, output=outputs)


@routes.get("/v2/models", responses=problems(503))
@needs("admin")
def list_model_names(resources: ResourcesDep) -> schemas.ModelNames:
    """Names all the models."""
    with resources.database.read() as session:
        models = session.scalars(registry.models_with_versions())
        return schemas.ModelNames(models=sorted(model.name for model in models))


@routes.post("/v2/repository/index", responses=problems(503))
@needs("admin")
def index_repository(resources: ResourcesDep) -> list[schemas.IndexEntry]:
    """Lists every version of every model."""
    columns = VersionRecord.model, VersionRecord.number
    with resources.database.read() as session:
        versions = session.execute(select(*columns).order_by(*columns))
        return [schemas.IndexEntry(name=name, version=str(number)) for name, number in versions]


@routes.post("/v2/repository/models/{model}/load", response_class=Response, responses=_LOOKUP)
@needs("admin")
async def load_model(request: Request, resources: ResourcesDep, model: ModelName) -> None:
    """Brings the version that the model's name means into this server's memory, ahead of its first request.

    A body is ignored, here and by `/unload`.
    """
    await serving(request).find((model, None))
    await run_in_threadpool(resources.call_peers, "load_model", model)


@routes.post("/v2/repository/models/{model}/unload", response_class=Response, responses=_LOOKUP)
@needs("admin")
def unload_model(request: Request, resources: ResourcesDep, model: ModelName) -> None:
    """Frees the model's memory in this server. It stays available, and the next request loads it again."""
    with resources.database.read() as session:
        registry.find_model(session, model)
    serving(request).predictors.unload(model)
    resources.call_peers("unload_model", model)


@routes.api_route("/v2/{path:path}", methods=["GET", "POST"], include_in_schema=False)
async def refuse_unknown_route(request: Request) -> None:
    """The protocol's clients can show only an error of its own shape."""
    route = f"{request.method} {quote(request.url.path)}"
    raise NotFound("not_found", f"There is no route {route}. /docs lists the routes.")
