import math

import numpy as np
import pytest

from algorithms.features.frame import Frame, Labels
from algorithms.monitoring.drift import DriftTest
from algorithms.monitoring.recurrence import NaturalRepeats, Recurrence
from algorithms.monitoring.reference import ColumnReference, DriftReference, values_of
from algorithms.theory.binomial import upper_bound


def table(seed, rows, shift=0.0, flagged=0.97, towns="abc", letters=5, gaps=0.0):
    rng = np.random.default_rng(seed)
    texts = ["x" * length for length in range(letters, letters + 30)]
    return Frame.of(
        {
            "size": ("numeric", np.where(rng.random(rows) < gaps, np.nan, rng.normal(shift, size=rows))),
            "flag": ("numeric", (rng.random(rows) < flagged).astype(float)),
            "town": ("categorical", Labels(rng.integers(3, size=rows, dtype=np.int32), list(towns))),
            "note": ("text", Labels(rng.integers(30, size=rows, dtype=np.int32), texts)),
        }
    )


DEFINING, COUNTED = table(0, 200), table(1, 2000)
REFERENCE = DriftReference(
    tuple(
        ColumnReference.of(name, "value", *values_of(DEFINING, [name]), *values_of(COUNTED, [name]))
        for name in COUNTED.columns
    ),
    NaturalRepeats(2000, 0, 1),
)
TEST = DriftTest(REFERENCE, 0.05)


def watch(*tables):
    state = TEST.start()
    for rows in tables:
        state = TEST.after(state, REFERENCE.bins(rows, {}))
    return TEST.findings(state)


def test_the_bounds_are_exact():
    column = ColumnReference("x", "value", (1, 2, 3, 4, 5), (), (500, 1500, *[0] * 10))
    bound = DriftTest(DriftReference((column,) * 20, REFERENCE.repeats), 0.05).bounds[0]
    assert bound == pytest.approx(0.288041, abs=1e-6)
    assert bound == pytest.approx(upper_bound(2000, 500, math.log(0.025 / 320)))


@pytest.mark.parametrize(
    ("change", "column", "event"),
    [
        ({"shift": 1.0}, "size", "above"),
        ({"gaps": 0.1}, "size", "missing"),
        ({"flagged": 0.8}, "flag", ""),
        ({"towns": "abz"}, "town", "a rare or new value"),
        ({"letters": 20}, "note", "above"),
    ],
)
def test_only_the_column_that_moved_is_named(change, column, event):
    (found,) = watch(table(2, 10_000), table(3, 1000, **change))
    assert (found.column, found.ongoing) == (column, True)
    assert found.event.startswith(event)
    assert 10_000 < found.found_at_row <= 10_500
    assert found.recent_share > found.reference_share


def test_a_change_of_case_is_no_drift_and_a_past_one_is_no_longer_ongoing():
    assert watch(table(2, 3000, towns="ABC")) == []
    (found,) = watch(table(3, 500, shift=2), table(4, 1000))
    assert not found.ongoing


def test_rows_give_the_same_in_any_portions():
    rows = table(3, 1000, shift=1)
    assert watch(*(rows.take(np.arange(start, min(start + 37, 1000))) for start in range(0, 1000, 37))) == watch(rows)


def recurs(natural, *batches):
    recurrence, found = Recurrence(), False
    for hashes in batches:
        recurrence = recurrence.after(hashes)
        found |= recurrence.exceeds(natural)
    return found


def test_copies_are_told_from_inputs_that_recur_by_nature():
    rng = np.random.default_rng(0)
    fresh = rng.integers(-(2**63), 2**63, (60, 1000))
    distinct = NaturalRepeats.of(fresh[:4].ravel())
    assert not recurs(distinct, *fresh)
    assert recurs(distinct, *fresh, np.repeat(fresh[0, :40], 5))
    assert recurs(distinct, *fresh[:10], *fresh[:10])
    assert recurs(distinct, np.repeat(fresh[0, 0], 30))
    for values in 12, 3000, 60_000:
        draws = rng.choice(fresh.ravel()[:values], (54, 1000))
        assert not recurs(NaturalRepeats.of(draws[:4].ravel()), *draws[4:])
