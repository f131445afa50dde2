"""Products of a block of rows with just a few vectors, for which BLAS spends longer packing than multiplying.

Both take four rows at a time, so that each load of a vector serves four multiplications.
"""

import numpy as np

from algorithms.numerics.arrays import Floats
from algorithms.numerics.jit import kernel


@kernel(fastmath={"reassoc", "contract"})
def dot_rows(vectors: Floats, x: Floats) -> Floats:
    """(k, features) @ (rows, features).T"""
    products, last = np.empty((len(vectors), len(x))), len(x) - 1
    for a in range(0, len(x), 4):
        b, c, d = min(a + 1, last), min(a + 2, last), min(a + 3, last)
        for k in range(len(vectors)):
            first = second = third = fourth = 0.0
            for j in range(x.shape[1]):
                first += vectors[k, j] * x[a, j]
                second += vectors[k, j] * x[b, j]
                third += vectors[k, j] * x[c, j]
                fourth += vectors[k, j] * x[d, j]
            products[k, a], products[k, b], products[k, c], products[k, d] = first, second, third, fourth
    return products


@kernel(fastmath={"reassoc", "contract"})
def sum_rows(factors: Floats, x: Floats) -> Floats:
    """(k, rows) @ (rows, features)"""
    sums, whole = np.zeros((len(factors), x.shape[1])), len(x) // 4 * 4
    for i in range(0, whole, 4):
        for k in range(len(factors)):
            a, b, c, d = factors[k, i], factors[k, i + 1], factors[k, i + 2], factors[k, i + 3]
            for j in range(x.shape[1]):
                sums[k, j] += a * x[i, j] + b * x[i + 1, j] + c * x[i + 2, j] + d * x[i + 3, j]
    for i in range(whole, len(x)):
        for k in range(len(factors)):
            for j in range(x.shape[1]):
                sums[k, j] += factors[k, i] * x[i, j]
    return sums
