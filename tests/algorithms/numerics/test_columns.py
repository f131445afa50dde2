import numpy as np
import pytest
import scipy.special

from algorithms.numerics.columns import sorted_columns
from algorithms.numerics.softmax import softmax


@pytest.mark.parametrize("shape", [(0, 3), (5, 0), (1, 1), (300, 700)])
def test_columns_are_sorted_with_gaps_last(shape):
    rng = np.random.default_rng(0)
    matrix = np.where(rng.random(shape) < 0.1, np.nan, rng.normal(size=shape))
    np.testing.assert_array_equal(sorted_columns(matrix), np.sort(matrix, axis=0).T)


@pytest.mark.parametrize("classes", [2, 26])
def test_a_rows_softmax_is_the_same_alone_and_among_many(classes):
    scores = np.random.default_rng(0).normal(0, 500, (40_000, classes))
    probabilities = softmax(scores)
    np.testing.assert_allclose(probabilities, scipy.special.softmax(scores, axis=1), rtol=1e-14)
    np.testing.assert_array_equal(probabilities[-3:], softmax(scores[-3:]))
