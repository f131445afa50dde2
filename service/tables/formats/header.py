"""Guesses from the first rows of an uploaded text file or sheet where its table starts, and its header."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise

from algorithms.errors import InputError, listing, quote, warn
from service.tables.formats.header_rows import (
    adjoins,
    has_only_labels,
    header_end,
    is_doubtful,
    lacks_names,
    metadata_end,
    names_of,
    repeats_a_word,
    spans,
    stands_alone,
    warn_of_left_out,
)
from service.tables.formats.layout import Layout, Record, is_blank, is_ruling
from service.tables.formats.row_fit import CLEAR_COMMENT, MAX_HEADER_ROWS, Row, RowFit
from service.tables.schemas import ReadOptions

ROWS_ABOVE = 60
"""How far down a header is looked for."""
ROWS_OF_DETAILS = 10
"""How far down it is looked for on weaker signs, such as a blank line above it."""


def find_layout(
    sample: Sequence[Record], options: ReadOptions, *, row_names: bool = False, merged: bool = False
) -> Layout:
    """Finds an upload's header and first row.

    `row_names` allows a header one cell short, as R and pandas print it. `merged` says that the file has itself
    filled in the names that span several columns.
    """
    count = options.header_rows
    has_header = options.header if count is None else count > 0
    if options.header not in (None, has_header):
        message = f"header={str(options.header).lower()} contradicts header_rows={count}. Pass one of them."
        raise InputError("invalid_header", message, ["header_rows"])
    rows, width = filled_rows(sample, row_names and has_header is not False)
    top = 0 if count and options.skip_rows is not None else _find_top(rows, width, has_header, merged and not count)
    if has_header is None:
        has_header = RowFit(rows[top], rows[top + 1 :]).is_header
    if has_header:
        return _around_header(rows, top, count, merged)
    warn_of_title(rows, top)
    first = rows[top]
    if options.header is count is None:
        message = f"Line {first.line} looks like data, so the columns are named c1, c2, and so on."
        warn("no_header", f"{message} If it holds their names, pass header=true.")
    return Layout(None, len(first.raw), first.line, first.line)


def _around_header(rows: list[Row], fullest: int, count: int | None, merged: bool) -> Layout:
    """The layout whose header has the row `fullest`, and `count` rows if that is given."""
    top, end = fullest, fullest + 1
    while top and end - top < (count or MAX_HEADER_ROWS) and spans(rows[top - 1], rows[top]):
        top -= 1
    stop = header_end(rows, top, end)
    if count:
        # If it has more rows than were found and plain data follows, the others were taken for titles.
        is_data = stop < len(rows) and rows[stop].has_values
        while is_data and top and stop - top < count and adjoins(rows[top - 1], rows[top]):
            top -= 1
        stop = top + count
    warn_of_title(rows, top)
    if stop >= len(rows):
        remedy = "Lower header_rows." if count else "If that is a row, upload it with header=false."
        raise InputError("no_rows", f"The file has a header but no rows. {remedy}")
    named, left_out = rows[top:end], []
    has_names = count or metadata_end(rows, end) < stop
    for row in rows[end:stop]:
        if has_names and (count or lacks_names(names_of(named), row)) and not RowFit(row, rows[stop:]).is_annotation:
            named.append(row)
        else:
            left_out.append(row)
    warn_of_left_out(left_out, rows[stop:], " If that is data, pass header_rows=.")
    names, first = names_of(named, merged=merged), rows[stop]
    if len(named) > 1 and not count:
        message = f"Lines {listing(row.line for row in named)} were joined into names, as {quote(max(names, key=len))}."
        warn("header_joined", f"{message} Pass skip_rows= and header_rows= to choose the header's rows.")
    if not count and is_doubtful(first, RowFit(first, rows[stop + 1 :])):
        message = f"Line {first.line} ({listing(filter(None, first.cells))}) is unlike the rows below, but was kept."
        warn("doubtful_header", f"{message} If it is part of the header, pass header_rows={stop - top + 1}.")
    return Layout(names, len(names), rows[top].line, first.line, rows[top:stop])


def filled_rows(sample: Sequence[Record], row_names: bool) -> tuple[list[Row], int]:
    """The rows that hold something, and the table's width."""
    rows, after_gap = [], False
    for line, cells in sample:
        if not is_ruling(cells):
            rows.append(Row(line, cells, after_gap))
        after_gap = is_blank(cells)
    if not rows:
        raise InputError("no_rows", "The file is empty. Send a table with at least one row.")
    widths = Counter(len(row.raw) for row in rows if len(row.raw) > 1 and not row.starts_as_comment)
    width = max(widths, key=widths.__getitem__, default=1)
    if row_names:
        rows = _with_name_for_row_names(rows)
        width = len(rows[0].raw) if rows[0].raw[0] == "" else width
    return rows, width


