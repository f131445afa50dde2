"""A monitored version's report: its error against the bound over time, its drift, and its challenger's lead."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from algorithms.monitoring.counts import ERRORS, LABELLED, Count
from algorithms.monitoring.drift import DriftedColumn
from algorithms.monitoring.live import LiveTests, MissingLabels, error_interval, lead_interval
from algorithms.numerics.arrays import Array, Floats
from algorithms.reasons.importances import MAX_TARGETS
from algorithms.theory.wording import percent
from service.monitoring.schemas import LiveError, MonitorStatus
from service.pages import plots
from service.pages.figures import BarScale, Cell, Figure, Row, Section
from service.pages.rendering import Caller, render
from service.pages.wording import label, truncation

_COLUMNS, _STRETCHES = 30, 40
_FEWEST_LABELS = 100
# Over a shorter span, rows say more than the clock does.
_TIMED_SECONDS = 3600
_WIDTH = 2 * plots.WIDTH
_SUBJECTS = {"value": "", "length": "its length", "prediction": "the prediction"}


@dataclass(frozen=True)
class _History:
    """The running totals at some moments, and where those lie on the horizontal axis."""

    axis: plots.Axis
    x: Floats
    totals: Floats

    @classmethod
    def of(cls, tests: LiveTests, now: float) -> "_History":
        points = tests.history
        if tests.blocks % tests.stride:
            points = np.vstack([points, np.append(now, tests.totals)])
        times, totals = points[:, 0], points[:, 1:]
        if np.ptp(times) < _TIMED_SECONDS:
            return cls(plots.axis("Rows predicted", whole=True, nice=False), totals[:, Count.ROWS], totals)
        return cls({"type": "temporal", "axis": {"title": "Time, UTC"}, "scale": {"type": "utc"}}, 1000 * times, totals)


def _percent_axis(title: str, low: float, high: float) -> plots.Axis:
    return {"type": "quantitative", "axis": {"title": title, "format": ".3~%"}, "scale": {"domain": [low, high]}}


def _stretches(labelled: Floats, errors: Floats) -> tuple[Array, Floats]:
    """Which points end a stretch with enough labels to show, and the error within each stretch."""
    size = max(_FEWEST_LABELS, labelled[-1] / _STRETCHES)
    ends = np.flatnonzero(np.diff(labelled // size, prepend=0))
    return ends, np.diff(errors[ends], prepend=0) / np.diff(labelled[ends], prepend=0)


def _live_error(
    history: _History, target: int, title: str, error: LiveError, missing_labels: MissingLabels, alpha: float
) -> Figure:
    labelled, errors = history.totals[:, LABELLED][:, target], history.totals[:, ERRORS][:, target]
    ends, recent = _stretches(labelled, errors)
    average, x = errors / np.where(labelled, labelled, np.nan), history.x.tolist()
    top = min(1.0, 1.3 * max(0.01, error.bound or 0, error.observed or 0, *recent))
    low, high = np.minimum([error_interval(totals, target, missing_labels, alpha) for totals in history.totals], top).T
    layers = [
        plots.band(x, low.tolist(), high.tolist()),
        plots.line(x, np.minimum(average, top).tolist()),
        plots.dots(history.x[ends].tolist(), recent.tolist(), [plots.CONTRARY] * len(ends)),
    ]
    legend = [("Average so far, with its limits", plots.ACCENT), ("Each stretch of labelled rows", plots.CONTRARY)]
    if error.bound is not None:
        layers.append(plots.guide([x[0], x[-1]], [error.bound] * 2, plots.INK))
        legend.append(("Certified bound", plots.INK))
    if error.refuted_at_row:
        at = float(np.interp(error.refuted_at_row, history.totals[:, Count.ROWS], history.x))
        layers.append(plots.guide([at, at], [0, top], plots.PALETTE[3]))
        legend.append(("Alarm", plots.PALETTE[3]))
    caption = "The limits hold at all times at once. An alarm needs only a recent stretch to be bad, not the average."
    svg = plots.draw(history.axis, _percent_axis("Error", 0, top), *layers, width=_WIDTH)
    return Figure(title, caption, svg, legend, wide=True)


def _live_errors(history: _History, status: MonitorStatus, missing_labels: MissingLabels) -> Iterator[Figure]:
    errors = status.targets or ({"": status.error} if status.error else {})
    for target, (name, error) in enumerate(list(errors.items())[:MAX_TARGETS]):
        if error.labelled:
            title = f"Error about {label(name)}" if name else "Error against the bound"
            yield _live_error(history, target, title, error, missing_labels, status.alpha / len(errors))


def _lead(history: _History, status: MonitorStatus, missing_labels: MissingLabels) -> Iterator[Figure]:
    judged = history.totals[:, Count.JUDGED] > 0
    if status.challenger is None or not judged.any():
        return
    x, totals = history.x[judged].tolist(), history.totals[judged]
    lead = totals[:, Count.GAIN] / totals[:, Count.JUDGED]
    reach = min(1.0, 2 * max(0.02, abs(lead[-1])))
    intervals = [lead_interval(sums, missing_labels, status.challenger.alpha) for sums in totals]
    low, high = np.clip(intervals, -reach, reach).T
    layers = plots.band(x, low.tolist(), high.tolist()), plots.line(x, np.clip(lead, -reach, reach).tolist())
    yield Figure(
        f"The lead of version {status.challenger.version}",
        "How much less loss it has had than this version. It is better once the whole band has been above zero.",
        plots.draw(
            history.axis,
            _percent_axis("Lead", -reach, reach),
            *layers,
            plots.guide([x[0], x[-1]], [0, 0], plots.INK),
            width=_WIDTH,
        ),
        wide=True,
    )


def moved_columns(drift: Sequence[DriftedColumn], now: str = "Recently") -> Figure:
    """A table of the columns that have drifted."""
    title, scale = "Columns that moved", BarScale(0, 1)
    if not drift:
        return Figure(
            title, "A change in correlations alone, or in the target, does not show here.", rows=[["None", ""]]
        )
    rows: list[Row] = [
        [
            Cell(label(moved.column), _SUBJECTS[moved.measure]),
            Cell(label(moved.event, 80), "" if moved.ongoing else "no longer"),
            percent(moved.reference_share),
            percent(moved.recent_share),
            scale.bar(moved.recent_share),
        ]
        for moved in drift[:_COLUMNS]
    ]
    caption = "Each with the event that shows it best. Drift is a warning, and refutes nothing."
    columns = ["", "Is", "In training", now, ""]
    return Figure(title, caption + truncation(_COLUMNS, len(drift), "columns"), columns=columns, rows=rows, wide=True)


def render_monitor(
    status: MonitorStatus, tests: LiveTests | None, missing_labels: MissingLabels, caller: Caller
) -> str:
    """The report's HTML. `tests` is None before the first row."""
    errors, leads = list[Figure](), list[Figure]()
    if tests and tests.blocks:
        history = _History.of(tests, status.updated_at.timestamp())
        errors = list(_live_errors(history, status, missing_labels))
        leads = list(_lead(history, status, missing_labels))
    is_tested = all(notice.code != "no_drift_reference" for notice in status.warnings)
    return render(
        "monitor.html",
        root=caller.url,
        status=status,
        errors=Section("Live error", errors),
        more_targets=truncation(MAX_TARGETS, len(status.targets or ()), "targets") if errors else "",
        drift=Section("Drift", [moved_columns(status.drift)] if is_tested else []),
        leads=Section("The challenger’s lead", leads),
    )
