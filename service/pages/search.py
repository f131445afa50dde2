"""The pictures of a cross-validation: the leaderboard, and the score along a setting."""

from collections.abc import Iterator

from algorithms.selection.results import CandidateResult, CrossValidation
from algorithms.theory.wording import counted
from service.pages import plots
from service.pages.candidates import names_of
from service.pages.figures import Bar, BarScale, Cell, Figure, Row
from service.pages.validation_curves import ValidationCurves, log_axis_for_losses
from service.pages.wording import ABSENT, heading, label, number, truncation

_CANDIDATES = 15
# Enough for all that "auto" tries without a time budget.
_CANDIDATES_OF_A_RACE = 25


def _clipped(cv: CrossValidation, low: float, high: float) -> tuple[float, float]:
    """Cuts an interval at the metric's best value, which is 0 or 1 for all but the log likelihood."""
    if not cv.higher_is_better:
        return max(low, 0), high
    return low, high if cv.metric == "log_likelihood" else min(high, 1)


def _race_remarks(cv: CrossValidation) -> str:
    """Sentences on the candidates that were dropped, and on the ensemble that was tried."""
    text = ""
    if dropped := sum(candidate.dropped_after is not None for candidate in cv.candidates):
        text += f" The search dropped {counted(dropped, 'candidate')} early, for trailing on the first folds."
    if cv.ensemble and cv.ensemble.chosen:
        text += " In each fold, the ensemble was scored with weights that other folds chose."
    elif cv.ensemble:
        members = counted(len(cv.ensemble.members), "candidate")
        text += f" An ensemble of {members} scored {number(cv.ensemble.mean)}, and was not clearly better."
    return text


def leaderboard(cv: CrossValidation) -> Figure:
    """A table of the best candidates, each with its mean and interval."""
    candidates, sign = cv.candidates, -1 if cv.higher_is_better else 1

    weights = (
        dict(zip(cv.ensemble.members, cv.ensemble.weights, strict=True)) if cv.ensemble and cv.ensemble.chosen else {}
    )

    def rank(at: int) -> tuple[bool, bool, float, float]:
        mean, folds = candidates[at].mean, len(candidates[at].fold_scores)
        return at != cv.best, mean is None, -folds, sign * (mean or 0)

    most = _CANDIDATES_OF_A_RACE if _race_remarks(cv) else _CANDIDATES
    ranked = sorted(range(len(candidates)), key=rank)
    shown = set(sorted(ranked, key=lambda at: at != cv.best and at not in weights)[:most])
    kept, names = [at for at in ranked if at in shown], names_of(candidates)
    for at, weight in weights.items():
        names[at] = Cell(f"{names[at].text}, {weight:.0%} of the ensemble", names[at].note)
    finished = [at for at in kept if candidates[at].dropped_after is None]
    means = {at: mean for at in finished if (mean := candidates[at].mean) is not None}
    spans = {at: _clipped(cv, *(candidates[at].interval or (mean, mean))) for at, mean in means.items()}
    scale, rows = BarScale.over(end for span in spans.values() for end in span), list[Row]()
    for at in kept:
        candidate, name, is_best = candidates[at], names[at], at == cv.best
        if candidate.dropped_after is not None:
            # A mean of fewer folds gets no bar, since those may have been easier than the rest.
            dropped = f"Dropped after {counted(candidate.dropped_after, 'fold')}"
            rows.append([name, Cell("", dropped), number(candidate.mean), number(candidate.train_mean), ABSENT])
            continue
        if at not in means:
            reason = label(candidate.error.message, 300) if candidate.error else "The metric is undefined."
            rows.append([Cell(name.text, f"{name.note} {reason}"), "", ABSENT, ABSENT, ABSENT])
            continue
        mean, (low, high) = means[at], spans[at]
        rows.append(
            [
                name,
                Bar(scale.at(low), scale.at(high), scale.at(mean), tone="accent" if is_best else "quiet"),
                Cell(number(mean), f"± {number(mean - candidate.interval[0], 2)}" if candidate.interval else ""),
                number(candidate.train_mean),
                "best" if is_best else number(candidate.p_value_vs_best, 2),
            ]
        )
    repeats = f", repeated {cv.repeats} times" if cv.repeats > 1 else ""
    caption = (
        f"Means of {counted(cv.folds, 'fold')}{repeats}, with 95% intervals; "
        f"{'higher' if cv.higher_is_better else 'lower'} is better. These are estimates"
        + (", and a winner's own score is optimistic." if len(candidates) > 1 else ".")
    )
    if cv.nested:
        caption += f" Nested cross-validation puts the whole search at {number(cv.nested.mean)}."
    caption += _race_remarks(cv)
    columns = ["", "", heading(cv.metric), "In training", *(["p against best"] if len(candidates) > 1 else [])]
    return Figure(
        "Leaderboard",
        caption + truncation(most, len(candidates), "candidates", "best"),
        columns=columns,
        rows=[row[: len(columns)] for row in rows],
        wide=True,
    )


def _along(cv: CrossValidation, grid: ValidationCurves[CandidateResult]) -> Iterator[Figure]:
    title, metric = f"Along {grid.setting}", heading(cv.metric)
    tested, trained = grid.scores("mean"), grid.scores("train_mean")
    y = None if cv.higher_is_better else log_axis_for_losses(metric, tested, trained)
    if len(grid.curves) > 1:
        ends = BarScale.over([*tested, *trained])
        y = y or plots.axis(metric, domain=[ends.low, ends.high], nice=True)
        yield grid.compared(title, "On each fold’s test rows.", "mean", y)
        caption = (
            "On each fold’s own training rows. Where this is far better than on its test rows, the model overfits."
        )
        yield grid.compared(f"{title}, in training", caption, "train_mean", y)
        return
    (curve,) = grid.curves.values()
    lows, highs = zip(*(_clipped(cv, *own.interval) if own.interval else (None, None) for own in curve), strict=True)
    layers = grid.line(curve, "train_mean", plots.CONTRARY), grid.line(curve, "mean", plots.ACCENT)
    yield Figure(
        title,
        "Where the two lines part, the model overfits.",
        grid.draw(y or plots.axis(metric), plots.band(grid.places(curve), lows, highs), *layers),
        [("Validation", plots.ACCENT), ("Training", plots.CONTRARY)],
    )


def of_search(cv: CrossValidation) -> Iterator[Figure]:
    """The leaderboard and, if the candidates differ in only one or two settings, the score along those."""
    yield leaderboard(cv)
    if grid := ValidationCurves.find([candidate for candidate in cv.candidates if candidate.dropped_after is None]):
        yield from _along(cv, grid)
