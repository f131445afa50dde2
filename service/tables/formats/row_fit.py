"""The test by which headers are told from data: how a row's cells compare with the columns below them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, Literal

from service.tables.dates import read_date
from service.tables.numbers import UNITS, read_number
from service.tables.values import BOOLEANS, MISSING_VALUES, PLACEHOLDER, spell

Kind = Literal["missing", "word", "value", "date"]

COMMENT = re.compile(r"#|//|%|```")
CLEAR_COMMENT = re.compile(r"(#|//|%) |```")
"""With the space, it cannot be a value such as `#ff0000`."""
YEARS = range(1800, 2101)
MAX_HEADER_ROWS = 6

_DASH = re.compile(r"[-–—]{1,2}")
_UNIT = re.compile(r"[(\[].*[)\]]|[a-zµμ%°]{1,4}/[a-zµμ]{1,3}\^?[23²³]?", re.I)
# Something in brackets, a question, a survey tool's JSON, or a type. 15s and 14n are the types of RDB files.
_REMARK = re.compile(
    r"[(\[{<].*[)\]}>]|.{3,}\?|\d+[sdn]|(?:u?int|float|[iuf](?=\d))(?:8|16|32|64)?|(?:var)?char(?:\(\d+\))?"
    r"|integer|long|double|real|decimal|number|numeric|continuous|discrete|nominal|ordinal|categorical|category"
    r"|factor|string|str|text|character|object|bool|boolean|logical|date|time|datetime|timestamp",
    re.I | re.S,
)
_JUDGED_COLUMNS = 32
_JUDGED_ROWS = 30
_MANY_ROWS = 10
_AXIS_MIN_COLUMNS = 6


def kind_of(text: str) -> Kind:
    """What a cell holds. A `value` is a number, a bound such as `<0.5`, or a boolean."""
    if text.lower() in MISSING_VALUES or _DASH.fullmatch(text):
        return "missing"
    # T and F are names too often to count as booleans here.
    if (len(text) > 1 and text.lower() in BOOLEANS) or read_number(text.lstrip("<>≤≥ ")):
        return "value"
    return "date" if read_date(text) else "word"


@dataclass(frozen=True)
class Row:
    """A row near the top of a file."""

    line: int
    raw: Sequence[Any]
    after_gap: bool
    """Whether a blank line stands above it."""

    @cached_property
    def cells(self) -> list[str]:
        """The cells as clean text."""
        return [spell(cell) for cell in self.raw]

    @cached_property
    def filled(self) -> int:
        """How many cells are not empty."""
        return len(self.cells) - self.cells.count("")

    @cached_property
    def judged(self) -> list[str]:
        """The cells at either end, which are enough to judge a wide row by."""
        cells = list(self.raw)
        del cells[_JUDGED_COLUMNS:-_JUDGED_COLUMNS]
        return [spell(cell) for cell in cells]

    @cached_property
    def kinds(self) -> list[Kind]:
        """What each judged cell holds."""
        return [kind_of(cell) for cell in self.judged]

    @cached_property
    def numbers(self) -> list[float]:
        """The numbers among the judged cells."""
        return [number.point for number in map(read_number, self.judged) if number and number.point is not None]

    @property
    def has_values(self) -> bool:
        """Whether it holds a number, a date or a boolean."""
        return "value" in self.kinds or "date" in self.kinds

    @property
    def starts_as_comment(self) -> bool:
        """Whether it starts as a comment does."""
        return bool(COMMENT.match(spell(self.raw[0])))


class RowFit:
    """How a row compares with the rows below it. Columns are counted among the judged ones."""

    def __init__(self, row: Row, below: Sequence[Row]) -> None:
        self._row = row
        peers = [peer for peer in below if len(peer.raw) == len(row.raw)]
        # More rows of the header may come first, and all of it may come again.
        start = next((index for index, peer in enumerate(peers[:MAX_HEADER_ROWS]) if peer.has_values), 0)
        self._peers = peers[start:]
        self._near = [peer for peer in self._peers[:_JUDGED_ROWS] if peer.raw != row.raw]
        self._typed: set[int] = set()
        self.values = 0
        """How many cells are numbers, dates or booleans above more of the same."""
        self.misfits: list[str] = []
        """The words above numbers, dates or booleans, and a series of dates above numbers."""
        self.gaps = 0
        """How many cells are empty above numbers, dates or booleans that never are."""
        for index, kinds in enumerate(zip(*(peer.kinds for peer in self._near), strict=True)):
            if kinds.count("value") + kinds.count("date") <= 2 * kinds.count("word"):
                continue
            self._typed.add(index)
            kind = row.kinds[index]
            if kind == "missing":
                self.gaps += not row.judged[index] and "missing" not in kinds
            elif kind == "word" or (kind == "date" and kind not in kinds and row.kinds.count(kind) > 1):
                self.misfits.append(row.judged[index])
            else:
                self.values += 1

    @cached_property
    def _columns(self) -> list[tuple[str, ...]]:
        peers = [peer for peer in self._peers if not (self.misfits and peer.raw == self._row.raw)]
        return list(zip(*(peer.judged for peer in peers), strict=True))

    @cached_property
    def known(self) -> int:
        """How many cells come again in their column, as values do and names do not."""
        cells = zip(self._row.judged, self._columns, strict=False)
        return sum(bool(cell) and cell in column and not _DASH.fullmatch(cell) for cell, column in cells)

    @cached_property
    def new(self) -> int:
        """How many cells do not come again, in columns whose other cells mostly do."""
        cells = zip(self._row.judged, self._columns, strict=False)
        return sum(bool(cell) and cell not in column and 2 * len(set(column)) <= len(column) for cell, column in cells)

    @property
    def names(self) -> set[str]:
        """The misfits that could be names, unlike `...` and `#DIV/0!`."""
        return {cell for cell in self.misfits if not PLACEHOLDER.fullmatch(cell)}

    @property
    def is_heading(self) -> bool:
        """Whether it has only a label, such as `GEO (Labels)`, above many rows that all have their figures."""
        return self._row.filled == 1 and self.gaps > 1 and len(self._near) >= _MANY_ROWS

    @property
    def is_clear_header(self) -> bool:
        """Whether nearly all its cells above numbers and dates are names."""
        return len(self.misfits) > 2 * self.values or self.is_axis

    @property
    def is_header(self) -> bool:
        """Whether it is more likely a header than data, given that it comes first."""
        if self.misfits or self.values:
            return len(self.misfits) >= self.values or self.is_axis
        return self.is_axis or ("word" in self._row.kinds and (not self.known or self.known < self.new))

    @cached_property
    def is_axis(self) -> bool:
        """Whether its numbers are names: years, wavelengths, or pandas' 0, 1, 2."""
        numbers = self._row.numbers
        if not (numbers and self._near):
            return False
        if all(number in YEARS for number in numbers):
            return self._are_years_names(numbers)
        if len(numbers) < 2 or not _is_rising(numbers):
            return False
        others = [peer.numbers for peer in self._near]
        if numbers[:3] == [0, 1, 2] and any(not number.is_integer() for other in others for number in other[:3]):
            return True
        is_series = len(numbers) >= _AXIS_MIN_COLUMNS or numbers[:3] == [1, 2, 3]
        return is_series and "word" in self._row.kinds and not any(map(_is_rising, others))

    def _are_years_names(self, years: Sequence[float]) -> bool:
        """The less orderly they are, the less the numbers below may look like years."""
        others = [peer.numbers for peer in self._near if peer.numbers]
        numbers = [number for other in others for number in other]
        if len(set(years)) == 1:
            is_apart = not any(YEARS.start / 2 < number < YEARS.stop * 2 for number in numbers)
            return (
                is_apart and "word" in self._row.kinds and len(others) > 2 and not all(map(float.is_integer, numbers))
            )
        if any(all(number in YEARS for number in other) for other in others):
            return False
        is_orderly = _is_rising(years) or max(years) - min(years) < len(years)
        return is_orderly or 10 * sum(number in YEARS for number in numbers) <= len(numbers)

    @cached_property
    def is_annotation(self) -> bool:
        """Whether it holds units, types, questions or codes, which describe the columns but do not name them."""
        row = self._row
        filled = {index for index, cell in enumerate(row.judged) if cell}
        remarks = set(filter(self._is_remark, filled))
        if row.has_values:  # (12) and 5s are numbers too, unless the whole row is like them
            return remarks == filled and len(filled) > 1
        dashes = {index for index in filled if _DASH.fullmatch(row.judged[index])}
        if filled - self._units - remarks - dashes:
            return False
        return bool((self._units | remarks) & self._typed) or (len(remarks | dashes) > 1 and not self.known)

    @property
    def has_units(self) -> bool:
        """Whether it has more units above numbers than it has other words above words."""
        words = {index for index, kind in enumerate(self._row.kinds) if kind == "word"}
        units = self._units & self._typed
        return not self._row.has_values and len(units) > len(words - self._typed - self._units)

    @cached_property
    def _units(self) -> set[int]:
        cells = enumerate(zip(self._row.judged, self._row.kinds, strict=True))
        units = {index for index, (cell, kind) in cells if kind == "word" and (cell in UNITS or _UNIT.fullmatch(cell))}
        return {index for index in units if not self._is_withheld_figure(index)}

    def _is_withheld_figure(self, index: int) -> bool:
        """Whether the cell comes again among numbers, as the `[c]` or `(D)` of a withheld figure does."""
        cell = self._row.judged[index]
        return index in self._typed and any(peer.judged[index] == cell and peer.has_values for peer in self._peers)

    def _is_remark(self, index: int) -> bool:
        if not (self._near and _REMARK.fullmatch(self._row.judged[index])):
            return False
        # The lower half, since the next rows may be remarks too.
        return not any(_REMARK.fullmatch(peer.judged[index]) for peer in self._near[len(self._near) // 2 :])


def _is_rising(numbers: Sequence[float]) -> bool:
    return all(low < high for low, high in pairwise(numbers))
