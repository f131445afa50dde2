"""The figures that say which input columns a version relies on."""

from collections.abc import Iterator

import numpy as np

from algorithms.reasons.importances import Importances, ImportanceSample
from algorithms.theory.wording import counted
from service.models.bundle import Bundle
from service.pages.figures import Cell, Figure, bars
from service.pages.wording import label, number, truncation

_TITLE = "Importance by column"
_COLUMNS = 15
_SECONDS = 5.0
_NO_TABLE = "An earlier release trained it, and its dataset cannot be read here."
_EVALUATE = 'To measure it, POST /v1/evaluations with "importances": true and a dataset that the model has not seen.'


def _effect(bundle: Bundle, target: int) -> str:
    if not bundle.pipeline.targets[target].classes:
        return "R² falls"
    return "the Brier score rises" if "probabilities" in bundle.pipeline.capabilities(target) else "the error rises"


def _figure(bundle: Bundle, found: Importances, target: int) -> Figure:
    targets, columns = bundle.pipeline.targets, bundle.reading.columns
    rises, errors = found.rises[target], found.standard_errors[target]
    # Where no column has an effect, their zeros are all there is to show.
    used = [at for at in np.argsort(-rises, kind="stable").tolist() if rises[at] or errors[at] or not rises.any()]
    kept = used[:_COLUMNS]
    lengths = np.where(np.isfinite(rises[kept]), rises[kept], 0.0).tolist()
    caption = (
        f"How much {_effect(bundle, target)} when a column’s values are shuffled among the rows, ± a standard error, "
        f"on {counted(found.rows, 'holdout row' if found.held_out else 'training row')}. "
        "Columns that can stand in for each other share their importance."
    )
    if not found.held_out:
        caption += " A column that the model has only memorised counts too; a holdout would tell them apart."
    if unused := len(columns) - len(used):
        caption += f" Shuffling changed nothing for {counted(unused, 'other column')}."
    return Figure(
        _TITLE + (f", for {label(targets[target].name)}" if len(targets) > 1 else ""),
        caption + truncation(_COLUMNS, len(used), "columns", "most important"),
        rows=[
            [label(columns[at]), bar, Cell(number(rises[at].item(), 3), f"± {number(errors[at].item(), 2)}")]
            for at, bar in zip(kept, bars(lengths), strict=True)
        ],
        wide=len(targets) == 1,
    )


def of_bundle(bundle: Bundle, sample: ImportanceSample | None = None) -> Iterator[Figure]:
    """A table for each target. Importances that training did not measure are measured here, for a few seconds."""
    found, sample = bundle.record.importances, bundle.record.importance_sample or sample
    if sample is not None:
        found = sample.measure(bundle.pipeline, bundle.reading.columns, seconds=_SECONDS)
    if found is None:
        why = "It could not be measured quickly." if bundle.record.background else _NO_TABLE
        yield Figure(_TITLE, _EVALUATE, rows=[["Not measured for this version", why]])
        return
    for target in range(len(found.rises)):
        yield _figure(bundle, found, target)
