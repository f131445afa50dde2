"""The path that every protocol's predictions take.

A small one is read, predicted and written on the event loop, with as little overhead as can be. A larger one waits for
memory, takes turns on threads of its own, and stops at the time limit or when its caller hangs up.
"""

import asyncio
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, suppress
from functools import partial

from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from algorithms.errors import InputError, Notices
from algorithms.features.frame import Frame
from service.predictions.cache import Address, PredictorCache, ResolvedVersion
from service.predictions.columns import ColumnReader
from service.predictions.intake import Asked, Codec, Held, Intake
from service.predictions.limits import USE_A_BATCH, SizedPrediction, check_numbers, numbers_a_row
from service.predictions.predictor import MAX_QUICK_NUMBERS, Predictor
from service.predictions.recording import FindRecorder
from service.predictions.replies import Dump, Reply, dump_in_pieces, dump_whole
from service.predictions.results import TargetPredictions
from service.predictions.schemas import PredictOptions
from service.predictions.sharing import MemoryAllowance, Threads
from service.resources import Resources
from service.tables.rows import MoreCells
from service.web.fast_path import Content, Responder
from service.web.hangups import while_caller_waits

Targets = list[TargetPredictions]

_LOOKUP_THREADS = 8
_LOADING_THREADS = 2
_MIN_COMPUTING_THREADS = 4
_CHUNK_BYTES = 1 << 20
# A caller has the time limit again for taking each so many bytes of its answer.
_TIMED_CHUNKS = 16


def _next_chunk(pieces: Iterator[bytes]) -> bytes:
    """At least `_CHUNK_BYTES`, unless it is the last."""
    taken, size = [], 0
    while size < _CHUNK_BYTES and (piece := next(pieces, None)) is not None:
        taken.append(piece)
        size += len(piece)
    return b"".join(taken)


class _LongResponse(Response):
    """Writes an answer as fast as the caller takes it, and then gives back the memory that `held` keeps."""

    def __init__(self, reply: Reply, first: bytes, threads: Threads, seconds: float, held: ExitStack) -> None:
        super().__init__(first, headers=reply.headers, media_type=reply.media_type)
        del self.headers["content-length"]
        self._pieces, self._threads, self._seconds, self._held = reply.pieces, threads, seconds, held

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        with self._held, suppress(ClientDisconnect, TimeoutError):
            async with while_caller_waits(receive, self._seconds) as timeout:
                await send({"type": "http.response.start", "status": 200, "headers": self.raw_headers})
                chunk, sent = self.body, 0
                while chunk:
                    await send({"type": "http.response.body", "body": chunk, "more_body": True})
                    if (sent := sent + 1) % _TIMED_CHUNKS == 0 and not timeout.expired():
                        timeout.reschedule(asyncio.get_running_loop().time() + self._seconds)
                    chunk = await self._threads.call(_next_chunk, self._pieces)
                await send({"type": "http.response.body"})


