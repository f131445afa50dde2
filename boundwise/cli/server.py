"""The commands that run the service. Each imports it as it starts, so that the other commands start fast."""

# ruff: noqa: PLC0415

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NoReturn

import typer

from boundwise._tables import without_none

if TYPE_CHECKING:
    from service.settings import Settings

commands = typer.Typer()

DataDir = Annotated[
    Path | None,
    typer.Option(help="Where the database is kept.", envvar="BOUNDWISE_DATA_DIR", show_default="./boundwise-data"),
]


def _fail(message: str) -> NoReturn:
    typer.echo(f"boundwise: {message}", err=True)
    raise typer.Exit(1)


@contextmanager
def _configured(data_dir: Path | None, processes: int | None = None) -> Iterator["Settings"]:
    """Gives the settings, and reports what goes wrong in one line."""
    from pydantic import ValidationError

    from algorithms.errors import InputError
    from service.errors import ServiceError
    from service.settings import Settings

    try:
        settings = Settings(**without_none(data_dir=data_dir, processes=processes))
    except ValidationError as error:
        _fail("; ".join(f"BOUNDWISE_{str(fault['loc'][0]).upper()}: {fault['msg']}" for fault in error.errors()))
    try:
        yield settings
    except (InputError, ServiceError, OSError) as error:
        _fail(str(error))


@commands.command()
def serve(
    host: Annotated[str, typer.Option(help="The address to listen on.", envvar="BOUNDWISE_HOST")] = "127.0.0.1",
    port: Annotated[int, typer.Option(help="The port.", envvar="BOUNDWISE_PORT", min=0, max=65535)] = 8000,
    data_dir: DataDir = None,
    demo: Annotated[
        bool,
        typer.Option("--demo", help="Load the penguins sample and train on it.", envvar="BOUNDWISE_DEMO"),
    ] = False,
    no_worker: Annotated[
        bool,
        typer.Option("--no-worker", help="Leave jobs to `boundwise worker`.", envvar="BOUNDWISE_NO_WORKER"),
    ] = False,
    no_auth: Annotated[
        bool,
        typer.Option("--no-auth", help="Listen beyond loopback, open to all.", envvar="BOUNDWISE_NO_AUTH"),
    ] = False,
    processes: Annotated[
        int, typer.Option(help="How many processes serve the port. One a core is enough.", envvar="BOUNDWISE_PROCESSES")
    ] = 1,
) -> None:
    """Run the API and a worker. The database is created or migrated first."""
    with suppress(KeyboardInterrupt), _configured(data_dir, processes) as settings:
        from service.startup import long_lived

        with long_lived():
            if processes == 1:
                from service.server import serve as run
            else:
                from service.processes import serve as run

        run(settings, host, port, with_worker=not no_worker, with_demo=demo, exposed=no_auth)


@commands.command()
def worker(data_dir: DataDir = None) -> None:
    """Run a worker alone, beside `boundwise serve --no-worker`."""
    with suppress(KeyboardInterrupt), _configured(data_dir) as settings:
        from service.startup import long_lived

        with long_lived():
            from service import server

        server.work(settings)


@commands.command()
def migrate(data_dir: DataDir = None) -> None:
    """Create the database, or bring it to this release's schema."""
    with _configured(data_dir) as settings:
        from service.resources import open_database

        with open_database(settings) as database:
            typer.echo(f"{database.location} is up to date.")


@commands.command()
def backup(
    file: Annotated[Path, typer.Argument(help="Where to write the backup.")],
    data_dir: DataDir = None,
    replace: Annotated[bool, typer.Option("--replace", help="Overwrite FILE if it exists.")] = False,
) -> None:
    """Copy all datasets, models and jobs into one file. The server may be running."""
    with _configured(data_dir) as settings:
        from service.store import backups

        typer.echo(f"Wrote {backups.back_up(settings, file, replace=replace)} to {file}.")


@commands.command()
def restore(
    file: Annotated[Path, typer.Argument(help="A file that `boundwise backup` wrote.")],
    data_dir: DataDir = None,
    replace: Annotated[bool, typer.Option("--replace", help="Destroy what the data directory holds now.")] = False,
) -> None:
    """Fill a data directory from a backup. Stop its servers and workers first."""
    with _configured(data_dir) as settings:
        from service.store import backups

        typer.echo(f"Restored {backups.restore(settings, file, replace=replace)} to {settings.data_dir}.")
