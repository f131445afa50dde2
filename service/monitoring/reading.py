"""Reads a request's rows, and keeps the cells of further columns: its ids, its groups and a challenger's inputs."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from algorithms.features.frame import Frame
from service.models.bundle import ReadingRules
from service.predictions.columns import Cells, ColumnReader
from service.tables.names import fold
from service.tables.rows import MoreCells
from service.tables.schemas import ColumnRule
from service.tables.single_row import SingleRow
from service.tables.values import clean

ABSENT = ...
"""Stands for a cell that a row lacks, or that is no single value."""

_MAX_KEPT_CELLS = 1 << 23
_CACHED_NAME_CHARACTERS = 1 << 14


@dataclass(frozen=True)
class FrameWithCells(Frame):
    """A frame, and other columns as the request had them."""

    cells: dict[str, list[Any]] = field(default_factory=dict)


class _RowWithCells(SingleRow, FrameWithCells):
    def __init__(self, row: SingleRow, cells: dict[str, list[Any]]) -> None:
        self.__dict__.update(row.__dict__, cells=cells)


def _find_places(wanted: tuple[str, ...], given: tuple[str, ...]) -> tuple[int | None, ...]:
    """Unlike the version's own inputs, a column that is doubtful here must not fail the request."""
    exact, loose = ({key(name): place for place, name in enumerate(given)} for key in (clean, fold))
    return tuple(exact.get(name, loose.get(fold(name))) for name in wanted)


_cached_places = lru_cache(256)(_find_places)


def _places(wanted: tuple[str, ...], given: Sequence[str]) -> tuple[int | None, ...]:
    is_small = sum(map(len, given)) <= _CACHED_NAME_CHARACTERS
    return (_cached_places if is_small else _find_places)(wanted, tuple(given))


def _as_list(cells: Cells) -> list[Any]:
    if not isinstance(cells, list):
        return list(cells.tolist())
    return [ABSENT if isinstance(cell, list | dict) else cell for cell in cells]


class KeepingReader(ColumnReader):
    """Gives a `FrameWithCells`. The kept columns draw no warning, and nothing that is in them fails a request."""

    def __init__(
        self,
        reading: ReadingRules,
        kept: tuple[str, ...],
        max_cells: float = math.inf,
        max_parsed_cells: float = math.inf,
    ) -> None:
        known = {rule.name for rule in (*reading.inputs, *reading.others)}
        further = (ColumnRule(name=name, type="text") for name in kept if name not in known)
        super().__init__(ReadingRules(reading.inputs, (*reading.others, *further)), max_cells, max_parsed_cells)
        self._kept = kept

    def _wanted(self, frame: Frame) -> tuple[str, ...]:
        """Absent columns cost no bytes, so the size of the body does not bound these cells."""
        cells = len(frame) * len(self._kept)
        if cells > self._max_parsed_cells:
            raise MoreCells(len(frame) * len(self.inputs))
        return self._kept if cells <= _MAX_KEPT_CELLS else self._kept[:1]

    def _with(self, frame: Frame, columns: Sequence[Cells | None], absent_is_missing: bool) -> Frame:
        lacking = [None if absent_is_missing else ABSENT]
        cells = {
            name: lacking * len(frame) if column is None else _as_list(column)
            for name, column in zip(self._kept, columns, strict=False)
        }
        if isinstance(frame, SingleRow):
            return _RowWithCells(frame, cells)
        return FrameWithCells(frame.columns, frame.numbers, frame.codes, frame.levels, cells=cells)

    def read_json(self, document: Any, absent_is_missing: bool) -> Frame:
        frame = super().read_json(document, absent_is_missing)
        rows, wanted = document["rows"], self._wanted(frame)
        columns: list[Cells | None]
        if isinstance(rows[0], list):
            places = _places(wanted, document.get("columns") or self.inputs)
            columns = [None if place is None else [row[place] for row in rows] for place in places]
        else:
            try:
                columns = [[row[name] for row in rows] for name in wanted]
            except KeyError:
                self._check_parsed(sum(map(len, rows)), len(rows))
                lacking = None if absent_is_missing else ABSENT
                found = ((_places(wanted, list(row)), list(row.values())) for row in rows)
                cells = [[lacking if at is None else values[at] for at in places] for places, values in found]
                columns = list(map(list, zip(*cells, strict=True)))
        return self._with(frame, columns, absent_is_missing)

    def read_columns(self, names: Sequence[str], columns: Sequence[Cells], absent_is_missing: bool) -> Frame:
        frame = super().read_columns(names, columns, absent_is_missing)
        places = _places(self._wanted(frame), names)
        return self._with(frame, [None if place is None else columns[place] for place in places], absent_is_missing)

    def read_matrix(self, cells: Cells, width: int) -> Frame:
        frame = super().read_matrix(cells, width)
        places = _places(self._wanted(frame), self.inputs)
        return self._with(frame, [None if place is None else cells[place::width] for place in places], False)
