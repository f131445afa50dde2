"""Bisection for the least number that meets a condition which, once met, stays met."""

import struct
from collections.abc import Callable

# Far more than the rounding error of the formulas searched, and far less than anyone reads.
_SAFETY = 2.0**-46
_NEAR = 2.0**-44


def least_integer(holds: Callable[[int], bool], low: int, high: int) -> int | None:
    """The least integer in [low, high] that `holds`. Strides double, so a huge `high` costs nothing."""
    failed, stride = low - 1, 1
    while failed < high:
        tried = min(failed + stride, high)
        if holds(tried):
            return _bisect(holds, failed, tried)
        failed, stride = tried, 2 * stride
    return None


def least_real(holds: Callable[[float], bool], high: float, guess: float = 0.0) -> float:
    """The least number in (0, high) that `holds`, rounded up, or else `high`. Neither end is tried.

    A `guess` that is right to 13 digits saves most of the steps, and any other does no harm.
    """
    failed, held = guess * (1 - _NEAR), guess * (1 + _NEAR)
    if not (0 < failed < held < high and holds(held) and not holds(failed)):
        failed, held = 0.0, high
    # Positive doubles are ordered like their bit patterns, so 63 steps reach the last bit at any scale.
    bits = _bisect(lambda bits: holds(_from_bits(bits)), _to_bits(failed), _to_bits(held))
    return min(_from_bits(bits) * (1 + _SAFETY), high)


def greatest_real(holds: Callable[[float], bool], high: float) -> float:
    """The greatest number in (0, high) up to which `holds` is true, rounded down, or else 0."""
    bits = _bisect(lambda bits: not holds(_from_bits(bits)), 0, _to_bits(high))
    return _from_bits(bits - 1) * (1 - _SAFETY)


def _bisect(holds: Callable[[int], bool], failed: int, held: int) -> int:
    while held - failed > 1:
        middle = (failed + held) // 2
        failed, held = (failed, middle) if holds(middle) else (middle, held)
    return held


def _to_bits(number: float) -> int:
    return int.from_bytes(struct.pack(">d", number))


def _from_bits(bits: int) -> float:
    return float(struct.unpack(">d", bits.to_bytes(8))[0])
