"""The metrics, from arrays of truth and prediction. An undefined one is NaN here and `null` in JSON."""

import math
from collections.abc import Callable, Sequence
from typing import Annotated, Literal

import numpy as np
from pydantic import BeforeValidator

from algorithms.numerics.arrays import Bools, Floats, Ints
from algorithms.numerics.distances import squared_distances
from algorithms.numerics.draws import draw
from algorithms.numerics.threads import each
from algorithms.schema import Label, Schema, Task

Metric = Literal[
    "accuracy", "error", "balanced_accuracy", "f1_macro", "log_loss", "roc_auc", "average_precision", "brier_score",
    "cost", "mse", "rmse", "mae", "r2", "log_likelihood", "silhouette", "reconstruction_error",
]  # fmt: skip

METRICS: dict[Task, tuple[Metric, ...]] = {
    "classification": (
        "accuracy", "error", "balanced_accuracy", "f1_macro", "log_loss", "roc_auc", "average_precision", "brier_score",
        "cost",
    ),
    "regression": ("rmse", "mse", "mae", "r2"),
    "clustering": ("silhouette", "log_likelihood"),
    "density": ("log_likelihood",),
    "reduction": ("reconstruction_error",),
}  # fmt: skip
"""Each task's metrics, its default first."""

LOSSES: frozenset[Metric] = frozenset(
    {"error", "cost", "log_loss", "brier_score", "mse", "rmse", "mae", "reconstruction_error"}
)
"""The metrics for which lower is better."""

NEED_SCORES: frozenset[Metric] = frozenset({"log_loss", "roc_auc", "average_precision", "brier_score"})
"""The metrics that need a classifier's scores or probabilities, besides the classes that it predicts."""

_RANGES: dict[Metric, tuple[float, float]] = {
    "brier_score": (0.0, 2.0),
    "r2": (-math.inf, 1.0),
    "silhouette": (-1.0, 1.0),
    "log_likelihood": (-math.inf, math.inf),
}

Values = dict[Metric, float]

# A class given no chance at all costs this much in log loss, rather than infinity.
_SMALLEST_PROBABILITY = 1e-15
_SILHOUETTE_ROWS = 2000


def _finite_or_none(value: object) -> object:
    return None if isinstance(value, float) and not math.isfinite(value) else value


Finite = Annotated[float | None, BeforeValidator(_finite_or_none)]


class ClassMetrics(Schema):
    """How one class fares."""

    label: Label
    """The class."""
    precision: Finite
    """Of the rows predicted to be this class, the share that are."""
    recall: Finite
    """Of the rows of this class, the share predicted to be."""
    support: int
    """The rows of this class."""


class ClassificationMetrics(Schema):
    """Averages over classes are plain means over those that occur."""

    accuracy: Finite
    """The share of rows predicted correctly."""
    error: Finite
    """The share of rows predicted wrongly."""
    balanced_accuracy: Finite
    """The mean recall."""
    f1_macro: Finite
    """The mean F1 score."""
    log_loss: Finite = None
    """The mean of -ln p(true class), for a model that has probabilities."""
    brier_score: Finite = None
    """The mean squared error of the probabilities: of either of two classes, or else summed over the classes."""
    cost: Finite = None
    """The mean cost of a row, for a recipe with `costs`."""
    roc_auc: Finite
    """The area under the ROC curve: of the positive class, or the mean of each class against the rest."""
    average_precision: Finite
    """The area under the precision-recall steps, averaged like `roc_auc`."""
    confusion: list[list[int]]
    """Counts of true class (row) by predicted class (column), in the order of `per_class`."""
    per_class: list[ClassMetrics]
    """Each class, in sorted order."""


class RegressionMetrics(Schema):
    """In the target's units."""

    mse: Finite
    """The mean squared error."""
    rmse: Finite
    """The root of the mean squared error."""
    mae: Finite
    """The mean absolute error."""
    r2: Finite
    """The share of variance explained; `null` where the target does not vary."""


class UnsupervisedMetrics(Schema):
    """Those that do not apply to the model are `null`."""

    log_likelihood: Finite = None
    """The mean log density of a row, in the table's units; `null` if a row has density zero."""
    silhouette: Finite = None
    """The mean silhouette of up to 2,000 rows, in the scaled space."""
    reconstruction_error: Finite = None
    """The mean squared distance from a row to its reconstruction, in the scaled space."""


Metrics = ClassificationMetrics | RegressionMetrics | UnsupervisedMetrics


class SplitMetrics(Schema):
    """A model's metrics on either side of its split."""

    train: Metrics
    """On the rows that it was fitted on; up to 10,000 of them for a model that predicts by searching them all."""
    holdout: Metrics | None
    """On the rows that it never saw."""


def report(task: Task, values: Values, confusion: Ints | None, classes: Sequence[Label]) -> Metrics:
    """The metrics as the user sees them."""
    if confusion is None:
        return (RegressionMetrics if task == "regression" else UnsupervisedMetrics).model_validate(values)
    hits, support, predicted = confusion.diagonal(), confusion.sum(axis=1), confusion.sum(axis=0)
    per_class = [
        ClassMetrics(label=label, precision=_ratio(hit, called), recall=_ratio(hit, rows), support=rows)
        for label, hit, rows, called in zip(classes, hits, support.tolist(), predicted, strict=True)
    ]
    return ClassificationMetrics.model_validate({**values, "confusion": confusion.tolist(), "per_class": per_class})


