"""A study's report: curves where it has them, and tables otherwise. It is made in a child process."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

from algorithms.errors import Notice
from algorithms.reasons.importances import MAX_TARGETS
from algorithms.schema import Json, Schema
from algorithms.scoring.metrics import ClassificationMetrics
from algorithms.studies.bias_variance import BiasVariance, Decomposition
from algorithms.studies.curves import LearningCurve
from algorithms.studies.importance import Importance
from algorithms.theory.wording import counted
from service.monitoring.schemas import Drift
from service.pages import plots, quality, search
from service.pages.candidates import names_of
from service.pages.figures import Bar, BarScale, Cell, Figure, Row, Section, bars, plain_values
from service.pages.monitor_report import moved_columns
from service.pages.rendering import Caller, render
from service.pages.validation_curves import ValidationCurves, log_axis_for_losses
from service.pages.wording import heading, label, number, truncation
from service.predictions.batch_schemas import BatchPrediction
from service.studies.schemas import Comparison, CrossValidationStudy, Evaluation, TargetEvaluation

_ROWS = 30
_LOSSES = {"squared": "Squared error", "zero_one": "Error"}
_PARTS = {"expected_loss": plots.INK, "bias_and_noise": plots.ACCENT, "variance": plots.CONTRARY}
_SHOWN_ELSEWHERE = ("kind", "statement", "best", "metric", "loss", "higher_is_better", "importance_metric")


def _cross_validation(result: CrossValidationStudy) -> Iterator[Figure]:
    yield from search.of_search(result)
    if metrics := result.candidates[result.best].metrics:
        yield quality.metrics_table({"The best, out of fold": metrics})
        if isinstance(metrics, ClassificationMetrics):
            yield quality.confusion(metrics, "the best candidate's test rows, over all folds", result.repeats)
            yield quality.by_class(metrics, repeats=result.repeats)


def _failure(error: Notice | None) -> str:
    return label(error.message, 300) if error else ""


def _learning_curve(result: LearningCurve) -> Iterator[Figure]:
    points, colors = result.points, {"train": plots.CONTRARY, "validation": plots.ACCENT}
    sizes, layers = [point.rows for point in points], list[plots.Layer]()
    for key, color in colors.items():
        means = [getattr(point, key) for point in points]
        spreads = [getattr(point, f"{key}_std") or 0 for point in points]
        low, high = (
            [None if mean is None else mean + side * spread for mean, spread in zip(means, spreads, strict=True)]
            for side in (-1, 1)
        )
        layers += [plots.band(sizes, low, high, color), plots.line(sizes, means, color, dotted=True)]
    yield Figure(
        f"{heading(result.metric)} of {result.algorithm.name}",
        "The bands are a standard deviation over the folds. If validation still improves at the last point, "
        "more rows will help.",
        plots.draw(plots.axis("Training rows", whole=True), plots.axis(heading(result.metric)), *layers),
        [("Validation", plots.ACCENT), ("Training", plots.CONTRARY)],
    )
    yield Figure(
        "Scores",
        truncation(_ROWS, len(points), "sizes"),
        columns=["Rows", "Training", "Validation"],
        rows=[
            [Cell(number(point.rows), _failure(point.error)), number(point.train), number(point.validation)]
            for point in points[:_ROWS]
        ],
    )


def _loss_along(grid: ValidationCurves[Decomposition], y: plots.Axis) -> Iterator[Figure]:
    if len(grid.curves) > 1:
        yield from (grid.compared(f"{heading(part)} along {grid.setting}", "", part, y) for part in _PARTS)
        return
    (curve,) = grid.curves.values()
    yield Figure(
        f"Along {grid.setting}",
        "The expected loss is the sum of the other two.",
        grid.draw(y, *(grid.line(curve, *part) for part in _PARTS.items())),
        [(heading(key), color) for key, color in _PARTS.items()],
    )


def _bias_variance(result: BiasVariance) -> Iterator[Figure]:
    candidates, loss = result.candidates, _LOSSES[result.loss]
    if grid := ValidationCurves.find(candidates):
        wide = log_axis_for_losses(loss, grid.scores("expected_loss"), grid.scores(*_PARTS))
        yield from _loss_along(grid, wide or plots.axis(loss, zero=True))
    kept = candidates[:_ROWS]
    scale, rows = BarScale.over([0, *(candidate.expected_loss or 0 for candidate in kept)]), list[Row]()
    names = names_of(candidates)
    for candidate, name in zip(kept, names, strict=False):
        bar: str | Bar = "" if candidate.expected_loss is None else scale.bar(candidate.expected_loss)
        parts = (number(getattr(candidate, key)) for key in _PARTS)
        rows.append([Cell(name.text, f"{name.note} {_failure(candidate.error)}"), bar, *parts])
    yield Figure(
        loss,
        f"Over {counted(result.resamples, 'resample')} of {counted(result.train_rows, 'row')}, "
        f"tested on {result.test_rows:,}. These are estimates." + truncation(_ROWS, len(candidates), "candidates"),
        columns=["", "", *map(heading, _PARTS)],
        rows=rows,
        wide=True,
    )


def _importances(importances: Sequence[Importance], metric: str | None) -> Figure:
    kept = importances[:_ROWS]
    drawn = zip(kept, bars([entry.mean or 0 for entry in kept]), strict=True)
    return Figure(
        "Importances",
        f"How much worse {metric} gets when an input is shuffled, ± a standard deviation."
        + truncation(_ROWS, len(importances), "inputs", "most important"),
        rows=[
            [label(entry.column), bar, Cell(number(entry.mean), f"± {number(entry.std, 2)}")] for entry, bar in drawn
        ],
    )


def _evaluation(part: Evaluation | TargetEvaluation) -> Iterator[Figure]:
    if metrics := part.metrics:
        yield quality.metrics_table({"On these rows": metrics})
        if isinstance(metrics, ClassificationMetrics):
            yield quality.confusion(metrics, "the rows")
            yield quality.by_class(metrics, part.certificate)
    yield quality.by_segment(part.certificate)
    if part.importances:
        yield _importances(part.importances, part.importance_metric)


def _comparison(result: Comparison) -> Iterator[Figure]:
    names = [f"{used.model}, version {used.version}" for used in result.models]
    table = quality.metrics_table(dict(zip(names, result.metrics, strict=True)))
    yield replace(table, rows=[*table.rows, ["Rows won", *map(number, result.wins[: len(table.columns) - 1])]])


def _new_columns(result: BatchPrediction) -> Iterator[Figure]:
    names = result.columns
    yield Figure(
        "Columns added", truncation(_ROWS, len(names), "columns"), rows=[[label(name)] for name in names[:_ROWS]]
    )


_STUDIES: dict[str, tuple[str, type[Schema], Callable[[Any], Iterable[Figure]]]] = {
    "cross_validation": ("Cross-validation", CrossValidationStudy, _cross_validation),
    "learning_curve": ("Learning curve", LearningCurve, _learning_curve),
    "bias_variance": ("Bias and variance", BiasVariance, _bias_variance),
    "evaluation": ("Evaluation", Evaluation, _evaluation),
    "comparison": ("Comparison", Comparison, _comparison),
    "batch_prediction": ("Batch prediction", BatchPrediction, _new_columns),
    "drift": ("Drift", Drift, lambda result: [moved_columns(result.drift, "In the table")]),
}
"""By the kind of job: the report's title, the type of the result, and what draws it."""


