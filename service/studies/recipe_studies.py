"""The studies that fit a recipe many times: cross-validation, learning curves, and bias and variance."""

import numpy as np
from sqlalchemy.orm import Session

from algorithms.errors import InputError
from algorithms.planning.plan import Plan
from algorithms.schema import Json
from algorithms.selection import out_of_fold
from algorithms.selection.out_of_fold import OutOfFold
from algorithms.selection.search import cross_validate
from algorithms.studies import bias_variance, curves
from algorithms.studies.bias_variance import BiasVariance
from algorithms.studies.curves import LearningCurve
from algorithms.units import Stage
from service.datasets.derived import Columns, DerivedDataset, by_class, check_room, derive, name_after
from service.datasets.operations import PendingDataset
from service.jobs.kinds import Commit, JobContext
from service.jobs.submission import JobSpec
from service.studies.schemas import (
    BiasVarianceRequest,
    CrossValidationRequest,
    CrossValidationStudy,
    LearningCurveRequest,
)
from service.training import planning
from service.training.ledger import Ledger
from service.training.planning import RecipePayload, Restored
from service.workspace import Workspace


class CrossValidationPayload(RecipePayload):
    """What a cross-validation is queued with."""

    kind = "cross_validation"

    out_of_fold: bool


class LearningCurvePayload(RecipePayload):
    """What a learning curve is queued with."""

    kind = "learning_curve"

    sizes: list[float] | None


class BiasVariancePayload(RecipePayload):
    """What a study of bias and variance is queued with."""

    kind = "bias_variance"

    resamples: int


def _commit(
    payload: RecipePayload,
    restored: Restored,
    result: CrossValidationStudy | LearningCurve | BiasVariance,
    derived: PendingDataset | None = None,
) -> Commit:
    """Enters the candidates in the ledger, since they were scored on rows that a later holdout may draw."""
    document = result.model_copy(update={"warnings": payload.warnings + result.warnings}).model_dump(mode="json")

    def commit(session: Session) -> Json:
        for target in restored.plan.targets:
            Ledger.of(session, restored.dataset, target.name).record_study(restored.fingerprints)
        if derived is not None:
            derived.publish(session)
        return document

    return commit


def _check_out_of_fold(workspace: Workspace, plan: Plan) -> None:
    if not plan.targets:
        message = "out_of_fold needs a target: clusters and components mean something else in each fold."
        raise InputError("no_target", message, ["out_of_fold"])
    columns, rows = len(["repeat", "fold", "prediction", *plan.targets[0].classes]), sum(plan.folds.test_sizes)
    check_room(workspace, columns, rows, "Use fewer repeats or rows, or leave out_of_fold out.", "out_of_fold")


def prepare_cross_validation(workspace: Workspace, request: CrossValidationRequest) -> JobSpec:
    """Checks the request, and gives the job to queue."""
    accepted = planning.accept(workspace, request, "cross_validation")
    if request.out_of_fold:
        _check_out_of_fold(workspace, accepted.plan)
    payload = CrossValidationPayload(
        recipe=accepted.recipe, warnings=accepted.warnings, out_of_fold=request.out_of_fold
    )
    return accepted.job(workspace, payload)


def _tabulate(found: OutOfFold) -> Columns:
    outcome, classes = found.outcome, found.outcome.target.classes
    columns: Columns = [("repeat", found.repeats + 1)] if found.repeats.any() else []
    columns.append(("fold", found.folds + 1))
    columns.append(("prediction", np.array(classes, object)[outcome.predicted] if classes else outcome.predicted))
    if outcome.probabilities is not None:
        columns += by_class("probability", classes, outcome.probabilities)
    return columns


def run_cross_validation(context: JobContext, payload: CrossValidationPayload) -> Commit:
    """Scores the candidates and, if asked, stores the best one's out-of-fold predictions as a dataset."""
    restored = planning.restore(context.workspace, payload.recipe, "cross_validation")
    if not payload.out_of_fold:
        result = cross_validate(restored.plan, context.run, Stage("cross-validating")).result
        return _commit(payload, restored, CrossValidationStudy(**dict(result), out_of_fold=None))
    search, found = out_of_fold.predict(restored.plan, context.run, Stage("cross-validating", 0, 0.9))
    name = name_after(restored.dataset.name, "out-of-fold")
    derived, names = derive(context, restored.dataset, name, _tabulate(found), found.rows)
    stored = DerivedDataset(dataset=derived.id, columns=names, rows=len(found.rows))
    return _commit(payload, restored, CrossValidationStudy(**dict(search.result), out_of_fold=stored), derived)


def prepare_learning_curve(workspace: Workspace, request: LearningCurveRequest) -> JobSpec:
    """Checks the request, and gives the job to queue."""
    accepted = planning.accept(workspace, request, "cross_validation")
    curves.resolve_sizes(accepted.plan, request.sizes)
    payload = LearningCurvePayload(recipe=accepted.recipe, warnings=accepted.warnings, sizes=request.sizes)
    return accepted.job(workspace, payload)


def run_learning_curve(context: JobContext, payload: LearningCurvePayload) -> Commit:
    """Cross-validates the recipe at each size."""
    restored = planning.restore(context.workspace, payload.recipe, "cross_validation")
    return _commit(payload, restored, curves.learning_curve(restored.plan, payload.sizes, context.run))


def prepare_bias_variance(workspace: Workspace, request: BiasVarianceRequest) -> JobSpec:
    """Checks the request, and gives the job to queue."""
    accepted = planning.accept(workspace, request, "resampling")
    workspace.call(bias_variance.Resamples.of, accepted.plan, request.resamples)
    payload = BiasVariancePayload(recipe=accepted.recipe, warnings=accepted.warnings, resamples=request.resamples)
    return accepted.job(workspace, payload)


def run_bias_variance(context: JobContext, payload: BiasVariancePayload) -> Commit:
    """Refits the candidates on resamples."""
    restored = planning.restore(context.workspace, payload.recipe, "resampling")
    return _commit(payload, restored, bias_variance.study(restored.plan, payload.resamples, context.run))
