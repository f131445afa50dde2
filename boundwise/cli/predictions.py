"""The command that predicts a file."""

# ruff: noqa: PLC0415

from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from boundwise._tables import without_none
from boundwise.cli import session
from boundwise.cli.options import AsJson, ChosenVersion, Url, client_command
from boundwise.cli.session import connected, source, tell_warnings

commands = typer.Typer()
_command = client_command(commands)


@_command
def predict(
    given_arguments: Annotated[
        list[str],
        Argument(
            metavar="[MODEL] FILE",
            help="The model's name, unless --export is given; then a table in any format, an image or a folder of "
            "them, or - for piped CSV.",
        ),
    ],
    version: ChosenVersion = None,
    export: Annotated[
        Path | None, Option(dir_okay=False, help="Predict here with this exported version, and ask no server.")
    ] = None,
    probabilities: Annotated[bool, Option("--probabilities", help="Add each class's probability.")] = False,
    coverage: Annotated[
        float | None, Option(help="Add intervals or sets that hold the truth for this share of rows.")
    ] = None,
    intervals: Annotated[
        str | None, Option(metavar="adaptive", help="With --coverage: make intervals narrow where the model is sure.")
    ] = None,
    sets: Annotated[
        str | None, Option(metavar="per_class", help="With --coverage: cover that share of each class's rows.")
    ] = None,
    max_error: Annotated[
        float | None, Option(help="Add `confident`, which flags rows of which at most this share is wrong.")
    ] = None,
    reasons: Annotated[
        int | None, Option(metavar="N", help="Add the N columns that moved each prediction most. Needs an admin key.")
    ] = None,
    with_inputs: Annotated[bool, Option("--with-inputs", help="Put the file's own columns first.")] = False,
    output: Annotated[
        Path | None, Option("--output", "-o", dir_okay=False, help="Write here.", show_default="standard output")
    ] = None,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Predict each row of a file, and write the answers as CSV."""
    from boundwise.cli import prediction_tables

    options = without_none(
        probabilities=probabilities,
        coverage=coverage,
        intervals=intervals,
        sets=sets,
        max_error=max_error,
        reasons=reasons,
    )
    with ExitStack() as stack:
        match given_arguments:
            case [model, file] if export is None:
                client = stack.enter_context(connected(url))
                table = stack.enter_context(
                    prediction_tables.predict_file(client, model, version, source(Path(file)), with_inputs, options)
                )
            case [file] if export is not None and version is None:
                stack.enter_context(session.reporting_errors())
                table = prediction_tables.predict_with_export(export, source(Path(file)), with_inputs, options)
            case _:
                raise typer.BadParameter("Give MODEL FILE, or else --export PATH FILE with no model or version.")
        tell_warnings(table.warnings)
        prediction_tables.write(table, output, as_json)
