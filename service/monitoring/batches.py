"""Turns waiting requests into rows to log: joined, sampled, shuffled, and predicted by the challenger."""

import logging
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, Self

import numpy as np
from xxhash import xxh3_64_intdigest, xxh3_128_hexdigest

from algorithms.features.frame import NUMBER_TYPES, Frame, Labels
from algorithms.features.hashing import row_hashes
from algorithms.monitoring.counts import Answers
from algorithms.monitoring.reference import DriftReference, Values, predicted_values
from algorithms.numerics.arrays import Array, Bools, Floats, Ints
from algorithms.schema import Label
from service.monitoring.buffer import MonitorRecorder
from service.monitoring.reading import ABSENT
from service.monitoring.requests import BufferedRequest, as_labels, join
from service.monitoring.terms import Contest, Terms, class_index
from service.predictions.predictor import Predictor
from service.predictions.schemas import PredictOptions
from service.tables.schemas import ColumnRule
from service.tables.unreadable import Unreadable
from service.tables.values import parser, spell

_log = logging.getLogger(__name__)

CHALLENGER_SECONDS = 2.0
"""How long a challenger has for the rows of one write. Those that it does not reach are not compared."""
_DIGEST_CHARACTERS = 20
_PLAIN = PredictOptions()


@dataclass(frozen=True)
class Batch:
    """Rows in the order in which they are tested. Each array has an entry for each."""

    ids: Array
    answers: Answers
    bins: Array
    """For the drift test."""
    hashes: Ints
    """Of the inputs."""
    generated: Bools
    """Whether the id was generated, and so is not the caller's own."""
    groups: Array
    """A digest of the group, or None."""
    inputs: dict[str, Array]
    """By column. Empty unless they are to be stored."""
    dates: list[str]
    """Which of those columns are dates."""

    def __getitem__(self, rows: Array | slice) -> Self:
        fields = "ids", "answers", "bins", "hashes", "generated", "groups"
        arrays = {name: getattr(self, name)[rows] for name in fields}
        inputs = {name: values[rows] for name, values in self.inputs.items()}
        return replace(self, **arrays, inputs=inputs)


def log_order(ids: list[str], sizes: Sequence[int], sample: float) -> Ints:
    """The rows to log, of requests of these sizes. A caller may send its hard rows last, so each is shuffled."""
    hashes = np.fromiter(map(xxh3_64_intdigest, map(str.encode, ids)), np.uint64, len(ids))
    order = np.lexsort([hashes, np.repeat(np.arange(len(sizes)), sizes)])
    return order if sample == 1 else order[hashes[order] < sample * 2.0**64]


def _read_cells(rule: ColumnRule, cells: Sequence[Any]) -> tuple[Values, Bools]:
    """A kept column as the rule reads it, and which of its cells it could not."""
    parse, values, failed = parser(rule), list[Label | None](), np.zeros(len(cells), bool)
    for row, cell in enumerate(cells):
        try:
            values.append(parse(cell))
        except Unreadable:  # as ABSENT is
            values.append(None)
            failed[row] = True
    return np.array(values, np.float64) if rule.type in NUMBER_TYPES else as_labels(values), failed


def _column(frame: Frame, rule: ColumnRule) -> Values:
    return frame.numeric([rule.name])[:, 0] if rule.type in NUMBER_TYPES else frame.labels(rule.name)


def _as_objects(values: Values) -> Array:
    return values.decode() if isinstance(values, Labels) else values


def _digest(group: Label | None) -> str | None:
    text = spell(group)
    return xxh3_128_hexdigest(text.encode())[:_DIGEST_CHARACTERS] if text else None


