"""Plots: layers of marks on two numeric axes, drawn as SVG by Vega-Lite.

Users' text reaches Vega only as a title or as the value of a text mark. It is never a field's name, a member of a
scale's domain or part of an expression, in all of which Vega would interpret it.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from itertools import repeat
from typing import Any, TypedDict

import numpy as np
from markupsafe import Markup

from algorithms.numerics.arrays import Floats
from service.pages.wording import label

PALETTE = (
    "#1f6091", "#d9822b", "#3a9178", "#b5495b", "#7d68ad", "#56aed2",
    "#8c6d4f", "#d48bb8", "#8a9a35", "#c9a820", "#33404d", "#9db8a0",
)  # fmt: skip
ACCENT, CONTRARY = PALETTE[:2]
INK, MUTED, FAINT = "#1c2530", "#5b6673", "#aab3bd"
WIDTH, HEIGHT = 420, 280
PANEL_WIDTH, PANEL_HEIGHT = 282, 220
PANELS = 6
CURVE_POINTS = 400

# Vega measures text in Liberation Sans, whose widths these fonts share.
_FONT = "Helvetica, Arial, Liberation Sans, sans-serif"
_CONFIG = {
    "aria": False,
    "background": None,
    "font": _FONT,
    "view": {"stroke": None},
    "axis": {
        "domain": False,
        "ticks": False,
        "tickCount": 5,
        "gridColor": "#e9ecf0",
        "labelColor": MUTED,
        "labelFontSize": 12,
        "labelPadding": 6,
        "labelSeparation": 8,
        "titleColor": MUTED,
        "titleFontSize": 12,
        "titleFontWeight": "normal",
        "titlePadding": 8,
    },
}
_PLACES = ("x", "y", "x2", "y2")


class Axis(TypedDict):
    """Vega-Lite's definition of the channel x or y, less its field."""

    type: str
    axis: Mapping[str, object] | None
    scale: Mapping[str, object]


class Layer(TypedDict):
    """A layer of a Vega-Lite specification."""

    data: Mapping[str, object]
    mark: Mapping[str, object]
    encoding: Mapping[str, object]


def color(index: int) -> str:
    """The palette's colour for a series. Those past its end share a grey, so that none seems to be an earlier one."""
    return PALETTE[index] if index < len(PALETTE) else FAINT


def spaced(count: int, most: int = CURVE_POINTS) -> list[int]:
    """The indexes of up to `most` evenly spaced items among `count`."""
    return [round(at) for at in np.linspace(0, count - 1, min(count, most))]


def padded_range(values: Floats) -> tuple[float, float]:
    """The least and the greatest value, with room for a mark at each."""
    low, high = float(values.min()), float(values.max())
    room = (high - low) * 0.06 or abs(low) * 0.06 or 1
    return low - room, high + room


def axis(title: str, *, whole: bool = False, hidden: bool = False, **scale: object) -> Axis:
    """A numeric axis. `whole` labels only whole numbers, and `scale` holds Vega-Lite's options for the scale."""
    ticks: dict[str, object] = {"title": label(title, 44), "format": ".8~g"}
    if whole:
        ticks["labelExpr"] = "datum.value % 1 ? '' : datum.label"
    if scale.get("type") == "log":
        ticks["grid"] = False
    return {"type": "quantitative", "axis": None if hidden else ticks, "scale": {"zero": False, **scale}}


def named_axis(title: str, count: int, channel: str = "x") -> Axis:
    """An axis with `count` places at 0, 1, ..., which `names` labels."""
    ticks = {"title": label(title, 44), "labels": False, "grid": False, "titlePadding": 24 if channel == "x" else 8}
    return {"type": "quantitative", "axis": ticks, "scale": {"domain": [-0.5, count - 0.5], "nice": False}}


def names(texts: Sequence[str], channel: str) -> Layer:
    """The labels of a `named_axis`: below the plot for x, and for y inside it, at the top of each place."""
    mark: dict[str, object] = {"type": "text", "fontSize": 12, "color": MUTED}
    places = np.arange(len(texts))
    if channel == "x":
        mark |= {"baseline": "top", "dy": 6, "limit": 0.85 * WIDTH / max(1, sum(map(bool, texts)))}
        own = layer(mark, x=places, text=texts)
        return {**own, "encoding": {**own["encoding"], "y": {"value": "height"}}}
    mark |= {"baseline": "top", "align": "left", "dx": 4, "dy": 3, "color": INK, "limit": 0.6 * WIDTH}
    own = layer(mark, y=places + 0.5, text=texts)
    return {**own, "encoding": {**own["encoding"], "x": {"value": 0}}}


