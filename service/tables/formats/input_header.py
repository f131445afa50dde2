"""Finds the header and the first row of a prediction's text, by the columns that the model is known to take."""

from collections.abc import Callable, Sequence
from typing import Protocol

from algorithms.errors import InputError, Notices
from service.tables.formats.header import ROWS_ABOVE, ROWS_OF_DETAILS, filled_rows, warn_of_title
from service.tables.formats.header_rows import (
    ROWS_OF_METADATA,
    has_only_labels,
    header_end,
    metadata_end,
    names_of,
    warn_of_left_out,
)
from service.tables.formats.layout import Layout, Record, is_blank
from service.tables.formats.row_fit import Row
from service.tables.names import name_columns


class Inputs(Protocol):
    """The columns of a model, which leave no need to guess what is the header of its rows, or what is a row."""

    def share_named(self, header: Sequence[str]) -> float:
        """The share of them that these cells name."""

    def row_test(self, header: Sequence[str]) -> Callable[[Sequence[str]], bool]:
        """A function that says whether cells under this header can be read as a row."""


def find_inputs(sample: Sequence[Record], inputs: Inputs, *, row_names: bool) -> Layout:
    """Finds the header that names a model's inputs, and the first row to predict."""
    rows, width = filled_rows(sample, row_names)
    top, end = _naming_rows(rows, width, inputs)
    warn_of_title(rows, top)
    names = names_of(rows[top:end])
    with Notices():  # whoever reads the rows warns of the names
        is_row = inputs.row_test(name_columns(names))

    def is_readable(cells: Sequence[str]) -> bool:
        return len(cells) == len(names) and is_row(cells)

    # The rows of a series' metadata go together, though some of them, such as "Multiplier,1", could be read.
    start = metadata_end(rows, end)
    start = end if all(is_readable(row.raw) for row in rows[end:start]) else start
    # Among these is any row of dashes, which a model of words can read.
    records = [(line, cells) for line, cells in sample if line > rows[start - 1].line and not is_blank(cells)]
    data_line = next((line for line, cells in records[:ROWS_OF_METADATA] if is_readable(cells)), None)
    unreadable = sum(data_line is None or row.line < data_line for row in rows[end : end + ROWS_OF_METADATA])
    stop = min(header_end(rows, top, end), end + unreadable) if unreadable else end
    warn_of_left_out(rows[end:stop], rows[stop:], "")
    lines = [row.line for row in rows[stop : stop + 1]] + ([data_line] if data_line else [])
    if not lines:
        raise InputError("no_rows", "The file has a header but no rows. Send at least one.")
    return Layout(names, len(names), rows[top].line, min(lines), rows[top:stop], is_row)


def _naming_rows(rows: list[Row], width: int, inputs: Inputs) -> tuple[int, int]:
    """Where the first rows start and end that name the most inputs, and that if possible have the table's width."""
    places = [(top, top + 1) for top in range(min(len(rows), ROWS_ABOVE))]
    places += [(top, top + count) for count in (2, 3) for top in range(min(len(rows) - count, ROWS_OF_DETAILS))]
    ranks = {}
    for top, end in places:
        if end == top + 1 or has_only_labels(rows[top]):
            ranks[top, end] = inputs.share_named(names_of(rows[top:end])), len(rows[top].raw) == width
            if ranks[top, end] == (1, True):
                break
    return max(ranks, key=ranks.__getitem__)
