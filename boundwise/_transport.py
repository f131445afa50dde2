"""Sends a request, repeats it where that can do no harm, and turns what goes wrong into the client's exceptions."""

import json
import random
import shutil
import tempfile
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import IO, Any, TypeVar
from urllib.parse import quote

import httpx

from boundwise import __version__
from boundwise._documents import Document
from boundwise._errors import ApiError, NetworkError
from boundwise._tables import without_none

T = TypeVar("T")

_NOT_SENT = (httpx.ConnectError, httpx.ConnectTimeout, httpx.PoolTimeout, httpx.ProxyError)
_TRANSIENT_STATUSES = (502, 503, 504)
_FIRST_PAUSE = 0.25
_LONGEST_BACKOFF = 5.0
_LONGEST_RETRY_AFTER = 60.0
_CONNECT_SECONDS = 10.0
# Under the five seconds of the quickest servers and proxies, so that no request meets a closing connection.
_IDLE_SECONDS = 2.0
_LOOPBACK = ("localhost", "127.0.0.1", "::1")


def route(*segments: str | int) -> str:
    """A path under /v1 in which no name can turn into another route."""
    for segment in map(str, segments):
        if segment in ("", ".", "..") or "/" in segment:
            raise ValueError(f"{segment!r} is not a name: use letters, digits, '.', '_' and '-'.")
    return "/v1/" + "/".join(quote(str(segment), safe="") for segment in segments)


def _address(url: str) -> httpx.URL:
    with suppress(httpx.InvalidURL):
        address = httpx.URL(url if "://" in url else f"http://{url}")
        if address.scheme in ("http", "https") and address.host and (address.port or 0) < 1 << 16:
            return address
    raise ValueError("The server's URL must look like http://localhost:8000.")


def _parse(response: httpx.Response) -> Any:
    with suppress(ValueError):
        return json.loads(response.read(), object_hook=Document)
    return None


def _unexpected(response: httpx.Response) -> ApiError:
    status = f"{response.status_code} {response.reason_phrase}".strip()
    moved = f" It points to {response.headers['location']!r}." if response.has_redirect_location else ""
    detail = f"{response.url.netloc.decode()} answered {status}, and not as a Boundwise server does.{moved}"
    return ApiError("unexpected_answer", detail, response.status_code)


def _api_error(response: httpx.Response) -> ApiError:
    match _parse(response):
        case {"code": str(code), "detail": str(detail)} as problem:
            return ApiError(code, detail, response.status_code, problem.get("errors") or ())
    return _unexpected(response)


def _document(response: httpx.Response) -> Document:
    document = Document() if response.status_code == 204 else _parse(response)
    if not isinstance(document, Document):
        raise _unexpected(response)
    return document


def _pause(failures: int, retry_after: str) -> float:
    if retry_after.isdecimal():
        return min(float(retry_after), _LONGEST_RETRY_AFTER)
    return min(_FIRST_PAUSE * 2.0 ** min(failures, 10), _LONGEST_BACKOFF) * random.uniform(0.75, 1)


class Transport:
    """The HTTP connections to one server, with its key, time-out and retries."""

    def __init__(self, url: str, key: str, timeout: float | None, retries: int) -> None:
        address, key = _address(url), key.strip()
        if not (key.isascii() and key.isprintable()):
            raise ValueError("The key must be printable ASCII.")
        self.url = str(address.copy_with(userinfo=b"")).rstrip("/")
        self.retries = retries
        self._http = httpx.Client(
            base_url=address,
            headers={"User-Agent": f"boundwise/{__version__}", **({"Authorization": f"Bearer {key}"} if key else {})},
            timeout=httpx.Timeout(timeout, connect=min(timeout or _CONNECT_SECONDS, _CONNECT_SECONDS)),
            limits=httpx.Limits(keepalive_expiry=_IDLE_SECONDS),
            # A proxy from the environment would look for localhost on its own machine.
            trust_env=address.scheme == "https" or address.host not in _LOOPBACK,
        )

    def close(self) -> None:
        """Closes the connections."""
        self._http.close()

    def call(
        self,
        method: str,
        path: str,
        *,
        query: Mapping[str, Any] | None = None,
        repeatable: bool = False,
        retries: int | None = None,
        **request: Any,
    ) -> Document:
        """Sends a request and gives its JSON answer. A GET is always `repeatable`. `request` goes to httpx."""
        request["params"] = without_none(**query or {}) or None
        return self._send(method, path, request, _document, repeatable or method == "GET", retries)

    def save(self, path: str, destination: Path, **query: str) -> Path:
        """Downloads to a file, which is left alone until the whole answer has arrived."""

        def keep(response: httpx.Response) -> Path:
            with tempfile.TemporaryFile() as arrived:
                arrived.writelines(response.iter_bytes())
                arrived.seek(0)
                with destination.open("wb") as file:
                    shutil.copyfileobj(arrived, file)
            return destination

        return self._send("GET", path, {"params": query}, keep, repeatable=True)

    def _send(
        self,
        method: str,
        path: str,
        request: dict[str, Any],
        read: Callable[[httpx.Response], T],
        repeatable: bool,
        retries: int | None = None,
    ) -> T:
        """Sends with retries. A request that is not `repeatable` is retried only if it was never sent, or met a 429."""
        failures, was_sent = 0, False
        while True:
            failure: ApiError | NetworkError
            retry_after = ""
            _rewind(request.get("content"))
            try:
                with self._http.stream(method, path, **request) as response:
                    if response.is_success:
                        return read(response)
                    failure, retry_after = _api_error(response), response.headers.get("retry-after", "")
                was_sent |= failure.status != 429
                is_transient = failure.status in _TRANSIENT_STATUSES and not failure.code.endswith("_damaged")
                may_retry = failure.status == 429 or (repeatable and is_transient)
            except httpx.RequestError as error:
                was_sent |= not isinstance(error, _NOT_SENT)
                failure = self._network_error(error, was_sent, repeatable)
                # To repeat what has used up the caller's time would only multiply the wait, and the server's load.
                timed_out = isinstance(error, httpx.TimeoutException)
                may_retry = isinstance(error, _NOT_SENT) or (repeatable and not timed_out)
            if not may_retry or failures >= (self.retries if retries is None else retries):
                raise failure
            time.sleep(_pause(failures, retry_after))
            failures += 1

    def _network_error(self, error: httpx.RequestError, was_sent: bool, repeatable: bool) -> NetworkError:
        cause = str(error).rstrip(".") or type(error).__name__
        if was_sent:
            doubt = "" if repeatable else " The request may have taken effect, so it was not repeated."
            failure = NetworkError("no_answer", f"{self.url} did not answer: {cause}.{doubt}")
        else:
            remedy = "Start one with `boundwise serve`, or set BOUNDWISE_URL to where it runs."
            failure = NetworkError("unreachable", f"No server can be reached at {self.url}: {cause}. {remedy}")
        failure.__cause__ = error
        return failure


def _rewind(content: IO[bytes] | bytes | None) -> None:
    if content is not None and not isinstance(content, bytes):
        content.seek(0)
