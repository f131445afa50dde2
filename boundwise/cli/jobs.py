"""The command that lists, follows and cancels jobs."""

# ruff: noqa: PLC0415

from typing import Annotated

import typer
from typer import Argument, Option

from boundwise.cli import session
from boundwise.cli.options import AsJson, Limit, Url, client_command
from boundwise.cli.session import connected, emit, first_items

commands = typer.Typer()
_command = client_command(commands)


@_command
def jobs(
    job: Annotated[str | None, Argument(help="A job's id, to show that job.")] = None,
    status: Annotated[str | None, Option(help="List only queued, running, succeeded, failed or cancelled.")] = None,
    model: Annotated[str | None, Option(help="List only those that train, use or compare this model.")] = None,
    wait: Annotated[bool, Option("--wait", help="Wait for the job, and exit with 1 unless it succeeds.")] = False,
    cancel: Annotated[bool, Option("--cancel", help="Stop the job, and exit with 1 if it is too late.")] = False,
    limit: Limit = 50,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """List the jobs, or show, follow or cancel one."""
    from boundwise.cli import display

    if (wait and cancel) or ((wait or cancel) and job is None):
        raise typer.BadParameter("Give a job's id with either --wait or --cancel.")
    with connected(url) as client:
        if job is None:
            emit(first_items(client.jobs(status, model=model), limit), as_json, display.jobs)
            return
        if wait:
            session.wait(client, client.job(job), owned=False)
        shown = client.cancel(job) if cancel else client.job(job)
        if cancel and shown.status != "cancelled":
            session.stop(f"Job {shown.id} had already {shown.status}.")
        emit(shown, as_json, display.job)