def layer(mark: Mapping[str, object], **channels: Iterable[Any]) -> Layer:
    """One mark for each place in the channels. Those without a finite position are left out."""
    rows = [dict(zip(channels, values, strict=True)) for values in zip(*channels.values(), strict=True)]
    places = [name for name in _PLACES if name in channels]
    rows = [
        {**row, **{name: float(row[name]) for name in places}, "order": order}
        for order, row in enumerate(rows)
        if all(row[name] is not None and math.isfinite(row[name]) for name in places)
    ]
    encoding: dict[str, dict[str, str | None]] = {name: {"field": name} for name in channels if name not in ("x", "y")}
    for name in encoding.keys() & {"color", "size"}:
        encoding[name]["scale"] = None
    if mark["type"] == "line":
        encoding["order"] = {"field": "order", "type": "quantitative"}
    return {"data": {"values": rows}, "mark": mark, "encoding": encoding}


def line(x: Sequence[Any], y: Sequence[Any], stroke: str = ACCENT, *, dotted: bool = False) -> Layer:
    """A line through the points, each of which is marked if `dotted`."""
    kept = spaced(len(x))
    point = {"color": stroke, "size": 36} if dotted or len(x) == 1 else False
    mark = {"type": "line", "color": stroke, "strokeWidth": 2, "strokeJoin": "round", "point": point}
    return layer(mark, x=[x[at] for at in kept], y=[y[at] for at in kept])


def paths(mark: Mapping[str, object], parts: Iterable[Floats], colors: Iterable[str] | None = None) -> Layer:
    """Lines through each part's (points, 2), broken where a point is not finite. Those of a colour are one element."""
    rows: list[dict[str, object]] = []
    for part, stroke in zip(parts, colors or repeat(str(mark.get("color", INK))), strict=False):
        for point in [*part.tolist(), (math.nan, math.nan)]:
            x, y = point if all(map(math.isfinite, point)) else (None, None)
            rows.append({"x": x, "y": y, "color": stroke, "order": len(rows)})
    encoding = {"color": {"field": "color", "scale": None}, "order": {"field": "order", "type": "quantitative"}}
    own = {"type": "line", "strokeWidth": 1.5, "strokeJoin": "round", "invalid": "break-paths-filter-domains", **mark}
    return {"data": {"values": rows}, "mark": own, "encoding": encoding}


def discs(points: Floats, colors: Iterable[str], diameter: float, opacity: float = 1) -> Layer:
    """A scatter of (points, 2), as lines of no length with round ends: a tenth of the bytes of `dots`."""
    return paths({"strokeWidth": diameter, "strokeCap": "round", "opacity": opacity}, points[:, None], colors)


def area(outlines: Sequence[Floats], fill: str) -> Layer:
    """The shaded inside of closed outlines, in which holes run the other way round."""
    # Going back to the start after each makes them one polygon.
    x, y = np.vstack([part for outline in outlines for part in (outline, outlines[0][:1])]).T
    return layer({"type": "line", "fill": fill, "fillOpacity": 0.17, "strokeWidth": 0}, x=x, y=y)


def guide(x: Sequence[float], y: Sequence[float], stroke: str = FAINT) -> Layer:
    """A dashed line to compare with."""
    return layer({"type": "line", "color": stroke, "strokeWidth": 1.25, "strokeDash": [4, 4]}, x=x, y=y)


def band(x: Sequence[float], low: Sequence[float | None], high: Sequence[float | None], fill: str = ACCENT) -> Layer:
    """The shaded area between two curves."""
    return layer({"type": "area", "color": fill, "opacity": 0.13}, x=x, y=low, y2=high)


def dots(x: Sequence[float], y: Sequence[float], colors: Sequence[str] | None = None) -> Layer:
    """A scatter of points."""
    mark = {"type": "circle", "size": 30 if len(x) < 400 else 16, "opacity": 0.7}
    return layer(mark, x=x, y=y, color=colors or [ACCENT] * len(x))


def columns(left: Sequence[float], right: Sequence[float], heights: Sequence[float]) -> Layer:
    """The bars of a histogram."""
    return layer({"type": "rect", "color": ACCENT, "opacity": 0.85}, x=left, x2=right, y=heights, y2=[0] * len(left))


def draw(x: Axis, y: Axis, *layers: Layer, width: int = WIDTH, height: int = HEIGHT) -> Markup:
    """Renders the layers on two axes as SVG."""
    # It holds a JavaScript engine, which only the child processes that draw should load.
    import vl_convert  # noqa: PLC0415

    specification = {
        "width": width,
        "height": height,
        "padding": 4,
        "autosize": {"type": "fit", "contains": "padding"},
        "config": _CONFIG,
        "encoding": {"x": {"field": "x", **x}, "y": {"field": "y", **y}},
        "layer": list(layers),
    }
    return Markup(vl_convert.vegalite_to_svg(specification, allowed_base_urls=[]))


def panel(x: Axis, y: Axis, *layers: Layer) -> Markup:
    """`draw`, for one of a series of small plots."""
    return draw(x, y, *layers, width=PANEL_WIDTH, height=PANEL_HEIGHT)
