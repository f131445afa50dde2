"""Parquet from any writer, with its many types brought down to those of a table."""

from collections.abc import Iterable, Iterator
from itertools import accumulate, compress
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pydantic import ValidationError

from algorithms.errors import InputError, listing, quote, warn
from service.tables.columns import TIMESTAMP, plain_dates, whole
from service.tables.files import RULES, RULES_KEY
from service.tables.formats.raw import Limits, RawTable, value_column
from service.tables.names import match_names
from service.tables.schemas import ColumnRule, ReadAs

_MEASURED_ROWS = 256
_CONTROL = r"[\x00-\x08\x0e-\x1f]"


def read_foreign_parquet(content: bytes, limits: Limits, images: Iterable[str] = ()) -> RawTable:
    """Reads Parquet, leaving out with a warning the columns that hold bytes, unless they are to be `images`."""
    try:
        table = _read_within(content, limits)
        own = (rule.name for rule in _own_rules(table).values() if rule.type == "image")
        kept = {
            table.column_names[place]
            for place in match_names(dict.fromkeys([*images, *own]), table.column_names).values()
        }
        binary = [name not in kept and any(map(_holds_bytes, column.chunks)) for name, column in _named(table)]
        if any(binary):
            warn("binary_columns", f"Left out {listing(compress(table.column_names, binary))}: bytes, not text.")
            table = table.select([index for index, is_binary in enumerate(binary) if not is_binary])
        if nested := [field.name for field in table.schema if pa.types.is_nested(field.type)]:
            warn("nested_values", f"The lists or structs in {listing(nested)} were kept as JSON text.")
        columns = [
            _image_files(name, column) if name in kept else _simplify(name, column) for name, column in _named(table)
        ]
        if not columns and any(binary):
            raise InputError("invalid_value", "Every column holds bytes, not text. Send numbers, words or dates.")
    except InputError:
        raise
    except (pa.ArrowNotImplementedError, OSError, OverflowError, TypeError, ValueError) as error:
        message = f"The Parquet file is damaged or cut short ({quote(str(error))}). Save it again."
        raise InputError("unreadable_file", message) from None
    # pandas stores an index without a name under one like this.
    header = ["" if name.startswith("__index_level_") else name for name in table.column_names]
    return RawTable(header, columns, ReadAs(format="parquet"), _own_rules(table))


def _named(table: pa.Table) -> Iterator[tuple[str, Any]]:
    return zip(table.column_names, table.columns, strict=True)


def _image_files(name: str, column: Any) -> Any:
    """A column of files as bytes, or else of their base64 as text."""
    if pa.types.is_nested(column.type):
        message = f"Column {quote(name)} holds lists or structs, so it cannot be read as images."
        raise InputError("invalid_value", f"{message} Save each file's bytes, or their base64, in a column of its own.")
    kind = column.type.value_type if pa.types.is_dictionary(column.type) else column.type
    return column.cast(pa.large_binary() if kind in (pa.binary(), pa.large_binary()) else pa.string())


def _read_within(content: bytes, limits: Limits) -> pa.Table:
    """The table with its strings still in dictionaries, which is how a small file can hold a huge one."""
    metadata = pq.read_metadata(pa.BufferReader(content))
    groups = [metadata.row_group(index) for index in range(metadata.num_row_groups)]
    limits.check_shape(max(metadata.num_rows, sum(group.num_rows for group in groups)), metadata.num_columns)
    limits.check_bytes(sum(group.total_byte_size for group in groups))
    leaves = [metadata.schema.column(index) for index in range(metadata.num_columns)]
    for index, leaf in enumerate(leaves):
        if leaf.max_repetition_level:
            limits.check_shape(sum(group.column(index).num_values for group in groups), 1)
    encodings = [{name for group in groups for name in group.column(index).encodings} for index in range(len(leaves))]
    # Arrow cannot read delta encodings into dictionaries.
    strings = [
        leaf.path
        for leaf, used in zip(leaves, encodings, strict=True)
        if leaf.physical_type == "BYTE_ARRAY" and used.isdisjoint(("DELTA_BYTE_ARRAY", "DELTA_LENGTH_BYTE_ARRAY"))
    ]
    # In nanoseconds, INT96 dates past 2262 would wrap around.
    file = pq.ParquetFile(
        pa.BufferReader(content), metadata=metadata, read_dictionary=strings, coerce_int96_timestamp_unit="us"
    )
    if prefixed := [leaf.path for leaf, used in zip(leaves, encodings, strict=True) if "DELTA_BYTE_ARRAY" in used]:
        # Each of these values may repeat the whole of the one before at no cost, so they are measured first.
        for size in accumulate(batch.nbytes for batch in file.iter_batches(_MEASURED_ROWS, columns=prefixed)):
            limits.check_bytes(size)
    table = file.read()
    table.validate(full=True)
    limits.check_bytes(sum(_text_bytes(chunk) for column in table.columns for chunk in column.chunks))
    return table


