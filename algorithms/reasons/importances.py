"""Which columns a model relies on: how much its loss rises when a column's value comes from another row.

This is permutation importance (Breiman 2001) on a fixed budget, for a version's report. On held-out rows, a column
gains nothing from having many values, as it does in a tree's impurities or a linear model's coefficients.
"""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from algorithms.errors import InputError
from algorithms.features.frame import Frame
from algorithms.features.images import image_columns, image_shape
from algorithms.numerics.arrays import Array, Floats, require, require_shape
from algorithms.numerics.draws import draw
from algorithms.numerics.threads import blocks, each
from algorithms.pipeline import Pipeline, Prediction
from algorithms.reasons.explainer import quietly
from algorithms.reasons.rows import Rows
from algorithms.scoring.outcomes import truth_of

MAX_TARGETS = 6

# Training may predict this share of the table's rows again, and as many more as all the next three allow.
_SHARE_OF_ROWS = 1 / 8
_FREE_ROWS, _FREE_CELLS, _FREE_COMPARED_CELLS = 1 << 13, 1 << 21, 1 << 28
# Comparing two rows at all costs about as much as comparing this many of their cells.
_CELLS_A_COMPARISON = 32
_MIN_ROWS, _MAX_ROWS, _MAX_SHUFFLES = 64, 2000, 4
_KEPT_ROWS, _KEPT_CELLS = (8, 128), 1 << 17
_PIXELS_A_CELL = 8
_BLOCK_ROWS, _TIMED_BLOCK_ROWS, _BLOCK_CELLS = 2048, 256, 1 << 19


@dataclass(frozen=True)
class Importances:
    """The rise in the Brier score; in the error, for a classifier without probabilities; or the fall in R²."""

    rises: Floats
    standard_errors: Floats
    """(targets, columns) each, for up to `MAX_TARGETS` targets."""
    rows: int
    held_out: bool

    def check(self, pipeline: Pipeline, columns: Sequence[str]) -> None:
        """Raises `ValueError` unless it suits this pipeline and its input columns."""
        for values in self.rises, self.standard_errors:
            require_shape(values, min(len(pipeline.targets), MAX_TARGETS), len(columns))


def _losses(prediction: Prediction, truth: Array) -> Floats:
    if (probabilities := prediction.probabilities) is not None:
        # Halved, so that with two classes it is the usual score, and with any number it runs from 0 to 1.
        is_true = truth[:, None] == np.arange(probabilities.shape[1])
        return np.asarray(((probabilities - is_true) ** 2).sum(axis=1) / 2)
    if truth.dtype.kind == "f":
        return np.asarray((prediction.values - truth) ** 2)
    return np.asarray(prediction.values != truth, np.float64)


def _cells_a_row(pipeline: Pipeline, columns: Sequence[str]) -> int:
    encoded = sum(part.encoder.width for part in pipeline.parts)
    return len(columns) + encoded + sum(len(target.classes) for target in pipeline.targets)


