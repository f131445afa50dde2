"""A regression with its intercept taken out, and the model that puts it back."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self, TypedDict

import numpy as np

from algorithms.base import Fitted, InputRequirements
from algorithms.matrix import Data, FeatureSpace, Matrix
from algorithms.numerics.arrays import Array, Floats, Ints, plain, require, require_shape
from algorithms.numerics.gram import column_means, gram, triangular_root
from algorithms.numerics.jit import kernel
from algorithms.numerics.scatter import MAX_SCATTER_WIDTH, scatter
from algorithms.numerics.skinny import dot_rows, sum_rows
from algorithms.numerics.threads import blocks, each
from algorithms.shared.linear import Coefficient, LinearExplanation, coefficients, contributions, origin

_BLOCK_CELLS = 1 << 20
# A run of rows stays in cache from its residuals to their correlations.
_RUN_CELLS = 1 << 14
_MIN_RUN_ROWS = 8
_GRAM_BLOCK_ROWS = 4096


class LinearParameters(TypedDict):
    coefficients: list[Coefficient]


@kernel
def _correlate(x: Floats, weights: Floats, residuals: Floats) -> Floats:
    """Takes x·weights from `residuals`, and gives xᵀ·residuals, in one pass over the rows."""
    sums, size = np.zeros(x.shape[1]), max(_MIN_RUN_ROWS, _RUN_CELLS // x.shape[1])
    for start in range(0, len(x), size):
        rows, run = x[start : start + size], residuals[start : start + size]
        fitted = dot_rows(weights.reshape(1, len(weights)), rows)
        for at in range(len(run)):
            run[at] -= fitted[0, at]
        terms = sum_rows(run.reshape(1, len(run)), rows)
        for feature in range(len(sums)):
            sums[feature] += terms[0, feature]
    return sums


def linear_requirements(fit_intercept: bool, penalised: bool) -> InputRequirements:
    """Without an intercept, a constant column or a first category has to stand in for it."""
    return InputRequirements(sparse=True, drop_first=fit_intercept and not penalised, keep_constant=not fit_intercept)


@dataclass(frozen=True)
class LinearModel(Fitted):
    """A weight for each feature, and an intercept."""

    tag = "linear"

    weights: Floats
    """(features,)"""
    intercept: float

    def output(self, x: Matrix) -> Floats:
        return x.dot(self.weights) + self.intercept

    def parameters(self, space: FeatureSpace) -> LinearParameters:
        return {"coefficients": coefficients(self.weights, self.intercept, space)}

    def explain(self, x: Matrix, predictions: Array, space: FeatureSpace) -> list[LinearExplanation]:
        return contributions(x, self.weights, self.intercept, space)

    def check(self, space: FeatureSpace) -> None:
        require_shape(self.weights, len(space.features))
        require(np.isfinite(self.weights).all() and np.isfinite(self.intercept), "finite weights")


def with_outputs(models: list[LinearModel], x: Matrix) -> list[tuple[Fitted, Array]]:
    """Each model and its output, from one pass over the rows."""
    outputs = x.dot(np.column_stack([model.weights for model in models])).T.copy()
    outputs += [[model.intercept] for model in models]
    return list(zip(models, outputs, strict=True))


@dataclass(frozen=True)
class Centred:
    """The problem A·w ≈ y, where A is the matrix less `anchor`. A is only ever formed in blocks.

    The fitted plane passes through (`anchor`, `level`): the means, which is what an unpenalised intercept
    comes to, or without one the user's origin, which scaling may have moved away from the matrix's.
    With row weights, each row of A and y is also multiplied by the root of its weight.
    """

    x: Matrix
    y: Floats
    """The target less `level`."""
    anchor: Floats
    level: float
    roots: Floats | None = None
    """(rows,) the square roots of the row weights."""

    @classmethod
    def of(cls, data: Data, fit_intercept: bool) -> Self:
        """The problem for these rows."""
        x, y, anchor, level = data.x, data.y, origin(data.space), 0.0
        if fit_intercept:
            words = [] if x.words is None else data.row_weights() @ x.words / data.total_weight
            anchor = np.append(column_means(x.dense, data.weights), words)
            level = float(column_means(y[:, None], data.weights)[0])
            y = y - level
        if data.weights is None:
            return cls(x, y, anchor, level)
        roots = np.sqrt(data.weights)
        return cls(x, y * roots, anchor, level, roots)

    @property
    def total_weight(self) -> float:
        """How many rows these count as."""
        return len(self.y) if self.roots is None else float(self.roots @ self.roots)

    def weigh(self, values: Floats, rows: slice = slice(None)) -> None:
        """Multiplies (rows, columns) values, in place, by the roots of those rows' weights."""
        if self.roots is not None:
            values *= self.roots[rows, None]

    def model(self, weights: Floats) -> LinearModel:
        """The model of a solution, with its intercept put back."""
        return LinearModel(weights, self.level - float(weights @ self.anchor))

    def block(self, rows: slice, columns: Ints | None = None) -> Floats:
        """Those rows of [A y], dense, with all of A's columns or the given rising ones."""
        dense, anchor = self.x.dense[rows], self.anchor
        words = None if self.x.words is None else self.x.words[rows]
        if columns is not None:
            split = dense.shape[1]
            dense, anchor = dense[:, columns[columns < split]], anchor[columns]
            words = None if words is None else words[:, columns[columns >= split] - split]
        # NumPy gathers columns into Fortran order, and keeping to it spares a transposition.
        block = np.empty((len(dense), len(anchor) + 1), order="C" if columns is None else "F")
        np.subtract(dense if words is None else np.hstack([dense, words.toarray()]), anchor, out=block[:, :-1])
        self.weigh(block[:, :-1], rows)
        block[:, -1] = self.y[rows]
        return block

    @cached_property
    def gram(self) -> Floats:
        """[A y]ᵀ[A y]"""
        return self.form_gram()

    def form_gram(self) -> Floats:
        """`gram`, for threads that work side by side: on Python 3.11 all instances share a cached property's lock."""
        count, width = len(self.y), self.x.width + 1
        if self.x.words is not None or width > MAX_SCATTER_WIDTH:
            return gram(self.block, count, width)

        def product(rows: slice) -> Floats:
            y = plain(self.y[rows], np.float64)
            roots = np.ones(len(y)) if self.roots is None else self.roots[rows]
            return scatter(plain(self.x.dense[rows]), plain(self.anchor), roots, y)

        return sum(each(product, blocks(count, _GRAM_BLOCK_ROWS)), np.zeros((width, width)))

    @cached_property
    def root(self) -> Floats:
        """R of [A y] = QR: the same problem in at most one row for each column."""
        return triangular_root(self.block, len(self.y), self.x.width + 1)

    @cached_property
    def _blocks(self) -> list[tuple[Matrix, slice]]:
        if self.x.words is not None:
            return [(self.x, slice(None))]
        size = max(_MIN_RUN_ROWS, _BLOCK_CELLS // self.x.width)
        return [(self.x[rows], rows) for rows in blocks(len(self.y), size)]

    def residuals(self, weights: Floats, target: Floats | None = None) -> tuple[float, Floats]:
        """‖r‖² and Aᵀr for r = y - A·w, or for another target in place of y."""
        y, offset = self.y if target is None else target, weights @ self.anchor

        def summarise(block: tuple[Matrix, slice]) -> Floats:
            x, rows = block
            if self.roots is not None:
                residuals = y[rows] - self.roots[rows] * (x.dot(weights) - offset)
                pulls = self.roots[rows] * residuals
                return np.append(x.transposed_dot(pulls), [pulls.sum(), residuals @ residuals])
            if x.words is None:
                residuals = y[rows] + offset
                products = _correlate(plain(x.dense), plain(weights), residuals)
            else:
                residuals = y[rows] - (x.dot(weights) - offset)
                products = x.transposed_dot(residuals)
            return np.append(products, [residuals.sum(), residuals @ residuals])

        sums = sum(each(summarise, self._blocks), np.zeros(self.x.width + 2))
        return float(sums[-1]), sums[:-2] - sums[-2] * self.anchor
