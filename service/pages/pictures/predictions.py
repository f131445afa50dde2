"""What a model of one or two inputs predicts, over its rows: decision regions, or a fitted curve."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np

from algorithms.errors import InputError
from algorithms.guarantees.certificate import RegressorCertificate
from algorithms.matrix import spell
from algorithms.numerics.arrays import Floats, Ints
from algorithms.scoring.plot_samples import PlotRows
from algorithms.theory.wording import counted, percent_down
from service.models.schemas import AnyCertificate
from service.pages import plots
from service.pages.figures import Figure
from service.pages.pictures.fitted_model import FittedModel
from service.pages.pictures.input_plane import InputAxis, InputPlane, encode, input_axes
from service.pages.wording import label

_HEIGHT = 340
_SLICES = 3


def _rows(points: Floats, colors: Sequence[str]) -> list[plots.Layer]:
    diameter = _diameter(points)
    return [plots.discs(points, ["white"] * len(points), diameter + 1.5), plots.discs(points, colors, diameter)]


def _diameter(points: Floats) -> float:
    return 9 if len(points) < 60 else 6 if len(points) < 400 else 4


def _which_rows(model: FittedModel, rows: PlotRows) -> str:
    shown = len(rows.numbers)
    if shown < model.training_rows:
        return f"The dots are {shown:,} of the {model.training_rows:,} training rows"
    return f"The dots are the {counted(shown, 'training row')}"


def _decision_regions(model: FittedModel, rows: PlotRows, index: int) -> Figure:
    plane = InputPlane.of(model, rows, index)
    output = model.pipeline.model.head(index).output(plane.features)
    prediction = model.pipeline.interpret(plane.features, output, (), index)
    layers = plane.regions(prediction.values, output)
    caption = f"Each shade is where a class is predicted. {_which_rows(model, rows)}, by their true class."
    if pairs := model.parameters.get("pairs"):
        if len(pairs) == 1:
            margins = [line for side in (-1, 1) for line in plane.lines(output[:, 1], side)]
            layers.append(plots.paths({"color": plots.MUTED, "strokeWidth": 1.25, "strokeDash": [5, 4]}, margins))
            caption += " The margin lies between the dashed lines."
        support = plane.points[np.isin(rows.numbers, [row for pair in pairs for row in pair["support_vectors"]])]
        layers.append(plots.discs(support, [plots.INK] * len(support), _diameter(plane.points) + 4))
        caption += " Support vectors have a dark ring."
    layers += _rows(plane.points, [plots.color(at) for at in plane.classes])
    svg = plots.draw(*plane.axes, *layers, *plane.names, height=_HEIGHT)
    return Figure("Decision regions", caption, svg, plane.legend(index))


def _slices(other: InputAxis) -> tuple[Floats, Ints, list[str]]:
    """Values at which to hold the other input, the nearest of them to each row, and their names."""
    column, places = other.column, other.places
    if column.levels:
        held = np.arange(len(column.levels), dtype=float)
        names = [label(spell(level)) for level in column.levels]
    else:
        held = np.unique(np.quantile(places, (np.arange(_SLICES) + 0.5) / _SLICES, method="nearest"))
        dated = column.type == "datetime"
        names = [str(np.datetime64(int(at // 1), "D")) if dated else f"{at:.6g}" for at in held]
    nearest = np.abs(places[:, None] - held).argmin(axis=1)
    return held, nearest, [f"{label(column.name, 40)} = {name}" for name in names]


def _within(heights: Floats, ends: tuple[float, float]) -> Floats:
    """A curve that stops where it leaves the plot, as a polynomial of high degree does."""
    inside = np.convolve((heights >= ends[0]) & (heights <= ends[1]), [1, 1, 1], "same") > 0
    return np.where(inside, np.clip(heights, *ends), np.nan)


def _height_range(truth: Floats, drawn: Floats) -> tuple[float, float]:
    """The rows set the scale, which the curves and bands may stretch only so far."""
    low, high = plots.padded_range(truth)
    reached = np.clip(drawn[np.isfinite(drawn)], low - (high - low) / 3, high + (high - low) / 3)
    return plots.padded_range(np.append(truth, reached))


def _fitted_curve(
    model: FittedModel, rows: PlotRows, index: int, inputs: Sequence[InputAxis], certificate: AnyCertificate | None
) -> Figure:
    along, *others = inputs
    truth, title, caption = rows.truths[index], "Fitted curve", f"{_which_rows(model, rows)}."
    held, names, dots = np.zeros(1), list[str](), [plots.MUTED] * len(truth)
    if others:
        held, nearest, names = _slices(others[0])
        title, dots = f"{title} along {label(along.column.name)}", [plots.color(at) for at in nearest]
        caption += f" Each curve holds {label(others[0].column.name)} fixed, and colours the rows nearest that value."
    places = np.linspace(*along.ends, plots.CURVE_POINTS // min(len(held), 2))
    x = encode(model, inputs, [np.tile(places, len(held)), np.repeat(held, len(places))])
    prediction = model.pipeline.predict(x, (), index)
    curves, colors = prediction.values.reshape(len(held), -1), [plots.color(at) for at in range(len(held))]

    # Several bands would hide each other, and all have one width.
    middle, band = len(held) // 2, np.empty((0, 2))
    if isinstance(certificate, RegressorCertificate) and certificate.half_width is not None:
        band = np.split(model.pipeline.conformity[index].region(x, prediction, certificate.half_width), len(held))[
            middle
        ]
        caption += f" The band is the certificate’s interval, for {percent_down(certificate.coverage)} of all new rows"
        caption += ", drawn around one curve." if len(held) > 1 else "."
    else:
        caption += " An interval takes a holdout" + (" with more rows." if certificate else ".")
    ends = _height_range(truth, np.append(curves, band))
    lows, highs = np.clip(band, *ends).T.tolist()
    layers = [
        plots.band(places[: len(band)].tolist(), lows, highs, colors[middle]),
        *_rows(np.column_stack([along.scattered(0), truth]), dots),
        plots.paths({"strokeWidth": 2.5}, [np.column_stack([places, _within(own, ends)]) for own in curves], colors),
        *along.names("x"),
    ]
    axes = along.axis(model), plots.axis(model.space.targets[index].name, domain=ends, nice=False)
    return Figure(title, caption, plots.draw(*axes, *layers, height=_HEIGHT), list(zip(names, colors, strict=False)))


def of_target(model: FittedModel, index: int, certificate: AnyCertificate | None) -> Iterator[Figure]:
    """The pictures for one target, if the version kept rows to draw them over."""
    if (rows := model.plot_rows) is None:
        return
    inputs = input_axes(rows)
    # The axes reach past the rows, where a number may be too large for the model.
    with suppress(InputError):
        if model.space.targets[index].classes:
            yield _decision_regions(model, rows, index)
            return
        yield _fitted_curve(model, rows, index, inputs, certificate)
        if len(inputs) == 2 and not inputs[1].column.levels:
            yield _fitted_curve(model, rows, index, inputs[::-1], certificate)
