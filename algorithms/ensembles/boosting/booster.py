"""A run of boosting, advanced a few rounds at a time so that it can report progress and stop."""

import numpy as np

from algorithms.ensembles.boosting.growth import boost
from algorithms.ensembles.boosting.losses import best_constant, least_loss
from algorithms.ensembles.boosting.state import BoostingState, Rules
from algorithms.ensembles.boosting.tasks import BOARD_SIZE, CLOSED
from algorithms.numerics.arrays import Floats, Ints
from algorithms.numerics.threads import each
from algorithms.trees.binned_splits import SPLIT, GrownTree
from algorithms.trees.binning import BinnedTable

# Below this many cells, handing tasks to another core takes longer than doing them.
_SHARED_FROM_CELLS = 1 << 16
_MAX_THREADS = 8


class Booster:
    """Adds trees that are fitted to the rows of `weights`, and watches the loss on those of `validation_weights`."""

    def __init__(
        self, table: BinnedTable, y: Floats, weights: Floats, validation_weights: Floats, rules: Rules, directions: Ints
    ) -> None:
        self._rng = np.random.default_rng(table.data.seed)
        self.columns = table.with_statistics(weights, self._rng)
        self._work = work = BoostingState.of(rules, self.columns, y, directions[self.columns.features], self._rng)
        self.intercepts = best_constant(rules.loss, rules.quantile, y, weights, rules.outputs)
        work.rows.weights[:], work.rows.validation_weights[:] = weights, validation_weights
        work.rows.scores.reshape(len(y), -1)[:] = self.intercepts
        self._total_weights = np.array([weights.sum(), validation_weights.sum() or 1.0])
        self._floors = np.array([least_loss(rules.loss, y, part) for part in (weights, validation_weights)])
        shared = table.columns.bins.size * rules.outputs >= _SHARED_FROM_CELLS
        self._threads = min(len(work.histograms.sums), _MAX_THREADS) if shared else 1
        self.trees: list[GrownTree] = []
        self.losses = np.empty((0, 2))
        """The mean training and validation loss after each round."""

    def advance(self, rounds: int) -> None:
        """Adds that many trees."""
        rules, board = self._work.rules, np.zeros(BOARD_SIZE, np.int64)
        splits, sizes = np.zeros((rounds, rules.max_leaves - 1), SPLIT), np.zeros(rounds, np.int64)
        values, losses = np.zeros((rounds, rules.max_leaves, rules.outputs)), np.zeros((rounds, 2))
        keys = self._rng.integers(1 << 62, size=rounds)

        def take_part(thread: int) -> None:
            try:
                boost(self._work, board, thread == 0, keys, splits, sizes, values, losses)
            finally:
                board[CLOSED] = 1

        # The leader is the first item to be taken. Helpers for whom there is no core start after it, and leave at once.
        list(each(take_part, range(self._threads)))
        self.trees += [GrownTree(splits[at, :size], values[at, : size + 1]) for at, size in enumerate(sizes.tolist())]
        self.losses = np.concatenate([self.losses, (losses - self._floors) / self._total_weights])
