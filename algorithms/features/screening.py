"""Spots columns that should not be learned from."""

import re
from collections.abc import Sequence
from itertools import compress

import numpy as np

from algorithms.features.frame import MISSING, NUMBER_TYPES, Frame
from algorithms.numerics.arrays import Bools, Floats
from algorithms.numerics.columns import sorted_columns
from algorithms.numerics.threads import blocks

_BLOCK_CELLS = 1 << 18
# In a shorter table, distinct values are as likely to be chance as to be keys.
_IDENTIFIER_MIN_ROWS = 6
_IDENTIFIER_MAX_MEAN_LENGTH = 48
_PROSE_MIN_MEAN_WORDS = 5
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+")
_ID_WORDS = frozenset({"id", "index", "idx", "key", "no", "nr", "num", "number", "row", "rownames", "unnamed"})
# An unnamed first column is usually an exported index. In a file with no header, the others are data.
_ID_NAMES = ("#", "c1")
_POINT_WORDS = _ID_WORDS | {"point", "example", "sample", "instance", "observation"}
_POINT_MIN_ROWS = 3
_ID_HINT = re.compile("|".join([*_ID_WORDS, *(f"^{name}$" for name in _ID_NAMES)]))


def _first_rows(frame: Frame) -> Frame:
    """Enough to show of most columns that they vary."""
    return frame.take(np.arange(min(len(frame), 64)))


def constant_columns(frame: Frame, names: Sequence[str]) -> list[str]:
    """Those in which every row has the same value. Being missing counts as a value."""
    numeric = [name for name in names if frame.columns[name].type in NUMBER_TYPES]
    labelled = [name for name in names if frame.columns[name].type not in NUMBER_TYPES]
    first_row = frame.take(np.arange(min(len(frame), 1)))
    # Most columns vary in their first rows, so that few are left to read whole.
    for rows in _first_rows(frame), frame:
        labelled = [name for name in labelled if np.all(rows.labels(name).codes == first_row.labels(name).codes)]
        numeric = list(compress(numeric, _equal_throughout(rows, numeric, first_row.numeric(numeric))))
    constant = {*numeric, *labelled}
    return [name for name in names if name in constant]


def is_constant(frame: Frame, name: str) -> bool:
    """Whether one column is among the `constant_columns`."""
    return bool(constant_columns(frame, [name]))


def _equal_throughout(frame: Frame, names: Sequence[str], row: Floats) -> Bools:
    is_equal = np.ones(len(names), bool)
    for block in blocks(len(frame) if names else 0, 1 + _BLOCK_CELLS // max(1, len(names))):
        values = frame.take(np.arange(block.start, block.stop)).numeric(names)
        is_equal &= np.all((values == row) | (np.isnan(values) & np.isnan(row)), axis=0)
    return is_equal


def _has_id_like_name(name: str) -> bool:
    return name in _ID_NAMES or not _ID_WORDS.isdisjoint(map(str.lower, _WORD.findall(name)))


def identifier_columns(frame: Frame, names: Sequence[str]) -> list[str]:
    """Those that are identifiers. One search of its name clears nearly every numeric column of a wide table."""
    suspects = [name for name in names if frame.columns[name].type != "numeric" or _ID_HINT.search(name.lower())]
    return [name for name in suspects if is_identifier(frame, name)]


def point_names(frame: Frame, names: Sequence[str]) -> list[str]:
    """The columns that name the rows of an exercise, which may be too short a table to judge identifiers in."""

    def names_rows(name: str) -> bool:
        if frame.columns[name].type != "numeric":
            return is_identifier(frame, name, _POINT_MIN_ROWS)
        is_named_so = name == "#" or name.lower() in _POINT_WORDS
        return is_named_so and bool(np.all(np.diff(frame.numeric([name])[:, 0]) == 1))

    found = {*identifier_columns(frame, names), *filter(names_rows, names)}
    return [name for name in names if name in found]


def is_identifier(frame: Frame, name: str, min_rows: int = _IDENTIFIER_MIN_ROWS) -> bool:
    """Whether the column is all-distinct short strings, or consecutive integers under an id-like name."""
    kind = frame.columns[name].type
    if len(frame) < min_rows or kind in ("boolean", "datetime", "image"):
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


def _distinct_integers(frame: Frame, names: Sequence[str]) -> dict[str, Floats]:
    """The columns that hold a different whole number in every row, each with its values, sorted."""

    def are_distinct_integers(ordered: Floats) -> Bools:
        return np.asarray(np.all(ordered == np.rint(ordered), axis=0) & np.all(ordered[1:] > ordered[:-1], axis=0))

    numeric = [name for name in names if frame.columns[name].type == "numeric"]
    suspects = compress(numeric, are_distinct_integers(sorted_columns(_first_rows(frame).numeric(numeric)).T))
    columns = ((name, np.sort(frame.numeric([name])[:, 0])) for name in suspects)
    return {name: values for name, values in columns if are_distinct_integers(values)}


def _is_named_as_key(name: str) -> bool:
    """Stricter than `_has_id_like_name`, where the values say less: `order_no` is a key, `num_bytes` is not."""
    words = [word.lower() for word in _WORD.findall(name)]
    return name == "#" or "id" in words or not _ID_WORDS.isdisjoint(words[-1:])


def numbered_columns(frame: Frame, names: Sequence[str]) -> list[str]:
    """Those that are named like a key and hold a different whole number in every row, with gaps or without."""
    if len(frame) < _IDENTIFIER_MIN_ROWS:
        return []
    named = [name for name in names if _ID_HINT.search(name.lower()) and _is_named_as_key(name)]
    return list(_distinct_integers(frame, named))


def telling_columns(frame: Frame, names: Sequence[str]) -> list[str]:
    """All but the dates, line numbers and identifiers, in which a copy may differ from its original.

    If there are no others, all. The answer is the same for any rows of one table.
    """
    table = frame.whole()
    incidental = {
        name
        for name, values in _distinct_integers(table, names).items()
        if values[-1] - values[0] < len(values) or _is_named_as_key(name)
    }
    for name in names:
        column = table.columns[name]
        has_many_labels = column.type not in NUMBER_TYPES and 2 * len(table.levels[column.slot]) >= len(table)
        if column.type == "datetime" or (has_many_labels and is_identifier(table, name)):
            incidental.add(name)
    return [name for name in names if name not in incidental] or list(names)
