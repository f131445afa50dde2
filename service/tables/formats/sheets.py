"""xlsx, xls and ods workbooks."""

import io
import zipfile
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import product
from typing import Any

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from algorithms.errors import InputError, listing, quote, suggestion, warn
from service.tables.formats.archives import refusing_damage, workbook_format
from service.tables.formats.data_rows import data_rows, without_totals
from service.tables.formats.extents import check_workbook
from service.tables.formats.header import find_layout
from service.tables.formats.layout import is_blank
from service.tables.formats.raw import Declared, Limits, RawTable, value_column
from service.tables.formats.sheet_details import Merge, SheetDetails, xls_details, xlsx_details
from service.tables.schemas import Format, ReadAs, ReadOptions
from service.tables.signatures import signature

_SAMPLE_ROWS = 200
# A sheet with less than this share of the largest one's cells is taken for a cover or notes.
_NOTES_SHARE = 0.25


def read_workbook(content: bytes, options: ReadOptions, limits: Limits) -> RawTable:
    """Reads one sheet's stored values, with merged cells filled."""
    kind, name, cells, details = _open(content, options.sheet, limits)
    _fill_merged(cells, details.merges, limits)
    skipped = options.skip_rows or 0
    records = list(enumerate(cells, 1))[skipped:]
    first = next((index for index, (_, row) in enumerate(records) if not is_blank(row)), 0)
    _warn_of_bare_formulas(details.bare_formulas)
    layout = find_layout(records[first : first + _SAMPLE_ROWS], options, merged=bool(details.merges))
    rows = without_totals(list(data_rows(records, layout)), layout)
    values = [[None if row[index] == "" else row[index] for row in rows] for index in range(layout.width)]
    # Each use of a shared string costs the file only an index.
    limits.check_bytes(sum(len(cell) for column in values for cell in column if type(cell) is str))
    declared = {
        column: Declared(fraction=True)
        for column, shown in details.percents.items()
        if column < layout.width and _are_percents(cells, column, shown, layout.data_line - 1)
    }
    read_as = ReadAs(
        format=kind,
        header=bool(layout.header),
        header_rows=len(layout.header_rows),
        skip_rows=layout.first_line - 1,
        sheet=name,
    )
    return RawTable(layout.header or [""] * layout.width, list(map(value_column, values)), read_as, declared)


def _open(content: bytes, wanted: str | None, limits: Limits) -> tuple[Format, str, list[list[Any]], SheetDetails]:
    """The workbook's format, and the sheet's name, cells and details."""
    if signature(content) != "zip":
        name, cells, merges = _load(content, wanted, limits)
        return "xls", name, cells, replace(xls_details(content, name), merges=merges)
    with refusing_damage(), zipfile.ZipFile(io.BytesIO(content)) as archive:
        sheets = check_workbook(archive, limits)
        name, cells, merges = _load(content, wanted, limits)
        if workbook_format(archive) == "ods":
            return "ods", name, cells, sheets.get(name, SheetDetails())
        return "xlsx", name, cells, replace(xlsx_details(archive, name), merges=merges)


def _fill_merged(cells: list[list[Any]], merges: Sequence[Merge], limits: Limits) -> None:
    """Gives each merged cell the value of the first.

    Blank rows and columns, which only make room for their neighbours, stay so, as do titles and notes across the table.
    """
    if not merges:
        return
    used = [len(row) - row.count("") for row in cells]
    is_used = [column.count("") < len(column) for column in zip(*cells, strict=True)]
    margin, area = is_used.index(True) if any(is_used) else 0, 0
    for (top, left), (bottom, right) in merges:
        if top >= len(cells) or left >= len(cells[top]) or (left == margin and used[top] == 1 and right > left):
            continue
        rows, columns = range(top, min(bottom + 1, len(cells))), range(left, min(right + 1, len(is_used)))
        limits.check_shape(area := area + len(rows) * max(len(columns), 1), 1)  # a damaged file's ranges may overlap
        for row, column in product(rows, columns):
            if used[row] and is_used[column]:
                cells[row][column] = cells[top][left]


def _are_percents(cells: list[list[Any]], column: int, shown: Sequence[int], start: int) -> bool:
    """Whether most of a column's numbers, from the row `start` on, are among the rows `shown` as percentages."""
    is_number = [type(row[column]) in (int, float) for row in cells]
    return 2 * sum(is_number[row] for row in shown if start <= row < len(cells)) > sum(is_number[start:])


def _warn_of_bare_formulas(places: Mapping[int, Sequence[int]]) -> None:
    if places:
        row, column = min((rows[0], column) for column, rows in places.items())
        warn(
            "formulas_without_values",
            f"{sum(map(len, places.values())):,} formulas, from row {row + 1}, column {column + 1} of the sheet on, "
            "have no stored value and were read as empty. Open the workbook in a spreadsheet program and save it.",
        )


def _load(content: bytes, wanted: str | None, limits: Limits) -> tuple[str, list[list[Any]], list[Merge]]:
    try:
        with CalamineWorkbook.from_filelike(io.BytesIO(content)) as book:
            sheet = _guess_sheet(book) if wanted is None else _named_sheet(book, wanted)
            if sheet.end is None:
                raise InputError("no_rows", f"Sheet {quote(sheet.name)} is empty. Choose another with sheet=.")
            limits.check_shape(sheet.end[0] + 1, sheet.end[1] + 1)
            return sheet.name, sheet.to_python(skip_empty_area=False), sheet.merged_cell_ranges or []
    except InputError:
        raise
    except BaseException as error:
        # A Rust panic arrives as a BaseException of a class that cannot be imported.
        is_panic = type(error).__name__ == "PanicException"
        if not (is_panic or isinstance(error, CalamineError | OSError | OverflowError | ValueError)):
            raise
        message = f"The workbook is damaged or has a password ({quote(str(error))}). Save it again, or as CSV."
        raise InputError("unreadable_file", message) from None


def _named_sheet(book: CalamineWorkbook, wanted: str) -> CalamineSheet:
    """The sheet of exactly this name, or else of this name in any case and padding, or else of this number."""
    names = book.sheet_names
    if wanted in names:
        return book.get_sheet_by_name(wanted)
    choices = {str(number): name for number, name in enumerate(names, 1)}
    choices |= {name.strip().casefold(): name for name in names}
    if wanted.strip().casefold() not in choices:
        message = f"The workbook has no sheet {quote(wanted)}. {suggestion(wanted, names)}"
        raise InputError("unknown_sheet", message, ["sheet"])
    return book.get_sheet_by_name(choices[wanted.strip().casefold()])


def _guess_sheet(book: CalamineWorkbook) -> CalamineSheet:
    """The first visible sheet that is not much smaller than the largest."""
    sheets = [
        book.get_sheet_by_name(sheet.name)
        for sheet in book.sheets_metadata
        if sheet.typ == SheetTypeEnum.WorkSheet and sheet.visible == SheetVisibleEnum.Visible
    ]
    sheets = [sheet for sheet in sheets if sheet.height]
    if not sheets:
        raise InputError("no_rows", "The workbook's sheets are empty or hidden. Name a hidden one with sheet=.")
    candidates = [sheet for sheet in sheets if sheet.width > 1] or sheets
    least = _NOTES_SHARE * max(sheet.height * sheet.width for sheet in candidates)
    chosen = next(sheet for sheet in candidates if sheet.height * sheet.width >= least)
    if others := [sheet.name for sheet in sheets if sheet is not chosen]:
        warn("sheet_guessed", f"Sheet {quote(chosen.name)} was read. Pass sheet= to read {listing(others)}.")
    return chosen
