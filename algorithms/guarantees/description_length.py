"""What a pipeline took from its training rows besides the model, priced in bits.

A training bound needs a class that was fixed beforehand. Write each choice that the rows made in a prefix code
and multiply δ by 2^-bits: the bound then holds for all the classes that could have been chosen, at once.
"""

import math
from collections.abc import Sequence
from typing import get_args

import numpy as np

from algorithms.features.categories import CategoryEncoder
from algorithms.features.encoder import Encoder
from algorithms.features.frame import Frame
from algorithms.features.grouping import Sampling, grouping_of
from algorithms.features.numbers import DatePart, NumberEncoder
from algorithms.features.projection import Projection
from algorithms.features.weights import rows_with_weight
from algorithms.features.words import WordEncoder
from algorithms.guarantees.assumptions import training_assumptions
from algorithms.guarantees.evidence import TrainingEvidence, one_row_a_group
from algorithms.guarantees.overlap import KnownRows
from algorithms.matrix import Matrix, spell
from algorithms.numerics.gram import column_means
from algorithms.pipeline import Pipeline
from algorithms.pipeline.outputs import Threshold
from algorithms.schema import Label
from algorithms.scoring.outcomes import Outcome
from algorithms.theory.binomial import log_choose
from algorithms.theory.bound import LN_2, MAX_ROWS
from algorithms.theory.hypotheses import DOUBLE_BITS, Domain, size_bits

_PRICED_STEPS = NumberEncoder, CategoryEncoder, WordEncoder, Projection, Threshold
_DATE_PARTS = len(get_args(DatePart))
_FIXED = (
    "The columns' types, the target's classes and the candidates were fixed before the rows were seen. "
    "What else the rows chose is paid for in ln_delta."
)


def _spelling(labels: Sequence[Label]) -> int:
    """Bytes that UTF-8 never uses end each label, giving its type, and end the list."""
    return 8 * (1 + sum(1 + len(spell(label).encode(errors="surrogatepass")) for label in labels))


def _category_bits(category: CategoryEncoder, frame: Frame) -> int:
    """Which categories were seen, and whether a gap was."""
    if frame.columns[category.column].type == "boolean":
        return 3
    return 1 + _spelling(category.kept) + _spelling(category.pooled)


def _domain(encoder: Encoder, x: Matrix, frame: Frame, classes: int) -> Domain:
    features, numbers = encoder.stages[0], encoder.steps_of(NumberEncoder)[0]
    has_gaps = np.isnan(column_means(x.dense)[: len(numbers.features)]) if numbers.fill is None else False
    spellings = {step.column: _category_bits(step, frame) for step in encoder.steps_of(CategoryEncoder)}
    return Domain(
        tuple(len(feature.levels) for feature in features),
        tuple(spellings.get(feature.column, 0) for feature in features),
        int(np.count_nonzero(has_gaps)),
        bool(encoder.matrix_steps),
        classes,
    )


def _encoding_bits(pipeline: Pipeline, domain: Domain, frame: Frame, some_weightless: bool) -> float:
    """The columns left out, those with gaps and their medians, the parts of dates, and the vocabularies.

    The median of a column that had no gap is free: bound the model that counts as wrong on any row with a gap
    there, which has the same training errors and no smaller a true error.
    """
    encoder, numbers = pipeline.encoder, pipeline.encoder.steps_of(NumberEncoder)[0]
    offered = len(frame.columns) - len(pipeline.space.targets)
    unused = offered - sum(len(step.inputs) for step in encoder.column_steps)
    medians = len(
        numbers.indicated if pipeline.algorithm.requirements(pipeline.space.task).derived else numbers.columns
    )
    if some_weightless and numbers.fill is not None:
        # Rows without weight are counted yet not fitted, so their gaps take medians that no indicator shows.
        medians = len(numbers.columns)
    return (
        size_bits(unused + 1)
        + log_choose(offered, unused) / LN_2
        + (1 + len(numbers.columns) if medians or domain.gaps else 1)
        + DOUBLE_BITS * medians
        + _DATE_PARTS * len(numbers.dates)
        + sum(_spelling(text.vocabulary) for text in encoder.steps_of(WordEncoder))
    )


def _is_priced(pipeline: Pipeline) -> bool:
    """Whether this module accounts for all that each step takes from the rows. If not, no bound can be claimed."""
    encoder = pipeline.encoder
    steps = [*encoder.column_steps, *encoder.matrix_steps, *pipeline.outputs]
    return not encoder.raw_columns and all(type(step) in _PRICED_STEPS for step in steps)


def description_length(
    pipeline: Pipeline,
    target: int,
    x: Matrix,
    frame: Frame,
    outcome: Outcome,
    sampling: Sampling,
    known: KnownRows,
    candidates: int,
) -> TrainingEvidence | None:
    """The evidence for a classifier's training bounds, or `None` if its class has no finite capacity.

    The pipeline was the best of so many `candidates`. `frame` holds its training rows, and `x` their encoding.
    """
    classes = len(outcome.target.classes)
    # A class whose rows all weigh nothing is missing from the model, by a choice that is not priced.
    if not classes or classes != len(pipeline.targets[target].classes) or not _is_priced(pipeline):
        return None
    domain = _domain(pipeline.encoder, x, frame, classes)
    if (hypotheses := pipeline.model.head(target).hypotheses(domain)) is None:
        return None
    some_weightless = len(rows_with_weight(frame, sampling.weight)) < len(frame)
    shared = math.log2(candidates) + _encoding_bits(pipeline, domain, frame, some_weightless)
    categories = sum(_category_bits(category, frame) for category in pipeline.encoder.steps_of(CategoryEncoder))
    losses = outcome.losses[one_row_a_group(frame, grouping_of(frame, sampling), sampling.seed)]
    vc_dim = hypotheses.vc_dim
    return TrainingEvidence(
        training_assumptions(frame, sampling, known).stating(_FIXED),
        hypotheses.name,
        len(losses),
        int(losses.sum()),
        hypotheses.ln_h,
        vc_dim if classes == 2 and vc_dim is not None and vc_dim <= MAX_ROWS else None,
        shared + categories + sum(map(size_bits, hypotheses.sizes)),
        hypotheses.bits,
        shared,
    )
