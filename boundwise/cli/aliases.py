"""The commands that move an alias through its gate, and show where it has been."""

# ruff: noqa: PLC0415

from typing import Annotated

import typer
from typer import Option

from boundwise._tables import without_none
from boundwise.cli import arguments
from boundwise.cli.options import AsJson, Limit, Model, Url, Version, client_command
from boundwise.cli.session import connected, emit, first_items

commands = typer.Typer()
_command = client_command(commands)

Alias = Annotated[str, Option(help="The alias.")]
Force = Annotated[bool, Option("--force", help="Move it even if that may break callers.")]
Reason = Annotated[str | None, Option(help="Why, for the history.")]


@_command
def promote(
    model: Model,
    version: Version,
    alias: Alias = "production",
    max_error: Annotated[float | None, Option(help="The most that a classifier's error may be certified at.")] = None,
    max_half_width: Annotated[float | None, Option(help="The same for a regressor's interval.")] = None,
    max_cost: Annotated[float | None, Option(help="The same for the mean cost of a row.")] = None,
    max_class_error: Annotated[
        list[str] | None, Option(metavar="CLASS=LIMIT", help="The same for the error on one class. Repeatable.")
    ] = None,
    max_segment_error: Annotated[float | None, Option(help="The same for the error in every segment.")] = None,
    delta: Annotated[float | None, Option(help="The chance that a bound is wrong.", show_default="0.05")] = None,
    expected_version: Annotated[int | None, Option(help="Move the alias only if it points here now.")] = None,
    require_better: Annotated[
        bool, Option("--require-better", help="Move it only to a challenger that has won on live rows.")
    ] = False,
    allow_estimate: Annotated[
        bool, Option("--allow-estimate", help="Accept a certificate that is an estimate, or was refuted.")
    ] = False,
    force: Force = False,
    reason: Reason = None,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Point an alias at a version if its certificate meets the limits, and else exit with 1."""
    from boundwise.cli import display

    conditions = without_none(
        max_error=max_error,
        max_half_width=max_half_width,
        max_cost=max_cost,
        max_class_error=arguments.amounts(max_class_error, "--max-class-error") or None,
        max_segment_error=max_segment_error,
        delta=delta,
        expected_version=expected_version,
        require_better=require_better or None,
        allow_estimate=allow_estimate or None,
        force=force or None,
        reason=reason,
    )
    with connected(url) as client:
        number = int(version) if version.isdecimal() else client.version(model, version).version
        emit(client.set_alias(model, alias, number, **conditions), as_json, display.alias)


@_command
def rollback(
    model: Model,
    alias: Alias = "production",
    force: Force = False,
    reason: Reason = None,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Point an alias at the version that it had before. Each time goes one step further back."""
    from boundwise.cli import display

    conditions = without_none(force=force or None, reason=reason or None)
    with connected(url) as client:
        emit(client.rollback(model, alias, **conditions), as_json, display.alias)


@_command
def history(
    model: Model, alias: Alias = "production", limit: Limit = 50, url: Url = None, as_json: AsJson = False
) -> None:
    """Show where an alias has pointed, when and why."""
    from boundwise.cli import display

    with connected(url) as client:
        emit(first_items(client.alias_history(model, alias), limit), as_json, display.history)
