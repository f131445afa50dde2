"""A mixture's Gaussians over the rows: ellipses on two features, and bell curves on one."""

from collections.abc import Iterator, Sequence

import numpy as np

from algorithms.numerics.arrays import Floats
from algorithms.schema import Json
from service.pages import plots
from service.pages.figures import Figure
from service.pages.pictures.fitted_model import FittedModel
from service.pages.pictures.iterations import Scatter, step_name
from service.pages.wording import number, truncation

_COMPONENTS = len(plots.PALETTE)
_TURN = np.linspace(0, 2 * np.pi, 49)
_CIRCLE = np.column_stack([np.cos(_TURN), np.sin(_TURN)])
_BELL = np.linspace(-3.5, 3.5, 57)
_RGB = np.array([list(bytes.fromhex(color[1:])) for color in (*plots.PALETTE, plots.FAINT)])


def _outlines(scatter: Scatter, mixture: Json) -> list[list[Floats]]:
    """For each component: its weighted density, or its ellipses at one and two standard deviations."""
    outlines, shown = [], len(scatter.names)
    covariances = mixture["covariances"] * (len(mixture["means"]) // len(mixture["covariances"]))
    means = scatter.place(mixture["means"][:_COMPONENTS])
    for weight, mean, given in zip(mixture["weights"], means, covariances, strict=False):
        covariance = (np.diag(given) if np.ndim(given) == 1 else np.array(given))[:shown, :shown]
        spreads = np.sqrt(covariance.diagonal())
        if shown == 1:
            heights = weight * np.exp(-(_BELL**2) / 2) / (spreads[0] * np.sqrt(2 * np.pi))
            outlines.append([np.column_stack([mean[0] + spreads[0] * _BELL, heights])])
        else:
            correlation = np.clip(covariance[0, 1] / spreads[0] / spreads[1], -1, 1)
            ellipse = _CIRCLE @ np.array([[1, correlation], [0, np.sqrt(1 - correlation**2)]]) * spreads
            outlines.append([mean + ellipse, mean + 2 * ellipse])
    return outlines


def _axes(scatter: Scatter, outlines: Sequence[Sequence[Floats]]) -> tuple[plots.Axis, plots.Axis]:
    points = np.vstack([part for parts in outlines for part in parts])
    x, y = scatter.axes(points)
    return x, y if len(scatter.names) == 2 else plots.axis(
        "Density", domain=plots.padded_range(points[:, 1]), nice=False
    )


def _layers(outlines: Sequence[Sequence[Floats]]) -> list[plots.Layer]:
    parts, colors = zip(*((part, plots.color(at)) for at, own in enumerate(outlines) for part in own), strict=True)
    # The white edge parts a line from the rows of its own colour.
    return [plots.paths({"color": "white", "strokeWidth": 4}, parts), plots.paths({"strokeWidth": 2}, parts, colors)]


def _caption(scatter: Scatter) -> str:
    drawn = "The ellipses lie one and two standard deviations from each mean."
    if len(scatter.names) == 1:
        drawn = "Each curve is a Gaussian times its weight."
    return drawn + truncation(_COMPONENTS, len(scatter.model.parameters["means"]), "components")


def components(model: FittedModel) -> Iterator[Figure]:
    """The fitted Gaussians."""
    if (scatter := Scatter.of(model)) is None:
        return
    outlines, rows = _outlines(scatter, model.parameters), scatter.layer([plots.MUTED] * len(scatter.points))
    yield Figure(
        "The mixture’s Gaussians",
        _caption(scatter),
        plots.draw(*_axes(scatter, outlines), rows, *_layers(outlines)),
        [(f"Component {index}", plots.color(index)) for index in range(len(outlines))],
    )


def _blends(responsibilities: Floats) -> list[str]:
    """Each row's mix of the components' colours, rounded so that rows share them."""
    colors = _RGB[np.minimum(np.arange(responsibilities.shape[1]), _COMPONENTS)]
    mixed = np.clip((responsibilities @ colors / 16).round() * 16, 0, 255).astype(np.uint8)
    return [f"#{row.tobytes().hex()}" for row in mixed]


def steps(model: FittedModel) -> Iterator[Figure]:
    """The Gaussians and the responsibilities at the start of EM, and after some of its iterations."""
    if (scatter := Scatter.of(model)) is None:
        return
    trace, panels = model.parameters["trace"], []
    outlines = {at: _outlines(scatter, trace[at]) for at in scatter.shown_steps([state["means"] for state in trace])}
    axes = _axes(scatter, [parts for own in outlines.values() for parts in own])
    for at, own in outlines.items():
        rows = scatter.layer(_blends(np.array(scatter.of_rows(trace[at]["responsibilities"]))))
        title = f"{step_name(at)}: log likelihood {number(trace[at]['log_likelihood'])}"
        panels.append((title, plots.panel(*axes, rows, *_layers(own))))
    yield Figure(
        "Steps of EM",
        "A row mixes the components’ colours by their responsibilities for it (the E step). "
        f"The components are then refitted to those (the M step). {_caption(scatter)}",
        panels=panels,
        wide=True,
    )
