"""How a text file separates and quotes its cells."""

import csv
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

import pyarrow as pa
import pyarrow.compute as pc

from algorithms.errors import InputError, quote
from service.tables.formats.layout import Record
from service.tables.schemas import Quoting

# The default refuses cells over 128 kB; the limit on a file's size is ours.
csv.field_size_limit(2**31 - 1)

_NAMED = {"tab": "\t", "\\t": "\t", "space": "whitespace", " ": "whitespace"}
_CELLS = {
    "whitespace": re.compile(r""""((?:[^"]|"")*)"(?!\S)|'([^']*)'(?!\S)|(\S+)"""),
    "aligned": re.compile(r""""((?:[^"]|"")*)"(?! ?\S)|'([^']*)'(?! ?\S)|(\S+(?: \S+)*)"""),
}
# ASCII's unit separator stands in for a delimiter that never comes.
_NO_DELIMITER = "\x1f"
_SAMPLE_BYTES = 1 << 18


@dataclass(frozen=True)
class Dialect:
    """A delimiter and a way of quoting."""

    delimiter: str
    """One character, or `whitespace`, `aligned` or `none`."""
    quoting: Quoting = "double"

    @property
    def character(self) -> str:
        """The delimiter as a CSV parser takes it."""
        return self.delimiter if len(self.delimiter) == 1 else _NO_DELIMITER

    @property
    def is_spaced(self) -> bool:
        """Whether runs of spaces separate the cells."""
        return self.delimiter in _CELLS


def lines(text: bytes) -> Iterator[str]:
    """The lines of UTF-8 text, with their ends."""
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
    """The delimiter that an upload's option names."""
    delimiter = _NAMED.get(option, option)
    if delimiter in (*_CELLS, "none") or (len(delimiter) == 1 and delimiter not in "\"'\\\r\n\0"):
        return delimiter
    message = f"{quote(option)} cannot be a delimiter. Pass one character, tab, whitespace, aligned or none."
    raise InputError("invalid_delimiter", message, ["delimiter"])


def is_well_quoted(text: bytes, dialect: Dialect, *, padding: str = " *", one_line: bool = False) -> bool:
    """Whether every cell that opens with a quote closes with one, just before its end."""
    mark = "'" if dialect.quoting == "single" else '"'
    ends = rf"\x{{{ord(dialect.character):x}}}\r\n"
    breaks = r"\r\n" if one_line else ""
    inside = rf'[^"\\{breaks}]|\\.' if dialect.quoting == "backslash" else rf"[^{mark}{breaks}]|{mark}{mark}"
    cell = rf"(?:{padding}{mark}(?:{inside})*{mark}{padding}| *(?:[^ {mark}{ends}][^{ends}]*)?)"
    # Often only the header is quoted, and what follows the line of the last quote needs no look.
    stop = text.find(b"\n", text.rfind(mark.encode()) + 1) + 1 or len(text)
    # Arrow's RE2 runs through the text in one pass, without copying it.
    offsets = pa.array([0, stop], pa.int64()).buffers()[1]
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
