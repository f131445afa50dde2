"""The base of every object that a user writes or reads."""

import ast
import inspect
from functools import cache
from importlib import import_module
from itertools import pairwise
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, GetJsonSchemaHandler, model_validator
from pydantic_core import CoreSchema, PydanticCustomError

from algorithms.errors import quote, suggestion

Label = bool | int | float | str
"""A category or class, with the JSON type that it was uploaded in."""

Json = dict[str, Any]

ColumnType = Literal["numeric", "boolean", "categorical", "text", "datetime"]

Task = Literal["classification", "regression", "clustering", "density", "reduction"]


@cache
def _docstrings(module: str) -> dict[str, dict[str, str]]:
    """By class and field."""
    found: dict[str, dict[str, str]] = {}
    tree = ast.parse(inspect.getsource(import_module(module)))
    for definition in (node for node in ast.walk(tree) if isinstance(node, ast.ClassDef)):
        for statements in pairwise(definition.body):
            match statements:
                case ast.AnnAssign(ast.Name(field)), ast.Expr(ast.Constant(str(text))):
                    found.setdefault(definition.name, {})[field] = inspect.cleandoc(text)
    return found


class Documented(BaseModel):
    """The docstring under a field describes it in OpenAPI.

    Validators are built and docstrings read on first use. Pydantic would do both on import, which for all the
    API's schemas takes a third of the time from launch to first prediction.
    """

    model_config = ConfigDict(defer_build=True)

    @classmethod
    def descriptions(cls) -> dict[str, str]:
        bases = [base for base in reversed(cls.__mro__) if issubclass(base, Documented)]
        return {k: v for base in bases for k, v in _docstrings(base.__module__).get(base.__name__, {}).items()}

    @classmethod
    def __get_pydantic_json_schema__(cls, core_schema: CoreSchema, handler: GetJsonSchemaHandler) -> Json:
        schema = handler(core_schema)
        properties = handler.resolve_ref_schema(schema)["properties"]
        for field, description in cls.descriptions().items():
            if field in cls.model_fields:
                properties[cls.model_fields[field].alias or field]["description"] = description
        return schema


class Schema(Documented):
    """Immutable and closed to unknown fields."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _name_unknown_fields(cls, given: object) -> object:
        if isinstance(given, dict) and not given.keys() <= cls.model_fields.keys():
            name = next(str(key) for key in given if key not in cls.model_fields)
            message = f"Unknown field {quote(name)}. {suggestion(name, cls.model_fields)}"
            raise PydanticCustomError("unknown_field", "{message}", {"message": message})
        return given
