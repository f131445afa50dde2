"""Reads an inference request and writes its reply, with the framing that binary tensors need."""

from dataclasses import dataclass
from functools import lru_cache
from itertools import chain
from typing import ClassVar

from algorithms.errors import InputError, listing, quote
from algorithms.features.frame import Frame
from service.errors import Unparsable
from service.models.bundle import Bundle
from service.predictions.columns import ColumnReader
from service.predictions.intake import INLINE_JSON_BYTES
from service.predictions.replies import Dump, Reply
from service.predictions.results import PredictionResult
from service.predictions.schemas import PredictOptions
from service.protocols.common import parse_json, validate
from service.protocols.open_inference.inputs import HEADER, read_tensors
from service.protocols.open_inference.outputs import IDS, Need, Output, ids_tensor, offered
from service.protocols.open_inference.schemas import InferOptions, InferParameters, InferRequest, OutputParameters

_NO_PARAMETERS = InferParameters()
_NO_OUTPUT_PARAMETERS = OutputParameters()
# A value for each parameter that adds outputs.
_EXAMPLE_VALUES = {"coverage": 0.9, "max_error": 0.05}


@dataclass(slots=True)
class Asked:
    """What an inference request says besides its rows."""

    id: str | None
    named: dict[str, bool]
    """Whether each output that the request names is to be binary."""
    binary: bool
    """Whether the default outputs are to be binary, if it names none."""
    options: InferOptions
    """The query's options, overridden by the request's parameters."""

    def outputs(self, bundle: Bundle) -> list[Output]:
        """The outputs that were named or, if none was, the defaults."""
        outputs = offered(bundle)
        if not self.named:
            return [
                output
                for output in outputs.values()
                if output.needs is None or (output.needs in _EXAMPLE_VALUES and getattr(self.options, output.needs))
            ]
        named = [name for name in self.named if name != IDS]
        for name in named:
            if name not in outputs:
                raise InputError(
                    "unknown_output", f"This version has no output {quote(name)}. It has {listing(outputs)}."
                )
            if (needs := outputs[name].needs) in _EXAMPLE_VALUES and not getattr(self.options, needs):
                message = f"The output {quote(name)} needs the parameter {needs}, such as {_EXAMPLE_VALUES[needs]}."
                raise InputError(f"no_{needs}", message)
        return [outputs[name] for name in named]


def _named_outputs(request: InferRequest, binary: bool) -> dict[str, bool]:
    named = {}
    for output in request.outputs or ():
        given = output.parameters or _NO_OUTPUT_PARAMETERS
        if given.classification or given.shared_memory_region:
            message = f"Output {quote(output.name)} asks for Triton's classification or shared memory."
            raise InputError("unsupported_extension", f"{message} This server has neither; ask for the plain tensor.")
        named[output.name] = binary if given.binary_data is None else given.binary_data
    return named


@lru_cache(256)
def _options(needs: frozenset[Need], given: InferOptions) -> PredictOptions:
    return PredictOptions(probabilities="probabilities" in needs, scores="scores" in needs, **dict(given))


@dataclass(slots=True)
class InferenceCodec:
    """The `Codec` of /infer."""

    query: InferOptions
    json_length: str | None
    """The header, as it was sent."""
    inline_bytes: ClassVar[int] = INLINE_JSON_BYTES

    def _split(self, body: bytes) -> tuple[object, memoryview]:
        """The parsed JSON, and the bytes that follow it."""
        given = str(len(body)) if self.json_length is None else self.json_length
        if self.json_length is not None and not (given.isdecimal() and len(given) < 19 and 0 < int(given) <= len(body)):
            message = f"{HEADER} is {quote(given)}, but must be the length of the JSON that starts the body"
            raise Unparsable("invalid_framing", f"{message}, which has {len(body):,} bytes in all.")
        try:
            return parse_json(body[: int(given)]), memoryview(body)[int(given) :]
        except Unparsable as error:
            if b'"binary_data_size"' not in body:
                raise
            raise Unparsable(error.code, f"{error.message} {HEADER} must give the length of the JSON alone.") from None

    def read(self, body: bytes, reader: ColumnReader) -> tuple[Frame, Asked]:
        document, binary = self._split(body)
        request = validate(InferRequest, document)
        given = request.parameters or _NO_PARAMETERS
        named = _named_outputs(request, given.binary_data_output)
        options = self.query
        if request.parameters and (own := given.model_dump(exclude={"binary_data_output"}, exclude_none=True)):
            options = options.model_copy(update=own)
        frame = read_tensors(request.inputs, binary, reader, options.absent == "missing")
        return frame, Asked(request.id, named, given.binary_data_output, options)

    def options(self, asked: Asked, bundle: Bundle) -> PredictOptions:
        return _options(frozenset(output.needs for output in asked.outputs(bundle)), asked.options)

    def write(self, asked: Asked, bundle: Bundle, result: PredictionResult, dump: Dump) -> Reply:
        tensors, binary = [], []
        for output in asked.outputs(bundle):
            if asked.named.get(output.name, asked.binary):
                tensor, raw = output.as_binary(result.targets)
                binary.append(raw)
            else:
                tensor = output.as_json(result.targets)
            tensors.append(tensor)
        if IDS in asked.named or (result.ids is not None and not asked.named):
            if result.ids is None:
                raise InputError("unknown_output", f"A model has the output {quote(IDS)} only while it has a monitor.")
            tensor, framed = ids_tensor(result.ids, asked.named.get(IDS, asked.binary))
            tensors.append(tensor)
            binary += [framed] if framed else []
        reply: dict[str, object] = {"model_name": result.model, "model_version": str(result.version)}
        if asked.id is not None:
            reply["id"] = asked.id
        reply["outputs"] = tensors
        if result.warnings:
            lines = [f"{notice.code}: {notice.message}" for notice in result.warnings]
            reply["parameters"] = {"warnings": "\n".join(lines)}
        if not binary:
            return Reply(dump(reply))
        # The JSON may be too large to keep, so it is written once to learn its length.
        headers = {HEADER: str(sum(map(len, dump(reply))))}
        return Reply(chain(dump(reply), *binary), "application/octet-stream", headers)
