"""The HTTP application, put together from each resource's routes."""

from collections.abc import Iterator
from functools import cache
from importlib.metadata import version
from typing import Annotated

from fastapi import FastAPI
from fastapi_offline import FastAPIOffline
from pydantic import Field
from starlette.middleware import Middleware
from starlette.middleware.cors import CORSMiddleware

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
from service.settings import Settings
from service.studies import routes as studies
from service.studies.kinds import StudyJob
from service.web import failures, openapi
from service.web.proxies import Lingering, Rooted
from service.web.routing import Route, routes_of
from service.web.shortcut import Shortcut
from service.web.traffic import Meter, Traffic

AnyJob = Annotated[TrainingJob | StudyJob, Field(discriminator="kind")]

_EXPOSED_HEADERS = ["Content-Disposition", "Inference-Header-Content-Length", "Location", "Retry-After", "X-Request-Id"]
_DESCRIPTION = """
Classical machine learning over HTTP, in which every model says how wrong it can be.

1. **Upload** a table: `POST /v1/datasets`.
2. **Train** a version: `POST /v1/models/{model}/versions`. Set `wait` to get the result in the same call.
3. **Predict**: `POST /v1/models/{model}/predict`.

On a server started with `--demo`, every example on this page works as it stands.
"""


def _middleware(settings: Settings, meter: Meter, routes: list[Route]) -> Iterator[Middleware]:
    """Outermost first. Each is plain ASGI, for HTTP alone, and costs a prediction microseconds."""
    yield Middleware(Lingering)
    if settings.root_path:
        yield Middleware(Rooted, settings.root_path)
    if settings.cors_origins:
        yield Middleware(
            CORSMiddleware,
            allow_origins=settings.cors_origins,
            allow_methods=["*"],
            allow_headers=["*"],
            expose_headers=_EXPOSED_HEADERS,
        )
    yield Middleware(Traffic, meter)
    yield Middleware(Shortcut, routes)


def create_app(resources: Resources) -> FastAPI:
    app = FastAPIOffline(
        title="Boundwise",
        version=version("boundwise"),
        description=_DESCRIPTION,
        redoc_url=None,
        root_path=resources.settings.root_path,
        separate_input_output_schemas=False,
        swagger_ui_parameters={"tryItOutEnabled": True, "defaultModelsExpandDepth": 0, "validatorUrl": None},
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    app.state.settings = resources.settings
    app.state.resources = resources
    app.state.serving = Serving(resources)
    app.state.metrics = health.collect_metrics(resources, app.state.serving.predictors)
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
    failures.install(app)
    app.user_middleware = list(_middleware(resources.settings, Meter(app.state.metrics), routes))
    describe = app.openapi
    app.openapi = cache(lambda: openapi.complete(describe(), routes))  # type: ignore[method-assign]
    openapi.build_off_the_loop(app)
    return app
