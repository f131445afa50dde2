"""A model's one or two inputs as the axes of a plot, on which it can be asked what it predicts."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import contourpy
import numpy as np

from algorithms.errors import Notices
from algorithms.features.frame import Frame, Labels
from algorithms.features.numbers import SECONDS_A_DAY
from algorithms.matrix import Matrix, spell
from algorithms.numerics.arrays import Array, Floats, Ints
from algorithms.scoring.plot_samples import PlotColumn, PlotRows
from service.pages import plots
from service.pages.pictures.fitted_model import FittedModel
from service.pages.wording import label

_SIDES = 24, 160
_COMPARISONS = 300_000_000
# The most times that boundaries may cross the grid's lines. More would be a speckle, in a heavy page.
_CROSSINGS = 1600
_JITTER = 0.22


def _grid_side(model: FittedModel) -> int:
    """The points on a side of the grid: fewer for a model that may compare each with every training row."""
    compares = model.pipeline.instance_based or model.parameters.keys() & {"gamma", "members"}
    return int(np.clip(math.isqrt(_COMPARISONS // max(1, model.training_rows if compares else 1)), *_SIDES))


@dataclass(frozen=True)
class InputAxis:
    """A column along an axis: a number, a date in days, or categories at 0, 1, ..."""

    column: PlotColumn

    @property
    def _unit(self) -> int:
        return SECONDS_A_DAY if self.column.type == "datetime" else 1

    @property
    def places(self) -> Floats:
        """Where the rows lie."""
        return self.column.values / self._unit

    def scattered(self, seed: int) -> Floats:
        """`places`, with the rows of a category spread out so that they do not hide each other."""
        spread = _JITTER if self.column.levels else 0
        return self.places + np.random.default_rng(seed).uniform(-spread, spread, len(self.places))

    @property
    def ends(self) -> tuple[float, float]:
        """The lower and the upper end of the axis."""
        return (-0.5, len(self.column.levels) - 0.5) if self.column.levels else plots.padded_range(self.places)

    def axis(self, model: FittedModel, channel: str = "x") -> plots.Axis:
        """The axis, which for categories needs `names`."""
        if self.column.levels:
            return plots.named_axis(self.column.name, len(self.column.levels), channel)
        return model.axis(self.column.name, domain=self.ends, nice=False)

    def names(self, channel: str) -> list[plots.Layer]:
        """The labels of its categories, if it has any."""
        levels = self.column.levels
        return [plots.names([label(spell(level)) for level in levels], channel)] if levels else []

    def values_at(self, places: Floats) -> Floats | Labels:
        """What a frame would hold for rows at these places."""
        if levels := self.column.levels:
            return Labels(np.clip(places.round(), 0, len(levels) - 1).astype(np.int32), levels)
        return places * self._unit


def input_axes(rows: PlotRows) -> list[InputAxis]:
    """The inputs in the table's order, except that numbers come first."""
    return [InputAxis(column) for column in sorted(rows.columns, key=lambda column: bool(column.levels))]


def encode(model: FittedModel, inputs: Sequence[InputAxis], places: Sequence[Floats]) -> Matrix:
    """The model's features for points with these places along the inputs."""
    given = zip(inputs, places, strict=False)
    frame = Frame.of({own.column.name: (own.column.type, own.values_at(at)) for own, at in given})
    with Notices():
        return model.pipeline.encoder.transform(frame)


@dataclass(frozen=True)
class InputPlane:
    """A grid over a classifier's inputs. With one input, the other axis sets the rows apart by their class."""

    model: FittedModel
    x: InputAxis
    y: InputAxis
    inputs: int
    classes: Ints
    """The index of each row's class."""

    @classmethod
    def of(cls, model: FittedModel, rows: PlotRows, index: int) -> Self:
        """The plane for the target at `index`."""
        target, truth = model.space.targets[index], rows.truths[index]
        present, places = np.unique(np.minimum(truth, len(plots.PALETTE)).astype(np.int64), return_inverse=True)
        levels = tuple(target.classes[at] if at < len(plots.PALETTE) else "Others" for at in present)
        x, y, *_ = *input_axes(rows), InputAxis(PlotColumn(target.name, "categorical", places.astype(float), levels))
        return cls(model, x, y, len(rows.columns), truth.astype(np.int64))

    @cached_property
    def points(self) -> Floats:
        """Where the rows are drawn, as (rows, 2)."""
        return np.column_stack([self.x.scattered(0), self.y.scattered(1)])

    @cached_property
    def _grid(self) -> tuple[Floats, ...]:
        side = _grid_side(self.model)
        across, up = (side, side) if self.inputs == 2 else (4 * side, 2)
        return tuple(np.meshgrid(np.linspace(*self.x.ends, across), np.linspace(*self.y.ends, up)))

    @cached_property
    def features(self) -> Matrix:
        """The model's features at the grid's points."""
        return encode(self.model, [self.x, self.y][: self.inputs], [places.ravel() for places in self._grid])

    def _contours(self, heights: Array, thinning: float = 1) -> contourpy.ContourGenerator:
        shape = self._grid[0].shape
        kept = np.ix_(*(plots.spaced(side, max(2, round(side / thinning))) for side in shape))
        x, y, z = (values.reshape(shape)[kept] for values in (*self._grid, heights))
        return contourpy.contour_generator(x, y, z, line_type="Separate", fill_type="OuterOffset")

    def lines(self, heights: Floats, level: float) -> list[Floats]:
        """Where values at the grid's points cross a level."""
        return [np.asarray(line) for line in self._contours(heights).lines(level)]

    def regions(self, predicted: Array, scores: Floats) -> list[plots.Layer]:
        """A shade for each class that is predicted at the grid's points, and the boundaries between them."""
        with np.errstate(invalid="ignore"):
            lead = np.diff(np.partition(scores, -2, axis=1)[:, -2:])[:, 0]
        # The winner's lead tells where between two points the boundary passes, which keeps a smooth one smooth.
        lead = np.clip(np.nan_to_num(lead, nan=1.0), 1e-9, 1e9)
        shades, boundaries = [], list[Floats]()
        # Classes past the palette share a grey, and so one region.
        shown = np.minimum(predicted, len(plots.PALETTE))
        crossings = sum(np.count_nonzero(np.diff(shown.reshape(self._grid[0].shape), axis=at)) for at in (0, 1))
        for index in np.unique(shown).tolist():
            contours = self._contours(np.where(shown == index, lead, -lead), math.sqrt(max(1, crossings / _CROSSINGS)))
            polygons = zip(*contours.filled(0, np.inf), strict=True)
            outlines = [part for points, starts in polygons for part in np.split(points, starts[1:-1])]
            if outlines:
                shades.append(plots.area(outlines, plots.color(index)))
            boundaries += map(np.asarray, contours.lines(0))
        return [*shades, plots.paths({"color": plots.INK, "strokeWidth": 1.25}, boundaries)]

    @property
    def axes(self) -> tuple[plots.Axis, plots.Axis]:
        """The axes x and y."""
        return self.x.axis(self.model), self.y.axis(self.model, "y")

    @property
    def names(self) -> list[plots.Layer]:
        """The labels of the axes' categories."""
        return [*self.x.names("x"), *self.y.names("y")]

    def legend(self, index: int) -> list[tuple[str, str]]:
        """The colours of a target's classes."""
        classes, most = self.model.space.targets[index].classes, len(plots.PALETTE)
        named = [(label(name), plots.color(at)) for at, name in enumerate(classes[:most])]
        return named + ([("Others", plots.FAINT)] if len(classes) > most else [])
