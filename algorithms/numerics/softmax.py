"""Probabilities from scores that are their logarithms, but for a constant in each row."""

import numpy as np

from algorithms.numerics.arrays import Floats
from algorithms.numerics.threads import map_blocks

_BLOCK_CELLS = 1 << 16


def softmax(scores: Floats) -> Floats:
    """The exponentials of each row of (rows, classes), scaled to sum to 1."""
    if scores.size <= _BLOCK_CELLS:
        return _normalise(scores - scores.max(axis=1, keepdims=True))
    probabilities = np.empty_like(scores)

    def fill(block: slice) -> None:
        # NumPy reduces short rows one at a time, which is many times slower than a column at a time.
        largest = np.asfortranarray(scores[block]).max(axis=1, keepdims=True)
        _normalise(np.subtract(scores[block], largest, out=probabilities[block]))

    map_blocks(fill, len(scores), 1 + _BLOCK_CELLS // scores.shape[1])
    return probabilities


def _normalise(shifted: Floats) -> Floats:
    np.exp(shifted, out=shifted)
    shifted /= shifted.sum(axis=1, keepdims=True)
    return shifted
