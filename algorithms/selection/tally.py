"""What is kept of a candidate's trials: a few numbers for each, gathered as they end."""

import math
from array import array
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, Self

import numpy as np

from algorithms.errors import InputError, Notice, warn
from algorithms.features.categories import POOLED
from algorithms.numerics.arrays import Array, Floats, Ints
from algorithms.scoring.metrics import LOSSES, Metric
from algorithms.scoring.outcomes import Outcome, Scores
from algorithms.selection.trials import Trial

Keep = Literal["scores", "predictions", "outcomes", "sample"]
"""What to keep of the test rows besides their scores: nothing, the predicted values, or all or some outcomes."""

IN_A_FOLD = "In a fold of "
"""How a notice from inside a trial begins, before the algorithm's name."""

_NOTICES_A_CODE = 3


def mean_of(scores: Iterable[float]) -> float:
    """Passes over undefined scores, but not infinite ones."""
    defined = [score for score in scores if not math.isnan(score)]
    return sum(defined) / len(defined) if defined else math.nan


def _admits(kept: Iterable[Notice], notice: Notice) -> bool:
    alike = [other for other in kept if other.code == notice.code]
    return notice not in alike and len(alike) < _NOTICES_A_CODE


@dataclass
class Tally:
    """One candidate on consecutive splits."""

    first: Scores
    """Tells the task and the classes."""
    test: dict[Metric, "array[float]"]
    """Each metric on each split's test rows."""
    train: "array[float]" = field(default_factory=lambda: array("d"))
    """The plan's metric on a sample of each split's training rows."""
    confusion: Ints | None = None
    """Summed over the splits."""
    notices: list[Notice] = field(default_factory=list)
    """The first few of each code."""
    predictions: list[Array] = field(default_factory=list)
    outcomes: list[Outcome] = field(default_factory=list)
    rows: list[Ints] = field(default_factory=list)
    """For each outcome, the numbers of its rows in the table."""

    @classmethod
    def like(cls, scores: Scores) -> Self:
        """An empty tally of the metrics that these scores have."""
        return cls(Scores(scores.task, {}, None, scores.classes), {metric: array("d") for metric in scores.values})

    def add(self, trial: Trial, keep: Keep, rows: Ints) -> None:
        """Counts the next split, whose test rows are `rows`."""
        for name, scores in self.test.items():
            scores.append(trial.test.values.get(name, math.nan))
        self.train.append(trial.train_score)
        self._note(trial.notices, None if keep == "predictions" else trial.test.confusion)
        if trial.outcome is not None and keep == "predictions":
            self.predictions.append(trial.outcome.predicted.copy())  # a view would hold the training sample's too
        elif trial.outcome is not None:
            self.outcomes.append(trial.outcome)
            self.rows.append(rows)

    def extend(self, later: Self) -> None:
        """Counts the splits that follow these."""
        for name, scores in self.test.items():
            scores.extend(later.test.get(name) or [math.nan] * len(later.train))
        self.train += later.train
        self.predictions += later.predictions
        self.outcomes += later.outcomes
        self.rows += later.rows
        self._note(later.notices, later.confusion)

    def _note(self, notices: Sequence[Notice], confusion: Ints | None) -> None:
        for notice in notices:
            if _admits(self.notices, notice):
                self.notices.append(notice)
        if confusion is not None:
            self.confusion = confusion if self.confusion is None else self.confusion + confusion

    def scores(self, metric: Metric) -> Floats:
        """The metric on each split's test rows."""
        return np.array(self.test[metric])

    def pooled(self) -> Scores:
        """Every metric's mean over the splits."""
        means = {metric: mean_of(scores) for metric, scores in self.test.items()}
        return Scores(self.first.task, means, self.confusion, self.first.classes)


def join_outcomes(outcomes: Sequence[Outcome]) -> Outcome:
    """The rows of several splits as one outcome, without scores."""
    chances = [outcome.probabilities for outcome in outcomes if outcome.probabilities is not None]
    return Outcome(
        outcomes[0].target,
        np.concatenate([outcome.truth for outcome in outcomes]),
        np.concatenate([outcome.predicted for outcome in outcomes]),
        probabilities=np.concatenate(chances) if chances else None,
    )


def badness(score: float, metric: Metric) -> float:
    """A score as a number of which less is better. Rounding keeps the order of a sum from parting equal scores."""
    return math.inf if math.isnan(score) else float(f"{score if metric in LOSSES else -score:.12g}")


def best_of(results: Mapping[int, Tally | InputError], metric: Metric) -> int:
    """The first of the best candidates. Raises the first one's error if none could be scored."""

    def rank(index: int) -> tuple[bool, float]:
        tally = results[index]
        return (
            (True, math.inf) if isinstance(tally, InputError) else (False, badness(mean_of(tally.test[metric]), metric))
        )

    best = min(sorted(results), key=rank)
    if isinstance(error := results[best], InputError):
        raise error
    return best


def relay_notices(notices: Iterable[tuple[str, Sequence[Notice]]]) -> None:
    """Warns of a few of each kind of thing that happened inside the trials. Takes each algorithm's name and notices."""
    told: list[Notice] = []
    for name, its_notices in notices:
        for notice in its_notices:
            if _admits(told, notice):
                told.append(notice)
                warn(notice.code, notice.message if notice.code == POOLED else f"{IN_A_FOLD}{name}: {notice.message}")
