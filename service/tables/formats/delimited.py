"""CSV, TSV and aligned text. Arrow reads a large regular file; any other goes line by line."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice, pairwise, starmap
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from algorithms.errors import InputError, warn
from algorithms.numerics.threads import each
from service.tables.formats.data_rows import NOTE_ROWS, HeaderRepeats, RaggedRow, data_rows, starts_notes
from service.tables.formats.delimiters import find_delimiter
from service.tables.formats.dialect import (
    Dialect,
    find_quoting,
    given_delimiter,
    is_well_quoted,
    records,
    stray_quote_line,
)
from service.tables.formats.header import find_layout
from service.tables.formats.input_header import Inputs, find_inputs
from service.tables.formats.layout import Layout, Record, is_blank, is_ruling
from service.tables.formats.raw import Limits, RawTable, text_columns
from service.tables.formats.totals import ends_with_totals
from service.tables.schemas import ReadAs, ReadOptions

_LINE_END = re.compile(rb"\r\n?|\n")
# Excel's way to name the delimiter, which is one character and so may be several bytes.
_SEPARATOR_LINE = re.compile(rb'"?sep=([^\r\n"][\x80-\xbf]*)"?[^\w\r\n]*(?:\r\n?|\n)')
_SAMPLE_ROWS = 400
_SAMPLE_CELLS = 1 << 17
_SAMPLE_MIN_ROWS = 10
_BLOCK_BYTES = 1 << 22
_PART_BYTES = 1 << 20
# Every part costs an array for each column, so wide files get larger parts.
_PART_BYTES_A_COLUMN = 1 << 12
# Arrow refuses a part without a row, and drops a byte order mark that begins one.
_CUT = re.compile(rb"\n(?=[^\r\n\xef])")


@dataclass(frozen=True)
class DelimitedText:
    """UTF-8 text whose dialect and layout are known."""

    content: bytes
    first_line: int
    """The number in the file of the first line of `content`."""
    dialect: Dialect
    layout: Layout
    stray_quote: int | None
    """The line whose quote showed that quotes must be read as text."""

    def rows(self, *, strict: bool = False) -> Iterator[Sequence[str]]:
        """The rows of data, as `data_rows` gives them."""
        try:
            yield from data_rows(records(self.content, self.dialect, self.first_line), self.layout, strict=strict)
        except RaggedRow:
            if self.stray_quote is None:
                raise
            message = f"A quote on line {self.stray_quote} opens a cell but does not close it."
            raise InputError("stray_quote", f"{message} Close it, and double any quotes inside it.") from None


def _line_start(content: bytes, lines: int) -> int:
    """The offset after so many lines."""
    if not lines:
        return 0
    end = next(islice(_LINE_END.finditer(content), lines - 1, None), None)
    return end.end() if end else len(content)


def _sample(rows: Iterator[Record], limits: Limits) -> list[Record]:
    sample: list[Record] = []
    cells = 0
    for record in rows:
        limits.check_shape(1, len(record[1]))
        if not (sample and is_blank(record[1]) and is_blank(sample[-1][1])):
            sample.append(record)
            cells += len(record[1])
        if len(sample) >= _SAMPLE_ROWS or (cells >= _SAMPLE_CELLS and len(sample) >= _SAMPLE_MIN_ROWS):
            break
    return sample


def inspect_text(content: bytes, options: ReadOptions, limits: Limits, inputs: Inputs | None = None) -> DelimitedText:
    """Finds the dialect and the layout of UTF-8 text, which may be known to hold a model's `inputs`."""
    first_line = 1 + (options.skip_rows or 0)
    content = content[_line_start(content, first_line - 1) :]
    delimiter = "\t" if options.format == "tsv" else None
    if declared := _SEPARATOR_LINE.match(content):
        delimiter, content, first_line = declared[1].decode(), content[declared.end() :], first_line + 1
    delimiter = options.delimiter or delimiter
    delimiter = given_delimiter(delimiter) if delimiter else find_delimiter(content)
    # Counting comes before splitting, which for one endless line would take all memory.
    first_end = _line_start(content, 1)
    if len(delimiter) == 1 and content.find(b'"', 0, first_end) < 0:
        limits.check_shape(1, content.count(delimiter.encode(), 0, first_end) + 1)
    dialect = Dialect(delimiter, options.quoting or find_quoting(content, delimiter))
    stray_quote = None
    if dialect.quoting == "none" and options.quoting is None:
        stray_quote = stray_quote_line(content, dialect, first_line)
        message = f"A quote on line {stray_quote} does not enclose a cell, so all quotes were read as text."
        warn("quotes_as_text", f"{message} Pass quoting=double to read them as quotes.")
    sample = _sample(records(content, dialect, first_line), limits)
    if inputs is not None and (dialect.is_spaced or delimiter == "|"):
        sample = [record for record in sample if is_blank(record[1]) or not is_ruling(record[1])]  # a drawn table's
    row_names = dialect.is_spaced or delimiter == "\t"
    if inputs is None:
        layout = find_layout(sample, options, row_names=row_names)
    else:
        layout = find_inputs(sample, inputs, row_names=row_names)
    return DelimitedText(content, first_line, dialect, layout, stray_quote)


