"""Activation functions. Both directions overwrite their first argument."""

from typing import Literal

import numpy as np

from algorithms.numerics.arrays import Array

Activation = Literal["relu", "logistic", "tanh"]


def activate(values: Array, activation: Activation) -> None:
    if activation == "relu":
        np.maximum(values, 0, out=values)
    elif activation == "tanh":
        np.tanh(values, out=values)
    else:
        # σ(z) = (1 + tanh(z/2)) / 2, which cannot overflow.
        values *= 0.5
        np.tanh(values, out=values)
        values += 1
        values *= 0.5


def apply_slope(delta: Array, activated: Array, activation: Activation) -> None:
    """Turns the gradient at an activation's output into that at its input."""
    if activation == "relu":
        delta *= activated > 0
    elif activation == "tanh":
        delta *= 1 - activated * activated
    else:
        delta *= activated * (1 - activated)
