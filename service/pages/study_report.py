"""A study's report: curves where it has them, and tables otherwise. It is made in a child process."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import islice

from algorithms.schema import Json
from service.pages import plots, quality, search
from service.pages.commands import Caller
from service.pages.figures import Bar, Cell, Figure, Row, Ruler, Section, bars, plain_values
from service.pages.rendering import render
from service.pages.version_report import TARGETS
from service.pages.wording import count, cut, heading, label, number

_ROWS = 30
_LOSSES = {"squared": "Squared error", "zero_one": "Error"}
_PARTS = {"expected_loss": plots.INK, "bias_and_noise": plots.ACCENT, "variance": plots.CONTRARY}
_SHOWN_ELSEWHERE = ("kind", "statement", "best", "metric", "loss", "higher_is_better", "importance_metric")


def _cross_validation(result: Json) -> Iterator[Figure]:
    yield from search.of_search(result)
    if metrics := result["candidates"][result["best"]]["metrics"]:
        yield quality.metrics_table({"The best, out of fold": metrics})
        if "confusion" in metrics:
            yield quality.confusion(metrics, "the best candidate's test rows, over all folds")
            yield quality.by_class(metrics)


def _failure(entry: Json) -> str:
    return label(entry["error"]["message"], 300) if entry["error"] else ""


def _learning_curve(result: Json) -> Iterator[Figure]:
    points, colors = result["points"], {"train": plots.CONTRARY, "validation": plots.ACCENT}
    sizes, layers = [point["rows"] for point in points], list[Json]()
    for key, color in colors.items():
        means, spreads = [point[key] for point in points], [point[f"{key}_std"] or 0 for point in points]
        low, high = (
            [None if mean is None else mean + side * spread for mean, spread in zip(means, spreads, strict=True)]
            for side in (-1, 1)
        )
        layers += [plots.band(sizes, low, high, color), plots.line(sizes, means, color, dotted=True)]
    yield Figure(
        f"{heading(result['metric'])} of {result['algorithm']['name']}",
        "The bands are a standard deviation over the folds. If validation still improves at the last point, "
        "more rows will help.",
        plots.draw(plots.axis("Training rows", whole=True), plots.axis(heading(result["metric"])), *layers),
        [("Validation", plots.ACCENT), ("Training", plots.CONTRARY)],
    )
    yield Figure(
        "Scores",
        cut(_ROWS, len(points), "sizes"),
        columns=["Rows", "Training", "Validation"],
        rows=[
            [Cell(number(one["rows"]), _failure(one)), *(number(one[key]) for key in colors)] for one in points[:_ROWS]
        ],
    )


def _bias_variance(result: Json) -> Iterator[Figure]:
    candidates, loss = result["candidates"], _LOSSES[result["loss"]]
    if sweep := search.Sweep.find(candidates):
        yield Figure(
            f"Along {sweep.setting}",
            "The expected loss is the sum of the other two.",
            plots.draw(sweep.axis, plots.axis(loss, zero=True), *(sweep.line(*part) for part in _PARTS.items())),
            [(heading(key), color) for key, color in _PARTS.items()],
        )
    kept = candidates[:_ROWS]
    ruler, rows = Ruler.over([0, *(one["expected_loss"] or 0 for one in kept)]), list[Row]()
    for one, name in zip(kept, search.names_of(candidates), strict=False):
        bar: str | Bar = "" if one["expected_loss"] is None else ruler.bar(one["expected_loss"])
        rows.append([Cell(name.text, f"{name.note} {_failure(one)}"), bar, *(number(one[key]) for key in _PARTS)])
    yield Figure(
        loss,
        f"Over {count(result['resamples'], 'resample')} of {count(result['train_rows'], 'row')}, "
        f"tested on {result['test_rows']:,}. These are estimates." + cut(_ROWS, len(candidates), "candidates"),
        columns=["", "", *map(heading, _PARTS)],
        rows=rows,
        wide=True,
    )


def _importances(part: Json) -> Figure:
    kept = part["importances"][:_ROWS]
    drawn = zip(kept, bars([one["mean"] or 0 for one in kept]), strict=True)
    return Figure(
        "Importances",
        f"How much worse {part['importance_metric']} gets when an input is shuffled, ± a standard deviation."
        + cut(_ROWS, len(part["importances"]), "inputs", "most important"),
        rows=[
            [label(one["column"]), bar, Cell(number(one["mean"]), f"± {number(one['std'], 2)}")] for one, bar in drawn
        ],
    )


def _evaluation(part: Json) -> Iterator[Figure]:
    """`part` is a result or, where it has several targets, one of those."""
    if metrics := part["metrics"]:
        yield quality.metrics_table({"On these rows": metrics})
        if "confusion" in metrics:
            yield quality.confusion(metrics, "the rows")
            yield quality.by_class(metrics, part["certificate"])
    if part["importances"]:
        yield _importances(part)


def _comparison(result: Json) -> Iterator[Figure]:
    names = [f"{one['model']}, version {one['version']}" for one in result["models"]]
    table = quality.metrics_table(dict(zip(names, result["metrics"], strict=True)))
    yield replace(table, rows=[*table.rows, ["Rows won", *map(number, result["wins"][: len(table.columns) - 1])]])


def _new_columns(result: Json) -> Iterator[Figure]:
    names = result["columns"]
    yield Figure("Columns added", cut(_ROWS, len(names), "columns"), rows=[[label(name)] for name in names[:_ROWS]])


_STUDIES: dict[str, tuple[str, Callable[[Json], Iterable[Figure]]]] = {
    "cross_validation": ("Cross-validation", _cross_validation),
    "learning_curve": ("Learning curve", _learning_curve),
    "bias_variance": ("Bias and variance", _bias_variance),
    "evaluation": ("Evaluation", _evaluation),
    "comparison": ("Comparison", _comparison),
    "batch_prediction": ("Batch prediction", _new_columns),
}


def render_study(job: Json, caller: Caller) -> str:
    result, targets = job["result"], job["result"].get("targets") or {}
    # A kind without pictures of its own still gets the summary.
    title, draw = _STUDIES.get(job["kind"], (heading(job["kind"]), lambda _: ()))
    summary = plain_values({key: value for key, value in result.items() if key not in _SHOWN_ELSEWHERE})
    parts = dict(islice(targets.items(), TARGETS))
    return render(
        "study.html",
        root=caller.url,
        title=title,
        job=job,
        parts=parts or {"": result},
        more_targets=cut(TARGETS, len(targets), "targets"),
        sections=[
            Section("Results", [*draw(result), Figure("Summary", rows=summary)]),
            *(Section(f"Results for {label(name)}", list(draw(part))) for name, part in parts.items()),
        ],
    )
