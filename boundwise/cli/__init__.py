"""The `boundwise` command.

Each command imports `display`, the client and the service as it runs, so that no other waits for them to load.
"""

import os
from typing import Annotated

import typer

import boundwise
from boundwise.cli import aliases, bounds, datasets, jobs, monitoring, predictions, server, studies, training, versions

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
app.add_typer(server.commands)
app.add_typer(datasets.commands)
app.add_typer(training.commands)
app.add_typer(predictions.commands)
app.add_typer(studies.commands)
app.add_typer(versions.commands)
app.add_typer(aliases.commands)
app.add_typer(monitoring.commands)
app.add_typer(jobs.commands)
app.add_typer(bounds.commands)


def _show_version(asked: bool) -> None:
    if asked:
        typer.echo(f"boundwise {boundwise.__version__}")
        raise typer.Exit


@app.callback()
def _main(
    version: Annotated[
        bool, typer.Option("--version", help="Show the version and exit.", callback=_show_version, is_eager=True)
    ] = False,
) -> None:
    """Classical machine learning over HTTP, in which every model says how wrong it can be."""
    # Kubernetes gives this variable the address of a Service named boundwise, which says nothing of where to listen.
    if os.environ.get("BOUNDWISE_PORT", "").startswith(("tcp://", "udp://", "sctp://")):
        del os.environ["BOUNDWISE_PORT"]
