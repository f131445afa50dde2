"""A study's report: curves where it has them, and tables otherwise. It is made in a child process."""

from collections.abc import Callable, Iterable, Iterator

from algorithms.schema import Json
from service.pages import plots, quality, search
from service.pages.commands import Caller
from service.pages.figures import Bar, Cell, Figure, Row, Ruler, Section, plain_values
from service.pages.rendering import render
from service.pages.wording import ABSENT, count, cut, heading, label, number, shown

_ROWS = 30
_LOSSES = {"squared": "Squared error", "zero_one": "Error"}
_PARTS = {"expected_loss": plots.INK, "bias_and_noise": plots.ACCENT, "variance": plots.CONTRARY}
_SHOWN_ELSEWHERE = ("certificate", "warnings", "statement")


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


def _records(title: str, records: list[Json]) -> Figure:
    keys = [key for key, value in records[0].items() if not isinstance(value, dict)]
    rows = [[shown(record.get(key, ABSENT)) for key in keys] for record in records[:_ROWS]]
    columns = [heading(key) for key in keys]
    return Figure(title, cut(_ROWS, len(records), "rows"), columns=columns, rows=rows, wide=len(keys) > 4)


def _tables(result: Json) -> Iterator[Figure]:
    """Any result, by the shapes of its fields."""
    fields = {key: value for key, value in result.items() if key not in _SHOWN_ELSEWHERE}
    yield Figure("Summary", rows=plain_values(fields))
    for key, value in fields.items():
        match key, value:
            case "metrics", dict():
                yield quality.metrics_table({"": value})
                if "confusion" in value:
                    yield quality.confusion(value, "the rows")
                    yield quality.by_class(value, result.get("certificate"))
            case "metrics", [first, second]:
                yield quality.metrics_table({"First model": first, "Second model": second})
            case _, [dict(), *_]:
                yield _records(heading(key), value)
            case _, dict() | list():
                pairs = list(value.items() if isinstance(value, dict) else enumerate(value, 1))
                rows = [[label(name), shown(item)] for name, item in pairs[:_ROWS]]
                yield Figure(heading(key), cut(_ROWS, len(pairs), "rows"), rows=rows)


_STUDIES: dict[str, tuple[str, Callable[[Json], Iterable[Figure]]]] = {
    "cross_validation": ("Cross-validation", _cross_validation),
    "learning_curve": ("Learning curve", _learning_curve),
    "bias_variance": ("Bias and variance", _bias_variance),
}


def render_study(job: Json, caller: Caller) -> str:
    result = job["result"]
    title, draw = _STUDIES.get(job["kind"], (heading(job["kind"]), _tables))
    certificate = result.get("certificate")
    return render(
        "study.html",
        root=caller.url,
        title=title,
        job=job,
        certificates=certificate.get("targets", {"": certificate}) if certificate else {},
        sections=[Section("Results", list(draw(result)))],
    )
