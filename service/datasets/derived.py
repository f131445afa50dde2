"""A new dataset that is a stored one with predictions beside it."""

from collections.abc import Sequence
from itertools import chain, count
from pathlib import Path

import numpy as np

from algorithms.errors import InputError, gibibytes
from algorithms.matrix import spell
from algorithms.numerics.arrays import Array, Ints
from algorithms.schema import Label, Schema
from service.datasets.ingestion import TableSummary, write_table
from service.datasets.operations import PendingDataset, new_parquet
from service.datasets.references import DatasetRef
from service.jobs.kinds import JobContext
from service.names import new_id
from service.tables.files import read_parquet
from service.tables.names import fold
from service.tables.table import Table, append
from service.tables.values import clean
from service.workspace import Workspace

Columns = list[tuple[str, Array]]
"""Each new column's preferred name, and its values. Labels are held as objects."""

_COLUMN_CHARACTERS = 200
_STEM_CHARACTERS = 100
# As it arrives, as a table, and as a frame.
_BYTES_A_CELL = 3 * 8


class DerivedDataset(Schema):
    """A new dataset: the input's columns, followed by more."""

    dataset: str
    """Its id."""
    columns: list[str]
    """The columns that were added. A name that the input has already gets `_2`, `_3`, ..."""
    rows: int
    """How many rows it has."""


def check_room(workspace: Workspace, columns: int, rows: int, remedy: str, field: str) -> None:
    """Refuses more new cells than a job has memory for. The worker gathers them, outside any child's limit."""
    need, limit = _BYTES_A_CELL * rows * columns, workspace.budget.memory_bytes
    if need > limit:
        raise InputError(
            "memory_limit",
            f"{columns:,} new columns of {rows:,} rows would need about {gibibytes(need)} of memory, and a job "
            f"may use {gibibytes(limit)}. {remedy}",
            [field],
        )


def by_class(stem: str, classes: Sequence[Label], values: Array) -> Columns:
    """The columns of a (rows, classes) array."""
    return [(f"{stem}_{spell(label)}", np.ascontiguousarray(values[:, index])) for index, label in enumerate(classes)]


def free_names(wanted: Sequence[str], existing: Sequence[str]) -> list[str]:
    """Adds `_2`, `_3`, ... to a name that is taken, or that could be mistaken for an existing one."""
    reserved, names = set(map(fold, existing)), dict[str, None]()
    for name in wanted:
        stem = clean(name[:_COLUMN_CHARACTERS].replace("\n", " "))
        options = chain([stem], (f"{stem}_{number}" for number in count(2)))
        names[next(free for free in options if free not in names and fold(free) not in reserved)] = None
    return list(names)


def _extend(parquet: Path, rows: Ints | None, columns: dict[str, Array], destination: Path) -> TableSummary:
    table = read_parquet(parquet)
    if rows is not None:
        table = Table(table.data.take(rows), table.rules)
    return write_table(append(table, columns), destination)


def name_after(source: str, suffix: str) -> str:
    """The default name of a dataset that is derived from the dataset or model of this name."""
    return f"{source[:_STEM_CHARACTERS]}-{suffix}"


def derive(
    context: JobContext, source: DatasetRef, name: str, columns: Columns, rows: Ints | None = None
) -> tuple[PendingDataset, list[str]]:
    """The dataset, for the job's commit to publish, and the names that the new columns got."""
    workspace, dataset_id = context.workspace, new_id("ds")
    context.report(0.9, "storing")
    names = free_names([wanted for wanted, _ in columns], [rule.name for rule in source.rules])
    named = {given: values for given, (_, values) in zip(names, columns, strict=True)}
    parquet = new_parquet(workspace, dataset_id)
    summary = workspace.call(_extend, source.parquet(workspace), rows, named, parquet)
    return PendingDataset(dataset_id, name, summary, parquet).write(workspace.resources), names
