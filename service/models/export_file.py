"""An exported version: its model file, with the version's document in the manifest.

The checksum shows damage, not forgery. So an import checks that the parts agree and that the model runs,
and says of every figure that it is the exporter's. A server does all this in a child.
"""

import hashlib
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import Field, TypeAdapter, ValidationError

from algorithms.errors import InputError, Notice, Notices, quote
from algorithms.features.frame import NUMBER_TYPES
from algorithms.features.images import PixelEncoder
from algorithms.numerics.arrays import require
from algorithms.schema import Json
from service.models.bundle import Bundle
from service.models.certificates import combine, recertify
from service.models.schemas import Refutation, Version, VersionDescription
from service.models.stored import StoredVersion
from service.store import model_file
from service.store.backend import parse_document

_REPORTED = "The results and counts behind these figures are as reported by the exporter."
# Another release may word a certificate otherwise, or know other bounds. These are written anew, not compared.
_REWRITTEN = ("statement", "assumptions", "training_bounds")
_TOLERANCE = 1e-6
_TRIAL_ROWS = 2
_REFUTATIONS = TypeAdapter[list[Refutation]](Annotated[list[Refutation], Field(max_length=100)])


@dataclass(frozen=True)
class Export:
    """What an export holds."""

    bundle: Bundle
    version: Version
    document: Json
    """The version as its exporter showed it."""
    refutations: list[Refutation]


@dataclass(frozen=True)
class Imported:
    """An export that has passed the checks of an import."""

    description: VersionDescription
    fingerprint: str
    """The model file's hash. The exporter's cannot be checked, and would let a changed model pass for a known one."""
    refutations: list[Refutation]


def write(stored: StoredVersion, destination: Path) -> None:
    """Writes a version's export."""
    manifest, arrays = model_file.loads(stored.file.path.read_bytes())
    version = parse_document(stored.document)
    if stored.refutations:
        version["refutations"] = _REFUTATIONS.dump_python(stored.refutations, mode="json")
    destination.write_bytes(model_file.dumps({**manifest, "version": version}, arrays))


def _require_same(field: str, claimed: object, actual: object) -> None:
    if claimed != actual:
        raise ValueError(f"its version's {field} is not that of its model")


def _check_description(version: Version, bundle: Bundle) -> None:
    pipeline, inputs, targets = bundle.pipeline, bundle.reading.inputs, bundle.pipeline.space.targets
    _require_same("algorithm", version.algorithm, pipeline.algorithm)
    _require_same("threshold", version.threshold, pipeline.threshold)
    _require_same(
        "list of inputs",
        [(column.name, column.type, column.image_shape) for column in version.inputs],
        [(rule.name, rule.type, rule.image_shape) for rule in inputs],
    )
    _require_same("list of capabilities", set(version.capabilities), bundle.capabilities)
    _require_same("count of rows", version.rows.train, len(bundle.record.training_hashes))
    _require_same("target", version.recipe.targets, [target.name for target in targets])
    _require_same("list of features", version.recipe.features, [rule.name for rule in inputs])
    _require_same("dataset", version.recipe.dataset, version.dataset)
    _require_same("delta", version.recipe.delta, bundle.delta)
    _require_same("certificate", version.certificate is not None, bool(bundle.record.evidence))
    parts = {target.name: (target.task, list(target.classes) or None) for target in targets}
    claimed = {name: (part.task, part.classes) for name, part in (version.targets or {}).items()}
    _require_same("list of targets", claimed, parts if len(parts) > 1 else {})
    whole = ("multi_target", None) if len(parts) > 1 else next(iter(parts.values()), (pipeline.space.task, None))
    _require_same("task or list of classes", (version.task, version.classes), whole)


def _check_parts(bundle: Bundle) -> None:
    """Checks what predictions and reports take for granted of a model that was trained here."""
    record, targets = bundle.record, bundle.pipeline.space.targets
    numbers = {rule.name for rule in bundle.reading.inputs if rule.type in NUMBER_TYPES}
    labels = {rule.name for rule in bundle.reading.inputs} - numbers
    shapes = {rule.name: rule.image_shape for rule in bundle.reading.inputs if rule.type == "image"}
    rules = *bundle.reading.inputs, *bundle.reading.others
    require(all((rule.type == "image") == bool(rule.image_shape) for rule in rules), "a shape for images alone")
    for step in (step for part in bundle.pipeline.parts for step in part.encoder.column_steps):
        kind, inputs = ("number", numbers) if step.reads_numbers else ("label", labels)
        require(inputs.issuperset(step.inputs), f"an input for each {kind}")
        if isinstance(step, PixelEncoder):
            require(shapes.get(step.column) == step.shape, "an input of the shape of its images")
    scored = [rule for rule in bundle.reading.others if rule.name in {target.name for target in targets}]
    quantities = {rule.name for rule in scored if rule.type in NUMBER_TYPES}
    of_holdouts = [evidence.threshold.chosen_on.sketch for evidence in record.evidence if evidence.threshold]
    for sketch in filter(None, [record.sketch, *of_holdouts]):
        sketch.check(numbers | quantities, labels | {rule.name for rule in scored})
    require(len(record.commonest) == len(targets), "a baseline for each target")
    require(len(record.plot_samples) == max(1, len(targets)), "plots for each target")
    require(
        {rule.name for rule in bundle.reading.others} >= {target.name for target in targets}, "a rule for each target"
    )
    for evidence, target in zip(record.evidence, targets, strict=False):
        require(evidence.threshold is None or evidence.threshold.label in target.classes, "a threshold for a class")
        require((evidence.costs is None) == (not target.costs), "a cost bound for a model with costs, and no other")
    for plots in record.plot_samples:
        for series in plots:
            series.check()


