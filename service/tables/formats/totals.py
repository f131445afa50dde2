"""Finds a row that adds up the others, whatever its label.

A last row holds totals if its label has a word such as `Total` and its figures are within 1% of their columns' sums, or
if that word stands alone or among numbers. Under any other label, or none, at least two figures, and a quarter of them
all, must be within 0.1% of sums of six numbers between them. Counts under 20 may add up by chance, so they need the
word alone as their label. Subtotals are found by such a word and their sums, in the first 1,024 rows and three columns.
"""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import pairwise
from typing import Any, Literal

from algorithms.errors import listing, warn
from service.tables.formats.row_fit import kind_of
from service.tables.numbers import read_number
from service.tables.values import spell

Cells = Callable[[int, slice], Sequence[Any]]
"""Gives some rows' cells in the column at a position."""

_WORDS = r"(?:sub)?totals?|totale|totaal|sum|(?:zwischen)?summe|(?:ins)?gesamt|somme|итого|合计"
_TOTAL = re.compile(rf"(?:(?:grand|overall) )?(?:{_WORDS}):?", re.I)
_MENTION = re.compile(rf"\b(?:{_WORDS})\b", re.I)
# Totals are often of the unrounded figures. Without a label that says so, one must be nearer.
_LABELLED_TOLERANCE, _TOLERANCE = 0.01, 0.001
_JUDGED_COLUMNS = 32
_SUMMARY_ROWS = 5
_LABEL_COLUMNS, _LABEL_LENGTH = 3, 60
_GROUPS_TRIED = 3
_NEAR_ROWS = (16, 1024)
# With fewer terms, as in 1, 2, 3, chance makes too many sums.
_TERMS_TO_DOUBT, _TERMS_TO_BE_SURE = 3, 6
# So it does with small counts, however many of them there are.
_SMALL_COUNT = re.compile(r"1?\d(?:[.,]0)?")
# The other figures may be rates and means.
_SHARE_OF_SUMS = 0.25


def ends_with_totals(width: int, rows: int, cells: Cells, is_data: Callable[[], bool] | None = None) -> bool:
    """Whether the last row holds totals, with a warning if so.

    `is_data` can overrule that. Without it, subtotals and a row that only may hold totals draw a warning too.
    """

    def shown(row: int) -> str:
        texts = (spell(cells(index, slice(row, row + 1))[0]) for index in range(min(width, _JUDGED_COLUMNS)))
        return listing(filter(None, texts))

    verdict = _judge(width, rows, cells, first=False)
    is_total = verdict == "sure" and not (is_data and is_data())
    if is_total:
        warn("totals_row", f"The last row ({shown(rows - 1)}) holds totals and was left out.")
    if is_data is not None:
        return is_total
    if (row := _first_subtotal(width, rows - 1, cells)) is not None:
        message = f"Row {row + 1:,} ({shown(row)}) adds up the rows above it, but was kept, as were any others like it."
        warn("doubtful_total", f"{message} If they are subtotals, remove them.")
    elif not is_total and (row := rows - 1 if verdict else _other_total(width, rows, cells)) is not None:
        warn("doubtful_total", f"Row {row + 1:,} ({shown(row)}) may hold totals, but was kept. If so, remove it.")
    return is_total


def _first_subtotal(width: int, rows: int, cells: Cells) -> int | None:
    """The index of an early row whose label mentions a total, and that adds up the rows since the last such."""
    labelled: set[int] = set()
    for index in range(min(width - 1, _LABEL_COLUMNS)):
        column = cells(index, slice(min(rows, _NEAR_ROWS[-1])))
        short = (cell for cell in set(column) if isinstance(cell, str) and len(cell) <= _LABEL_LENGTH)
        labels = set(filter(_MENTION.search, short))
        labelled.update(row for row, cell in enumerate(column) if cell in labels)
    for last, row in pairwise([-1, *sorted(labelled)[:_GROUPS_TRIED]]):
        if _judge(width, row - last, partial(_from_row, cells, last + 1), first=False) == "sure":
            return row
    return None


def _from_row(cells: Cells, start: int, index: int, part: slice) -> Sequence[Any]:
    return cells(index, slice(start + part.start, start + part.stop))


