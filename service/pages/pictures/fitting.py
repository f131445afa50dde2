"""How an iterative fit went, and the structure that it left."""

from collections.abc import Iterator, Sequence

from service.pages import plots
from service.pages.figures import Figure
from service.pages.pictures.learned import Learned
from service.pages.wording import cut, label, number

_ROWS = 12


def _by_step(values: Sequence[float], stroke: str) -> dict[str, object]:
    return plots.line(range(1, len(values) + 1), values, stroke)


def losses(learned: Learned) -> Iterator[Figure]:
    training, validation = learned.parameters["loss_curve"], learned.parameters.get("validation_curve")
    curves = [("Training", training, plots.CONTRARY)] + (
        [("Validation", validation, plots.ACCENT)] if validation else []
    )
    lines = [_by_step(values, stroke) for _, values, stroke in curves]
    yield Figure(
        "Loss",
        f"The weights are those of epoch {learned.parameters.get('epoch', len(training)):,}.",
        plots.draw(plots.axis("Epoch", whole=True), plots.axis("Mean loss", zero=True), *lines),
        [(name, stroke) for name, _, stroke in curves],
    )


def layers(learned: Learned) -> Iterator[Figure]:
    every = learned.parameters["layers"]
    rows = [
        [
            f"{place}. {one['kind'].capitalize()}",
            " × ".join(map(number, one.get("output_shape") or [len(one["biases"])])),
            number((len(one["weights"]) + 1) * len(one["biases"])),
        ]
        for place, one in enumerate(every[:_ROWS], 1)
    ]
    yield Figure("Layers", cut(_ROWS, len(every), "layers"), columns=["", "Output", "Weights"], rows=rows)


def rounds(learned: Learned) -> Iterator[Figure]:
    axes = plots.axis("Round", whole=True), plots.axis("Weighted error", zero=True)
    yield Figure(
        "Boosting rounds",
        "Each weak learner's error, on rows weighted towards the mistakes of those before it.",
        plots.draw(*axes, _by_step(learned.parameters["round_errors"], plots.ACCENT)),
    )


def margins(learned: Learned) -> Iterator[Figure]:
    pairs = learned.parameters["pairs"]
    yield Figure(
        "Margins",
        "In the scaled space." + cut(_ROWS, len(pairs), "pairs of classes"),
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
