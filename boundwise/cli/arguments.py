"""Reads `name=value` arguments and recipes."""

import json
import math
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import typer

from boundwise._progress import printable
from boundwise._tables import without_none


def _refuse(option: str, message: str) -> typer.BadParameter:
    return typer.BadParameter(printable(message), param_hint=option)


def _pairs(arguments: Iterable[str] | None, option: str) -> Iterator[tuple[str, str]]:
    for argument in arguments or ():
        name, equals, text = argument.partition("=")
        if not (name and equals):
            raise _refuse(option, f"{argument!r} is not of the form name=value.")
        yield name, text


def _value(text: str) -> Any:
    """JSON if it is that, and else the text."""
    try:
        return json.loads(text, parse_constant=str)
    except ValueError:
        return text


def fields(arguments: Iterable[str] | None, option: str) -> dict[str, Any]:
    """The `name=value` arguments as a request's fields. `option` names them in an error."""
    return {name: _value(text) for name, text in _pairs(arguments, option)}


def amounts(arguments: Iterable[str] | None, option: str) -> dict[str, float]:
    """The `name=number` arguments. A name may itself hold `=`, as the class `<=50K` does."""
    found = {}
    for argument in arguments or ():
        name, _, text = argument.rpartition("=")
        try:
            amount = float(text)
        except ValueError:
            amount = math.nan
        if not (name and math.isfinite(amount)):
            raise _refuse(option, f"{argument!r} is not of the form name=number.")
        found[name] = amount
    return found


def costs(arguments: Iterable[str] | None) -> dict[str, dict[str, float]]:
    """A recipe's costs, from `fraud:ok=20`."""
    table: dict[str, dict[str, float]] = {}
    for pair, amount in amounts(arguments, "--cost").items():
        if pair.count(":") != 1:
            raise _refuse(
                "--cost", f"{pair!r} is not of the form TRUE:PREDICTED. For a class with a colon, use --recipe."
            )
        true, predicted = pair.split(":")
        table.setdefault(true, {})[predicted] = amount
    return table


def tags(arguments: Iterable[str] | None) -> dict[str, str]:
    """A version's tags. Values stay text, and a name alone has an empty one."""
    return {name: value for name, _, value in (argument.partition("=") for argument in arguments or ())}


def read_options(arguments: Iterable[str] | None) -> dict[str, Any]:
    """An upload's options. A name may repeat, as it may in a query."""
    options: dict[str, list[str]] = {}
    for name, text in _pairs(arguments, "--read"):
        options.setdefault(name, []).append(text)
    if reserved := options.keys() & {"name", "self", "table"}:
        raise _refuse("--read", f"{min(reserved)!r} is not a way to read a file.")
    return options


def grid(arguments: Iterable[str] | None) -> dict[str, list[Any]]:
    """The values to try for each setting, from `C=0.1,1,10`, `kernel=rbf,linear` or `hidden=[8],[8,8]`."""
    values = {}
    for name, text in _pairs(arguments, "--grid"):
        as_json = _value(f"[{text}]")
        values[name] = as_json if isinstance(as_json, list) else [_value(word) for word in text.split(",")]
    return values


def recipe(given: str | None) -> dict[str, Any]:
    """A JSON object, typed in place or in a file."""
    if given is None:
        return {}
    try:
        document = json.loads(given if given.lstrip().startswith("{") else Path(given).read_bytes())
    except OSError as error:
        raise _refuse("--recipe", f"{given!r} is neither a JSON object nor a file: {error.strerror}.") from None
    except ValueError as error:
        raise _refuse("--recipe", f"It is not valid JSON: {error}.") from None
    if not isinstance(document, dict):
        raise _refuse("--recipe", "It must be a JSON object.")
    return document


def within(request: dict[str, Any], field: str, **options: object) -> dict[str, Any]:
    """One of a recipe's objects, under its name, with the options that were given. Empty if none was."""
    if not (given := without_none(**options)):
        return {}
    if not isinstance(written := request.get(field) or {}, dict):
        raise _refuse("--recipe", f"Its {field} must be a JSON object.")
    return {field: written | given}


def with_settings(algorithm: Any, arguments: Iterable[str] | None) -> Any:
    """A recipe's algorithm, which is a name or an object, with `--set` applied."""
    if not (settings := fields(arguments, "--set")):
        return algorithm
    if algorithm is None:
        raise _refuse("--set", "Name the --algorithm that these settings are for.")
    return {**(algorithm if isinstance(algorithm, dict) else {"name": algorithm}), **settings}


def model_name(target: object) -> str:
    """The target's name, made valid."""
    name = re.sub(r"[^A-Za-z0-9._-]+", "-", target).strip("._-")[:128] if isinstance(target, str) else ""
    if not name:
        raise _refuse("--model", "Give the --target to predict, or name the model if the target cannot name it.")
    return name
