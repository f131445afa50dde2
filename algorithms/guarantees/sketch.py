"""A sample of the training rows as coarse hashes, by which they are known again after being rounded or redated.

It holds up to 20,000 rows in their eight most varied columns, on a grid no coarser than a quarter of each column's
spread. So it misses a file in which one of those columns was rescaled, or rounded by about a cell or more.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from algorithms.features.frame import NUMBER_TYPES, Frame
from algorithms.features.grouping import Sampling
from algorithms.features.hashing import row_hashes
from algorithms.features.screening import telling_columns
from algorithms.guarantees.copies import count_copies, occurrences
from algorithms.numerics.arrays import Floats, Ints, require, require_shape
from algorithms.numerics.columns import sorted_columns

CHECKSUMS = 2**53
"""How many there are. JSON holds each exactly."""

_MAX_ROWS = 20_000
# Each column is one more in which rounding may carry a value into the next cell.
_MAX_COLUMNS = 8
_PROBED_ROWS = 256
# The grids that are tried, coarsest first, as shares of a column's spread.
_FINENESS = 0.25 ** np.arange(1, 9)
_CHANCE_MATCHES = 0.05
# No round number lies on the edge of a cell. Hashes are stored, so this must never change.
_OFFSET = 0.381966
_STREAM = 4


def count_twins(hashes: Ints) -> int:
    """How many of the hashes equal another."""
    ordered = np.sort(hashes)
    return int(np.count_nonzero(occurrences(ordered, ordered) > 1))


def checksum(*hashes: Ints) -> int:
    """Names all these rows together, in whatever order."""
    return sum(int(part.sum()) for part in hashes) % CHECKSUMS


def _most_varied(frame: Frame, names: Sequence[str]) -> list[str]:
    probe = frame.take(np.arange(min(len(frame), _PROBED_ROWS)))
    numeric = [name for name in names if frame.columns[name].type in NUMBER_TYPES]
    ordered = sorted_columns(probe.numeric(numeric))
    values = dict(zip(numeric, (1 + np.count_nonzero(ordered[:, 1:] > ordered[:, :-1], axis=1)).tolist(), strict=True))
    values |= {name: len(np.unique(probe.labels(name).codes)) for name in names if name not in values}
    return sorted(names, key=values.__getitem__, reverse=True)[:_MAX_COLUMNS]


def _spread(values: Floats) -> float:
    """Half the distance from the first decile to the last, of distinct values so that no common one makes it 0."""
    halves = np.unique(values[~np.isnan(values)]) / 2
    tenth = len(halves) // 10
    return max(float(halves[-1 - tenth] - halves[tenth]), 1e-200) if len(halves) > 1 else 1.0


def _cell_hashes(values: Floats, widths: Mapping[str, float]) -> Ints:
    with np.errstate(over="ignore"):
        cells = np.floor(values / list(widths.values()) + _OFFSET)
    if not widths:
        return np.zeros(len(values), np.int64)
    return row_hashes(Frame.of({name: ("numeric", cells[:, at]) for at, name in enumerate(widths)}), list(widths))


@dataclass(frozen=True)
class RowSketch:
    """What it takes to tell whether later rows are copies of the training rows."""

    widths: dict[str, float]
    """The number columns that are hashed by the cell that a value falls in, each with the width of its cells."""
    labels: tuple[str, ...]
    """The other columns that are hashed."""
    coarse: Ints
    """The hash of each sampled row in those columns."""
    exact: Ints
    """Its hash in all the `telling_columns` and targets, unrounded."""
    copies: int
    """The training rows that look like copies of others."""
    copies_across_groups: int
    """The same, less those that the `group` keeps with their originals."""
    table: int
    """The `checksum` of the training rows and the holdout together."""

    @classmethod
    def of(cls, train: Frame, sampling: Sampling, table: int) -> Self:
        """Takes the coarsest grid in which different rows seldom share a cell."""
        columns = [*telling_columns(train, sampling.features or ()), *sampling.targets]
        rng = np.random.default_rng([sampling.seed, _STREAM])
        sample = train.take(rng.choice(len(train), min(len(train), _MAX_ROWS), replace=False))
        chosen = _most_varied(sample, columns)
        labels = tuple(name for name in chosen if train.columns[name].type not in NUMBER_TYPES)
        numbers = [name for name in chosen if name not in labels]
        values = sample.numeric(numbers)
        spreads = dict(zip(numbers, map(_spread, values.T), strict=True))
        of_labels = row_hashes(sample, labels)
        # Only its share of the copies can match a sample, and they must still stand out from chance.
        tolerated = count_twins(row_hashes(sample, chosen)) + _CHANCE_MATCHES * len(sample) ** 2 / len(train)
        for fineness in _FINENESS.tolist():
            widths = {name: fineness * spread for name, spread in spreads.items()}
            if count_twins(coarse := of_labels + _cell_hashes(values, widths)) <= tolerated:
                break
        copies = count_copies(train, columns)
        across = count_copies(train, columns, sampling.group) if copies and sampling.group else copies
        return cls(widths, labels, coarse, row_hashes(sample, columns), copies, across, table)

    def hashes_of(self, frame: Frame) -> Ints:
        """The coarse hashes of any rows that have the model's inputs and targets."""
        return row_hashes(frame, self.labels) + _cell_hashes(frame.numeric(list(self.widths)), self.widths)

    def check(self, numbers: set[str], labels: set[str]) -> None:
        """Raises `ValueError` unless it fits a model with these number columns and other columns."""
        require_shape(self.coarse, None)
        require_shape(self.exact, len(self.coarse))
        require(numbers.issuperset(self.widths) and labels.issuperset(self.labels), "a sketch of known columns")
        require(len(self.coarse) and all(width > 0 for width in self.widths.values()), "a sketch with rows and cells")
