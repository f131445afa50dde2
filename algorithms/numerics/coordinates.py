"""Minimises a convex quadratic plus an L1 penalty: the lasso on a Gram matrix, or a proximal Newton step."""

import numpy as np

from algorithms.numerics.arrays import Floats, plain
from algorithms.numerics.gram import Cholesky
from algorithms.numerics.jit import kernel

_ROUNDS = 30
_MIN_SWEEPS = 20


def shrink(values: Floats, amounts: Floats | float) -> Floats:
    """Moves each value towards zero, and no further."""
    return np.asarray(np.sign(values) * np.maximum(np.abs(values) - amounts, 0.0))


def least_subgradient(weights: Floats, gradient: Floats, l1: Floats) -> Floats:
    """The smallest subgradient of a smooth function plus Σ l1·|w|. It is zero just at the minimum."""
    return np.where(weights == 0, shrink(gradient, l1), gradient + l1 * np.sign(weights))


@kernel
def _sweep(hessian: Floats, gradient: Floats, weights: Floats, l1: Floats, sweeps: int) -> None:
    """Cyclic coordinate descent in place, until a sweep changes no sign."""
    for _ in range(sweeps):
        settled = True
        for j in range(len(weights)):
            if hessian[j, j] <= 0.0:
                continue
            pull = hessian[j, j] * weights[j] - gradient[j]
            weight = (max(pull - l1[j], 0.0) + min(pull + l1[j], 0.0)) / hessian[j, j]
            change = weight - weights[j]
            if change != 0.0:
                settled = settled and weight * weights[j] > 0.0
                weights[j] = weight
                for k in range(len(weights)):
                    gradient[k] += change * hessian[j, k]
        if settled:
            return


def _solve_support(hessian: Floats, gradient: Floats, weights: Floats, l1: Floats) -> None:
    """With signs fixed the problem is a linear system. Moves to its solution, or until a weight is zero."""
    support = np.flatnonzero(weights)
    if len(support):
        current = weights[support]
        factor = Cholesky.damped(hessian[np.ix_(support, support)])
        step = -factor.solve(gradient[support] + l1[support] * np.sign(current))
        crossing = (l1[support] > 0) & (np.sign(current + step) != np.sign(current))
        reach = np.divide(-current, step, out=np.ones(len(step)), where=crossing)
        weights[support] = np.where(crossing & (reach == reach.min()), 0.0, current + reach.min() * step)


def minimise_quadratic(hessian: Floats, gradient: Floats, start: Floats, l1: Floats, slack: Floats) -> Floats:
    """Minimises gradient·d + ½ dᵀ hessian d + Σ l1·|w| over w = start + d.

    Coordinate descent finds the signs quickly but crawls among correlated columns, so it alternates with
    exact solves. It stops once each subgradient is within its `slack`, or after a fixed amount of work.
    """
    hessian, weights, l1 = plain(hessian), start.copy(), plain(l1)
    current = gradient.copy()
    for _ in range(_ROUNDS):
        _sweep(hessian, current, weights, l1, _MIN_SWEEPS + len(weights) // 4)
        _solve_support(hessian, current, weights, l1)
        current = gradient + hessian @ (weights - start)
        if (np.abs(least_subgradient(weights, current, l1)) <= slack).all():
            break
    return weights
