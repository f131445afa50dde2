"""The command that trains a version."""

# ruff: noqa: PLC0415

from typing import Annotated

import typer
from typer import Option

from boundwise._tables import without_none
from boundwise.cli import arguments, session
from boundwise.cli.options import AsJson, Data, Description, NoWait, Read, RepeatedRows, Tags, Url, client_command
from boundwise.cli.session import connected

commands = typer.Typer()
_command = client_command(commands)


@_command
def train(
    data: Data,
    target: Annotated[str | None, Option(help="The column to predict.")] = None,
    model: Annotated[str | None, Option(help="The model's name.", show_default="the target's")] = None,
    algorithm: Annotated[str | None, Option(help="An algorithm's name.", show_default="auto")] = None,
    settings: Annotated[
        list[str] | None, Option("--set", metavar="NAME=VALUE", help="A setting of the algorithm. Repeatable.")
    ] = None,
    grid: Annotated[
        list[str] | None,
        Option(
            metavar="NAME=A,B,C", help="Values to try for a setting, or a step such as preprocessing.pca. Repeatable."
        ),
    ] = None,
    time_budget: Annotated[
        float | None, Option(metavar="SECONDS", help="Search for this long, and keep the best so far.")
    ] = None,
    ignore: Annotated[list[str] | None, Option(metavar="COLUMN", help="A column to leave out. Repeatable.")] = None,
    group: Annotated[str | None, Option(metavar="COLUMN", help="Keep rows that share this on one side.")] = None,
    time: Annotated[str | None, Option(metavar="COLUMN", help="Test on the rows that are latest by this.")] = None,
    keep_time: Annotated[bool, Option("--keep-time", help="With --time: learn from that column too.")] = False,
    weight: Annotated[str | None, Option(metavar="COLUMN", help="A column of row weights, for the fit.")] = None,
    target_transform: Annotated[
        str | None, Option(metavar="log|log1p", help="Learn the target's logarithm, and answer in its units.")
    ] = None,
    calibration: Annotated[
        str | None, Option(metavar="sigmoid|isotonic", help="Fit the probabilities to out-of-fold predictions.")
    ] = None,
    target_encoding: Annotated[
        str | None, Option(metavar="auto|all|none", help="Replace categories by their effect on the target.")
    ] = None,
    max_categories: Annotated[int | None, Option(metavar="N", help="How many categories to tell apart.")] = None,
    cost: Annotated[
        list[str] | None, Option(metavar="TRUE:PREDICTED=AMOUNT", help="What an answer costs. Repeatable.")
    ] = None,
    positive_class: Annotated[str | None, Option(help="Of two classes, the one of interest.")] = None,
    recall: Annotated[float | None, Option(help="Certify a threshold that finds this share of that class.")] = None,
    precision: Annotated[float | None, Option(help="Certify a threshold whose alarms are right this often.")] = None,
    segment: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="A column for whose values to give bounds. Repeatable.")
    ] = None,
    repeated_rows: RepeatedRows = None,
    description: Description = None,
    tag: Tags = None,
    recipe: Annotated[
        str | None, Option(metavar="JSON|FILE", help="Any other fields of the recipe. The options above prevail.")
    ] = None,
    read: Read = None,
    no_wait: NoWait = False,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Train a model's next version, and show how wrong it can be."""
    from boundwise.cli import display

    request, options = arguments.recipe(recipe), arguments.read_options(read)
    chosen = arguments.with_settings(algorithm or request.get("algorithm"), settings)
    given = {
        "target": target,
        "algorithm": chosen,
        "grid": arguments.grid(grid),
        "ignore": ignore,
        "group": group,
        "time": time,
        "keep_time": keep_time,
        "weight": weight,
        "target_transform": target_transform,
        "calibration": calibration,
        "costs": arguments.costs(cost),
        "positive_class": positive_class,
        "threshold": without_none(recall=recall, precision=precision),
        "segments": segment,
        "description": description,
        "tags": arguments.tags(tag),
        "repeated_rows": repeated_rows,
    }
    request |= {field: value for field, value in given.items() if value}
    request |= arguments.within(request, "search", time_budget=time_budget)
    request |= arguments.within(
        request, "preprocessing", target_encoding=target_encoding, max_categories=max_categories
    )
    request["model"] = model or arguments.model_name(request.get("target"))
    with connected(url) as client:
        request["dataset"] = session.dataset(client, data, options)
        session.run_job(client, "training", request, no_wait, as_json, display.version)
