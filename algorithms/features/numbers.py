"""Numbers and dates as features: filled in, expanded and standardised."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations_with_replacement
from typing import Literal, Self

import numpy as np

from algorithms.base import InputRequirements
from algorithms.errors import InputError, quote
from algorithms.features.frame import Frame
from algorithms.features.steps import ColumnStep, EncoderParameters
from algorithms.matrix import Feature
from algorithms.numerics.arrays import Floats, Ints, require, require_indexes, require_shape
from algorithms.numerics.columns import sorted_columns
from algorithms.numerics.threads import map_blocks

MAX_POLYNOMIAL_TERMS = 20_000

# Sums of squares of anything larger would overflow.
LARGEST = 1e150
_BLOCK_CELLS = 1 << 16
_MEDIAN_CELLS, _MEDIAN_ROWS = 1 << 16, (256, 4096)
SECONDS_A_DAY = 86_400

DatePart = Literal["month", "weekday", "hour"]

DATE_PARTS: dict[DatePart, Callable[[Floats], Floats]] = {
    "month": lambda days: np.floor(days).astype("datetime64[D]").astype("datetime64[M]").astype(int) % 12 + 1.0,
    "weekday": lambda days: (np.floor(days) + 3) % 7 + 1,  # 1970 began on a Thursday; Monday is 1
    "hour": lambda days: np.rint(days % 1 * SECONDS_A_DAY) / 3600,
}


def polynomial_terms(columns: int, degree: int) -> int:
    """How many products of two to `degree` factors that many columns have."""
    return math.comb(columns + degree, degree) - columns - 1


def _date_part(days: Floats, part: DatePart) -> Floats:
    return np.where(np.isnan(days), np.nan, DATE_PARTS[part](np.nan_to_num(days)))


def _block_rows(matrix: Floats) -> int:
    return max(1, _BLOCK_CELLS // max(1, matrix.shape[1]))


def _sum_of_squares(values: Floats) -> float:
    if values.size <= _BLOCK_CELLS:
        return float(np.vdot(values, values))
    return sum(map_blocks(lambda at: float(np.vdot(values[at], values[at])), len(values), 16 * _block_rows(values)))


def _weighted_median(values: Floats, weights: Floats) -> float:
    """That of the rows repeated by their weights, ignoring NaN; 0 if none is left."""
    order = np.argsort(values)[: np.count_nonzero(~np.isnan(values))]
    if not len(order):
        return 0.0
    reached = np.cumsum(weights[order])
    # Where exactly half the weight lies on either side, the median is midway.
    middle = np.searchsorted(reached, reached[-1] / 2 * np.array([1 - 1e-12, 1 + 1e-12]))
    return float(values[order[middle]].mean())


def _medians(values: Floats, incomplete: list[int], weights: Floats | None) -> Floats:
    """Exact where training has gaps to fill; elsewhere from evenly spaced rows, which is far cheaper."""
    wanted = np.clip(_MEDIAN_CELLS // max(1, values.shape[1]), *_MEDIAN_ROWS)
    spaced = slice(None, None, max(1, len(values) // wanted))
    if weights is not None:
        taken = [spaced] * values.shape[1]
        for position in incomplete:
            taken[position] = slice(None)
        return np.array([_weighted_median(values[rows, at], weights[rows]) for at, rows in enumerate(taken)])
    ordered = sorted_columns(values[spaced])
    medians = (ordered[:, (ordered.shape[1] - 1) // 2] + ordered[:, ordered.shape[1] // 2]) / 2
    for position in incomplete:
        present = values[~np.isnan(values[:, position]), position]
        medians[position] = np.median(present) if len(present) else 0.0
    return np.asarray(medians)


def _moments(values: Floats, weights: Floats | None) -> tuple[Floats, Floats]:
    """Each column's mean and standard deviation (divisor n), ignoring NaN. A constant column's is 1."""

    def summarise(block: slice) -> Floats:
        rows = values[block]
        count = np.full(rows.shape[1], float(len(rows)))
        total = rows.sum(axis=0)
        if gaps := np.isnan(total).any():
            count, total = count - np.isnan(rows).sum(axis=0), np.nansum(rows, axis=0)
        mean = total / np.maximum(count, 1)
        deviations = np.nan_to_num(rows - mean) if gaps else rows - mean
        return np.array([count, mean, np.einsum("ij,ij->j", deviations, deviations)])

    def summarise_weighted(block: slice) -> Floats:
        assert weights is not None
        rows, shares = np.nan_to_num(values[block]), weights[block, None] * ~np.isnan(values[block])
        count = shares.sum(axis=0)
        mean = (shares * rows).sum(axis=0) / np.where(count > 0, count, 1)
        return np.array([count, mean, (shares * (rows - mean) ** 2).sum(axis=0)])

    parts = map_blocks(summarise if weights is None else summarise_weighted, len(values), _block_rows(values))
    counts, means, squares = np.stack(parts, axis=1)
    count = np.where(counts.any(axis=0), counts.sum(axis=0), 1)
    mean = (counts * means).sum(axis=0) / count
    deviation = np.sqrt((squares + counts * (means - mean) ** 2).sum(axis=0) / count)
    # A constant column's mean carries rounding error, which would pass for spread.
    return mean, np.where(deviation > 1e-13 * np.abs(mean), deviation, 1.0)


@dataclass(frozen=True)
class NumberEncoder(ColumnStep):
    """Its features are the columns, then parts of dates, polynomial terms and missing-value indicators.

    Filling, expanding and scaling are one step so that a large table is copied at most once.
    """

    tag = "numbers"
    reads_numbers = True

    columns: tuple[str, ...]
    dates: tuple[int, ...]
    """Positions in `columns`. A date's feature is its days since 1970."""
    date_parts: tuple[tuple[int, DatePart], ...]
    degree: int
    fill: Floats | None
    """(columns,) medians; `None` leaves gaps as NaN."""
    indicated: Ints
    """The positions that get an indicator."""
    center: Floats | None = None
    scale: Floats | None = None
    """(features,) each, or `None` for no scaling."""

    @classmethod
    def fit(
        cls, frame: Frame, columns: Sequence[str], requirements: InputRequirements, degree: int, weights: Floats | None
    ) -> tuple[Self, Floats]:
        """The encoder, and the rows that it was fitted on, encoded."""
        dates = tuple(at for at, name in enumerate(columns) if frame.columns[name].type == "datetime")
        encoder = cls(tuple(columns), dates, (), degree, None, np.empty(0, np.int64))
        values, incomplete = encoder._read(frame)
        if requirements.derived:
            parts = [(at, part, _date_part(values[:, at], part)) for at in dates for part in DATE_PARTS]
            varying = [(at, part) for at, part, seen in parts if np.fmax.reduce(seen) > np.fmin.reduce(seen)]
            encoder = replace(encoder, date_parts=tuple(varying))
        if not requirements.native_gaps:
            indicated = np.array(incomplete if requirements.derived else [], np.int64)
            encoder = replace(encoder, fill=_medians(values, incomplete, weights), indicated=indicated)
        values = encoder._expand(frame, values, incomplete)
        if requirements.scale:
            center, scale = _moments(values, weights)
            first_indicator = values.shape[1] - len(encoder.indicated)
            center[first_indicator:], scale[first_indicator:] = 0.0, 1.0
            encoder = replace(encoder, center=center, scale=scale)
        return encoder, encoder._standardise(frame, values)

    @property
    def inputs(self) -> tuple[str, ...]:
        return self.columns

    def scaling(self) -> tuple[Floats, Floats]:
        return super().scaling() if self.center is None or self.scale is None else (self.center, self.scale)

    def parameters(self) -> EncoderParameters:
        def by_name(values: Floats) -> dict[str, float]:
            return dict(zip((feature.name for feature in self.features), values.tolist(), strict=False))

        learned: EncoderParameters = {}
        if self.columns and self.fill is not None:
            learned["medians"] = by_name(self.fill)
        if self.columns and self.center is not None and self.scale is not None:
            learned["means"], learned["scales"] = by_name(self.center), by_name(self.scale)
        return learned

    def transform(self, frame: Frame) -> Floats:
        return self._standardise(frame, self._expand(frame, *self._read(frame)))

    @cached_property
    def _terms(self) -> list[tuple[int, ...]]:
        factors = [at for at in range(len(self.columns)) if at not in self.dates]
        return [term for n in range(2, self.degree + 1) for term in combinations_with_replacement(factors, n)]

    @cached_property
    def monomials(self) -> dict[tuple[int, ...], int]:
        """The place among the features of each column and each product, by the sorted positions of its factors."""
        first_product = len(self.columns) + len(self.date_parts)
        products = {term: place for place, term in enumerate(self._terms, first_product)}
        return {(at,): at for at in range(len(self.columns))} | products

    @cached_property
    def features(self) -> list[Feature]:
        def product(term: tuple[int, ...]) -> Feature:
            powers = Counter(self.columns[at] for at in term)
            name = "*".join(column + (f"^{n}" if n > 1 else "") for column, n in powers.items())
            return Feature(name, self.columns[term[0]], "number", combines=tuple(powers))

        names = self.columns
        return [
            *(Feature(name, name, "number") for name in names),
            *(Feature(f"{names[at]}.{part}", names[at], "number") for at, part in self.date_parts),
            *map(product, self._terms),
            *(Feature(f"{names[at]}=(missing)", names[at], "indicator") for at in self.indicated),
        ]

    def _read(self, frame: Frame) -> tuple[Floats, list[int]]:
        """The columns, copied if they have dates or gaps, and the positions of those with gaps."""
        values = frame.numeric(self.columns) if self.dates else frame.numeric_to_read(self.columns)
        for at in self.dates:
            values[:, at] /= SECONDS_A_DAY
        # One reduction clears the usual case, since NaN and overflow both fail the comparison.
        if _sum_of_squares(values) < LARGEST:
            return values, []
        _refuse_huge(frame, values, self.columns)
        incomplete = np.flatnonzero(np.isnan(values).any(axis=0)).tolist()
        return values.copy() if values is frame.numbers else values, incomplete

    def _expand(self, frame: Frame, values: Floats, incomplete: list[int]) -> Floats:
        if not (self.date_parts or self._terms or len(self.indicated)):
            self._fill_gaps(values, incomplete)
            return values
        expanded = np.empty((len(values), len(self.features)))
        expanded[:, expanded.shape[1] - len(self.indicated) :] = np.isnan(values[:, self.indicated])
        self._fill_gaps(values, incomplete)
        expanded[:, : len(self.columns)] = values
        for position, (at, part) in enumerate(self.date_parts, len(self.columns)):
            expanded[:, position] = _date_part(values[:, at], part)
        if self._terms:
            with np.errstate(over="ignore", invalid="ignore"):
                for position, term in enumerate(self._terms, len(self.columns) + len(self.date_parts)):
                    powers = [values[:, at] ** power for at, power in Counter(term).items()]
                    expanded[:, position] = math.prod(powers)
            _refuse_huge(frame, expanded, [feature.name for feature in self.features])
        return expanded

    def _fill_gaps(self, values: Floats, incomplete: list[int]) -> None:
        if self.fill is not None:
            for at in incomplete:
                values[np.isnan(values[:, at]), at] = self.fill[at]

    def _standardise(self, frame: Frame, values: Floats) -> Floats:
        center, scale = self.center, self.scale
        if center is None or scale is None:
            return values
        if values.size <= _BLOCK_CELLS:
            return (values - center) / scale
        scaled = np.empty_like(values) if values is frame.numbers else values

        def standardise(block: slice) -> None:
            rows = np.subtract(values[block], center, out=scaled[block])
            rows /= scale

        map_blocks(standardise, len(values), _block_rows(values))
        return scaled

    def check(self) -> None:
        count = len(self.columns)
        require(1 <= self.degree <= MAX_POLYNOMIAL_TERMS, "a degree of at least 1")
        require(polynomial_terms(count - len(self.dates), self.degree) <= MAX_POLYNOMIAL_TERMS, "fewer terms")
        require_shape(self.indicated, None)
        require_indexes(np.array([*self.dates, *(at for at, _ in self.date_parts), *self.indicated]), count)
        require((self.center is None) == (self.scale is None), "both a centre and a scale")
        for array, length in (self.fill, count), (self.center, len(self.features)), (self.scale, len(self.features)):
            if array is not None:
                require_shape(array, length)


def _refuse_huge(frame: Frame, values: Floats, names: Sequence[str]) -> None:
    if len(cells := np.argwhere((values > LARGEST) | (values < -LARGEST))):
        row, at = cells[0]
        raise InputError(
            "number_too_large",
            f"{quote(names[at])} is {values[row, at]:.3g} in row {frame.rows[row] + 1}, "
            f"too large to compute with. Keep it within ±{LARGEST:g}.",
        )
