"""Each row's strongest reasons, with its values as its owner would recognise them."""

from collections.abc import Generator
from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from algorithms.features.frame import MISSING, NUMBER_TYPES, Frame
from algorithms.features.images import to_pixels
from algorithms.features.numbers import SECONDS_A_DAY
from algorithms.numerics.arrays import Array, Bools, Floats
from algorithms.reasons.explainer import Explainer, quietly
from algorithms.schema import Label
from service.tables.dates import write_date
from service.tables.numbers import plainest

_SHOWN_CHARACTERS = 200


def _shown(frame: Frame, name: str, row: int) -> Label | None:
    """A cell, by its row in the whole table: a whole number as an integer, a date as ISO text, long text cut short."""
    column = frame.columns[name]
    if column.type in NUMBER_TYPES:
        number = float(frame.numbers[row, column.slot])
        if number != number:
            return None
        if column.type == "datetime":
            return write_date(number, with_time=number % SECONDS_A_DAY != 0)
        return plainest(number)
    if (code := int(frame.codes[row, column.slot])) == MISSING:
        return None
    label = frame.levels[column.slot][code]
    if column.type == "image":
        height, width, _ = to_pixels(label).shape
        return f"an image of {width} by {height} pixels"
    is_long = isinstance(label, str) and len(label) > _SHOWN_CHARACTERS
    return f"{str(label)[: _SHOWN_CHARACTERS - 1]}…" if is_long else label


@dataclass(frozen=True)
class Reasons:
    """The reasons for one target's predictions."""

    baselines: Floats
    remainders: Floats
    sampled: Bools
    """(rows,) each."""
    columns: Array
    values: Array
    contributions: Floats
    """(rows, reasons) each, strongest first. Names and values are held as objects."""

    @classmethod
    def find(cls, explainer: Explainer, frame: Frame, count: int, max_rows: int) -> Generator[None, None, Self]:
        """Up to `count` reasons for each row. Pauses as `Explainer.attribute` does."""
        baselines, contributions = yield from explainer.attribute(frame, max_rows)
        order = np.argsort(-np.abs(contributions), axis=1, kind="stable")
        with quietly():
            # Adding zero turns -0.0 into 0.0.
            ranked = np.take_along_axis(contributions, order, axis=1) + 0.0
            remainders = ranked[:, count:].sum(axis=1)
        columns = np.array(explainer.columns, object)[order[:, :count]]
        named = zip(frame.rows.tolist(), columns.tolist(), strict=True)
        values = np.array([[_shown(frame, name, row) for name in names] for row, names in named], object)
        sampled = np.full(len(frame), explainer.is_sampled)
        return cls(baselines, remainders, sampled, columns, values, ranked[:, :count])

    def _arrays(self) -> list[Array]:
        return [getattr(self, field.name) for field in fields(self)]

    def with_room_for(self, rows: int) -> Self:
        """Arrays like these for so many rows, which `fill` is to write."""
        return type(self)(*(np.empty((rows, *values.shape[1:]), values.dtype) for values in self._arrays()))

    def fill(self, rows: slice, block: Self) -> None:
        """Copies in the reasons of a block of rows."""
        for whole, part in zip(self._arrays(), block._arrays(), strict=True):
            whole[rows] = part

    def describe(self, rows: slice) -> list[dict[str, object]]:
        """Some rows' reasons, as the API shows them."""
        by_row = zip(*(values[rows].tolist() for values in self._arrays()), strict=True)
        return [
            {
                "baseline": baseline,
                "columns": [
                    {"column": column, "value": value, "contribution": contribution}
                    for column, value, contribution in zip(*strongest, strict=True)
                ],
                "remainder": remainder,
                "sampled": sampled,
            }
            for baseline, remainder, sampled, *strongest in by_row
        ]
