"""Exact nearest rows.

Every method measures its candidates by differences in float64 and offers them to the same heap, in
which the earlier of two equally distant points wins. They differ only in which pairs they can skip.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Literal

import numpy as np
import scipy.sparse
import scipy.spatial

from algorithms.numerics.arrays import Floats, Floats32, Ints, Sparse, plain
from algorithms.numerics.distances import LARGEST, Screen, manhattan_distance, squared_distance
from algorithms.numerics.jit import kernel
from algorithms.numerics.sparse_products import LeftFactor
from algorithms.numerics.threads import map_blocks

Metric = Literal["euclidean", "manhattan", "cosine"]

_QUERY_ROWS = 64, 256
_FIRST_TILE_CELLS = 1 << 19
_TILE_CELLS = 1 << 17
_RUN = 128
_FIRST_POINTS_A_NEIGHBOR, _MOST_FIRST_POINTS = 256, 8192
_LANE_POINTS, _BISECTIONS = 16, 10
_SMALL_CELLS = 1 << 15
_TREE_FEATURES = 6
_TREE_POINTS = 4096

_Postings = tuple[Ints, Ints, Floats, Floats]
"""A sparse matrix's starts, indexes and values, then each row's distance from a row of no words."""


@kernel(_nrt=False, forceinline=True)
def _sink(distances: Floats, indexes: Ints, query: int, size: int, distance: float, index: int) -> None:
    """Replaces the root of the heap in the query's first `size` places. The root is the worst that it holds."""
    at = 0
    while 2 * at + 1 < size:
        child = 2 * at + 1
        if child + 1 < size:
            left, right = distances[query, child], distances[query, child + 1]
            # Without `or`, whose branch would be mispredicted half the time.
            child += (right > left) | ((right == left) & (indexes[query, child + 1] > indexes[query, child]))
        worse = (distances[query, child], indexes[query, child])
        if worse <= (distance, index):
            break
        distances[query, at], indexes[query, at] = worse
        at = child
    distances[query, at], indexes[query, at] = distance, index


@kernel(_nrt=False)
def _offer(distances: Floats, indexes: Ints, query: int, distance: float, index: int) -> bool:
    """Puts a point in the query's heap if it beats the worst there."""
    if (distance, index) >= (distances[query, 0], indexes[query, 0]):
        return False
    _sink(distances, indexes, query, distances.shape[1], distance, index)
    return True


@kernel(_nrt=False)
def _sort_heaps(distances: Floats, indexes: Ints) -> None:
    for query in range(len(distances)):
        for last in range(distances.shape[1] - 1, 0, -1):
            distance, index = distances[query, last], indexes[query, last]
            distances[query, last], indexes[query, last] = distances[query, 0], indexes[query, 0]
            _sink(distances, indexes, query, last, distance, index)


@kernel(_nrt=False, forceinline=True)
def _limit(distances: Floats, query: int, offsets: Floats, unit: float) -> np.float32:
    """The largest of a `Screen`'s products whose point could still enter the query's heap."""
    return np.float32(distances[query, 0] / unit**2 - offsets[query])


@kernel(_nrt=False, forceinline=True)
def _fold(products: Floats32, lows: Floats32) -> None:
    """Deals the products into lanes, as cards are dealt, and fills `lows` with the least of each lane."""
    lows[:] = np.inf
    for start in range(0, len(products), len(lows)):
        dealt = products[start : start + len(lows)]
        for lane in range(len(dealt)):
            # `min` would compile to a masked store, which on AMD's processors takes five times as long.
            lows[lane] = np.fmin(lows[lane], dealt[lane])


@kernel(_nrt=False, forceinline=True)
def _reached_by(lows: Floats32, count: int) -> np.float32:
    """About the count-th least, by bisection: counting is vectorised, and a selection is not."""
    low = high = lows[0]
    for lane in range(len(lows)):
        low, high = min(low, lows[lane]), max(high, lows[lane])
    for _ in range(_BISECTIONS):
        middle, reached = (low + high) * np.float32(0.5), np.int32(0)
        for lane in range(len(lows)):
            reached += np.int32(lows[lane] <= middle)
        low, high = (low, middle) if reached >= count else (middle, high)
    return np.float32(high)


