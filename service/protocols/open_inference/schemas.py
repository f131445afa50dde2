"""The protocol's messages. Replies to an inference are built without pydantic."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeInt, SkipValidation

from algorithms.schema import Label, Schema
from algorithms.theory.shares import Share
from service.predictions.schemas import IntervalKind, Intervals, MaxError, SetKind, Sets
from service.protocols.common import ProtocolSchema, RowOptions

Datatype = Literal[
    "BOOL", "UINT8", "UINT16", "UINT32", "UINT64", "INT8", "INT16", "INT32", "INT64", "FP16", "FP32", "FP64", "BYTES"
]


class InputParameters(ProtocolSchema):
    """How an input is sent."""

    binary_data_size: NonNegativeInt | None = None
    """In place of `data`: how many of the bytes after the JSON are this tensor's."""


class InputTensor(ProtocolSchema):
    """All the rows, or one column."""

    name: str
    """The column's name. A lone tensor that holds all the columns may have any."""
    shape: Annotated[list[Annotated[int, Field(ge=0, le=1 << 31)]], Field(min_length=1, max_length=8, fail_fast=True)]
    """`[rows, columns]`, or for one column `[rows]` or `[rows, 1]`."""
    datatype: Datatype
    """`BYTES` is UTF-8 text, which may spell numbers and dates too."""
    data: SkipValidation[list[Label | None] | list[list[Label | None]] | None] = None
    """Row after row, flat or nested. `null` is a missing value."""
    parameters: InputParameters | None = None
    """How it is sent."""


class OutputParameters(ProtocolSchema):
    """How an output is to be sent."""

    binary_data: bool | None = None
    """Whether it follows the JSON as bytes. Overrides the request's `binary_data_output`."""
    classification: int = 0
    """Triton's top classes, which are refused: ask for `predict_proba`."""
    shared_memory_region: str | None = None
    """Triton's shared memory, which is refused."""


class RequestedOutput(ProtocolSchema):
    """An output to return."""

    name: str
    """One of those in the model's metadata."""
    parameters: OutputParameters | None = None
    """How it is to be sent."""


class InferOptions(RowOptions):
    """The options in the query."""

    intervals: Intervals = "constant"
    sets: Sets = "overall"
    max_error: MaxError = None


class InferParameters(ProtocolSchema):
    """Options for the whole request. They override those in the query."""

    binary_data_output: bool = False
    """Whether the outputs follow the JSON as bytes."""
    coverage: Share | None = None
    """The least share of rows for which `predict_interval` or `predict_set` holds the truth."""
    intervals: IntervalKind | None = None
    """`adaptive` makes `predict_interval` narrow where the model is sure."""
    sets: SetKind | None = None
    """`per_class` makes `predict_set` hold the truth for that share of each class's rows."""
    max_error: Share | None = None
    """The most that the rows which `predict_confident` flags may be wrong."""
    absent: Literal["error", "missing"] | None = None
    """`missing` reads a column that has no tensor as missing values."""


class InferRequest(ProtocolSchema):
    """The rows to predict."""

    id: str | None = None
    """Comes back in the reply."""
    inputs: Annotated[list[InputTensor], Field(min_length=1, fail_fast=True)]
    """One tensor with the columns in the order of the model's metadata, or one for each column."""
    outputs: Annotated[list[RequestedOutput], Field(fail_fast=True)] | None = None
    """By default `predict` and, with `coverage`, the interval or the set; with `max_error`, `predict_confident`."""
    parameters: InferParameters | None = None
    """Options for the whole request."""


class TensorParameters(Schema):
    """What goes with an output."""

    classes: str | None = None
    """A JSON list of the class that each column stands for."""
    binary_data_size: int | None = None
    """In place of `data`: how many of the bytes after the JSON are this tensor's."""


class TensorMetadata(Schema):
    """A tensor that a model takes or gives."""

    name: str
    """The column's or the output's name."""
    datatype: Datatype
    """The type of its values."""
    shape: list[int]
    """Rows and columns; -1 is any number."""
    parameters: TensorParameters | None = None
    """What goes with an output."""


class OutputTensor(TensorMetadata):
    """One output for all the rows."""

    data: list[Label | None] | None = None
    """Row after row, flat. `null` is a number that is not finite."""


class ReplyParameters(Schema):
    """What goes with a reply."""

    warnings: str
    """What was odd about the rows, as lines of `code: message`."""


class InferReply(Schema):
    """The predictions."""

    model_name: str
    """The model's name."""
    model_version: str
    """The number of the version that answered."""
    id: str | None = None
    """The request's."""
    outputs: list[OutputTensor]
    """In the order in which they were asked for."""
    parameters: ReplyParameters | None = None
    """Present if there are warnings."""


class ServerMetadata(Schema):
    """The server and what it supports."""

    name: str
    """Always `boundwise`."""
    version: str
    """Its release."""
    extensions: list[str]
    """The protocol's extensions that it supports."""


class ServerLive(Schema):
    """The process answers."""

    live: bool = True
    """Always true."""


class ServerReady(ServerLive):
    """The server can take requests. The protocol's text names one field, and KServe's client reads the other."""

    ready: bool = True
    """Always true."""


class ModelReady(Schema):
    """The model is in memory."""

    name: str
    """The model's name."""
    ready: bool = True
    """Always true."""


class ModelMetadata(Schema):
    """What a version takes and gives."""

    name: str
    """The model's name."""
    versions: list[str]
    """The numbers of all its versions."""
    platform: str
    """Always `boundwise`."""
    inputs: list[TensorMetadata]
    """Its columns, in the order that a single tensor must have them."""
    outputs: list[TensorMetadata]
    """All that may be asked for, except `predict_confident`."""


class TensorConfig(Schema):
    """A tensor, as Triton describes one."""

    name: str
    """The column's or the output's name."""
    data_type: str
    """The type of its values, such as `TYPE_FP64`."""
    dims: list[int]
    """Rows and columns; -1 is any number."""


class ModelConfiguration(Schema):
    """A version's metadata in Triton's terms."""

    name: str
    """The model's name."""
    platform: str
    """Always `boundwise`."""
    max_batch_size: int = 0
    """Always 0, which says that `dims` include the rows."""
    input: list[TensorConfig]
    """Its columns."""
    output: list[TensorConfig]
    """All that may be asked for, except `predict_confident`."""


class ModelNames(Schema):
    """All the models."""

    models: list[str]
    """Their names."""


class IndexEntry(Schema):
    """One version."""

    name: str
    """The model's name."""
    version: str
    """The version's number."""
    state: Literal["READY"] = "READY"
    """Always `READY`, since a version is loaded when it is first needed."""
    reason: str = ""
    """Always empty."""


class InferenceError(Schema):
    """An error, as the Open Inference Protocol has it."""

    error: str
    """The cause and the remedy."""
