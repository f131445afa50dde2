"""What the training rows' inputs were like, to tell when rows to predict are plainly of another kind."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self, TypeVar

import numpy as np
import scipy.special

from algorithms.errors import listing, quote
from algorithms.features.categories import CategoryEncoder
from algorithms.features.frame import MISSING, NUMBER_TYPES, Frame
from algorithms.features.numbers import NumberEncoder
from algorithms.numerics.arrays import Array, Floats, Ints, require, require_shape
from algorithms.numerics.columns import sorted_columns
from algorithms.numerics.draws import draw
from algorithms.numerics.threads import map_blocks
from algorithms.pipeline import Pipeline

T = TypeVar("T")

_BLOCK_CELLS, _MIN_BLOCK_ROWS = 1 << 18, 64
_SMALL_CELLS = 1 << 16
_FEW_COLUMNS = 16
_TAIL_ROWS, _TAIL_CELLS, _TAIL_VALUES = (256, 4096), 1 << 18, 20
_UNKNOWN_TAIL = 0.5
# A value is far outside only once it would make the column's range this many times as wide.
_LEAST_STRETCH = 2.0
# The chances of a request of ordinary rows that count as too small to be chance, for one column.
_RARE_VALUE, _RARE_GAPS = 0.003, 1e-4


def _map_rows(function: Callable[[Array], T], frame: Frame, cells: Array) -> list[T]:
    """Applies a function to the frame's rows of its `numbers` or its `codes`, some at a time."""

    def apply(block: slice) -> T:
        part = cells[block if frame.selection is None else frame.selection[block]]
        # NumPy reduces short rows one at a time, which is many times slower.
        return function(np.asfortranarray(part) if cells.shape[1] < _FEW_COLUMNS else part)

    return map_blocks(apply, len(frame), max(_MIN_BLOCK_ROWS, _BLOCK_CELLS // max(1, cells.shape[1])))


def _slots(frame: Frame, names: tuple[str, ...]) -> list[int]:
    return [frame.columns[name].slot for name in names]


def _summarise_rows(part: Floats) -> Floats:
    lows, highs = part.min(axis=0), part.max(axis=0)
    if np.isnan(lows).any():
        return np.array([np.fmin.reduce(part), np.fmax.reduce(part), np.isnan(part).sum(axis=0)])
    return np.array([lows, highs, np.zeros_like(lows)])


def _summarise(frame: Frame, numbers: tuple[str, ...]) -> tuple[Floats, Floats, Ints]:
    """Each number column's least and greatest value, or NaN if it has none, and its gaps."""
    of_no_rows = np.tile([[np.nan], [np.nan], [0]], frame.numbers.shape[1])
    parts = np.stack([of_no_rows, *_map_rows(_summarise_rows, frame, frame.numbers)], axis=1)
    lows, highs, gaps = parts[:, :, _slots(frame, numbers)]
    return np.fmin.reduce(lows), np.fmax.reduce(highs), gaps.sum(axis=0).astype(np.int64)


def _count_gaps(frame: Frame, names: tuple[str, ...], cells: Array, is_gap: Callable[[Array], Array]) -> Ints:
    """In these columns of the frame's `numbers` or its `codes`."""
    counts = _map_rows(lambda part: is_gap(part).sum(axis=0), frame, cells) if names else []
    return sum(counts, np.zeros(cells.shape[1], np.int64))[_slots(frame, names)]


def _gaps_in_labels(frame: Frame, labels: tuple[str, ...]) -> Ints:
    return _count_gaps(frame, labels, frame.codes, lambda codes: codes == MISSING)


def _tail_indexes(values: Floats) -> Floats:
    """Hill's estimate for each column, from the values farthest from its middle: near 0 for a light tail."""
    ordered, kept = sorted_columns(values), _TAIL_VALUES + 1
    present = len(values) - np.isnan(ordered).sum(axis=1, keepdims=True)
    medians = np.take_along_axis(ordered, present // 2, axis=1)
    # The farthest values are among the first few and the last few that are present.
    ends = np.arange(min(2 * kept, len(values)))
    places = ends + (ends >= kept) * np.maximum(present - 2 * kept, 0)
    farthest = np.sort(np.nan_to_num(np.abs(np.take_along_axis(ordered, places, axis=1) - medians)))[:, -kept:].T
    logs = np.log(np.where(farthest > 0, farthest, np.nan))
    # Counting one more value, of a heavy tail, gives room to a column that is nearly constant.
    return np.asarray((1 + np.nansum(logs - np.fmin.reduce(logs), axis=0)) / np.maximum((farthest > 0).sum(axis=0), 1))


@dataclass(frozen=True)
class InputRanges:
    """The range, tail and gaps of each input column in training. Its field names are part of the model file."""

    rows: int
    numbers: tuple[str, ...]
    labels: tuple[str, ...]
    """The input columns that are held as numbers, and the others."""
    middles: Floats
    spans: Floats
    """(numbers,) of each one's range. Infinite for a constant, and for a date, which is expected to move on."""
    tails: Floats
    """(numbers,) t times as many rows reach t ** tail times as far."""
    gaps: Ints
    """(numbers + labels,) how many rows lack each."""

    @classmethod
    def of(cls, train: Frame, columns: Sequence[str]) -> Self:
        """Those of a model's training rows."""
        numbers = tuple(name for name in columns if train.columns[name].type in NUMBER_TYPES)
        labels = tuple(name for name in columns if train.columns[name].type not in NUMBER_TYPES)
        lows, highs, gaps = _summarise(train, numbers)
        is_watched = (lows < highs) & np.array([train.columns[name].type == "numeric" for name in numbers], bool)
        sample = draw(len(train), int(np.clip(_TAIL_CELLS // max(1, len(numbers)), *_TAIL_ROWS)), 0)
        tails = _tail_indexes(train.take(np.sort(sample)).numeric(numbers))
        middles, spans = np.nan_to_num((lows + highs) / 2), np.where(is_watched, highs - lows, np.inf)
        return cls(len(train), numbers, labels, middles, spans, tails, np.append(gaps, _gaps_in_labels(train, labels)))

    @classmethod
    def assumed(cls, pipeline: Pipeline, rows: int) -> Self:
        """For a model that was stored without any, as far as its encoder tells."""
        categories = pipeline.encoder.steps_of(CategoryEncoder)
        step = next(iter(pipeline.encoder.steps_of(NumberEncoder)), NumberEncoder((), (), (), 1, None, np.arange(0)))
        count = len(step.columns)
        middles, spans, gaps = np.zeros(count), np.full(count, np.inf), np.full(count, rows)
        if step.center is not None and step.scale is not None:
            # None of n values is over √n standard deviations from their mean, so that is where "far" begins.
            middles, spans = step.center[:count], step.scale[:count] * math.sqrt(rows) / (_LEAST_STRETCH - 0.5)
            spans[list(step.dates)] = np.inf
        if step.fill is not None and pipeline.algorithm.requirements(pipeline.task).derived:
            gaps *= np.isin(np.arange(count), step.indicated)
        gaps = np.append(gaps, [rows * category.indicate_missing for category in categories]).astype(np.int64)
        labels = tuple(category.column for category in categories)
        return cls(rows, step.columns, labels, middles, spans, np.full(count, _UNKNOWN_TAIL), gaps)

    def check(self, pipeline: Pipeline, columns: Sequence[str]) -> None:
        """Raises `ValueError` unless it suits this pipeline and its input columns."""
        require(self.rows > 0 and sorted(self.numbers + self.labels) == sorted(columns), "ranges of the input columns")
        for values in self.middles, self.spans, self.tails:
            require_shape(values, len(self.numbers))
        require_shape(self.gaps, len(columns))

    def _reach(self, rows: int) -> Floats:
        """How far from its middle chance may take each column: farther with more rows and a heavier tail."""
        with np.errstate(over="ignore"):
            stretch = np.maximum((rows / (self.rows * _RARE_VALUE)) ** self.tails, _LEAST_STRETCH)
            return np.asarray((stretch - 0.5) * self.spans)

    @cached_property
    def _least_reach(self) -> Floats:
        return self._reach(1)

    def surely_near(self) -> dict[str, tuple[float, float]]:
        """For each column of numbers, two ends between which no value is ever far."""
        reach = 0.999 * self._least_reach  # clear of rounding
        ends = zip((self.middles - reach).tolist(), (self.middles + reach).tolist(), strict=True)
        return dict(zip(self.numbers, ends, strict=True))

    def far_values(self, frame: Frame) -> str | None:
        """A sentence that names the columns with values far outside the training rows', if there are any."""
        if frame.numbers.size <= _SMALL_CELLS:  # one comparison clears the usual small request
            distances = abs(frame.numeric_to_read(self.numbers) - self.middles)
            if not np.count_nonzero(distances > self._least_reach):
                return None
        lows, highs, _ = _summarise(frame, self.numbers)
        far = np.flatnonzero(np.maximum(highs - self.middles, self.middles - lows) > self._reach(len(frame)))
        if not len(far):
            return None
        name, *others = (self.numbers[at] for at in far)
        values = frame.numeric([name])[:, 0]
        row = int(np.nanargmax(np.abs(values - self.middles[far[0]])))
        # The range itself is not shown, since a predict key may not see training values.
        found = f"{quote(name)} is {values[row]:g} in row {frame.rows[row] + 1}, far outside its range in training"
        return f"{found}, and so are values of {listing(others)}." if others else f"{found}."

    def unusual_gaps(self, frame: Frame) -> str | None:
        """A sentence that names the columns that these rows lack though training never did, or far less often."""
        gaps = np.append(_count_gaps(frame, self.numbers, frame.numbers, np.isnan), _gaps_in_labels(frame, self.labels))
        if not gaps.any():
            return None
        # At equal rates, each gap in either table falls in this one by its share of the rows.
        chances = scipy.special.bdtrc(gaps - 1, gaps + self.gaps, len(frame) / (len(frame) + self.rows))
        unusual = np.flatnonzero((gaps > 0) & ((self.gaps == 0) | (chances < _RARE_GAPS)))
        if not len(unusual):
            return None
        names, how_often = self.numbers + self.labels, "far less often" if self.gaps[unusual].any() else "never"
        return f"Some rows lack {listing(names[at] for at in unusual)}, which training rows {how_often} did."
