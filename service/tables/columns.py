"""A whole column of cells under its rule. Arrow converts what is plain; the rest goes value by value.

Cells are strings or, from a typed format, int64, float64, bool, date32 or `TIMESTAMP`. A stored column has
the same types, with missing values as nulls. Images are binary; see `image_columns`.
"""

import re
from base64 import b64encode
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from algorithms.errors import InputError, quote
from algorithms.features.frame import NUMBER_TYPES
from algorithms.features.numbers import SECONDS_A_DAY
from algorithms.numerics.arrays import Floats, Ints, Ints32
from algorithms.numerics.threads import blocks
from algorithms.schema import Label
from service.tables.dates import FIRST_SECOND, LAST_SECOND, write_date
from service.tables.numbers import CURRENCIES, EXACT_INTEGERS, plainest
from service.tables.schemas import ColumnRule
from service.tables.unreadable import Unreadable
from service.tables.values import BLANKS, FRACTION_DIGITS, MISSING_WORDS, missing_numbers, parser

TIMESTAMP = pa.timestamp("us", "UTC")
LONG_COLUMN = 1 << 15
"""From so many rows on, a look at a sample costs little beside the work that it may spare."""

# Arrow is slow to fail a cast, so a few cells try it first.
_TRIAL_CELLS = (32, 2048)
_FIRST_NUMBERS = 1024
_CELLS_AT_ONCE = 4096
_SAMPLE_CELLS = 2048
_ROWS_A_VALUE = 8
_FEW_WORDS = 256
_USUAL_MARKERS = sorted(BLANKS | MISSING_WORDS | {"None"})


def whole(cells: Any) -> pa.Array:
    """A column in one piece."""
    if not isinstance(cells, pa.ChunkedArray):
        return cells
    return cells.chunk(0) if cells.num_chunks == 1 else cells.combine_chunks()


