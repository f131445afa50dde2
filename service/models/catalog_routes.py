"""The routes that describe the catalog of algorithms."""

from functools import cache
from typing import Annotated

from fastapi import Path

from algorithms.catalog import CATALOG
from algorithms.errors import quote, suggestion
from service.errors import NotFound
from service.models.schemas import AlgorithmDescription, AlgorithmPage
from service.web.routing import example, problems, router

routes = router("Algorithms")


@cache
def _describe(name: str) -> AlgorithmDescription:
    schema = CATALOG[name].model_json_schema()
    summary = schema["description"].splitlines()[0]
    return AlgorithmDescription(
        name=name,
        summary=summary,
        tasks=list(CATALOG[name].tasks),
        takes_weights=CATALOG[name].takes_weights,
        hyperparameters=schema,
    )


@routes.get("/v1/algorithms")
def list_algorithms() -> AlgorithmPage:
    """Lists every algorithm with its settings, on one page."""
    return AlgorithmPage(items=[_describe(name) for name in CATALOG], next_cursor=None)


@routes.get("/v1/algorithms/{name}", responses=problems(404))
def get_algorithm(
    name: Annotated[str, Path(description="The algorithm's name.", openapi_examples=example("knn"))],
) -> AlgorithmDescription:
    """Shows one algorithm's tasks and settings."""
    if name not in CATALOG:
        raise NotFound("unknown_algorithm", f"There is no algorithm {quote(name)}. {suggestion(name, CATALOG)}")
    return _describe(name)
