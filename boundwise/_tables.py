"""Turns the tables and values that callers have into request bodies. Frames are recognised by their methods."""

import errno
import io
import json
import math
import tempfile
import zipfile
from base64 import b64encode
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from os import PathLike
from pathlib import Path
from typing import IO, Any, Protocol
from uuid import UUID

from boundwise._documents import Dataset


class Frame(Protocol):
    """A pandas or polars `DataFrame`."""

    @property
    def columns(self) -> Any: ...


File = str | PathLike[str] | bytes
Table = File | Frame | Mapping[str, Any] | Iterable[Any]

_JSON_SCALARS = frozenset({str, int, bool, type(None)})
_IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".jfif")
_IMAGE_STARTS = (b"\x89PNG", b"\xff\xd8\xff")
_PANDAS_MISSING = ("NAType", "NaTType")


def _is_array(value: object) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str | bytes | Mapping)


def is_image(file: File) -> bool:
    """Whether a file's name, or else its bytes, are those of a PNG or JPEG."""
    return file.startswith(_IMAGE_STARTS) if isinstance(file, bytes) else Path(file).suffix.lower() in _IMAGE_SUFFIXES


def media_type(file: File) -> str:
    """The Content-Type of a file of rows to predict."""
    return "application/octet-stream" if is_image(file) else "text/csv"


def _numpy_scalar(value: Any) -> Any:
    """The Python value of a NumPy scalar. `item` alone would give times in nanoseconds as bare integers."""
    unit = {"M": "datetime64[us]", "m": "timedelta64[us]"}.get(value.dtype.kind, "float64")
    return (value.astype(unit) if value.dtype.kind in "Mmf" else value).item()


def jsonable(value: Any) -> Any:
    """The value as strict JSON can hold it. NaN is missing, and a `Dataset` stands for its id.

    An image, as its path or its bytes, goes in base64.
    """
    if type(value) in _JSON_SCALARS:
        return value
    if isinstance(value, float | Decimal):
        # An infinity goes as text, so that the server can name its row and column.
        return float(value) if math.isfinite(value) else None if math.isnan(value) else str(value)
    if type(value).__name__ in _PANDAS_MISSING:
        return None
    match value:
        case Dataset():
            return value.id
        case Mapping():
            return {str(name): jsonable(item) for name, item in value.items()}
        case Enum():
            return jsonable(value.value)
        case str() | UUID():
            return str(value)
        case date() | time():
            return value.isoformat()
        case timedelta():
            return value.total_seconds()
    if isinstance(value, PathLike | bytes) and is_image(value):
        return b64encode(value if isinstance(value, bytes) else Path(value).expanduser().read_bytes()).decode()
    if getattr(value, "shape", None) == ():
        return jsonable(_numpy_scalar(value))
    if isinstance(value, PathLike) or hasattr(value, "columns"):
        raise TypeError("A file or a frame cannot be sent here. Upload it, and pass the dataset that `upload` gives.")
    if _is_array(value):
        return [jsonable(item) for item in value]
    raise TypeError(f"A value of type {type(value).__name__} cannot be sent. Convert it to a number or a string.")


def without_none(**fields: object) -> dict[str, Any]:
    """The fields that were given. An older server refuses a field that it does not know, even if it is null."""
    return {name: value for name, value in fields.items() if value is not None}


def as_rows(table: Any) -> dict[str, Any]:
    """`{rows}` or `{columns, rows}`, from a frame, a mapping of columns, one record, or an iterable of rows."""
    if hasattr(table, "itertuples"):
        names, rows = table.columns, table.itertuples(index=False, name=None)
    elif hasattr(table, "iter_rows"):
        names, rows = table.columns, table.iter_rows()
    elif isinstance(table, Mapping) and table and all(map(_is_array, table.values())):
        if table.keys() in ({"rows"}, {"columns", "rows"}):
            return dict(jsonable(table))
        columns = [list(column) for column in table.values()]
        if len(set(map(len, columns))) > 1:
            raise ValueError("The table's columns differ in length.")
        names, rows = table, zip(*columns, strict=True)
    elif isinstance(table, Mapping):
        return {"rows": [jsonable(table)]}
    elif _is_array(table) and not isinstance(table, io.IOBase):
        return {"rows": jsonable(table)}
    else:
        raise TypeError(f"A {type(table).__name__} is not a table. Give a path, bytes, records or a data frame.")
    return {"columns": [str(name) for name in names], "rows": [list(map(jsonable, row)) for row in rows]}


def _as_file(table: Any) -> bytes:
    """A table as Parquet, which is quickest, or as JSON where Parquet fails, as on a column of mixed types."""
    parquet = io.BytesIO()
    if hasattr(table, "write_parquet"):
        table.write_parquet(parquet)
        return parquet.getvalue()
    if hasattr(table, "to_parquet"):
        with suppress(ImportError, NotImplementedError, OverflowError, TypeError, ValueError):
            table.rename(columns=str).to_parquet(parquet, index=False)
            return parquet.getvalue()
    document = as_rows(table)
    return json.dumps(document if "columns" in document else document["rows"]).encode()


@contextmanager
def _zipped_images(folder: Path) -> Iterator[IO[bytes]]:
    """Only the images, so that nothing else in the folder leaves the machine."""
    paths = (path.relative_to(folder) for path in folder.rglob("*") if is_image(path) and path.is_file())
    if not (images := sorted(path for path in paths if not any(part.startswith(".") for part in path.parts))):
        raise IsADirectoryError(errno.EISDIR, "Is a directory, with no PNG or JPEG images in it", str(folder))
    with tempfile.TemporaryFile() as file:
        with zipfile.ZipFile(file, "w", strict_timestamps=False) as archive:
            for image in images:
                archive.write(folder / image, image)
        file.seek(0)
        yield file


@contextmanager
def open_table(table: Table) -> Iterator[IO[bytes]]:
    """The table as a file that can be measured, and read again for a retry. A folder is a zip of its images."""
    if not isinstance(table, str | PathLike):
        yield io.BytesIO(table if isinstance(table, bytes) else _as_file(table))
        return
    path = Path(table).expanduser()
    with _zipped_images(path) if path.is_dir() else path.open("rb") as file:
        yield file if file.seekable() else io.BytesIO(file.read())
