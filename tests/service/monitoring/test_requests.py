"""Requests that wait to be logged are joined into the rows that they had."""

import numpy as np
import pytest

from service.models.bundle import ReadingRules
from service.monitoring.reading import KeepingReader
from service.monitoring.requests import BufferedRequest, SingleRowRequests, join
from service.predictions.columns import ColumnReader
from service.tables.schemas import ColumnRule

TYPES = {"km": "numeric", "town": "categorical", "rail": "boolean", "kg": "numeric"}
ROWS = [
    (1.5, "Oslo", True, 3),
    (None, None, None, 4),
    (2, "Lund", False, None),
    (3, "Oslo", None, 5),
    (4, None, True, 6),
]


@pytest.mark.parametrize("names", [list(TYPES), ["km", "kg"], ["town"]])
@pytest.mark.parametrize("sizes", [[5], [1, 1, 1, 1, 1], [2, 3]])
def test_joined_requests_are_what_one_request_would_have_been(names, sizes):
    reader = ColumnReader(ReadingRules(tuple(ColumnRule(name=name, type=TYPES[name]) for name in names), ()))
    rows = [{name: cell for name, cell in zip(TYPES, row, strict=True) if name in names} for row in ROWS]
    parts = np.split(np.array(rows), np.cumsum(sizes)[:-1])
    requests = [
        BufferedRequest.of(["id"] * len(part), reader.read_json({"rows": list(part)}, False), []) for part in parts
    ]
    joined, whole = join(requests, sizes), reader.read_json({"rows": rows}, False)
    np.testing.assert_array_equal(joined.numbers, whole.numbers)
    np.testing.assert_array_equal(joined.codes, whole.codes)
    assert (joined.columns, joined.levels) == (whole.columns, whole.levels)


@pytest.mark.parametrize("names", [list(TYPES), ["km", "kg"], ["town"]])
def test_a_run_of_single_rows_joins_as_they_would_together(names):
    reader = KeepingReader(ReadingRules(tuple(ColumnRule(name=name, type=TYPES[name]) for name in names), ()), ("n",))
    rows = [{name: row[list(TYPES).index(name)] for name in names} | {"n": n} for n, row in enumerate(ROWS * 30)]
    singles = [reader.read_json({"rows": [row]}, False) for row in rows[2:]]
    run = SingleRowRequests(singles[0], 1)
    for n, single in enumerate(singles):
        run.add(str(n), single, [np.array([n])])
    requests = [
        BufferedRequest.of(["a", "b"], reader.read_json({"rows": rows[:2]}, False), []),
        request := run.as_request(),
    ]
    joined, whole = join(requests, [2, 148]), reader.read_json({"rows": rows}, False)
    np.testing.assert_array_equal(joined.numbers, whole.numbers)
    assert (joined.codes.tolist(), joined.levels) == (whole.codes.tolist(), whole.levels)
    assert (request.ids, request.predictions[0].tolist()) == (list(map(str, range(148))), list(range(148)))
    assert request.cells == {"n": list(range(2, 150))}
