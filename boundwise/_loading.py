"""Runs an exported version in this process. The server's code is imported only when `load` is called."""

# ruff: noqa: PLC0415

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib.util import find_spec
from os import PathLike
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any
from urllib.parse import urlencode

from boundwise._documents import Document, Prediction, Version
from boundwise._errors import ApiError, BoundwiseError
from boundwise._tables import File, Table, as_rows, jsonable, media_type, open_table, without_none

if TYPE_CHECKING:
    from service.predictions.local import LocalPredictor


def _parse(text: str | bytes) -> Any:
    return json.loads(text, object_hook=Document)


def _query(options: Mapping[str, Any]) -> bytes:
    return urlencode(without_none(**jsonable(options))).encode()


@contextmanager
def _as_api_errors() -> Iterator[None]:
    """Raises what the client would, so that the same handlers serve a server and an export."""
    from service.predictions.local import REFUSALS, explain_refusal

    try:
        yield
    except REFUSALS as error:
        problem = _parse(explain_refusal(error).model_dump_json())
        raise ApiError(problem.code, problem.detail, problem.status, problem.errors) from None


class LoadedModel:
    """An exported version, as `load` gives it. Any number of threads may predict with it."""

    def __init__(self, predictor: "LocalPredictor") -> None:
        self._predictor = predictor
        self.version = Version(_parse(json.dumps(predictor.export.document)))
        """The version's document as it was exported, with its inputs and its certificate."""
        self.refutations: list[Document] = [_parse(found.model_dump_json()) for found in predictor.export.refutations]
        """What had contradicted the certificate by then, newest first."""

    def __repr__(self) -> str:
        return f"<LoadedModel model={self.version.model!r}, version={self.version.version}>"

    def predict(self, rows: Table, **options: Any) -> Prediction:
        """Takes the rows and options of `Client.predict`, and gives the same answer or raises the same `ApiError`."""
        if isinstance(rows, str | PathLike | bytes):
            with open_table(rows) as file:
                body, content_type = file.read(), media_type(rows)
        else:
            body, content_type = json.dumps(as_rows(rows)).encode(), "application/json"
        with _as_api_errors():
            return Prediction(_parse(self._predictor.answer(body, content_type.encode(), _query(options))))


def _check_not_shadowed(package: str) -> None:
    """A program's own module of the same name would be imported in place of ours, and fail obscurely."""
    spec, ours = find_spec(package), Path(__file__).parent.with_name(package)
    if spec is not None and spec.origin is not None and Path(spec.origin).parent != ours:
        detail = f"{spec.origin} hides Boundwise's own package {package!r}. Rename it, or use the model as ONNX."
        raise BoundwiseError("package_hidden", detail)


def load(file: File) -> LoadedModel:
    """Opens the path or bytes of an export, to predict with no server or database."""
    _check_not_shadowed("service")
    _check_not_shadowed("algorithms")
    from service.predictions.local import LocalPredictor

    data = file if isinstance(file, bytes) else Path(file).expanduser().read_bytes()
    with _as_api_errors():
        return LoadedModel(LocalPredictor(data))


def predict_table(
    model: LoadedModel, file: IO[bytes], has_header: bool, with_inputs: bool, options: Mapping[str, Any]
) -> tuple[list[str], Iterator[list[Any]], list[Document]]:
    """The column names, rows and warnings of a batch prediction of a file in any format."""
    with _as_api_errors():
        names, rows, notices = model._predictor.tabulate(file, has_header, with_inputs, _query(options))
    return names, rows, [Document(code=notice.code, message=notice.message) for notice in notices]
