"""What calamine does not tell of a sheet: its percent formats, and formulas that have no value.

Those of an ods file are noted by `extents`, which has to go through all its cells anyway.
"""

import io
import posixpath
import re
import zipfile
from array import array
from collections import defaultdict
from collections.abc import MutableSequence
from dataclasses import dataclass, field
from xml.etree import ElementTree

import xlrd

from algorithms.errors import warn

_BUILT_IN_PERCENT = ("9", "10")
# A quoted or escaped % is only a sign beside the number, and does not scale it.
_LITERAL = re.compile(r'"[^"]*"|[\\_*].|\[[^\]]*\]')
_PLACE = rb"""[<:]c\s(?=(?:[^<>]{0,200}\s)?r=["']([A-Z]{1,7})(\d{1,10})["'])"""
# A formula whose value is an empty string has the type str.
_BARE_FORMULA = re.compile(
    _PLACE + rb"""(?![^<>]{0,200}t=["']str)[^<>]{0,400}>\s*<(?:\w+:)?f\b[^<>]*+>(?:[^<]*+</(?:\w+:)?f>)?\s*"""
    rb"(?:<(?:\w+:)?v\s*/>|<(?:\w+:)?v></(?:\w+:)?v>)?\s*</(?:\w+:)?c>"
)


Merge = tuple[tuple[int, int], tuple[int, int]]
"""The row and column of the first and the last of some merged cells."""


def _places() -> defaultdict[int, MutableSequence[int]]:
    return defaultdict(lambda: array("q"))


@dataclass
class SheetDetails:
    """What a sheet declares beside its values. Rows and columns count from 0."""

    merges: list[Merge] = field(default_factory=list)
    percents: defaultdict[int, MutableSequence[int]] = field(default_factory=_places)
    """For each column, the rows in which it shows 0.1 as 10%."""
    bare_formulas: defaultdict[int, MutableSequence[int]] = field(default_factory=_places)
    """For each column, the rows in which it has a formula that was never calculated."""


def column_number(letters: bytes) -> int:
    """1 for A, and 27 for AA."""
    return sum((letter - ord("A") + 1) * 26**place for place, letter in enumerate(reversed(letters.upper())))


def _is_percent(number_format: str) -> bool:
    return "%" in _LITERAL.sub("", number_format)


def xlsx_details(archive: zipfile.ZipFile, sheet: str) -> SheetDetails:
    """The details of a sheet, by its name."""
    details, names = SheetDetails(), archive.namelist()
    if (path := _sheet_path(archive, sheet) if "xl/workbook.xml" in names else None) not in names:
        return details  # xlsb, which has no XML
    xml = archive.read(str(path))
    if "xl/styles.xml" in names and (styles := _percent_styles(archive)):
        pattern = _PLACE + rb"""(?:[^<>]{0,200}\s)?s=["'](?:%b)["']""" % "|".join(styles).encode()
        for cell in re.finditer(pattern, xml):
            details.percents[column_number(cell[1]) - 1].append(int(cell[2]) - 1)
    if b"</f>" in xml or b":f>" in xml:
        for cell in _BARE_FORMULA.finditer(xml):
            details.bare_formulas[column_number(cell[1]) - 1].append(int(cell[2]) - 1)
    return details


def _parse(archive: zipfile.ZipFile, path: str) -> ElementTree.Element:
    try:
        return ElementTree.fromstring(archive.read(path))
    except (KeyError, ElementTree.ParseError) as error:
        raise ValueError(str(error)) from None


def _sheet_path(archive: zipfile.ZipFile, name: str) -> str | None:
    sheets = _parse(archive, "xl/workbook.xml").iterfind("{*}sheets/{*}sheet")
    ids = [
        value for sheet in sheets if sheet.get("name") == name for key, value in sheet.items() if key.endswith("}id")
    ]
    links = _parse(archive, "xl/_rels/workbook.xml.rels")
    targets = (link.get("Target", "") for link in links if link.get("Id") in ids)
    return next((posixpath.join("/xl", target)[1:] for target in targets), None)


def _percent_styles(archive: zipfile.ZipFile) -> list[str]:
    styles = _parse(archive, "xl/styles.xml")
    formats = dict.fromkeys(_BUILT_IN_PERCENT, "0%")
    formats |= {own.get("numFmtId", ""): own.get("formatCode", "") for own in styles.iterfind("{*}numFmts/{*}numFmt")}
    used = (formats.get(style.get("numFmtId", ""), "") for style in styles.iterfind("{*}cellXfs/{*}xf"))
    return [str(index) for index, number_format in enumerate(used) if _is_percent(number_format)]


def xls_details(content: bytes, sheet: str) -> SheetDetails:
    """The details of a sheet, by its name. In this format a formula always has a value."""
    details = SheetDetails()
    try:
        book = xlrd.open_workbook(
            file_contents=content, formatting_info=True, on_demand=True, ragged_rows=True, logfile=io.StringIO()
        )
        formats = {style.xf_index: book.format_map[style.format_key] for style in book.xf_list if not style.is_style}
        styles = {index for index, own in formats.items() if _is_percent(own.format_str or "")}
        for row, cells in enumerate(book.sheet_by_name(sheet).get_rows() if styles else ()):
            for column, cell in enumerate(cells):
                if cell.xf_index in styles:
                    details.percents[column].append(row)
    except MemoryError:
        raise
    except Exception:  # xlrd is stricter than calamine, which has read the values, and fails in many ways
        warn("formats_unread", "The workbook's number formats are damaged, so a cell shown as 10% is a plain 0.1.")
    return details
