"""Bytes to text, without statistical detection, which garbles too many ordinary files."""

import codecs
import re

from algorithms.errors import InputError, quote, warn

# UTF-32's marks go first, since one of them starts with one of UTF-16's.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8"),
)
_NOT_FOR_FILES = frozenset({"idna", "punycode", "unicode-escape", "raw-unicode-escape", "undefined"})
_CONTROL = re.compile(rb"[\x00-\x08\x0e-\x19]")
_PIECE_BYTES = 1 << 20
_SAMPLE_BYTES = 4096
_REMEDY = "Save it as UTF-8, or name its encoding: encoding=cp1251 in an upload, or charset=cp1251 on /predict."


def to_utf8(content: bytes, encoding: str | None) -> tuple[bytes, str]:
    """The text as UTF-8 without a byte order mark, and the encoding that it was in."""
    encoding = _known(encoding) if encoding else _evident(content)
    if encoding is None and _is_utf8(content):
        encoding = "utf-8"
    elif encoding is None:
        encoding = _last_resort(content)
        content = _decode(content, encoding)
        warn(
            "encoding_guessed",
            f"The file is not UTF-8 and was read as Windows-1252. If letters look wrong: {_REMEDY}",
        )
    elif encoding != "utf-8" or not _is_utf8(content):
        content = _decode(content, encoding)
    _refuse_binary(content)
    # DOS ended its files with Ctrl-Z.
    return content.removeprefix(codecs.BOM_UTF8).removesuffix(b"\x1a"), encoding


def _known(encoding: str) -> str:
    try:
        name = codecs.lookup(encoding).name
        if name not in _NOT_FOR_FILES:
            "a".encode(name)
            return name
    except (LookupError, ValueError):
        pass
    raise InputError("unknown_encoding", f"{quote(encoding)} is not a text encoding. {_REMEDY}", ["encoding"])


def _evident(content: bytes) -> str | None:
    for mark, encoding in _MARKS:
        if content.startswith(mark):
            return encoding
    # Without its mark, UTF-16 still shows a zero beside each digit, separator and Latin letter.
    even, odd = content[0:_SAMPLE_BYTES:2], content[1:_SAMPLE_BYTES:2]
    for high, low, encoding in ((odd, even, "utf-16-le"), (even, odd, "utf-16-be")):
        if 2 * high.count(0) > len(high) and 0 not in low:
            return encoding
    return None


def _is_utf8(content: bytes) -> bool:
    if content.isascii():
        return True
    decoder = codecs.getincrementaldecoder("utf-8")()
    try:
        for start in range(0, len(content), _PIECE_BYTES):
            decoder.decode(content[start : start + _PIECE_BYTES], final=start + _PIECE_BYTES >= len(content))
    except UnicodeDecodeError:
        return False
    return True


def _last_resort(content: bytes) -> str:
    _refuse_binary(content)
    text = content[:_PIECE_BYTES].decode(errors="replace")
    broken = text.count("\ufffd")
    intact = len(text) - len(text.encode("ascii", "ignore")) - broken
    # UTF-8 with a few bad bytes is refused at them, since any other reading would garble all the rest.
    return "utf-8" if intact >= max(broken, 1) else "cp1252"


def _decode(content: bytes, encoding: str) -> bytes:
    try:
        return content.decode(encoding).encode()
    except UnicodeError as error:
        before = content[: getattr(error, "start", 0)].decode(encoding, "ignore")
        line = max(before.count("\n"), before.count("\r")) + 1
        raise InputError("wrong_encoding", f"Line {line} of the file is not {encoding} text. {_REMEDY}") from None


def _refuse_binary(content: bytes) -> None:
    sample = content[:_SAMPLE_BYTES]
    # Some exports pad their text with NULs, so those count only in bulk.
    controls = len(_CONTROL.findall(sample)) - sample.count(0)
    if sample.startswith(b"%PDF") or 50 * controls > len(sample) or 2 * sample.count(0) > len(sample):
        message = "The file is not text, nor any format that can be read"
        raise InputError("unknown_format", f"{message}: CSV, JSON, Parquet, xlsx, xls, ods or ARFF.")
