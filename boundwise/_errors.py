"""What the client raises when the server refuses, fails or cannot be reached."""

from collections.abc import Sequence

from boundwise._documents import Document, Job


class BoundwiseError(Exception):
    """The root of the client's exceptions. `code` is a stable name for the cause; `detail` is for people."""

    def __init__(self, code: str, detail: str) -> None:
        super().__init__(code, detail)
        self.code = code
        self.detail = detail

    def __str__(self) -> str:
        return f"{self.detail} [{self.code}]"


class ApiError(BoundwiseError):
    """The server answered with an error. `errors` locates the fault in the request, as `{loc, message}`."""

    def __init__(self, code: str, detail: str, status: int, errors: Sequence[Document] = ()) -> None:
        super().__init__(code, detail)
        self.args = (code, detail, status)
        self.status = status
        self.errors = list(errors)


class JobError(BoundwiseError):
    """A job ended without a result: it failed, or its code is `cancelled`."""

    def __init__(self, job: Job) -> None:
        if job.error:
            super().__init__(job.error["code"], f"Job {job.id} failed: {job.error['detail']}")
        else:
            super().__init__(job.status, f"Job {job.id} was {job.status}.")
        self.args = (job,)
        self.job = job


class NetworkError(BoundwiseError):
    """No answer came. With the code `unreachable` nothing was sent; with `no_answer` it may have taken effect."""
