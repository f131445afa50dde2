"""Divides the trials of a plan into units, runs them, and gathers the results by candidate."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import Self, TypeVar

import numpy as np

from algorithms.base import Progress
from algorithms.errors import InputError
from algorithms.matrix import Target
from algorithms.numerics.arrays import Ints
from algorithms.pipeline import PipelineSpec
from algorithms.planning.plan import Plan
from algorithms.planning.splits import RowSet, Splits
from algorithms.scoring.metrics import Metric
from algorithms.selection.tally import Keep, Tally
from algorithms.selection.trials import FEWEST_DOWNDATES, Trial, TrialBatch
from algorithms.units import Runner, Source, Stage

T = TypeVar("T")

# Enough to keep the cores evenly busy, without paying for a message on each of many tiny folds.
_UNITS_A_PATH = 16
# Folds that share a downdate go in one unit, since each unit begins with a pass over all rows.
_DOWNDATES_A_UNIT = 5
# A unit tallies its trials whenever they and their splits have come to about this size.
_UNTALLIED_BYTES = 64 << 20
_BYTES_A_TRIAL = 2048
# A sample of outcomes has at most so many rows for each candidate, and takes at most so much memory for all.
SAMPLE_ROWS, _SAMPLE_BYTES = 20_000, 32 << 20


@dataclass(frozen=True)
class SearchUnit:
    """The unit of a search or study. It cuts some splits, tries one path of candidates on them, and tallies each."""

    source: Source
    rows: RowSet
    splits: Splits
    numbers: range
    """Which of the splits."""
    path: Sequence[PipelineSpec]
    target: Target | None
    metric: Metric
    keep: Keep
    share: float
    """Of the test rows, those whose outcomes are kept."""

    def __call__(self, progress: Progress) -> list[Tally | InputError]:
        rows, count, step = self.rows.numbers(), len(self.numbers), self._splits_at_once()
        splits = islice(self.splits.cut(self.source().take(rows), self.numbers.start), count)
        results: dict[int, Tally | InputError] = {}
        for done in range(0, count, step):
            some = list(islice(splits, step))
            batch = TrialBatch(self.source, rows, some, self.path, self.target, self.metric, self.keep != "scores")
            advance = partial(_report_part, progress, done / count, len(some) / count)
            for number, split, trials in zip(self.numbers[done:], some, batch(advance), strict=False):
                kept = self._kept(number, len(split.test))
                tested = rows[split.test[kept]]
                for index, trial in enumerate(trials):
                    if index not in results:
                        results[index] = trial if isinstance(trial, InputError) else Tally.like(trial.test)
                    if isinstance(tally := results[index], InputError):
                        continue
                    if isinstance(trial, InputError):
                        results[index] = trial
                    else:
                        tally.add(_thinned(trial, kept) if self.keep == "sample" else trial, self.keep, tested)
        return list(results.values())

    def _kept(self, number: int, tested: int) -> Ints:
        """The positions, among a split's test rows, of those that are kept: the same for every candidate."""
        if self.share == 1:
            return np.arange(tested)
        return np.flatnonzero(np.random.default_rng([self.path[0].seed, number]).random(tested) < self.share)

    def _splits_at_once(self) -> int:
        classes = len(self.target.classes) if self.target else 0
        kept_rows = 0 if self.keep == "scores" else max(self.splits.test_sizes)
        trial = _BYTES_A_TRIAL + 16 * classes**2 + 16 * (1 + classes) * kept_rows
        split = 0 if self.splits.train_on_rest else 8 * self.rows.count
        return max(1, _UNTALLIED_BYTES // (len(self.path) * trial + split))


def _thinned(trial: Trial, kept: Ints) -> Trial:
    if trial.outcome is None or not len(kept):
        return replace(trial, outcome=None)
    return replace(trial, outcome=replace(trial.outcome, scores=None)[kept])


def _sample_share(plan: Plan, splits: Splits) -> float:
    rows, classes = sum(splits.test_sizes), len(plan.targets[0].classes)
    size = len(plan.candidates) * (_BYTES_A_TRIAL * len(splits) + 8 * (3 + classes) * rows)
    return min(1, SAMPLE_ROWS / rows, _SAMPLE_BYTES / size)


def _report_part(progress: Progress, start: float, share: float, fraction: float) -> None:
    progress(start + share * fraction)


def paths_of(plan: Plan) -> list[list[int]]:
    """The candidates that can run, gathered by the sweep that can serve them."""
    paths: dict[str | int, list[int]] = {}
    for index, candidate in enumerate(plan.candidates):
        if candidate.refusal is None:
            swept = candidate.algorithm.swept
            rest = index if swept is None else candidate.written().model_dump_json(exclude={"algorithm": {swept}})
            paths.setdefault(rest, []).append(index)
    return list(paths.values())


def _batches(splits: Splits, numbers: range, *, downdates: bool) -> list[range]:
    """The numbers of the splits of each of a path's units."""
    shares = downdates and splits.train_on_rest and len(numbers) >= FEWEST_DOWNDATES
    step = max(-(-len(numbers) // _UNITS_A_PATH), _DOWNDATES_A_UNIT if shares else 1)
    return [numbers[start : start + step] for start in range(0, len(numbers), step)]


@dataclass(frozen=True)
class TrialUnits(Sequence[SearchUnit]):
    """Builds each unit when the runner asks for it."""

    plan: Plan
    splits: Splits
    keep: Keep
    share: float
    work: Sequence[tuple[Sequence[int], range]]
    """Each unit's candidates and splits, by number."""

    @classmethod
    def of(
        cls, plan: Plan, splits: Splits, keep: Keep, share: float, paths: Sequence[Sequence[int]], numbers: range
    ) -> Self:
        """The units that try these paths on the splits of these numbers, path after path."""
        batches = {downdates: _batches(splits, numbers, downdates=downdates) for downdates in (False, True)}
        work = [(path, part) for path in paths for part in batches[plan.candidates[path[0]].algorithm.downdates]]
        return cls(plan, splits, keep, share, work)

    def __len__(self) -> int:
        return len(self.work)

    def __getitem__(self, index: int) -> SearchUnit:  # type: ignore[override]
        plan, (path, numbers) = self.plan, self.work[index]
        specs = [plan.spec(plan.candidates[candidate]) for candidate in path]
        target = plan.targets[0] if plan.targets else None
        return SearchUnit(
            plan.source, plan.train, self.splits, numbers, specs, target, plan.recipe.metric, self.keep, self.share
        )


Results = dict[int, Tally | InputError]
"""By candidate: its tally so far, or its first error."""


def refusals_of(plan: Plan) -> Results:
    """The candidates that are known not to run."""
    return {index: each.refusal for index, each in enumerate(plan.candidates) if each.refusal is not None}


def add_result(results: Results, index: int, later: Tally | InputError) -> None:
    """Counts a candidate's next splits."""
    earlier = results.get(index)
    if isinstance(earlier, Tally) and isinstance(later, Tally):
        earlier.extend(later)
    elif not isinstance(earlier, InputError):
        results[index] = later


def stream_trials(
    plan: Plan, splits: Splits, run: Runner, stage: Stage, keep: Keep = "scores"
) -> Iterator[tuple[int, Tally | InputError]]:
    """A candidate's index and its tally of some splits, or its error, as units end. Splits come in order."""
    share = _sample_share(plan, splits) if keep == "sample" else 1
    units = TrialUnits.of(plan, splits, keep, share, paths_of(plan), range(len(splits)))
    for (path, _), results in zip(units.work, run(units, stage, kept=False), strict=True):
        yield from zip(path, results, strict=True)


def run_trials(
    plan: Plan, splits: Splits, run: Runner, stage: Stage, keep: Keep = "scores"
) -> list[Tally | InputError]:
    """For each of the plan's candidates, its tally of every split of the training rows, or its first error."""
    results = refusals_of(plan)
    for index, later in stream_trials(plan, splits, run, stage, keep):
        add_result(results, index, later)
    return [results[index] for index in range(len(plan.candidates))]


def _without_progress(function: Callable[[], T], progress: Progress) -> T:
    return function()


def run_step(run: Runner, stage: Stage, function: Callable[[], T]) -> T:
    """Runs, as a unit, a picklable step that opens the table and takes too little of the stage to show as progress."""
    (result,) = run([partial(_without_progress, function)], Stage(stage.name, stage.start, stage.start))
    return result
