"""One HTTP/1.1 connection: uvicorn's protocol, with the limits that it lacks.

All of this happens before a key is checked, so nothing that a caller sends or withholds may cost unbounded memory or
time. uvicorn does not promise to keep the class that is extended here; the tests fail if it changes.
"""

import asyncio
import logging
from collections.abc import Iterator
from time import monotonic
from typing import Any, Literal, cast

import httptools
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from service.errors import Problem, problem
from service.web.bodies import declared_size
from service.web.direct import DirectApplication, DirectAttempt
from service.web.transport import BufferedTransport

MAX_HEAD_BYTES = 1 << 16
MAX_HEADERS = 256
MIN_BODY_BYTES_PER_SECOND = 500

# The parser cannot be paused, so it is fed in slices, and the limits are checked between them.
_SLICE_BYTES = 1 << 13
_TURN_SECONDS = 0.002

_log = logging.getLogger(__name__)

_LIMIT = f"the limit of {MAX_HEAD_BYTES:,} bytes"
_LONG_URL = problem(414, "url_too_long", f"The URL is longer than {_LIMIT}. Send data in the body.")
_LARGE_HEAD = problem(431, "headers_too_large", f"The URL and headers are larger than {_LIMIT}. Send less in them.")
_MANY_HEADERS = problem(431, "headers_too_large", f"Send no more than {MAX_HEADERS} headers or trailers.")
_LARGE_FRAMING = problem(431, "headers_too_large", f"Chunk extensions or trailers pass {_LIMIT}. Leave them out.")
_MALFORMED = problem(400, "invalid_http", "The request is not valid HTTP/1.1. This port speaks neither TLS nor HTTP/2.")
_FULL = problem(503, "too_many_connections", "Every connection that the server may have is in use. Try again.")
_TOO_SLOW = problem(408, "request_timeout", "The request stalled before it was complete. Send it again.")


