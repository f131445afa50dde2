"""The client. `docs/client.md` is its manual."""

import os
import time
import uuid
from collections.abc import Iterator, Mapping
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, Literal, Self

from boundwise._documents import Dataset, Document, Job, Model, Prediction, Version
from boundwise._errors import BoundwiseError, JobError, NetworkError
from boundwise._progress import Watcher, watching
from boundwise._tables import File, Table, as_rows, jsonable, media_type, open_table, without_none
from boundwise._transport import Transport, route

DatasetReference = str | Dataset
RecipeDataset = str | Mapping[str, Any]
Kind = Literal[
    "training",
    "cross_validation",
    "learning_curve",
    "bias_variance",
    "evaluation",
    "comparison",
    "batch_prediction",
    "drift",
    "log_dataset",
]

_STUDIES = {
    "cross_validation": "cross-validations",
    "learning_curve": "learning-curves",
    "bias_variance": "bias-variance",
    "evaluation": "evaluations",
    "comparison": "comparisons",
    "batch_prediction": "batch-predictions",
    "drift": "drift",
}
_WATCHED_POLL_SECONDS = 0.25
_POLL_SECONDS = 20.0
# A job outlives a restart of the server, so waiting for one is more patient than other calls.
_WAIT_RETRY_FACTOR = 5


def _id(reference: str | Dataset | Job) -> str:
    return reference if isinstance(reference, str) else reference["id"]


def _not_undone(moves: list[Document]) -> list[int]:
    """The versions that an alias has pointed at, oldest first. A return to one undoes all that came after it."""
    versions: list[int] = []
    for move in reversed(moves):
        if move.version in versions:
            del versions[versions.index(move.version) + 1 :]
        elif move.version is not None:
            versions.append(move.version)
    return versions


