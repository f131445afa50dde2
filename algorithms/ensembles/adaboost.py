"""AdaBoost for any number of classes, over stumps, trees or naive Bayes."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, ClassVar, Literal, Self, TypeVar

import numpy as np
from pydantic import Field

from algorithms.base import (
    Algorithm,
    Capability,
    Explanation,
    Fitted,
    InputRequirements,
    Parameters,
    Progress,
    SettingValues,
    Size,
    ignore_progress,
)
from algorithms.classification.likelihoods.base import by_class
from algorithms.classification.naive_bayes import NaiveBayes, NaiveBayesModel
from algorithms.errors import InputError, warn
from algorithms.matrix import ClassWeight, Data, FeatureSpace, Matrix, check_class_weight
from algorithms.numerics.arrays import Array, Bools, Floats, Ints, plain, require, require_shape
from algorithms.numerics.jit import kernel
from algorithms.numerics.threads import map_blocks
from algorithms.schema import Task
from algorithms.theory.capacity import boosting
from algorithms.theory.hypotheses import Domain, Hypotheses
from algorithms.theory.wording import counted
from algorithms.trees.capacity import vote_hypotheses
from algorithms.trees.columns import columns_of
from algorithms.trees.contributions import Contributions, tree_contributions
from algorithms.trees.conversion import as_binary_trees
from algorithms.trees.growth import TreeGrower
from algorithms.trees.nodes import TreeNodes, level_counts
from algorithms.trees.reports import TreeReporter

Learner = TypeVar("Learner")

MAX_TRACED_WEIGHTS = 100_000
MAX_REPORTED_ENTRIES = 20_000
"""Tree nodes or features, over all of `learners`."""

_BLOCK_VOTES = 1 << 18
_LEAST_EDGE = 1e-10
# Keeps every row in play: an error of 0 then means that no row is wrong.
_LEAST_WEIGHT = float(np.finfo(float).eps)


@kernel
def _add_votes(choices: Ints, alphas: Floats, totals: Floats) -> None:
    for row in range(len(choices)):
        for learner in range(len(alphas)):
            totals[row, choices[row, learner]] += alphas[learner]


@dataclass(frozen=True)
class Trace:
    """Each round's row weights and mistakes."""

    rows: Ints
    weights: Floats
    """(rounds + 1, rows): before each round, and after the last."""
    wrong: Bools
    """(rounds, rows)."""


