"""What reports are made of. A picture that is mostly names is a table with bars, so that it wraps and can be read."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self

from markupsafe import Markup

from service.pages.wording import heading, label, number


@dataclass(frozen=True)
class Bar:
    """A cell's drawing, in percent of its width: a bar from `start` to `end`, or an interval if it has a `dot`."""

    start: float
    end: float
    dot: float | None = None
    zero: float | None = None
    tone: str = "accent"


@dataclass(frozen=True)
class Cell:
    """A table's cell: its text, and a note in smaller type."""

    text: str
    note: str = ""
    shade: int = 0
    """From 0 to 5."""
    color: str | None = None
    """Of a swatch before the text."""


Row = Sequence[str | Cell | Bar]


@dataclass
class Node:
    """A box of a tree: the test that leads to it, and what it predicts."""

    test: str
    more: str
    """The end of a test that is too long to show unasked."""
    verb: str
    prediction: str
    note: str
    color: str
    is_cut: bool
    """Whether it has children that are not shown."""
    children: list["Node"] = field(default_factory=list)


@dataclass(frozen=True)
class Figure:
    """A plot, a series of small plots, a tree, or a table in which the first column names the rows."""

    title: str
    caption: str = ""
    svg: Markup | None = None
    legend: Sequence[tuple[str, str]] = ()
    """Texts and their colours."""
    columns: Sequence[str] = ()
    rows: Sequence[Row] = ()
    wide: bool = False
    panels: Sequence[tuple[str, Markup]] = ()
    """Small plots and their titles."""
    tree: Node | None = None


@dataclass(frozen=True)
class Section:
    """Figures under one heading."""

    title: str
    figures: Sequence[Figure]


@dataclass(frozen=True)
class BarScale:
    """Maps values to positions within a cell, in percent of its width."""

    low: float
    high: float

    @classmethod
    def over(cls, values: Iterable[float]) -> Self:
        """The scale that just spans these values."""
        values = list(values)
        return cls(min(values, default=0), max(values, default=0))

    def at(self, value: float) -> float:
        """The position of a value."""
        # Halved, so that the difference of two huge values cannot overflow.
        span = self.high / 2 - self.low / 2
        return round(3 + 94 * ((value / 2 - self.low / 2) / span), 2) if span else 3

    def bar(self, value: float) -> Bar:
        """A bar from zero to the value."""
        zero = self.at(0)
        start, end = sorted([zero, self.at(value)])
        return Bar(start, end, zero=zero, tone="accent" if value >= 0 else "contrary")


def bars(values: Sequence[float]) -> list[Bar]:
    """A bar from zero for each value, all on one scale."""
    scale = BarScale.over([0, *values])
    return [scale.bar(value) for value in values]


def plain_values(document: Mapping[str, object]) -> list[Row]:
    """A row for each of a document's numbers and words."""
    return [
        [heading(key), label(value) if isinstance(value, str | bool) else number(value)]
        for key, value in document.items()
        if isinstance(value, int | float | str)
    ]
