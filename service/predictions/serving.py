"""The path that every protocol's predictions take.

Parsing and framework overhead dwarf the arithmetic, so it has as little of both as it can.
"""

import zlib
from dataclasses import dataclass
from functools import lru_cache
from typing import Protocol, TypeVar
from urllib.parse import parse_qsl

from fastapi.exceptions import RequestValidationError
from pydantic import ValidationError
from python_multipart.multipart import parse_options_header
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response

from algorithms.errors import Notice, Notices, quote
from algorithms.features.frame import Frame
from algorithms.schema import Json, Schema
from service.errors import TooLarge, Unparsable
from service.models.bundle import Bundle, Reading
from service.predictions.cache import Address, PredictorCache, Route
from service.predictions.columns import ColumnReader
from service.predictions.predictor import Predictor
from service.predictions.schemas import PredictOptions
from service.resources import Resources
from service.tables.bodies import read_csv_body
from service.web import bodies
from service.web.answers import json_response
from service.web.routing import refuse_unknown_options
from service.workspace import open_workspace, run_heavy

Asked = TypeVar("Asked")
Options = TypeVar("Options", bound=Schema)

# Parsing holds the GIL, so a thread would not keep a larger body from stalling every other caller.
INLINE_JSON_BYTES = 1 << 20
INLINE_CSV_BYTES = 1 << 14
_TOO_LARGE = "Upload the rows as a dataset and POST /v1/batch-predictions."


@dataclass(slots=True)
class Outcome:
    model: str
    version: int
    bundle: Bundle
    answer: Json
    """As `Predictor.answer` gives it."""
    warnings: list[Notice]


class Codec(Protocol[Asked]):
    """How one request is read and answered. It and what it reads are picklable."""

    @property
    def inline_bytes(self) -> int:
        """A larger body is read in a child process."""

    def read(self, body: bytes, reader: ColumnReader) -> tuple[Frame, Asked]:
        """The rows, and whatever else the request asks."""

    def options(self, asked: Asked, bundle: Bundle) -> PredictOptions: ...

    def write(self, asked: Asked, outcome: Outcome) -> Response: ...


def parse_query(query: bytes, schema: type[Options]) -> Options:
    given = dict(parse_qsl(query.decode("latin-1"), keep_blank_values=True))
    refuse_unknown_options(given, schema.model_fields)
    try:
        return schema.model_validate(given)
    except ValidationError as error:
        raise RequestValidationError([{**one, "loc": ("query", *one["loc"])} for one in error.errors()]) from None


@dataclass(frozen=True)
class _Native:
    query: PredictOptions
    is_csv: bool
    charset: str | None

    @property
    def inline_bytes(self) -> int:
        return INLINE_CSV_BYTES if self.is_csv else INLINE_JSON_BYTES

    def read(self, body: bytes, reader: ColumnReader) -> tuple[Frame, PredictOptions]:
        absent_is_missing = self.query.absent == "missing"
        if self.is_csv:
            return read_csv_body(body, reader, absent_is_missing, self.charset), self.query
        try:
            # The reader refuses any value that is nested, so there is no need to walk the document for depth.
            document = bodies.parse_json(body, max_depth=None)
        except Unparsable as error:
            if body.lstrip().startswith((b"{", b"[")):
                raise
            raise Unparsable(error.code, f"{error} If it is CSV, send it with Content-Type: text/csv.") from None
        return reader.read_json(document, absent_is_missing), self.query

    def options(self, asked: PredictOptions, bundle: Bundle) -> PredictOptions:
        return asked

    def write(self, asked: PredictOptions, outcome: Outcome) -> Response:
        return json_response(
            {"model": outcome.model, "version": outcome.version, **outcome.answer, "warnings": outcome.warnings}
        )


@lru_cache(256)
def _native(query: bytes, content_type: str) -> _Native:
    media_type, parameters = parse_options_header(content_type.lower())
    charset = parameters.get(b"charset", b"").decode("latin-1")
    # Clients declare UTF-8 by habit, whatever the file, so that claim is left for the bytes to bear out.
    return _Native(
        parse_query(query, PredictOptions), media_type == b"text/csv", None if charset == "utf-8" else charset
    )


def _inflate(body: bytes, encoding: str, limit: int) -> bytes:
    if encoding not in ("gzip", "x-gzip", "deflate"):
        raise Unparsable("unknown_encoding", f"Content-Encoding is {quote(encoding)}. Use gzip, deflate or none.")
    stream = zlib.decompressobj(zlib.MAX_WBITS | 32)  # takes either header
    try:
        inflated = stream.decompress(body, limit + 1)
    except zlib.error:
        inflated = b""
    if len(inflated) > limit:
        raise TooLarge("too_large", f"The body unpacks to more than the limit of {limit:,} bytes. {_TOO_LARGE}")
    if not stream.eof or stream.unused_data:
        raise Unparsable("invalid_encoding", f"The body is not one whole {encoding} stream, as Content-Encoding says.")
    return inflated


def _read_afresh(codec: Codec[Asked], body: bytes, reading: Reading) -> tuple[Frame, Asked]:
    return codec.read(body, ColumnReader(reading))


class Serving:
    def __init__(self, resources: Resources) -> None:
        self._resources = resources
        self.predictors = PredictorCache(resources.database, resources.settings.model_cache_bytes)

    async def find(self, address: Address) -> tuple[Route, Predictor]:
        return self.predictors.peek(address) or await run_in_threadpool(self.predictors.fetch, address)

    async def predict(self, request: Request, address: Address) -> Response:
        """Answers in the service's own protocol."""
        codec = _native(request.scope["query_string"], request.headers.get("content-type", ""))
        return await self.serve(request, address, codec)

    async def serve(self, request: Request, address: Address, codec: Codec[Asked]) -> Response:
        route, predictor = await self.find(address)
        bundle, limit = predictor.bundle, self._resources.settings.max_prediction_bytes
        body = await bodies.read(request, limit, _TOO_LARGE)
        for header, value in request.scope["headers"]:
            if header == b"content-encoding" and value.lower() not in (b"", b"identity"):
                body = await run_in_threadpool(_inflate, body, value.decode("latin-1").lower(), limit)
        with Notices() as notices:
            if len(body) <= codec.inline_bytes:
                frame, asked = codec.read(body, predictor.reader)
            else:
                frame, asked = await run_heavy(self._read_apart, codec, body, bundle.reading)
            options = codec.options(asked, bundle)
            predictor.check(options)

            def respond() -> Response:
                answer = predictor.answer(frame, options)
                return codec.write(asked, Outcome(address[0], route.number, bundle, answer, route.notices + notices))

            return respond() if predictor.is_quick(len(frame), options) else await run_in_threadpool(respond)

    def _read_apart(self, codec: Codec[Asked], body: bytes, reading: Reading) -> tuple[Frame, Asked]:
        with open_workspace(self._resources) as workspace:
            return workspace.call(_read_afresh, codec, body, reading)
