"""Separates the warnings that a reader should act on from those that a report folds away."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Self

from algorithms.errors import Notice
from algorithms.selection.tally import IN_A_FOLD

# They tell of something that was dealt with, and offer no remedy.
_ROUTINE = {"constant_column", "unseen_category"}


@dataclass(frozen=True)
class SortedNotices:
    """Each notice once, in the order in which it was given."""

    pressing: list[Notice]
    routine: list[Notice]

    @classmethod
    def of(cls, notices: Iterable[Notice], winners: Collection[str] = ()) -> Self:
        """What happened in a fold is pressing only for the `winners`, and then once for each code."""
        found, told = cls([], []), set[str]()
        for notice in dict.fromkeys(notices):
            is_pressing = notice.code not in _ROUTINE
            if is_pressing and notice.message.startswith(IN_A_FOLD):
                is_own = notice.message.startswith(tuple(f"{IN_A_FOLD}{name}:" for name in winners))
                is_pressing = is_own and notice.code not in told
            if is_pressing:
                told.add(notice.code)
            (found.pressing if is_pressing else found.routine).append(notice)
        return found