@kernel(_nrt=False, forceinline=True)
def _list_up_to(products: Floats32, lows: Floats32, bar: np.float32, lanes: Ints, found: Ints) -> int:
    """Lists in `found` the products up to `bar`, and counts them. Branches here would often be mispredicted."""
    promising = count = 0
    for lane in range(len(lows)):
        lanes[np.uint64(promising)] = lane
        promising += lows[lane] <= bar
    for start in range(0, len(products), len(lows)):
        for lane in lanes[:promising]:
            if start + lane < len(products):
                found[np.uint64(count)] = start + lane
                count += products[np.uint64(start + lane)] <= bar
    return count


@kernel
def _search_first_tile(
    x: Floats, points: Floats, tile: Floats32, offsets: Floats, unit: float, distances: Floats, indexes: Ints
) -> None:
    """Offers the likeliest points first. In their own order, most would enter the heap only to be pushed out.

    The first pass takes the products up to a cap that just fills the heap. The second, seldom needed, takes any
    above the cap that can still enter, so the result does not depend on the cap.
    """
    count, width = distances.shape[1], tile.shape[1]
    lows = np.empty(min(width, max(_RUN, 2 * count, width // _LANE_POINTS)), np.float32)
    lanes, found, squares = np.empty(len(lows), np.int64), np.empty(width, np.int64), np.empty(width)
    for query in range(len(x)):
        products = tile[query]
        _fold(products, lows)
        cap = _reached_by(lows, count)
        for capped in True, False:
            limit = _limit(distances, query, offsets, unit)
            if not capped and limit <= cap:
                break
            listed = _list_up_to(products, lows, cap if capped else limit, lanes, found)
            # Measuring all before offering any lets the points be fetched from memory side by side.
            for at in range(listed):
                squares[at] = squared_distance(x, query, points, found[at])
            for at in range(listed):
                if capped or not products[found[at]] <= cap:
                    _offer(distances, indexes, query, squares[at], found[at])


@kernel(_nrt=False)
def _search_tile(
    x: Floats,
    points: Floats,
    first: int,
    tile: Floats32,
    offsets: Floats,
    unit: float,
    distances: Floats,
    indexes: Ints,
) -> None:
    """Offers those points from `first` on that a tile of a `Screen`'s products does not rule out."""
    for query in range(len(x)):
        limit = _limit(distances, query, offsets, unit)
        for start in range(0, tile.shape[1], _RUN):
            # Nearly every run holds no candidate, and this test for one compiles to vector instructions.
            run, promising = tile[query, start : start + _RUN], False
            for at in range(len(run)):
                promising |= run[at] <= limit
            if not promising or distances[query, 0] == 0:
                continue
            for at in range(len(run)):
                if run[at] <= limit:
                    index = first + start + at
                    _offer(distances, indexes, query, squared_distance(x, query, points, index), index)
                    limit = _limit(distances, query, offsets, unit)


@kernel
def _search_groups(
    x: Floats,
    points: Floats,
    groups: Ints,
    starts: Ints,
    members: Ints,
    manhattan: bool,
    distances: Floats,
    indexes: Ints,
) -> None:
    """Offers each query the members of its `groups` of equal points."""
    for query in range(len(x)):
        for group in groups[query]:
            first = members[starts[group]]
            if manhattan:
                distance = manhattan_distance(x, query, points, first)
            else:
                distance = squared_distance(x, query, points, first)
            for at in range(starts[group], starts[group + 1]):
                if not _offer(distances, indexes, query, distance, members[at]):
                    break


@kernel
def _search_all(
    x: Floats,
    points: Floats,
    by_query: _Postings,
    by_word: _Postings,
    manhattan: bool,
    distances: Floats,
    indexes: Ints,
) -> None:
    """Offers every point. Counts are never negative, so |a - b| = a + b - 2 min(a, b)."""
    query_starts, words, counts, query_sizes = by_query
    word_starts, holders, held, sizes = by_word
    shared = np.zeros(len(points))
    for query in range(len(x)):
        for entry in range(query_starts[query], query_starts[query + 1]):
            count, word = counts[entry], words[entry]
            for at in range(word_starts[word], word_starts[word + 1]):
                shared[holders[at]] += min(count, held[at]) if manhattan else count * held[at]
        for index in range(len(points)):
            both = query_sizes[query] + sizes[index]
            distance = both - 2 * shared[index]
            shared[index] = 0.0
            if distance < 1e-14 * both:  # all that rounding leaves of equal rows
                distance = 0.0
            if distance < distances[query, 0]:
                if manhattan:
                    distance += manhattan_distance(x, query, points, index)
                else:
                    distance += squared_distance(x, query, points, index)
                if distance < distances[query, 0]:
                    _offer(distances, indexes, query, distance, index)


def _first_points(count: int) -> int:
    """How many points the first tile should have, for so many neighbours."""
    return min(_FIRST_POINTS_A_NEIGHBOR * count, _MOST_FIRST_POINTS)


def _on_unit_sphere(dense: Floats, words: Sparse | None) -> tuple[Floats, Sparse | None]:
    """Rows of length 1, for which 1 - cos is half the squared distance. Zero rows get their own axis."""
    squares = np.einsum("ij,ij->i", dense, dense)
    if words is not None:
        squares += words.power(2).sum(axis=1)
    lengths = np.sqrt(np.where(squares > 0, squares, 1.0))
    if words is not None:
        values = words.data / np.repeat(lengths, np.diff(words.indptr))
        words = scipy.sparse.csr_array((values, words.indices, words.indptr), shape=words.shape)
    unit = np.column_stack([dense, squares == 0])
    unit /= lengths[:, None]
    return unit, words


@dataclass(frozen=True)
class NeighborIndex:
    """Points to search: (points, features), and optionally (points, words) counts as further features.

    What a method needs is built on its first use.
    """

    points: Floats
    words: Sparse | None = None
    metric: Metric = "euclidean"

    def nearest(self, x: Floats, count: int = 1, words: Sparse | None = None) -> tuple[Floats, Ints]:
        """(rows, count) distances and indexes of each row's nearest points, by distance and then index."""
        if not 1 <= count <= len(self.points):
            raise ValueError(f"cannot find {count} of {len(self.points)} points")
        distances = np.full((len(x), count), np.inf)
        indexes = np.zeros((len(x), count), np.int64)

        def search(block: slice) -> None:
            rows, counts = self._embed(plain(x[block].clip(-LARGEST, LARGEST)), None if words is None else words[block])
            self._search(rows, counts, distances[block], indexes[block])
            _sort_heaps(distances[block], indexes[block])

        # The first tile should stay in the cache, but a product of wide rows is quick only for many at a time.
        size = max(_FIRST_TILE_CELLS // _first_points(count), self.points.shape[1])
        map_blocks(search, len(x), min(max(size, _QUERY_ROWS[0]), _QUERY_ROWS[1]))
        if self.metric == "euclidean":
            return np.sqrt(distances, out=distances), indexes
        return distances / 2 if self.metric == "cosine" else distances, indexes

    def _search(self, x: Floats, words: Sparse | None, distances: Floats, indexes: Ints) -> None:
        if words is not None or len(x) * self.points.size <= _SMALL_CELLS:
            self._scan(x, words, distances, indexes)
        elif self.points.shape[1] <= _TREE_FEATURES and len(self.points) >= _TREE_POINTS:
            self._descend(x, distances, indexes)
        else:
            self._sweep(x, distances, indexes)

    def _scan(self, x: Floats, words: Sparse | None, distances: Floats, indexes: Ints) -> None:
        by_query = _no_postings(len(x)) if words is None else self._postings(words, words)
        manhattan = self.metric == "manhattan"
        _search_all(x, self._embedded[0], by_query, self._by_word, manhattan, distances, indexes)

    def _sweep(self, x: Floats, distances: Floats, indexes: Ints) -> None:
        if self.metric == "manhattan":
            self._scan(x, None, distances, indexes)
            return
        screen, points = self._screen, self._embedded[0]
        narrow, offsets = screen.queries(x, np.arange(len(x)))
        count, step = distances.shape[1], _TILE_CELLS // len(x)
        first = min(len(points), max(step, _first_points(count)))
        factor, buffer = LeftFactor(narrow), np.empty(len(x) * first, np.float32)
        for start, stop in pairwise([0, *range(first, len(points), step), len(points)]):
            tile = buffer[: len(x) * (stop - start)].reshape(len(x), -1)
            factor.multiply(screen.columns, start, tile)
            if start:
                _search_tile(x, points, start, tile, offsets, screen.unit, distances, indexes)
            else:
                _search_first_tile(x, points, tile, offsets, screen.unit, distances, indexes)

    def _descend(self, x: Floats, distances: Floats, indexes: Ints) -> None:
        """The tree orders ties as it likes, so a row is settled only once it has looked past its last."""
        tree, starts, members = self._tree
        count, points, manhattan = distances.shape[1], self._embedded[0], self.metric == "manhattan"
        power, unsettled = 1 if manhattan else 2, np.arange(len(x))
        for wanted in (count + 1, 4 * count + 64, None):
            rows = x[unsettled]
            found = np.full((len(rows), count), np.inf), np.zeros((len(rows), count), np.int64)
            settled = np.ones(len(rows), bool)
            if wanted is None:
                self._sweep(rows, *found)
            else:
                reach, groups = tree.query(rows, min(wanted, tree.n), p=power)
                groups = plain(groups.reshape(len(rows), -1), np.int64)
                _search_groups(rows, points, groups, starts, members, manhattan, *found)
                if wanted < tree.n:
                    settled = reach[:, -1] ** power > found[0][:, 0] * (1 + 1e-12)
            distances[unsettled], indexes[unsettled] = found
            if not len(unsettled := unsettled[~settled]):
                return

    def _embed(self, dense: Floats, words: Sparse | None) -> tuple[Floats, Sparse | None]:
        return _on_unit_sphere(dense, words) if self.metric == "cosine" else (dense, words)

    @cached_property
    def _embedded(self) -> tuple[Floats, Sparse | None]:
        return self._embed(plain(self.points), self.words)

    @cached_property
    def _screen(self) -> Screen:
        return Screen.of(self._embedded[0])

    @cached_property
    def _tree(self) -> tuple[scipy.spatial.KDTree, Ints, Ints]:
        """A tree of the distinct points; where each one's copies start in a list; and that list."""
        points = self._embedded[0]
        members = np.lexsort(points.T)
        ordered = points[members]
        starts = np.flatnonzero(np.r_[True, (ordered[1:] != ordered[:-1]).any(axis=1), True])
        return scipy.spatial.KDTree(ordered[starts[:-1]]), starts, members

    @cached_property
    def _by_word(self) -> _Postings:
        words = self._embedded[1]
        return _no_postings(len(self.points)) if words is None else self._postings(words.T.tocsr(), words)

    def _postings(self, listed: Sparse, by_row: Sparse) -> _Postings:
        rows = np.repeat(np.arange(by_row.shape[0]), np.diff(by_row.indptr))
        sizes = np.bincount(rows, by_row.data ** (1 if self.metric == "manhattan" else 2), by_row.shape[0])
        starts, indexes = plain(listed.indptr, np.int64), plain(listed.indices, np.int64)
        return starts, indexes, plain(listed.data), plain(sizes, np.float64)


def _no_postings(rows: int) -> _Postings:
    return np.zeros(rows + 1, np.int64), np.empty(0, np.int64), np.empty(0), np.zeros(rows)