def _other_total(width: int, rows: int, cells: Cells) -> int | None:
    """The index of a row of totals that comes first, or that only means and the like follow."""
    start = max(rows - _SUMMARY_ROWS, 0)
    for index in range(min(width, 2)):
        for row, cell in enumerate(cells(index, slice(start, rows - 1)), start):
            if _TOTAL.fullmatch(spell(cell)) and _judge(width, row + 1, cells, first=False):
                return row
    return 0 if _judge(width, rows, cells, first=True) else None


def _judge(width: int, rows: int, cells: Cells, *, first: bool) -> Literal["sure", "unsure"] | None:
    """Whether the last or the first row has a label of its own and the sums of the other rows."""
    if rows < 3:
        return None

    def others(index: int, most: int = rows) -> Sequence[Any]:
        return cells(index, slice(1, 1 + most) if first else slice(max(rows - 1 - most, 0), rows - 1))

    own = slice(0, 1) if first else slice(rows - 1, rows)
    judged = [index for index in range(width) if not _JUDGED_COLUMNS <= index < width - _JUDGED_COLUMNS]
    row = {index: spell(cells(index, own)[0]) for index in judged}
    figures = [index for index, cell in row.items() if (number := read_number(cell)) and (number.point or number.comma)]
    label = next((index for index, cell in row.items() if _TOTAL.fullmatch(cell)), None)
    if label is not None:
        labels = {spell(cell) for cell in set(others(label))}
        if row[label] in labels:
            return None
        # A label that stands among numbers, or alone, is no row of data even if nothing adds up.
        is_alone = not any(cell for index, cell in row.items() if index > label)
        if is_alone or all(read_number(text) for text in labels if text):
            return "sure"
        return "sure" if any(_terms(row[index], others(index), _LABELLED_TOLERANCE) for index in figures) else "unsure"
    labels = {
        cell
        for index, cell in row.items()
        if (not cell or kind_of(cell) == "word") and cell not in map(spell, others(index, _NEAR_ROWS[0]))
    }
    if not labels:
        return None
    is_mentioned = any(map(_MENTION.search, labels))
    least = 1 if is_mentioned else _SHARE_OF_SUMS * len(figures)
    # Most rows are ruled out by their neighbours, without a pass over the table.
    possible = figures
    for most in _NEAR_ROWS:
        possible = [index for index in possible if _may_add_up(row[index], others(index, most))]
        if len(possible) < least:
            return None
    tolerance = _LABELLED_TOLERANCE if is_mentioned else _TOLERANCE
    sums = {index: terms for index in possible if (terms := _terms(row[index], others(index), tolerance)) > 1}
    if not sums or len(sums) < least:
        return None
    telling = [terms for index, terms in sums.items() if not _SMALL_COUNT.fullmatch(row[index])]
    if is_mentioned:
        return "sure" if telling and len(sums) >= _SHARE_OF_SUMS * len(figures) else "unsure"
    if len(telling) > 1 and sum(telling) >= _TERMS_TO_BE_SURE:
        return "sure"
    return "unsure" if 2 * len(sums) >= len(figures) and sum(sums.values()) >= _TERMS_TO_DOUBT else None


def _sums(total: str, cells: Sequence[Any]) -> Iterator[tuple[float, float, int]]:
    """Under each decimal mark that suits them: the total, the sum of the cells, and how many are not zero."""
    counts = Counter(cells)
    numbers = [(number, count) for cell, count in counts.items() if (number := read_number(spell(cell)))]
    own = read_number(total)
    readings = [
        (own and own.point, [(number.point, count) for number, count in numbers if number.point]),
        (own and own.comma, [(number.comma, count) for number, count in numbers if number.comma]),
    ]
    for value, terms in readings:
        if value and len(terms) == max(len(terms) for _, terms in readings):
            yield value, sum(term * count for term, count in terms), sum(count for _, count in terms)


def _may_add_up(total: str, cells: Sequence[Any]) -> bool:
    """Whether the total is as large as these cells, some of its terms, add up to."""
    return any(abs(part) <= abs(value) * (1 + _LABELLED_TOLERANCE) for value, part, _ in _sums(total, cells))


def _terms(total: str, cells: Sequence[Any], tolerance: float) -> int:
    """How many cells, zeros aside, add up to the total; none if they do not."""
    sums = _sums(total, cells)
    return next((terms for value, added, terms in sums if math.isclose(value, added, rel_tol=tolerance)), 0)
