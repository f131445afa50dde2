"""Finds features that give the target away."""

import numpy as np

from algorithms.errors import listing, quote, warn
from algorithms.evaluation.splits import sorted_codes
from algorithms.features.frame import NUMBER_TYPES, Frame
from algorithms.features.screening import is_identifier
from algorithms.matrix import Target

_MIN_ROWS = 8
# A small sample clears nearly every column; the large one confirms what is left.
_SAMPLES = (128, 5000)
_CLASS_TOLERANCE = 0.02
_RANK_TOLERANCE = 0.0002


def _determines(frame: Frame, name: str, y: np.ndarray, are_classes: bool) -> bool:
    """Whether rows that are neighbours in this column have the same target, far beyond chance.

    The rows must be shuffled, or ties in the column would keep the table's order, which may be the target's.
    """
    if frame.columns[name].type in NUMBER_TYPES:
        steps = np.diff(y[np.argsort(frame.numeric([name])[:, 0], kind="stable")])
        unavoidable = y.max()
    else:
        codes = frame.labels(name).codes
        order = np.argsort(codes, kind="stable")
        steps, unavoidable = np.diff(y[order])[np.diff(codes[order]) == 0], 0
    if 2 * len(steps) < len(y):
        return False
    if are_classes:
        by_chance = len(steps) * (1 - np.sum((np.bincount(y) / len(y)) ** 2))
        return bool(np.count_nonzero(steps) - unavoidable <= _CLASS_TOLERANCE * by_chance)
    return bool(np.sum(np.maximum(steps**2 - 1, 0)) <= _RANK_TOLERANCE * len(steps) * 2 * y.var())


def warn_of_leaks(frame: Frame, features: tuple[str, ...], target: Target) -> None:
    if identifiers := [name for name in features if is_identifier(frame, name)]:
        warn("identifier_feature", f"{listing(identifiers)}: identifiers, which say nothing about new rows.")
    if len(frame) < _MIN_ROWS:
        return
    suspects = list(features)
    for size in _SAMPLES:
        sample = frame.take(np.random.default_rng(0).choice(len(frame), min(size, len(frame)), replace=False))
        y = sorted_codes(sample, target.name)
        suspects = [name for name in suspects if _determines(sample, name, y, bool(target.classes))]
    # With next to no rows outside the commonest value, any column would seem to predict it.
    if suspects and len(y) - np.bincount(y).max() >= _MIN_ROWS // 2:
        warn(
            "target_leak",
            f"{listing(suspects)}: each alone all but determines {quote(target.name)}. If it is a copy of the "
            'target or a row number, or is not known before the target is, list it in "ignore".',
        )
