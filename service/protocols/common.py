"""What the protocols share: addresses, the options of a prediction, and JSON as their clients write it."""

import re
from typing import Annotated, Any, Literal, TypeVar

from fastapi import Depends, Request
from pydantic import BaseModel, ConfigDict, ValidationError

from algorithms.errors import InputError
from algorithms.schema import Documented, Schema
from algorithms.theory.shares import Share
from service.errors import Unparsable
from service.models.routes import ModelName, Reference
from service.predictions.cache import Address
from service.web import bodies

Model = TypeVar("Model", bound=BaseModel)

# The closing quote is optional so that a broken string is scanned once.
_STRING_OR_NAN = re.compile(rb'("(?:[^"\\]++|\\.)*+"?)|NaN', re.DOTALL)


class ProtocolSchema(Documented):
    """Part of another protocol's request. Clients add fields of their own, so unknown ones are passed over."""

    model_config = ConfigDict(strict=True)


class RowOptions(Schema):
    """The options that both protocols take in the query."""

    coverage: Share | None = None
    """Adds intervals or sets that hold the truth for at least this share of rows, with the version's confidence."""
    absent: Literal["error", "missing"] = "error"
    """`missing` reads a column that the request lacks as missing values."""


def parse_json(text: bytes) -> Any:
    """Parses JSON, taking `NaN` for `null`, since that is how Python's `json` writes a frame's missing values."""
    try:
        return bodies.parse_json(text, max_depth=None)
    except Unparsable:
        if b"NaN" not in text:
            raise
    return bodies.parse_json(_STRING_OR_NAN.sub(lambda found: found[1] or b"null", text), max_depth=None)


def validate(schema: type[Model], document: object, *place: str) -> Model:
    """The document as a `schema`. Raises `InputError`, since pydantic's error cannot leave a child process."""
    try:
        return schema.model_validate(document)
    except ValidationError as error:
        first = error.errors(include_input=False)[0]
        message = "Input should be a JSON object" if first["type"] == "model_type" else first["msg"]
        path = ".".join(map(str, (*place, *first["loc"]))) or "The body"
        raise InputError("invalid_request", f"{path}: {message}.") from None


async def _address(request: Request, model: ModelName) -> Address:
    return model, request.path_params.get("version")


async def _version(version: Reference) -> None:
    """Describes the parameter, which `_address` reads."""


AddressDep = Annotated[Address, Depends(_address)]
"""How an endpoint that serves a path with `{version}` and one without asks for the address."""

VERSIONED = [Depends(_version)]
"""The `dependencies` of the path with `{version}`."""
