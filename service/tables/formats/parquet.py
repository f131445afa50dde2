"""Parquet from any writer, with its many types brought down to those of a table."""

from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pydantic import ValidationError

from algorithms.errors import InputError, listing, quote, warn
from service.tables.columns import TIMESTAMP, plain_dates, whole
from service.tables.files import RULES, RULES_KEY
from service.tables.formats.raw import Limits, RawTable, value_column
from service.tables.schemas import ColumnRule, ReadAs


def read_foreign_parquet(content: bytes, limits: Limits) -> RawTable:
    try:
        table = _read_within(content, limits)
        if nested := [field.name for field in table.schema if pa.types.is_nested(field.type)]:
            warn("nested_values", f"The lists or structs in {listing(nested)} were kept as JSON text.")
        columns = [_simplify(name, column) for name, column in zip(table.column_names, table.columns, strict=True)]
    except InputError:
        raise
    except (pa.ArrowNotImplementedError, OSError, OverflowError, TypeError, ValueError) as error:
        message = f"The Parquet file is damaged or cut short ({quote(str(error))}). Save it again."
        raise InputError("unreadable_file", message) from None
    # pandas stores an index without a name under one like this.
    header = ["" if name.startswith("__index_level_") else name for name in table.column_names]
    return RawTable(header, columns, ReadAs(format="parquet"), _own_rules(table))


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
    strings = [leaf.path for leaf in leaves if leaf.physical_type == "BYTE_ARRAY"]
    table = pq.ParquetFile(pa.BufferReader(content), metadata=metadata, read_dictionary=strings).read()
    table.validate(full=True)
    limits.check_bytes(sum(_text_bytes(chunk) for column in table.columns for chunk in column.chunks))
    return table


def _text_bytes(array: pa.Array) -> int:
    if pa.types.is_struct(array.type):
        return sum(map(_text_bytes, array.flatten()))
    if pa.types.is_nested(array.type):
        return _text_bytes(array.values)
    if pa.types.is_dictionary(array.type) and array.type.value_type in (pa.string(), pa.binary()):
        return int(pc.sum(pc.binary_length(array.dictionary).take(array.indices)).as_py() or 0)
    return 0


def _simplify(name: str, column: Any) -> Any:
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    kind = column.type
    if kind in (pa.string(), pa.bool_(), pa.int64(), pa.float64()):
        return column
    if pa.types.is_nested(kind) or isinstance(kind, pa.BaseExtensionType):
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
    try:
        # By way of text, a float32 0.1 becomes 0.1 and not 0.10000000149.
        return column.cast(pa.string())
    except pa.ArrowInvalid:
        raise InputError("invalid_value", f"Column {quote(name)} holds bytes, not text. Leave it out.") from None


def _own_rules(table: pa.Table) -> dict[int, ColumnRule]:
    """The rules in a file that this service wrote, unless its columns have changed since."""
    try:
        rules = RULES.validate_json((table.schema.metadata or {}).get(RULES_KEY, b"[]"))
    except ValidationError:
        return {}
    return dict(enumerate(rules)) if [rule.name for rule in rules] == table.column_names else {}
