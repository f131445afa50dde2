"""Union bounds over a finite class of H hypotheses."""

import math
from dataclasses import dataclass

from algorithms.theory.bound import BOUNDED_LOSS, FIXED_CLASS, IID, NO_ERRORS, ZERO_ONE_LOSS, Bound


@dataclass(frozen=True)
class Haussler(Bound):
    name = "haussler"
    summary = "The true error of a hypothesis that fits every row, from the size of its class."
    formula = "R ≤ ε = (ln H + ln(1/δ)) / m"
    conditions = (IID, ZERO_ONE_LOSS, FIXED_CLASS, NO_ERRORS)
    source = "Haussler 1988"

    ln_h: float

    def ln_delta(self, m: int, epsilon: float) -> float:
        return self.ln_h - m * epsilon


class HausslerExact(Haussler):
    name = "haussler_exact"
    summary = "Haussler's bound without the step 1 − ε ≤ exp(−ε), and so a little tighter."
    formula = "R ≤ ε = 1 − exp(−(ln H + ln(1/δ)) / m)"
    ceiling = 1.0

    def ln_delta(self, m: int, epsilon: float) -> float:
        return self.ln_h + m * math.log1p(-epsilon)


@dataclass(frozen=True)
class Hoeffding(Bound):
    name = "hoeffding"
    summary = "The gap between true and training error, from the size of the class."
    formula = "R − q ≤ ε = sqrt((ln H + ln(sides/δ)) / 2m)"
    conditions = (IID, BOUNDED_LOSS, FIXED_CLASS)
    source = "Hoeffding 1963"

    ln_h: float
    sides: int = 1

    @property
    def two_sided(self) -> bool:
        return self.sides == 2

    def ln_delta(self, m: int, epsilon: float) -> float:
        return self.ln_h + math.log(self.sides) - 2 * m * epsilon**2
