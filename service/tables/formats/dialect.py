"""How a text file separates and quotes its cells."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import dropwhile, islice

import pyarrow as pa
import pyarrow.compute as pc

from algorithms.errors import InputError, quote
from service.tables.dates import read_date
from service.tables.formats.header import COMMENT, Record, is_ruling
from service.tables.numbers import read_number
from service.tables.schemas import Quoting

# The default refuses cells over 128 kB; the limit on a file's size is ours.
csv.field_size_limit(2**31 - 1)

_DELIMITERS = ("\t", ";", "|", ",")
"""In order of preference, where two split a file equally well: the rarer in ordinary text goes first."""
_NAMED = {"tab": "\t", "\\t": "\t", "space": "whitespace", " ": "whitespace"}
_CELLS = {
    "whitespace": re.compile(r""""((?:[^"]|"")*)"(?!\S)|'([^']*)'(?!\S)|(\S+)"""),
    "aligned": re.compile(r""""((?:[^"]|"")*)"(?!\S)|'([^']*)'(?!\S)|(\S+(?: \S+)*)"""),
}
# ASCII's unit separator stands in for a delimiter that never comes.
_NO_DELIMITER = "\x1f"
_LEFTOVER = re.compile(r"[\t;|,]|\d\.? +[-\d.]")
_SAMPLE_LINES = 100
_SAMPLE_BYTES = 1 << 18


@dataclass(frozen=True)
class Dialect:
    delimiter: str
    """One character, or `whitespace`, `aligned` or `none`."""
    quoting: Quoting = "double"

    @property
    def character(self) -> str:
        return self.delimiter if len(self.delimiter) == 1 else _NO_DELIMITER

    @property
    def is_spaced(self) -> bool:
        return self.delimiter in _CELLS


def lines(text: bytes) -> Iterator[str]:
    return io.TextIOWrapper(io.BytesIO(text), "utf-8", newline="")


def records(text: bytes, dialect: Dialect, first_line: int = 1) -> Iterator[Record]:
    """Each row of UTF-8 text, blank ones too."""
    if dialect.is_spaced:
        for number, line in enumerate(lines(text), first_line):
            yield number, _split(line, dialect)
        return
    reader = csv.reader(
        lines(text),
        delimiter=dialect.character,
        quotechar="'" if dialect.quoting == "single" else '"',
        quoting=csv.QUOTE_NONE if dialect.quoting == "none" else csv.QUOTE_MINIMAL,
        escapechar="\\" if dialect.quoting == "backslash" else None,
        skipinitialspace=True,
    )
    number = first_line
    for cells in reader:
        yield number, cells
        number = first_line + reader.line_num


def _split(line: str, dialect: Dialect) -> list[str]:
    if line.startswith(("# ", "% ")):
        mark, _, rest = line.partition(" ")
        cells = _split(rest.lstrip("#% "), dialect) or [""]
        return [f"{mark} {cells[0]}", *cells[1:]]
    if dialect.delimiter == "whitespace" and (dialect.quoting == "none" or not ('"' in line or "'" in line)):
        return line.split()
    found = _CELLS[dialect.delimiter].findall(line)
    return [double.replace('""', '"') or single or bare for double, single, bare in found]


def given_delimiter(option: str) -> str:
    delimiter = _NAMED.get(option, option)
    if delimiter in (*_CELLS, "none") or (len(delimiter) == 1 and delimiter not in "\"'\\\r\n\0"):
        return delimiter
    message = f"{quote(option)} cannot be a delimiter. Pass one character, tab, whitespace, aligned or none."
    raise InputError("invalid_delimiter", message, ["delimiter"])


def find_delimiter(text: bytes) -> str:
    """The delimiter that splits the first lines most evenly and cleanly."""
    sample = text[:_SAMPLE_BYTES].decode(errors="ignore")
    # A cut line would look ragged.
    kept = re.split(r"\r\n?|\n", sample)[: -1 if len(text) > _SAMPLE_BYTES else None] or [sample]
    uncommented = [
        line for line in kept if not (COMMENT.match(line) and " " in line[:3]) and line[:3] != "```"
    ]
    head = list(islice(dropwhile(lambda line: not line.strip(), uncommented), _SAMPLE_LINES))
    scores = {"none": 0.0}
    content = "\n".join(head).encode()
    for delimiter in (*_DELIMITERS, *_CELLS):
        if len(delimiter) == 1 and delimiter.encode() not in content:
            continue
        rows = [cells for _, cells in records(content, Dialect(delimiter)) if not is_ruling(cells)]
        if rows and _is_plausible(delimiter, rows, head):
            scores[delimiter] = _score(rows)
    return max(scores, key=scores.__getitem__)