def range_of(metric: Metric) -> tuple[float, float]:
    """The least and the most that a metric can be."""
    return _RANGES.get(metric, (0.0, math.inf if metric in LOSSES - {"error"} else 1.0))


def _ratio(part: float, whole: float) -> float:
    return float(part / whole) if whole else math.nan


def confusion_matrix(truth: Ints, predicted: Ints, classes: int) -> Ints:
    """Counts of true class (row) by predicted class (column)."""
    return np.bincount(truth * classes + predicted, minlength=classes**2).reshape(classes, classes)


def from_confusion(confusion: Ints) -> Values:
    """The metrics that follow from a confusion matrix."""
    hits, support, predicted = confusion.diagonal(), confusion.sum(axis=1), confusion.sum(axis=0)
    occurs, involved = support > 0, support + predicted > 0
    return {
        "accuracy": float(hits.sum() / support.sum()),
        "error": float((support - hits).sum() / support.sum()),
        "balanced_accuracy": float(np.mean(hits[occurs] / support[occurs])),
        "f1_macro": float(np.mean(2 * hits[involved] / (support + predicted)[involved])),
    }


def log_loss(truth: Ints, probabilities: Floats) -> float:
    """The mean of -ln p(true class)."""
    return float(-np.log(np.maximum(probabilities[np.arange(len(truth)), truth], _SMALLEST_PROBABILITY)).mean())


def brier_score(truth: Ints, probabilities: Floats) -> float:
    """The mean squared distance from the probabilities to the truth, halved for two classes as is usual."""
    own = probabilities[np.arange(len(truth)), truth]
    if probabilities.shape[1] == 2:
        return float(np.mean((1 - own) ** 2))
    return float(np.mean(np.einsum("ij,ij->i", probabilities, probabilities) - own**2 + (1 - own) ** 2))


def operating_points(is_positive: Bools, scores: Floats) -> tuple[Floats, Ints, Ints]:
    """Each distinct score, falling, with the true and the false positives that score at least as much."""
    order = np.argsort(-scores)
    ranked = scores[order]
    last_of_ties = np.flatnonzero(np.append(ranked[1:] != ranked[:-1], True))
    true_positives = np.cumsum(is_positive[order], dtype=np.int64)[last_of_ties]
    return ranked[last_of_ties], true_positives, last_of_ties + 1 - true_positives


def _areas(is_positive: Bools, scores: Floats) -> tuple[float, float]:
    """Under the ROC curve and the precision-recall steps, as means over the positive rows.

    This needs only sorted scores, which come several times faster than the order that sorts them.
    """
    scores = np.fmax(scores, -np.inf)  # NaN ranks last
    positives, negatives = np.sort(np.compress(is_positive, scores)), np.sort(np.compress(~is_positive, scores))
    beaten, beaten_or_tied = np.searchsorted(negatives, positives), np.searchsorted(negatives, positives, "right")
    hits, alarms = len(positives) - np.searchsorted(positives, positives), len(negatives) - beaten
    return float(np.mean(beaten + beaten_or_tied) / (2 * len(negatives))), float(np.mean(hits / (hits + alarms)))


def from_ranking(truth: Ints, scores: Floats, classes: Sequence[int]) -> Values:
    """The areas under the curves of each of `classes` against the rest, averaged."""
    counts = np.bincount(truth, minlength=scores.shape[1])
    contested = [index for index in classes if 0 < counts[index] < len(truth)]
    areas = list(each(lambda index: _areas(truth == index, scores[:, index]), contested))
    roc_auc, average_precision = np.mean(areas, axis=0).tolist() if areas else (math.nan, math.nan)
    return {"roc_auc": roc_auc, "average_precision": average_precision}


def from_residuals(truth: Floats, predicted: Floats) -> Values:
    """The metrics of a regression."""
    with np.errstate(over="ignore", invalid="ignore"):
        residuals = truth - predicted
        mse = float(np.mean(residuals**2))
        variance = float(truth.var()) if np.ptp(truth) else 0.0
        mae = float(np.abs(residuals).mean())
        return {"mse": mse, "rmse": math.sqrt(mse), "mae": mae, "r2": 1 - _ratio(mse, variance)}


def silhouette(x: Floats, clusters: Ints, measure: Callable[[Floats], Floats] | None = None) -> float:
    """Rousseeuw's mean of (b - a) / max(a, b). A row that is alone in its cluster counts as 0.

    `measure` gives some rows' distances from each other, or NaN if they are unknown. By default they are Euclidean.
    """
    if len(x) > _SILHOUETTE_ROWS:
        sample = draw(len(x), _SILHOUETTE_ROWS, 0)
        x, clusters = x[sample], clusters[sample]
    _, own, sizes = np.unique(clusters, return_inverse=True, return_counts=True)
    if len(sizes) < 2:
        return math.nan
    rows = np.arange(len(x))
    distances = measure(x) if measure else np.sqrt(squared_distances(x, x))
    if np.isnan(distances).any():
        return math.nan
    distances[rows, rows] = 0
    totals = distances @ np.eye(len(sizes))[own]
    within = totals[rows, own] / np.maximum(sizes[own] - 1, 1)
    totals[rows, own] = np.inf
    between = (totals / sizes).min(axis=1)
    spread = np.maximum(within, between)
    counted = (sizes[own] > 1) & (spread > 0)
    return float(np.sum((between - within)[counted] / spread[counted]) / len(x))
