"""The serving path. Parsing and framework overhead dwarf the arithmetic, so it has as little of both as it can."""

from functools import lru_cache
from urllib.parse import parse_qsl

from fastapi.exceptions import RequestValidationError
from pydantic import ValidationError
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response

from algorithms.errors import Notices
from algorithms.features.frame import Frame
from service.models.bundle import Reading
from service.predictions.cache import Address, PredictorCache
from service.predictions.schemas import PredictOptions
from service.resources import Resources
from service.tables.bodies import read_csv_body
from service.tables.rows import RowReader
from service.web import bodies
from service.web.answers import json_response
from service.web.routing import refuse_unknown_options
from service.workspace import open_workspace, run_heavy

# Parsing holds the GIL, so a thread would not keep a larger body from stalling every other caller.
_INLINE_JSON_BYTES = 1 << 20
_INLINE_CSV_BYTES = 1 << 14
_TOO_LARGE = "Upload the rows as a dataset and POST /v1/batch-predictions."


@lru_cache(256)
def _parse_options(query: bytes) -> PredictOptions:
    given = dict(parse_qsl(query.decode("latin-1"), keep_blank_values=True))
    refuse_unknown_options(given, PredictOptions.model_fields)
    try:
        return PredictOptions.model_validate(given)
    except ValidationError as error:
        raise RequestValidationError([{**one, "loc": ("query", *one["loc"])} for one in error.errors()]) from None


def _read_rows(reader: RowReader, body: bytes, is_csv: bool, absent_is_missing: bool) -> Frame:
    if is_csv:
        return read_csv_body(body, reader, absent_is_missing)
    # The reader refuses any value that is nested, so there is no need to walk the document for depth.
    return reader.read_json(bodies.parse_json(body, max_depth=None), absent_is_missing)


def _read_rows_afresh(reading: Reading, body: bytes, is_csv: bool, absent_is_missing: bool) -> Frame:
    return _read_rows(reading.reader(), body, is_csv, absent_is_missing)


class Serving:
    def __init__(self, resources: Resources) -> None:
        self._resources = resources
        self.predictors = PredictorCache(resources.database, resources.settings.model_cache_bytes)

    async def predict(self, request: Request, address: Address) -> Response:
        options = _parse_options(request.scope["query_string"])
        route, predictor = self.predictors.peek(address) or await run_in_threadpool(self.predictors.fetch, address)
        predictor.check(options)
        body = await bodies.read(request, self._resources.settings.max_prediction_bytes, _TOO_LARGE)
        is_csv = request.headers.get("content-type", "").lower().startswith("text/csv")
        absent_is_missing = options.absent == "missing"
        with Notices() as notices:

            def respond(frame: Frame) -> Response:
                answer = predictor.answer(frame, options)
                return json_response(
                    {
                        "model": address[0],
                        "version": route.number,
                        **answer,
                        "warnings": route.notices + notices,
                    }
                )

            if len(body) <= (_INLINE_CSV_BYTES if is_csv else _INLINE_JSON_BYTES):
                frame = _read_rows(predictor.reader, body, is_csv, absent_is_missing)
            else:
                frame = await run_heavy(self._read_apart, predictor.bundle.reading, body, is_csv, absent_is_missing)
            return (
                respond(frame) if predictor.is_quick(len(frame), options) else await run_in_threadpool(respond, frame)
            )

    def _read_apart(self, reading: Reading, body: bytes, is_csv: bool, absent_is_missing: bool) -> Frame:
        with open_workspace(self._resources) as workspace:
            return workspace.call(_read_rows_afresh, reading, body, is_csv, absent_is_missing)
