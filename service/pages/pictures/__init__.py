"""The pictures of what a model learned, chosen by its task and by the keys of its `parameters`."""

from collections.abc import Callable, Iterable, Iterator, Mapping

from service.pages.figures import Figure, plain_values
from service.pages.pictures import (
    boosting,
    clusters,
    densities,
    features,
    fitting,
    images,
    mixtures,
    posteriors,
    projections,
    trees,
)
from service.pages.pictures.fitted_model import FittedModel

Picture = Callable[[FittedModel], Iterable[Figure]]

_BY_TASK: dict[str, Picture] = {
    "clustering": clusters.rows,
    "density": densities.rows,
    "reduction": projections.rows,
}

# Each is drawn if all its keys have values. A new algorithm that uses these keys gets their pictures.
_BY_KEYS: dict[tuple[str, ...], Picture] = {
    ("members",): fitting.members,
    ("coefficients",): features.coefficients,
    ("tree",): trees.tree,
    ("importances",): features.importances,
    ("priors", "features"): features.likelihoods,
    ("pairs",): fitting.margins,
    ("round_errors",): boosting.rounds,
    ("trace", "trace_rows"): boosting.weights,
    ("loss_curve",): fitting.losses,
    ("layers",): fitting.layers,
    ("layers", "pixels"): images.filters,
    ("linkage", "labels"): clusters.dendrogram,
    ("centers", "sizes"): clusters.centers,
    ("centers", "trace"): clusters.steps,
    ("means", "weights"): clusters.components,
    ("means", "weights", "covariances"): mixtures.components,
    ("means", "trace"): mixtures.steps,
    ("explained_variance_ratio",): projections.scree,
    ("components", "features"): projections.loadings,
    ("edges", "cells", "counts"): densities.histograms,
    ("estimates",): densities.distributions,
    ("posterior",): posteriors.columns,
}


def _numbers(parameters: Mapping[str, object]) -> dict[str, object]:
    """The parameters that are single numbers."""
    # `class` and `against` are labels, even if numeric. The metric `log_likelihood` is a mean, and this one a total.
    return {
        "total_log_likelihood" if key == "log_likelihood" else key: value
        for key, value in parameters.items()
        if type(value) in (int, float) and key not in ("class", "against")
    }


def of_model(model: FittedModel) -> Iterator[Figure]:
    """Every picture that suits the model, and then a table of its single numbers."""
    if picture := _BY_TASK.get(model.space.task):
        yield from picture(model)
    yield from images.components(model)
    for keys, picture in _BY_KEYS.items():
        if all(model.parameters.get(key) for key in keys):
            yield from picture(model)
    yield Figure("Fitted values", rows=plain_values(_numbers(model.parameters)))
