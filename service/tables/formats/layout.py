"""The rows of a text file or a sheet, and where among them a table stands."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from service.tables.formats.row_fit import Row

Record = tuple[int, Sequence[Any]]
"""The line on which a row starts, from 1, and its cells."""

_RULING = re.compile(r"(?=.*[-=]{3})[-=+|: ]*|_{5,}")


@dataclass(frozen=True)
class Layout:
    """Where a table stands in a file, and the names of its columns."""

    header: list[str] | None
    width: int
    first_line: int
    """Where the table starts: at its header, if it has one."""
    data_line: int
    """Where its first row of data is."""
    header_rows: Sequence[Row] = ()
    """The rows between those two: names, units and the like."""
    is_row: Callable[[Sequence[str]], bool] | None = None
    """For a prediction, whether the model can read a line as a row. Such a line is never left out."""


def is_blank(cells: Sequence[Any]) -> bool:
    """Whether the cells hold nothing but spaces."""
    for cell in cells:  # noqa: SIM110 - this runs for every row, and a generator would triple its cost
        if not isinstance(cell, str) or cell.strip():
            return False
    return True


def is_ruling(cells: Sequence[Any]) -> bool:
    """Whether the row is a line drawn with dashes, as under the header of a printed table."""
    return all(isinstance(cell, str) and (not cell.strip() or _RULING.fullmatch(cell)) for cell in cells)
