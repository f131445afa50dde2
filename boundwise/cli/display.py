"""Answers as people read them. All text passes through `_text`, so none of it is taken for markup or escapes."""

import json
import math
import shlex
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from boundwise._documents import Dataset, Document, Job, Model
from boundwise._progress import printable
from boundwise.cli.session import tell, tell_warnings

_LEADERS = 10
_SUBJECT = "model / dataset / target"
_UNLIMITED_WIDTH = 10_000
_STATUS_STYLES = {"succeeded": "green", "failed": "red", "running": "yellow"}


def _text(value: object, style: str = "") -> Text:
    if isinstance(value, Text):
        return value
    if isinstance(value, float):
        value = f"{value:,.0f}" if 1000 <= abs(value) < 1e12 else f"{value:.4g}"
    return Text("" if value is None else printable(value), style)


def _console() -> Console:
    """Standard output. Lines are not wrapped in a pipe, so that `grep` sees them whole."""
    console = Console()
    return console if console.is_terminal else Console(width=_UNLIMITED_WIDTH)


def line(text: str = "", style: str = "") -> None:
    """Prints one line."""
    _console().print(_text(text, style))


def _table(headings: Sequence[str], rows: Iterable[Sequence[object]], wrapped: str = "") -> None:
    """A heading that starts with `>` is of a column of figures. The column `wrapped` gives way on a narrow screen."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for heading in headings:
        name = heading.removeprefix(">")
        justify: Any = "left" if name == heading else "right"
        table.add_column(_text(name), justify=justify, no_wrap=name != wrapped, overflow="fold")
    for row in rows:
        table.add_row(*map(_text, row))
    _console().print(table)


def _spelled(name: str, value: object) -> str:
    """As `--set` takes it."""
    return f"{name}={value if isinstance(value, str) else json.dumps(value, separators=(',', ':'))}"


def _local_time(timestamp: str) -> str:
    return f"{datetime.fromisoformat(timestamp).astimezone():%Y-%m-%d %H:%M}"


def _span(low: object, high: object) -> str:
    return f"{_text(low).plain} to {_text(high).plain}"


def _values(column: Document) -> str:
    if shape := column.get("image_shape"):
        return f"{shape[1]} by {shape[0]} pixels, {'grey' if shape[2] == 1 else 'colour'}"
    if column.get("min") is not None:
        return _span(*(f"{end:.10g}" if isinstance(end, float) else end for end in (column.min, column.max)))
    commonest = [str(common.value) for common in column.get("commonest") or ()]
    return ", ".join(commonest + ["…"] * (column.distinct > len(commonest)))


def dataset(shown: Dataset) -> None:
    """Prints a dataset's size, columns and warnings."""
    line(f"{shown.name} ({shown.id}): {shown.rows:,} rows, {len(shown.columns):,} columns", "bold")
    if old := shown.get("appended_to"):
        line(f"The first {old.rows:,} are those of {old.dataset}.")
    line()
    rows = [(column.name, column.type, column.missing, column.distinct, _values(column)) for column in shown.columns]
    _table(["column", "type", ">missing", ">distinct", "values"], rows, "values")
    tell_warnings(shown.warnings)


def _settings(candidate: Document) -> dict[str, object]:
    """With its own steps, by the names that a grid gives them."""
    steps = candidate.get("preprocessing") or {}
    return {**candidate.algorithm, **{f"preprocessing.{step}": value for step, value in steps.items()}}


def _label(candidate: Document, others: Sequence[Document]) -> str:
    """The algorithm's name, and the settings that tell it from other candidates of that name."""
    own = _settings(candidate)
    namesakes = [_settings(other) for other in others if other.algorithm.name == own["name"]]
    varied = [name for name, value in own.items() if any(other.get(name, value) != value for other in namesakes)]
    return " ".join([candidate.algorithm.name, *(_spelled(name, own[name]) for name in varied)])


def _leaderboard(cv: Document) -> None:
    best, others = cv.candidates[cv.best], cv.candidates

    def rank(candidate: Document) -> tuple[bool, int, float]:
        return (
            candidate is not best,
            -len(candidate.fold_scores),
            math.inf if candidate.mean is None else -candidate.mean if cv.higher_is_better else candidate.mean,
        )

    def row(candidate: Document) -> list[Text]:
        interval = _span(*map(_score, candidate.interval)) if candidate.interval else None
        if folds := candidate.get("dropped_after"):
            interval = f"dropped after {folds} of {cv.folds * cv.repeats}"
        figures = ("failed", candidate.error.code) if candidate.error else (_score(candidate.mean), interval)
        cells = (
            "*" if candidate is best else "",
            _label(candidate, others),
            *figures,
            _score(candidate.train_mean),
        )
        return [_text(cell, "bold" if candidate is best else "") for cell in cells]

    line(f"Cross-validation on the training rows, {cv.folds:,} folds:")
    leaders = sorted(cv.candidates, key=rank)[:_LEADERS]
    _table(["", "candidate", f">{cv.metric}", ">95% interval", ">on train"], map(row, leaders), "candidate")
    if len(others) > _LEADERS:
        line(f"and {len(others) - _LEADERS:,} more, which --json shows", "dim")
    if (ensemble := cv.get("ensemble")) and ensemble.chosen:
        members = zip(ensemble.members, ensemble.weights, strict=True)
        line(f"The ensemble is {' + '.join(f'{weight:.0%} {_label(others[at], others)}' for at, weight in members)}.")
    line()


