"""Unpacks gzip and zip, never past the limit."""

import gzip
import io
import lzma
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import PurePosixPath
from typing import IO, Literal

from algorithms.errors import InputError, listing, quote
from service.tables.formats.image_folders import holds_images
from service.tables.formats.raw import Limits
from service.tables.signatures import signature

Compression = Literal["gzip", "zip"]

_GZIP = b"\x1f\x8b"
_OTHERS = {
    b"BZh91AY": "bzip2",
    b"\xfd7zXZ": "xz",
    b"\x28\xb5\x2f\xfd": "zstd",
    b"7z\xbc\xaf": "7z",
    b"Rar!\x1a": "rar",
}
_TAR_MARK = slice(257, 262)
_PIECE_BYTES = 1 << 20
# A zip can be made to contain itself.
_MAX_LAYERS = 3


@contextmanager
def refusing_damage() -> Iterator[None]:
    """Turns the many errors of a damaged archive into one `InputError`."""
    try:
        yield
    except InputError:
        raise
    except (
        OSError,
        EOFError,
        RuntimeError,
        ValueError,
        zipfile.BadZipFile,
        zlib.error,
        lzma.LZMAError,
    ) as error:
        message = f"The file is damaged, encrypted or cut short ({quote(str(error))}). Save it again."
        raise InputError("unreadable_file", message) from None


def pieces(stream: IO[bytes] | gzip.GzipFile) -> Iterator[bytes]:
    """The stream, a megabyte at a time."""
    while piece := stream.read(_PIECE_BYTES):
        yield piece


def workbook_format(archive: zipfile.ZipFile) -> Literal["xlsx", "ods"] | None:
    """The kind of workbook that a zip is, if any."""
    names = set(archive.namelist())
    if names & {"xl/workbook.xml", "xl/workbook.bin"}:
        return "xlsx"
    return "ods" if {"content.xml", "mimetype"} <= names else None


def unpack(content: bytes, limits: Limits) -> tuple[bytes, Compression | None]:
    """The file inside, and what it came in. A workbook, or a zip of images, stays the zip that it is."""
    outermost: Compression | None = None
    with refusing_damage():
        for layer in count(1):
            if content.startswith(_GZIP):
                stream: IO[bytes] | gzip.GzipFile = gzip.GzipFile(fileobj=io.BytesIO(content))
                outermost = outermost or "gzip"
            elif signature(content) == "zip" and not workbook_format(archive := zipfile.ZipFile(io.BytesIO(content))):
                outermost = outermost or "zip"
                if holds_images(archive):
                    return content, outermost
                member = _only_file(archive)
                limits.check_bytes(member.file_size)
                stream = archive.open(member)
            else:
                break
            if layer > _MAX_LAYERS:
                message = f"The file is packed more than {_MAX_LAYERS} times over. Unpack it, and send what is inside."
                raise InputError("unknown_format", message)
            content = _read(stream, limits)
    other = next((name for mark, name in _OTHERS.items() if content.startswith(mark)), None)
    if other or (content[_TAR_MARK] == b"ustar" and 0 in content[: _TAR_MARK.start]):
        message = f"The file is packed with {other or 'tar'}. Send it as it is, gzipped, or alone in a zip."
        message += " If R saved it, use write.csv there." if other in ("bzip2", "xz") else ""
        raise InputError("unknown_format", message)
    return content, outermost


def _read(stream: IO[bytes] | gzip.GzipFile, limits: Limits) -> bytes:
    with stream, io.BytesIO() as unpacked:
        for piece in pieces(stream):
            limits.check_bytes(unpacked.tell() + len(piece))
            unpacked.write(piece)
        return unpacked.getvalue()


def _only_file(archive: zipfile.ZipFile) -> zipfile.ZipInfo:
    # macOS adds a hidden companion for each file.
    files = [
        member
        for member in archive.infolist()
        if not (member.filename.endswith("/") or PurePosixPath(member.filename).name.startswith("."))
    ]
    if len(files) != 1:
        held = listing(member.filename for member in files) or "no file"
        raise InputError("not_one_file", f"The zip holds {held}. Send one table alone, or PNG or JPEG images.")
    return files[0]
