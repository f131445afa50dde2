"""The little that a report's plots need of the rows, kept with the model so that they outlive the dataset."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from algorithms.features.frame import NUMBER_TYPES, Frame
from algorithms.matrix import FeatureSpace, Matrix
from algorithms.numerics.arrays import Array, Bools, Floats, Ints, plain, require, require_indexes, require_shape
from algorithms.numerics.draws import draw
from algorithms.numerics.principal import principal_axes
from algorithms.numerics.threads import each
from algorithms.pipeline import Pipeline
from algorithms.schema import ColumnType, Label
from algorithms.scoring.outcomes import Outcome, truth_of
from algorithms.scoring.reliability import Reliability

RELIABILITY = "predicted probability"
"""The `x_name` of a reliability curve."""

_POINTS = 1000
_INPUTS, _CATEGORIES = 2, 12
_PLOTTED = {*NUMBER_TYPES, "boolean", "categorical"}
_CURVE_POINTS = 200
_CURVES = 12
# Of a class, and of the rest. More would move a curve by about a pixel.
_CURVE_ROWS = 20_000
_BINNED_ROWS = 200_000


@dataclass(frozen=True)
class Series:
    """Points to plot: an ROC or reliability curve, predictions against truth, or rows in two dimensions."""

    x_name: str
    y_name: str
    points: Floats
    """(points, 2)"""
    label: Label | None = None
    """The class of a curve."""
    values: Floats | None = None
    """(points,): each row's cluster or log density, or the rows in each bin of a reliability curve."""

    def check(self) -> None:
        """Raises `ValueError` unless its fields are consistent."""
        require_shape(self.points, None, 2)
        if self.values is not None:
            require_shape(self.values, len(self.points))


@dataclass(frozen=True)
class PlotColumn:
    """An input's values in some rows: numbers as a frame holds them, or else indexes into `levels`."""

    name: str
    type: ColumnType
    values: Floats
    levels: tuple[Label, ...] = ()

    @classmethod
    def of(cls, frame: Frame, name: str) -> Self:
        """From rows that all have a value."""
        if (kind := frame.columns[name].type) in NUMBER_TYPES:
            return cls(name, kind, plain(frame.numeric([name])[:, 0]))
        labels = frame.labels(name)
        levels = sorted(labels.levels[code] for code in np.unique(labels.codes))
        return cls(name, kind, frame.ranks(name).astype(np.float64), tuple(levels))


@dataclass(frozen=True)
class PlotRows:
    """Some rows of a model with one or two inputs, over which a report draws what it predicts."""

    numbers: Ints
    """Each row's number in its table."""
    columns: tuple[PlotColumn, ...]
    truths: Floats
    """(targets, rows): a value, or the index of a class."""

    @classmethod
    def of(cls, pipeline: Pipeline, columns: Sequence[str], frame: Frame) -> Self | None:
        """A sample of the rows without gaps. `None` if the inputs do not fit on two axes."""
        if len(columns) > _INPUTS or any(frame.columns[name].type not in _PLOTTED for name in columns):
            return None
        # Drawn at random, as evenly spaced rows of a table that takes the classes in turn could all be of one.
        frame = frame.take(np.sort(draw(len(frame), _POINTS, 0)))
        for name in columns:
            frame = frame.take(frame.present(name))
        for target in pipeline.targets:
            frame = frame.take(np.flatnonzero(truth_of(frame, target) >= 0)) if target.classes else frame
        inputs = tuple(PlotColumn.of(frame, name) for name in columns)
        if not len(frame) or any(len(column.levels) > _CATEGORIES for column in inputs):
            return None
        truths = np.array([truth_of(frame, target) for target in pipeline.targets], np.float64)
        return cls(plain(frame.rows), inputs, truths)

    def check(self, pipeline: Pipeline, columns: Sequence[str]) -> None:
        """Raises `ValueError` unless it suits this pipeline and its input columns."""
        require(sorted(column.name for column in self.columns) == sorted(columns), "rows of the input columns")
        require_shape(self.numbers, None)
        require(len(columns) <= _INPUTS and 0 < len(self.numbers) <= _POINTS, "few rows and columns to plot")
        require_shape(self.truths, len(pipeline.targets), len(self.numbers))
        for column in self.columns:
            require_shape(column.values, len(self.numbers))
            require(bool(column.levels) != (column.type in NUMBER_TYPES), "levels for a column of labels")
            require(len(column.levels) <= _CATEGORIES, "few categories to plot")
        names = [column.levels for column in self.columns] + [target.classes for target in pipeline.targets]
        for values, known in zip([*(column.values for column in self.columns), *self.truths], names, strict=True):
            require(np.isfinite(values).all(), "finite values to plot")
            if known:
                require_indexes(values, len(known))


