"""What the client shows in a terminal: a job's progress bar, and text that is safe to print there."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from boundwise._documents import Job

Watcher = Callable[[Job], object]


def printable(text: object) -> str:
    """The text with its control characters escaped, so that a terminal shows them and does not act on them."""
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in str(text))


@contextmanager
def watching(progress: bool | Watcher) -> Iterator[Watcher | None]:
    """Gives the function to call as a job advances. For `True` it draws a bar, in a terminal or a notebook."""
    if not isinstance(progress, bool) or not progress:
        yield progress or None
        return
    # Rich takes longer to import than the rest of the client, and programs that only predict never need it.
    from rich import console  # noqa: PLC0415
    from rich import progress as bars  # noqa: PLC0415

    screen = console.Console(stderr=True)
    if not (screen.is_interactive or screen.is_jupyter):
        yield None
        return
    stage = bars.TextColumn("{task.description}", markup=False)
    columns = bars.SpinnerColumn(), bars.BarColumn(30), bars.TaskProgressColumn(), bars.TimeElapsedColumn(), stage
    with bars.Progress(*columns, console=screen, transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("", total=1)
        yield lambda job: bar.update(task, completed=job.progress.fraction, description=printable(job.progress.stage))
