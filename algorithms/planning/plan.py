"""A resolved recipe bound to a table: the rows, folds and candidates that a job works with."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from algorithms.features.frame import Frame
from algorithms.features.grouping import Grouping
from algorithms.features.hashing import row_hashes
from algorithms.matrix import Target
from algorithms.numerics.arrays import Ints
from algorithms.pipeline import PipelineSpec
from algorithms.pipeline.outputs import LeastCost, OutputStep, Threshold
from algorithms.planning.candidates import ResolvedCandidate, SearchLimits
from algorithms.planning.recipe import ResolvedRecipe
from algorithms.planning.splits import FoldSplits, RowSet
from algorithms.schema import Task
from algorithms.units import Source


def _whole_row_hashes(frame: Frame) -> Ints:
    return np.asarray(row_hashes(frame, list(frame.columns)), "<i8")


def digest_rows(table: Frame, rows: RowSet) -> str:
    """Names these rows by their values, in whatever order the table has them."""
    return hashlib.sha256(np.sort(_whole_row_hashes(table.take(rows.numbers()))).data).hexdigest()


@dataclass(frozen=True)
class Plan:
    """A resolved recipe bound to a table: its rows, folds and checked candidates.

    It holds a bit for each row and no cells, so a worker can keep it. Only a unit should ask for `frame`.
    """

    recipe: ResolvedRecipe
    task: Task
    targets: tuple[Target, ...]
    """With every class of the table, whether or not a given fit sees it."""
    candidates: Sequence[ResolvedCandidate]
    source: Source
    train: RowSet
    holdout_source: Source | None
    """Where the holdout is another table."""
    holdout: RowSet | None
    """Rows of the holdout's table if there is one, and otherwise of the main table."""
    folds: FoldSplits
    """Of `frame`. Empty if there is no cross-validation."""
    limits: SearchLimits
    grouping: Grouping | None
    """The rows that no split may part."""

    def frame(self) -> Frame:
        """The training rows."""
        table = self.source()
        return table if self.train.count == len(table) else table.take(self.train.numbers())

    @cached_property
    def _features(self) -> tuple[str, ...]:
        """One tuple for every spec, since a table may have thousands of columns."""
        return tuple(self.recipe.features)

    def spec(self, candidate: ResolvedCandidate) -> PipelineSpec:
        """All that fitting the candidate takes besides its rows."""
        recipe = self.recipe
        return PipelineSpec(
            candidate.algorithm,
            self.task,
            self._features,
            {target.name: target.task for target in self.targets},
            candidate.preprocessing or recipe.preprocessing,
            recipe.positive_class,
            recipe.seed,
            group=self.grouping,
            time=recipe.time,
            weight=recipe.weight,
            target_transform=recipe.target_transform,
            calibration=recipe.calibration,
            costs=self.targets[0].costs if self.targets else (),
            outputs=self.outputs,
        )

    @property
    def outputs(self) -> tuple[OutputStep, ...]:
        """The output steps that the recipe gives outright, and that so apply in every fold."""
        if self.recipe.costs is not None:
            return (LeastCost(),)
        threshold = self.recipe.threshold
        return (Threshold(threshold),) if isinstance(threshold, float) else ()

    def narrowed_to(self, indexes: Sequence[int]) -> Self:
        """The plan of the candidates that a time budget reached. It needs no budget to give the same result."""
        if (search := self.recipe.search) is None or search.time_budget is None:
            return self
        candidates = [self.candidates[index] for index in indexes]
        written, untimed = [each.written() for each in candidates], search.model_copy(update={"time_budget": None})
        recipe = self.recipe.model_copy(update={"candidates": written, "search": untimed})
        return replace(self, recipe=recipe, candidates=candidates)

    def train_digest(self) -> str:
        """Names the training rows in their order, on which folds and some fits depend."""
        return hashlib.sha256(_whole_row_hashes(self.frame()).data).hexdigest()

    def holdout_digest(self) -> str:
        """Names the rows of the main table that are held out, wherever they stand; empty if there are none."""
        if self.holdout is None or self.holdout_source is not None:
            return ""
        return digest_rows(self.source(), self.holdout)
