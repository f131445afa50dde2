"""A prediction that is answered without ASGI is the same, and all that is unusual still goes to the application."""

import asyncio
import http.client
import io
import socket
from contextlib import AsyncExitStack, asynccontextmanager

import orjson
import pytest
import uvicorn
from fastapi import FastAPI, Request, Response
from prometheus_client import CollectorRegistry
from uvicorn.server import ServerState

from algorithms.schema import Schema
from service.app import _with_middleware, create_app
from service.monitoring.buffer import Buffer
from service.predictions.serving import Serving
from service.resources import open_resources
from service.settings import Settings
from service.web.connections import Connection
from service.web.fast_path import fast_path
from service.web.metrics import RequestMetrics
from service.web.routing import router
from tests.service.harness import GENTOO
from tests.service.web.support import LABEL, PREDICT


class Caller:
    def __init__(self, reader, writer, connection):
        self.reader, self.writer, self.connection = reader, writer, connection

    async def send(self, *pieces):
        """Each piece is read by the server before the next is sent."""
        for piece in pieces:
            self.writer.write(piece)
            for _ in range(5):
                await asyncio.sleep(0)

    async def answer(self):
        status, _, lines = (await self.reader.readuntil(b"\r\n\r\n")).partition(b"\r\n")
        headers = {name.lower(): value for name, value in http.client.parse_headers(io.BytesIO(lines)).items()}
        return int(status.split()[1]), headers, await self.reader.readexactly(int(headers["content-length"]))

    async def ask(self, request):
        await self.send(request)
        return await self.answer()


@asynccontextmanager
async def calling(app, seconds=60):
    (near, far), state = socket.socketpair(), ServerState()
    state.default_headers = [(b"date", b"today")]
    config = uvicorn.Config(app, log_config=None, interface="asgi3", ws="none", timeout_keep_alive=seconds)
    connection = Connection(max_connections=1, config=config, server_state=state, app_state={})
    transport, _ = await asyncio.get_running_loop().connect_accepted_socket(lambda: connection, far)
    reader, writer = await asyncio.open_connection(sock=near)
    async with asyncio.timeout(100):
        yield Caller(reader, writer, connection)
    writer.transport.abort()  # closing would wait for answers that were never taken
    transport.abort()


def post(body=b"row", *lines, path="/echo/m", key=PREDICT, version="1.1"):
    lines = [f"POST {path} HTTP/{version}", f"Content-Length: {len(body)}", f"Authorization: Bearer {key}", *lines]
    return "\r\n".join([*lines, "", ""]).encode() + body


def echo_directly(body):
    yield
    if body == b"fail":
        raise ValueError
    return None if body == b"wait" else (b"direct " + body, None, "text/plain")


def echoing(registry=None, **settings):
    """An application that says which way each body came."""
    routes, api = router("Test", key="predict"), FastAPI()

    @routes.post("/echo/{model}")
    @fast_path(lambda request: echo_directly, query=Schema)
    async def echo(request: Request, model: str) -> Response:
        return Response(b"asgi " + await request.body())

    api.include_router(routes)
    api.state.settings = Settings(predict_keys=PREDICT, label_keys=LABEL, admin_keys="a" * 32, **settings)
    return _with_middleware(api, api.state.settings, RequestMetrics(registry or CollectorRegistry()))


def scenario(test):
    return lambda: asyncio.run(test())


@scenario
async def test_a_usual_request_is_answered_directly_however_it_is_cut_and_is_counted():
    registry, request = CollectorRegistry(), post()
    async with calling(echoing(registry, root_path="/ml")) as caller:
        for pieces in [request], [request[:-3], request[-3:]], [bytes([byte]) for byte in post(path="/ml/echo/m")]:
            await caller.send(*pieces)
            assert (await caller.answer())[2] == b"direct row"
    labels = {"method": "POST", "route": "/echo/{model}", "model": "m", "status": "200"}
    assert registry.get_sample_value("boundwise_requests_total", labels) == 3


@scenario
async def test_the_unusual_goes_to_the_application():
    large, chunked = b"x" * 20_000, post(b"", "Transfer-Encoding: chunked").replace(b"Content-Length: 0\r\n", b"")
    for request, body in [
        *((post(body), body) for body in (b"wait", b"fail", large)),
        *((post(b"row", line), b"row") for line in ("Origin: null", "Content-Encoding: gzip", "Connection: close")),
        (post(b"row", "Connection: keep-alive", version="1.0"), b"row"),
        (chunked + b"3\r\nrow\r\n0\r\n\r\n", b"row"),
    ]:
        async with calling(echoing()) as caller:
            assert (await caller.ask(request))[2] == b"asgi " + body


@scenario
async def test_a_wrong_key_is_refused_before_the_body_comes():
    for key, status in ("nonsense", 401), (LABEL, 403):
        async with calling(echoing()) as caller:
            assert (await caller.ask(post(key=key)[:-3]))[0] == status


