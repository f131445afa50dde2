"""Tells a search's candidates apart by the settings in which they differ."""

import json
from collections import defaultdict
from collections.abc import Sequence
from typing import TypeVar

from pydantic import JsonValue

from algorithms.base import Algorithm
from algorithms.features.encoder import Preprocessing
from algorithms.planning.grids import STEP_PREFIX
from algorithms.selection.results import CandidateResult
from algorithms.studies.bias_variance import Decomposition
from service.pages.figures import Cell
from service.pages.wording import label

Candidate = TypeVar("Candidate", CandidateResult, Decomposition)


def spell_setting(value: JsonValue, most: int = 40) -> str:
    """A setting's value, in four digits or at most `most` characters."""
    return f"{value:.4g}" if isinstance(value, float) else label(value, most)


def _steps(preprocessing: Preprocessing | None) -> dict[str, JsonValue]:
    """The settings of the preprocessing, by the names that a grid gives them."""
    return {STEP_PREFIX + step: value for step, value in preprocessing or ()}


def settings_of(candidate: CandidateResult | Decomposition) -> dict[str, JsonValue]:
    """The settings of a candidate's algorithm, and of its own preprocessing."""
    return candidate.algorithm.model_dump(mode="json") | _steps(candidate.preprocessing)


def _varied_settings(algorithms: Sequence[Algorithm]) -> dict[str, list[str]]:
    """For each algorithm's name, the settings in which its candidates differ."""
    by_name = defaultdict[str, list[dict[str, object]]](list)
    for algorithm in algorithms:
        by_name[algorithm.name].append(algorithm.model_dump(mode="json"))
    return {
        name: [key for key, value in first.items() if any(other[key] != value for other in others)]
        for name, (first, *others) in by_name.items()
    }


def describe_differences(algorithms: Sequence[Algorithm]) -> list[str]:
    """For each algorithm, the settings in which those of its name differ, as `key=value, ...`."""
    varied = _varied_settings(algorithms)

    def describe(algorithm: Algorithm) -> str:
        values = algorithm.model_dump(mode="json")
        return ", ".join(f"{key}={spell_setting(values[key], 80)}" for key in varied[algorithm.name])

    return list(map(describe, algorithms))


def names_of(candidates: Sequence[Candidate]) -> list[Cell]:
    """Each algorithm's name, with the settings and own steps in which it differs from others of that name."""
    taken = defaultdict[object, set[str]](set)
    for candidate in candidates:
        for step, value in _steps(candidate.preprocessing or Preprocessing()).items():
            taken[candidate.algorithm.name, step].add(json.dumps(value))

    def named(candidate: Candidate, differences: str) -> Cell:
        name, own = candidate.algorithm.name, _steps(candidate.preprocessing)
        notes: list[str] = [differences] if differences else []
        notes += [f"{step}={spell_setting(value)}" for step, value in own.items() if len(taken[name, step]) > 1]
        return Cell(name, ", ".join(notes))

    return list(map(named, candidates, describe_differences([candidate.algorithm for candidate in candidates])))
