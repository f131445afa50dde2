"""Answered requests as they wait to be logged, and their rows joined again."""

import struct
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain, count
from typing import Any, NamedTuple, Self

import numpy as np

from algorithms.features.frame import MISSING, Column, Frame, Labels
from algorithms.numerics.arrays import Array
from algorithms.schema import Label
from service.monitoring.reading import FrameWithCells
from service.tables.single_row import SingleRow

# What a waiting request, row and cell are reckoned to take, with what writing them takes.
_BYTES_A_REQUEST, _BYTES_A_ROW, _BYTES_A_CELL = 1000, 200, 16
_RECENT_ROWS = 64


def _cells_of(frame: Frame) -> Mapping[str, list[Any]]:
    return frame.cells if isinstance(frame, FrameWithCells) else {}


def _text_bytes(values: Iterable[object]) -> int:
    return sum([len(value) for value in values if type(value) is str])


class BufferedRequest(NamedTuple):
    """The rows of one request. Its frame is flattened, since thousands of whole ones are slow to keep and to join."""

    ids: Sequence[str]
    predictions: list[Array]
    """Each target's."""
    cells: Mapping[str, list[Any]]
    """Those of a `FrameWithCells`."""
    columns: Mapping[str, Column]
    numbers: bytes
    codes: bytes
    levels: tuple[Label | None, ...]
    """Of one column after another. None is missing."""
    level_counts: tuple[int, ...]
    one_row_each: bool = False
    """Whether each row was a request of its own, as those of `SingleRowRequests` were."""

    @classmethod
    def of(cls, ids: Sequence[str], frame: Frame, predictions: list[Array]) -> Self:
        """From a frame as a reader gives it."""
        numbers, codes = frame.numbers.tobytes(), frame.codes.tobytes()
        levels, counts = tuple(chain(*frame.levels)), tuple(map(len, frame.levels))
        return cls(ids, predictions, _cells_of(frame), frame.columns, numbers, codes, levels, counts)

    def size(self) -> int:
        """The bytes that it is reckoned to take."""
        size = _BYTES_A_REQUEST + len(self.ids) * (_BYTES_A_ROW + _BYTES_A_CELL * (len(self.columns) + len(self.cells)))
        return size + _text_bytes(chain(self.levels, *self.cells.values()))


class SingleRowRequests:
    """Requests of a single row that came one after another. Kept together, each costs little to add and to join.

    Rows are moved into columns a few dozen at a time, while their objects are still in the processor's cache.
    """

    def __init__(self, first: SingleRow, targets: int) -> None:
        self._columns = first.columns
        self._ids: list[str] = []
        self._recent: list[tuple[SingleRow, list[Array]]] = []
        self._numbers, self._pack = bytearray(), struct.Struct(f"{len(first.number_cells)}d").pack
        self._codes: list[list[int]] = [[] for _ in first.label_cells]
        self._levels: list[dict[Label | None, int]] = [defaultdict(count().__next__) for _ in first.label_cells]
        """Each gives a new label the next code."""
        self._predictions: list[list[Array]] = [[] for _ in range(targets)]
        self._cells: dict[str, list[Any]] = {name: [] for name in _cells_of(first)}
        self._row_bytes = _BYTES_A_ROW + _BYTES_A_CELL * (len(self._columns) + len(self._cells))

    def add(self, row_id: str, row: SingleRow, predictions: list[Array]) -> int:
        """Keeps a row, which must come from the first row's reader, and gives the bytes that it is reckoned to take."""
        if len(self._recent) == _RECENT_ROWS:
            self._move_recent()
        self._ids.append(row_id)
        self._recent.append((row, predictions))
        size = self._row_bytes + sum(map(len, map(str, row.label_cells)))
        return size + _text_bytes(chain(*_cells_of(row).values())) if self._cells else size

    def _move_recent(self) -> None:
        (rows, predictions), self._recent = zip(*self._recent, strict=True), []
        self._numbers += b"".join([self._pack(*row.number_cells) for row in rows])
        columns = zip(*[row.label_cells for row in rows], strict=True)
        for codes, seen, labels in zip(self._codes, self._levels, columns, strict=True):
            codes += map(seen.__getitem__, labels)
        for kept, values in zip(self._predictions, zip(*predictions, strict=True), strict=True):
            kept.append(np.concatenate(values))
        for name, cells in self._cells.items():
            cells += [_cells_of(row)[name][0] for row in rows]

    def as_request(self) -> BufferedRequest:
        """All its rows, once the last has been added."""
        self._move_recent()
        levels = tuple(chain(*self._levels)), tuple(map(len, self._levels))
        frame = self._columns, bytes(self._numbers), np.array(self._codes, np.int32).T.tobytes(), *levels
        return BufferedRequest(
            self._ids, list(map(np.concatenate, self._predictions)), self._cells, *frame, one_row_each=True
        )


def as_labels(values: Sequence[Label | None]) -> Labels:
    """A column of these values, in which None is missing."""
    levels = [value for value in dict.fromkeys(values) if value is not None]
    codes: dict[Label | None, int] = {level: code for code, level in enumerate(levels)}
    codes[None] = MISSING
    return Labels(np.fromiter(map(codes.__getitem__, values), np.int32, len(values)), levels)


def join(requests: Sequence[BufferedRequest], sizes: Sequence[int]) -> Frame:
    """The frames of requests of these sizes, which have the same columns, one after another."""
    *_, columns, all_numbers, all_codes, all_levels, level_counts, _ = zip(*requests, strict=True)
    numbers = np.frombuffer(bytearray().join(all_numbers), np.float64).reshape(sum(sizes), -1)
    codes = np.frombuffer(bytearray().join(all_codes), np.int32).reshape(sum(sizes), -1)
    counts = np.fromiter(chain.from_iterable(level_counts), np.int64)
    starts = np.repeat((np.cumsum(counts) - counts).reshape(len(requests), -1), sizes, axis=0)
    values = np.fromiter(chain(*all_levels), object)
    slots = np.repeat(np.tile(np.arange(codes.shape[1]), len(requests)), counts)
    ends = np.cumsum(np.bincount(slots, minlength=codes.shape[1]))
    joined_codes, levels = np.full(len(values) + 1, MISSING, np.int32), []
    for own in np.split(np.argsort(slots, kind="stable"), ends)[:-1]:
        labels = as_labels(values[own].tolist())
        joined_codes[own] = labels.codes
        levels.append(labels.levels)
    return Frame(columns[0], numbers, joined_codes[np.where(codes == MISSING, -1, starts + codes)], levels)
