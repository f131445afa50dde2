"""Sums of a kernel over many points, Σⱼ K(query, pointⱼ) weightⱼ, in tiles that fit the CPU's cache."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np

from algorithms.numerics.arrays import Floats, plain, require
from algorithms.numerics.distances import LARGEST
from algorithms.numerics.exponential import exp
from algorithms.numerics.jit import kernel
from algorithms.numerics.threads import blocks, map_blocks

MAX_DEGREE = 20

_TILE_ROWS = 128
_TILE_CELLS = _TILE_ROWS * 512
# A matrix product with a side this short is slower than the plain loop.
_FEW = 4
# Up to this γ‖u‖², the cancellation in ‖u‖² - 2u·v + ‖v‖² leaves a kernel's value ten digits.
_PRODUCT_REACH = 1e5
# A point on a boxcar's edge is inside it, whichever way its distance was rounded.
_EDGE = 1 + 1e-9
# A polynomial's values are held to this, so that their weighted sums stay finite.
_LARGEST_VALUE = 1e120


@dataclass(frozen=True)
class Kernel:
    """K(u, v), where r² = ‖u - v‖².

    poly          (γ u·v + coef0)^degree, which by default is the linear kernel
    gaussian      exp(-γ r²)
    boxcar        1 where γ r² ≤ 1, else 0
    epanechnikov  max(0, 1 - γ r²)
    """

    shape: Literal["poly", "gaussian", "boxcar", "epanechnikov"] = "poly"
    gamma: float = 1.0
    degree: int = 1
    coef0: float = 0.0

    def apply(self, tile: Floats) -> None:
        """Overwrites a plain matrix of u·v (for `poly`) or of r² with the kernel's values."""
        if self.shape == "poly":
            _polynomial(tile, self.gamma, self.coef0, self.degree)
        elif self.shape == "gaussian":
            _gaussian(tile, self.gamma, np.zeros(len(tile)))
        else:
            _compact(tile, self.gamma, self.shape == "boxcar")

    def check(self) -> None:
        require(0 < self.gamma < np.inf and 0 <= self.coef0 < np.inf, "a positive, finite kernel")
        require(1 <= self.degree <= MAX_DEGREE, f"a degree from 1 to {MAX_DEGREE}")


