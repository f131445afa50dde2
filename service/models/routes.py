"""The routes of models, versions and aliases."""

from typing import Annotated

from fastapi import Body, Path, Query, Request, Response
from fastapi.responses import FileResponse
from sqlalchemy import select
from starlette.concurrency import run_in_threadpool

from algorithms.errors import InputError
from algorithms.schema import Json
from algorithms.theory.shares import Delta
from service.listing import as_stored, page_of_documents
from service.models import aliases, notes, refutations, registry, schemas
from service.models.certificates import certificates_at, combine
from service.models.examples import NOTES
from service.models.listing import page_of_models
from service.models.parameters import write_parameters
from service.models.stored import document_of, schema_of
from service.names import check_name, is_name
from service.resources import ResourcesDep
from service.store.records import AliasMoveRecord, RefutationRecord, VersionRecord
from service.web.access import key_id, needs
from service.web.answers import Paging, json_response, page_of
from service.web.routing import example, examples, problems, router
from service.workspace import WorkspaceDep, open_workspace, run_heavy

routes = router("Models")

_MODEL_HELP = "The model's name."
_VERSION = "/v1/models/{model}/versions/{version}"
_ALIAS = "/v1/models/{model}/aliases/{alias}"

ModelName = Annotated[str, Path(description=_MODEL_HELP, openapi_examples=example("species"))]
Reference = Annotated[str, Path(description="A number, `latest` or an alias.", openapi_examples=example("1"))]
AliasName = Annotated[str, Path(description="The alias.", openapi_examples=example("production"))]


@routes.get("/v1/models", responses=problems(503))
def list_models(resources: ResourcesDep, options: Annotated[schemas.ModelOptions, Query()]) -> schemas.ModelPage:
    """Lists models, newest first."""
    with resources.database.read() as session:
        return page_of_models(session, options)


@routes.get("/v1/models/{model}", responses=problems(404, 503))
def get_model(resources: ResourcesDep, model: ModelName) -> schemas.Model:
    """Shows a model's latest version and its aliases."""
    with resources.database.read() as session:
        return registry.describe_model(session, model)


@routes.delete("/v1/models/{model}", status_code=204, responses=problems(404, 409, 503))
def delete_model(
    resources: ResourcesDep, model: Annotated[str, Path(description=_MODEL_HELP, openapi_examples=example("mass"))]
) -> None:
    """Deletes a model and all its versions, unless it has aliases."""
    with resources.database.write() as session:
        registry.delete_model(session, model)


@routes.get("/v1/models/{model}/versions", response_model=schemas.VersionPage, responses=problems(404, 503))
def list_versions(resources: ResourcesDep, model: ModelName, options: Paging) -> Response:
    """Lists a model's versions, newest first."""
    with resources.database.read() as session:
        is_its_own = VersionRecord.model == registry.find_model(session, model).name
        return json_response(
            page_of_documents(session, VersionRecord.number, VersionRecord.document, options, is_its_own)
        )


@routes.get(_VERSION, response_model=schemas.Version, responses=problems(404, 503))
def get_version(resources: ResourcesDep, model: ModelName, version: Reference) -> Response:
    """Shows how a version was trained, how well it does and how wrong it can be."""
    with resources.database.read() as session:
        return json_response(as_stored(document_of(session, registry.find_version(session, model, version).id)))


@routes.patch(_VERSION, response_model=schemas.Version, responses=problems(400, 404, 413, 503))
def describe_version(
    resources: ResourcesDep,
    model: ModelName,
    version: Reference,
    change: Annotated[schemas.NotesChange, Body(openapi_examples=examples(NOTES))],
) -> Response:
    """Changes a version's description and tags."""
    with resources.database.write() as session:
        document = notes.change(session, model, version, change)
    return json_response(document)


@routes.delete(_VERSION, status_code=204, responses=problems(404, 409, 503))
def delete_version(
    resources: ResourcesDep,
    model: ModelName,
    version: Annotated[str, Path(description="The version's number.", openapi_examples=example("3"))],
) -> None:
    """Deletes a version, unless an alias points at it. Its number is never given again."""
    with resources.database.write() as session:
        record = registry.find_version(session, model, version)
        if not version.isdecimal():
            message = f"Delete by number, so that a retry cannot remove another version. This one is {record.number}."
            raise InputError("number_required", message, ["path", "version"])
        registry.delete_version(session, record)


