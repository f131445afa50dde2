"""The routes that export and import a version."""

from importlib.util import find_spec
from typing import Annotated, Literal

from fastapi import Path, Query, Request, Response
from fastapi.responses import FileResponse

from algorithms.errors import InputError
from service.compute.pool import ChildDied
from service.datasets.receiving import receive_file
from service.models import export_file, onnx_file, refutations, registry
from service.models.routes import ModelName, Reference
from service.models.schemas import Version
from service.models.stored import StoredVersion
from service.names import check_name
from service.store import blobs
from service.web.answers import json_response
from service.web.routing import example, problems, router
from service.workspace import WorkspaceDep, run_heavy

routes = router("Models")

_MEDIA_TYPE = "application/octet-stream"
_FILE = {_MEDIA_TYPE: {"schema": {"type": "string", "format": "binary"}}}
_IMPORT = {
    "required": True,
    "description": "The file that `GET /v1/models/species/versions/1/export` gives, for example.",
    "content": _FILE,
}

_FORMAT = """`npz` is the whole version, which another server can import and `boundwise.load` can run.

`onnx` is its preprocessing and its model as one graph for ONNX Runtime, with the certificate as metadata. Each column \
is an input of shape [rows, 1]: strings for categories of words, with `""` for a gap, and otherwise doubles, with NaN \
for a gap, 1 and 0 for a boolean, and seconds since 1970 in UTC for a date. The outputs are `predictions` and, where \
the version gives them, `probabilities`. A model of text or images, or without a target, is a 422 that names the step.
"""


@routes.get(
    "/v1/models/{model}/versions/{version}/export",
    response_class=FileResponse,
    responses={200: {"content": _FILE}, **problems(404, 503)},
)
async def export_version(
    workspace: WorkspaceDep,
    model: ModelName,
    version: Reference,
    file_format: Annotated[Literal["npz", "onnx"], Query(alias="format", description=_FORMAT)] = "npz",
) -> Response:
    """Downloads a version as one file, to import or to run elsewhere. Nothing in it is pickled.

    Guard it like the data: some models, such as `knn`, consist of their training rows.
    """
    if file_format == "onnx" and find_spec("onnx") is None:
        message = "This server lacks the extra `onnx`. In its checkout, run: pip install '.[onnx]'"
        raise InputError("missing_extra", message, ["query", "format"])
    exported = workspace.folder / "exported"

    def export() -> int:
        stored = StoredVersion.fetch(workspace, model, version)
        workspace.call(onnx_file.write if file_format == "onnx" else export_file.write, stored, exported)
        return stored.number

    name = f"{model}-{await run_heavy(export)}.{file_format}"
    return FileResponse(exported, media_type=_MEDIA_TYPE, filename=name)


@routes.post(
    "/v1/models/{model}/imports",
    status_code=201,
    response_model=Version,
    responses=problems(413, 503),
    openapi_extra={"requestBody": _IMPORT},
)
async def import_version(
    request: Request,
    workspace: WorkspaceDep,
    model: Annotated[str, Path(description="The model's name here.", openapi_examples=example("species-copy"))],
) -> Response:
    """Stores an exported file as the model's next version. The model is created if it is new.

    A file that is damaged, whose parts disagree, or whose model fails a trial prediction is refused.
    The certificate comes along, with "as reported by the exporter" among its assumptions. So do its refutations.
    """
    check_name(model, "model")
    resources, upload, checked = workspace.resources, workspace.folder / "upload", workspace.folder / "checked"
    await receive_file(request, upload, resources.settings.max_upload_bytes)

    def store() -> Response:
        try:
            imported = workspace.call(export_file.check_import, upload, checked)
        except ChildDied as error:
            raise export_file.refusal(f"the process that tried it out crashed. {error}") from error
        with checked.open("rb") as file:
            blob_id = blobs.write(resources.database, file)
        with resources.database.write() as session:
            document = registry.add_version(session, model, blob_id, imported.fingerprint, imported.description)
            refutations.restore(
                session, registry.find_version(session, model, document["version"]).id, imported.refutations
            )
        location = f"{request.scope.get('root_path', '')}/v1/models/{model}/versions/{document['version']}"
        return json_response(document, 201, {"Location": location})

    return await run_heavy(store)