def _challenge(
    challenger: Predictor, frame: Frame, failed: Bools, terms: Terms, contest: Contest
) -> tuple[Floats, Bools]:
    """The challenger's answers, with NaN for each failure, and which rows it was asked about."""
    answers, compared = np.full((len(frame), len(terms.claims)), np.nan), np.ones(len(frame), bool)
    readable, deadline = np.flatnonzero(~failed), time.monotonic() + CHALLENGER_SECONDS
    targets = {(claim.name, bool(claim.classes)): index for index, claim in enumerate(terms.claims)}
    try:
        for rows, parts in challenger.predict_in_blocks(frame.take(readable), _PLAIN) if len(readable) else ():
            for part in parts:
                if (target := targets.get((part.name, part.labels is not None))) is None:
                    continue
                values = part.values[rows]
                if part.labels is not None:
                    known = class_index(contest.classes[target])
                    values = np.array([known.find(label, -1) for label in part.labels])[values]
                answers[readable[rows], target] = values
            if time.monotonic() > deadline and rows.stop < len(readable):
                compared[readable[rows.stop] :] = False
                break
    except Exception:
        _log.warning("The challenger of %s failed, which counts against it", terms.model, exc_info=True)
    return np.where(np.isfinite(answers), answers, np.nan), compared


@np.errstate(all="ignore")
def make_batch(
    recorder: MonitorRecorder,
    predictor: Predictor,
    requests: Sequence[BufferedRequest],
    terms: Terms,
    reference: DriftReference | None,
    challenge: tuple[Predictor, Contest] | None,
) -> Batch | None:
    """The requests' rows, or None if the sample has none of them."""
    ids = list(chain.from_iterable(request.ids for request in requests))
    sizes = [len(request.ids) for request in requests]
    sent = np.concatenate(
        [[1] * size if request.one_row_each else [size] for request, size in zip(requests, sizes, strict=True)]
    )
    if not len(order := log_order(ids, sent.tolist(), recorder.settings.sample)):
        return None
    reading, frame = predictor.bundle.reading, join(requests, sizes).take(order)
    predictions = [
        np.concatenate(parts)[order] for parts in zip(*(request.predictions for request in requests), strict=True)
    ]
    columns = {rule: _column(frame, rule) for rule in reading.inputs}
    failures = {}
    for rule in recorder.further_rules(reading):
        parts = (request.cells.get(rule.name) or [ABSENT] * len(request.ids) for request in requests)
        cells = list(chain.from_iterable(parts))
        columns[rule], failures[rule] = _read_cells(rule, [cells[row] for row in order.tolist()])

    values = np.array(predictions[: len(terms.claims)], np.float64).reshape(-1, len(frame)).T
    answers = Answers(values, np.full_like(values, np.nan), np.zeros(len(frame), bool))
    if challenge:
        rules = challenge[0].bundle.reading.inputs
        theirs = Frame.of({rule.name: (rule.type, columns[rule]) for rule in rules})
        failed = np.any([np.zeros(len(frame), bool), *(failures[rule] for rule in rules if rule in failures)], axis=0)
        answers = Answers(values, *_challenge(challenge[0], theirs, failed, terms, challenge[1]))

    # Where the challenger reads a column in another way, the version's own reading comes first and is kept.
    by_name = {rule.name: rule for rule in reversed(columns)}
    stored = [rule for rule in columns if by_name[rule.name] == rule] if recorder.settings.store_inputs else []
    groups = _as_objects(columns[by_name[terms.group]]).tolist() if terms.group else []
    targets = predictor.bundle.pipeline.space.targets
    predicted = {
        target.name: predicted_values(target, values) for target, values in zip(targets, predictions, strict=False)
    }
    logged, generated = np.array(ids, object)[order], np.ones(len(order), bool)
    if recorder.settings.id_column:
        generated = np.array([row_id.startswith(recorder.ids.prefix) for row_id in logged])
    return Batch(
        ids=logged,
        answers=answers,
        bins=reference.bins(frame, predicted) if reference else np.empty((len(order), 0)),
        hashes=row_hashes(frame, reading.columns),
        generated=generated,
        groups=np.array(list(map(_digest, groups)) if groups else [None] * len(order), object),
        inputs={rule.name: _as_objects(columns[rule]) for rule in stored},
        dates=[rule.name for rule in stored if rule.type == "datetime"],
    )
