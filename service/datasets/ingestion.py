"""Reads, profiles and writes a new table, in a child process. It passes files, so that no table crosses a pipe."""

import hashlib
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import pyarrow as pa

from algorithms.errors import Notice, Notices
from algorithms.numerics.arrays import Ints
from algorithms.numerics.threads import beside
from service.datasets.schemas import TableDescription
from service.tables.files import write_parquet
from service.tables.profile import profile
from service.tables.reading import read_file
from service.tables.schemas import ColumnRule, ReadOptions
from service.tables.table import Table

PARQUET = "table.parquet"


@dataclass(frozen=True)
class TableSummary:
    """What is kept of a table beside its Parquet file."""

    rules: list[ColumnRule]
    content: str
    """A digest of the values, the same however the file was saved or sorted."""
    description: TableDescription
    reading_warnings: Sequence[Notice] = ()
    """The warnings that came from reading it, as opposed to those about what it holds."""


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def content_digest(sorted_hashes: Ints) -> str:
    """A table's `content`, from the hashes of its rows."""
    return hashlib.sha256(sorted_hashes.data).hexdigest()


def _write_whole(table: Table, parquet: Path) -> None:
    """The file appears only once it is complete, so that the server can store it while the child goes on."""
    pa.default_memory_pool().release_unused()  # only this thread can return the memory of the text that it parsed
    unfinished = parquet.with_suffix(".partial")
    write_parquet(table, unfinished)
    unfinished.rename(parquet)


def _write_and_profile(table: Table, parquet: Path, sha256: Callable[[], str]) -> TableSummary:
    with beside(partial(_write_whole, table, parquet)), Notices() as notices:
        columns, hashes = profile(table)
    description = TableDescription(rows=len(hashes), columns=columns, read_as=None, sha256=sha256(), warnings=notices)
    return TableSummary(table.rules, content_digest(hashes), description)


def write_table(table: Table, parquet: Path) -> TableSummary:
    """Writes a table as Parquet, and profiles its columns."""
    return _write_and_profile(table, parquet, lambda: _sha256(parquet))


def ingest(
    upload: Path,
    options: ReadOptions,
    like: Sequence[ColumnRule],
    max_bytes: int,
    max_columns: int,
    parquet: Path,
) -> TableSummary:
    """Reads an uploaded file, and does as `write_table` with the table in it."""
    with ThreadPoolExecutor(1) as hasher, Notices() as notices:
        sha256 = hasher.submit(_sha256, upload)
        table, read_as = read_file(upload, options, max_bytes=max_bytes, max_columns=max_columns, like=like)
    summary = _write_and_profile(table, parquet, sha256.result)
    reading = {"read_as": read_as, "warnings": [*notices, *summary.description.warnings]}
    return replace(summary, description=summary.description.model_copy(update=reading), reading_warnings=notices)
