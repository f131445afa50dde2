"""JSON and JSON Lines, in the shapes that people, pandas and APIs give a table."""

import json
import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any, NamedTuple

from algorithms.errors import InputError, listing, quote, warn
from service.tables.formats.header import find_layout
from service.tables.formats.raw import Limits, RawTable, value_column
from service.tables.schemas import ReadAs, ReadOptions

# A code fence or comment above the JSON comes with copying it from a page or a settings file.
_PREAMBLE = r"(?:\s*(?:```|//)[^\r\n]*[\r\n])*\s*"
_START = re.compile(
    rb"(?:%b)(?:\{\s*[\"}]|\{'|\[\s*(?:[{\[\]]|[-\d\"][^\]\r\n]*(?:\]\s*)?$))" % _PREAMBLE.encode(), re.M
)
_SPACE = re.compile(r"\s*(?:```\s*\Z)?")
_SAMPLE_BYTES = 4096
_SAMPLE_ROWS = 100
_SHAPES = 'Send [{name: value}], {name: [values]}, {"columns": [names], "rows": [[values]]} or JSON Lines.'


class _Columns(NamedTuple):
    """The names of a table's columns, and a list of values for each."""

    header: list[str]
    values: list[Any]
    header_rows: int | None = None
    """How many rows were taken for the header. Only a list of lists has it among its rows."""


def looks_like_json(content: bytes) -> bool:
    """Whether it starts as an object or a list does."""
    return _START.match(content[:_SAMPLE_BYTES]) is not None


def read_json(content: bytes, options: ReadOptions, limits: Limits) -> RawTable:
    """Reads UTF-8 text that holds one document, or one after another."""
    documents = _documents(content.decode())
    head = list(islice(documents, 2))
    first = head[0] if head else None
    is_lines = options.format == "jsonl" or len(head) > 1
    if is_lines:
        items = chain(head, documents)
        header, values, header_rows = _from_items(items if isinstance(first, dict) else list(items), options, limits)
    else:
        header, values, header_rows = _from_document(first, options, limits)
    nested = [name for name, column in zip(header, values, strict=True) if {dict, list} & set(map(type, column))]
    if nested:
        warn("nested_values", f"The lists or objects in {listing(nested)} were kept as JSON text.")
    values.reverse()
    columns = [value_column(values.pop()) for _ in header]
    return RawTable(
        header,
        columns,
        ReadAs(format="jsonl" if is_lines else "json", header=any(header), header_rows=header_rows),
    )


def _documents(text: str) -> Iterator[Any]:
    """The values that follow one another. Unlike orjson, `json` keeps long integers and takes NaN."""
    decode = json.JSONDecoder(strict=False).raw_decode
    position = _skip(re.compile(_PREAMBLE), text, 0)
    while position < len(text):
        try:
            document, position = decode(text, position)
        except json.JSONDecodeError as error:
            message = f"The file is not valid JSON: {error.msg} at line {error.lineno}, column {error.colno}."
            raise InputError("invalid_json", f"{message} If it is CSV, pass format=csv.") from None
        except (RecursionError, ValueError):
            raise InputError("invalid_json", "The JSON is nested too deeply, or a number is too long.") from None
        yield {} if document is None else document
        position = _skip(_SPACE, text, position)


def _skip(pattern: re.Pattern[str], text: str, position: int) -> int:
    match = pattern.match(text, position)
    return match.end() if match else position


