"""Accounts for each row below a table's header, in a text file or a sheet: kept, refused or warned of."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from algorithms.errors import InputError, listing, quote, warn
from service.tables.formats.layout import Layout, Record, is_blank, is_ruling
from service.tables.formats.row_fit import COMMENT, Row
from service.tables.formats.totals import ends_with_totals
from service.tables.names import fold
from service.tables.values import spell

_ROW_COUNT = re.compile(r"[(\[]\d+ rows?\b.*[)\]]")
_NOTE_START = re.compile(r"©|_{5}|(?:(?:data )?sources?|(?:foot)?notes?|quellen?|fuentes?|font[ei]|bron) ?:", re.I)
_NOTE_MARK = re.compile(r"\W{0,3}(?:\d\d?|[a-z]{1,2}|[A-Z])?\W?")
NOTE_ROWS = 50
"""How many rows of notes there may be, if the first says that they are notes."""
_UNMARKED_NOTE_ROWS = 10


class RaggedRow(InputError):
    """A row has more or fewer cells than the first."""


class HeaderRepeats:
    """Finds the header where it comes again, in any case, as in files that were joined or printed in pages."""

    def __init__(self, layout: Layout) -> None:
        self._rows = layout.header_rows if layout.width > 1 else ()
        self._next = 0
        self.position = 0
        self.spellings: frozenset[Any] = frozenset()
        """What a row must have at `position` to be worth a closer look."""
        if self._rows:
            first = self._rows[0]
            self.position = max((index for index, cell in enumerate(first.cells) if cell), default=0)
            name = first.cells[self.position]
            self.spellings = frozenset({first.raw[self.position], name, name.lower(), name.upper(), name.title()})

    def match(self, cells: Sequence[Any]) -> bool:
        """Whether this is the header's first row, or the one that follows those just seen."""
        if self._next and self._next < len(self._rows) and _is_alike(cells, self._rows[self._next]):
            self._next += 1
        elif len(cells) > self.position and cells[self.position] in self.spellings:
            self._next = int(_is_alike(cells, self._rows[0]))
        else:
            self._next = 0
        return self._next > 0


def _is_alike(cells: Sequence[Any], row: Row) -> bool:
    return [fold(spell(cell)) for cell in cells] == list(map(fold, row.cells))


def data_rows(records: Iterable[Record], layout: Layout, *, strict: bool = False) -> Iterator[Sequence[Any]]:
    """The rows of data, each `layout.width` cells long. `strict` also warns of empty rows at either end."""
    width, repeats = layout.width, HeaderRepeats(layout)
    gaps: list[int] = []
    notes: list[Record] = []
    empty: list[int] = []
    others: list[int] = []
    after_gap = False
    for line, cells in records:
        if line < layout.data_line:
            if strict and line > layout.first_line and is_blank(cells) and (len(cells) == width or width == 1):
                empty.append(line)
            continue
        if is_blank(cells):
            after_gap = True
            # A bare blank line is spacing, but a row of empty cells could have been meant as a row.
            if len(cells) == width or width == 1:
                gaps.append(line)
        elif ((len(cells) != width and _is_comment_or_ruling(cells)) or repeats.match(cells)) and not _is_known_row(
            (line, cells), layout
        ):
            others.append(line)
            after_gap = after_gap or is_ruling(cells)
        elif (
            width > 1
            and len(notes) < (NOTE_ROWS if notes and starts_notes(notes[0][1][0]) else _UNMARKED_NOTE_ROWS)
            and _is_note(cells, width, after_gap, bool(notes))
            and not _is_known_row((line, cells), layout)
        ):
            notes.append((line, cells))
        else:
            if after_gap or notes:
                yield from (_to_width(note, layout) for note in notes)
                empty += gaps
                gaps, notes, after_gap = [], [], False
            yield cells if len(cells) == width else _to_width((line, cells), layout)
    if empty := empty + (gaps if strict else []):
        warn("empty_rows", f"Rows without any value were left out, at line {listing(empty)}.")
    if others := others + [line for line, _ in notes]:
        warn("lines_skipped", f"Comments, notes or repeated headers were left out, at line {listing(others)}.")


def _is_known_row(record: Record, layout: Layout) -> bool:
    """Whether a line that looks like something else is a row all the same, with a warning if so."""
    try:
        if layout.is_row is None or not layout.is_row(_to_width(record, layout)):
            return False
    except RaggedRow:
        return False
    warn("doubtful_rows", "Lines that look like notes, totals or a header can be read as rows, so they were predicted.")
    return True


def _is_comment_or_ruling(cells: Sequence[Any]) -> bool:
    return bool(COMMENT.match(spell(cells[0]))) or is_ruling(cells)


def starts_notes(cell: Any) -> bool:
    """Whether a cell says that it is a note, as `Source: ...` does."""
    return isinstance(cell, str) and bool(_NOTE_START.match(cell))


def _is_note(cells: Sequence[Any], width: int, after_gap: bool, after_note: bool) -> bool:
    """Whether the row would be a footnote, if no data came after it."""
    if not (after_gap or after_note) and len(cells) == width and (cells[-1] != "" or not starts_notes(cells[0])):
        return False
    *marks, text = [text for text in map(spell, cells) if text] or [""]
    is_phrase = " " in text and any(map(str.isalpha, text))
    if marks:  # as in "p,provisional"
        is_key = after_note and len(marks) == 1 and width > 2 and bool(_NOTE_MARK.fullmatch(marks[0]))
        return is_key and (is_phrase or text.islower())
    return starts_notes(text) or bool(_ROW_COUNT.fullmatch(text)) or (is_phrase and (after_gap or after_note))


def _to_width(record: Record, layout: Layout) -> list[Any]:
    """Adds or drops empty cells at a row's end to give it the table's width, or raises `RaggedRow`."""
    line, cells = record
    width = layout.width
    if is_blank(cells[width:]) and (len(cells) >= width or (layout.header and is_blank(layout.header[len(cells) :]))):
        return [*cells, *[""] * width][:width]
    count = f"{len(cells)} cell{'s' * (len(cells) != 1)}"
    message = f"Line {line} has {count}, starting with {quote(cells[0])}, but line {layout.first_line} has {width}."
    remedy = "Mend it, or quote cells that hold the delimiter. An upload also takes delimiter= and skip_rows=."
    raise RaggedRow("ragged_row", f"{message} {remedy}")


def without_totals(rows: list[Sequence[Any]], layout: Layout) -> list[Sequence[Any]]:
    """The rows of data, but for a last one that adds up the others."""
    is_data = None if layout.is_row is None else lambda: _is_known_row((layout.data_line, rows[-1]), layout)
    is_total = ends_with_totals(
        layout.width, len(rows), lambda index, part: [row[index] for row in rows[part]], is_data
    )
    return rows[:-1] if is_total else rows
