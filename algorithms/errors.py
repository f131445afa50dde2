"""How the library says that input is wrong (`InputError`) or doubtful (`warn`).

Warnings travel by a context variable, across pool threads and processes too and in the order of the work, so that no
signature carries them.
"""

import difflib
from collections import Counter
from collections.abc import Iterable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass

from pydantic import with_config

_QUOTED_CHARACTERS = 60
_LISTED_NAMES = 10
_ALIKE = 0.75


class InputError(ValueError):
    """The user's data or settings cannot be used. The message names the cause and the remedy."""

    def __init__(self, code: str, message: str, loc: Sequence[str | int] = ()) -> None:
        super().__init__(code, message, loc)
        self.code = code
        self.message = message
        self.loc = tuple(loc)

    def __str__(self) -> str:
        return self.message

    def as_notice(self) -> "Notice":
        """For a result that reports the error of one of its parts, and goes on."""
        return Notice(self.code, self.message)


@with_config(use_attribute_docstrings=True)
@dataclass(frozen=True)
class Notice:
    """Something that the user should know, though the work went on."""

    code: str
    """A stable name for this kind of notice."""
    message: str
    """What happened, and what to do about it."""


# The set makes the test for a repeat take constant time.
_notices: ContextVar[tuple[list[Notice], set[Notice]] | None] = ContextVar("notices", default=None)


def warn(code: str, message: str) -> None:
    """Adds a notice to the innermost `Notices` block, once. It also works in a function given to `threads.each`."""
    if (gathering := _notices.get()) is not None:
        (notices, seen), notice = gathering, Notice(code, message)
        if notice not in seen:
            seen.add(notice)
            notices.append(notice)


def warn_again(notices: Iterable[Notice]) -> None:
    """Passes on, in order, notices that were gathered elsewhere."""
    for notice in notices:
        warn(notice.code, notice.message)


class Notices:
    """`with Notices() as notices` gathers in a list what the block passes to `warn`. Entered again, it adds to it."""

    def __init__(self) -> None:
        self._gathered: tuple[list[Notice], set[Notice]] = [], set()

    def __enter__(self) -> list[Notice]:
        self._token = _notices.set(self._gathered)
        return self._gathered[0]

    def __exit__(self, *exception: object) -> None:
        _notices.reset(self._token)


def all_constant() -> InputError:
    """The error for training rows in which no feature varies."""
    return InputError("no_features", "Every feature is constant in the training rows.", ["features"])


def gibibytes(size: int) -> str:
    """A number of bytes as it stands in a message."""
    return f"{size / (1 << 30):,.2f} GiB"


def quote(value: object) -> str:
    """A user's value as it may stand in a message: escaped and short."""
    text = repr(value[: _QUOTED_CHARACTERS + 1] if isinstance(value, str) else value)
    return text if len(text) <= _QUOTED_CHARACTERS else text[:_QUOTED_CHARACTERS] + "…"


def listing(values: Iterable[object]) -> str:
    """The first few values, quoted, and how many more there are."""
    values = list(values)
    shown = ", ".join(map(quote, values[:_LISTED_NAMES]))
    return shown if len(values) <= _LISTED_NAMES else f"{shown} and {len(values) - _LISTED_NAMES} more"


def nearest_name(name: str, options: Iterable[str]) -> str | None:
    """The option that `name` most likely means: one that is mostly the same, a part of it, or a letter off."""
    for option in difflib.get_close_matches(name, options):
        own, other = Counter(name), Counter(option)
        is_a_slip = max((own - other).total(), (other - own).total()) <= 1
        if is_a_slip or name in option or option in name or difflib.SequenceMatcher(a=option, b=name).ratio() >= _ALIKE:
            return option
    return None


def suggestion(name: str, valid: Iterable[str]) -> str:
    """A sentence that offers the nearest valid name or, when none is near, lists them."""
    folded = {option.casefold(): option for option in valid}
    if nearest := nearest_name(name[:200].casefold(), folded):
        return f"Did you mean {quote(folded[nearest])}?"
    return f"Choose from {listing(folded.values())}." if folded else "There are none."
