"""A zip of images, in a folder for each label."""

import posixpath
import zipfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import PurePosixPath

import pyarrow as pa

from algorithms.errors import listing, warn
from service.tables.formats.raw import Declared, Limits, RawTable
from service.tables.schemas import ColumnRule, ReadAs
from service.tables.values import BLANKS, MISSING_WORDS

_SUFFIXES = (".png", ".jpg", ".jpeg", ".jfif")
_SYSTEM_FILES = frozenset({"__macosx", "thumbs.db", "ehthumbs.db", "desktop.ini", "icon\r", "$recycle.bin"})
_NAMED_IN_UTF8 = 0x800


def _path(member: zipfile.ZipInfo) -> PurePosixPath:
    name = member.filename
    if not member.flag_bits & _NAMED_IN_UTF8:
        with suppress(UnicodeError):  # macOS writes UTF-8 without saying so
            name = name.encode("cp437").decode()
    return PurePosixPath(name.replace("\\", "/").lstrip("/"))


def _is_hidden_or_system(path: PurePosixPath) -> bool:
    return any((part.startswith(".") and part != "..") or part.lower() in _SYSTEM_FILES for part in path.parts)


def _files(archive: zipfile.ZipFile) -> list[tuple[PurePosixPath, zipfile.ZipInfo]]:
    """What the sender meant to put in the zip, in the order of the paths."""
    files = ((_path(member), member) for member in archive.infolist() if not member.filename.endswith(("/", "\\")))
    return sorted(
        ((path, member) for path, member in files if not _is_hidden_or_system(path)), key=lambda file: file[0].parts
    )


def _is_image(path: PurePosixPath) -> bool:
    return path.suffix.lower() in _SUFFIXES


def holds_images(archive: zipfile.ZipFile) -> bool:
    """Whether half or more of its files are images. One picture beside a table does not count."""
    kinds = [_is_image(path) for path, _ in _files(archive)]
    return 2 * sum(kinds) >= len(kinds) and (sum(kinds) > 1 or kinds == [True])


def _table(files: Sequence[bytes], paths: Sequence[str], words: Mapping[str, list[str]]) -> RawTable:
    declared: dict[int, Declared | ColumnRule] = {0: Declared("image", files=paths)}
    for place, (name, values) in enumerate(words.items(), 1):
        # A folder called NA is a label like any other.
        kept = tuple(sorted((BLANKS | MISSING_WORDS).intersection(filter(None, values))))
        declared[place] = ColumnRule(name=name, type="categorical", not_missing=kept)
    columns = [pa.array(files, pa.large_binary()), *(pa.array(values, pa.string()) for values in words.values())]
    return RawTable(["image", *words], columns, ReadAs(format="images"), declared)


def read_image_file(content: bytes) -> RawTable:
    """A table of one row."""
    return _table([content], (), {})


def read_image_folders(archive: zipfile.ZipFile, limits: Limits) -> RawTable:
    """A row for each image, labelled with the name of its folder. Without folders, each has its file's name."""
    files = _files(archive)
    if others := [str(path) for path, _ in files if not _is_image(path)]:
        warn("files_skipped", f"Left out {listing(others)}: only PNG and JPEG files are read.")
    paths, members = zip(*((path, member) for path, member in files if _is_image(path)), strict=True)
    limits.check_bytes(sum(member.file_size for member in members))
    labels, names = [path.parent.name for path in paths], list(map(str, paths))
    words = {"label": labels} if any(labels) else {"file": names}
    if len(above := {path.parent.parent for path in paths if path.parent.name}) > 1:
        top = PurePosixPath(posixpath.commonpath(above))
        words["folder"] = ["/".join(path.parts[len(top.parts) : -2]) for path in paths]
        warn(
            "nested_folders",
            f"Each image's own folder is its label, and the column 'folder' has those above it: "
            f'{listing(sorted(set(words["folder"])))}. Name that column in "holdout", or list it in "ignore".',
        )
    return _table(list(map(archive.read, members)), names, words)
