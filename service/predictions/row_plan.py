"""Takes a single parsed row straight to its features, since array operations on it cost far more than their work.

The plan walks the encoder's steps from outside, and leaves to a step itself what it does not know how to do. The
features, warnings and errors are those of the pipeline, to the last bit.
"""

import math
import struct
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby
from operator import sub, truediv
from typing import Any

import numpy as np

from algorithms.features.categories import UNSEEN, CategoryEncoder
from algorithms.features.encoder import Encoder
from algorithms.features.frame import MISSING, NUMBER_TYPES, Column, Frame
from algorithms.features.numbers import DATE_PARTS, LARGEST, SECONDS_A_DAY, DatePart, NumberEncoder
from algorithms.features.steps import ColumnStep
from algorithms.features.target_encoding import TargetEncoder
from algorithms.guarantees.input_ranges import InputRanges
from algorithms.matrix import Matrix
from algorithms.pipeline import Composite, Pipeline
from service.tables.single_row import SingleRow

_Columns = Mapping[str, Column]
_Extend = Callable[[SingleRow, bytearray], None]
"""Appends the features of some steps, as float64."""


def _leave_to(step: ColumnStep) -> _Extend:
    return lambda row, features: features.extend(np.asarray(step.transform(row)).tobytes())


def _date_part(days: float, part: DatePart) -> float:
    return math.nan if math.isnan(days) else float(DATE_PARTS[part](np.float64(days)))  # type: ignore[arg-type]


def _plan_numbers(step: NumberEncoder, columns: _Columns) -> _Extend:
    if step.degree > 1:
        return _leave_to(step)
    slots = [columns[name].slot for name in step.columns]
    takes_all = slots == [column.slot for column in columns.values() if column.type in NUMBER_TYPES]
    fill, center, scale = (None if own is None else own.tolist() for own in (step.fill, step.center, step.scale))
    indicated, pack = step.indicated.tolist(), struct.Struct(f"{len(step.features)}d").pack

    def extend(row: SingleRow, features: bytearray) -> None:
        values = given = row.number_cells if takes_all else [row.number_cells[slot] for slot in slots]
        if step.dates:
            values = list(values)
            for at in step.dates:
                values[at] /= SECONDS_A_DAY
        if row.has_gaps and fill:
            values = [median if math.isnan(value) else value for value, median in zip(values, fill, strict=True)]
        if step.date_parts:
            values = [*values, *(_date_part(values[at], part) for at, part in step.date_parts)]
        if indicated:
            values = [*values, *(math.isnan(given[at]) for at in indicated)]
        features += pack(*(map(truediv, map(sub, values, center), scale) if center and scale else values))

    return extend


def _plan_categories(steps: Sequence[CategoryEncoder | TargetEncoder], columns: _Columns) -> _Extend:
    tables = [
        (step, columns[step.column].slot, step.index.find, [block.tobytes() for block in step.encodings])
        for step in steps
    ]

    def extend(row: SingleRow, features: bytearray) -> None:
        labels = row.label_cells
        for step, slot, find, blocks in tables:
            code = MISSING if (label := labels[slot]) is None else find(label, UNSEEN)
            if code == UNSEEN:
                step.warn_of_unseen(row)
            features += blocks[code]

    return extend


def _plan_steps(steps: Sequence[ColumnStep], columns: _Columns) -> Iterator[_Extend]:
    for kind, alike in groupby(steps, type):
        run: list[Any] = list(alike)
        if kind in (CategoryEncoder, TargetEncoder):
            yield _plan_categories(run, columns)
        else:
            yield from (_plan_numbers(step, columns) if kind is NumberEncoder else _leave_to(step) for step in run)


@dataclass(frozen=True)
class _RowEncoder(Encoder):
    parts: tuple[_Extend, ...] = field(kw_only=True)

    def transform(self, frame: Frame) -> Matrix:
        assert isinstance(frame, SingleRow)
        features = bytearray()
        for extend in self.parts:
            extend(frame, features)
        x = Matrix(np.ndarray((1, len(features) // 8), np.float64, features))
        for step in self.matrix_steps:
            x = step.transform(x)
        return x


def _for_single_rows(pipeline: Pipeline, columns: _Columns) -> Pipeline:
    encoder, model = pipeline.encoder, pipeline.model
    if isinstance(model, Composite):
        model = replace(model, members=tuple(_for_single_rows(member, columns) for member in model.members))
    if (steps := encoder.column_steps) and not any(step.is_sparse for step in steps):
        encoder = _RowEncoder(steps, encoder.matrix_steps, parts=tuple(_plan_steps(steps, columns)))
    return replace(pipeline, encoder=encoder, model=model)


class RowPlan:
    """One version's plan, for rows that its reader has read."""

    def __init__(self, pipeline: Pipeline, columns: _Columns, ranges: InputRanges) -> None:
        self.pipeline = _for_single_rows(pipeline, columns)
        """A copy that shares the model, and encodes only rows that the plan `takes`."""
        near = ranges.surely_near()
        limits = [near.get(name, (-LARGEST, LARGEST)) for name, at in columns.items() if at.type in NUMBER_TYPES]
        self._lows = [max(low, -LARGEST) for low, _ in limits]
        self._highs = [min(high, LARGEST) for _, high in limits]

    def takes(self, frame: Frame) -> bool:
        """Whether it is a single row with no number that could draw a warning or an error."""
        if not isinstance(frame, SingleRow):
            return False
        for value, low, high in zip(frame.number_cells, self._lows, self._highs, strict=True):
            if value <= low or value >= high:
                return False
        return True
