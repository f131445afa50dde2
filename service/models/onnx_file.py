"""A version as an ONNX model, with its certificate as metadata. All this runs in a child."""

from collections.abc import Iterable
from importlib import metadata
from pathlib import Path

from pydantic_core import to_json

from algorithms.to_onnx.features import InputColumn
from algorithms.to_onnx.pipeline import convert
from service.models.certificates import by_target, combine, with_refutation
from service.models.schemas import Version
from service.models.stored import StoredVersion
from service.tables.schemas import ColumnRule
from service.tables.values import missing_numbers, missing_words

_FACTS = {"model", "version", "description", "tags", "task", "classes", "threshold"}


def _column(rule: ColumnRule) -> InputColumn:
    if rule.type in ("datetime", "boolean"):
        return InputColumn(is_string=False)
    if rule.type == "numeric" or rule.labels == "number":
        return InputColumn(is_string=False, gaps=missing_numbers(rule))
    return InputColumn(is_string=True, gaps=missing_words(rule))


def _metadata(stored: StoredVersion, version: Version, input_names: Iterable[str]) -> dict[str, str]:
    """The graph's metadata, with each value as JSON."""
    facts = version.model_dump(mode="json", include=_FACTS)
    facts["inputs"] = [
        {"name": name, "column": column.name, "type": column.type}
        for name, column in zip(input_names, version.inputs, strict=True)
    ]
    facts["targets"] = version.targets and {
        name: {"task": part.task, "classes": part.classes} for name, part in version.targets.items()
    }
    facts["certificate"] = combine(with_refutation(by_target(version), stored))
    facts["refutations"] = stored.refutations
    return {name: to_json(fact).decode() for name, fact in facts.items()}


def write(stored: StoredVersion, destination: Path) -> None:
    """Writes the model. Raises `InputError` if it has a step that cannot be converted, or is too large."""
    from algorithms.to_onnx.serialization import to_model  # noqa: PLC0415  (needs the extra)

    bundle, version = stored.bundle(), stored.version()
    inputs, outputs = convert(bundle.pipeline, {rule.name: _column(rule) for rule in bundle.reading.inputs})
    model = to_model(inputs, outputs, _metadata(stored, version, inputs))
    model.producer_name, model.producer_version = "boundwise", metadata.version("boundwise")
    model.graph.name, model.model_version = version.model, version.version
    destination.write_bytes(model.SerializeToString())