def _leaves(array: pa.Array) -> Iterator[pa.Array]:
    """The arrays of plain values within one of lists or structs."""
    if isinstance(array, pa.ExtensionArray) and array.type.extension_name != "arrow.uuid":
        yield from _leaves(array.storage)
    elif pa.types.is_nested(array.type):
        for inner in array.flatten() if pa.types.is_struct(array.type) else [array.values]:
            yield from _leaves(inner)
    else:
        yield array


def _text_bytes(array: pa.Array) -> int:
    return sum(
        pc.sum(pc.binary_length(leaf.dictionary).take(leaf.indices)).as_py() or 0
        for leaf in _leaves(array)
        if pa.types.is_dictionary(leaf.type) and leaf.type.value_type in (pa.string(), pa.binary())
    )


def _holds_bytes(array: pa.Array) -> bool:
    """Whether it has binary values that are not text, as which some writers store their strings."""
    for leaf in _leaves(array):
        values = leaf.dictionary if pa.types.is_dictionary(leaf.type) else leaf
        if values.type in (pa.binary(), pa.large_binary()) or pa.types.is_fixed_size_binary(values.type):
            try:
                if pc.match_substring_regex(values.cast(pa.large_string()), _CONTROL).true_count:
                    return True
            except pa.ArrowInvalid:
                return True
    return False


def _in_microseconds(kind: pa.DataType) -> pa.DataType:
    """The type with its times no finer than Python's."""

    def inner(field: pa.Field) -> pa.Field:
        return field.with_type(_in_microseconds(field.type))

    if pa.types.is_struct(kind):
        return pa.struct(map(inner, kind))
    if pa.types.is_map(kind):
        return pa.map_(inner(kind.key_field), inner(kind.item_field))
    if pa.types.is_nested(kind):
        return pa.large_list(inner(kind.value_field))
    if pa.types.is_timestamp(kind):
        return pa.timestamp("us", kind.tz)
    return {pa.duration("ns"): pa.duration("us"), pa.time64("ns"): pa.time64("us")}.get(kind, kind)


def _simplify(name: str, column: Any) -> Any:
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    kind = column.type
    if kind in (pa.string(), pa.bool_(), pa.int64(), pa.float64()):
        return column
    if pa.types.is_nested(kind) or isinstance(kind, pa.BaseExtensionType):
        if "[ns" in str(kind):
            column = column.cast(_in_microseconds(kind), safe=False)
        return value_column(
            [value if isinstance(value, dict | list | None) else str(value) for value in column.to_pylist()]
        )
    if pa.types.is_timestamp(kind) or pa.types.is_date(kind):
        column = whole(column.cast(TIMESTAMP, safe=False))
        if plain_dates(column) is None:
            raise InputError("invalid_value", f"Column {quote(name)} has a date outside the years 1 to 9999.")
        return column
    if pa.types.is_duration(kind):
        return pc.divide(
            column.cast(pa.duration("us"), safe=False).cast(pa.int64()).cast(pa.float64(), safe=False), 1e6
        )
    if pa.types.is_integer(kind) and kind != pa.uint64():
        return column.cast(pa.int64())
    # By way of text, a float32 0.1 becomes 0.1 and not 0.10000000149.
    return column.cast(pa.string())


def _own_rules(table: pa.Table) -> dict[int, ColumnRule]:
    """The rules in a file that this service wrote, unless its columns have changed since."""
    try:
        rules = RULES.validate_json((table.schema.metadata or {}).get(RULES_KEY, b"[]"))
    except ValidationError:
        return {}
    return dict(enumerate(rules)) if [rule.name for rule in rules] == table.column_names else {}
