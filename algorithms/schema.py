"""The base of every object that a user writes or reads."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, model_validator
from pydantic_core import PydanticCustomError

from algorithms.errors import quote, suggestion

Label = bool | int | float | str
"""A category or class, with the JSON type that it was uploaded in."""

Json = dict[str, Any]

ColumnType = Literal["numeric", "boolean", "categorical", "text", "datetime"]

Task = Literal["classification", "regression", "clustering", "density", "reduction"]


class Schema(BaseModel):
    """Immutable and closed to unknown fields. The docstring under a field describes it in OpenAPI."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        use_attribute_docstrings=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _name_unknown_fields(cls, given: object) -> object:
        if isinstance(given, dict) and not given.keys() <= cls.model_fields.keys():
            name = next(str(key) for key in given if key not in cls.model_fields)
            message = f"Unknown field {quote(name)}. {suggestion(name, cls.model_fields)}"
            raise PydanticCustomError("unknown_field", "{message}", {"message": message})
        return given