@scenario
async def test_pipelined_requests_keep_their_order_up_to_a_broken_one():
    bodies = [b"1", b"wait", b"3", b"4"]
    async with calling(echoing()) as caller:
        await caller.send(b"".join(map(post, bodies)))
        assert [(await caller.answer())[2].split()[1] for _ in bodies] == bodies
        await caller.send(post() + b"nonsense\r\n\r\n")
        assert [(await caller.answer())[0] for _ in range(2)] == [200, 400]


@scenario
async def test_a_stalled_body_times_out_and_an_idle_connection_is_closed():
    async with calling(echoing(), seconds=0.3) as caller:
        assert (await caller.ask(post()[:-1]))[0] == 408
    async with calling(echoing(), seconds=0.3) as caller:
        assert (await caller.ask(post()))[0] == 200
        assert await caller.reader.read() == b""


@scenario
async def test_a_request_under_way_survives_a_shutdown_and_a_caller_who_has_finished_sending():
    async with calling(echoing()) as caller:
        await caller.send(post()[:-1])
        caller.connection.shutdown()
        _, headers, body = await caller.ask(b"w")
        assert (headers["connection"], body) == ("close", b"asgi row")
    async with calling(echoing()) as caller:
        caller.writer.write(post())
        caller.writer.write_eof()
        assert (await caller.answer())[2] == b"direct row"


@scenario
async def test_answers_that_the_caller_does_not_take_do_not_pile_up():
    async with calling(echoing()) as caller:
        await caller.send(*[post(b"x" * 16_000)] * 200)
        assert 0 < caller.connection._socket.raw.get_write_buffer_size() < 200_000


def test_every_protocol_answers_directly_and_as_the_application_does(api, penguins):
    model = api.fit(penguins, target="species", algorithm="logistic_regression")["model"]
    row = GENTOO | {"island": "Ross"}
    tensors = [{"name": name, "shape": [1], "datatype": "BYTES", "data": [str(value)]} for name, value in row.items()]
    requests = {
        f"/v1/models/{model}/predict?probabilities=true": {"rows": [row]},
        f"/v1/models/{model}/versions/1/predict": {"rows": [row, GENTOO]},
        f"/v1/models/{model}/invocations": {"dataframe_records": [row]},
        f"/v2/models/{model}/infer": {"inputs": tensors, "parameters": {"binary_data_output": True}},
    }
    lines = "Content-Type: application/json", "X-Request-Id: mine"

    async def compare(resources):
        serving = Serving(resources, Buffer(1).find_recorder)
        async with calling(create_app(resources, serving, None)) as caller:
            for path, document in requests.items():
                request = post(orjson.dumps(document), *lines, path=path)
                expected = await caller.ask(
                    post(orjson.dumps(document), *lines, "Content-Encoding: identity", path=path)
                )
                assert expected[0] == 200
                assert b"unseen_category" in expected[2]
                for _ in range(20):  # any commit sends the next request to look the version up again
                    cycle = caller.connection.cycle
                    assert await caller.ask(request) == expected
                    if caller.connection.cycle is cycle:
                        break
                else:
                    pytest.fail(f"{path} always went to the application")

    with open_resources(api.site.settings(cors_origins="https://app.test")) as resources:
        asyncio.run(compare(resources))


def test_requests_that_are_answered_together_each_get_their_own_answer_and_warnings(api, penguins):
    model = api.fit(penguins, target="species", algorithm="logistic_regression")["model"]
    rows = [GENTOO | {"island": "Ross"}, GENTOO, GENTOO | {"nickname": "Pip"}, {}, GENTOO | {"bill_length_mm": 1e9}]
    path = f"/v1/models/{model}/predict?probabilities=true"
    requests = [post(orjson.dumps({"rows": [row]}), "X-Request-Id: mine", path=path) for row in rows] * 8

    async def compare(resources):
        app = create_app(resources, Serving(resources, Buffer(1).find_recorder), None)
        async with AsyncExitStack() as stack:
            callers = [await stack.enter_async_context(calling(app)) for _ in requests]
            alone = [await caller.ask(request) for caller, request in zip(callers, requests, strict=True)]
            assert len({body for *_, body in alone}) == len(rows)
            for _ in range(20):  # any commit sends the next requests to look the version up again
                cycles = [caller.connection.cycle for caller in callers]
                for caller, request in zip(callers, requests, strict=True):
                    caller.writer.write(request)
                assert [await caller.answer() for caller in callers] == alone
                is_direct = [caller.connection.cycle is cycle for caller, cycle in zip(callers, cycles, strict=True)]
                if is_direct == [status == 200 for status, *_ in alone]:
                    return
        pytest.fail("some always went to the application")

    with open_resources(api.site.settings()) as resources:
        asyncio.run(compare(resources))