def _from_document(document: Any, options: ReadOptions, limits: Limits) -> _Columns:
    if isinstance(document, list):
        return _from_items(document, options, limits)
    if not isinstance(document, dict):
        raise InputError("not_a_table", f"The JSON is not a table. {_SHAPES}")
    names, rows = document.get("columns"), document.get("rows", document.get("data"))
    if isinstance(names, list) and isinstance(rows, list) and all(isinstance(row, list) for row in rows[:1]):
        return _from_lists([name if isinstance(name, str) else json.dumps(name) for name in names], rows, limits)
    tables = [key for key, value in document.items() if _is_list_of(value, dict)]
    if not tables and document.keys() & {"rows", "data"} and _is_list_of(rows, list):
        tables = ["rows" if "rows" in document else "data"]
    if len(tables) > 1:
        raise InputError("not_a_table", f"The JSON holds several tables, {listing(tables)}. Send one of them.")
    if tables:
        if others := [key for key in document if key != tables[0]]:
            warn("fields_ignored", f"The table is in {quote(tables[0])}, so {listing(others)} were ignored.")
        return _from_items(document[tables[0]], options, limits)
    if document and all(isinstance(value, dict) for value in document.values()):
        return _from_keyed(document, limits)
    if document and all(isinstance(value, list) for value in document.values()):
        return _from_columns(document, limits)
    return _from_objects([document], limits)


def _is_list_of(value: Any, kind: type) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], kind)


def _from_items(items: Iterable[Any], options: ReadOptions, limits: Limits) -> _Columns:
    if not isinstance(items, list) or not items or isinstance(items[0], dict):
        return _from_objects(items, limits)
    if not isinstance(items[0], list):
        return _Columns([""], [items])
    header, values, _ = _from_lists([""] * len(items[0]), items, limits)
    if not all(isinstance(cell, str) for cell in items[0]) and options.header is options.header_rows is None:
        return _Columns(header, values)
    sample = [
        (line, ["" if cell is None else str(cell) for cell in row]) for line, row in enumerate(items[:_SAMPLE_ROWS], 1)
    ]
    layout = find_layout(sample, options)
    values = [column[layout.data_line - 1 :] for column in values]
    return _Columns(layout.header or header, values, len(layout.header_rows))


def _from_objects(rows: Iterable[Any], limits: Limits) -> _Columns:
    columns: dict[str, list[Any]] = {}
    for count, row in enumerate(rows):
        if not isinstance(row, dict):
            raise InputError("invalid_row", f"Row {count + 1} is not an object, as the first is. {_SHAPES}")
        if row.keys() != columns.keys():
            new = [name for name in row if name not in columns]
            limits.check_shape(count + 1, len(columns) + len(new))
            columns |= {name: [None] * count for name in new}
        for name, column in columns.items():
            column.append(row.get(name))
    return _Columns(list(columns), list(columns.values()))


def _from_lists(names: list[str], rows: list[Any], limits: Limits) -> _Columns:
    limits.check_shape(len(rows), len(names))
    for index, row in enumerate(rows):
        if not isinstance(row, list) or len(row) != len(names):
            found = f"has {len(row)} values" if isinstance(row, list) else "is not a list"
            message = f"Row {index + 1} {found}, but there are {len(names)} columns. Send null for a missing value."
            raise InputError("ragged_row", message, ["rows", index])
    return _Columns(names, [[row[position] for row in rows] for position in range(len(names))])


def _from_columns(columns: dict[str, list[Any]], limits: Limits) -> _Columns:
    first, length = next((name, len(column)) for name, column in columns.items())
    limits.check_shape(length, len(columns))
    for name, column in columns.items():
        if len(column) != length:
            message = f"Column {quote(name)} has {len(column)} values, but {quote(first)} has {length}."
            raise InputError("ragged_column", f"{message} Send null for a missing value.")
    return _Columns(list(columns), list(columns.values()))


def _from_keyed(document: dict[str, dict[str, Any]], limits: Limits) -> _Columns:
    """pandas' `{column: {row: value}}`, or `{row: {column: value}}`, where the rows' keys make a column."""
    inner = next(iter(document.values()))
    if inner and all(key.isdecimal() for key in inner) and not all(key.isdecimal() for key in document):
        keys = list(dict.fromkeys(key for column in document.values() for key in column))
        limits.check_shape(len(keys), len(document))
        return _Columns(list(document), [[column.get(key) for key in keys] for column in document.values()])
    header, values, _ = _from_objects(document.values(), limits)
    warn("row_names", f"The keys {listing(document)} were taken for the names of rows, and are column c1.")
    return _Columns(["", *header], [list(document), *values])