class KernelSums:
    """A kernel at fixed (points, features), laid out once for any number of (queries, features)."""

    def __init__(self, kernel: Kernel, points: Floats) -> None:
        self._kernel = kernel
        count, features = points.shape
        self._origin = np.zeros(features)
        if kernel.shape != "poly" and count:
            self._origin = np.median(points[:: 1 + count // 32], axis=0)
        # Two more rows, ‖v‖² and 1, let a single product give whole squared distances.
        self._columns = np.ones((features + 2, count))
        centered = np.subtract(points.T, self._origin[:, None], out=self._columns[:features])
        np.einsum("ij,ij->j", centered, centered, out=self._columns[features])

    def matrix(self, queries: Floats) -> Floats:
        """(queries, points) values of the kernel."""
        values = np.empty((len(queries), self._columns.shape[1]))

        def fill(rows: slice) -> None:
            for columns, tile in self._tiles(queries[rows]):
                self._kernel.apply(tile)
                values[rows, columns] = tile

        map_blocks(fill, len(queries), _TILE_ROWS)
        return values

    def sums(self, queries: Floats, weights: Floats) -> Floats:
        """(queries, k) sums, for (points, k) weights."""
        return self._sums(queries, weights, None)

    def scaled_sums(self, queries: Floats, weights: Floats) -> tuple[Floats, Floats]:
        """The sums as (queries, k) values and the (queries,) logarithms of a factor taken out of them.

        A Gaussian's factor is its value at the nearest point, so that the rest cannot underflow.
        """
        if self._kernel.shape != "gaussian":
            return self.sums(queries, weights), np.zeros(len(queries))
        nearest = np.full(len(queries), np.inf)
        sums = self._sums(queries, weights, nearest)
        with np.errstate(over="ignore"):
            return sums, -self._kernel.gamma * nearest

    def _sums(self, queries: Floats, weights: Floats, nearest: Floats | None) -> Floats:
        sums = np.zeros((len(queries), weights.shape[1]))

        def add(rows: slice) -> None:
            part = sums[rows]
            for columns, tile in self._tiles(queries[rows]):
                if nearest is None:
                    self._kernel.apply(tile)
                else:
                    _follow_nearest(tile, self._kernel.gamma, nearest[rows], part)
                    _gaussian(tile, self._kernel.gamma, nearest[rows])
                if weights.shape[1] > _FEW:
                    part += tile @ weights[columns]
                else:
                    for k in range(weights.shape[1]):
                        part[:, k] += tile @ weights[columns, k]

        map_blocks(add, len(queries), _TILE_ROWS)
        return sums

    def _tiles(self, queries: Floats) -> Iterator[tuple[slice, Floats]]:
        """What `Kernel.apply` takes, for each run of points in turn. The tiles share one buffer."""
        queries = plain((queries - self._origin).clip(-LARGEST, LARGEST))
        factor = self._left_factor(queries)
        rows, count = len(queries), self._columns.shape[1]
        buffer = np.empty(min(_TILE_CELLS, rows * count))
        for columns in blocks(count, _TILE_CELLS // rows):
            tile = buffer[: rows * (columns.stop - columns.start)].reshape(rows, -1)
            if factor is None:
                _squared_differences(queries, self._columns, columns.start, tile)
            else:
                np.matmul(factor, self._columns[: factor.shape[1], columns], out=tile)
            yield columns, tile

    def _left_factor(self, queries: Floats) -> Floats | None:
        """What to multiply the columns by, or `None` where differences are quicker or more exact."""
        if self._kernel.shape == "poly":
            return queries
        if min(queries.shape) <= _FEW:
            return None
        norms = np.einsum("ij,ij->i", queries, queries)
        if float(norms.max()) * self._kernel.gamma > _PRODUCT_REACH:
            return None
        return np.column_stack([-2 * queries, np.ones(len(queries)), norms])


@kernel(fastmath={"contract"})
def _squared_differences(queries: Floats, columns: Floats, start: int, tile: Floats) -> None:
    for i in range(len(queries)):
        row = tile[i]
        for j in range(len(row)):
            row[j] = 0.0
        for feature in range(queries.shape[1]):
            coordinate, others = queries[i, feature], columns[feature, start:]
            for j in range(len(row)):
                difference = coordinate - others[j]
                row[j] += difference * difference


@kernel
def _follow_nearest(tile: Floats, gamma: float, nearest: Floats, sums: Floats) -> None:
    """Lowers each query's least squared distance to this tile's, and rescales its sums to match."""
    for i in range(len(tile)):
        # Positive floats order as their bits do, and only the minimum of integers vectorises.
        bits = tile[i].view(np.int64)
        lowest = bits[0]
        for j in range(len(bits)):
            lowest = min(lowest, bits[j])
        least = min(nearest[i], np.int64(max(lowest, 0)).view(np.float64))
        factor = exp(gamma * (least - nearest[i]))
        for k in range(sums.shape[1]):
            sums[i, k] *= factor
        nearest[i] = least


@kernel(fastmath={"contract"})
def _gaussian(tile: Floats, gamma: float, offsets: Floats) -> None:
    for i in range(len(tile)):
        row, offset = tile[i], offsets[i]
        for j in range(len(row)):
            row[j] = exp(min(0.0, gamma * (offset - row[j])))


@kernel
def _compact(tile: Floats, gamma: float, flat: bool) -> None:
    for i in range(len(tile)):
        row = tile[i]
        for j in range(len(row)):
            reach = gamma * row[j]
            row[j] = (1.0 if reach <= _EDGE else 0.0) if flat else max(0.0, 1.0 - reach)


@kernel
def _polynomial(tile: Floats, gamma: float, coef0: float, degree: int) -> None:
    limit = _LARGEST_VALUE ** (1 / degree)
    bases = np.empty(tile.shape[1])
    for i in range(len(tile)):
        row = tile[i]
        for j in range(len(row)):
            row[j] = bases[j] = min(limit, max(-limit, gamma * row[j] + coef0))
        for _ in range(1, degree):
            for j in range(len(row)):
                row[j] *= bases[j]
