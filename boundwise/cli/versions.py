"""The commands that list, show, describe, export and import versions."""

# ruff: noqa: PLC0415

from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer
from typer import Argument, Option

from boundwise._errors import ApiError
from boundwise.cli import arguments
from boundwise.cli.options import AsJson, Description, Limit, Model, Tags, Url, Version, client_command
from boundwise.cli.session import connected, emit, first_items, source, tell_refutations

if TYPE_CHECKING:
    from boundwise._client import Client

_SHOWN_REFUTATIONS = 3

commands = typer.Typer()
_command = client_command(commands)


def _warn_if_refuted(client: "Client", model: str, version: int) -> None:
    try:
        tell_refutations(islice(client.refutations(model, version), _SHOWN_REFUTATIONS))
    except ApiError as error:
        if error.status != 404:  # an older server has no such route
            raise


@_command
def models(
    model: Annotated[str | None, Argument(help="A model, to list its versions.")] = None,
    version: Annotated[str | None, Argument(help="A number, an alias or latest, to show that version.")] = None,
    limit: Limit = 50,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """List the models or one's versions, or show a version."""
    from boundwise.cli import display

    with connected(url) as client:
        if model is None:
            emit(first_items(client.models(), limit), as_json, display.models)
        elif version is None:
            listed = first_items(client.versions(model), limit)
            emit(listed, as_json, lambda listed: display.versions(listed, client.model(model).aliases))
        else:
            shown = client.version(model, version)
            emit(shown, as_json, display.version)
            if shown.certificate is not None:
                _warn_if_refuted(client, model, shown.version)


@_command
def describe(
    model: Model,
    version: Version,
    description: Description = None,
    tag: Tags = None,
    untag: Annotated[list[str] | None, Option(metavar="NAME", help="A tag to remove. Repeatable.")] = None,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Change a version's description and tags."""
    from boundwise.cli import display

    if description is None and not (tag or untag):
        raise typer.BadParameter("Give --description, --tag or --untag. `boundwise models` shows a version.")
    notes: dict[str, Any] = {"tags": dict.fromkeys(untag or ()) | arguments.tags(tag)}
    if description is not None:
        notes["description"] = description or None
    with connected(url) as client:
        emit(client.describe(model, version, **notes), as_json, display.version_heading)


@_command
def export(
    model: Model,
    version: Version,
    output: Annotated[
        Path | None, Option("--output", "-o", dir_okay=False, help="Write here.", show_default="MODEL-NUMBER.FORMAT")
    ] = None,
    file_format: Annotated[
        Literal["npz", "onnx"] | None,
        Option(
            "--format",
            help="npz to import or to predict from, or onnx for ONNX Runtime.",
            show_default="onnx if the output ends in .onnx, or else npz",
        ),
    ] = None,
    url: Url = None,
) -> None:
    """Save a version as one file, to import or to run elsewhere, and print its path."""
    from boundwise.cli import display

    with connected(url) as client:
        number = int(client.version(model, version).version)
        path = output or f"{model}-{number}.{file_format or 'npz'}"
        display.line(str(client.export_version(model, number, path, format=file_format)))


@client_command(commands, "import")
def import_(
    model: Annotated[str, Argument(help="The model's name here.")],
    file: Annotated[Path, Argument(help="An exported version, or - for standard input.")],
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Store an exported file as a model's next version."""
    from boundwise.cli import display

    with connected(url) as client:
        emit(client.import_version(model, source(file)), as_json, display.version)
