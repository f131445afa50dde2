"""Each feature's rows in sorted order, kept so through every split: a tree sorts only once.

An entry packs a value's rank above its row's number. Every node owns the same stretch of each column.
"""

import numpy as np

from algorithms.numerics.arrays import Floats, Ints, Ints32
from algorithms.numerics.jit import kernel
from algorithms.numerics.threads import map_blocks

RANK_SHIFT = 32
ROW_MASK = (1 << RANK_SHIFT) - 1
MISSING_RANK = (1 << 31) - 1
"""Puts missing values last. A category's rank is its code."""

_BLOCK_CELLS = 1 << 16


def features_per_block(rows: int) -> int:
    return max(1, _BLOCK_CELLS // rows)


@kernel
def _pack(values: Floats, levels: Ints, order: Ints) -> None:
    for feature in range(len(values)):
        rank, previous = 0, np.nan
        for position in range(values.shape[1]):
            row = order[feature, position]
            value = values[feature, row]
            if value == np.inf:
                rank = MISSING_RANK
            elif levels[feature] > 0:
                rank = int(value)
            elif value != previous:
                rank += 1
            order[feature, position], previous = rank << RANK_SHIFT | row, value


def sort_columns(dense: Floats, levels: Ints) -> Ints:
    """(features, rows) entries, given how many categories each feature has."""
    columns = np.empty(dense.shape[::-1], np.int64)

    def sort(block: slice) -> None:
        values = dense[:, block].T.copy()
        values[np.isnan(values)] = np.inf  # one NaN would switch off NumPy's vectorised sort
        columns[block] = values.argsort(axis=1)
        _pack(values, levels[block], columns[block])

    map_blocks(sort, len(columns), features_per_block(len(dense)))
    return columns


@kernel
def regroup(columns: Ints, count: int, groups: Ints32, bounds: Ints) -> None:
    """Stably moves each column's first `count` entries to the stretches of their rows' groups.

    Group g gets `bounds[g]:bounds[g + 1]`. The group after the last is for rows that are done with.
    """
    moved, cursors = np.empty(count, np.int64), np.empty(len(bounds), np.uint32)
    for feature in range(len(columns)):
        for group in range(len(bounds)):
            cursors[group] = bounds[group]
        for position in range(count):
            entry = columns[feature, position]
            target = np.uint32(groups[entry & ROW_MASK])
            moved[cursors[target]] = entry
            cursors[target] += 1
        for position in range(bounds[-1]):
            columns[feature, position] = moved[position]