@dataclass(frozen=True)
class ImportanceSample:
    """At least two rows, with their targets and in random order, on which to measure importances."""

    rows: Rows
    held_out: bool

    @classmethod
    def of(
        cls, pipeline: Pipeline, columns: Sequence[str], frame: Frame, held_out: bool, count: int, seed: int
    ) -> Self:
        """Up to `count` of these rows."""
        targets = [target.name for target in pipeline.targets[:MAX_TARGETS]]
        return cls(Rows.of(frame.take(draw(len(frame), count, seed)), [*columns, *targets]), held_out)

    @quietly()
    def measure(
        self, pipeline: Pipeline, columns: Sequence[str], shuffles: int = 1, seconds: float = math.inf
    ) -> Importances | None:
        """Uses as many of the rows as there is time for. `None` if that is under two, or they cannot be mixed."""
        rows, deadline = self.rows, time.monotonic() + seconds
        truths = [truth_of(rows.frame, target) for target in pipeline.targets[:MAX_TARGETS]]
        # Each row is predicted as it is, which changes no place, and then `shuffles` times for each column.
        changed = np.append(-1, np.tile(rows.places(columns), shuffles))
        shifts = np.append(0, np.repeat(np.arange(1, shuffles + 1), len(columns)))
        losses, done = np.empty((len(truths), len(rows) * len(changed))), 0
        size = min(_BLOCK_CELLS // _cells_a_row(pipeline, columns) + 1, _BLOCK_ROWS)
        parts = blocks(losses.shape[1], size if seconds == math.inf else min(size, _TIMED_BLOCK_ROWS))

        def predict(block: slice) -> int:
            own, change = np.divmod(np.arange(block.start, block.stop), len(changed))
            donated = changed[change, None] == np.arange(len(rows.columns))
            x = pipeline.encoder.transform(rows.mix(own, (own + shifts[change]) % len(rows), donated))
            for index, truth in enumerate(truths):
                prediction = pipeline.predict(x, pipeline.capabilities(index) & {"probabilities"}, index)
                losses[index, block] = _losses(prediction, truth[own])
            return int(block.stop) // len(changed)

        try:
            for finished in each(predict, parts):
                done = finished
                if time.monotonic() > deadline:
                    break
        except InputError:  # a product of values from two rows can be too large to compute with
            return None
        if done < 2:
            return None
        losses = losses.reshape(len(truths), len(rows), -1)[:, :done]
        rises = (losses[:, :, 1:] - losses[:, :, :1]).reshape(len(truths), done, shuffles, -1).mean(axis=2)
        rises /= np.array([(truth.var() or 1) if truth.dtype.kind == "f" else 1 for truth in truths])[:, None, None]
        return Importances(rises.mean(axis=1), rises.std(axis=1, ddof=1) / math.sqrt(done), done, self.held_out)

    def check(self, pipeline: Pipeline, columns: Sequence[str]) -> None:
        """Raises `ValueError` unless it suits this pipeline and its input columns."""
        self.rows.check()
        needed = {*columns, *(target.name for target in pipeline.targets[:MAX_TARGETS])}
        require(needed == set(self.rows.columns), "a sample of the inputs and the targets")


def _affordable_rows(pipeline: Pipeline, columns: Sequence[str], trained: int, tested: int) -> int:
    """How many predictions add little to the time of a job. It is counted, not timed, so that a job is repeatable."""
    cells = _cells_a_row(pipeline, columns)
    free = min(_FREE_ROWS, _FREE_CELLS // cells)
    if pipeline.instance_based:
        free = min(free, _FREE_COMPARED_CELLS // (trained * (cells + _CELLS_A_COMPARISON)))
    return (free + int(_SHARE_OF_ROWS * (trained + tested))) // min(len(pipeline.targets), MAX_TARGETS)


def importances_of(
    pipeline: Pipeline, columns: Sequence[str], train: Frame, holdout: Frame | None, seed: int
) -> Importances | ImportanceSample | None:
    """Measures them on the holdout, or else on training rows. If that would be slow, gives rows to do it on later."""
    held_out = holdout is not None and len(holdout) > 1
    frame = holdout if holdout is not None and held_out else train
    if len(frame) < 2:
        return None
    sample = partial(ImportanceSample.of, pipeline, columns, frame, held_out, seed=seed)
    a_column = _affordable_rows(pipeline, columns, len(train), len(frame) * held_out) // (len(columns) + 1)
    if a_column < min(_MIN_ROWS, len(frame)):
        pixels = sum(math.prod(image_shape(frame, name)) for name in image_columns(frame, columns))
        kept = sample(int(np.clip(_KEPT_CELLS // (len(columns) + pixels // _PIXELS_A_CELL), *_KEPT_ROWS)))
        return replace(kept, rows=kept.rows.with_short_texts())
    a_column = min(a_column, _MAX_ROWS)
    rows = min(a_column, len(frame))
    return sample(rows).measure(pipeline, columns, min(a_column // rows, rows - 1, _MAX_SHUFFLES))