class Client:
    """A connection to a Boundwise server. Threads may share one.

    `url` defaults to `BOUNDWISE_URL`, then to `http://127.0.0.1:8000`, and `key` to `BOUNDWISE_KEY`. `timeout` is the
    seconds that one request may go unanswered; it does not limit a job. `retries` is how often a request is repeated
    after a transient fault, where repeating it is safe.

    Keyword arguments that a method does not name are the route's own fields, and the server checks them.
    """

    def __init__(
        self, url: str | None = None, *, key: str | None = None, timeout: float | None = 300, retries: int = 3
    ) -> None:
        url = url or os.environ.get("BOUNDWISE_URL") or "http://127.0.0.1:8000"
        key = os.environ.get("BOUNDWISE_KEY", "") if key is None else key
        self._transport = Transport(url, key, timeout, retries)
        self._poll_seconds = _POLL_SECONDS if timeout is None else min(_POLL_SECONDS, timeout / 2)

    @property
    def url(self) -> str:
        """The server's address."""
        return self._transport.url

    def close(self) -> None:
        """Closes the connections, as leaving a `with` block does."""
        self._transport.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"Client({self.url!r})"

    def request(self, method: str, path: str, body: Mapping[str, Any] | None = None, **query: Any) -> Document:
        """Calls any route that speaks JSON, as in `request("GET", "/v1/algorithms/svm")`."""
        if not path.startswith("/"):
            raise ValueError("The path must start with '/', as in '/v1/algorithms'.")
        return self._transport.call(method.upper(), path, query=jsonable(query), json=jsonable(body))

    def _items(self, path: str, **query: object) -> Iterator[Document]:
        while True:
            page = self._transport.call("GET", path, query=query)
            yield from page["items"]
            if page["next_cursor"] is None:
                return
            query["cursor"] = page["next_cursor"]

    # Datasets

    def upload(self, table: Table, name: str | None = None, **options: Any) -> Dataset:
        """Stores a path, a file's bytes, records, columns by name, or a pandas or polars frame without its index.

        A folder is read for its images, each labelled with the name of the folder that holds it.
        `name` defaults to the file's. `options` override how it is read, as in `missing=[-200]` or `like=dataset`.
        """
        filename = Path(table).name if isinstance(table, str | PathLike) else "dataset"
        with open_table(table) as file:
            query, form = jsonable({"name": name, **options}), {"file": (filename, file)}
            return Dataset(self._transport.call("POST", route("datasets"), query=query, files=form))

    def append(self, dataset: DatasetReference, table: Table, name: str | None = None, **options: Any) -> Dataset:
        """Stores a dataset's rows and then the table's as a new dataset, which by default takes over its name."""
        return self.upload(table, name, append_to=dataset, **options)

    def dataset(self, dataset: str) -> Dataset:
        """The dataset with this id, or the newest with this name."""
        return Dataset(self._transport.call("GET", route("datasets", dataset)))

    def datasets(self) -> Iterator[Dataset]:
        """Every dataset, newest first."""
        return map(Dataset, self._items(route("datasets")))

    def download(self, dataset: DatasetReference, path: str | PathLike[str]) -> Path:
        """Saves a dataset: as Parquet if `path` ends in `.parquet`, else as CSV."""
        file = Path(path).expanduser()
        kind = "parquet" if file.suffix.lower() == ".parquet" else "csv"
        return self._transport.save(route("datasets", _id(dataset), "file"), file, format=kind)

    # Training and studies

    def train(self, model: str, dataset: RecipeDataset, *, progress: bool | Watcher = True, **recipe: Any) -> Version:
        """Trains the model's next version, as in `train("species", dataset, target="species")`."""
        return Version(self._run("training", progress, model=model, dataset=dataset, **recipe))

    def cross_validate(self, dataset: RecipeDataset, *, progress: bool | Watcher = True, **recipe: Any) -> Document:
        """Scores each candidate on the same folds. No model is stored."""
        return self._run("cross_validation", progress, dataset=dataset, **recipe)

    def learning_curve(self, dataset: RecipeDataset, *, progress: bool | Watcher = True, **recipe: Any) -> Document:
        """Scores a recipe on more and more rows, at `sizes`."""
        return self._run("learning_curve", progress, dataset=dataset, **recipe)

    def bias_variance(self, dataset: RecipeDataset, *, progress: bool | Watcher = True, **recipe: Any) -> Document:
        """Splits each candidate's loss into bias and variance, over `resamples`."""
        return self._run("bias_variance", progress, dataset=dataset, **recipe)

    def evaluate(
        self,
        model: str,
        dataset: DatasetReference,
        *,
        version: int | str | None = None,
        progress: bool | Watcher = True,
        **options: Any,
    ) -> Document:
        """Scores and certifies a version on other rows."""
        return self._run(
            "evaluation", progress, model=model, dataset=dataset, **without_none(version=version), **options
        )

    def compare(
        self,
        first: Version,
        second: Version,
        dataset: DatasetReference | None = None,
        *,
        progress: bool | Watcher = True,
        **options: Any,
    ) -> Document:
        """Tests whether two versions differ, on a dataset or else on their common holdout."""
        models = [{"model": version["model"], "version": version["version"]} for version in (first, second)]
        return self._run("comparison", progress, models=models, **without_none(dataset=dataset), **options)

    def _run(self, kind: Kind, progress: bool | Watcher, /, **request: Any) -> Document:
        return self.wait(self.submit(kind, **request), progress=progress)

    # Predictions and bounds

    def predict(self, model: str, rows: Table, *, version: int | str | None = None, **options: Any) -> Prediction:
        """Predicts one record, several, lists in input order, a frame, or the path or bytes of CSV or an image.

        Without `version`, the alias `production` answers if it is set, and else the latest version.
        `options` ask for more: `probabilities=True`, `scores=True`, `coverage=0.9`, `reasons=3`, `explain=True`.
        With `coverage` go `intervals="adaptive"` and `sets="per_class"`; `max_error=0.05` adds `confident`.
        """
        path = route("models", model, *(() if version is None else ("versions", version)), "predict")
        return Prediction(self._post_rows(path, rows, **options))

    def _post_rows(self, path: str, rows: Table, /, **query: Any) -> Document:
        send = partial(self._transport.call, "POST", path, query=jsonable(query), repeatable=True)
        if not isinstance(rows, str | PathLike | bytes):
            return send(json=as_rows(rows))
        with open_table(rows) as file:
            return send(content=file, headers={"Content-Type": media_type(rows)})

    def predict_batch(
        self,
        model: str,
        dataset: DatasetReference,
        *,
        version: int | str | None = None,
        progress: bool | Watcher = True,
        **options: Any,
    ) -> Document:
        """Predicts a stored dataset of any size. Gives the id of a new `dataset`, and the `columns` that it adds."""
        request = {"model": model, "dataset": dataset, **without_none(version=version), **options}
        return self._run("batch_prediction", progress, **request)

    def bound(self, name: str, /, **fields: Any) -> Document:
        """Solves a bound for what is left out, as in `bound("haussler", h_size=973, epsilon=0.1).m`."""
        return self._transport.call("POST", route("bounds", name), json=jsonable(fields), repeatable=True)

    # Models, versions and aliases

    def model(self, model: str) -> Model:
        """A model's latest version number and its aliases."""
        return Model(self._transport.call("GET", route("models", model)))

    def models(self) -> Iterator[Model]:
        """Every model, newest first."""
        return map(Model, self._items(route("models")))

    def version(self, model: str, version: int | str) -> Version:
        """A version by its number, an alias or `"latest"`."""
        return Version(self._transport.call("GET", route("models", model, "versions", version)))

    def versions(self, model: str) -> Iterator[Version]:
        """Every version of a model, newest first."""
        return map(Version, self._items(route("models", model, "versions")))

    def describe(self, model: str, version: int | str, **notes: Any) -> Version:
        """Changes a version's `description` or `tags`. Other tags stay, and `None` removes one."""
        path = route("models", model, "versions", version)
        return Version(self._transport.call("PATCH", path, json=jsonable(notes), repeatable=True))

    def parameters(self, model: str, version: int | str) -> Document:
        """What a version learned, in the table's own names and units."""
        return self._transport.call("GET", route("models", model, "versions", version, "parameters"))

    def set_alias(self, model: str, alias: str, version: int, **conditions: Any) -> Document:
        """Points an alias at a version, if conditions such as `max_error` and `expected_version` hold."""
        body = jsonable({"version": version, **conditions})
        return self._transport.call("PUT", route("models", model, "aliases", alias), json=body)

    def rollback(self, model: str, alias: str = "production", **conditions: Any) -> Document:
        """Points an alias at the version that it had before. Each call goes one step further back."""
        moves = list(self.alias_history(model, alias))
        current = moves[0].version
        if not (earlier := [version for version in _not_undone(moves) if version != current]):
            detail = f"The alias {alias!r} of {model!r} has no version before {current} to go back to."
            raise BoundwiseError("no_earlier_version", detail)
        return self.set_alias(model, alias, earlier[-1], **{"expected_version": current, **conditions})

    def delete_alias(self, model: str, alias: str) -> None:
        """Removes an alias. Its version stays."""
        self._transport.call("DELETE", route("models", model, "aliases", alias))

    def alias_history(self, model: str, alias: str) -> Iterator[Document]:
        """Where an alias has pointed, when and why, newest first."""
        return self._items(route("models", model, "aliases", alias, "history"))

    def refutations(self, model: str, version: int | str) -> Iterator[Document]:
        """What later rows have shown against a version's certificate, newest first."""
        return self._items(route("models", model, "versions", version, "refutations"))

    def export_version(
        self, model: str, version: int | str, path: str | PathLike[str], *, format: Literal["npz", "onnx"] | None = None
    ) -> Path:
        """Saves a version as one file: `npz` to import or to `load`, or `onnx` for ONNX Runtime.

        By default the format is `onnx` if the path ends in .onnx, and otherwise `npz`.
        """
        destination = Path(path).expanduser()
        format = format or ("onnx" if destination.suffix.lower() == ".onnx" else "npz")
        query = {} if format == "npz" else {"format": format}
        return self._transport.save(route("models", model, "versions", version, "export"), destination, **query)

    def import_version(self, model: str, file: File) -> Version:
        """Stores an exported file as the model's next version."""
        with open_table(file) as content:
            return Version(self._transport.call("POST", route("models", model, "imports"), content=content))

    # Monitors

    def set_monitor(self, model: str, **settings: Any) -> Document:
        """Starts logging and testing a model's predictions, or replaces all the settings, such as `id_column`."""
        return self._transport.call("PUT", route("models", model, "monitor"), json=jsonable(settings), repeatable=True)

    def monitor(self, model: str) -> Document:
        """The settings of a model's monitor."""
        return self._transport.call("GET", route("models", model, "monitor"))

    def delete_monitor(self, model: str) -> None:
        """Stops logging, and removes the logged rows and labels."""
        self._transport.call("DELETE", route("models", model, "monitor"))

    def monitor_status(self, model: str, version: int | str | None = None) -> Document:
        """What live rows say of a version, by default the one that answers: `status`, `drift`, `challenger`."""
        version = version or self.model(model).aliases.get("production", "latest")
        return self._transport.call("GET", route("models", model, "versions", version, "monitor"))

    def label(self, model: str, rows: Table) -> Document:
        """Sends the truth about predicted rows: a table with `id` and `label`, in any form that `predict` takes."""
        return self._post_rows(route("models", model, "labels"), rows)

    def drift(
        self,
        model: str,
        dataset: DatasetReference,
        *,
        version: int | str | None = None,
        progress: bool | Watcher = True,
        **options: Any,
    ) -> Document:
        """Lists, in `drift`, the columns in which a dataset differs from a version's training rows."""
        return self._run("drift", progress, model=model, dataset=dataset, **without_none(version=version), **options)

    def log_dataset(self, model: str, name: str | None = None, *, progress: bool | Watcher = True) -> Document:
        """Stores a monitor's labelled rows as a table to train on. Gives the id of that `dataset`."""
        return self._run("log_dataset", progress, model=model, name=name)

    # Jobs

    def submit(self, kind: Kind, /, *, idempotency_key: str | None = None, **request: Any) -> Job:
        """Starts a job without waiting for it. `request` is the route's body, with `model` besides for training.

        Every submission has an idempotency key. Give your own to make a rerun of your program find the same job.
        """
        if kind == "training" and "model" in request:
            path = route("models", request.pop("model"), "versions")
        elif kind == "log_dataset" and "model" in request:
            path = route("models", request.pop("model"), "monitor", "datasets")
        elif kind in _STUDIES:
            path = route(_STUDIES[kind])
        else:
            raise ValueError(
                f"The kind must be training or log_dataset, with a model, or one of {', '.join(_STUDIES)}."
            )
        key = idempotency_key or str(uuid.uuid4())
        headers = {"Idempotency-Key": key}
        try:
            return Job(self._transport.call("POST", path, json=jsonable(request), headers=headers, repeatable=True))
        except NetworkError as error:
            if error.code == "no_answer":
                error.add_note(f"The job may have started. To find or start it, pass idempotency_key={key!r}.")
            raise

    def wait(self, job: str | Job, *, progress: bool | Watcher = True) -> Document:
        """The job's result, once it has one, or else `JobError`. To interrupt this leaves the job running.

        `progress` shows a bar in a terminal or a notebook. A function in its place is given the job as it advances.
        """
        try:
            with watching(progress) as watcher:
                ended = self._follow(_id(job), watcher)
        except (KeyboardInterrupt, NetworkError) as error:
            error.add_note(f"The job was not cancelled. Use wait({_id(job)!r}) or cancel({_id(job)!r}).")
            raise
        if ended.result is None:
            raise JobError(ended)
        return Version(ended.result) if ended.kind == "training" else ended.result

    def _follow(self, job_id: str, watcher: Watcher | None) -> Job:
        query = {"wait": self._poll_seconds if watcher is None else _WATCHED_POLL_SECONDS}
        retries = self._transport.retries * _WAIT_RETRY_FACTOR
        while True:
            next_poll = time.monotonic() + _WATCHED_POLL_SECONDS
            job = Job(self._transport.call("GET", route("jobs", job_id), query=query, retries=retries))
            if watcher is not None:
                watcher(job)
            if job.finished_at is not None:
                return job
            # A server that is shutting down answers at once, however long it was asked to wait.
            time.sleep(max(0, next_poll - time.monotonic()))

    def job(self, job: str | Job) -> Job:
        """A job as it stands now."""
        return Job(self._transport.call("GET", route("jobs", _id(job))))

    def jobs(self, status: str | None = None, *, model: str | None = None) -> Iterator[Job]:
        """Every job, or those with one status or of one model, newest first."""
        return map(Job, self._items(route("jobs"), status=status, model=model))

    def cancel(self, job: str | Job) -> Job:
        """Stops a job. One that has already ended is returned as it is."""
        return Job(self._transport.call("POST", route("jobs", _id(job), "cancel"), repeatable=True))
