"""The routes that start studies."""

from typing import Annotated

from fastapi import Body, Response

from service.jobs.submission import Submission, starts
from service.models.examples import SEARCH
from service.studies import comparison, evaluation, recipe_studies, schemas
from service.web.routing import examples, router
from service.workspace import WorkspaceDep, run_heavy

routes = router("Studies")

_SPECIES = {"dataset": "penguins", "target": "species"}
_MASS = {"dataset": "penguins", "target": "body_mass_g"}
_CROSS_VALIDATIONS = {
    "Choose k": SEARCH,
    "Score the search itself": {**SEARCH, "cv": {"folds": 5, "nested": True}},
    "Predict each island from the others": {**_MASS, "algorithm": "ridge", "group": "island", "cv": {"folds": "loo"}},
    "Keep each row's prediction": {**_SPECIES, "algorithm": "logistic_regression", "out_of_fold": True},
    "Choose a number of clusters": {
        "dataset": "penguins",
        "features": ["flipper_length_mm", "bill_length_mm"],
        "algorithm": "kmeans",
        "grid": {"n_clusters": [2, 3, 4]},
    },
}
_CURVES = {"Would more rows help?": {**_SPECIES, "algorithm": "logistic_regression", "sizes": [10, 30, 100, 250]}}
_DECOMPOSITIONS = {
    "From underfitting to overfitting": {**_MASS, "algorithm": "knn", "grid": {"n_neighbors": [100, 10, 1]}}
}
_EVALUATIONS = {"Which inputs matter?": {"model": "species", "version": 1, "dataset": "penguins", "importances": True}}
_COMPARISONS = {
    "On their holdout": {"models": [{"model": "species", "version": 1}, {"model": "species", "version": 2}]}
}


@routes.post("/v1/cross-validations", **starts(schemas.CrossValidationJob))
async def cross_validate(
    request: Annotated[schemas.CrossValidationRequest, Body(openapi_examples=examples(_CROSS_VALIDATIONS))],
    submission: Submission,
    workspace: WorkspaceDep,
) -> Response:
    """Starts a job that scores each candidate on the same folds. No model is stored."""
    if earlier := await submission.admit_or_replay(request):
        return earlier
    return await submission.enqueue(
        request, await run_heavy(recipe_studies.prepare_cross_validation, workspace, request)
    )


@routes.post("/v1/learning-curves", **starts(schemas.LearningCurveJob))
async def trace_learning_curve(
    request: Annotated[schemas.LearningCurveRequest, Body(openapi_examples=examples(_CURVES))],
    submission: Submission,
    workspace: WorkspaceDep,
) -> Response:
    """Starts a job that cross-validates a recipe on more and more of each fold's training rows."""
    if earlier := await submission.admit_or_replay(request):
        return earlier
    return await submission.enqueue(request, await run_heavy(recipe_studies.prepare_learning_curve, workspace, request))


@routes.post("/v1/bias-variance", **starts(schemas.BiasVarianceJob))
async def decompose_bias_variance(
    request: Annotated[schemas.BiasVarianceRequest, Body(openapi_examples=examples(_DECOMPOSITIONS))],
    submission: Submission,
    workspace: WorkspaceDep,
) -> Response:
    """Starts a job that refits each candidate on bootstrap samples, and splits its loss into bias and variance."""
    if earlier := await submission.admit_or_replay(request):
        return earlier
    return await submission.enqueue(request, await run_heavy(recipe_studies.prepare_bias_variance, workspace, request))


@routes.post("/v1/evaluations", **starts(schemas.EvaluationJob))
async def evaluate(
    request: Annotated[schemas.EvaluationRequest, Body(openapi_examples=examples(_EVALUATIONS))],
    submission: Submission,
    workspace: WorkspaceDep,
) -> Response:
    """Starts a job that scores and certifies a version on a dataset. The version itself does not change."""
    if earlier := await submission.admit_or_replay(request):
        return earlier
    return await submission.enqueue(request, await run_heavy(evaluation.prepare, workspace, request))


@routes.post("/v1/comparisons", **starts(schemas.ComparisonJob))
async def compare(
    request: Annotated[schemas.ComparisonRequest, Body(openapi_examples=examples(_COMPARISONS))],
    submission: Submission,
    workspace: WorkspaceDep,
) -> Response:
    """Starts a job that tests whether two versions differ, on rows that neither was trained on."""
    if earlier := await submission.admit_or_replay(request):
        return earlier
    return await submission.enqueue(request, await run_heavy(comparison.prepare, workspace, request))
