"""Finds what separates the cells of a text file, from its first lines."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import dropwhile, islice

from service.tables.dates import read_date
from service.tables.formats.dialect import Dialect, records
from service.tables.formats.layout import is_ruling
from service.tables.formats.row_fit import CLEAR_COMMENT
from service.tables.numbers import read_number

_Rows = Sequence[Sequence[str]]

_CHARACTERS = ("\t", ";", "|", ",")
"""In order of preference, where two split a file equally well: the rarer in ordinary text goes first."""
_OTHER_DELIMITER = re.compile(r"[\t;|,]")
_SEVERAL_NUMBERS = re.compile(r"\d\.? +-?\.?\d")
_SAMPLE_LINES = 100
_SAMPLE_BYTES = 1 << 18
_JUDGED_ROWS = 10
_JUDGED_COLUMNS = 20


def find_delimiter(text: bytes) -> str:
    """The delimiter that splits the first lines most evenly and cleanly, or `none` for a single column."""
    head = _head(text)
    content = "\n".join(head).encode()
    scores = {"none": 0.0}
    spaces_may_separate = True
    for delimiter in _CHARACTERS:
        rows = _rows(content, delimiter) if delimiter.encode() in content else []
        if _is_table(rows) and not (delimiter == "," and _commas_are_in_values(rows, head)):
            scores[delimiter] = _score(rows, split=sum(len(cells) > 1 for cells in rows))
            if delimiter == "\t" and _is_even(rows) and not any(map(_has_several_numbers, rows[-1])):
                spaces_may_separate = False
    for delimiter in ("whitespace", "aligned") if spaces_may_separate else ():
        rows = _rows(content, delimiter)
        if _is_table(rows) and _spaces_separate(rows, head):
            # Spaces split titles too, so only the rows that they split evenly count.
            scores[delimiter] = _score(rows, split=_commonest_width(rows)[1])
    return max(scores, key=scores.__getitem__)


def _head(text: bytes) -> list[str]:
    lines = re.split(r"\r\n?|\n", text[:_SAMPLE_BYTES].decode(errors="ignore"))
    # A cut line would look ragged.
    if len(text) > _SAMPLE_BYTES and len(lines) > 1:
        lines.pop()
    uncommented = (line for line in lines if not CLEAR_COMMENT.match(line))
    return list(islice(dropwhile(lambda line: not line.strip(), uncommented), _SAMPLE_LINES))


def _rows(content: bytes, delimiter: str) -> _Rows:
    return [cells for _, cells in records(content, Dialect(delimiter)) if not is_ruling(cells)]


def _below_titles(rows: _Rows) -> _Rows:
    return list(dropwhile(lambda cells: len(cells) == 1, rows))


def _commonest_width(rows: _Rows) -> tuple[int, int]:
    """Of the rows with several cells, the commonest number of cells, and how many rows have it."""
    return Counter(len(cells) for cells in rows if len(cells) > 1).most_common(1)[0]


def _is_even(rows: _Rows) -> bool:
    return 3 * _commonest_width(rows)[1] >= 2 * len(_below_titles(rows))


def _is_table(rows: _Rows) -> bool:
    """Whether the first line splits, or most of those below a title do."""
    table = _below_titles(rows)
    if len(table) in (0, len(rows)):
        return bool(table)
    return _is_even(rows) and len(table) >= min(2, len(rows) - 1)


def _is_value(text: str) -> bool:
    return bool(read_number(text.strip()) or read_date(text.strip()))


def _has_several_numbers(cell: str) -> bool:
    return bool(_SEVERAL_NUMBERS.search(cell)) and not _is_value(cell)


def _has_value_column(rows: _Rows) -> bool:
    width, _ = _commonest_width(rows)
    columns = zip(*(cells for cells in rows[-_JUDGED_ROWS:] if len(cells) == width), strict=True)
    return any(2 * sum(map(_is_value, column)) >= len(column) for column in islice(columns, _JUDGED_COLUMNS))


def _starts_with_lone_name(rows: _Rows, head: Sequence[str]) -> bool:
    """A title stands apart from its table, but a single column's name stands right above its values."""
    return len(rows[0]) == 1 and len(rows[1]) > 1 and bool(head[1].strip())


def _commas_are_in_values(rows: _Rows, head: Sequence[str]) -> bool:
    """Whether this is one named column of values such as `1,5` or `Smith, Jo`."""
    if len(rows[0]) > 1:
        return False
    first = _below_titles(rows)[0]
    if read_number(",".join(first)) or read_date(", ".join(first)):
        return True
    is_prose = all(", " in line for line in head if "," in line)
    return _starts_with_lone_name(rows, head) and is_prose and not _has_value_column(rows)


def _spaces_separate(rows: _Rows, head: Sequence[str]) -> bool:
    """Whether these are columns, rather than one column of values such as `12 Main St` or `1 Jan 2024`."""
    if not _is_even(rows):
        return False
    last = " ".join(rows[-1])
    number = read_number(last)
    if read_date(last) or (number and number.unit):
        return False
    if _starts_with_lone_name(rows, head) and any(map(_is_value, rows[1])):
        return False
    return _has_value_column(rows) or 2 * sum("  " in line.strip() for line in head) > len(rows)


def _score(rows: _Rows, split: int) -> float:
    cells = [cell for row in (*rows[:3], *rows[-3:]) for cell in row[:_JUDGED_COLUMNS]]
    untidy = sum(
        _has_several_numbers(cell) or (bool(_OTHER_DELIMITER.search(cell.strip())) and not _is_value(cell))
        for cell in cells
    )
    return (split + _commonest_width(rows)[1]) / len(rows) + (1 - untidy / len(cells)) / 2