def _score(value: float | None) -> str:
    """Scores near one keep their zeros, so that a column of them lines up."""
    return f"{value:.3f}" if value is not None and 0.1 <= abs(value) < 10 else _text(value).plain


def _segments(certificate: Document) -> None:
    if not (segments := certificate.get("segments")):
        return
    worst = sorted(segments, key=lambda segment: -segment.error_bound)[:_LEADERS]
    rows = [
        (
            entry.column,
            "(missing)" if entry.value is None else str(entry.value),
            entry.rows,
            entry.errors,
            entry.error_bound,
        )
        for entry in worst
    ]
    errors = ">errors" if certificate.task == "classification" else ">outside the interval"
    _table(["column", "segment", ">rows", errors, ">error_bound"], rows, "segment")
    if len(segments) > _LEADERS:
        line(f"and {len(segments) - _LEADERS:,} more with lower bounds, which --json shows", "dim")


def _figures(metrics: Document) -> str:
    names = ("cost", "accuracy", "roc_auc", "rmse", "r2", "log_likelihood", "silhouette", "reconstruction_error")
    return ", ".join(f"{name} {_score(value)}" for name in names if (value := metrics.get(name)) is not None)


def _headline(metrics: Document, opening: str) -> None:
    if figures := _figures(metrics):
        line(f"{opening}: {figures}.")


def _statement(finding: Document, prefix: str = "") -> None:
    line(prefix + finding.statement, "bold green" if finding.kind == "guarantee" else "bold")


def _certificate(shown: Document, prefix: str) -> None:
    _statement(shown, prefix)
    _segments(shown)


def _outcome(part: Document, prefix: str = "") -> None:
    """The metrics and the certificate of a version, or of one of its targets."""
    side = "train" if part.metrics.holdout is None else "holdout"
    _headline(part.metrics[side], f"{prefix}On the {'training rows' if side == 'train' else side}")
    if part.certificate is not None:
        _certificate(part.certificate, prefix)
    elif part.task in ("classification", "regression"):
        line(f"{prefix}It has no holdout, and so no certificate.", "bold")


def evaluation(shown: Document) -> None:
    """Prints an evaluation's metrics and certificates, and the columns that the version relies on."""
    tell_warnings(shown.warnings)
    for name, part in (shown.get("targets") or {None: shown}).items():
        prefix = "" if name is None else f"{name}: "
        _headline(part.metrics, f"{prefix}{shown.model} version {shown.version} on {shown.rows:,} rows")
        if part.certificate is not None:
            _certificate(part.certificate, prefix)
        if part.importances:
            line()
            rows = [(found.column, found.mean, found.std) for found in part.importances]
            _table(["column", f">{part.importance_metric} lost if shuffled", ">std"], rows, "column")


def version(shown: Document) -> None:
    """Prints a version's leaderboard, metrics and certificate."""
    tell_warnings(shown.warnings)
    if shown.cv is not None:
        _leaderboard(shown.cv)
    version_heading(shown)
    for name, part in (shown.get("targets") or {None: shown}).items():
        _outcome(part, "" if name is None else f"{name}: ")


def version_heading(shown: Document) -> None:
    """Prints what a version is, with its description and tags."""
    label = _label(shown.cv.candidates[shown.cv.best], shown.cv.candidates) if shown.cv else shown.algorithm.name
    held_out = f", {shown.rows.holdout:,} held out" if shown.rows.holdout else ""
    line(f"{shown.model} version {shown.version}: {label}, fitted on {shown.rows.train:,} rows{held_out}.")
    for paragraph in (shown.get("description") or "").splitlines():
        line(paragraph)
    if tags := shown.get("tags"):
        line("Tags: " + shlex.join(f"{name}={value}" if value else name for name, value in tags.items()))


def comparison(shown: Document) -> None:
    """Prints two versions' metrics on the same rows, and whether they differ."""
    tell_warnings(shown.warnings)
    rows = [
        (place, f"{used.model} version {used.version}", _figures(metrics), wins)
        for place, used, metrics, wins in zip(("first", "second"), shown.models, shown.metrics, shown.wins, strict=True)
    ]
    _table(["", "version", "metrics", ">rows won"], rows, "metrics")
    line()
    _statement(shown)


def versions(listed: Sequence[Document], aliases: Mapping[str, int]) -> None:
    """Prints a table of a model's versions."""

    def row(version: Document) -> Sequence[object]:
        names = ", ".join(alias for alias, number in aliases.items() if number == version.version)
        statement = version.certificate and version.certificate.get("statement", "One for each target.")
        return version.version, names, version.algorithm.name, statement, _local_time(version.created_at)

    _table([">version", "aliases", "algorithm", "certificate", "created"], map(row, listed), "certificate")