def _spaced(count: int, most: int) -> Ints:
    return np.linspace(0, count - 1, min(count, most)).round().astype(np.int64)


def _roc_points(is_positive: Bools, scores: Floats) -> Floats:
    """The origin and evenly spaced cuts. Rows are counted only at those, which takes no more than sorted scores."""

    def ranked_scores(chosen: Bools) -> Floats:
        rows = np.flatnonzero(chosen)
        if len(rows) > _CURVE_ROWS:
            rows = np.random.default_rng(0).choice(rows, _CURVE_ROWS, replace=False, shuffle=False)
        return np.sort(np.fmax(scores[rows], -np.inf))  # NaN ranks last

    sides = ranked_scores(~is_positive), ranked_scores(is_positive)
    ranked = np.sort(np.concatenate(sides), kind="stable")  # which merges the two runs
    distinct = ranked[np.append(ranked[1:] != ranked[:-1], True)]
    cuts = distinct[-_spaced(len(distinct) + 1, _CURVE_POINTS)[1:]]
    return np.column_stack([np.append(0, len(side) - np.searchsorted(side, cuts)) / len(side) for side in sides])


def of_outcome(outcome: Outcome) -> tuple[Series, ...]:
    """A classifier's ROC and reliability curves, or a regressor's predictions against the truth."""
    target, ranking = outcome.target, outcome.scores if outcome.probabilities is None else outcome.probabilities
    if ranking is None:
        sample = outcome[_spaced(len(outcome.truth), _POINTS)]
        return (Series("predicted", "actual", np.column_stack([sample.predicted, sample.truth])),)
    commonest = np.sort(np.argsort(-np.bincount(outcome.truth), kind="stable")[:_CURVES]).tolist()

    def curve(index: int) -> Series | None:
        if (is_positive := outcome.truth == index).all() or not is_positive.any():
            return None
        points = _roc_points(is_positive, ranking[:, index])
        return Series("false positive rate", "true positive rate", points, target.classes[index])

    shown = [target.positive] if len(target.classes) == 2 else commonest
    curves = {index: series for index, series in zip(shown, each(curve, shown), strict=True) if series}
    if (probabilities := outcome.probabilities) is None:
        return tuple(curves.values())
    # Evenly spaced rows, as more would move a point by about a pixel.
    rows = _spaced(len(probabilities), _BINNED_ROWS)

    def reliability(index: int) -> Series:
        bins = Reliability.of(outcome.truth[rows] == index, probabilities[rows, index])
        points = np.column_stack([bins.expected, bins.observed]) / bins.rows[:, None]
        return Series(RELIABILITY, "observed frequency", points, target.classes[index], bins.rows.astype(np.float64))

    return *curves.values(), *each(reliability, list(curves))


def of_rows(x: Matrix, output: Array, space: FeatureSpace) -> tuple[Series, ...]:
    """Up to two features are shown in the user's units, with zeros for a missing second; more are projected."""
    rows = _spaced(len(x), _POINTS)
    dense, output = x.dense[rows], output[rows]
    # The indicators of gaps come after the numbers, and are not worth a projection.
    numbers = {feature.column for feature in space.features if feature.kind == "number"}
    shown = int(np.count_nonzero(~space.marks_gaps))
    if space.task == "reduction":
        names, points = ["component 1", "component 2"], output[:, :2]
    elif any(feature.kind == "category" for feature in space.features):
        return ()
    elif shown == space.dense <= 2 or shown == len(numbers) <= 2:
        names, points = space.names, space.to_user(dense)[:, :shown]
    else:
        dense, names = np.nan_to_num(dense), ["principal axis 1", "principal axis 2"]
        points = principal_axes(dense, min(2, len(rows)), 0).project(dense)
    values = None if space.task == "reduction" else output - (space.log_volume if space.task == "density" else 0.0)
    x_name, y_name = [*names[: points.shape[1]], ""][:2]
    return (Series(x_name, y_name, plain(np.pad(points, [(0, 0), (0, 2 - points.shape[1])])), values=values),)
