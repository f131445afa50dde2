"""Which rows above and below a header's fullest row are part of it, and the names that they give."""

import re
from collections import Counter
from collections.abc import Sequence

from algorithms.errors import listing, warn
from service.tables.dates import read_period
from service.tables.formats.row_fit import MAX_HEADER_ROWS, YEARS, Row, RowFit, kind_of
from service.tables.names import join_names
from service.tables.values import spell

ROWS_OF_METADATA = 20
_DATED_ROWS = 3

# NumPy writes "# " before a header, but "# of rooms" is a name.
_NUMPY_PREFIX = re.compile(r"^# +(?!of )")


def has_only_labels(row: Row) -> bool:
    """Whether it has no numbers but years."""
    return all(number in YEARS for number in row.numbers)


def lacks_names(names: Sequence[str], row: Row) -> bool:
    """Whether the row has a cell for a column whose name is blank or shared."""
    uses = Counter(names)
    return any(cell and (not name or uses[name] > 1) for name, cell in zip(names, row.cells, strict=False))


def adjoins(row: Row, below: Row) -> bool:
    """Whether two rows are as wide, with no blank line between them."""
    return not below.after_gap and len(row.raw) == len(below.raw)


def spans(row: Row, below: Row) -> bool:
    """Whether a row above the header names groups of its columns, rather than the whole table."""
    if not adjoins(row, below) or row.starts_as_comment or not has_only_labels(row) or "date" in row.kinds:
        return False
    left = next((index for index, pair in enumerate(zip(row.cells, below.cells, strict=True)) if any(pair)), 0)
    if row.cells[left].endswith(":") or (row.filled == 1 and row.cells[left]):
        return False
    return not stands_alone(below, row)


def stands_alone(row: Row, above: Row) -> bool:
    """Whether a row names every column apart without the one above, and shares no merged cell with it."""
    return not (lacks_names(row.cells, above) or any(map(_is_same, row.cells, above.cells)))


def header_end(rows: list[Row], top: int, end: int) -> int:
    """The index of the first row of data: what follows the last leading row that surely does not fit the columns."""
    stop = end
    for index in range(end, min(top + MAX_HEADER_ROWS, len(rows) - 1)):
        row, fit = rows[index], RowFit(rows[index], rows[index + 1 :])
        if _belongs_to_header(rows[top:index], row, fit):
            stop = index + 1
        elif fit.values or fit.known or not (fit.misfits or fit.new > 1):
            break
    return max(stop, metadata_end(rows, end))


def metadata_end(rows: list[Row], start: int) -> int:
    """The index after rows such as `Unit,%` and `Series ID,A84`, whose labels stand above dates, months or years."""
    limit = min(len(rows), start + ROWS_OF_METADATA + 1)
    stop = next((index for index in range(start, limit) if _is_dated(rows[index])), start)
    if stop < start + 2 or not all(map(_is_dated, rows[stop : stop + _DATED_ROWS])):
        return start
    # "All ages" and "Under 1" above 1, 2, 3 are data, since all their other cells fit.
    fits = {row.cells[0]: RowFit(row, rows[stop:]) for row in rows[start:stop]}
    return stop if sum(bool(fit.names - {label}) and not fit.values for label, fit in fits.items()) > 1 else start


def _is_dated(row: Row) -> bool:
    first = spell(row.raw[0])
    return kind_of(first) in ("value", "date") or read_period(first) is not None


def _belongs_to_header(above: Sequence[Row], row: Row, fit: RowFit) -> bool:
    if fit.is_annotation or fit.has_units:
        return True
    names = names_of(above)
    if lacks_names(names, row) and len(row.raw) == len(names):
        # A merged cell repeats the name above it, and pandas gives the name of its index a row of its own.
        if fit.is_axis or (not fit.known and any(map(_is_same, above[-1].cells, row.cells))):
            return True
        is_index_name = len(above) > 1 and row.filled == 1 and not names[0]
        if not fit.values and (fit.names or is_index_name or (fit.gaps and not row.cells[0])):
            return True
    if fit.values or fit.known:
        return False
    # Two words above numbers may be marks such as "absent" and "excused", if the rest could be data.
    has_only_misfits = row.kinds.count("word") == len(fit.misfits)
    if len(fit.names) > 1:
        return has_only_misfits or len(fit.names) > 2 or fit.new > 0
    if fit.names and has_only_misfits and not fit.gaps and row.kinds[0] == "missing":
        return True
    return repeats_a_word(row) and not row.cells[0] and fit.new + len(fit.names) > 1


def _is_same(name: str, cell: str) -> bool:
    return bool(name) and name == cell


def repeats_a_word(row: Row) -> bool:
    """Whether two of its cells are the same."""
    return len(set(row.cells) - {""}) < row.filled


def is_doubtful(row: Row, fit: RowFit) -> bool:
    """Whether nothing in the first row of data fits the columns, and something does not."""
    if row.has_values or fit.known:
        return False
    is_new = 2 * fit.new >= max(len(row.judged), 3)
    return bool(fit.names) or is_new or fit.is_heading or (fit.gaps > 0 and repeats_a_word(row))


def names_of(rows: Sequence[Row], *, merged: bool = False) -> list[str]:
    """The names that these rows of a header give the columns."""
    first = rows[0].cells
    levels = [[_NUMPY_PREFIX.sub("", first[0]), *first[1:]], *(row.cells for row in rows[1:])]
    return levels[0] if len(rows) == 1 else join_names(levels, fill=not merged)


def warn_of_left_out(rows: Sequence[Row], below: Sequence[Row], remedy: str) -> None:
    """Names the rows of a header that gave no names."""
    groups: dict[bool, list[Row]] = {}
    for row in rows:
        fit = RowFit(row, below)
        groups.setdefault(fit.is_annotation or fit.has_units, []).append(row)
    for are_units, group in groups.items():
        code, held = ("units_row", "units, types or codes") if are_units else ("labels_row", "labels")
        lines, cells = listing(row.line for row in group), listing(filter(None, group[0].cells))
        warn(code, f"Line {lines} holds {held} ({cells}) and was left out.{remedy}")
