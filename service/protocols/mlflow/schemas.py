"""The protocol's messages. Replies to an invocation are built without pydantic."""

from typing import Annotated, Any

from pydantic import Field, SkipValidation

from algorithms.errors import Notice
from algorithms.schema import Json, Label, Schema
from service.predictions.schemas import ClassPredictions, Intervals, MaxError, NumberPredictions, Sets
from service.protocols.common import ProtocolSchema, RowOptions

_Record = dict[str, Label | None]
_Row = list[Label | None]
_AnyRows = SkipValidation[list[_Record] | list[_Row] | _Row | dict[str, _Row] | _Record | None]


class InvocationOptions(RowOptions):
    """The options in the query or in `params`."""

    probabilities: bool = False
    """Adds `classes` and `probabilities`."""
    scores: bool = False
    """Adds `classes` and `scores`, in which larger is likelier."""
    intervals: Intervals = "constant"
    sets: Sets = "overall"
    max_error: MaxError = None


class SplitFrame(ProtocolSchema):
    """A frame as pandas' `to_dict(orient="split")` gives it. Its `index` is passed over."""

    columns: Annotated[list[Any], Field(json_schema_extra={"items": {"type": ["string", "integer"]}})] | None = None
    """Names the values of each row. Without it they follow the version's `inputs`."""
    data: SkipValidation[list[_Row]]
    """The rows."""


class Invocation(ProtocolSchema):
    """The rows to predict, in exactly one of four fields. `null` and `NaN` are missing values."""

    dataframe_split: SplitFrame | None = None
    """Names, and rows that are lists."""
    dataframe_records: SkipValidation[list[_Record] | None] = None
    """Rows that are objects."""
    instances: _AnyRows = None
    """Rows that are objects, or lists in the order of the version's `inputs`."""
    inputs: _AnyRows = None
    """As `instances`, or an object of columns, or an object that is one row."""
    params: Json | None = None
    """Any of the query's options, which it overrides."""


class InvocationReply(Schema):
    """The predictions and, only where there are any, what options and warnings add."""

    predictions: list[Label | list[float | None] | _Record | None]
    """For each row a class, a number, a cluster, a log density, coordinates, or an object by target."""
    classes: list[Label] | None = None
    """The order of `probabilities` and `scores`."""
    probabilities: list[list[float | None]] | None = None
    """Rows by classes or clusters."""
    scores: list[list[float | None]] | None = None
    """Rows by classes; larger is likelier."""
    sets: list[list[Label]] | None = None
    """Each row's plausible classes, at the coverage asked for."""
    intervals: list[tuple[float | None, float | None]] | None = None
    """Each row's low and high, at the coverage asked for."""
    confident: list[bool] | None = None
    """Whether each row is among those that are wrong at most `max_error` of the time."""
    targets: dict[str, Annotated[ClassPredictions | NumberPredictions, Field(discriminator="task")]] | None = None
    """With several targets, what the options add for each."""
    ids: list[str] | None = None
    """Present if the model has a monitor: what to send with each row's label."""
    warnings: list[Notice] | None = None
    """What was odd about the rows."""


class InvocationError(Schema):
    """An error, as MLflow has it."""

    error_code: str
    """One of MLflow's codes, such as `BAD_REQUEST`."""
    message: str
    """The cause and the remedy."""
