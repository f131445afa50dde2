"""What the likelihoods have in common."""

from abc import ABC, abstractmethod

import numpy as np

from algorithms.matrix import Layout, Matrix, spell
from algorithms.numerics.arrays import Array, Floats
from algorithms.schema import Json, Label

_BLOCK_CELLS = 1 << 18

Term = tuple[int, Label, Floats]
"""A feature's index, the row's value in the user's units, and its (classes,) log likelihoods."""


def block_rows(width: int) -> int:
    return max(256, _BLOCK_CELLS // width)


def smooth(counts: Array, alpha: float) -> Floats:
    """Counts plus `alpha` as shares along the last axis; equal shares where there is nothing to share."""
    counts = counts + alpha
    totals = counts.sum(axis=-1, keepdims=True)
    shares = np.full(counts.shape, 1 / counts.shape[-1])
    np.divide(counts, totals, out=shares, where=totals > 0)
    return shares


def by_class(layout: Layout, values: Array) -> Json:
    return dict(zip(map(spell, layout.classes), values.tolist(), strict=True))


class Likelihood(ABC):
    @abstractmethod
    def total(self, x: Matrix) -> Floats:
        """(rows, classes): the sums of `terms`."""

    @abstractmethod
    def terms(self, x: Matrix, row: int, layout: Layout) -> list[Term]:
        """One row's log likelihoods, feature by feature, leaving out what is missing."""

    @abstractmethod
    def describe(self, layout: Layout) -> list[Json]:
        """An entry for each feature."""

    @abstractmethod
    def check(self, layout: Layout) -> None: ...


def user_numbers(x: Matrix, row: int, layout: Layout, count: int) -> list[float]:
    values: list[float] = (x.dense[row, :count] * layout.scale[:count] + layout.center[:count]).tolist()
    return values
