"""How fast AdaBoost's training error falls (Freund and Schapire 1997). No chance is involved, so no δ."""

import math
from collections.abc import Sequence

NAME = "adaboost_training"
FORMULA = "q ≤ Π 2 sqrt(εₜ(1 − εₜ)) ≤ exp(−2 Σ (½ − εₜ)²); q = 0 after more than ln m / 2γ² rounds of edge γ"
CONDITIONS = (
    "There are two labels, and the rounds are weighted as AdaBoost weights them, with no shrinkage.",
    "This bounds the training error only. It says nothing of future rows.",
)
SOURCE = "Freund and Schapire 1997"


def product_bound(round_errors: Sequence[float]) -> float:
    """The training error is at most the product of the rounds' normalisers."""
    return min(1.0, math.prod(2 * math.sqrt(error * (1 - error)) for error in round_errors))


def exponential_bound(round_errors: Sequence[float]) -> float:
    """The looser form, which shows that the fall is exponential in the squared edges."""
    return math.exp(-2 * math.fsum((0.5 - error) ** 2 for error in round_errors))


def rounds_to_fit(m: int, edge: float) -> int:
    """The rounds of weighted error at most ½ − edge that push the bound below 1/m, and so to no errors."""
    return math.floor(math.log(m) / (2 * edge**2)) + 1
