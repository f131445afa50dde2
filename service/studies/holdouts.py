"""The rows on which two versions can be compared: those that both held out, or that came after one was trained."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile

import numpy as np

from algorithms.errors import InputError, Notices
from algorithms.planning.ancestors import ancestor
from algorithms.planning.holdout import Tables, find_holdout
from algorithms.planning.plan import digest_rows
from algorithms.planning.recipe import Recipe
from algorithms.planning.splits import RowSet
from service.datasets.references import DatasetRef, find_descendant
from service.models.references import VersionRef
from service.training.planning import open_tables
from service.workspace import Workspace

_REMEDY = 'Give a "dataset" of rows that neither was trained on.'


@dataclass(frozen=True)
class TestRows:
    """The rows on which two versions are compared."""

    dataset: DatasetRef
    holdouts: Sequence[RowSet] = ()
    """The test rows are the intersection of these. If there are none, they are the whole dataset."""
    is_random: bool = False
    """Whether both versions held the rows out at random, so that one equal to a training row is a natural repeat."""
    digests: Sequence[str] = ("", "")
    """What the ledger calls these rows, for each version."""
    needed: Sequence[DatasetRef] = ()
    """The datasets that it takes to find these rows again."""


@dataclass(frozen=True)
class _Table:
    """One of a series of tables, each of which extends the one before by an append."""

    id: str
    content: str
    rows: int


@dataclass(frozen=True)
class _Holdout:
    """The rows that a version was tested on."""

    trained_on: DatasetRef
    dataset: DatasetRef
    """The table that they are rows of or, if that was deleted, a descendant of it."""
    lineage: Sequence[_Table]
    """That table's ancestors, and last itself."""
    rows: RowSet
    digest: str
    """What the ledger calls the rows; empty if they are a dataset of their own."""
    is_random: bool


def _no_holdout(reason: str) -> InputError:
    return InputError("no_common_holdout", f"{reason}. {_REMEDY}", ["dataset"])


def _find_and_digest(recipe: Recipe, tables: Tables, first_rows: int | None) -> tuple[RowSet, str, int]:
    """The holdout, its name in the ledger, and the length of its table."""
    tables = tables if first_rows is None else ancestor(tables, first_rows)
    if (rows := find_holdout(recipe, tables)) is None:
        raise _no_holdout("A version's holdout cannot be found again")
    return rows, "" if tables.holdout else digest_rows(tables.main(), rows), len((tables.holdout or tables.main)())


def _dataset_or_descendant(workspace: Workspace, dataset_id: str) -> DatasetRef:
    """The dataset or, if it was deleted, one that begins with its rows."""
    try:
        return DatasetRef.named_in(workspace, dataset_id)
    except InputError:
        with workspace.resources.database.read() as session:
            if (descendant := find_descendant(session, dataset_id)) is None:
                raise
            return DatasetRef.of(session, descendant)


def _holdout_of(workspace: Workspace, version: VersionRef) -> _Holdout:
    recipe = version.recipe
    if recipe.holdout is None or recipe.refit:
        reason = "it has none" if recipe.holdout is None else "it was refitted on its holdout"
        raise _no_holdout(f"No holdout can test {version}: {reason}")
    try:
        main = _dataset_or_descendant(workspace, version.dataset)
        other = None if recipe.holdout.dataset is None else DatasetRef.named_in(workspace, recipe.holdout.dataset)
    except InputError:
        raise _no_holdout(f"The dataset with the holdout of {version} is not on this server") from None
    first_rows = next((earlier.rows for earlier in main.ancestors if earlier.id == version.dataset), None)
    with Notices():
        tables = open_tables(workspace, recipe, main, other, recipe.features or ())
        rows, digest, length = workspace.call(_find_and_digest, recipe, tables, first_rows)
    dataset = other or main
    lineage = [_Table(table.id, table.content, table.rows) for table in dataset.ancestors if table.rows <= length]
    if not lineage or lineage[-1].rows < length:
        lineage.append(_Table(dataset.id, dataset.content, length))
    return _Holdout(main, dataset, lineage, rows, digest, recipe.holdout.fraction is not None)


def _unseen_by(holdout: RowSet, shared: int, length: int) -> RowSet:
    """The holdout's rows that are among the first `shared` rows, and all rows from there to `length`."""
    rows = holdout.numbers()
    return RowSet.of(np.concatenate([rows[rows < shared], np.arange(shared, length)]))


def common_holdout(workspace: Workspace, versions: Sequence[VersionRef]) -> TestRows:
    """The rows that one version held out, and the other held out too or never had."""
    first, second = (_holdout_of(workspace, version) for version in versions)
    earlier, later = sorted((first, second), key=lambda holdout: len(holdout.lineage))
    is_random = first.is_random and second.is_random
    needed = first.trained_on, second.trained_on, first.dataset, second.dataset
    pairs = zip(first.lineage, second.lineage, strict=False)
    if shared := [table for table, _ in takewhile(lambda pair: pair[0] == pair[1], pairs)]:
        # Two appends to one table may bring the same rows, so they have only that table's in common.
        length = (later.lineage if len(shared) == len(earlier.lineage) else shared)[-1].rows
        unseen = workspace.call(_unseen_by, earlier.rows, shared[-1].rows, length)
        return TestRows(later.dataset, (unseen, later.rows), is_random, (first.digest, second.digest), needed)
    if all(first.lineage[end].content != second.lineage[end].content for end in (0, -1)):
        raise _no_holdout("The holdouts are of different tables")
    # Another upload of the table may be in another order, and then only values tell what the other trained on.
    tested = later if len(later.lineage) > len(earlier.lineage) else first
    is_random = is_random and first.digest == second.digest
    return TestRows(tested.dataset, [tested.rows], is_random, [tested.digest] * 2, needed)
