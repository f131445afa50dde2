"""Starting studies."""

from typing import Annotated

from fastapi import Body, Response

from service.datasets import recipes
from service.datasets.recipes import RecipeRequest
from service.jobs.submission import Submission, starts
from service.models.examples import SEARCH
from service.studies.schemas import CrossValidationJob
from service.web.routing import examples, router

routes = router("Studies")


@routes.post("/v1/cross-validations", **starts(CrossValidationJob))
async def cross_validate(
    recipe: Annotated[RecipeRequest, Body(openapi_examples=examples({"Choose k": SEARCH}))],
    submission: Submission,
) -> Response:
    """Starts a job that scores each candidate on the same folds. No model is stored."""
    return await submission.start(
        "cross_validation",
        recipe,
        lambda workspace: recipes.prepare(workspace, recipe, "cross_validation")[1],
    )
