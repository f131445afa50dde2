"""The figures that say what the options of a prediction can promise for a version."""

from collections.abc import Iterator

import numpy as np

from algorithms.guarantees.certificate import COVERAGE
from algorithms.guarantees.class_sets import rows_needed_a_class
from algorithms.theory.wording import confidence, percent
from service.models.bundle import Bundle
from service.pages.figures import BarScale, Figure, Row
from service.pages.wording import label, number, truncation
from service.predictions.claims import ERROR_LIMITS, why_unavailable
from service.predictions.schemas import REFINEMENTS

_CLASSES = 12
_LIMITS = 6
_QUANTILES = {"The narrowest tenth": 0.1, "The median": 0.5, "The widest tenth": 0.9}


def _adaptive_intervals(bundle: Bundle) -> Iterator[Figure]:
    evidence, adaptive = bundle.record.evidence[0], bundle.record.options[0].adaptive_intervals
    if adaptive is None or (half_width := evidence.cutoff(COVERAGE, bundle.delta)) is None:
        return
    cutoff = adaptive.cutoff(evidence, COVERAGE, bundle.delta)
    with np.errstate(invalid="ignore"):
        widths = np.diff(adaptive.conformity.region(adaptive.scales, adaptive.predicted, cutoff))
        found = np.quantile(widths, list(_QUANTILES.values())).tolist()
    rows: list[Row] = [[name, number(width, 3)] for name, width in zip(_QUANTILES, found, strict=True)]
    yield Figure(
        "Adaptive intervals",
        f"Their widths on holdout rows, with coverage={COVERAGE:g} and intervals=adaptive. Either kind holds the truth "
        f"for {percent(COVERAGE)} of all new rows, with {confidence(bundle.delta)} confidence.",
        columns=["Rows", "Width"],
        rows=[*rows, ["Any, by default", number(2 * half_width, 3)]],
    )


def _class_sets(bundle: Bundle, index: int) -> Figure:
    targets = bundle.pipeline.targets
    fewest = rows_needed_a_class(targets[index], COVERAGE, bundle.delta)
    known = (count for count in bundle.record.evidence[index].classes if count.label in targets[index].classes)
    counts = sorted(known, key=lambda count: count.rows)
    return Figure(
        "Sets for each class" + (f", for {label(targets[index].name)}" if len(targets) > 1 else ""),
        f"With coverage={COVERAGE:g} and sets=per_class, sets hold the truth for {percent(COVERAGE)} of each class’s "
        f"new rows, with {confidence(bundle.delta)} confidence. Ruling a class out takes {fewest:,} holdout rows of it."
        + truncation(_CLASSES, len(counts), "classes", "rarest"),
        columns=["Class", "Holdout rows", "In a set"],
        rows=[
            [label(count.label), number(count.rows), "Where plausible" if count.rows >= fewest else "Always"]
            for count in counts[:_CLASSES]
        ],
    )


def _abstention(bundle: Bundle) -> Iterator[Figure]:
    evidence, abstention = bundle.record.evidence[0], bundle.record.options[0].abstention
    if abstention is None:
        return
    rows: list[Row] = []
    for limit in ERROR_LIMITS:
        if (place := abstention.certified(evidence, limit, bundle.delta)) is not None:
            share = int(abstention.seen.answered[place]) / evidence.rows
            rows.append([f"{limit:g}", BarScale(0, 1).bar(share), percent(share)])
            if len(rows) == _LIMITS or place == len(abstention.thresholds) - 1:
                break
    yield Figure(
        "Confident rows",
        f"The share of holdout rows that max_error flags as confident. With {confidence(bundle.delta)} confidence, "
        "flagged rows are wrong at most that often.",
        columns=["max_error", "", "Flagged"],
        rows=rows or [["None", "", "The holdout shows no limit up to 0.5"]],
    )


def of_bundle(bundle: Bundle, targets: int) -> Iterator[Figure]:
    """For the first few targets of a version with a holdout. An option that it lacks is listed with its remedy."""
    if bundle.record.options:
        yield from _adaptive_intervals(bundle)
        yield from _abstention(bundle)
        for index, own in enumerate(bundle.record.options[:targets]):
            if own.class_sets is not None:
                yield _class_sets(bundle, index)
    tasks = {target.task for target in bundle.pipeline.targets}
    suited = [refinement for refinement in REFINEMENTS if refinement.task in tasks]
    lacking: list[Row] = [[each.written, why] for each in suited if (why := why_unavailable(bundle, each))]
    if lacking:
        yield Figure("Not offered", rows=lacking)
