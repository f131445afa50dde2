"""Reads a request and writes its answer in the service's own protocol."""

from dataclasses import dataclass
from functools import lru_cache

from python_multipart.multipart import parse_options_header

from algorithms.features.frame import Frame
from service.errors import Unparsable
from service.models.bundle import Bundle
from service.predictions.columns import ColumnReader
from service.predictions.intake import INLINE_CSV_BYTES, INLINE_JSON_BYTES
from service.predictions.replies import Dump, Reply, describe, listed
from service.predictions.results import PredictionResult
from service.predictions.schemas import PredictOptions
from service.tables.bodies import read_csv_body, read_image_body
from service.tables.signatures import file_in_body, signature
from service.web import bodies
from service.web.routing import parse_query


@dataclass(frozen=True)
class NativeCodec:
    """The `Codec` of /predict, for JSON, CSV or an image."""

    query: PredictOptions
    is_csv: bool
    charset: str | None
    is_image: bool = False
    """Whether it says so. An image is also known by its first bytes."""

    @property
    def inline_bytes(self) -> int:
        return INLINE_CSV_BYTES if self.is_csv else INLINE_JSON_BYTES

    def read(self, body: bytes, reader: ColumnReader) -> tuple[Frame, PredictOptions]:
        absent_is_missing = self.query.absent == "missing"
        if reader.images and (self.is_image or signature(body) == "image"):
            return read_image_body(body, reader, absent_is_missing), self.query
        if self.is_csv:
            return read_csv_body(body, reader, absent_is_missing, self.charset), self.query
        if not absent_is_missing and (frame := reader.read_numeric_json(body)) is not None:
            return frame, self.query
        try:
            # The reader refuses any value that is nested, so there is no need to walk the document for depth.
            document = bodies.parse_json(body, max_depth=None)
        except Unparsable as error:
            if body.lstrip().startswith((b"{", b"[")):
                raise
            message = file_in_body(body) or f"{error} If it is CSV, send it with Content-Type: text/csv."
            raise Unparsable(error.code, message) from None
        return reader.read_json(document, absent_is_missing), self.query

    def options(self, asked: PredictOptions, bundle: Bundle) -> PredictOptions:
        return asked

    def write(self, asked: PredictOptions, bundle: Bundle, result: PredictionResult, dump: Dump) -> Reply:
        if len(result.targets) == 1:
            fields = describe(result.targets[0])
        else:
            fields = {"task": "multi_target", "targets": {part.name: describe(part) for part in result.targets}}
        if result.ids is not None:
            fields["ids"] = listed(result.ids)
        return Reply(dump({"model": result.model, "version": result.version, **fields, "warnings": result.warnings}))


@lru_cache(256)
def native_codec(query: bytes, content_type: bytes) -> NativeCodec:
    """The codec for a request with this query string and Content-Type."""
    media_type, parameters = parse_options_header(content_type.lower())
    charset = parameters.get(b"charset", b"").decode("latin-1")
    # Clients declare UTF-8 by habit, whatever the file, so that claim is left for the bytes to bear out.
    declared = None if charset == "utf-8" else charset
    is_csv, is_image = media_type == b"text/csv", media_type.startswith(b"image/")
    return NativeCodec(parse_query(query, PredictOptions), is_csv, declared, is_image)
