"""The class that a trained classifier came from, measured in the features as they were before any scaling.

Scaling and principal components are fitted to the rows, so a class counts as fixed beforehand only if it is
closed under them.
"""

import math
from dataclasses import dataclass

from algorithms.theory.binomial import log_choose
from algorithms.theory.capacity import from_growth, polynomial
from algorithms.theory.wording import counted

DOUBLE_BITS = 64


@dataclass(frozen=True)
class Domain:
    """The features, and the labels that they are to predict."""

    levels: tuple[int, ...]
    """For each feature, its categories; 0 for a number."""
    spellings: tuple[int, ...]
    """For each feature, the bits that it takes to write its categories down."""
    gaps: int
    """How many of the numbers reach the model with missing values."""
    mixed: bool
    """Whether the model sees learned combinations of the features, and not the features themselves."""
    classes: int

    @property
    def features(self) -> int:
        """How many features there are."""
        return len(self.levels)


@dataclass(frozen=True)
class Hypotheses:
    """Bounds from above, each `None` where there is none. They hold whatever the decision threshold is."""

    name: str
    """The class in words, as a plural."""
    ln_h: float | None = None
    vc_dim: int | None = None
    """Of the class with two labels."""
    sizes: tuple[int, ...] = ()
    """The counts, from 1, that define the class but were read off the trained model. Each costs a share of δ."""
    bits: float | None = None
    """The length of this one model in a prefix code, with the categories that it asks about."""


def size_bits(size: int) -> float:
    """The shares 1/(j(j+1)) add up to 1, so they are a code for the whole numbers from 1."""
    return math.log2(size * (size + 1))


def polynomials(features: int, degree: int) -> Hypotheses:
    """An affine map of the features leaves a polynomial's degree as it was."""
    surfaces = "hyperplanes" if degree == 1 else f"polynomial surfaces of degree {degree}"
    return Hypotheses(f"{surfaces} in {counted(features, 'feature')}", vc_dim=polynomial(features, degree).vc_dim)


@dataclass(frozen=True)
class Trees:
    """Rows of `count` trees that have `splits` questions between them, each with up to `branches` answers."""

    domain: Domain
    count: int
    splits: int
    branches: int

    def ln_size(self, thresholds: int) -> float:
        """How many there are, if a number can be cut in so many places: shapes, then questions, then labels."""
        nodes = self.count + self.splits * self.branches
        ln_shapes = log_choose(nodes, self.splits) + math.log(self.count / nodes)  # Fuss-Catalan
        # A question also says which way a missing value goes.
        questions = self.branches * sum(
            self.branches**levels if levels else thresholds for levels in self.domain.levels
        )
        return ln_shapes + self.splits * math.log(questions) + (nodes - self.splits) * math.log(self.domain.classes)

    def vc_dim(self, *, voting: bool) -> int | None:
        """On m points a threshold acts in m + 1 ways, and a weighted vote with a bias in (em/d)^d, for d weights."""
        weights = self.count + 1 if voting else 0

        def ln_growth(m: int) -> float:
            return self.ln_size(m + 1) + (weights and weights * math.log(math.e * m / weights))

        return from_growth(ln_growth, max(1, weights)).vc_dim
