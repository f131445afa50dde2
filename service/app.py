"""The HTTP application, put together from each resource's routes."""

from functools import cache
from importlib.metadata import version
from typing import Annotated

from fastapi import FastAPI
from fastapi_offline import FastAPIOffline
from pydantic import Field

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
from service.web import access, failures, openapi
from service.web.routing import routes_of
from service.web.shortcut import Shortcut

AnyJob = Annotated[TrainingJob | StudyJob, Field(discriminator="kind")]

_DESCRIPTION = """
Classical machine learning over HTTP, in which every model says how wrong it can be.

1. **Upload** a table: `POST /v1/datasets`.
2. **Train** a version: `POST /v1/models/{model}/versions`. Set `wait` to get the result in the same call.
3. **Predict**: `POST /v1/models/{model}/predict`.

On a server started with `--demo`, every example on this page works as it stands.
"""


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
    routers = (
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
    )
    routes = routes_of(routers)
    for router in routers:
        app.include_router(router)
    for endpoint in (models.get_version_schema, *(route.endpoint for route in routes_of([bounds.routes]))):
        access.needs("predict")(endpoint)
    failures.install(app)
    app.add_middleware(Shortcut, routes=routes)
    describe = app.openapi
    app.openapi = cache(lambda: openapi.complete(describe(), routes))  # type: ignore[method-assign]
    return app
