"""The commands that watch a deployed model."""

# ruff: noqa: PLC0415

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from boundwise._errors import ApiError
from boundwise.cli import arguments, session
from boundwise.cli.options import AsJson, ChosenVersion, Data, Model, Read, Url, client_command
from boundwise.cli.session import connected, emit, source, tell, tell_warnings

if TYPE_CHECKING:
    from boundwise._client import Client

commands = typer.Typer()
_command = client_command(commands)


def _change_settings(client: "Client", model: str, changes: dict[str, Any]) -> None:
    """The route replaces all the settings, and a command line names only those to change."""
    try:
        settings = {name: value for name, value in client.monitor(model).items() if name not in ("model", "created_at")}
    except ApiError as error:
        if error.code != "no_monitor":
            raise
        settings = {}
    shown = client.set_monitor(model, **settings | changes)
    ids = f"from {shown.id_column!r}" if shown.id_column else "generated"
    tell(f"The monitor is on. Rows are kept for {shown.retention_days:g} days, and their ids are {ids}.")


@_command
def monitor(
    model: Model,
    on: Annotated[bool, Option("--on", help="Start logging predictions.")] = False,
    settings: Annotated[
        list[str] | None,
        Option(
            "--set",
            metavar="NAME=VALUE",
            help="Start it or change it, as in id_column=order or challenger=2. Repeatable.",
        ),
    ] = None,
    off: Annotated[bool, Option("--off", help="Stop, and remove the logged rows and labels.")] = False,
    store: Annotated[
        str | None, Option(metavar="NAME", help="Store the labelled rows as a dataset of this name.")
    ] = None,
    check: Annotated[bool, Option("--check", help="Exit with 1 if the certificate is refuted.")] = False,
    version: ChosenVersion = None,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Show whether live rows refute a model's certificate, or switch its monitor on or off."""
    from boundwise.cli import display

    changes = arguments.fields(settings, "--set")
    if bool(on or changes) + off + (store is not None) > 1:
        raise typer.BadParameter("Give only one of --on or --set, --off, and --store.")
    if "model" in changes or "self" in changes:
        raise typer.BadParameter("That is not one of a monitor's settings.", param_hint="--set")
    with connected(url) as client:
        if off:
            client.delete_monitor(model)
            tell("The monitor is off, and its log is being removed.")
        elif store is not None:
            stored = session.wait(
                client, session.submit(client, "log_dataset", {"model": model, "name": store}), owned=True
            )
            tell_warnings(stored.warnings)
            emit(client.dataset(stored.dataset), as_json, display.dataset)
        else:
            if on or changes:
                _change_settings(client, model, changes)
            emit(status := client.monitor_status(model, version), as_json, display.monitor_status)
            if check and status.status == "refuted":
                raise typer.Exit(session.FAILED)


@_command
def label(
    model: Model,
    file: Annotated[Path, Argument(help="A CSV with the columns id and label, or - for standard input.")],
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Tell a model's monitor the truth about rows that it predicted."""
    from boundwise.cli import display

    with connected(url) as client:
        emit(client.label(model, source(file)), as_json, display.label_receipt)


@_command
def drift(
    model: Model,
    data: Data,
    version: ChosenVersion = None,
    read: Read = None,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Name the columns in which a table differs from a version's training rows."""
    from boundwise.cli import display

    options = arguments.read_options(read)
    with connected(url) as client:
        dataset = session.dataset_for(client, model, version, data, options)
        request = {"model": model, "version": version, "dataset": dataset}
        session.run_job(client, "drift", request, no_wait=False, as_json=as_json, show=display.drift)
