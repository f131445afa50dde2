"""What a holdout showed of a frozen model: all that is needed to certify it at any confidence."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from algorithms.errors import InputError
from algorithms.evaluation.scoring import Outcome
from algorithms.evaluation.splits import sorted_codes
from algorithms.features.frame import Frame
from algorithms.numerics.arrays import Bools, Floats, Ints, require, require_shape
from algorithms.pipeline import Prediction
from algorithms.schema import Label
from algorithms.theory.conformal import pac_rank, rows_needed
from algorithms.theory.wording import confidence, percent_down

_GROUP_STREAM = 3


@dataclass(frozen=True)
class Standing:
    """How far a holdout can be trusted, and why."""

    assumptions: tuple[str, ...]
    objections: tuple[str, ...] = ()
    """The conditions of the theorems that are unmet. Any of them makes every figure an estimate."""
    unit: Literal["rows", "groups"] = "rows"


@dataclass(frozen=True)
class ClassCount:
    label: Label
    rows: int
    errors: int


@dataclass(frozen=True)
class Evidence:
    standing: Standing
    nonconformity: Floats
    """One for each independent row, sorted: the size of its residual, or how unlikely its class was held to be."""
    classes: tuple[ClassCount, ...] = ()
    """Empty for a regressor."""
    baseline_errors: int = 0
    """Of always naming the commonest class of the training rows."""

    @property
    def rows(self) -> int:
        return len(self.nonconformity)

    def check(self) -> None:
        require_shape(self.nonconformity, None)
        require(self.rows and np.all(self.nonconformity[1:] >= self.nonconformity[:-1]), "sorted holdout scores")
        require(all(0 <= one.errors <= one.rows for one in self.classes), "no more errors than rows")
        require(not self.classes or sum(one.rows for one in self.classes) == self.rows, "every row in a class")

    def cutoff(self, coverage: float, delta: float) -> float | None:
        """With probability 1 - δ, at least `coverage` of new rows are no more nonconforming than this."""
        rank = pac_rank(self.rows, coverage, delta)
        return None if rank is None else float(self.nonconformity[rank - 1])

    def required_cutoff(self, coverage: float, delta: float) -> float:
        if (cutoff := self.cutoff(coverage, delta)) is None:
            raise InputError(
                "holdout_too_small",
                f"{percent_down(coverage)} coverage with {confidence(delta)} confidence needs a holdout of at least "
                f"{rows_needed(coverage, delta):,} {self.standing.unit}, and this version has {self.rows:,}. "
                "Ask for less coverage, or train with a larger holdout.",
                ["query", "coverage"],
            )
        return cutoff


def _class_nonconformity(scores: Floats | None, probabilities: Floats | None) -> Floats:
    if probabilities is not None:
        return 1 - probabilities
    assert scores is not None
    return -scores


def label_sets(prediction: Prediction, cutoff: float) -> Bools:
    """(rows, classes): which classes are in each row's set. Adding the predicted one can only raise coverage."""
    chosen = _class_nonconformity(prediction.scores, prediction.probabilities) <= cutoff
    chosen[np.arange(len(chosen)), prediction.values] = True
    return chosen


def one_row_a_group(frame: Frame, group: str | None, seed: int) -> Ints:
    """Rows of one group are not independent, so a bound may count only one of them, drawn at random."""
    if group is None:
        return np.arange(len(frame))
    order = np.random.default_rng([seed, _GROUP_STREAM]).permutation(len(frame))
    return order[np.unique(sorted_codes(frame, group)[order], return_index=True)[1]]


def gather(outcome: Outcome, known: Sequence[Label], commonest: Label | None, standing: Standing) -> Evidence:
    """The evidence of independent rows about a model that knows the classes `known`."""
    truth, classes = outcome.truth, outcome.target.classes
    if not classes:
        return Evidence(standing, np.sort(np.nan_to_num(np.abs(truth - outcome.predicted), nan=np.inf, posinf=np.inf)))
    scores = _class_nonconformity(outcome.scores, outcome.probabilities)[np.arange(len(truth)), truth]
    scores[~np.array([label in known for label in classes])[truth]] = np.inf
    rows = np.bincount(truth, minlength=len(classes)).tolist()
    errors = np.bincount(truth[truth != outcome.predicted], minlength=len(classes)).tolist()
    counts = tuple(ClassCount(*count) for count in zip(classes, rows, errors, strict=True))
    return Evidence(standing, np.sort(scores), counts, sum(one.rows for one in counts if one.label != commonest))