def is_repetitive(column: pa.Array | pa.ChunkedArray) -> bool:
    """Whether a long column seems to have far fewer values than rows. Only speed may depend on the answer."""
    if len(column) < LONG_COLUMN:
        return False
    sample = column.take(np.arange(0, len(column), len(column) // _SAMPLE_CELLS))
    counts = sample.value_counts().field("counts").to_numpy()
    # Chao's estimate of how many values there are, from how many the sample has once and twice.
    estimate = len(counts) + np.count_nonzero(counts == 1) ** 2 / (2 + 2 * np.count_nonzero(counts == 2))
    return bool(estimate < len(column) / _ROWS_A_VALUE)


def to_floats(column: pa.Array) -> Floats:
    """Numbers, or the seconds of dates, with NaN for missing. The result may be read-only."""
    if pa.types.is_date(column.type):
        return to_floats(column.view(pa.int32())) * SECONDS_A_DAY
    if pa.types.is_timestamp(column.type):
        return to_floats(column.view(pa.int64())) / 1e6
    return np.asarray(column.to_numpy(zero_copy_only=False), np.float64)


def to_json(column: pa.Array) -> list[Any]:
    """Values as JSON has them: whole numbers as `int`, dates as ISO text, images in base64, missing as None."""
    if column.type in (pa.binary(), pa.large_binary()):
        return [b64encode(cell.as_buffer()).decode() if cell.is_valid else None for cell in column]
    if pa.types.is_temporal(column.type):
        with_time = pa.types.is_timestamp(column.type)
        instants = to_floats(column).tolist()
        return [write_date(instant, with_time=with_time) if instant == instant else None for instant in instants]
    values: list[Any] = column.to_pylist()
    if pa.types.is_floating(column.type):
        return [None if value is None else plainest(value) for value in values]
    return values


class JsonValues(Sequence[Any]):
    """`to_json` of only the cells that are asked for. A column of keys would take six times its memory as a list."""

    def __init__(self, column: pa.Array) -> None:
        self._column = column

    def __len__(self) -> int:
        return len(self._column)

    def __getitem__(self, index: Any) -> Any:
        return to_json(self._column[index]) if isinstance(index, slice) else self[index : index + 1][0]

    def __iter__(self) -> Iterator[Any]:
        return chain.from_iterable(self[block] for block in blocks(len(self), _CELLS_AT_ONCE))


def json_values(column: pa.Array) -> Sequence[Any]:
    """`to_json`, which for a long column of strings is put off."""
    return JsonValues(column) if len(column) >= LONG_COLUMN and pa.types.is_string(column.type) else to_json(column)


def _from_numpy(values: np.ndarray, kind: pa.DataType, absent: np.ndarray) -> pa.Array:
    validity = pa.py_buffer(np.packbits(~absent, bitorder="little")) if absent.any() else None
    return pa.Array.from_buffers(kind, len(values), [validity, pa.py_buffer(np.ascontiguousarray(values))])


def has_fractions(numbers: Floats) -> bool:
    """Whether any is not whole. The first few usually tell."""
    first = numbers[:_FIRST_NUMBERS]
    return bool(np.count_nonzero(first > np.floor(first)) or np.count_nonzero(numbers > np.floor(numbers)))


def largest_magnitude(numbers: Floats) -> float:
    """The largest absolute value, NaN aside, or 0 if there is none."""
    return float(max(np.fmax.reduce(numbers, initial=0), -np.fmin.reduce(numbers, initial=0)))


def store_numbers(numbers: Floats) -> pa.Array:
    """Finite numbers or NaN as a stored column: int64 if all are whole, else float64."""
    absent = np.isnan(numbers)
    if has_fractions(numbers) or largest_magnitude(numbers) > EXACT_INTEGERS:
        return _from_numpy(numbers, pa.float64(), absent)
    return _from_numpy((np.where(absent, 0, numbers) if absent.any() else numbers).astype(np.int64), pa.int64(), absent)


def store_dates(seconds: Floats) -> pa.Array:
    """Seconds since 1970 or NaN as a stored column: dates if all are at midnight, else timestamps."""
    absent = np.isnan(seconds)
    filled = np.where(absent, 0, seconds)
    days = (filled / SECONDS_A_DAY).astype(np.int32)
    if np.array_equal(days * float(SECONDS_A_DAY), filled):
        return _from_numpy(days, pa.date32(), absent)
    return _from_numpy(np.rint(filled * 1e6).astype(np.int64), TIMESTAMP, absent)


def text_offsets(cells: pa.Array) -> Ints32:
    """Where each string starts in the array's buffer of text, and where the last one ends."""
    return np.frombuffer(cells.buffers()[1], np.int32, len(cells) + 1, 4 * cells.offset)


def _cast(cells: pa.Array, *attempts: tuple[Callable[[pa.Array], pa.Array], pa.DataType]) -> pa.Array | None:
    """Strings as the first type that they all can have, once the function beside it has made nulls of the missing."""
    for prepare, kind in attempts:
        with suppress(pa.ArrowInvalid):
            for count in _TRIAL_CELLS:
                if len(cells) > 8 * count:
                    prepare(cells[:count]).cast(kind)
            return prepare(cells).cast(kind)
    return None


def _without_empties(cells: pa.Array) -> pa.Array:
    """Unlike `_without_markers`, this neither reads nor copies the text."""
    if cells.null_count or not len(cells):
        return cells
    offsets = text_offsets(cells)
    filled = offsets[1:] != offsets[:-1]
    if np.count_nonzero(filled) == len(cells):
        return cells
    validity = pa.py_buffer(np.packbits(filled, bitorder="little"))
    return pa.Array.from_buffers(pa.string(), len(cells), [validity, pa.py_buffer(offsets), cells.buffers()[2]])


def _without_markers(cells: pa.Array) -> pa.Array:
    trimmed = pc.ascii_trim_whitespace(cells)
    marked = pc.is_in(trimmed, value_set=pa.array(_USUAL_MARKERS))
    return pc.if_else(marked, pa.scalar(None, pa.string()), trimmed) if marked.true_count else trimmed


def contains(cells: pa.Array, text: str) -> bool:
    """Whether any cell is a string with this text in it."""
    return bool(pa.types.is_string(cells.type) and pc.match_substring(cells, text).true_count)


def plain_numbers(cells: pa.Array, decimal: str) -> Floats | None:
    """The column's numbers, if each is missing, or finite with no mark but that decimal one."""
    if pa.types.is_string(cells.type):
        if decimal == ",":
            if contains(cells, "."):
                return None
            cells = pc.replace_substring(cells, ",", ".")
        cells = _cast(cells, (_without_empties, pa.float64()), (_without_markers, pa.float64()))
    if cells is None or not (pa.types.is_floating(cells.type) or pa.types.is_integer(cells.type)):
        return None
    numbers = to_floats(cells)
    return None if np.isinf(numbers).any() else numbers


def formatted_numbers(cells: pa.Array, rule: ColumnRule) -> Floats | None:
    """The numbers in a column of text, if each is missing or formatted just as the rule says: $1,234.50."""
    other = "," if rule.decimal == "." else "."
    grouped = f"|[1-9][0-9]{{0,2}}(?:[{other}][0-9]{{3}}){{1,4}}" if rule.thousands else ""
    digits = f"(?:0|[1-9][0-9]{{0,14}}{grouped})(?:[{rule.decimal}][0-9]+)?"
    forms = [digits]
    if rule.unit:
        forms.append(f"{digits}[ \xa0]?{re.escape(rule.unit)}")
    if rule.unit in CURRENCIES:
        forms.append(re.escape(rule.unit) + digits)
    cells = _without_markers(cells)
    if pc.match_substring_regex(cells, f"^-?(?:{'|'.join(forms)})$").false_count:
        return None
    for text in filter(None, (rule.unit, other, rule.unit and "\xa0")):
        cells = pc.replace_substring(cells, text, "")
    return plain_numbers(cells, rule.decimal)


def plain_dates(cells: pa.Array) -> Floats | None:
    """The column's instants, if each is missing, typed as a date, or in ISO 8601."""
    if pa.types.is_string(cells.type):
        naive = pa.timestamp("us")
        cells = _cast(cells, (_without_empties, naive), (_without_markers, naive), (_without_markers, TIMESTAMP))
    if cells is None or not pa.types.is_temporal(cells.type):
        return None
    seconds = to_floats(cells)
    is_outside = (seconds < FIRST_SECOND) | (seconds > LAST_SECOND + 1)
    return None if is_outside.any() else np.minimum(seconds, LAST_SECOND)


def is_patterned(cells: pa.Array, rule: ColumnRule) -> bool:
    """Whether these are dates in a declared pattern, which may only look like ISO 8601."""
    return rule.date_format is not None and pa.types.is_string(cells.type)


def rescale_percents(column: pa.Array, own: ColumnRule, rule: ColumnRule) -> pa.Array:
    """A column that was read by `own`, on the scale of `rule`: 10% is 0.1 in a workbook, but 10 in text."""
    if own.type == rule.type == "numeric" and own.fraction and rule.unit == "%":
        return store_numbers(np.round(to_floats(column) * 100, FRACTION_DIGITS - 2))
    if own.type == rule.type == "numeric" and rule.fraction and own.unit == "%":
        return store_numbers(np.round(to_floats(column) / 100, FRACTION_DIGITS))
    return column


def mark_missing(numbers: Floats, rule: ColumnRule) -> Floats:
    """The numbers, with NaN for those that the rule says mean missing."""
    markers = missing_numbers(rule)
    return np.where(np.isin(numbers, list(markers)), np.nan, numbers) if markers else numbers


@dataclass(frozen=True)
class Distinct:
    """A column as its different cells, in order of appearance, and each row's index among them."""

    column: pa.Array
    cells: Sequence[Any]
    indexes: pa.Array
    dictionary: pa.Array
    """`cells`, as Arrow holds them."""

    @classmethod
    def of(cls, cells: pa.Array) -> Self:
        """Finds the different cells of a column."""
        encoded = cells.dictionary_encode(null_encoding="encode")
        return cls(cells, json_values(encoded.dictionary), encoded.indices, encoded.dictionary)

    @cached_property
    def counts(self) -> Ints:
        """How many rows have each cell."""
        return np.bincount(self.indexes.to_numpy(), minlength=len(self.cells))

    def first_row(self, index: int) -> int:
        """Where that cell first appears, from 1."""
        return int(np.argmax(self.indexes.to_numpy() == index)) + 1

    def parse(self, rule: ColumnRule) -> tuple[Sequence[Label | None], dict[int, Unreadable]]:
        """Each cell's value, and by index why any could not be read; those count as missing.

        The values are `cells` itself if all are words that stand for themselves.
        """
        parse, indexes = parser(rule), self._to_parse(rule)
        if not indexes:
            return self.cells, {}
        values, faults = list(self.cells), {}
        for index in indexes:
            try:
                values[index] = parse(values[index])
            except Unreadable as error:
                values[index] = None
                faults[index] = error.with_traceback(None)
        return values, faults

    def _to_parse(self, rule: ColumnRule) -> Sequence[int]:
        """All but the words that stand for themselves, of which a column of keys has one for every row."""
        are_words = rule.type in ("categorical", "text") and rule.labels != "number"
        if not (are_words and pa.types.is_string(self.dictionary.type) and len(self.cells) > _FEW_WORDS):
            return range(len(self.cells))
        # `clean` leaves printable ASCII without padding as it is.
        is_unpadded = pc.equal(pc.ascii_trim_whitespace(self.dictionary), self.dictionary)
        is_clean = pc.and_(pc.ascii_is_printable(self.dictionary), is_unpadded).fill_null(False)
        is_marker = pc.is_in(self.dictionary, value_set=pa.array([*_USUAL_MARKERS, *rule.missing]))
        indexes: list[int] = pc.indices_nonzero(pc.or_(pc.invert(is_clean), is_marker)).to_pylist()
        return indexes

    def describe(self, name: str, faults: dict[int, Unreadable]) -> str:
        """A sentence about the first fault."""
        index, error = next(iter(faults.items()))
        return f"Row {self.first_row(index)}, column {quote(name)}: {error.about(self.cells[index])}."

    def store(self, values: Sequence[Label | None], rule: ColumnRule) -> pa.Array:
        """The stored column in which each cell is replaced by its value."""
        if rule.type in NUMBER_TYPES or rule.labels == "number":
            numbers = np.array(values, np.float64)
            stored = store_dates(numbers) if rule.type == "datetime" else store_numbers(numbers)
        elif rule.type == "boolean":
            stored = pa.array(values, pa.bool_())
        elif pa.types.is_string(self.column.type) and (values is self.cells or values == self.cells):
            return self.column
        else:
            stored = pa.array(values, pa.string())
        return stored.take(self.indexes)


def convert(cells: pa.Array, rule: ColumnRule, remedy: str) -> pa.Array:
    """The stored column. A cell that does not fit the rule is refused, with `remedy` added."""
    if rule.type == "numeric" and (numbers := plain_numbers(cells, rule.decimal)) is not None:
        return store_numbers(mark_missing(numbers, rule))
    is_formatted = rule.type == "numeric" and pa.types.is_string(cells.type) and (rule.thousands or rule.unit)
    if is_formatted and (numbers := formatted_numbers(cells, rule)) is not None:
        return store_numbers(mark_missing(numbers, rule))
    if (
        rule.type == "datetime"
        and not (rule.missing or is_patterned(cells, rule))
        and (seconds := plain_dates(cells)) is not None
    ):
        return store_dates(seconds)
    distinct = Distinct.of(cells)
    values, faults = distinct.parse(rule)
    if faults:
        raise InputError("invalid_value", f"{distinct.describe(rule.name, faults)} {remedy}")
    return distinct.store(values, rule)
