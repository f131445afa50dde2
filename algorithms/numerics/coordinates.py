"""Coordinate descent on a convex quadratic plus an L1 penalty: the lasso, or a proximal Newton step."""

import numpy as np

from algorithms.numerics.arrays import Floats, Ints, plain
from algorithms.numerics.gram import Cholesky
from algorithms.numerics.jit import kernel

_MAX_ROUNDS = 30
# A round's work grows with the cube of the weights, so a large problem gets fewer.
_CUBED_WEIGHTS_BUDGET = 10**9
_MIN_SWEEPS = 20
_MAX_DROPS = 10


def shrink(values: Floats, amounts: Floats | float) -> Floats:
    """Moves each value towards zero, and no further."""
    return np.asarray(np.sign(values) * np.maximum(np.abs(values) - amounts, 0.0))


def least_subgradient(weights: Floats, gradient: Floats, l1: Floats) -> Floats:
    """The smallest subgradient of a smooth function plus Σ l1·|w|. It is zero just at the minimum."""
    return np.where(weights == 0, shrink(gradient, l1), gradient + l1 * np.sign(weights))


@kernel
def _best_weight(weight: float, gradient: float, curvature: float, l1: float) -> float:
    """The minimum along one coordinate."""
    pull = curvature * weight - gradient
    return (max(pull - l1, 0.0) + min(pull + l1, 0.0)) / curvature if curvature > 0.0 else weight


@kernel(fastmath={"reassoc", "contract"})
def sweep_columns(
    columns: Floats, squares: Floats, residuals: Floats, weights: Floats, l1: float, slack: float, sweeps: int
) -> bool:
    """Lowers ½‖residuals‖² + l1·‖weights‖₁ in place, for (weights, rows) columns with these sums of squares.

    True once a sweep meets no subgradient above `slack`.
    """
    for _ in range(sweeps):
        largest = 0.0
        for j in range(len(weights)):
            gradient = 0.0
            for i in range(len(residuals)):
                gradient -= columns[j, i] * residuals[i]
            weight = _best_weight(weights[j], gradient, squares[j], l1)
            change, weights[j] = weight - weights[j], weight
            if change != 0.0:
                largest = max(largest, abs(change) * squares[j])
                for i in range(len(residuals)):
                    residuals[i] -= change * columns[j, i]
        if largest <= slack:
            return True
    return False


@kernel
def sweep_sparse_columns(
    columns: tuple[Ints, Ints, Floats, Floats],
    squares: Floats,
    residuals: Floats,
    weights: Floats,
    l1: float,
    slack: float,
    sweeps: int,
) -> bool:
    """`sweep_columns` for compressed columns (starts, rows, values), each less a mean, which comes fourth.

    Means may be other than zero only if the residuals sum to zero. `residuals` is left meaningless.
    """
    starts, rows, values, means = columns
    offset = 0.0  # what the means have added to every residual
    for _ in range(sweeps):
        largest = 0.0
        for j in range(len(weights)):
            gradient = -offset * means[j] * len(residuals)
            for at in range(starts[j], starts[j + 1]):
                gradient -= values[at] * residuals[rows[at]]
            weight = _best_weight(weights[j], gradient, squares[j], l1)
            change, weights[j] = weight - weights[j], weight
            if change != 0.0:
                largest = max(largest, abs(change) * squares[j])
                offset += change * means[j]
                for at in range(starts[j], starts[j + 1]):
                    residuals[rows[at]] -= change * values[at]
        if largest <= slack:
            return True
    return False


@kernel
def _sweep(hessian: Floats, gradient: Floats, weights: Floats, l1: Floats, sweeps: int) -> None:
    """Cyclic coordinate descent in place, until a sweep changes no sign."""
    for _ in range(sweeps):
        settled = True
        for j in range(len(weights)):
            weight = _best_weight(weights[j], gradient[j], hessian[j, j], l1[j])
            change = weight - weights[j]
            if change != 0.0:
                settled = settled and weight * weights[j] > 0.0
                weights[j] = weight
                for k in range(len(weights)):
                    gradient[k] += change * hessian[j, k]
        if settled:
            return


def _solve_support(hessian: Floats, gradient: Floats, weights: Floats, l1: Floats) -> None:
    """With signs fixed the problem is a linear system. Moves to its solution, dropping weights at zero."""
    for _ in range(_MAX_DROPS):
        support = np.flatnonzero(weights)
        if not len(support):
            return
        current = weights[support]
        factor = Cholesky.damped(hessian[np.ix_(support, support)])
        step = -factor.solve(gradient[support] + l1[support] * np.sign(current))
        crossing = (l1[support] > 0) & (np.sign(current + step) != np.sign(current))
        reach = np.divide(-current, step, out=np.ones(len(step)), where=crossing)
        weights[support] = np.where(crossing & (reach == reach.min()), 0.0, current + reach.min() * step)
        if not crossing.any():
            return
        gradient += (weights[support] - current) @ hessian[support]


def minimise_quadratic(hessian: Floats, gradient: Floats, start: Floats, l1: Floats, slack: Floats) -> Floats:
    """Minimises gradient·d + ½ dᵀ hessian d + Σ l1·|w| over w = start + d.

    Coordinate descent finds the signs quickly but crawls among correlated columns, so it alternates with
    exact solves. It stops once each subgradient is within its `slack`, or after a fixed amount of work.
    """
    hessian, weights, l1 = plain(hessian), start.copy(), plain(l1)
    current = gradient.copy()
    for _ in range(min(_MAX_ROUNDS, 1 + _CUBED_WEIGHTS_BUDGET // len(weights) ** 3)):
        _sweep(hessian, current, weights, l1, _MIN_SWEEPS + len(weights) // 4)
        _solve_support(hessian, current, weights, l1)
        current = gradient + hessian @ (weights - start)
        if (np.abs(least_subgradient(weights, current, l1)) <= slack).all():
            break
    return weights
