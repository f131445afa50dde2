"""The pictures of what a model learned, chosen by its task and by the keys of its `parameters`."""

from collections.abc import Callable, Iterable, Iterator

from service.pages.figures import Figure, plain_values
from service.pages.pictures import clusters, densities, features, fitting, projections, trees
from service.pages.pictures.learned import Learned

Picture = Callable[[Learned], Iterable[Figure]]

_BY_TASK: dict[str, Picture] = {
    "clustering": clusters.rows,
    "density": densities.rows,
    "reduction": projections.rows,
}

# Each is drawn if all its keys have values. A new algorithm that uses these keys gets their pictures.
_BY_KEYS: dict[tuple[str, ...], Picture] = {
    ("coefficients",): features.coefficients,
    ("tree",): trees.tree,
    ("importances",): features.importances,
    ("priors", "features"): features.likelihoods,
    ("pairs",): fitting.margins,
    ("round_errors",): fitting.rounds,
    ("loss_curve",): fitting.losses,
    ("layers",): fitting.layers,
    ("linkage", "labels"): clusters.dendrogram,
    ("centers", "sizes"): clusters.centers,
    ("means", "weights"): clusters.components,
    ("explained_variance_ratio",): projections.scree,
    ("components", "features"): projections.loadings,
    ("edges", "cells", "counts"): densities.histograms,
    ("estimates",): densities.distributions,
}


def of_model(learned: Learned) -> Iterator[Figure]:
    if picture := _BY_TASK.get(learned.layout.task):
        yield from picture(learned)
    for keys, picture in _BY_KEYS.items():
        if all(learned.parameters.get(key) for key in keys):
            yield from picture(learned)
    numbers = {key: value for key, value in learned.parameters.items() if type(value) in (int, float)}
    # With two classes, the one pair's fields are repeated at the top, and its class may be a number.
    yield Figure(
        "Fitted values", rows=plain_values({k: v for k, v in numbers.items() if k not in ("class", "against")})
    )
