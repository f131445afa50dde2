"""The commands that test stored versions."""

# ruff: noqa: PLC0415

from typing import Annotated

import typer
from typer import Argument, Option

from boundwise._tables import without_none
from boundwise.cli import arguments, session
from boundwise.cli.options import AsJson, ChosenVersion, Data, Model, NoWait, Read, RepeatedRows, Url, client_command
from boundwise.cli.session import connected

commands = typer.Typer()
_command = client_command(commands)


@_command
def evaluate(
    model: Model,
    data: Data,
    version: ChosenVersion = None,
    importances: Annotated[bool, Option("--importances", help="Add how much it relies on each column.")] = False,
    delta: Annotated[float | None, Option(help="The chance that the bound is wrong.", show_default="its own")] = None,
    repeated_rows: RepeatedRows = None,
    read: Read = None,
    no_wait: NoWait = False,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Score and certify a version on other rows."""
    from boundwise.cli import display

    options = arguments.read_options(read)
    with connected(url) as client:
        dataset = session.dataset_for(client, model, version, data, options)
        request = {"model": model, "dataset": dataset, "importances": importances}
        request |= without_none(version=version, delta=delta, repeated_rows=repeated_rows)
        session.run_job(client, "evaluation", request, no_wait, as_json, display.evaluation)


@_command
def compare(
    model: Model,
    first: Annotated[str, Argument(help="A number, an alias or latest.")] = "production",
    second: Annotated[str, Argument(help="The same.")] = "latest",
    against: Annotated[str | None, Option(metavar="MODEL", help="The second's model, if it is another.")] = None,
    data: Annotated[
        str | None, Option(help="A file to upload, or a stored dataset.", show_default="their common holdout")
    ] = None,
    target: Annotated[str | None, Option(help="Which target to compare, if they share several.")] = None,
    repeated_rows: RepeatedRows = None,
    read: Read = None,
    no_wait: NoWait = False,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Test whether one version is better than another."""
    from boundwise.cli import display

    options = arguments.read_options(read)
    if options and data is None:
        raise typer.BadParameter("It is about the file given as --data.", param_hint="--read")
    with connected(url) as client:
        versions = client.version(model, first), client.version(against or model, second)
        models = [{"model": version.model, "version": version.version} for version in versions]
        if models[0] == models[1]:
            session.stop(f"Both are version {versions[0].version} of {model}. Name two versions.")
        dataset = data and session.dataset(client, data, options)
        request = without_none(models=models, dataset=dataset, target=target, repeated_rows=repeated_rows)
        session.run_job(client, "comparison", request, no_wait, as_json, display.comparison)
