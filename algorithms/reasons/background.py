"""What a model keeps of its training rows so that a prediction can be compared with theirs."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from algorithms.features.frame import Frame
from algorithms.features.grouping import by_first_appearance
from algorithms.matrix import Matrix, Target
from algorithms.numerics.arrays import Floats, Ints, require, require_shape
from algorithms.numerics.draws import draw
from algorithms.numerics.threads import map_blocks
from algorithms.pipeline import Pipeline
from algorithms.reasons.rows import Rows

_MIN_ROWS, _MAX_ROWS = 2, 32
# Explaining a row takes two predictions for each of these cells.
_MAX_CELLS = 4096
_CANDIDATES_A_ROW = 64
_BALANCING_PASSES = 3
_BALANCED_CATEGORIES = 8
_MOMENT_ROWS, _MOMENT_CELLS = (64, 20_000), 1 << 20
_BLOCK_CELLS, _MIN_BLOCK_COLUMNS = 1 << 16, 8


def background_size(columns: Sequence[str]) -> int:
    """How many background rows a table of these columns can afford.

    That is 32, and fewer past 128 columns.
    """
    return max(_MIN_ROWS, min(_MAX_CELLS // len(columns), _MAX_ROWS))


def _evenly(weights: Floats, count: int) -> Ints:
    """`count` rising positions, each as often as its weight says (systematic sampling)."""
    reached = np.cumsum(weights)
    return np.asarray(np.searchsorted(reached, (np.arange(count) + 0.5) / count * reached[-1]))


def _weighted_draw(weights: Floats, count: int, seed: int) -> Ints:
    """`count` random positions, each as often as its weight says."""
    order = draw(len(weights), len(weights), seed)
    return order[_evenly(weights[order], count)]


def _traits(rows: Rows) -> Floats:
    """(rows, traits), standardised: each number, whether it is missing, and each of a column's common categories."""
    gaps = np.isnan(rows.numbers)
    means = np.nansum(rows.numbers, axis=0) / np.maximum((~gaps).sum(axis=0), 1)
    blocks = [np.where(gaps, means, rows.numbers), gaps[:, gaps.any(axis=0)]]
    for given in rows.codes.T:
        codes = by_first_appearance(given)
        blocks.append(codes[:, None] == np.argsort(-np.bincount(codes), kind="stable")[:_BALANCED_CATEGORIES])
    traits = np.hstack(blocks)
    traits = traits[:, np.ptp(traits, axis=0) > 0]
    return np.asarray((traits - traits.mean(axis=0)) / np.maximum(traits.std(axis=0), np.finfo(float).tiny))


def _balanced(traits: Floats) -> Ints:
    """One candidate of each stratum in `traits` (strata, candidates, traits), so that their means are near zero."""
    chosen, total = np.zeros(len(traits), np.int64), traits[:, 0].sum(axis=0)
    for _ in range(_BALANCING_PASSES):
        for stratum, candidates in enumerate(traits):
            totals = total - candidates[chosen[stratum]] + candidates
            chosen[stratum] = np.einsum("ij,ij->i", totals, totals).argmin()
            total = totals[chosen[stratum]]
    return chosen


def representative_rows(train: Frame, columns: Sequence[str], target: Target, weights: Floats, seed: int) -> Rows:
    """A few rows that are like all the training rows, in the target's distribution and in each column's mean.

    Among so few, chance would shift a column's mean, and with it that column's contribution to every prediction.
    """
    count = background_size(columns)
    drawn = _weighted_draw(weights, count * _CANDIDATES_A_ROW, seed)
    if target.classes:
        keys = by_first_appearance(train.take(drawn).labels(target.name).codes).astype(np.float64)
    else:
        keys = train.take(drawn).numeric([target.name])[:, 0]
    drawn = drawn[np.argsort(keys, kind="stable")]
    traits = _traits(Rows.of(train.take(drawn), columns))
    chosen = _balanced(traits.reshape(count, _CANDIDATES_A_ROW, traits.shape[1]))
    return Rows.of(train.take(drawn[np.arange(count) * _CANDIDATES_A_ROW + chosen]), columns).with_short_texts()


@dataclass(frozen=True)
class Moments:
    """The mean and the standard deviation of each of a model's features, in the units of its matrix."""

    means: Floats
    deviations: Floats

    @classmethod
    def of(cls, x: Matrix, weights: Floats, seed: int) -> Self:
        """Those of the weighted rows, or of a sample if they are many. A gap counts as 0."""
        most = int(np.clip(_MOMENT_CELLS // max(1, x.dense.shape[1]), *_MOMENT_ROWS))
        if len(x) > most:
            x, weights = x[np.sort(_weighted_draw(weights, most, seed))], np.ones(most)
        shares = weights / weights.sum()

        def measure(columns: slice) -> Floats:
            values = np.where(np.isnan(x.dense[:, columns]), 0.0, x.dense[:, columns])
            values -= (means := shares @ values)
            return np.array([means, shares @ np.square(values, out=values)])

        with np.errstate(over="ignore", invalid="ignore"):
            parts = map_blocks(measure, x.dense.shape[1], max(_MIN_BLOCK_COLUMNS, _BLOCK_CELLS // len(x)))
        means, variances = np.hstack([np.empty((2, 0)), *parts])
        if x.words is not None:
            counts, squares = shares @ x.words, shares @ x.words.power(2)
            means, variances = np.append(means, counts), np.append(variances, np.maximum(squares - counts**2, 0))
        return cls(means, np.sqrt(np.nan_to_num(variances)))


@dataclass(frozen=True)
class Background:
    """The training rows, as reasons need them. Its field names are part of the model file."""

    moments: Moments
    rows: Rows | None
    """The inputs of a few training rows. They are kept only if the model's reasons cannot be had without them."""

    def check(self, pipeline: Pipeline, columns: Sequence[str]) -> None:
        """Raises `ValueError` unless it suits this pipeline and its input columns."""
        for values in self.moments.means, self.moments.deviations:
            require_shape(values, len(pipeline.space.features))
            require(np.isfinite(values).all(), "finite moments")
        if self.rows is not None:
            self.rows.check()
            require(sorted(self.rows.columns) == sorted(columns), "a background of the input columns")
            require(len(self.rows) <= _MAX_ROWS, f"at most {_MAX_ROWS} background rows")