class Serving:
    """Answers predictions. Its threads are its own, so no prediction waits for administrative work."""

    def __init__(self, resources: Resources, find_recorder: FindRecorder) -> None:
        self._resources = resources
        self._changes, self._settings = resources.database.changes, resources.settings
        self.predictors = PredictorCache(resources.database, self._settings.model_cache_bytes, find_recorder)
        self._searches: dict[tuple[Address, int], asyncio.Future[tuple[ResolvedVersion, Predictor]]] = {}
        self._intake, self._answers = Intake(resources), MemoryAllowance(self._settings)
        self._looking_up = Threads(_LOOKUP_THREADS, "model-lookup")
        self._loading = Threads(_LOADING_THREADS, "model-loader")
        self._computing = Threads(max(_MIN_COMPUTING_THREADS, self._settings.cores), "prediction")
        self._long_texts = Threads(1, "long-text")  # each sends its child a copy of the model

    async def find(self, address: Address) -> tuple[ResolvedVersion, Predictor]:
        """The version that the address means, loaded."""
        if found := self.predictors.peek(address):
            return found
        # Any commit sends all callers here at once. Those who have seen the same commits share one search.
        key = address, self._changes.generation
        if key not in self._searches:
            self._searches[key] = asyncio.ensure_future(self._search(address))
            self._searches[key].add_done_callback(lambda _: self._searches.pop(key))
        return await asyncio.shield(self._searches[key])

    async def _search(self, address: Address) -> tuple[ResolvedVersion, Predictor]:
        resolved, predictor = await self._looking_up.call(self.predictors.look_up, address)
        predictor = predictor or await self._loading.call(self.predictors.load, resolved.version_id, resolved.blob_id)
        self.predictors.remember(address, resolved)
        return resolved, predictor

    def direct(self, request: Request, codec: Codec[Asked]) -> Responder:
        """What `serve` does for a request that needs no waiting."""
        parameters = request.scope["path_params"]
        return partial(self._answer_directly, (parameters["model"], parameters.get("version")), codec)

    def _answer_directly(
        self, address: Address, codec: Codec[Asked], body: bytes
    ) -> Generator[None, None, Content | None]:
        if len(body) > codec.inline_bytes or not (found := self.predictors.peek(address)):
            return None
        resolved, predictor = found
        # Other requests run during each pause, so no pause may fall inside a block that gathers notices.
        with (gathering := Notices()) as notices:
            frame, asked = codec.read(body, resolved.inline_reader(predictor))
            options = codec.options(asked, predictor.bundle)
        if not self._is_quick(predictor, frame, options):
            return None
        yield
        with gathering:
            targets = predictor.predict(frame, options)
        yield
        with gathering:
            result = resolved.result(predictor, frame, targets, notices)
        reply = codec.write(asked, predictor.bundle, result, dump_whole)
        return b"".join(reply.pieces), reply.headers, reply.media_type

    def _is_quick(self, predictor: Predictor, frame: Frame, options: PredictOptions) -> bool:
        """Refuses what cannot be answered, and says whether the rest may be on the event loop."""
        predictor.check(options)
        if not predictor.is_quick(frame, options):
            return False
        if (limit := self._settings.max_answer_numbers) < MAX_QUICK_NUMBERS:
            check_numbers(len(frame) * numbers_a_row(predictor, options), len(frame), limit)
        return True

    async def serve(self, request: Request, address: Address, codec: Codec[Asked]) -> Response:
        """Answers a request in the protocol of `codec`."""
        resolved, predictor = self.predictors.peek(address) or await self.find(address)
        recorder = resolved.recorder
        held: Held = []
        try:
            with Notices() as notices:
                body = await self._intake.receive(request, codec, held)
                read = self._intake.read_inline(body, resolved.inline_reader(predictor))
                bundle, limit = predictor.bundle, self._settings.max_answer_numbers

                def write(targets: Targets, dump: Dump) -> Reply:
                    return codec.write(asked, bundle, resolved.result(predictor, frame, targets, notices), dump)

                if not isinstance(read, MoreCells):
                    frame, asked = read
                    options = codec.options(asked, bundle)
                    if self._is_quick(predictor, frame, options):
                        reply = write(predictor.predict(frame, options), dump_whole)
                        return Response(b"".join(reply.pieces), 200, reply.headers, reply.media_type)
                async with while_caller_waits(request.receive, self._settings.prediction_time_limit):
                    if isinstance(read, MoreCells):
                        make_reader = recorder.reader(predictor) if recorder else partial(ColumnReader, bundle.reading)
                        frame, asked = await self._intake.read_in_child(body, make_reader, read.cells, held)
                        options = codec.options(asked, bundle)
                        predictor.check(options)
                    work = await self._computing.call(SizedPrediction.of, predictor, frame, options, limit)
                    return await self._answer_in_turns(work, write)
        except TimeoutError:
            seconds = self._settings.prediction_time_limit
            message = f"The prediction was stopped at its time limit of {seconds:g} s."
            raise InputError("time_limit", f"{message} Send fewer rows at once. {USE_A_BATCH}") from None
        finally:
            for release in held:
                release()

    async def _predict_in_child(self, work: SizedPrediction) -> Targets:
        budget = self._resources.budget()
        try:
            return await self._long_texts.call(self._resources.pool.call, work.all_steps, budget)
        finally:
            budget.stop.set()

    async def _answer_in_turns(self, work: SizedPrediction, write: Callable[[Targets, Dump], Reply]) -> Response:
        def steps(predicted: Targets | None) -> Generator[None, None, tuple[Reply, bytes]]:
            reply = write(predicted or (yield from work.steps()), dump_in_pieces)
            reply.pieces = iter(reply.pieces)
            return reply, _next_chunk(reply.pieces)

        with ExitStack() as held:
            held.enter_context(await self._answers.reserve(work.memory_bytes))
            predicted = await self._predict_in_child(work) if work.has_long_text else None
            reply, chunk = await self._computing.take_turns(steps(predicted))
            if len(chunk) < _CHUNK_BYTES:
                return Response(chunk, 200, reply.headers, reply.media_type)
            return _LongResponse(reply, chunk, self._computing, self._settings.prediction_time_limit, held.pop_all())


def serving(request: Request) -> Serving:
    """The application's `Serving`."""
    found: Serving = request.scope["app"].state["serving"]
    return found
