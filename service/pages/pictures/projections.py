"""A reduction: the rows projected, the variance kept, and what the axes are made of."""

import heapq
from collections.abc import Iterator
from itertools import accumulate

from algorithms.theory.wording import percent
from service.pages import plots
from service.pages.figures import Figure, bars
from service.pages.pictures.features import FEATURES
from service.pages.pictures.learned import Learned
from service.pages.wording import count, cut, label, number

_SCREE = 40
_LOADINGS = 2


def rows(learned: Learned) -> Iterator[Figure]:
    if (series := learned.rows) is not None:
        x, y = series.points.T.tolist()
        axes = plots.axis(series.x_name), plots.axis(series.y_name, hidden=not series.y_name)
        yield Figure("Projection", f"{len(x):,} training rows.", plots.draw(*axes, plots.dots(x, y)))


def scree(learned: Learned) -> Iterator[Figure]:
    every = learned.parameters["explained_variance_ratio"]
    shares = every[:_SCREE]
    places = range(1, len(shares) + 1)
    yield Figure(
        "Scree",
        f"{percent(sum(every))} of the variance is kept, in {count(len(every), 'component')}."
        + cut(_SCREE, len(every), "components"),
        plots.draw(
            plots.axis("Component", whole=True, nice=False),
            plots.axis("Share of the variance", domain=[0, 1]),
            plots.columns([at - 0.4 for at in places], [at + 0.4 for at in places], shares),
            plots.line(places, list(accumulate(shares)), plots.CONTRARY, dotted=True),
        ),
        [("Each", plots.ACCENT), ("So far", plots.CONTRARY)],
    )


def loadings(learned: Learned) -> Iterator[Figure]:
    names = learned.parameters["features"]
    for place, component in enumerate(learned.parameters["components"][:_LOADINGS], 1):
        kept = heapq.nlargest(FEATURES, zip(names, component, strict=True), key=lambda pair: abs(pair[1]))
        drawn = zip(kept, bars([weight for _, weight in kept]), strict=True)
        yield Figure(
            f"Component {place}",
            "Each feature's weight, in the scaled space." + cut(FEATURES, len(names), "features", "largest"),
            rows=[[label(name), bar, number(weight)] for (name, weight), bar in drawn],
        )