@dataclass(frozen=True)
class AdaBoostModel(Fitted):
    """The weak learners and the weights of their votes. Its output is each class's total vote."""

    tag = "adaboost"

    alphas: Floats
    errors: Floats
    trees: TreeNodes | None
    bayes: tuple[NaiveBayesModel, ...]
    """The learners, when they are not trees."""
    trace: Trace | None

    @cached_property
    def _node_classes(self) -> Ints:
        return np.empty(0, np.int64) if self.trees is None else self.trees.values.argmax(axis=1)

    def _choices(self, x: Matrix) -> Ints:
        """(rows, rounds): the class that each learner votes for."""
        if self.trees is None:
            return np.column_stack([learner.output(x).argmax(axis=1) for learner in self.bayes])
        return self._node_classes.take(self.trees.descend(x.dense))

    def staged_output(self, x: Matrix, stages: Sequence[int]) -> list[Floats]:
        """`output` after each of these numbers of rounds."""
        classes = len(self.bayes[0].priors) if self.trees is None else self.trees.values.shape[1]
        outputs = [np.zeros((len(x), classes)) for _ in stages]

        def vote(block: slice) -> None:
            choices = self._choices(x[block])
            for rounds, totals in zip(stages, outputs, strict=True):
                _add_votes(choices, self.alphas[:rounds], totals[block])

        map_blocks(vote, len(x), max(256, _BLOCK_VOTES // len(self.alphas)))
        return outputs

    def output(self, x: Matrix) -> Array:
        return self.staged_output(x, [len(self.alphas)])[0]

    def probabilities(self, x: Matrix, output: Array) -> Floats:
        # Where the exponential loss is least, votes differ by half the log odds (Zhu et al. 2009).
        return super().probabilities(x, 2 * output)

    def leading(self, rounds: int) -> Self:
        """The model as it was after that many rounds."""
        trees, trace = self.trees and self.trees.leading(rounds), self.trace
        if trace is not None:
            trace = replace(trace, weights=trace.weights[: rounds + 1], wrong=trace.wrong[:rounds])
        return type(self)(self.alphas[:rounds], self.errors[:rounds], trees, self.bayes[:rounds], trace)

    def explain(self, x: Matrix, predictions: Array, space: FeatureSpace) -> list[Explanation]:
        choices, alphas, classes = self._choices(x), self.alphas.tolist(), space.classes
        return [
            {
                "kind": "votes",
                "totals": by_class(space, np.bincount(row, self.alphas, len(classes))),
                "votes": [
                    {"round": index + 1, "class": classes[choice], "alpha": alphas[index]}
                    for index, choice in enumerate(row.tolist())
                ],
            }
            for row in choices
        ]

    def contributions(self, x: Matrix, classes: Ints) -> Contributions | None:
        """Each row's baseline and Shapley values, which add up to its class's votes. None unless learners are trees."""
        if self.trees is None:
            return None
        votes = np.zeros_like(self.trees.values)
        votes[np.arange(len(votes)), self._node_classes] = self.alphas[np.cumsum(self.trees.is_root) - 1]
        return tree_contributions(as_binary_trees(self.trees, x.width, votes), x.dense, classes)

    def _learners(self, space: FeatureSpace) -> list[Parameters]:
        """The first learners, as far as the limit on entries goes."""
        if self.trees is None:
            shown = self.bayes[: max(1, MAX_REPORTED_ENTRIES // len(space.features))]
            return [learner.parameters(space) for learner in shown]
        reporter, roots = TreeReporter(self.trees, space), self.trees.roots
        return [reporter.nested(root)[0] for root in roots[roots < MAX_REPORTED_ENTRIES].tolist()]

    def parameters(self, space: FeatureSpace) -> Parameters:
        learners, rounds = self._learners(space), len(self.alphas)
        note = f"learners shows the first {len(learners)} of {rounds}. Predictions use them all."
        learned: dict[str, object] = {
            "alphas": self.alphas.tolist(),
            "round_errors": self.errors.tolist(),
            "learners": learners,
            "importances": self.trees and TreeReporter(self.trees, space).importances(self.alphas),
            "truncated": note if len(learners) < rounds else None,
        }
        if (trace := self.trace) is not None:
            learned["trace_rows"] = trace.rows.tolist()
            learned["trace"] = [
                {
                    "round": index + 1,
                    "weights": trace.weights[index].tolist(),
                    "misclassified": trace.rows[trace.wrong[index]].tolist(),
                    "error": float(self.errors[index]),
                    "alpha": float(self.alphas[index]),
                    "next_weights": trace.weights[index + 1].tolist(),
                }
                for index in range(rounds)
            ]
        return learned

    def hypotheses(self, domain: Domain) -> Hypotheses | None:
        if self.trees is not None:
            return vote_hypotheses(self.trees, domain)
        weak, rounds = self.bayes[0].hypotheses(domain), len(self.bayes)
        if weak is None or weak.vc_dim is None:
            return None
        name = f"weighted votes of {counted(rounds, 'round')} of {weak.name}"
        return Hypotheses(name, vc_dim=boosting(weak.vc_dim, rounds).vc_dim, sizes=(rounds,))

    def check(self, space: FeatureSpace) -> None:
        for learner in self.bayes if self.trees is None else (self.trees,):
            learner.check(space)
        rounds = len(self.bayes if self.trees is None else self.trees.roots)
        require(rounds, "at least one learner")
        for array in self.alphas, self.errors:
            require_shape(array, rounds)
            require(np.isfinite(array).all() and (array >= 0).all(), "finite alphas and errors, none negative")
        if self.trace is not None:
            require_shape(self.trace.rows, None)
            require_shape(self.trace.weights, rounds + 1, len(self.trace.rows))
            require_shape(self.trace.wrong, rounds, len(self.trace.rows))


class AdaBoost(Algorithm):
    """A weighted vote of weak learners, each trained on the mistakes of those before it.

    Minimises the exponential loss a learner at a time (SAMME). A learner with weighted error ε among K
    classes gets α = ½ ln((1 - ε)(K - 1) / ε), which for two classes is the textbook's.

    The weights of a learner's mistakes grow by exp(2α). A class's score is the sum of the α that vote for it, and
    ties go to the first class. Probabilities are the softmax of twice the scores, which is where the loss is least.
    The two sides of a stump of least `error` may name the same class.

    A learner without mistakes ends the fit, with an α of all earlier ones plus ½ ln((n + 1)(K - 1)) for n rows. One
    that is no better than chance ends it with the warning `stopped_early`, and is dropped, or in the first round
    kept with α = 0.

    `parameters` has:

    - `alphas` and `round_errors`: α and ε of each round.
    - `learners`: each as the `tree` of `decision_tree`, or as the parameters of `naive_bayes`. The list stops after
      about 20,000 nodes or features, and `truncated` then says so.
    - `importances`: the trees' importances, weighted by α; `null` for naive Bayes.
    - `trace`: `{round, weights, misclassified, error, alpha, next_weights}` for each round, for up to 100,000 rows ×
      rounds. `trace_rows` has the row numbers that the weights belong to.

    An explanation is `{kind: "votes", totals, votes: [{round, class, alpha}]}`.

    Features are sorted once, and a round then takes rows × features × depth time. A fit needs about one more copy of
    the matrix for stumps, and two for trees.
    """

    name: Literal["adaboost"] = "adaboost"
    n_estimators: Annotated[int, Field(ge=1, le=100_000)] = 50
    """The most rounds. A learner that is perfect, or no better than chance, ends the fit."""
    learning_rate: Annotated[float, Field(ge=1e-6, le=2)] = 1.0
    """A factor on each α. Smaller values need more rounds, and overfit less."""
    weak_learner: Literal["stump", "tree", "naive_bayes"] = "stump"
    """A tree of one split, one of `max_depth`, or naive Bayes with its default settings."""
    criterion: Literal["gini", "error"] = "gini"
    """What a split of a stump or tree minimises: Gini impurity, or the weighted `error`, as in textbooks."""
    max_depth: Annotated[int, Field(ge=1, le=30)] = 3
    """The depth of each learner, for `tree`."""
    class_weight: ClassWeight = None
    """The starting weight of each named class's rows, or `balanced` to give all classes the same total."""
    trace: bool = False
    """Adds each round's row weights and mistakes to `parameters`. For small tables."""

    model = AdaBoostModel
    tasks: ClassVar[tuple[Task, ...]] = ("classification",)
    takes_weights = True
    swept: ClassVar[str | None] = "n_estimators"
    memory_advice: ClassVar[str] = "Lower n_estimators or max_depth."

    @property
    def _depth(self) -> int:
        return self.max_depth if self.weak_learner == "tree" else 1

    def _check_trace(self, rows: int) -> None:
        if self.trace and rows * self.n_estimators > MAX_TRACED_WEIGHTS:
            raise InputError(
                "invalid_setting",
                f"A trace holds at most {MAX_TRACED_WEIGHTS:,} weights, not {rows:,} rows for each of "
                f"{self.n_estimators:,} rounds. Use fewer rows, lower n_estimators or turn off trace.",
                ["algorithm", "trace"],
            )

    def prepare(self, size: Size) -> Self:
        check_class_weight(self.class_weight, size.classes)
        self._check_trace(size.rows)
        return self

    def requirements(self, task: Task) -> InputRequirements:
        return InputRequirements(
            scale=False, native_categories=True, native_gaps=True, sparse=self.weak_learner == "naive_bayes"
        )

    def capabilities(self, task: Task) -> frozenset[Capability]:
        return frozenset({"probabilities", "explain"})

    def memory(self, size: Size) -> int:
        if self.weak_learner == "naive_bayes":
            return self.n_estimators * 32 * len(size.classes) * (size.features + size.words)
        return self.n_estimators * 4 * min(size.rows, 1 << self._depth) * (80 + 8 * len(size.classes))

    def fit(self, data: Data, progress: Progress) -> AdaBoostModel:
        self._check_trace(len(data.x))

        def fit_bayes(weights: Floats) -> tuple[NaiveBayesModel, Ints]:
            # Smoothing keeps its strength only if the weights sum to the number of rows.
            learner = NaiveBayes().fit_weighted(data, weights * data.total_weight)
            return learner, learner.output(data.x).argmax(axis=1)

        if self.weak_learner == "naive_bayes":
            learners, alphas, errors, trace = self._boost(data, fit_bayes, progress)
            return AdaBoostModel(alphas, errors, None, tuple(learners), trace)
        columns = columns_of(plain(data.x.dense), level_counts(data.space))
        grower = TreeGrower(len(data.space.classes), self.criterion, max_depth=self._depth)

        def fit_tree(weights: Floats) -> tuple[TreeNodes, Ints]:
            own = columns if self._depth == 1 else columns._replace(entries=columns.entries.copy())
            tree, leaves = grower.grow(own, data.y, weights)
            return tree, tree.values.argmax(axis=1).take(leaves)

        trees, alphas, errors, trace = self._boost(data, fit_tree, progress)
        return AdaBoostModel(alphas, errors, TreeNodes.join(trees), (), trace)

    def _boost(
        self, data: Data, fit_learner: Callable[[Floats], tuple[Learner, Ints]], progress: Progress
    ) -> tuple[list[Learner], Floats, Floats, Trace | None]:
        """The learners, their alphas and errors, and the trace."""
        other_classes, weights = len(data.space.classes) - 1, _normalise(data.row_weights(self.class_weight))
        learners: list[Learner] = []
        alphas: list[float] = []
        errors, history, mistakes = [], [weights], []
        for index in range(self.n_estimators):
            learner, predicted = fit_learner(weights)
            wrong = predicted != data.y
            error = float((weights * wrong).sum())
            at_chance = error >= other_classes / (other_classes + 1) - _LEAST_EDGE
            if at_chance:
                message = f"The learner of round {index + 1} was no better than chance, so boosting ended."
                warn("stopped_early", f'{message} A deeper weak_learner: "tree" may get further.')
                if learners:
                    break
                alpha = 0.0
            elif error == 0:
                # For an infinite α: outvote all the others, by as much as Laplace's ε of 1/(n + 2) would get.
                alpha = sum(alphas) + math.log((data.total_weight + 1) * other_classes) / 2
            else:
                alpha = self.learning_rate * math.log((1 - error) * other_classes / error) / 2
                weights = _normalise(weights * (1 + wrong * math.expm1(2 * alpha)))
            learners.append(learner)
            alphas.append(alpha)
            errors.append(error)
            if self.trace:
                history.append(weights)
                mistakes.append(wrong)
            progress((index + 1) / self.n_estimators)
            if at_chance or error == 0:
                break
        trace = Trace(plain(data.rows), np.array(history), np.array(mistakes)) if self.trace else None
        return learners, np.array(alphas), np.array(errors), trace

    @classmethod
    def sweep(cls, path: Sequence[Self], data: Data, x: Matrix) -> list[tuple[Fitted, Array]]:
        """Later rounds never change earlier ones, so the longest fit holds all the others."""
        longest = max(path, key=lambda algorithm: algorithm.n_estimators).fit(data, ignore_progress)
        stages = [algorithm.n_estimators for algorithm in path]
        return list(zip(map(longest.leading, stages), longest.staged_output(x, stages), strict=True))

    @classmethod
    def portfolio(cls, size: Size) -> list[Self]:
        """On all but small tables, gradient boosting does better in less time."""
        return [cls()] if size.rows < 1000 and size.features <= 1000 and len(size.classes) <= 30 else []

    @classmethod
    def variants(cls, task: Task) -> list[SettingValues]:
        return [
            {"n_estimators": 20},
            {"weak_learner": "tree", "n_estimators": 5, "trace": True},
            {"weak_learner": "naive_bayes", "n_estimators": 3},
        ]


def _normalise(weights: Floats) -> Floats:
    return np.asarray(np.maximum(weights / weights.sum(), _LEAST_WEIGHT))
