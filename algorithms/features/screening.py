"""Spots columns that should not be learned from."""

import re
from collections.abc import Sequence
from itertools import compress

import numpy as np

from algorithms.features.frame import MISSING, NUMBER_TYPES, Frame

# In a shorter table, distinct values are as likely to be chance as to be keys.
_IDENTIFIER_MIN_ROWS = 6
_IDENTIFIER_MAX_MEAN_LENGTH = 48
_PROSE_MIN_MEAN_WORDS = 5
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+")
_ID_WORDS = frozenset({"id", "index", "idx", "key", "no", "nr", "num", "number", "row", "rownames", "unnamed"})
# An unnamed first column is usually an exported index. In a file with no header, the others are data.
_ID_NAMES = ("#", "c1")
_ID_HINT = re.compile("|".join([*_ID_WORDS, *(f"^{name}$" for name in _ID_NAMES)]))


def _first_rows(frame: Frame) -> Frame:
    """Enough to show of most columns that they vary."""
    return frame.take(np.arange(min(len(frame), 64)))


def constant_columns(frame: Frame, names: Sequence[str]) -> list[str]:
    """Those that are constant, without a separate look at each column of a wide table."""
    numeric = [name for name in names if frame.columns[name].type in NUMBER_TYPES]
    first = _first_rows(frame).numeric(numeric)
    varying = set(compress(numeric, np.any((first < first[:1]) | (first > first[:1]), axis=0)))
    return [name for name in names if name not in varying and is_constant(frame, name)]


def is_constant(frame: Frame, name: str) -> bool:
    """Whether every row has the same value. Being missing counts as a value."""
    for rows in (_first_rows(frame), frame):
        held_as_numbers = frame.columns[name].type in NUMBER_TYPES
        values = rows.numeric([name])[:, 0] if held_as_numbers else rows.labels(name).codes
        if not np.array_equal(values, np.broadcast_to(values[:1], values.shape), equal_nan=True):
            return False
    return True


def _has_id_like_name(name: str) -> bool:
    return name in _ID_NAMES or not _ID_WORDS.isdisjoint(map(str.lower, _WORD.findall(name)))


def identifier_columns(frame: Frame, names: Sequence[str]) -> list[str]:
    """Those that are identifiers. One search of its name clears nearly every numeric column of a wide table."""
    suspects = [name for name in names if frame.columns[name].type != "numeric" or _ID_HINT.search(name.lower())]
    return [name for name in suspects if is_identifier(frame, name)]


def is_identifier(frame: Frame, name: str) -> bool:
    """Whether the column is all-distinct short strings, or consecutive integers under an id-like name."""
    kind = frame.columns[name].type
    if len(frame) < _IDENTIFIER_MIN_ROWS or kind in ("boolean", "datetime"):
        return False
    if kind == "numeric":
        if not _has_id_like_name(name):
            return False
        values = np.sort(frame.numeric([name])[:, 0])
        return bool(values[0].is_integer() and np.all(np.diff(values) == 1))
    labels = frame.labels(name)
    codes = labels.codes[labels.codes != MISSING]
    if 2 * len(codes) < len(frame) or np.bincount(codes).max() > 1:
        return False
    sample = [str(labels.levels[code]) for code in codes[:1000]]
    short = np.mean([len(text) for text in sample]) <= _IDENTIFIER_MAX_MEAN_LENGTH
    words = np.mean([len(text.split()) for text in sample])
    # Names are capitalised word by word; a few words of prose are not.
    prose = words >= _PROSE_MIN_MEAN_WORDS or (
        words >= 2 and np.mean([word.islower() for text in sample for word in text.split()]) > 0.5
    )
    return bool(short and not prose)