def _predict_trial_rows(bundle: Bundle) -> None:
    """Predicts blank rows, so that a model that would crash does so here rather than in the server."""
    pipeline, blank = bundle.pipeline, [None] * len(bundle.reading.inputs)
    frame = bundle.reading.reader().read_json({"rows": [blank] * _TRIAL_ROWS}, absent_is_missing=False)
    x = pipeline.encoder.transform(frame)
    for index, target in enumerate(pipeline.space.targets or [None]):
        prediction = pipeline.predict(x, pipeline.capabilities(index), index)
        require(len(prediction.values) == _TRIAL_ROWS, "a prediction for each row")
        if target is not None and prediction.scores is not None:
            require(prediction.scores.shape[1] == len(target.classes), "a score for each class")
    pipeline.parameters()


def _as_reported(bundle: Bundle) -> Bundle:
    """Marks the evidence as the exporter's word, so that a certificate at any δ says so."""
    evidence = []
    for holdout in bundle.record.evidence:
        training = holdout.training
        training = training and replace(training, assumptions=training.assumptions.stating(_REPORTED))
        evidence.append(replace(holdout, assumptions=holdout.assumptions.stating(_REPORTED), training=training))
    return replace(bundle, record=replace(bundle.record, evidence=tuple(evidence)))


def _agrees(claimed: Any, actual: Any) -> bool:
    match claimed, actual:
        case dict(), dict():
            return all(_agrees(value, actual.get(key)) for key, value in claimed.items() if key not in _REWRITTEN)
        case list(), list():
            return len(claimed) == len(actual) and all(map(_agrees, claimed, actual))
        case float(), float():
            return math.isclose(claimed, actual, rel_tol=_TOLERANCE)
    return bool(claimed == actual)


def _certified_again(version: Version, bundle: Bundle) -> Version:
    """The version with the certificates that follow from the evidence, if their figures agree with its own."""
    certificates = recertify(version, bundle, bundle.delta)
    claimed = version.certificate and version.certificate.model_dump(mode="json", exclude_unset=True)
    if (whole := combine(certificates)) is None or not _agrees(claimed, whole.model_dump(mode="json")):
        raise ValueError("its certificate does not follow from its holdout's results")
    targets = version.targets and {
        name: part.model_copy(update={"certificate": certificates[name]}) for name, part in version.targets.items()
    }
    return version.model_copy(update={"certificate": whole, "targets": targets})


@contextmanager
def _refusing(refuse: Callable[[str], InputError]) -> Iterator[None]:
    """Turns whatever shows that a file is not a sound export into `refuse(reason)`."""
    try:
        with Notices(), np.errstate(all="ignore"):
            yield
    except ValidationError as error:
        first = error.errors()[0]
        raise refuse(f"{'.'.join(map(str, first['loc'])) or error.title}: {first['msg']}") from None
    except ValueError as error:
        raise refuse(str(error)) from None
    except (MemoryError, OSError):
        raise
    except Exception as error:  # parts that do not fit together can fail in any way
        raise refuse(f"its model does not run ({type(error).__name__})") from None


def read(data: bytes, refuse: Callable[[str], InputError]) -> Export:
    """Opens an export, and checks that its parts agree."""
    with _refusing(refuse):
        claimed = model_file.loads(data)[0].get("version")
        if not isinstance(claimed, dict):
            raise ValueError("it describes no version")
        bundle = Bundle.loads(data)
        refutations = _REFUTATIONS.validate_python(claimed.pop("refutations", []))
        for found in refutations:
            text = found.reference + found.message
            is_plain = text.isprintable() and len(found.reference) <= 200 and len(text) <= 2000
            require(is_plain, "short, plain refutations")
            require(found.refuted_at.tzinfo and 1970 < found.refuted_at.year < 9999, "a time for each refutation")
        version = Version.model_validate(claimed)
        _check_description(version, bundle)
        _check_parts(bundle)
    return Export(bundle, version, claimed, refutations)


def _describe_imported(version: Version, bundle: Bundle) -> VersionDescription:
    origin = f"This was version {version.version} of {quote(version.model)} where it was exported."
    notice = Notice("imported", f"{origin} Its figures are as reported by the exporter, and its dataset may be absent.")
    if bundle.record.evidence:
        version = _certified_again(version, bundle)
    fields = {name: getattr(version, name) for name in VersionDescription.model_fields}
    fields["warnings"] = [*(warning for warning in version.warnings if warning.code != notice.code), notice]
    return VersionDescription.model_construct(**fields)


def refusal(reason: str) -> InputError:
    """The error for a file that cannot be imported."""
    message = f"The file cannot be imported: {reason.rstrip('.')}. Send an export exactly as it was downloaded."
    return InputError("invalid_model_file", message)


def check_import(upload: Path, destination: Path) -> Imported:
    """Checks an export, and writes the model file to store."""
    export = read(upload.read_bytes(), refusal)
    with _refusing(refusal):
        bundle = _as_reported(export.bundle)
        _predict_trial_rows(bundle)
        description, file = _describe_imported(export.version, bundle), bundle.dumps()
    destination.write_bytes(file)
    return Imported(description, hashlib.sha256(file).hexdigest()[:32], export.refutations)
