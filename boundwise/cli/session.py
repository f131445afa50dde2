"""What the client commands share: the connection, the exit codes, and what Ctrl-C does to a job."""

import json
import shutil
import sys
import textwrap
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar

import typer

import boundwise
from boundwise._documents import Dataset, Document, Job
from boundwise._errors import ApiError, BoundwiseError, NetworkError
from boundwise._progress import printable

if TYPE_CHECKING:
    from boundwise._client import Client, Kind

T = TypeVar("T")

FAILED, NO_SERVER, INTERRUPTED = 1, 3, 130


def tell(message: str) -> None:
    """Prints to standard error, where everything but the result goes, so that the result can be piped."""
    text = printable(message)
    if sys.stderr.isatty():
        width = shutil.get_terminal_size().columns
        text = textwrap.fill(text, width, subsequent_indent="  ", break_long_words=False, break_on_hyphens=False)
    typer.echo(text, err=True)


def tell_warnings(warnings: Iterable[Document]) -> None:
    """Prints each distinct warning once."""
    for line in dict.fromkeys(f"warning: {warning.message} [{warning.code}]" for warning in warnings):
        tell(line)


def tell_refutations(refutations: Iterable[Document]) -> None:
    """Prints each as a warning."""
    for refutation in refutations:
        tell(f"warning: {refutation.message} [certificate_refuted]")


def stop(message: str, code: int = FAILED) -> NoReturn:
    """Prints the message and ends the command with an exit code."""
    tell(f"boundwise: {message}")
    raise typer.Exit(code)


def emit(answer: T, as_json: bool, show: Callable[[T], None]) -> None:
    """Prints the command's result: as JSON, or else by `show`."""
    if as_json:
        typer.echo(json.dumps(answer, indent=2))
    else:
        show(answer)


def first_items(items: Iterator[T], limit: int) -> list[T]:
    """Up to `limit` items. Tells if there are more."""
    first = list(islice(items, limit + 1))
    if len(first) > limit:
        tell(f"These are the newest {limit:,}; --limit shows more.")
    return first[:limit]


def source(path: Path) -> Path | bytes:
    """The file or folder, or the content of what can be read only once: a pipe, or `-` for standard input."""
    if str(path) == "-":
        return sys.stdin.buffer.read()
    return path if path.is_file() or path.is_dir() else path.read_bytes()


@contextmanager
def reporting_errors() -> Iterator[None]:
    """Reports what goes wrong in one line and an exit code."""
    try:
        yield
    except NetworkError as error:
        stop(error.detail.replace("set BOUNDWISE_URL to", "set --url or BOUNDWISE_URL to"), NO_SERVER)
    except ApiError as error:
        stop(f"{error} The key is read from BOUNDWISE_KEY." if error.status == 401 else str(error))
    except BrokenPipeError:
        # The reader, such as `head`, has seen enough. Typer ends quietly.
        raise
    except OSError as error:
        stop(f"{error.filename}: {error.strerror}." if error.filename else str(error))
    except (BoundwiseError, ValueError) as error:
        stop(str(error))
    except KeyboardInterrupt:
        stop("Interrupted.", INTERRUPTED)


@contextmanager
def connected(url: str | None) -> Iterator["Client"]:
    """Gives a client, inside `reporting_errors`."""
    with reporting_errors(), boundwise.Client(url) as client:
        yield client


def dataset(client: "Client", data: str, options: dict[str, Any]) -> Dataset:
    """Uploads a file, or else finds the dataset of that name."""
    path = Path(data)
    if data == "-" or path.name != data or options or (path.exists() and not path.is_dir()):
        dataset = client.upload(source(path), **options)
        tell(f"Uploaded {dataset.name}: {dataset.rows:,} rows, {len(dataset.columns):,} columns.")
        tell_warnings(dataset.warnings)
        return dataset
    try:
        return client.dataset(data)
    except ApiError as error:
        if error.code != "unknown_dataset":
            raise
        hint = f"To upload the folder's images, write {data}/." if path.is_dir() else f"There is no file {data!r}."
        stop(f"{hint} {error}")


def dataset_for(client: "Client", model: str, version: str | None, data: str, options: dict[str, Any]) -> Dataset:
    """As `dataset`, but looks for the version first, so that a mistyped name leaves no upload behind."""
    client.version(model, version or "latest")
    return dataset(client, data, options)


def submit(client: "Client", kind: "Kind", request: dict[str, Any]) -> Job:
    """Starts a job or, if it is unclear whether the server took it, says how to find out."""
    try:
        return client.submit(kind, **request)
    except NetworkError as error:
        if error.code == "unreachable":
            raise
        stop(f"{error.detail} `boundwise jobs` shows if it took the job.", NO_SERVER)
    except KeyboardInterrupt:
        stop("Interrupted before the server answered. `boundwise jobs` shows if it took the job.", INTERRUPTED)


def wait(client: "Client", job: Job, *, owned: bool) -> Document:
    """The job's result. Ctrl-C cancels a job that this command started, and leaves any other running."""
    resume = f"`boundwise jobs {job.id} --wait` follows it."
    try:
        return client.wait(job)
    except NetworkError:
        stop(f"{client.url} stopped answering. The job is stored; when the server is back, {resume}", NO_SERVER)
    except KeyboardInterrupt:
        stop(_cancel(client, job) if owned else f"Interrupted. The job goes on; {resume}", INTERRUPTED)


def run_job(
    client: "Client",
    kind: "Kind",
    request: dict[str, Any],
    no_wait: bool,
    as_json: bool,
    show: Callable[[Document], None],
) -> None:
    """Starts a job, and prints its result or, without waiting, its id."""
    job = submit(client, kind, request)
    if no_wait:
        emit(job, as_json, lambda job: typer.echo(printable(job.id)))
    else:
        emit(wait(client, job, owned=True), as_json, show)


def _cancel(client: "Client", job: Job) -> str:
    try:
        status = client.cancel(job).status
    except (BoundwiseError, KeyboardInterrupt):
        return f"Interrupted, but the job may still be running. `boundwise jobs {job.id} --cancel` stops it."
    if status == "cancelled":
        return f"Interrupted. Job {job.id} was cancelled."
    return f"Interrupted, but the job had already {status}. `boundwise jobs {job.id}` shows it."
