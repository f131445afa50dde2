"""Finds features that give the target away."""

import math
from collections.abc import Sequence

import numpy as np
from scipy.special import gammaln

from algorithms.errors import listing, quote, warn
from algorithms.evaluation.splits import sorted_codes
from algorithms.features.frame import NUMBER_TYPES, Frame
from algorithms.matrix import Target
from algorithms.numerics.arrays import Ints

# A small sample, judged leniently, clears nearly every column; the large one confirms what is left.
_SCREENED_ROWS, _CONFIRMED_ROWS, _LENIENCE = 128, 5000, 6
# Shares of the disagreement that chance would give. One wrong label in a hundred comes to 0.04.
_CLASS_TOLERANCE, _RANK_TOLERANCE, _GAP_TOLERANCE = 0.05, 0.0002, 0.1
_FALSE_ALARMS = 0.001


def _neighbours_disagree(frame: Frame, name: str, y: Ints, are_classes: bool) -> float | None:
    """How much the targets of rows that are next to each other in this column differ, in tolerances.

    `None` if too few rows share a category to tell. The rows must be shuffled, or ties in the column would
    keep the table's order, which may be the target's.
    """
    if frame.columns[name].type in NUMBER_TYPES:
        steps = np.diff(y[np.argsort(frame.numeric([name])[:, 0], kind="stable")])
        unavoidable = y.max()
    else:
        codes = frame.labels(name).codes
        order = np.argsort(codes, kind="stable")
        steps, unavoidable = np.diff(y[order])[np.diff(codes[order]) == 0], 0
    if 2 * len(steps) < len(y):
        return None
    if are_classes:
        by_chance = len(steps) * (1 - np.sum((np.bincount(y) / len(y)) ** 2))
        return float((np.count_nonzero(steps) - unavoidable) / (_CLASS_TOLERANCE * by_chance))
    return float(np.sum(np.maximum(steps**2 - 1, 0)) / (_RANK_TOLERANCE * len(steps) * 2 * y.var()))


def _gaps_disagree(frame: Frame, name: str, y: Ints) -> float:
    """The errors, in tolerances, of guessing the class from whether the column is filled in.

    This is how a column recorded after the fact looks: a lifeboat's number, a date of cancellation.
    """
    counts = np.bincount(y)
    filled = np.bincount(y[frame.present(name)], minlength=len(counts))
    return float((len(y) - filled.max() - (counts - filled).max()) / (_GAP_TOLERANCE * (len(y) - counts.max())))


def _could_be_chance(y: Ints, are_classes: bool, columns: int) -> bool:
    """Whether the target has so few orders that one of so many columns of noise might sort it."""
    counts = np.bincount(y)
    ln_orders = gammaln(len(y) + 1) - gammaln(counts + 1).sum() - gammaln(1 + (len(counts) if are_classes else 2))
    return bool(ln_orders < math.log(columns / _FALSE_ALARMS))


def _suspects(frame: Frame, names: Sequence[str], target: Target, columns: int, *, screening: bool) -> list[str]:
    """Screening keeps what it cannot clear, and confirming only what it can convict."""
    size, limit = (_SCREENED_ROWS, _LENIENCE) if screening else (_CONFIRMED_ROWS, 1)
    sample = frame.take(np.random.default_rng(0).choice(len(frame), min(size, len(frame)), replace=False))
    y, are_classes = sorted_codes(sample, target.name), bool(target.classes)
    if _could_be_chance(y, are_classes, columns):
        return list(names) if screening else []

    def is_suspect(name: str) -> bool:
        disagreement = _neighbours_disagree(sample, name, y, are_classes)
        by_value = screening if disagreement is None else disagreement <= limit
        return by_value or (are_classes and _gaps_disagree(sample, name, y) <= (limit + 1) / 2)

    return list(filter(is_suspect, names))


def warn_of_leaks(frame: Frame, features: Sequence[str], target: Target) -> None:
    screened = _suspects(frame, features, target, len(features), screening=True)
    if screened and (suspects := _suspects(frame, screened, target, len(features), screening=False)):
        warn(
            "target_leak",
            f"{listing(suspects)}: each alone all but determines {quote(target.name)}. If it is a copy of the "
            'target or a row number, or is not known before the target is, list it in "ignore".',
        )
