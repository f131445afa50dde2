"""Numbers for plain sentences, rounded so that a sentence never claims more than was proved."""

from decimal import ROUND_CEILING, ROUND_FLOOR, ROUND_HALF_EVEN, Context, Decimal

_MOST_DECIMALS = 10


def counted(count: int, noun: str) -> str:
    """A count and its noun, as in "1 node" or "3 nodes"."""
    return f"{count:,} {noun}{'s' * (count != 1)}"


def percent(p: float) -> str:
    """An observed share, to the nearest: 0.1234 is "12.3%"."""
    return _percent(Decimal(str(p)), ROUND_HALF_EVEN)


def percent_up(p: float) -> str:
    """An upper bound: 0.1234 is "12.4%"."""
    return _percent(Decimal(str(p)), ROUND_CEILING)


def percent_down(p: float) -> str:
    """A lower bound or a coverage: 0.1239 is "12.3%"."""
    return _percent(Decimal(str(p)), ROUND_FLOOR)


def confidence(delta: float) -> str:
    """1 − δ, rounded down: 0.07 is "93%", and no positive δ is "100%"."""
    return _percent(Context(rounding=ROUND_FLOOR).subtract(1, Decimal(str(delta))), ROUND_FLOOR)


def amount_up(width: float) -> str:
    """An upper bound in the user's units, to three digits: 1234 is "1,240"."""
    return f"{float(Context(prec=3, rounding=ROUND_CEILING).plus(Decimal(str(width)))):,.12g}"


def _percent(share: Decimal, rounding: str) -> str:
    """One decimal, or as many as show two digits of the distance from 0% or 100%."""
    value = share.scaleb(2)
    distance = min(value, 100 - value)
    decimals = min(max(1, 1 - distance.adjusted()), _MOST_DECIMALS) if distance > 0 else 0
    return f"{value.quantize(Decimal(1).scaleb(-decimals), rounding).normalize() + 0:f}%"
