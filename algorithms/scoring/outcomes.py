"""Sets a pipeline's predictions beside the truth."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from algorithms.features.frame import MISSING, Frame
from algorithms.features.labels import LabelIndex
from algorithms.matrix import Matrix, Target
from algorithms.numerics.arrays import Array, Floats, Ints
from algorithms.numerics.threads import map_blocks
from algorithms.pipeline import Pipeline, Prediction
from algorithms.schema import Label, Task
from algorithms.scoring import metrics
from algorithms.scoring.metrics import Metrics, Values

_BLOCK_CELLS, _MIN_BLOCK_ROWS = 1 << 16, 64


@dataclass(frozen=True)
class Scores:
    """The metrics of one set of rows."""

    task: Task
    values: Values
    confusion: Ints | None = None
    classes: tuple[Label, ...] = ()

    def report(self) -> Metrics:
        """The metrics as the user sees them."""
        return metrics.report(self.task, self.values, self.confusion, self.classes)


@dataclass(frozen=True)
class Outcome:
    """Truth and prediction, row by row, with classes numbered as in `target`, which may know more than the model."""

    target: Target
    truth: Array
    predicted: Array
    scores: Floats | None = None
    probabilities: Floats | None = None
    nonconformity: Floats | None = None
    """What the pipeline's conformity score gives the truth. Only `outcome_of` fills it in."""

    def __getitem__(self, rows: slice | Ints) -> Self:
        optional = (
            None if part is None else part[rows] for part in (self.scores, self.probabilities, self.nonconformity)
        )
        return type(self)(self.target, self.truth[rows], self.predicted[rows], *optional)

    @property
    def losses(self) -> Floats:
        """Each row's 0-1 loss or squared error, whatever the target's costs."""
        wrong = self.truth != self.predicted if self.target.classes else (self.truth - self.predicted) ** 2
        return np.asarray(wrong, np.float64)

    def score(self, metric: metrics.Metric) -> float:
        """One metric, which spares the sorting that only some need."""
        needed = self if metric in metrics.NEED_SCORES else replace(self, scores=None, probabilities=None)
        return needed.measure().values[metric]

    def measure(self) -> Scores:
        """Every metric that applies."""
        classes = self.target.classes
        if not classes:
            return Scores("regression", metrics.from_residuals(self.truth, self.predicted))
        confusion = metrics.confusion_matrix(self.truth, self.predicted, len(classes))
        values = metrics.from_confusion(confusion)
        if self.target.costs:
            values["cost"] = float(np.vdot(confusion, self.target.cost_matrix) / len(self.truth))
        ranking = self.scores if self.probabilities is None else self.probabilities
        if ranking is not None:
            ranked = [self.target.positive] if len(classes) == 2 else range(len(classes))
            values |= metrics.from_ranking(self.truth, ranking, ranked)
        if self.probabilities is not None:
            values["log_loss"] = metrics.log_loss(self.truth, self.probabilities)
            values["brier_score"] = metrics.brier_score(self.truth, self.probabilities)
        return Scores("classification", values, confusion, classes)


def classes_in(frame: Frame, name: str) -> set[Label]:
    """The distinct values that these rows have in a column."""
    labels = frame.labels(name)
    counts = np.bincount(labels.codes + 1, minlength=1)[1:]
    return {labels.levels[code] for code in np.flatnonzero(counts).tolist()}


def _index_of(target: Target) -> LabelIndex:
    return LabelIndex({label: index for index, label in enumerate(target.classes)})


def widen(target: Target, frame: Frame) -> Target:
    """The target with any further classes that these rows hold."""
    if not target.classes:
        return target
    known = _index_of(target)
    further = [label for label in classes_in(frame, target.name) if known.find(label, MISSING) == MISSING]
    classes = tuple(sorted([*target.classes, *further]))
    return target if classes == target.classes else replace(target, classes=classes, positive=1)


def truth_of(frame: Frame, target: Target) -> Array:
    """Values, or indexes into the target's classes with -1 for another class. Every row must have one."""
    if not target.classes:
        return frame.numeric([target.name])[:, 0]
    labels = frame.labels(target.name)
    known = _index_of(target)
    return np.array([known.find(label, MISSING) for label in labels.levels], np.int64)[labels.codes]


def line_up(prediction: Prediction, known: Sequence[Label], target: Target, truth: Array) -> Outcome:
    """The outcome of a prediction by a model that knows only some of the target's classes."""
    if len(known) == len(target.classes):
        return Outcome(target, truth, prediction.values, prediction.scores, prediction.probabilities)
    places = np.array([target.classes.index(label) for label in known])

    def spread(columns: Floats | None, absent: float) -> Floats | None:
        if columns is None:
            return None
        wide = np.full((len(columns), len(target.classes)), absent)
        wide[:, places] = columns
        return wide

    scores, probabilities = spread(prediction.scores, -np.inf), spread(prediction.probabilities, 0.0)
    return Outcome(target, truth, places[prediction.values], scores, probabilities)


def outcome_of(pipeline: Pipeline, x: Matrix, frame: Frame, index: int = 0) -> Outcome:
    """How the pipeline does on one of its targets. `x` is `frame`, encoded."""
    known = pipeline.space.targets[index]
    target = widen(known, frame)
    prediction = pipeline.predict(x, pipeline.capabilities(index) - {"explain"}, index)
    truth = truth_of(frame, target)
    known_truth = truth if target is known else truth_of(frame, known)
    nonconformity = pipeline.conformity[index].score(x, prediction, known_truth)
    return replace(line_up(prediction, known.classes, target, truth), nonconformity=nonconformity)


def unsupervised_scores(pipeline: Pipeline, x: Matrix, output: Array) -> Scores:
    """The metrics of a model without a target, given its `output` for `x`."""
    task, model, values = pipeline.space.task, pipeline.model, Values()
    if task == "reduction":

        def squared_error(block: slice) -> float:
            residuals = x.dense[block] - model.reconstruct(output[block])
            return float(np.vdot(residuals, residuals))

        errors = map_blocks(squared_error, len(x), max(_MIN_BLOCK_ROWS, _BLOCK_CELLS // x.width))
        values["reconstruction_error"] = sum(errors) / len(x)
    if task == "clustering":
        values["silhouette"] = metrics.silhouette(x.dense, output, model.distance_measure())
    if "density" in pipeline.algorithm.tasks:
        densities = output if task == "density" else model.log_density(x)
        values["log_likelihood"] = float(densities.mean() - pipeline.space.log_volume)
    return Scores(task, values)