def _with_name_for_row_names(rows: list[Row]) -> list[Row]:
    first, below = rows[0], rows[1:]
    if (
        len(below) > 1
        and len(first.raw) > 1
        and all(len(row.raw) == len(first.raw) + 1 for row in below)
        and len({row.raw[0] for row in below}) == len(below)
        and any(row.judged[-1] for row in below)
        and not first.has_values
        and not first.starts_as_comment
        and not below[0].after_gap
        and not {"value", "date"}.isdisjoint(below[0].kinds[1:])
    ):
        warn("row_names", "The header is one name short, so the first column was taken for row names, c1.")
        return [Row(first.line, ["", *first.raw], first.after_gap), *below]
    return rows


def _find_top(rows: list[Row], width: int, has_header: bool | None, merged: bool) -> int:
    """The index of the header's fullest row, or of the first row of data if there is no header."""
    start = 0
    while start < len(rows) - 1 and _is_title(rows[start], rows[start + 1], width):
        start += 1
    if has_header is False:
        return start
    if start < len(rows) - 1 and _is_logger_line(rows[start], rows[start + 1 :]):
        return start + 1
    # Details such as "Exported, 2024-01-31" have several cells, so only a clear header shows them up.
    fullest = 0
    for index, (row, following) in enumerate(pairwise(rows[start : start + ROWS_ABOVE]), start):
        apart = index - start <= ROWS_OF_DETAILS and _is_apart(rows, index, fullest)
        if (row.filled > fullest or apart) and RowFit(row, rows[index + 1 :]).is_clear_header:
            below = rows[index + 2 :]
            if merged and repeats_a_word(row) and stands_alone(following, row) and _holds_names(following, below):
                return index + 1
            is_outdone = following.filled > row.filled and _holds_names(following, below)
            if not (is_outdone or _starts_after_gap(rows[index + 1 :], width, row.filled)):
                return index
        if not row.starts_as_comment:
            fullest = max(fullest, len(set(row.cells) - {""}) if merged else row.filled)
    return start


def _is_apart(rows: list[Row], index: int, filled: int) -> bool:
    """Whether a blank line parts this row from one of so many `filled` cells, unless both are a series' metadata."""
    return rows[index].after_gap and (rows[index].filled > filled or metadata_end(rows, index + 1) == index + 1)


def _starts_after_gap(rows: list[Row], width: int, filled: int) -> bool:
    """Whether a blank line and then a row of names come before any row of data."""
    gaps = [index for index, row in enumerate(rows[:ROWS_OF_DETAILS]) if row.after_gap]
    for index, row in enumerate(rows[: max(gaps, default=-1) + 1]):
        fit = RowFit(row, rows[index + 1 :])
        if fit.is_clear_header and not fit.is_annotation and _is_apart(rows, index, filled):
            return True
        if len(row.raw) == width < 2 * row.filled and fit.values and not fit.misfits:
            break
    return False


def _is_logger_line(row: Row, below: Sequence[Row]) -> bool:
    """Whether it is like a data logger's first line: a serial number among words, above a full row of names."""
    if has_only_labels(row) or 2 * row.kinds.count("word") <= row.filled or below[0].has_values:
        return False
    is_full = len(set(below[0].cells) - {""}) == max(other.filled for other in below[:MAX_HEADER_ROWS])
    return is_full and _holds_names(below[0], below[1:])


def _holds_names(row: Row, below: Sequence[Row]) -> bool:
    fit = RowFit(row, below)
    return fit.is_clear_header and not fit.is_annotation


def _is_title(row: Row, following: Row, width: int) -> bool:
    if row.starts_as_comment:
        # "#,name" and NumPy's "# x,y" are headers, and "#ff0000,red" is data.
        if width == 1 or len(row.raw) != width:
            return width > 1 or bool(CLEAR_COMMENT.match(row.cells[0]))
        spaced = bool(re.match(r"(#|//|%) ", row.cells[0]))
        return spaced and (following.starts_as_comment or not following.has_values or row.filled == 1)
    if row.filled > 1 or row.has_values:
        return False
    if len(row.raw) == 1 < width:
        return True
    return (following.filled > 1 and following.after_gap) or (following.filled > 2 and not following.has_values)


def warn_of_title(rows: Sequence[Row], top: int) -> None:
    """Warns that the rows above the index `top` were left out, if there are any."""
    if top:
        message = f"What stands above line {rows[top].line}, from {quote(' '.join(rows[0].cells).strip())} on,"
        warn("title_skipped", f"{message} is not part of the table. Pass skip_rows= to start elsewhere.")