@routes.get(f"{_VERSION}/parameters", response_model=Json, responses=problems(404, 413, 503))
async def get_parameters(workspace: WorkspaceDep, model: ModelName, version: Reference) -> Response:
    """Shows what was learned, in the table's own names and units. The keys depend on the algorithm."""
    return FileResponse(await run_heavy(write_parameters, workspace, model, version), media_type="application/json")


@routes.get(f"{_VERSION}/schema", responses=problems(404, 503))
@needs("predict")
def get_version_schema(resources: ResourcesDep, model: ModelName, version: Reference) -> schemas.VersionSchema:
    """Shows what a caller needs in order to predict."""
    with resources.database.read() as session:
        version_id = registry.find_version(session, model, version).id
    return schema_of(resources.database, version_id)


@routes.get(f"{_VERSION}/certificate", response_model=schemas.AnyCertificate, responses=problems(404, 409, 503))
async def get_certificate(
    workspace: WorkspaceDep,
    model: ModelName,
    version: Reference,
    delta: Annotated[Delta | None, Query(description="By default, the recipe's.")] = None,
) -> schemas.AnyCertificate | None:
    """Shows how wrong a version can be, at any confidence."""
    return combine(await run_heavy(certificates_at, workspace, model, version, delta))


@routes.get(f"{_VERSION}/refutations", responses=problems(404, 503))
def list_refutations(
    resources: ResourcesDep, model: ModelName, version: Reference, options: Paging
) -> schemas.RefutationPage:
    """Lists what has contradicted a version's certificate, newest first. While there is any, the gate refuses it."""
    with resources.database.read() as session:
        found = refutations.applying_to(session, registry.find_version(session, model, version).id)
        return schemas.RefutationPage(**page_of(session, found, RefutationRecord.seq, options, refutations.describe))


@routes.put(_ALIAS, responses=problems(400, 404, 409, 413, 503))
async def set_alias(
    call: Request,
    resources: ResourcesDep,
    model: ModelName,
    alias: AliasName,
    request: Annotated[
        schemas.AliasRequest,
        Body(openapi_examples=examples({"Promote if the bound is low enough": {"version": 1, "max_error": 0.2}})),
    ],
) -> schemas.Alias:
    """Points an alias at a version, if that version's guarantee is strong enough and would break no caller.

    Predictions that name no version are served by the alias `production`.
    """

    def check_gate() -> list[schemas.CertifiedFigure]:
        with open_workspace(resources) as workspace:
            return aliases.check_gate(workspace, model, request)

    check_name(alias, "alias")
    # A plain move, such as a rollback, waits for no heavy request.
    certified = await run_heavy(check_gate) if request.has_gate else []
    return await run_in_threadpool(aliases.point, resources.database, model, alias, request, certified, key_id(call))


@routes.delete(_ALIAS, status_code=204, responses=problems(404, 503))
def delete_alias(
    call: Request,
    resources: ResourcesDep,
    model: ModelName,
    alias: Annotated[str, Path(description="The alias.", openapi_examples=example("staging"))],
) -> None:
    """Removes an alias. The version that it pointed at stays."""
    with resources.database.write() as session:
        aliases.remove(session, model, alias, key_id(call))


@routes.get(f"{_ALIAS}/history", response_model=schemas.AliasHistory, responses=problems(404, 503))
def get_alias_history(resources: ResourcesDep, model: ModelName, alias: AliasName, options: Paging) -> Response:
    """Shows where an alias has pointed, when and why, for rolling back."""
    with resources.database.read() as session:
        moves = select(AliasMoveRecord).filter_by(model=registry.find_model(session, model).name, alias=alias)
        if not is_name(alias) or session.scalar(moves.limit(1)) is None:
            raise aliases.unknown_alias(session, model, alias)
        return json_response(page_of(session, moves, AliasMoveRecord.seq, options, aliases.describe_move))
