"""Order statistics of each column of a row-major matrix."""

import numpy as np

from algorithms.numerics.arrays import Floats
from algorithms.numerics.threads import map_blocks

_BLOCK_CELLS = 1 << 16


def sorted_columns(matrix: Floats) -> Floats:
    """(columns, rows): each column in rising order, with NaN last.

    NumPy's vectorised sort of contiguous numbers beats both its sort along the first axis and its selection.
    """
    ordered = np.empty(matrix.shape[::-1])

    def sort(block: slice) -> None:
        ordered[block] = matrix[:, block].T
        ordered[block].sort()

    map_blocks(sort, len(ordered), max(1, _BLOCK_CELLS // max(1, len(matrix))))
    return ordered