def alias(moved: Document) -> None:
    """Prints where an alias points now."""
    before = "" if moved.previous_version in (None, moved.version) else f", and no longer at {moved.previous_version}"
    line(f"{moved.model} {moved.alias} points at version {moved.version}{before}.")


def history(moves: Sequence[Document]) -> None:
    """Prints a table of an alias's moves."""

    def row(move: Document) -> Sequence[object]:
        conditions = " ".join(_spelled(*condition) for condition in move.get("conditions", {}).items())
        certified = ", ".join(_text(figure.value).plain for figure in move.get("certified", ()))
        moved = _local_time(move.moved_at), move.version or "removed"
        return *moved, move.get("key_id"), conditions, certified, move.get("reason")

    _table(["moved", ">version", "key", "conditions", "certified", "reason"], map(row, moves), "reason")


def models(listed: Sequence[Model]) -> None:
    """Prints a table of models."""
    if not listed:
        tell("There are no models yet. `boundwise train` makes one.")
        return
    rows = [
        (model.name, model.latest_version, " ".join(map(_spelled, model.aliases, model.aliases.values())))
        for model in listed
    ]
    _table(["model", ">latest", "aliases"], rows, "aliases")


def _status(job: Job) -> Text:
    share = f" {job.progress.fraction:.0%}" if job.status == "running" else ""
    return _text(job.status + share, _STATUS_STYLES.get(job.status, ""))


def jobs(listed: Sequence[Job]) -> None:
    """Prints a table of jobs."""
    if not listed:
        tell("There are no such jobs.")
        return

    def row(job: Job) -> Sequence[object]:
        target = ", ".join(job["target"]) if isinstance(job.get("target"), list) else job.get("target")
        subject = job.get("model"), job.get("dataset_name"), target
        return job.id, job.kind, _status(job), _local_time(job.created_at), " / ".join(filter(None, subject))

    _table(["job", "kind", "status", "created", _SUBJECT], map(row, listed), _SUBJECT)


def job(shown: Job) -> None:
    """Prints a job's status, and its result or error."""
    _console().print(_text(f"{shown.id} ({shown.kind}):"), _status(shown))
    if shown.error is not None:
        line(f"{shown.error.detail} [{shown.error.code}]")
    elif shown.result is None:
        if shown.status == "running":
            line(shown.progress.stage)
    elif shown.kind == "training":
        version(shown.result)
    elif shown.kind == "cross_validation":
        tell_warnings(shown.result.warnings)
        _leaderboard(shown.result)
    elif shown.kind == "evaluation":
        evaluation(shown.result)
    elif shown.kind == "comparison":
        comparison(shown.result)
    else:
        _console().print_json(data=shown.result, ensure_ascii=True)


def monitor_status(status: Document) -> None:
    """Prints what live rows say of a version's certificate, its inputs and its challenger."""
    tell_warnings(status.warnings)
    counts = f"{status.rows:,} rows logged, {status.labelled:,} labelled, {status.dropped:,} dropped"
    line(f"{status.model}, version {status.version}: {status.status.replace('_', ' ')}. {counts}.")
    line(status.statement, "bold red" if status.status == "refuted" else "bold")
    for column in status.drift:
        line(f"Drift: {column.statement}" if column.ongoing else f"Earlier drift: {column.statement}", "yellow")
    if status.challenger:
        line(status.challenger.statement)


def label_receipt(receipt: Document) -> None:
    """Prints how many labels were accepted, repeated and unmatched."""
    tell_warnings(receipt.get("warnings", ()))
    stored = f"{receipt.accepted:,} accepted and {receipt.repeated:,} repeated"
    line(f"{stored}; {receipt.unmatched:,} have no logged row.")


def drift(found: Document) -> None:
    """Prints the columns in which a table differs from a version's training rows."""
    tell_warnings(found.warnings)
    for column in found.drift:
        line(column.statement)
    if not found.drift:
        line(f"No column of these {found.rows:,} rows differs from those that trained version {found.version}.")


def bounds(listed: Sequence[Document]) -> None:
    """Prints a table of bounds."""
    _table(["bound", "summary"], [(bound.name, bound.summary) for bound in listed], "summary")


def bound(shown: Document) -> None:
    """Prints a bound's formula, conditions and an example."""
    line(shown.summary, "bold")
    line(shown.formula)
    for condition in shown.conditions:
        line(f"- {condition}")
    example = shlex.join(_spelled(name, value) for name, value in shown.example.items())
    line(f"For example: boundwise bound {shown.name} {example}")


def solution(shown: Document) -> None:
    """Prints a solved bound and its assumptions."""
    tell_warnings(shown.warnings)
    if unknown := shown.get("solved_for"):
        line(f"{unknown} = {shown[unknown]}")
    line(shown.statement, "bold")
    for assumption in shown.assumptions:
        line(f"- {assumption}", "dim")
