"""The pictures of a cross-validation: the leaderboard, and the score along a setting."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Generic, Self, TypeGuard, TypeVar

from markupsafe import Markup
from pydantic import JsonValue

from algorithms.features.encoder import Preprocessing
from algorithms.planning.grids import STEP_PREFIX
from algorithms.selection.results import CandidateResult, CrossValidation
from algorithms.studies.bias_variance import Decomposition
from service.pages import plots
from service.pages.figures import Bar, BarScale, Cell, Figure, Row
from service.pages.wording import ABSENT, count, heading, label, number, settings, truncation, varied_settings

CANDIDATES = 15
# Enough for all that "auto" tries without a time budget.
_CANDIDATES_OF_A_RACE = 25
_LOG_RATIO = 50
_LOG_LOSS_RATIO = 10
_LOG_DEPTH = 100
_NAMED_VALUES = 10


Candidate = TypeVar("Candidate", CandidateResult, Decomposition)


def _steps(preprocessing: Preprocessing | None) -> dict[str, JsonValue]:
    """By the names that a grid gives them."""
    return {STEP_PREFIX + step: value for step, value in preprocessing or ()}


def names_of(candidates: Sequence[Candidate]) -> list[Cell]:
    """Each algorithm's name, with the settings and own steps in which it differs from others of that name."""
    varied, taken = varied_settings([each.algorithm for each in candidates]), defaultdict[object, set[str]](set)
    for candidate in candidates:
        for step, value in _steps(candidate.preprocessing or Preprocessing()).items():
            taken[candidate.algorithm.name, step].add(json.dumps(value))

    def named(candidate: Candidate) -> Cell:
        name, own = candidate.algorithm.name, _steps(candidate.preprocessing)
        notes: list[str] = [settings(candidate.algorithm, [key]) for key in varied[name]]
        notes += [f"{step}={_spelled(value)}" for step, value in own.items() if len(taken[name, step]) > 1]
        return Cell(name, ", ".join(notes))

    return list(map(named, candidates))


def _settings_of(candidate: CandidateResult | Decomposition) -> dict[str, JsonValue]:
    return candidate.algorithm.model_dump(mode="json") | _steps(candidate.preprocessing)


def _is_number(value: object) -> TypeGuard[float]:
    return type(value) in (int, float)


def _in_order(values: Iterable[JsonValue]) -> list[JsonValue]:
    """Each once: numbers rising, then the rest as given. So `null`, which lifts a limit, follows the largest."""
    distinct = {json.dumps(value): value for value in values}.values()
    return sorted(distinct, key=lambda value: (0, value) if _is_number(value) else (1, 0))


def _spelled(value: JsonValue) -> str:
    return f"{value:.4g}" if isinstance(value, float) else label(value, 40)


@dataclass(frozen=True)
class Sweep(Generic[Candidate]):
    """Candidates of one algorithm along one setting, in a curve for each value of a second."""

    setting: str
    values: list[JsonValue]
    curves: dict[str, list[Candidate]]
    """By the second setting and its value, or under an empty name. Each is in the order of `values`."""

    @classmethod
    def find(cls, candidates: Sequence[Candidate]) -> Self | None:
        """The candidates that ran, if they differ in one or two settings, of which one has numbers."""
        scored = [(candidate, _settings_of(candidate)) for candidate in candidates if not candidate.error]
        if len({candidate.algorithm.name for candidate, _ in scored}) != 1:
            return None
        keys = max((own for _, own in scored), key=len)
        taken = {key: _in_order(own.get(key) for _, own in scored) for key in keys}
        varied = [key for key, values in taken.items() if len(values) > 1]
        varied.sort(key=lambda key: -sum(map(_is_number, taken[key])))
        if not 1 <= len(varied) <= 2 or not _is_number(taken[varied[0]][0]):
            return None
        along, *second = varied
        curves = defaultdict[str, list[Candidate]](list)
        scored.sort(key=lambda pair: [taken[key].index(pair[1].get(key)) for key in reversed(varied)])
        for candidate, own in scored:
            curves["".join(f"{key}={_spelled(own.get(key))}" for key in second)].append(candidate)
        return cls(along, taken[along], curves)

    @property
    def _numbers(self) -> list[float] | None:
        """The values, unless some have no place on a scale."""
        numbers = [value for value in self.values if _is_number(value)]
        return numbers if len(numbers) == len(self.values) else None

    def places(self, curve: Sequence[Candidate]) -> list[float]:
        """Where a curve's candidates lie along the axis."""
        positions = [self.values.index(_settings_of(candidate).get(self.setting)) for candidate in curve]
        scale = self._numbers or range(len(self.values))
        return [scale[at] for at in positions]

    def scores(self, *fields: str) -> list[float]:
        """The values of these fields in every curve, where they have one."""
        found = (getattr(each, field) for curve in self.curves.values() for each in curve for field in fields)
        return [score for score in found if score is not None]

    def line(self, curve: Sequence[Candidate], field: str, stroke: str) -> plots.Layer:
        """One of the candidates' fields along the setting."""
        heights = [getattr(candidate, field) for candidate in curve]
        return plots.line(self.places(curve), heights, stroke, dotted=len(heights) < 40)

    def draw(self, y: plots.Axis, *layers: plots.Layer) -> Markup:
        """On the setting's axis: logarithmic for a wide ratio, and evenly spaced if a value is not a number."""
        if (numbers := self._numbers) is None:
            named = plots.spaced(len(self.values), _NAMED_VALUES)
            texts = [_spelled(value) if at in named else "" for at, value in enumerate(self.values)]
            return plots.draw(plots.named_axis(self.setting, len(texts)), y, *layers, plots.names(texts, "x"))
        if 0 < numbers[0] * _LOG_RATIO < numbers[-1]:
            return plots.draw(plots.axis(self.setting, type="log", nice=False), y, *layers)
        return plots.draw(plots.axis(self.setting, whole=all(isinstance(at, int) for at in numbers)), y, *layers)

    def compared(self, title: str, caption: str, field: str, y: plots.Axis) -> Figure:
        """One field in every curve."""
        shown = list(enumerate(self.curves.items()))[: len(plots.PALETTE)]
        return Figure(
            title,
            caption + truncation(len(shown), len(self.curves), "curves"),
            self.draw(y, *(self.line(curve, field, plots.color(at)) for at, (_, curve) in shown)),
            [(name, plots.color(at)) for at, (name, _) in shown],
        )


