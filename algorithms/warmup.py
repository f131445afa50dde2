"""Compiles the kernels ahead of the first job, by training everything on a tiny table.

`python -m algorithms.warmup` does it by hand, as the container image's build does.
"""

from contextlib import suppress

import numpy as np
from llvmlite.binding import get_host_cpu_name

from algorithms.base import Algorithm, Size
from algorithms.catalog import CATALOG
from algorithms.errors import InputError, Notices
from algorithms.features.frame import Frame, Labels
from algorithms.numerics.arrays import Floats
from algorithms.numerics.jit import CACHE_DIRECTORY
from algorithms.pipeline import Blueprint, Pipeline
from algorithms.schema import ColumnType, Task

_ROWS = 60
_CLASSES = ("a", "b", "c")
_NUMBERS = ("x1", "x2", "x3", "x4")
_FEATURES = (*_NUMBERS, "colour", "note")


def _sample() -> Frame:
    group = np.arange(_ROWS, dtype=np.int32) % len(_CLASSES)
    values = np.random.default_rng(0).normal(8.0 * group + 20, 1, (len(_NUMBERS) + 1, _ROWS))
    numbers = zip([*_NUMBERS, "regression"], values, strict=True)
    labels = Labels(group, _CLASSES)
    columns: dict[str, tuple[ColumnType, Floats | Labels]] = {name: ("numeric", row) for name, row in numbers}
    columns.update(colour=("categorical", labels), note=("text", labels), classification=("categorical", labels))
    return Frame.of(columns)


def _exercise(algorithm: Algorithm, task: Task, frame: Frame) -> None:
    """With and without the columns that are not numbers, since those often choose another method."""
    usable = [name for name in _FEATURES if frame.columns[name].type in algorithm.needs(task).types]
    for columns in dict.fromkeys([_NUMBERS, tuple(usable)]):
        size = Size(task, _ROWS, len(columns), classes=_CLASSES if task == "classification" else ())
        targets = {str(task): task} if task in ("classification", "regression") else {}
        with suppress(InputError), Notices():
            pipeline, x = Pipeline.fit(Blueprint(algorithm.prepare(size), task, columns, targets), frame)
            pipeline.predict(x, pipeline.capabilities())


def compile_all() -> None:
    """Returns at once if it was done for this code and this kind of processor."""
    done = CACHE_DIRECTORY / f"compiled-for-{get_host_cpu_name()}"
    if done.exists():
        return
    frame = _sample()
    for algorithm in CATALOG.values():
        for task in algorithm.tasks:
            for settings in algorithm.variants(task):
                _exercise(algorithm.model_validate(settings), task, frame)
    done.touch()


if __name__ == "__main__":
    compile_all()
