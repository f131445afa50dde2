"""What to fit, and the half of a fit that comes before the algorithm."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from algorithms.base import Algorithm
from algorithms.errors import InputError, all_constant, quote
from algorithms.features.encoder import Encoder, Preprocessing
from algorithms.features.frame import Frame
from algorithms.features.grouping import Grouping, by_first_appearance, group_numbers
from algorithms.features.target_encoding import Supervision
from algorithms.features.weights import read_weights
from algorithms.matrix import Cost, Data, Target
from algorithms.numerics.arrays import Array, Ints
from algorithms.pipeline.calibration import CalibrationMethod
from algorithms.pipeline.outputs import OutputStep
from algorithms.pipeline.target_transform import TargetTransform, transform_target
from algorithms.schema import Label, Task


@dataclass(frozen=True)
class PipelineSpec:
    """All that a fit needs besides its rows."""

    algorithm: Algorithm
    task: Task
    columns: tuple[str, ...]
    targets: Mapping[str, Literal["classification", "regression"]] = field(default_factory=dict)
    preprocessing: Preprocessing = field(default_factory=Preprocessing)
    positive_class: Label | None = None
    seed: int = 0
    group: Grouping | None = None
    time: str | None = None
    weight: str | None = None
    target_transform: TargetTransform | None = None
    """Of every target that is a quantity."""
    calibration: CalibrationMethod | None = None
    costs: tuple[Cost, ...] = ()
    """Of the only target."""
    outputs: tuple[OutputStep, ...] = ()
    """Already fitted: the model's answers for its own training rows would mislead them."""


def _read_target(frame: Frame, name: str, spec: PipelineSpec) -> tuple[Target, Array]:
    if spec.targets[name] == "regression":
        if spec.target_transform is not None:
            return Target(name, "regression"), transform_target(frame, name, spec.target_transform)
        return Target(name, "regression"), frame.numeric([name])[:, 0]
    labels = frame.labels(name)
    used = sorted(np.flatnonzero(np.bincount(labels.codes)).tolist(), key=labels.levels.__getitem__)
    classes = tuple(labels.levels[code] for code in used)
    if len(classes) < 2:
        rows = "training row" if spec.weight is None else f"training row whose {quote(spec.weight)} is not 0"
        message = f"Every {rows} has the class {quote(classes[0])} in {quote(name)}; two are needed."
        raise InputError("one_class", message, ["target"])
    indexes = np.zeros(len(labels.levels), np.int64)
    indexes[used] = np.arange(len(used))
    positive = 0 if len(classes) == 2 and classes[0] == spec.positive_class else 1
    return Target(name, "classification", classes, positive, spec.costs), indexes[labels.codes]


def _number_groups(frame: Frame, grouping: Grouping | None) -> Ints | None:
    """Each row's group, numbered so that rows outside the frame have no bearing. `None` if every row stands alone.

    Without a grouping, the copies of a row in a bootstrap sample are a group, so that no fit tests one on another.
    """
    if grouping is not None:
        codes = frame.labels(grouping).codes if isinstance(grouping, str) else group_numbers(frame, grouping)
        return by_first_appearance(codes)
    if frame.selection is None or np.diff(frame.selection).all():  # a bootstrap sample has a row's copies side by side
        return None
    return by_first_appearance(frame.selection)


def encode(spec: PipelineSpec, frame: Frame) -> tuple[Encoder, Data]:
    """Fits the encoder, and gives it with the training data that it makes of these `rows_with_weight`."""
    targets = [_read_target(frame, name, spec) for name in spec.targets]
    requirements = spec.algorithm.requirements(spec.task)
    groups = _number_groups(frame, spec.group)
    times = None if spec.time is None else frame.numeric([spec.time])[:, 0]
    weights = None if spec.weight is None else read_weights(frame, spec.weight)
    supervision = Supervision(*targets[0], spec.seed, weights, groups, times) if targets else None
    encoder, x = Encoder.fit(frame, spec.columns, requirements, spec.preprocessing, spec.seed, supervision)
    if x.width == 0 and requirements.encoded:
        raise all_constant()
    space = encoder.space(spec.task, tuple(target for target, _ in targets))
    return encoder, Data(x, tuple(y for _, y in targets), space, frame.rows, spec.seed, weights, groups, times)
