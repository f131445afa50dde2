"""A typed table in the form that learning needs: two matrices and a list of names."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from algorithms.numerics.arrays import Array, Floats, Ints, Ints32
from algorithms.numerics.threads import map_blocks
from algorithms.schema import ColumnType, Label

NUMBER_TYPES: frozenset[ColumnType] = frozenset({"numeric", "datetime"})
"""The types that are held as numbers; a datetime is its seconds since 1970 in UTC."""

MISSING = -1
"""The code of a missing label."""

_BLOCK_CELLS = 1 << 16
_GATHERED_CELLS = 1 << 19


@dataclass(frozen=True)
class Column:
    """A column's type, and where a frame keeps it."""

    type: ColumnType
    slot: int
    """Its place in `Frame.numbers` or `Frame.codes`, whichever holds its type. Slots follow the columns' order."""


@dataclass(frozen=True)
class Labels:
    """One column's values as indexes into `levels`, which are distinct, in any order, and may be unused."""

    codes: Ints32
    levels: Sequence[Label]

    def decode(self) -> Array:
        """Each row's label, or None where it is missing, in an array of objects."""
        return np.array([*self.levels, None], object)[self.codes]


@dataclass(frozen=True)
class Frame:
    """Immutable. The matrices may be mapped from disk, and `take` selects rows without copying them."""

    columns: Mapping[str, Column]
    numbers: Floats
    """(rows, number columns), finite or NaN for missing."""
    codes: Ints32
    """(rows, other columns)."""
    levels: Sequence[Sequence[Label]]
    """What the codes of each column of `codes` stand for."""
    selection: Ints | None = None
    hashes: Ints | None = None
    """The `row_hashes` of all rows and columns, if they are known."""

    def __len__(self) -> int:
        return len(self.numbers if self.selection is None else self.selection)

    @property
    def rows(self) -> Ints:
        """Each row's number in the whole table, from 0."""
        return np.arange(len(self), dtype=np.int64) if self.selection is None else self.selection

    def whole(self) -> Self:
        """All the rows of the table that these were taken from."""
        return replace(self, selection=None)

    def take(self, positions: Ints) -> Self:
        """The rows at these positions."""
        if len(positions) == len(self) and np.all(positions[1:] > positions[:-1]):
            return self
        return replace(self, selection=positions if self.selection is None else self.selection[positions])

    def numeric_to_read(self, names: tuple[str, ...]) -> Floats:
        """`numeric` for a caller that will not write, and so may be given `numbers` itself."""
        held = tuple(self.columns)
        if self.levels:
            held = tuple([name for name, column in self.columns.items() if column.type in NUMBER_TYPES])
        is_whole = self.selection is None and names == held and self.numbers.flags.carray
        return self.numbers if is_whole else self.numeric(names)

    def numeric(self, names: Sequence[str]) -> Floats:
        """A new (rows, names) matrix of those number columns, which the caller may overwrite."""
        if len(names) == 1:
            column = self.numbers[:, self.columns[names[0]].slot]
            return (column.copy() if self.selection is None else column[self.selection]).reshape(-1, 1)
        slots = np.array([self.columns[name].slot for name in names], np.intp)
        if self.selection is None and self.numbers.size <= _BLOCK_CELLS:
            return self.numbers.take(slots, axis=1)
        # Adjacent columns are copied as one stretch of memory, which is far quicker than cell by cell.
        adjacent = len(slots) and np.all(np.diff(slots) == 1)
        if not adjacent and 4 * len(slots) < self.numbers.shape[1]:
            return np.ascontiguousarray(self.numbers[self.rows[:, None], slots])
        source = self.numbers[:, slots[0] : slots[-1] + 1] if adjacent else self.numbers
        matrix = np.empty((len(self), len(slots)))

        def gather(block: slice) -> None:
            rows = source[block if self.selection is None else self.selection[block]]
            if adjacent:
                matrix[block] = rows
            else:
                rows.take(slots, axis=1, out=matrix[block], mode="clip")

        # A thread that writes whole huge pages does not wait for another to have them cleared.
        map_blocks(gather, len(self), max(1, _GATHERED_CELLS // max(1, source.shape[1])))
        return matrix

    def labels(self, name: str) -> Labels:
        """Any column as labels. Numbers become their distinct values, and whole numbers `int`."""
        column = self.columns[name]
        if column.type not in NUMBER_TYPES:
            rows = slice(None) if self.selection is None else self.selection
            return Labels(self.codes[rows, column.slot], self.levels[column.slot])
        values = self.numeric([name])[:, 0]
        if len(values) and values.min() >= 0 and values.max() < len(values):  # NaN fails both
            small = values.astype(np.int64)
            if np.array_equal(small, values):  # classes are usually numbered so, and counting spares the sort
                used = np.bincount(small) > 0
                return Labels((np.cumsum(used, dtype=np.int32) - 1)[small], np.flatnonzero(used).tolist())
        present = ~np.isnan(values)
        codes = np.full(len(values), MISSING, np.int32)
        distinct, codes[present] = np.unique(values[present], return_inverse=True)
        whole = np.all((distinct == np.rint(distinct)) & (np.abs(distinct) <= 2**53))
        return Labels(codes, (distinct.astype(np.int64) if whole else distinct).tolist())

    def ranks(self, name: str) -> Ints:
        """The rank of each row's value among those present, from 0. Missing ranks first."""
        labels = self.labels(name)
        ranks = np.argsort(sorted(range(len(labels.levels)), key=labels.levels.__getitem__))
        return np.unique(np.append(ranks, MISSING)[labels.codes], return_inverse=True)[1]

    def present(self, name: str) -> Ints:
        """The positions of the rows that have a value in this column."""
        if self.columns[name].type in NUMBER_TYPES:
            return np.flatnonzero(~np.isnan(self.numeric([name])[:, 0]))
        return np.flatnonzero(self.labels(name).codes != MISSING)

    @classmethod
    def of(cls, columns: Mapping[str, tuple[ColumnType, Floats | Labels]]) -> Self:
        """A frame from at least one column: NaN-padded numbers for `NUMBER_TYPES`, else `Labels`."""
        numbers: list[Floats] = []
        labels: list[Labels] = []
        described = {}
        for name, (kind, values) in columns.items():
            if isinstance(values, Labels):
                described[name] = Column(kind, len(labels))
                labels.append(values)
            else:
                described[name] = Column(kind, len(numbers))
                numbers.append(values)
        count = len(numbers[0] if numbers else labels[0].codes)
        return cls(
            described,
            np.array(numbers, np.float64).reshape(len(numbers), count).T.copy(),
            np.array([column.codes for column in labels], np.int32).reshape(len(labels), count).T,
            [column.levels for column in labels],
        )
