"""A model's loss curve, and tables of its parts: members, layers and margins."""

from collections.abc import Iterator, Sequence

from service.pages import plots
from service.pages.candidates import describe_differences
from service.pages.figures import Cell, Figure, bars
from service.pages.pictures.fitted_model import FittedModel
from service.pages.wording import label, number, truncation

_ROWS = 12


def _by_step(values: Sequence[float], stroke: str) -> plots.Layer:
    return plots.line(range(1, len(values) + 1), values, stroke)


def losses(model: FittedModel) -> Iterator[Figure]:
    """The training and validation loss by epoch, or by tree."""
    training, validation = model.parameters["loss_curve"], model.parameters.get("validation_curve")
    curves = [("Training", training, plots.CONTRARY)] + (
        [("Validation", validation, plots.ACCENT)] if validation else []
    )
    lines = [_by_step(values, stroke) for _, values, stroke in curves]
    step, caption = "Epoch", f"The weights are those of epoch {model.parameters.get('epoch', len(training)):,}."
    if "trees" in model.parameters:
        step, caption = "Tree", f"The model has {len(training):,} trees."
    yield Figure(
        "Loss",
        caption,
        plots.draw(plots.axis(step, whole=True), plots.axis("Mean loss", zero=True), *lines),
        [(name, stroke) for name, _, stroke in curves],
    )


def members(model: FittedModel) -> Iterator[Figure]:
    """A table of an ensemble's members and their weights."""
    algorithms = [member.algorithm for member in model.pipeline.parts[1:]]
    weights = [member["weight"] for member in model.parameters["members"]]
    notes = describe_differences(algorithms)
    yield Figure(
        "Members",
        f"The prediction is the weighted mean of their {'probabilities' if model.space.classes else 'values'}.",
        columns=["", "", "Weight"],
        rows=[
            [Cell(algorithm.name, note), bar, number(weight)]
            for algorithm, note, bar, weight in zip(algorithms, notes, bars(weights), weights, strict=True)
        ],
    )


def layers(model: FittedModel) -> Iterator[Figure]:
    """A table of a network's layers."""
    every = model.parameters["layers"]
    rows = [
        [
            f"{place}. {layer['kind'].capitalize()}",
            " × ".join(map(number, layer.get("output_shape") or [len(layer["biases"])])),
            number((len(layer["weights"]) + 1) * len(layer["biases"])),
        ]
        for place, layer in enumerate(every[:_ROWS], 1)
    ]
    yield Figure("Layers", truncation(_ROWS, len(every), "layers"), columns=["", "Output", "Weights"], rows=rows)


def margins(model: FittedModel) -> Iterator[Figure]:
    """A table of the support vectors and the margin for each pair of classes."""
    pairs = model.parameters["pairs"]
    yield Figure(
        "Margins",
        "In the scaled space." + truncation(_ROWS, len(pairs), "pairs of classes"),
        columns=["", "Support vectors", "Margin"],
        rows=[
            [
                f"{label(pair['class'])} against {label(pair['against'])}",
                number(len(pair["support_vectors"])),
                number(pair["margin"]),
            ]
            for pair in pairs[:_ROWS]
        ],
    )
