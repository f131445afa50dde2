"""Scores a weighted average of candidates from their out-of-fold predictions, with no further fit."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from algorithms.ensembles.ensemble import Ensemble, Member
from algorithms.ensembles.stacking import Stack, fit_to_truth
from algorithms.features.grouping import group_numbers
from algorithms.features.weights import read_weights
from algorithms.numerics.arrays import Floats, Ints
from algorithms.pipeline import Prediction
from algorithms.pipeline.target_transform import InverseTransform, TargetTransform, transformed
from algorithms.planning.candidates import ResolvedCandidate
from algorithms.planning.plan import Plan
from algorithms.scoring.outcomes import Outcome
from algorithms.selection.tally import Tally, badness, mean_of
from algorithms.selection.trials import Trial

# Each member adds its time to every prediction.
_MAX_MEMBERS = 5
# Folds share their weights in this many runs, so that leaving one out does not choose them anew for every row.
_RUNS = 5
# An average must take this share off its best member's loss, and over a standard error. The test is stricter than it
# looks, since the member is picked on the rows that score it and the weights are not.
_LEAST_GAIN = 0.003


@dataclass(frozen=True)
class Average:
    """An ensemble of some of a search's candidates."""

    weights: dict[int, float]
    """By candidate, as all the folds choose them."""
    candidate: ResolvedCandidate
    tally: Tally
    """Of each fold under the weights that other folds chose."""
    is_better: bool
    """Whether it is clearly better than every one of the candidates."""


def averageable(plan: Plan) -> frozenset[int]:
    """The candidates that an ensemble could hold."""
    return frozenset(
        index
        for index, candidate in enumerate(plan.candidates)
        if not isinstance(candidate.algorithm, Ensemble)
        and (plan.task == "regression" or "probabilities" in candidate.algorithm.capabilities(plan.task))
    )


def _averaged_part(outcome: Outcome, transform: TargetTransform | None) -> Floats:
    """What an ensemble averages: probabilities, or values on the scale on which they were learned."""
    return transformed(outcome.predicted, transform) if outcome.probabilities is None else outcome.probabilities


def fits_of(outcome: Outcome, transform: TargetTransform | None) -> Floats:
    """`fit_to_truth` of an outcome's rows."""
    truth = outcome.truth if outcome.target.classes else transformed(outcome.truth, transform)
    return fit_to_truth(truth, _averaged_part(outcome, transform))


def _mix(plan: Plan, outcomes: Sequence[Outcome], weights: Floats) -> Outcome:
    """What an ensemble with these weights would predict, through the recipe's output steps."""
    target, transform = plan.targets[0], plan.recipe.target_transform
    parts = [_averaged_part(outcomes[place], transform) for place in np.flatnonzero(weights).tolist()]
    mean = np.average(parts, axis=0, weights=weights[weights > 0])
    prediction = Prediction(mean.argmax(axis=1), mean, mean) if target.classes else Prediction(mean)
    for step in (*([InverseTransform(transform)] if transform else ()), *plan.outputs):
        prediction = step.apply(prediction, target)
    return Outcome(target, outcomes[0].truth, prediction.values, probabilities=prediction.probabilities)


def _runs(plan: Plan) -> Iterator[tuple[Ints, Ints]]:
    """Runs of folds, each with the folds that choose its weights: others of its repeat, and in time only earlier."""
    for repeat in np.arange(len(plan.folds)).reshape(-1, plan.folds.per_repeat):
        for run in np.array_split(repeat, min(_RUNS, len(repeat))):
            yield run, np.setdiff1d(repeat, run) if plan.folds.train_on_rest else repeat[repeat < run[0]]


def _is_clearly_less(losses: Floats, rival: Floats, weights: Floats, units: Ints) -> bool:
    """Rows of one unit, which is a group or a row in several repeats, count as one piece of evidence."""
    gains = np.bincount(np.unique(units, return_inverse=True)[1], weights * (rival - losses))
    error = gains.std() * math.sqrt(len(gains))
    return bool(gains.sum() > max(_LEAST_GAIN * (weights @ rival), error))


def _ensemble_of(plan: Plan, weights: Mapping[int, float]) -> ResolvedCandidate:
    chosen = [plan.candidates[index] for index in weights]
    members = [
        Member(algorithm=each.algorithm, preprocessing=each.preprocessing or plan.recipe.preprocessing)
        for each in chosen
    ]
    ensemble = Ensemble(members=members, weights=list(weights.values()))
    return ResolvedCandidate(ensemble, memory=sum(each.memory for each in chosen))


@np.errstate(over="ignore", invalid="ignore")
def average(plan: Plan, tallies: Mapping[int, Tally], best: Tally) -> Average | None:
    """The best average of candidates that kept an outcome for each fold, if it has several members. Opens the table.

    `best` is the tally of the candidate that it has to beat.
    """
    recipe, indexes = plan.recipe, list(tallies)
    by_fold = list(zip(*(tally.outcomes for tally in tallies.values()), strict=True))
    rows = np.concatenate(best.rows)
    folds = np.repeat(np.arange(len(by_fold)), list(map(len, best.rows)))
    frame, places = plan.frame(), np.searchsorted(plan.train.numbers(), rows)
    row_weights = np.ones(len(rows)) if recipe.weight is None else read_weights(frame, recipe.weight)[places]
    fits = np.vstack([np.column_stack([fits_of(each, recipe.target_transform) for each in fold]) for fold in by_fold])
    stack = Stack(fits, row_weights, bool(plan.targets[0].classes))

    for most in range(_MAX_MEMBERS, 0, -1):
        chosen = sorted(zip(indexes, stack.best_weights(most).tolist(), strict=True), key=lambda pair: -pair[1])
        weights = {index: weight for index, weight in chosen if weight}
        if len(weights) < 2:
            return None
        if (candidate := _ensemble_of(plan, weights)).memory <= plan.limits.memory_bytes:
            break

    tally, losses = Tally.like(_mix(plan, by_fold[0], np.ones(len(indexes))).measure()), np.empty(len(rows))
    for run, others in _runs(plan):
        own, tested = stack[np.flatnonzero(np.isin(folds, others))].best_weights(most), np.isin(folds, run)
        losses[tested] = stack[np.flatnonzero(tested)].losses(own / own.sum())
        for fold in run.tolist():
            outcome = _mix(plan, by_fold[fold], own)
            tally.add(Trial(outcome.measure(), math.nan, outcome), "outcomes", best.rows[fold])

    # Where only a sample of the rows was kept, the best candidate is scored on that sample too.
    to_beat = mean_of(outcome.score(recipe.metric) for outcome in best.outcomes)
    bar = min(badness(score, recipe.metric) for score in (to_beat, mean_of(best.test[recipe.metric])))
    rival = min((stack.losses(alone) for alone in np.eye(len(indexes))), key=lambda own: float(row_weights @ own))
    units = rows if plan.grouping is None else group_numbers(frame, plan.grouping)[places]
    leads = badness(mean_of(tally.test[recipe.metric]), recipe.metric) < bar
    return Average(weights, candidate, tally, leads and _is_clearly_less(losses, rival, row_weights, units))