def read_delimited(content: bytes, options: ReadOptions, limits: Limits) -> RawTable:
    """Reads UTF-8 text as columns of strings."""
    text = inspect_text(content, options, limits)
    layout = text.layout
    columns = _read_regular(text) or text_columns(text.rows(), layout.width)
    if ends_with_totals(layout.width, len(columns[0]), lambda index, part: columns[index][part].to_pylist()):
        columns = [column[:-1] for column in columns]
    read_as = ReadAs(
        format="csv",
        delimiter=text.dialect.delimiter,
        quoting=text.dialect.quoting,
        header=layout.header is not None,
        header_rows=len(layout.header_rows),
        skip_rows=layout.first_line - 1,
    )
    return RawTable(layout.header or [""] * layout.width, columns, read_as)


def _read_regular(text: DelimitedText) -> list[Any] | None:
    """The columns that `text.rows()` would give, or None unless every line is plainly a row of data."""
    dialect, layout = text.dialect, text.layout
    if dialect.is_spaced or dialect.quoting not in ("double", "none") or not dialect.character.isascii():
        return None
    start = _line_start(text.content, layout.data_line - text.first_line)
    parts = _parts(text.content, start, max(_PART_BYTES, _PART_BYTES_A_COLUMN * layout.width))
    quoted = dialect.quoting == "double" and b'"' in text.content

    def are_whole_rows(part: slice) -> bool:
        return text.content.find(b'"', part.start, part.stop) < 0 or is_well_quoted(
            text.content[part], dialect, padding=""
        )

    if quoted and not all(each(are_whole_rows, [slice(0, start), *parts])):
        if not is_well_quoted(text.content, dialect, padding=""):
            return None
        parts = [slice(start, len(text.content))]  # a cut fell within a cell of several lines
    read = partial(_parse, dialect.character, quoted, layout.width)
    try:
        table = pa.concat_tables(each(read, [pa.py_buffer(text.content)[part] for part in parts]))
    except pa.ArrowInvalid:
        return None
    columns = table.columns
    rows = table.num_rows - _count_empty_rows(columns)
    columns = [column[:rows] for column in columns] if rows < table.num_rows else columns
    if _count_empty_rows(columns) or _may_hold_header_or_notes(columns, layout):
        return None
    return list(columns)


def _parts(content: bytes, start: int, size: int) -> list[slice]:
    """Runs of whole lines from `start` on, each of at least `size` bytes but for the last."""
    cuts = [start]
    while cut := _CUT.search(content, cuts[-1] + size):
        cuts.append(cut.end())
    return list(starmap(slice, pairwise([*cuts, len(content)])))


def _parse(delimiter: str, quoted: bool, width: int, rows: pa.Buffer) -> pa.Table:
    names = [str(position) for position in range(width)]
    block = min(max(_BLOCK_BYTES, 2 * _PART_BYTES_A_COLUMN * width), 1 << 30)
    return pyarrow.csv.read_csv(
        pa.BufferReader(rows),
        # Arrow's own threads take more memory than ours, and nearly twice the CPU time.
        pyarrow.csv.ReadOptions(column_names=names, block_size=block, use_threads=False),
        pyarrow.csv.ParseOptions(
            delimiter=delimiter,
            quote_char='"' if quoted else False,
            newlines_in_values=quoted,
            ignore_empty_lines=width > 1,
        ),
        pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False),
    )


def _count_empty_rows(columns: Sequence[Any]) -> int:
    empty = None
    for column in columns:
        blank = pc.or_(pc.equal(pc.binary_length(column), 0), pc.utf8_is_space(column))
        empty = blank if empty is None else pc.and_(empty, blank)
        if not pc.any(empty).as_py():
            return 0
    return int(pc.sum(empty).as_py())


def _may_hold_header_or_notes(columns: Sequence[Any], layout: Layout) -> bool:
    """Whether the header may come again, or the last rows may be footnotes."""
    if layout.width == 1 or not len(columns[0]):
        return False
    repeats = HeaderRepeats(layout)
    if repeats.spellings and pc.any(pc.is_in(columns[repeats.position], pa.array(list(repeats.spellings)))).as_py():
        return True
    filled = (column for column in columns if column[-1].as_py().strip())
    return len(list(islice(filled, 2))) == 1 or any(map(starts_notes, columns[0][-NOTE_ROWS:].to_pylist()))
