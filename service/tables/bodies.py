"""Prediction bodies in CSV, or that are an image."""

import re
from base64 import b64encode
from collections.abc import Sequence

from algorithms.errors import InputError, listing, quote
from algorithms.features.frame import Frame
from service.tables.decoding import to_utf8
from service.tables.formats.data_rows import without_totals
from service.tables.formats.delimited import inspect_text
from service.tables.formats.layout import is_blank
from service.tables.formats.raw import Limits
from service.tables.names import fold, name_columns
from service.tables.rows import RowReader
from service.tables.schemas import ReadOptions
from service.tables.signatures import file_in_body

_DECIMAL_COMMA = re.compile(r"^ *[+-]?[\d.]+,(?:\d\d?|\d{4,}) *$", re.M)
_UNCLEAR_POINT = re.compile(r"^ *[+-]?[1-9]\d?\d?\.\d{3} *$", re.M)


def _refuse_unclear_points(header: Sequence[str], rows: Sequence[Sequence[str]], reader: RowReader) -> None:
    """Beside decimal commas 3.750 may well be in the thousands, and the model would take it for 3.75."""
    columns = {
        name: "\n".join([row[index] for row in rows])
        for index, name in enumerate(header)
        if fold(name) in reader.with_points
    }
    if comma := next(filter(None, map(_DECIMAL_COMMA.search, columns.values())), None):
        for name, cells in columns.items():
            if point := _UNCLEAR_POINT.search(cells):
                message = f"Column {quote(name)} has {quote(point[0])}, in a file with decimal commas as in"
                raise InputError("ambiguous_number", f"{message} {quote(comma[0])}. Write it without the point.")


def read_csv_body(body: bytes, reader: RowReader, absent_is_missing: bool, encoding: str | None = None) -> Frame:
    """Reads a header and rows, in any encoding and dialect that an upload may have.

    Titles, notes and totals are left out as in an upload, but never a line that the model can read as a row.
    """
    if message := file_in_body(body):
        raise InputError("unknown_format", message)
    content, _ = to_utf8(body, encoding)
    # The caller has bounded the body's size, and with it the table's.
    unlimited = Limits(bytes=2 * len(content) + 2, columns=len(content) + 1)
    text = inspect_text(content, ReadOptions(), unlimited, reader)
    # Answers are matched to rows by position, so no row may go unmentioned.
    rows = without_totals(list(text.rows(strict=True)), text.layout)
    header = list(text.layout.header or ())
    kept = [index for index, name in enumerate(header) if name or not is_blank([row[index] for row in rows])]
    if len(kept) < len(header):
        header, rows = [header[index] for index in kept], [[row[index] for index in kept] for row in rows]
    if text.dialect.delimiter != "," or b'"' in content:
        _refuse_unclear_points(header, rows, reader)
    return reader.read_json({"columns": name_columns(header), "rows": rows}, absent_is_missing)


def read_image_body(body: bytes, reader: RowReader, absent_is_missing: bool) -> Frame:
    """Reads a file as one row, for a model that has a column of images."""
    if len(reader.images) > 1:
        message = f"The body is one image, but the model takes {listing(reader.images)}."
        raise InputError("absent_column", f"{message} Send each in base64, in a row of JSON.")
    if not body:
        raise InputError("no_rows", "The body is empty. Send a PNG or JPEG file.")
    return reader.read_json({"columns": reader.images, "rows": [[b64encode(body).decode()]]}, absent_is_missing)
