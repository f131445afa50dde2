"""The HTTP application, put together from each resource's routes."""

from importlib.metadata import version
from typing import Annotated

from fastapi import FastAPI
from fastapi_offline import FastAPIOffline
from pydantic import Field

from algorithms.schema import Json
from service import health
from service.bounds import routes as bounds
from service.datasets import routes as datasets
from service.jobs.routes import job_routes
from service.models import catalog_routes as algorithms
from service.models import routes as models
from service.models import transfer
from service.models.schemas import TrainingJob
from service.pages import routes as pages
from service.predictions import routes as predictions
from service.predictions.serving import Serving
from service.protocols import routes as protocols
from service.resources import Resources
from service.studies import routes as studies
from service.studies.kinds import StudyJob
from service.web import failures

AnyJob = Annotated[TrainingJob | StudyJob, Field(discriminator="kind")]

_DESCRIPTION = """
Classical machine learning over HTTP, in which every model says how wrong it can be.

1. **Upload** a table: `POST /v1/datasets`.
2. **Train** a version: `POST /v1/models/{model}/versions`. Set `wait` to get the result in the same call.
3. **Predict**: `POST /v1/models/{model}/predict`.

On a server started with `--demo`, every example on this page works as it stands.
"""


def _with_problem_media_type(document: Json) -> Json:
    """FastAPI files every response under the route's own media type."""
    for operations in document["paths"].values():
        for operation in operations.values():
            for status, response in operation["responses"].items():
                if int(status) >= 400:
                    response["content"] = {failures.MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}}
    return document


def create_app(resources: Resources) -> FastAPI:
    app = FastAPIOffline(
        title="Boundwise",
        version=version("boundwise"),
        description=_DESCRIPTION,
        redoc_url=None,
        separate_input_output_schemas=False,
        swagger_ui_parameters={"tryItOutEnabled": True, "defaultModelsExpandDepth": 0, "validatorUrl": None},
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    app.state.settings = resources.settings
    app.state.resources = resources
    app.state.serving = Serving(resources)
    for routes in (
        datasets.routes,
        models.routes,
        predictions.routes,
        job_routes(AnyJob),
        studies.routes,
        bounds.routes,
        algorithms.routes,
        transfer.routes,
        protocols.routes,
        pages.routes,
        health.routes,
    ):
        app.include_router(routes)
    failures.install(app)
    app.add_middleware(predictions.Shortcut, serving=app.state.serving)
    describe = app.openapi
    app.openapi = lambda: _with_problem_media_type(describe())  # type: ignore[method-assign]
    return app
