"""A reduction: the rows projected, the variance kept, and what the axes are made of."""

import heapq
from collections.abc import Iterator
from itertools import accumulate

from algorithms.theory.wording import counted, percent
from service.pages import plots
from service.pages.figures import Figure, bars
from service.pages.pictures.features import FEATURES
from service.pages.pictures.fitted_model import FittedModel
from service.pages.wording import label, number, truncation

_SCREE = 40
_LOADINGS = 2


def rows(model: FittedModel) -> Iterator[Figure]:
    """A scatter plot of training rows on the first two components."""
    if (series := model.rows) is not None:
        x, y = series.points.T.tolist()
        axes = plots.axis(series.x_name), plots.axis(series.y_name, hidden=not series.y_name)
        yield Figure("Projection", f"{len(x):,} training rows.", plots.draw(*axes, plots.dots(x, y)))


def scree(model: FittedModel) -> Iterator[Figure]:
    """The share of the variance that each component explains."""
    every = model.parameters["explained_variance_ratio"]
    shares = every[:_SCREE]
    places = range(1, len(shares) + 1)
    yield Figure(
        "Scree",
        f"{percent(sum(every))} of the variance is kept, in {counted(len(every), 'component')}."
        + truncation(_SCREE, len(every), "components"),
        plots.draw(
            plots.axis("Component", whole=True, nice=False),
            plots.axis("Share of the variance", domain=[0, 1]),
            plots.columns([at - 0.4 for at in places], [at + 0.4 for at in places], shares),
            plots.line(places, list(accumulate(shares)), plots.CONTRARY, dotted=True),
        ),
        [("Each", plots.ACCENT), ("So far", plots.CONTRARY)],
    )


def loadings(model: FittedModel) -> Iterator[Figure]:
    """The heaviest features of the first components. Pixels are drawn as images instead."""
    if all(feature.is_pixel for feature in model.space.features):
        return
    names = model.parameters["features"]
    for place, component in enumerate(model.parameters["components"][:_LOADINGS], 1):
        kept = heapq.nlargest(FEATURES, zip(names, component, strict=True), key=lambda pair: abs(pair[1]))
        drawn = zip(kept, bars([weight for _, weight in kept]), strict=True)
        yield Figure(
            f"Component {place}",
            "Each feature's weight, in the scaled space." + truncation(FEATURES, len(names), "features", "largest"),
            rows=[[label(name), bar, number(weight)] for (name, weight), bar in drawn],
        )
