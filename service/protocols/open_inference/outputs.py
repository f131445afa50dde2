"""The tensors that a version offers, and their values in an answer."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal, NotRequired, TypedDict

import numpy as np
import orjson

from algorithms.base import Capability
from algorithms.schema import Label
from service.models.bundle import Bundle
from service.predictions.replies import LazyArray, listed, predicted
from service.predictions.results import TargetPredictions
from service.protocols.open_inference.inputs import DTYPES, LENGTH
from service.protocols.open_inference.schemas import Datatype

Need = Capability | Literal["max_error"] | None
"""The option that an output needs."""

# By the field of `TargetPredictions` that holds each. scikit-learn's names are used where it has one, as in MLServer.
_KINDS: dict[str, tuple[str, Need]] = {
    "values": ("predict", None),
    "probabilities": ("predict_proba", "probabilities"),
    "scores": ("decision_function", "scores"),
    "intervals": ("predict_interval", "coverage"),
    "sets": ("predict_set", "coverage"),
    "confident": ("predict_confident", "max_error"),
}


def _type_of(labels: Sequence[Label]) -> Datatype:
    kinds = set(map(type, labels))
    return "BYTES" if str in kinds else "FP64" if float in kinds else "INT64" if int in kinds else "BOOL"


def _framed(text: str) -> bytes:
    encoded = text.encode()
    return LENGTH.pack(len(encoded)) + encoded


class Tensor(TypedDict):
    """An input or an output, as the protocol writes it."""

    name: str
    datatype: Datatype
    shape: list[int]
    parameters: NotRequired[dict[str, str | int]]
    data: NotRequired[object]


@dataclass(frozen=True)
class Output:
    """A tensor that a version offers."""

    name: str
    field: str
    """The field of `TargetPredictions` that holds its values."""
    needs: Need
    target: int
    """The index of its target."""

    def describe(self, targets: Sequence[TargetPredictions], rows: int) -> Tensor:
        """The tensor without its values. Of `targets` it needs only the predictions and the probabilities."""
        part = targets[self.target]
        if self.field == "values":
            numbers: Datatype = "INT64" if part.task == "clustering" else "FP64"
            datatype = numbers if part.labels is None else _type_of(part.classes)
            return {"name": self.name, "datatype": datatype, "shape": [rows, part.values[0].size]}
        if self.field == "intervals":
            return {"name": self.name, "datatype": "FP64", "shape": [rows, 2]}
        if self.field == "confident":
            return {"name": self.name, "datatype": "BOOL", "shape": [rows, 1]}
        return {
            "name": self.name,
            "datatype": "BOOL" if self.field == "sets" else "FP64",
            "shape": [rows, len(part.classes)],
            "parameters": {"classes": orjson.dumps(part.classes).decode()},
        }

    def as_json(self, targets: Sequence[TargetPredictions]) -> Tensor:
        """The tensor with its values in `data`."""
        part = targets[self.target]
        tensor = self.describe(targets, len(part.values))
        values = predicted(part) if self.field == "values" else getattr(part, self.field)
        tensor["data"] = values.ravel() if isinstance(values, np.ndarray) else values
        return tensor

    def as_binary(self, targets: Sequence[TargetPredictions]) -> tuple[Tensor, Iterable[bytes]]:
        """The tensor, and the bytes that are to follow the JSON."""
        part = targets[self.target]
        tensor, values = self.describe(targets, len(part.values)), getattr(part, self.field)
        if tensor["datatype"] == "BYTES":
            counts = np.bincount(values)
            classes = part.classes
            framed = {code: _framed(str(classes[code])) for code in np.flatnonzero(counts).tolist()}
            size = sum(int(counts[code]) * len(raw) for code, raw in framed.items())
            pieces = LazyArray(len(values), values.__getitem__).pieces(
                lambda codes: b"".join(map(framed.__getitem__, codes.tolist()))
            )
        else:
            dtype = DTYPES[tensor["datatype"]]
            if self.field == "values" and part.labels is not None:
                values = part.labels.astype(dtype)[values]
            size = values.size * dtype.itemsize
            pieces = LazyArray(len(values), values.__getitem__).pieces(lambda rows: np.asarray(rows, dtype).tobytes())
        tensor.setdefault("parameters", {})["binary_data_size"] = size
        return tensor, pieces


IDS = "ids"
"""The output that names each row, which a model has while it has a monitor."""


def describe_ids(rows: int) -> Tensor:
    """The tensor of ids, without its values."""
    return {"name": IDS, "datatype": "BYTES", "shape": [rows, 1]}


def ids_tensor(ids: Sequence[str], is_binary: bool) -> tuple[Tensor, Iterable[bytes] | None]:
    """The tensor of ids, and any bytes that are to follow the JSON."""
    tensor = describe_ids(len(ids))
    if not is_binary:
        tensor["data"] = listed(ids)
        return tensor, None
    pieces = partial(LazyArray(len(ids), ids.__getitem__).pieces, lambda some: b"".join(map(_framed, some)))
    tensor["parameters"] = {"binary_data_size": sum(map(len, pieces()))}
    return tensor, pieces()


def offered(bundle: Bundle) -> dict[str, Output]:
    """The version's outputs by name. With several targets, each name ends in a colon and the target's."""
    targets = bundle.pipeline.space.targets
    outputs = {}
    for index, target in enumerate(targets or [None]):
        available: set[Need] = {None, *bundle.pipeline.capabilities(index), *(bundle.capabilities & {"coverage"})}
        if bundle.record.options and bundle.record.options[index].abstention is not None:
            available.add("max_error")
        suffix = f":{target.name}" if target and len(targets) > 1 else ""
        unsuited = "intervals" if target and target.classes else "sets"
        for field, (name, needs) in _KINDS.items():
            if needs in available and field != unsuited:
                outputs[name + suffix] = Output(name + suffix, field, needs, index)
    return outputs
