"""What a model's inputs and predictions looked like in training, as counts of simple events."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, Self

import numpy as np

from algorithms.errors import Notices, quote
from algorithms.features.frame import Frame, Labels
from algorithms.features.hashing import row_hashes
from algorithms.features.images import brightness
from algorithms.features.labels import LabelIndex
from algorithms.matrix import Target, spell
from algorithms.monitoring.recurrence import NaturalRepeats
from algorithms.numerics.arrays import Array, Floats, require
from algorithms.pipeline import Pipeline
from algorithms.schema import ColumnType, Label

BINS = 12
"""A column's values fall in up to ten bins of its own, one for any other value, and one for a missing one."""
MAX_COLUMNS = 500

_OTHER, _MISSING = BINS - 2, BINS - 1
_QUANTILES = (0.05, 0.25, 0.5, 0.75, 0.95)
_DEFINING_ROWS, _MIN_ROWS = 200, 20
_COUNTED_ROWS, _COUNTED_CELLS = 10_000, 1 << 20
# Predicting may be slow, and a training job should not feel this.
_PREDICTED_ROWS = 2000
_STREAM = 15

Measure = Literal["value", "length", "brightness", "prediction"]
_MEASURES: dict[ColumnType, Measure] = {"text": "length", "image": "brightness"}

Values = Floats | Labels
"""A column's numbers, with NaN for missing, or its labels."""


def _shown(level: Label) -> str:
    return quote(level) if isinstance(level, str) else f"{level:,.6g}" if isinstance(level, float) else spell(level)


def _lengths(labels: Labels) -> Floats:
    return np.array([*(len(str(level)) for level in labels.levels), np.nan])[labels.codes]


def values_of(frame: Frame, names: Sequence[str]) -> Iterator[Values]:
    """Input columns as drift sees them: a text counts by its length, and an image by its brightness."""
    kinds = [frame.columns[name].type for name in names]
    numbers = iter(frame.numeric([name for name, kind in zip(names, kinds, strict=True) if kind == "numeric"]).T)
    for name, kind in zip(names, kinds, strict=True):
        if kind == "numeric":
            yield next(numbers).copy()
        elif kind == "image":
            yield brightness(frame.labels(name))
        else:
            yield _lengths(frame.labels(name)) if kind == "text" else frame.labels(name)


def predicted_values(target: Target, values: Array) -> Values:
    """A target's predictions, which are numbers or indexes of classes, as drift sees them."""
    return Labels(values.astype(np.int32), target.classes) if target.classes else values


