"""A connection's socket, as uvicorn sees it."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

_BUFFER_BYTES = 1 << 14
_LINGER_SECONDS = 30


class BufferedTransport:
    """Wraps a transport, to join small writes and to close without losing the answer.

    uvicorn writes a head and its body apart, and a packet costs more than a small prediction's arithmetic. So small
    writes wait for the event loop's next turn.

    Closing a socket with unread data resets it, and a caller who is still sending loses the answer (RFC 9112, section
    9.6). So in that case only the writing side is closed at first.
    """

    def __init__(self, transport: asyncio.Transport, is_caller_sending: Callable[[], bool]) -> None:
        self.raw = transport
        self.get_extra_info = transport.get_extra_info
        self.pause_reading = transport.pause_reading
        self.is_lingering = False
        self.may_read = True
        self._is_caller_sending = is_caller_sending
        self._loop = asyncio.get_running_loop()
        self._buffer = b""

    def is_closing(self) -> bool:
        """Whether it is too late to write."""
        return self.is_lingering or self.raw.is_closing()

    def write(self, data: bytes) -> None:
        """Sends large data at once, and small data with whatever else is written in this turn of the loop."""
        if len(self._buffer) + len(data) > _BUFFER_BYTES:
            self.write_now(data)
            return
        if not self._buffer:
            self._loop.call_soon(self.flush)
        self._buffer += data

    def write_now(self, data: bytes) -> None:
        """Sends what is buffered, and then this."""
        self.flush()
        self._send(data)

    def flush(self) -> None:
        """Sends what is buffered."""
        if self._buffer:
            data, self._buffer = self._buffer, b""
            self._send(data)

    def _send(self, data: bytes) -> None:
        if not self.is_closing():
            self.raw.write(data)

    def resume_reading(self) -> None:
        """Reads on, unless `may_read` has been cleared."""
        if self.may_read:
            self.raw.resume_reading()

    def close(self) -> None:
        """Closes now or, if the caller is still sending, once they have stopped or had time to."""
        self.flush()
        if self.is_closing():
            return
        if not self._is_caller_sending():
            self.raw.close()
            return
        self.is_lingering = True
        self._loop.call_later(_LINGER_SECONDS, self.raw.close)
        self.raw.resume_reading()
        with suppress(OSError):  # The caller has gone already.
            self.raw.write_eof()
