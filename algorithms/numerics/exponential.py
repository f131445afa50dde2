"""An exponential that vectorises. A loop that calls the C library's runs one value at a time."""

import math

import numpy as np

from algorithms.numerics.jit import kernel

_LOWEST = -708.0
_LOG2_E = math.log2(math.e)
# ln 2 in two parts, the first so short that its product with any exponent is exact (Cody and Waite).
_LN2_HIGH = 0.693145751953125
_LN2_LOW = 1.4286068203094173e-06
# Adding this rounds to a whole number, and leaves it in the lowest bits with the exponent's bias added.
_ROUNDER = 1.5 * 2**52 + 1023
# The Taylor coefficients below the twelfth power, falling, in pairs.
_TAYLOR = tuple((1 / math.factorial(power + 1), 1 / math.factorial(power)) for power in range(10, -1, -2))
_TWELFTH = 1 / math.factorial(12)


@kernel(fastmath={"contract"}, forceinline=True)
def exp(x: float) -> float:
    """eˣ within 1e-15 of its value, for x up to 709, and 0 below -708. For use inside other kernels."""
    bounded = max(x, _LOWEST)
    rounded = np.float64(bounded * _LOG2_E + _ROUNDER)
    twos = rounded - _ROUNDER
    rest = bounded - twos * _LN2_HIGH - twos * _LN2_LOW
    # Two terms to a step halve the chain of operations that must wait for one another.
    series, square = _TWELFTH, rest * rest
    for odd, even in _TAYLOR:
        series = series * square + (odd * rest + even)
    power_of_two = np.int64(rounded.view(np.int64) << 52).view(np.float64)
    return 0.0 if x < _LOWEST else float(series * power_of_two)
