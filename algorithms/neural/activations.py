"""Activation functions. Both directions overwrite their first argument."""

from typing import Literal

import numpy as np

from algorithms.numerics.arrays import Array
from algorithms.numerics.jit import kernel

Activation = Literal["relu", "logistic", "tanh"]


@kernel
def _shift(values: Array, biases: Array, rectify: bool) -> None:
    for row in range(len(values)):
        for unit in range(len(biases)):
            value = values[row, unit] + biases[unit]
            values[row, unit] = np.float32(0) if rectify and value < 0 else value


@kernel
def _silence(delta: Array, activated: Array) -> None:
    for row in range(len(delta)):
        for at in range(delta.shape[1]):
            value = delta[row, at]
            delta[row, at] = value if activated[row, at] > 0 else np.float32(0)


def activate(values: Array, biases: Array, activation: Activation | None) -> None:
    """Adds the biases to (places, units) values, and applies the activation if there is one."""
    _shift(values, biases, activation == "relu")
    if activation == "tanh":
        np.tanh(values, out=values)
    elif activation == "logistic":
        # σ(z) = (1 + tanh(z/2)) / 2, which cannot overflow.
        values *= 0.5
        np.tanh(values, out=values)
        values += 1
        values *= 0.5


def apply_slope(delta: Array, activated: Array, activation: Activation) -> None:
    """Turns the gradient at an activation's output into that at its input."""
    if activation == "relu":
        _silence(delta, activated)
    elif activation == "tanh":
        delta *= 1 - activated * activated
    else:
        delta *= activated * (1 - activated)
