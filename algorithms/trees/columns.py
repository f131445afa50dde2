"""A matrix as a decision tree is grown from it: sorted once, and kept so through every split.

A number with two values and no gaps, such as an indicator, has only one threshold. It needs no order, and is one bit
of each row. Every other feature is a column of entries, which pack a value's rank above its row's tag.
"""

from typing import NamedTuple

import numpy as np

from algorithms.numerics.arrays import Floats, Ints
from algorithms.numerics.intrinsics import INNER, int64
from algorithms.numerics.jit import kernel
from algorithms.numerics.threads import map_blocks
from algorithms.trees.sorting import RANK_SHIFT, TAG_MASK, sort_columns

WORD_BITS = 64

_SORTED_CELLS, _READ_CELLS, _TILE_ROWS = 1 << 16, 1 << 19, 64


class Columns(NamedTuple):
    """Every node owns the same stretch of `tags` and of each column of `entries`."""

    x: Floats
    levels: Ints
    """(features,) how many categories each has; 0 for a number."""
    tags: Ints
    """(rows,) a row's number above `class_bits` bits of its class."""
    class_bits: int
    ranked: Ints
    """The feature of each column of `entries`."""
    entries: Ints
    """(columns, rows). Where a node's rows all tie, only the two ends of its stretch are kept up."""
    two_valued: Ints
    """The feature of each bit."""
    two_values: Floats
    """(bits, 2): the lower and the higher."""
    bits: Ints
    """(words, rows): a bit is set for the higher of two values."""
    places: Ints
    """(features,) each one's column or, if negative, `~place` is its bit."""


class Targets(NamedTuple):
    """The weights and targets of rows.

    Where tags hold classes there is one pair for each class, and a search reads memory only in order. Pairs for each
    row are read at random, which is several times slower once they outgrow the processor's cache.
    """

    pairs: Floats
    """A weight and then a value or class, one pair after another."""
    mask: int
    """The bits of a tag that number its pair."""


def most_tagged_classes(rows: int) -> int:
    """How many classes the tags of this many rows have room for."""
    return 1 << RANK_SHIFT - rows.bit_length()


@kernel(**INNER, forceinline=True)
def row_of(entry: int, columns: Columns) -> np.uint64:
    """The row of an entry or a tag."""
    return np.uint64(entry & TAG_MASK) >> np.uint64(columns.class_bits & 31)


@kernel(**INNER, forceinline=True)
def target_of(entry: int, targets: Targets) -> tuple[float, float]:
    """The weight, and the value or class, of an entry or a tag."""
    at = np.uint64(2 * (entry & targets.mask))
    return targets.pairs[at], targets.pairs[at + np.uint64(1)]


@kernel(_nrt=False)
def _range_of_others(x: Floats, first: Floats, lows: Floats, highs: Floats) -> None:
    """Widens each feature's range to the values that differ from `first`. A gap makes it endless."""
    for row in range(len(x)):
        values = x[row]
        for feature in range(len(first)):
            value = values[feature]
            is_first, is_gap = value == first[feature], np.isnan(value)
            lows[feature] = np.fmin(lows[feature], np.inf if is_first else -np.inf if is_gap else value)
            highs[feature] = np.fmax(highs[feature], -np.inf if is_first else np.inf if is_gap else value)


@kernel(_nrt=False)
def _transpose(
    x: Floats, start: int, stop: int, ranked: Ints, values: Floats, two_valued: Ints, two_values: Floats, bits: Ints
) -> None:
    """Fills `values` and `bits` for these rows, a few at a time so that they are read from memory once."""
    for tile in range(start, stop, _TILE_ROWS):
        rows = x[tile : min(tile + _TILE_ROWS, stop)]
        for column in range(len(ranked)):
            feature, into = np.uint64(ranked[column]), values[column, tile:]
            for row in range(len(rows)):
                # Adding zero makes the two zeros one.
                into[row] = np.inf if np.isnan(rows[row, feature]) else rows[row, feature] + 0.0
        for bit in range(len(two_valued)):
            feature, low, words = np.uint64(two_valued[bit]), two_values[bit, 0], bits[bit // WORD_BITS, tile:]
            for row in range(len(rows)):
                words[row] |= int64(rows[row, feature] > low) << bit % WORD_BITS


def columns_of(x: Floats, levels: Ints, classes: Ints | None = None) -> Columns:
    """`x` as kernels take it. Give each row's class only if the rows of a class will all weigh the same."""
    rows, block_rows = len(x), max(_TILE_ROWS, _READ_CELLS // x.shape[1])

    def range_of_others(block: slice) -> tuple[Floats, Floats]:
        lows, highs = np.full(x.shape[1], np.inf), np.full(x.shape[1], -np.inf)
        _range_of_others(x[block], x[0], lows, highs)
        return lows, highs

    ranges = np.array(map_blocks(range_of_others, rows, block_rows))
    others = ranges[:, 0].min(axis=0)
    is_ranked = (levels > 0) | (others < ranges[:, 1].max(axis=0))
    ranked, two_valued = np.flatnonzero(is_ranked), np.flatnonzero(~is_ranked)
    entries = np.empty((len(ranked), rows), np.int64)
    two_values = np.sort(np.column_stack([x[0], others])[two_valued], axis=1)
    bits = np.zeros((-(-len(two_valued) // WORD_BITS), rows), np.int64)
    layout = ranked, entries.view(np.float64), two_valued, two_values, bits
    map_blocks(lambda block: _transpose(x, block.start, block.stop, *layout), rows, block_rows)

    class_bits = 0 if classes is None else max(int(classes.max()).bit_length(), 1)
    tags = np.arange(rows) if classes is None else np.arange(rows) << class_bits | classes
    map_blocks(
        lambda block: sort_columns(entries[block], levels[ranked[block]], tags, class_bits),
        len(ranked),
        max(1, _SORTED_CELLS // rows),
    )
    places = np.where(is_ranked, is_ranked.cumsum() - 1, -(~is_ranked).cumsum())
    return Columns(x, levels, tags, class_bits, ranked, entries, two_valued, two_values, bits, places)
