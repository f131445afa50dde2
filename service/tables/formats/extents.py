"""Measures a workbook before calamine opens it.

calamine allocates every cell of a sheet's rectangle, so a small file with one far cell could take all memory.
The pass over an ods file also notes what calamine does not tell of it.
"""

import re
import zipfile
from collections.abc import Iterable
from xml.parsers import expat

from service.tables.formats.archives import pieces
from service.tables.formats.raw import Limits
from service.tables.formats.sheet_details import SheetDetails, column_number

# A cell that closes itself holds only formatting, which calamine passes over.
_CELL = re.compile(rb"""[<:]c\s(?:[^<>]{0,200}\s)?r=["']([A-Za-z]{1,7})(\d{1,10})["'][^<>]{0,200}(?<!/)>""")
_LONGEST_TAG = 512


def check_workbook(archive: zipfile.ZipFile, limits: Limits) -> dict[str, SheetDetails]:
    """Refuses a workbook past the limits. For ods, gives the details of each sheet by its name."""
    limits.check_bytes(sum(member.file_size for member in archive.infolist()))
    document = _OpenDocument(limits)
    for member in archive.infolist():
        # Reading each member to its end also shows whether its stated size is true.
        with archive.open(member) as stream:
            if member.filename == "content.xml":
                document.check(pieces(stream))
            else:
                _check_cells(pieces(stream), limits)
    return document.sheets


def _check_cells(xml: Iterable[bytes], limits: Limits) -> None:
    rows = columns = 0
    tail = b""
    for piece in xml:
        if cells := _CELL.findall(tail + piece):
            letters, digits = zip(*cells, strict=True)
            rows = max(rows, *map(int, set(digits)))
            columns = max(columns, *map(column_number, set(letters)))
            limits.check_shape(rows, columns)
        tail = piece[-_LONGEST_TAG:]


class _OpenDocument:
    """Follows the cells of an ods file, in which one element may stand for a million."""

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._row = self._column = self._widest = 0
        self._row_repeats = self._repeats = 1
        self._text_bytes = 0
        self._details = SheetDetails()
        self.sheets: dict[str, SheetDetails] = {}

    def check(self, xml: Iterable[bytes]) -> None:
        """Goes through `content.xml`."""
        parser = expat.ParserCreate()
        parser.StartElementHandler = self._start
        parser.CharacterDataHandler = lambda text: self._add_text(len(text))
        try:
            for piece in xml:
                parser.Parse(piece)
        except expat.ExpatError as error:
            raise ValueError(str(error)) from None

    def _start(self, name: str, attributes: dict[str, str]) -> None:
        if name == "table:table":
            self._row = self._widest = 0
            self._details = self.sheets[attributes.get("table:name", "")] = SheetDetails()
        elif name == "table:table-row":
            self._row_repeats = max(int(attributes.get("table:number-rows-repeated", 1)), 1)
            self._row, self._column = self._row + self._row_repeats, 0
        elif name in ("table:table-cell", "table:covered-table-cell"):
            repeats = max(int(attributes.get("table:number-columns-repeated", 1)), 1)
            self._column, self._repeats = self._column + repeats, repeats * self._row_repeats
            if any(attribute.startswith(("office:", "table:formula")) for attribute in attributes):
                self._widest = max(self._widest, self._column)
                self._limits.check_shape(self._row, self._widest)
                self._add_text(len(attributes.get("office:string-value", "")))
                self._note(attributes, self._row - self._row_repeats, self._column - repeats)
        elif name == "text:s":
            self._add_text(int(attributes.get("text:c", 1)))

    def _note(self, attributes: dict[str, str], top: int, left: int) -> None:
        kind = attributes.get("office:value-type")
        if kind == "percentage" or (kind is None and "table:formula" in attributes):
            for column in range(left, self._column):
                (self._details.percents if kind else self._details.bare_formulas)[column].extend(range(top, self._row))
        rows, columns = (int(attributes.get(f"table:number-{side}-spanned", 1)) for side in ("rows", "columns"))
        if rows > 1 or columns > 1:
            self._details.merges.append(((top, left), (top + rows - 1, left + columns - 1)))

    def _add_text(self, length: int) -> None:
        self._text_bytes += max(length, 0) * self._repeats
        self._limits.check_bytes(self._text_bytes)