def logarithmic(title: str, losses: Sequence[float], lesser: Sequence[float]) -> plots.Axis | None:
    """An axis for losses so far apart that the worst would flatten the rest, and for their parts or training values."""
    if not losses or not 0 < min(losses) * _LOG_LOSS_RATIO < max(losses):
        return None
    every = [*losses, *lesser]
    # A training loss may be zero, which then lies on the lower edge.
    low = max(min(every), min(losses) / _LOG_DEPTH)
    return plots.axis(f"{title}, log scale", type="log", domain=[low / 1.5, max(every) * 1.5], nice=False, clamp=True)


def _clipped(cv: CrossValidation, low: float, high: float) -> tuple[float, float]:
    """Cuts an interval at the metric's best value, which is 0 or 1 for all but the log likelihood."""
    if not cv.higher_is_better:
        return max(low, 0), high
    return low, high if cv.metric == "log_likelihood" else min(high, 1)


def _shortcuts(cv: CrossValidation) -> str:
    """Sentences on the candidates that were dropped, and on the ensemble that was tried."""
    text = ""
    if dropped := sum(candidate.dropped_after is not None for candidate in cv.candidates):
        text += f" The search dropped {count(dropped, 'candidate')} early, for trailing on the first folds."
    if cv.ensemble and cv.ensemble.chosen:
        text += " In each fold, the ensemble was scored with weights that other folds chose."
    elif cv.ensemble:
        members = count(len(cv.ensemble.members), "candidate")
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

    most = _CANDIDATES_OF_A_RACE if _shortcuts(cv) else CANDIDATES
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
            dropped = f"Dropped after {count(candidate.dropped_after, 'fold')}"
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
        f"Means of {count(cv.folds, 'fold')}{repeats}, with 95% intervals; "
        f"{'higher' if cv.higher_is_better else 'lower'} is better. These are estimates"
        + (", and a winner's own score is optimistic." if len(candidates) > 1 else ".")
    )
    if cv.nested:
        caption += f" Nested cross-validation puts the whole search at {number(cv.nested.mean)}."
    caption += _shortcuts(cv)
    columns = ["", "", heading(cv.metric), "In training", *(["p against best"] if len(candidates) > 1 else [])]
    return Figure(
        "Leaderboard",
        caption + truncation(most, len(candidates), "candidates", "best"),
        columns=columns,
        rows=[row[: len(columns)] for row in rows],
        wide=True,
    )


def _along(cv: CrossValidation, sweep: Sweep[CandidateResult]) -> Iterator[Figure]:
    title, metric = f"Along {sweep.setting}", heading(cv.metric)
    tested, trained = sweep.scores("mean"), sweep.scores("train_mean")
    y = None if cv.higher_is_better else logarithmic(metric, tested, trained)
    if len(sweep.curves) > 1:
        ends = BarScale.over([*tested, *trained])
        y = y or plots.axis(metric, domain=[ends.low, ends.high], nice=True)
        yield sweep.compared(title, "On each fold’s test rows.", "mean", y)
        caption = (
            "On each fold’s own training rows. Where this is far better than on its test rows, the model overfits."
        )
        yield sweep.compared(f"{title}, in training", caption, "train_mean", y)
        return
    (curve,) = sweep.curves.values()
    lows, highs = zip(*(_clipped(cv, *own.interval) if own.interval else (None, None) for own in curve), strict=True)
    layers = sweep.line(curve, "train_mean", plots.CONTRARY), sweep.line(curve, "mean", plots.ACCENT)
    yield Figure(
        title,
        "Where the two lines part, the model overfits.",
        sweep.draw(y or plots.axis(metric), plots.band(sweep.places(curve), lows, highs), *layers),
        [("Validation", plots.ACCENT), ("Training", plots.CONTRARY)],
    )


def of_search(cv: CrossValidation) -> Iterator[Figure]:
    """The leaderboard and, if the candidates form a sweep, the score along its setting."""
    yield leaderboard(cv)
    if sweep := Sweep.find([candidate for candidate in cv.candidates if candidate.dropped_after is None]):
        yield from _along(cv, sweep)
