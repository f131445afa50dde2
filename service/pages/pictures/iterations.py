"""What the pictures of k-means and EM share: the rows in their own units, and which iterations to show."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self, TypeVar

import numpy as np

from algorithms.numerics.arrays import Floats
from service.pages import plots
from service.pages.pictures.fitted_model import FittedModel

Value = TypeVar("Value")


def step_name(iteration: int) -> str:
    """A panel's name."""
    return f"Step {iteration:,}" if iteration else "Start"


@dataclass(frozen=True)
class Scatter:
    """Training rows on the model's first one or two features. One feature lies along y = 0."""

    model: FittedModel
    points: Floats
    names: tuple[str, ...]

    @classmethod
    def of(cls, model: FittedModel) -> Self | None:
        """`None` if the rows were kept only as a projection, or not at all."""
        if (series := model.rows) is None:
            return None
        names = tuple(filter(None, (series.x_name, series.y_name)))
        return cls(model, series.points, names) if list(names) == model.space.names[: len(names)] else None

    def place(self, points: Sequence[Sequence[float]]) -> Floats:
        """(points, 2) where points of all the features lie."""
        return np.pad(np.array(points)[:, : len(self.names)], [(0, 0), (0, 2 - len(self.names))])

    def shown_steps(self, centers: Sequence[Sequence[Sequence[float]]]) -> list[int]:
        """Given each state's centres: the start, the first step, the end, and those that divide the way evenly."""
        if len(centers) <= plots.PANELS:
            return list(range(len(centers)))
        spans = [np.ptp(plots.padded_range(values)) for values in self.points.T]
        moves = np.diff([self.place(own) / spans for own in centers[1:]], axis=0)
        travelled, shown = np.append([0, 0], np.linalg.norm(moves, axis=2).sum(axis=1).cumsum()), [0, 1]
        for left in range(plots.PANELS - 2, 1, -1):
            goal = travelled[shown[-1]] + (travelled[-1] - travelled[shown[-1]]) / left
            shown.append(int(np.clip(np.searchsorted(travelled, goal), shown[-1] + 1, len(centers) - left)))
        return [*shown, len(centers) - 1]

    def of_rows(self, values: Sequence[Value]) -> list[Value]:
        """Given a value for each training row, picks those of the rows that are shown."""
        return [values[at] for at in plots.spaced(len(values), len(self.points))]

    def axes(self, *more: Floats) -> tuple[plots.Axis, plots.Axis]:
        """Axes that span the rows and these points."""
        columns = zip(self.names, np.vstack([self.points, *more]).T, strict=False)
        x, *y = (self.model.axis(name, domain=plots.padded_range(values), nice=False) for name, values in columns)
        return x, y[0] if y else plots.axis("", hidden=True, domain=[-1, 1])

    def layer(self, colors: Sequence[str]) -> plots.Layer:
        """The rows, in these colours."""
        return plots.discs(self.points, colors, 8 if len(colors) < 60 else 5 if len(colors) < 400 else 3.5, 0.75)
