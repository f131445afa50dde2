"""uvicorn's HTTP, with small answers sent whole and together.

uvicorn writes a head and its body apart, and a packet costs more than a small prediction's arithmetic. Under load,
requests that arrived together are also quicker to work through when no call to the kernel comes between them.
"""

import asyncio
from typing import Any, cast

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

_HELD_BYTES = 1 << 14


class _Gathering:
    """A transport that holds small writes until the event loop's next turn."""

    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport = transport
        self._call_soon = asyncio.get_running_loop().call_soon
        self._held = b""
        self.is_closing = transport.is_closing

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)

    def write(self, data: bytes) -> None:
        if len(self._held) + len(data) > _HELD_BYTES:
            self.flush()
            self._transport.write(data)
            return
        if not self._held:
            self._call_soon(self.flush)
        self._held += data

    def flush(self) -> None:
        if self._held:
            data, self._held = self._held, b""
            if not self.is_closing():
                self._transport.write(data)

    def close(self) -> None:
        self.flush()
        self._transport.close()


class Connection(HttpToolsProtocol):
    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        self._gathering = _Gathering(transport)
        super().connection_made(cast(asyncio.Transport, self._gathering))

    def eof_received(self) -> None:
        """The transport closes itself next, and a caller that has only finished sending is still listening."""
        self._gathering.flush()
