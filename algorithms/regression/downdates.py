"""Ridge on all rows but a few, by taking their products out of those of the whole table."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from algorithms.base import Fitted
from algorithms.matrix import Matrix
from algorithms.numerics.arrays import Array, Bools, Floats, Ints
from algorithms.numerics.gram import Cholesky, column_means
from algorithms.regression.centred import Centred, LinearModel, with_outputs
from algorithms.regression.least_squares import MAX_CONDITION


@dataclass(frozen=True)
class RidgeDowndate:
    """A `Downdate`. Centring and scaling anew follow from the same products, so no left-out row has a say."""

    whole: Centred
    """About the means of all rows."""
    products: Floats
    """Its Gram matrix."""
    alphas: Sequence[float]
    standardised: Bools

    def __call__(self, left_out: Ints, x: Matrix) -> list[tuple[Fitted, Array]] | None:
        whole, rows = self.whole, len(self.whole.y) - len(left_out)
        part = replace(whole, x=x[: len(left_out)], y=whole.y[left_out])
        # Deviations from a mean sum to zero, so the rows that stay make up for those that go.
        shift = np.append(column_means(part.x.dense) - whole.anchor, part.y.mean()) * (-len(left_out) / rows)
        scatter = self.products - part.form_gram() - rows * np.outer(shift, shift)
        if not (scatter.diagonal() > 0).all():
            return None
        # The subtraction loses digits where the left-out rows held most of a column's spread.
        loss = (self.products.diagonal() / scatter.diagonal()).max()
        # Dividing a column by its deviation is the same as multiplying its penalty by its variance.
        penalty = np.diag(np.where(self.standardised, scatter.diagonal()[:-1] / rows, 1.0))
        anchor, level, models = whole.anchor + shift[:-1], whole.level + shift[-1], []
        for alpha in self.alphas:
            factor = Cholesky.of(scatter[:-1, :-1] + alpha * penalty)
            if not factor.condition * loss < MAX_CONDITION:
                return None
            weights = factor.solve(scatter[-1, :-1])
            models.append(LinearModel(weights, float(level - weights @ anchor)))
        return with_outputs(models, x)