class Connection(HttpToolsProtocol):
    """Bounds the connections, a request's head, a pipeline and the wait for a caller; declines upgrades."""

    def __init__(self, *, max_connections: int, **arguments: Any) -> None:
        super().__init__(**arguments)
        self._max_connections = max_connections
        self._direct = self.config.app if isinstance(self.config.app, DirectApplication) else None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        self._socket = BufferedTransport(transport, self._is_caller_sending)
        super().connection_made(cast(asyncio.Transport, self._socket))
        self._reading: Literal["nothing", "head", "body"] = "nothing"
        self._unparsed = b""
        self._framing_bytes = 0  # Parsed since the last head, piece of a body or request ended.
        self._body_bytes_left = 0
        self._attempt: DirectAttempt | None = None  # While there is one, uvicorn has not been told of the request.
        self._attempted_body = b""
        self._head_without_upgrade = b""
        self._refusal: Problem | None = None
        self._unsent_bytes = 0
        self._due = monotonic() + self.timeout_keep_alive
        self._timer = self.loop.call_later(self.timeout_keep_alive, self._check_progress)
        if len(self.connections) > self._max_connections:
            self._make_room()

    def _make_room(self) -> None:
        """Drops the connection that has been idle longest, so that holding some open keeps no one out.

        If all are being answered, this one is refused. It is idle while it lingers, so those cannot pile up either.
        """
        connections = cast(set[Connection], self.connections)
        while len(connections) > self._max_connections:
            idle = (other for other in connections if other is not self and other._is_idle())
            if (oldest := min(idle, key=lambda other: other._due, default=None)) is None:
                self._refuse(_FULL)
                return
            connections.remove(oldest)
            oldest._socket.flush()
            oldest._socket.raw.abort()

    def connection_lost(self, exc: Exception | None) -> None:
        self._timer.cancel()
        self._give_up_attempt()
        self._unparsed = b""
        super().connection_lost(exc)

    def eof_received(self) -> None:
        # The transport closes itself next, and a caller that has only finished sending is still listening.
        self._socket.flush()

    def shutdown(self) -> None:
        self._give_up_attempt()
        super().shutdown()
        if self._socket.is_lingering:
            self._socket.raw.close()

    def data_received(self, data: bytes) -> None:
        if self._refusal is None and not self._socket.is_lingering:
            self._unset_keepalive_if_required()
            self._unparsed += data
            self._parse()

    def _parse(self) -> None:
        """Parses until a request has to wait for an earlier one, or other connections are due their turn."""
        if self._socket.is_closing():
            return
        turn_ends = monotonic() + _TURN_SECONDS
        while self._unparsed and not self.pipeline:
            size = max(min(_SLICE_BYTES, MAX_HEAD_BYTES - self._framing_bytes), self._body_bytes_left)
            piece, self._unparsed = self._unparsed[:size], self._unparsed[size:]
            self._feed(piece)
            if self._unparsed and monotonic() > turn_ends:
                self.loop.call_soon(self._parse)
                break
        if self._unparsed:
            self._socket.may_read = False
            self._socket.pause_reading()
        elif not self._socket.may_read:
            self._socket.may_read = True
            if not self.flow.read_paused:
                self._socket.resume_reading()

    def _feed(self, piece: bytes) -> None:
        self._framing_bytes += len(piece)
        try:
            self.parser.feed_data(piece)
        except httptools.HttpParserUpgrade as upgrade:
            # The parser takes all that follows such a head, the body included, for another protocol.
            self._unparsed = self._head_without_upgrade + piece[upgrade.args[0] :] + self._unparsed
            self.parser = httptools.HttpRequestParser(self)
            self.parser.set_dangerous_leniencies(lenient_data_after_close=True)
        except httptools.HttpParserError:
            self._refuse(self._refusal or _MALFORMED)
        else:
            if self._framing_bytes >= MAX_HEAD_BYTES:
                self._refuse(self._oversized_part())
            elif self._reading != "nothing" and len(self.headers) > MAX_HEADERS:
                self._refuse(_MANY_HEADERS)

    def _oversized_part(self) -> Problem:
        if self._reading != "head":
            return _LARGE_FRAMING if self._reading == "body" else _MALFORMED
        return _LONG_URL if len(self.url) > MAX_HEAD_BYTES // 2 and not self.headers else _LARGE_HEAD

    def on_message_begin(self) -> None:
        self._give_up_attempt()  # only uvicorn keeps pipelined requests in order
        super().on_message_begin()
        self._reading = "head"
        self._head_without_upgrade = b""
        self._restart_clock()

    def on_headers_complete(self) -> None:
        self._framing_bytes = 0
        if len(self.headers) > MAX_HEADERS:
            self._refusal = _MANY_HEADERS
            raise httptools.HttpParserError
        if not self.parser.should_upgrade():
            if not self._begin_attempt():
                super().on_headers_complete()
                self._body_bytes_left = declared_size(self.scope) or 0
            self.headers = []  # uvicorn appends trailers here, where they would pass for the request's headers.
            self._reading = "body"
            self._restart_clock()
            return
        method, version = self.parser.get_method(), self.parser.get_http_version().encode()
        if method == b"CONNECT":
            raise httptools.HttpParserError
        # A server may ignore an offer to upgrade (RFC 9110, section 7.8). `_feed` parses this head in its place.
        lines = [b"%b:%b" % header for header in self.headers if header[0] != b"upgrade"]
        self._head_without_upgrade = b"\r\n".join([b"%b %b HTTP/%b" % (method, self.url, version), *lines, b"\r\n"])

    def on_body(self, body: bytes) -> None:
        self._framing_bytes = 0
        self._body_bytes_left -= len(body)
        # The rest of a body that has been answered is discarded, and earns no more time.
        if self._is_answering():
            earned = len(body) / MIN_BODY_BYTES_PER_SECOND
            self._due = min(self._due + earned, monotonic() + self.timeout_keep_alive)
            if self._attempt is None:
                super().on_body(body)
            else:
                self._attempted_body += body

    def on_message_complete(self) -> None:
        self._framing_bytes = 0
        self._reading = "nothing"
        if self._direct and self._attempt is not None:
            self._direct.stages.add(self._finish_attempt(self._attempt))
        elif not self._head_without_upgrade:
            super().on_message_complete()

    def _begin_attempt(self) -> bool:
        """Whether the request whose head has been read may be answered directly, once its body has come."""
        parser = self.parser
        is_usual = parser.get_method() == b"POST" and parser.should_keep_alive() and parser.get_http_version() == "1.1"
        if self._direct and is_usual and not self._is_answering():
            self._attempt = self._direct.begin(self.url, self.headers)
        return self._attempt is not None

    def _finish_attempt(self, attempt: DirectAttempt) -> Iterator[None]:
        if attempt is not self._attempt:
            return
        can_write = not self.flow.write_paused and monotonic() < self.deadline
        if not (can_write and (answer := (yield from attempt(self._attempted_body)))):
            self._give_up_attempt()
            return
        self._attempt, self._attempted_body = None, b""
        lines = [b"%b: %b\r\n" % header for header in self.server_state.default_headers]
        self._restart_clock()
        yield
        self._socket.write_now(b"".join([b"HTTP/1.1 200 OK\r\n", *lines, answer]))

    def _give_up_attempt(self) -> None:
        """Tells uvicorn of as much of the request as has come."""
        if self._attempt is None:
            return
        body, self._attempt, self._attempted_body = self._attempted_body, None, b""
        super().on_headers_complete()
        if body:
            super().on_body(body)
        if self._reading == "nothing":
            super().on_message_complete()

    def on_response_complete(self) -> None:
        super().on_response_complete()
        self._restart_clock()
        if self._refusal is not None:
            self._refuse(self._refusal)
        elif self._unparsed:
            self._parse()

    def _is_answering(self) -> bool:
        return self._attempt is not None or (self.cycle is not None and not self.cycle.response_complete)

    def _is_idle(self) -> bool:
        """Whether the caller is owed nothing, though a request's head may be on its way."""
        return self._socket.is_lingering or not (self._is_answering() or self._socket.raw.get_write_buffer_size())

    def _is_caller_sending(self) -> bool:
        return self._reading != "nothing" or bool(self._unparsed) or self._refusal is not None

    def _restart_clock(self) -> None:
        self._due = monotonic() + self.timeout_keep_alive

    def _check_progress(self) -> None:
        """Ends the connection if the caller has stopped reading, or is overdue with a request or the rest of one."""
        self._give_up_attempt()
        unsent = self._socket.raw.get_write_buffer_size()
        if unsent and unsent == self._unsent_bytes:
            self._socket.raw.abort()
            return
        self._unsent_bytes = unsent
        if self._reading == "body" and self._is_answering():
            is_our_turn = self.flow.read_paused or bool(self.pipeline) or self.cycle.waiting_for_100_continue
        else:
            is_our_turn = self._is_answering()
        if is_our_turn or unsent:
            self._restart_clock()
        elif monotonic() >= self._due:
            self._restart_clock()
            if self._reading == "nothing":
                self._socket.close()
            else:
                self._refuse(_TOO_SLOW)
        self._timer = self.loop.call_later(self._due - monotonic(), self._check_progress)

    def _refuse(self, refusal: Problem) -> None:
        """Answers the request being read with a problem, after those before it have been answered, and closes."""
        self._give_up_attempt()
        self._refusal, self._unparsed = refusal, b""
        in_body = self._reading == "body"
        if self._socket.is_closing() or (self.pipeline if in_body else self._is_answering()):
            return
        if in_body:
            self.cycle.disconnected = True
            self.cycle.message_event.set()
        if not (in_body and self.cycle.response_started):
            fields = {"status": refusal.status, "code": refusal.code, "client": self.client and self.client[0]}
            _log.info("refused", extra={"fields": fields})
            self._socket.write(_response(refusal))
        self._socket.close()


def _response(refusal: Problem) -> bytes:
    body = refusal.model_dump_json().encode()
    retry = "retry-after: 1\r\n" if refusal.status == 503 else ""
    head = (
        f"HTTP/1.1 {refusal.status} {refusal.title}\r\n{retry}"
        f"content-type: application/problem+json\r\ncontent-length: {len(body)}\r\nconnection: close\r\n\r\n"
    )
    return head.encode() + body
