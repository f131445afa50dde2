"""Trials, of which every search and study is made: fit on some rows, and predict others."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from algorithms.base import Algorithm, Progress
from algorithms.errors import InputError, Notice, Notices
from algorithms.features.frame import Frame
from algorithms.matrix import Matrix, Target
from algorithms.numerics.arrays import Array, Ints
from algorithms.numerics.threads import each
from algorithms.pipeline import Pipeline, PipelineSpec, Prediction, capabilities
from algorithms.planning.splits import Split
from algorithms.scoring.metrics import Metric
from algorithms.scoring.outcomes import Outcome, Scores, classes_in, line_up, truth_of, unsupervised_scores
from algorithms.selection.shared_folds import SharedFolds
from algorithms.units import Source

# The training score is only there to show overfitting, which a sample does as well as all rows.
_TRAINING_SAMPLE = 1000
# A downdate begins with a pass over all rows, which is repaid from the third fold on.
FEWEST_DOWNDATES = 3


@dataclass(frozen=True)
class Trial:
    """One candidate on one split."""

    test: Scores
    train_score: float
    """The search's metric, on a sample of the training rows."""
    outcome: Outcome | None = None
    """For the test rows, if it was asked for."""
    notices: Sequence[Notice] = field(default_factory=list)


@dataclass(frozen=True)
class TrialBatch:
    """Runs candidates that differ at most in their swept setting, on each of some splits."""

    source: Source
    rows: Ints
    splits: Sequence[Split]
    path: Sequence[PipelineSpec]
    target: Target | None
    metric: Metric
    keep_outcomes: bool

    def __call__(self, progress: Progress) -> list[list[Trial | InputError]]:
        frame, results = self.source().take(self.rows), []
        shared = SharedFolds.of(self.path, frame) if _can_share(self.path[0].algorithm, self.splits) else None
        shortcuts = each(partial(self._downdate, shared), self.splits) if shared else [None] * len(self.splits)
        for done, (split, downdated) in enumerate(zip(self.splits, shortcuts, strict=True)):

            def advance(fraction: float, done: int = done) -> None:
                progress((done + fraction) / len(self.splits))

            results.append(downdated or self._try(self.path, frame, split, advance))
            advance(1.0)
        return results

    def _scored(self, split: Split, train: Ints) -> Ints:
        """The test rows, then a sample of the training rows."""
        if len(train) > _TRAINING_SAMPLE:
            train = np.random.default_rng(self.path[0].seed).choice(train, _TRAINING_SAMPLE, replace=False)
        return np.concatenate([split.test, train])

    def _downdate(self, shared: SharedFolds, split: Split) -> list[Trial | InputError] | None:
        data, scored = shared.data, self._scored(split, split.train(len(shared.data.x)))
        x, truth = data.x[scored], shared.truth[scored]
        if (fitted := shared.downdate(split.test, x)) is None:
            return None
        encoder, targets = shared.encoder, data.space.targets
        return [
            self._score(Pipeline.assemble(spec, encoder, targets, model), x, output, truth, len(split.test))
            for spec, (model, output) in zip(self.path, fitted, strict=True)
        ]

    def _try(
        self, path: Sequence[PipelineSpec], frame: Frame, split: Split, progress: Progress
    ) -> list[Trial | InputError]:
        train = split.train(len(frame))
        scored = frame.take(self._scored(split, train))
        try:
            with Notices() as notices:
                trials = list(self._fit_and_score(path, frame.take(train), scored, len(split.test), progress))
        except InputError as error:
            if len(path) == 1:
                return [error]
            return [self._try([spec], frame, split, progress)[0] for spec in path]
        return [replace(trial, notices=notices) for trial in trials]

    def _fit_and_score(
        self, path: Sequence[PipelineSpec], train: Frame, scored: Frame, tested: int, progress: Progress
    ) -> Iterator[Trial]:
        target = self.target
        if target is not None and target.classes and len(known := classes_in(train, target.name)) == 1:
            # The only other class has all its rows in this fold. Any learner would name the one it saw.
            certain = np.ones((len(scored), 1))
            has_probabilities = "probabilities" in capabilities(
                path[0].algorithm, target.task, bool(path[0].calibration)
            )
            prediction = Prediction(np.zeros(len(scored), np.int64), certain, certain if has_probabilities else None)
            outcome = line_up(prediction, list(known), target, truth_of(scored, target))
            yield from [self._divide(outcome, tested)] * len(path)
            return
        x, fitted = Pipeline.sweep(path, train, scored, progress)
        truth = None if target is None else truth_of(scored, target)
        for pipeline, output in fitted:
            yield self._score(pipeline, x, output, truth, tested)

    def _score(self, pipeline: Pipeline, x: Matrix, output: Array, truth: Array | None, tested: int) -> Trial:
        if self.target is None or truth is None:
            parts = slice(tested), slice(tested, None)
            test, train = (unsupervised_scores(pipeline, x[part], output[part]) for part in parts)
            return Trial(test, train.values[self.metric])
        prediction = pipeline.interpret(x, output, pipeline.capabilities() - {"explain"})
        return self._divide(line_up(prediction, pipeline.targets[0].classes, self.target, truth), tested)

    def _divide(self, outcome: Outcome, tested: int) -> Trial:
        test = outcome[:tested]
        return Trial(test.measure(), outcome[tested:].score(self.metric), test if self.keep_outcomes else None)


def _can_share(algorithm: Algorithm, splits: Sequence[Split]) -> bool:
    """Whether downdating one fit may serve these splits, and would pay."""
    return algorithm.downdates and len(splits) >= FEWEST_DOWNDATES and all(split.only is None for split in splits)