@dataclass(frozen=True)
class ColumnReference:
    """One column's bins, and how many reference rows fell in each. Its field names are part of the model file."""

    name: str
    measure: Measure
    """A prediction goes by its target's name."""
    cuts: tuple[float, ...]
    """The five quantiles that part a number's bins; empty if the bins are `levels`."""
    levels: tuple[Label, ...]
    """The commonest categories, or all the values of a number that has few."""
    counts: tuple[int, ...]

    @classmethod
    def of(cls, name: str, measure: Measure, defining: Values, counted: Values) -> Self:
        """Fixes the bins on some rows and counts on others, since a binomial bound needs events fixed beforehand."""
        cuts: tuple[float, ...] = ()
        levels: tuple[Label, ...] = ()
        if isinstance(defining, Labels):
            sizes = np.bincount(defining.codes + 1, minlength=1)[1:]
            ranked = sorted(np.flatnonzero(sizes).tolist(), key=lambda code: (-sizes[code], str(defining.levels[code])))
            levels = tuple(defining.levels[code] for code in ranked[:_OTHER])
        elif len(distinct := np.unique(present := np.sort(defining[np.isfinite(defining)]))) <= _OTHER:
            levels = tuple(distinct.tolist())  # the quantiles of a rare flag would all be the same
        else:
            cuts = tuple(present[(np.multiply(_QUANTILES, len(present) - 1)).astype(np.int64)].tolist())
        empty = cls(name, measure, cuts, levels, ())
        return replace(empty, counts=tuple(np.bincount(empty.bins(counted), minlength=BINS).tolist()))

    def bins(self, values: Values) -> Array:
        """Each row's bin."""
        if isinstance(values, Labels):
            known = LabelIndex({level: place for place, level in enumerate(self.levels)})
            used = np.unique(values.codes[values.codes >= 0])
            places = np.full(len(values.levels) + 1, _MISSING)
            places[used] = [known.find(values.levels[code], _OTHER) for code in used.tolist()]
            return places[values.codes]
        edges = np.array(self.cuts or self.levels, np.float64)
        bins: Array = (values > edges[:, None]).sum(axis=0, dtype=np.uint8)  # among so few, quicker than a search
        if not self.cuts:
            bins[np.append(edges, np.nan)[bins] != values] = _OTHER
        bins[np.isnan(values)] = _MISSING
        return bins

    @cached_property
    def _events(self) -> list[tuple[str, Sequence[int]]]:
        events: list[tuple[str, Sequence[int]]]
        if cuts := [f"{cut:,.6g}" for cut in self.cuts]:
            events = [(f"at most {cut}", range(place + 1)) for place, cut in enumerate(cuts)]
            events += [
                (f"between {cuts[low]} and {cuts[high]}", range(low + 1, high + 1)) for low, high in ((1, 3), (0, 4))
            ]
        else:
            shown = map(_shown, self.levels)
            events = [*((text, [place]) for place, text in enumerate(shown)), ("a rare or new value", [_OTHER])]
        return [*events, ("missing", [_MISSING])]

    def event_name(self, event: int, seen: Array) -> str:
        """An event of `membership`, in words that follow "is". `seen` counts the bins of the rows in question."""
        name, is_complement = self._events[event // 2][0], event % 2
        if is_complement and name.startswith("at most"):
            return name.replace("at most", "missing or above" if seen[_MISSING] or self.counts[_MISSING] else "above")
        return f"not {name}" if is_complement else name

    def membership(self) -> Floats:
        """(bins, events): 1 where a bin is part of an event. Each event is followed by its complement."""
        members = np.zeros((BINS, len(self._events)))
        for event, (_, bins) in enumerate(self._events):
            members[list(bins), event] = 1
        return np.stack([members, 1 - members], axis=2).reshape(BINS, -1)


def _sample(frame: Frame, count: int, seed: int) -> tuple[Frame, Frame]:
    """Random rows that define the events, and up to `count` others."""
    rng = np.random.default_rng([seed, _STREAM])
    drawn = rng.choice(len(frame), min(len(frame), _DEFINING_ROWS + count), replace=False)
    defining = min(_DEFINING_ROWS, len(drawn) // 2)
    return frame.take(np.sort(drawn[:defining])), frame.take(np.sort(drawn[defining:]))


def _predictions(pipeline: Pipeline, frame: Frame) -> list[Values]:
    with Notices():
        x = pipeline.encoder.transform(frame)
        targets = enumerate(pipeline.space.targets)
        return [predicted_values(target, pipeline.predict(x, (), index).values) for index, target in targets]


@dataclass(frozen=True)
class DriftReference:
    """What new rows are compared with. Its field names are part of the model file."""

    columns: tuple[ColumnReference, ...]
    repeats: NaturalRepeats

    @classmethod
    def of(cls, inputs: Sequence[str], train: Frame, seed: int, tested: tuple[Pipeline, Frame] | None) -> Self | None:
        """From independent rows, or None if they are too few. `tested` is the model with its holdout, if it has one."""
        if len(train) < _MIN_ROWS:
            return None
        names = [name for name in inputs if train.columns[name].type != "datetime"]  # dates always move on
        names = names[:: max(1, -(-len(names) // MAX_COLUMNS))]
        defining, counted = _sample(train, min(_COUNTED_ROWS, _COUNTED_CELLS // max(1, len(names))), seed)
        measures = [_MEASURES.get(train.columns[name].type, "value") for name in names]
        columns = list(map(ColumnReference.of, names, measures, values_of(defining, names), values_of(counted, names)))
        if tested and tested[0].space.targets:
            pipeline, test = tested
            # A model answers its training rows differently, so its predictions are counted on the holdout.
            held = test.take(np.sort(np.random.default_rng([seed, _STREAM]).permutation(len(test))[:_PREDICTED_ROWS]))
            pairs = zip(
                pipeline.space.targets, _predictions(pipeline, defining), _predictions(pipeline, held), strict=True
            )
            columns += [ColumnReference.of(target.name, "prediction", own, new) for target, own, new in pairs]
        return cls(tuple(columns), NaturalRepeats.of(row_hashes(counted, inputs)))

    def bins(self, frame: Frame, predictions: dict[str, Values]) -> Array:
        """(rows, columns): each cell's bin. `predictions` are by target."""
        bins = np.empty((len(frame), len(self.columns)), np.uint8)
        inputs = values_of(frame, [column.name for column in self.columns if column.measure != "prediction"])
        for place, column in enumerate(self.columns):
            bins[:, place] = column.bins(predictions[column.name] if column.measure == "prediction" else next(inputs))
        return bins

    def check(self, pipeline: Pipeline, inputs: Sequence[str]) -> None:
        """Raises `ValueError` unless it suits this pipeline and its input columns."""
        names, targets = set(inputs), {target.name for target in pipeline.space.targets}
        require(len(self.columns) <= MAX_COLUMNS + len(targets), f"a drift reference of at most {MAX_COLUMNS} inputs")
        require(self.repeats.rows > 0, "rows in the drift reference")
        for column in self.columns:
            require(column.name in (targets if column.measure == "prediction" else names), "drift in known columns")
            require(len(column.cuts) in (0, len(_QUANTILES)) and len(column.levels) <= _OTHER, "the usual bins")
            require(len(column.counts) == BINS and min(column.counts) >= 0 < sum(column.counts), "a count for each bin")
