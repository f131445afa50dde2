"""The command that lists and solves bounds."""

# ruff: noqa: PLC0415

from typing import Annotated

import typer
from typer import Argument

from boundwise.cli import arguments, session
from boundwise.cli.options import AsJson, Url, client_command
from boundwise.cli.session import connected, emit

commands = typer.Typer()
_command = client_command(commands)


@_command
def bound(
    name: Annotated[str | None, Argument(help="A bound's name. Without it, the bounds are listed.")] = None,
    fields: Annotated[
        list[str] | None, Argument(help="What is known, as in h_size=973 epsilon=0.1. Without it, the bound is shown.")
    ] = None,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Solve a learning-theory bound for what you leave out."""
    from boundwise.cli import display

    known = arguments.fields(fields, "FIELDS")
    with connected(url) as client:
        if name is not None and known:
            emit(client.bound(name, **known), as_json, display.solution)
            return
        bounds = {listed.name: listed for listed in client.request("GET", "/v1/bounds", limit=1000)["items"]}
        if name is None:
            emit(list(bounds.values()), as_json, display.bounds)
        elif name in bounds:
            emit(bounds[name], as_json, display.bound)
        else:
            session.stop(f"There is no bound {name!r}. `boundwise bound` lists them.")
