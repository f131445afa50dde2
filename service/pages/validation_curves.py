"""Validation curves: candidates' scores, drawn along the setting that a grid varies."""

import json
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Generic, Self, TypeGuard

from markupsafe import Markup
from pydantic import JsonValue

from service.pages import plots
from service.pages.candidates import Candidate, settings_of, spell_setting
from service.pages.figures import Figure
from service.pages.wording import truncation

_LOG_RATIO = 50
_LOG_LOSS_RATIO = 10
_LOG_DEPTH = 100
_NAMED_VALUES = 10


def _is_number(value: object) -> TypeGuard[float]:
    return type(value) in (int, float)


def _in_order(values: Iterable[JsonValue]) -> list[JsonValue]:
    """Each once: numbers rising, then the rest as given. So `null`, which lifts a limit, follows the largest."""
    distinct = {json.dumps(value): value for value in values}.values()
    return sorted(distinct, key=lambda value: (0, value) if _is_number(value) else (1, 0))


@dataclass(frozen=True)
class ValidationCurves(Generic[Candidate]):
    """Candidates of one algorithm along one setting, in a curve for each value of a second."""

    setting: str
    values: list[JsonValue]
    curves: dict[str, list[Candidate]]
    """By the second setting and its value, or under an empty name. Each is in the order of `values`."""

    @classmethod
    def find(cls, candidates: Sequence[Candidate]) -> Self | None:
        """The candidates that ran, if they differ in one or two settings, of which one has numbers."""
        scored = [(candidate, settings_of(candidate)) for candidate in candidates if not candidate.error]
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
            curves["".join(f"{key}={spell_setting(own.get(key))}" for key in second)].append(candidate)
        return cls(along, taken[along], curves)

    @property
    def _numbers(self) -> list[float] | None:
        """The values, unless some have no place on a scale."""
        numbers = [value for value in self.values if _is_number(value)]
        return numbers if len(numbers) == len(self.values) else None

    def places(self, curve: Sequence[Candidate]) -> list[float]:
        """Where a curve's candidates lie along the axis."""
        positions = [self.values.index(settings_of(candidate).get(self.setting)) for candidate in curve]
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
        """Draws along the setting: on a log scale for a wide ratio, and evenly spaced if a value is not a number."""
        if (numbers := self._numbers) is None:
            named = plots.spaced(len(self.values), _NAMED_VALUES)
            texts = [spell_setting(value) if at in named else "" for at, value in enumerate(self.values)]
            return plots.draw(plots.named_axis(self.setting, len(texts)), y, *layers, plots.names(texts, "x"))
        if 0 < numbers[0] * _LOG_RATIO < numbers[-1]:
            return plots.draw(plots.axis(self.setting, type="log", nice=False), y, *layers)
        return plots.draw(plots.axis(self.setting, whole=all(isinstance(at, int) for at in numbers)), y, *layers)

    def compared(self, title: str, caption: str, field: str, y: plots.Axis) -> Figure:
        """A figure of one field, with a line for each curve."""
        shown = list(enumerate(self.curves.items()))[: len(plots.PALETTE)]
        return Figure(
            title,
            caption + truncation(len(shown), len(self.curves), "curves"),
            self.draw(y, *(self.line(curve, field, plots.color(at)) for at, (_, curve) in shown)),
            [(name, plots.color(at)) for at, (name, _) in shown],
        )


def log_axis_for_losses(title: str, losses: Sequence[float], lesser: Sequence[float]) -> plots.Axis | None:
    """A log axis that spans `lesser` too, if the worst of the losses would flatten the rest. Otherwise `None`."""
    if not losses or not 0 < min(losses) * _LOG_LOSS_RATIO < max(losses):
        return None
    every = [*losses, *lesser]
    # A training loss may be zero, which then lies on the lower edge.
    low = max(min(every), min(losses) / _LOG_DEPTH)
    return plots.axis(f"{title}, log scale", type="log", domain=[low / 1.5, max(every) * 1.5], nice=False, clamp=True)