def _is_value(text: str) -> bool:
    return bool(read_number(text.strip()) or read_date(text.strip()))


def _is_plausible(delimiter: str, rows: Sequence[Sequence[str]], head: Sequence[str]) -> bool:
    """Whether this is a table of several columns, rather than one column that contains the delimiter."""
    table = list(dropwhile(lambda cells: len(cells) == 1, rows))
    if not table:
        return False
    width, count = Counter(map(len, table)).most_common(1)[0]
    titled = len(table) < len(rows)
    if titled and (width == 1 or count < min(2, len(rows) - 1) or 3 * count < 2 * len(table)):
        return False
    if delimiter in "\t;|":
        return True
    body = [line for line in head[1:] if line.strip()]
    if (titled or delimiter != ",") and body and 3 * sum(map(_is_value, body)) > 2 * len(body):
        return delimiter != "," and not titled and len(rows[0]) == width > 1 and not any(map(read_date, body))
    columns = islice(zip(*(cells for cells in table[-10:] if len(cells) == width), strict=True), 50)
    has_values = any(2 * sum(map(_is_value, column)) > len(column) for column in columns)
    # A title stands apart or above a header; a lone column's name stands right above its values.
    lone = titled and len(head) > 1 and bool(head[1].strip()) and len(rows) - len(table) == 1
    if delimiter == ",":
        return not lone or has_values or not all(", " in line for line in body if "," in line)
    if width == 1 or 3 * count < 2 * len(table) or (lone and any(map(_is_value, table[0]))):
        return False
    return has_values or 2 * sum("  " in line.strip() for line in head) > len(rows)


def _score(rows: Sequence[Sequence[str]]) -> float:
    widths = Counter(len(cells) for cells in rows if len(cells) > 1)
    cells = [cell.strip() for row in (*rows[:3], *rows[-3:]) for cell in row[:20]]
    tidy = sum(not _LEFTOVER.search(cell) or _is_value(cell) for cell in cells) / len(cells)
    return (widths.total() + max(widths.values())) / len(rows) + tidy / 2


def is_well_quoted(text: bytes, dialect: Dialect, *, padding: str = " *", one_line: bool = False) -> bool:
    """Whether every cell that opens with a quote closes with one, just before its end."""
    mark = "'" if dialect.quoting == "single" else '"'
    ends = rf"\x{{{ord(dialect.character):x}}}\r\n"
    breaks = r"\r\n" if one_line else ""
    inside = rf'[^"\\{breaks}]|\\.' if dialect.quoting == "backslash" else rf"[^{mark}{breaks}]|{mark}{mark}"
    cell = rf"(?:{padding}{mark}(?:{inside})*{mark}{padding}| *(?:[^ {mark}{ends}][^{ends}]*)?)"
    # Arrow's RE2 runs through the whole file in one pass, without copying it.
    offsets = pa.array([0, len(text)], pa.int64()).buffers()[1]
    subject = pa.Array.from_buffers(pa.large_string(), 1, [None, offsets, pa.py_buffer(text)])
    return bool(pc.match_substring_regex(subject, rf"\A{cell}(?:[{ends}]{cell})*\z").true_count)


def find_quoting(text: bytes, delimiter: str) -> Quoting:
    """The quoting that the whole text obeys, or `none`: under a wrong one, a quote would swallow rows."""
    dialect = Dialect(delimiter)
    if dialect.is_spaced:
        return "double"
    if b'"' not in text:
        return "single" if _is_single_quoted(text, dialect) else "double"
    if is_well_quoted(text, dialect):
        if delimiter == "\t" and not is_well_quoted(text, dialect, one_line=True):
            # TSV is mostly unquoted, so two stray quotes are likelier than a cell that holds whole rows.
            tabs = {line.count("\t") for line in lines(text) if line.strip()}
            return "none" if len(tabs) == 1 else "double"
        return "double"
    if b'\\"' in text and is_well_quoted(text, replace(dialect, quoting="backslash")):
        return "backslash"
    return "none"


def _is_single_quoted(text: bytes, dialect: Dialect) -> bool:
    head = text[:_SAMPLE_BYTES].decode(errors="ignore")
    if "'" not in head:
        return False
    ends = re.escape(dialect.character)
    opened = re.search(rf"(?:^|{ends}) *'", head, re.MULTILINE)
    return opened is not None and is_well_quoted(text, replace(dialect, quoting="single"), one_line=True)


def stray_quote_line(text: bytes, dialect: Dialect, first_line: int) -> int:
    """The line of the first row in which a quote opens a cell and does not end it."""
    reader = csv.reader(lines(text), delimiter=dialect.character, skipinitialspace=True, strict=True)
    line = first_line
    try:
        for _ in reader:
            line = first_line + reader.line_num
    except csv.Error:
        return line
    return first_line