def _subject(job: Json) -> list[tuple[str, str]]:
    """The models, the dataset and the targets that the job is about, as far as it has any."""
    target = job["target"]
    named = {
        "model": job["model"],
        "compared with": job["compared_with"],
        "dataset": job["dataset_name"] or job["dataset"],
        "target": ", ".join(target) if isinstance(target, list) else target,
    }
    return [(name, value) for name, value in named.items() if value]


def _winners(result: Json) -> list[str]:
    """The names of the algorithms that the study is about: of a search, only the best."""
    candidates = [result["candidates"][result["best"]]] if "best" in result else result.get("candidates", [result])
    return [candidate["algorithm"]["name"] for candidate in candidates if "algorithm" in candidate]


def render_study(job: Json, caller: Caller) -> str:
    """The report's HTML, for a job that has succeeded."""
    result, targets = job["result"], job["result"].get("targets") or {}
    # A kind without pictures of its own still gets the summary.
    title, figures = heading(job["kind"]), list[Figure]()
    if job["kind"] in _STUDIES:
        title, schema, draw = _STUDIES[job["kind"]]
        figures += draw(schema.model_validate(result))
    summary = plain_values({key: value for key, value in result.items() if key not in _SHOWN_ELSEWHERE})
    parts = dict(islice(targets.items(), MAX_TARGETS))
    return render(
        "study.html",
        root=caller.url,
        title=title,
        job=job,
        subject=_subject(job),
        warnings=[Notice(**notice) for notice in result.get("warnings") or ()],
        winners=_winners(result),
        parts=parts or {"": result},
        more_targets=truncation(MAX_TARGETS, len(targets), "targets"),
        sections=[
            Section("Results", [*figures, Figure("Summary", rows=summary)]),
            *(
                Section(f"Results for {label(name)}", list(_evaluation(TargetEvaluation.model_validate(part))))
                for name, part in parts.items()
            ),
        ],
    )
