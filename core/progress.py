"""Progress bars and notices. Both go to standard error, which leaves standard output to results."""

from collections.abc import Callable, Generator
from contextlib import contextmanager

from rich.console import Console

Advance = Callable[[int], None]

stderr = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


def notice(message: str) -> None:
    stderr.print(message)


@contextmanager
def progress_bar(description: str, total: int | None = None) -> Generator[Advance]:
    """Yield a function that adds finished units. Nothing is drawn unless a terminal is watching."""
    if not stderr.is_terminal:
        yield lambda _: None
        return
    from rich.progress import MofNCompleteColumn, Progress, TimeElapsedColumn

    columns = (*Progress.get_default_columns(), MofNCompleteColumn(), TimeElapsedColumn())
    with Progress(
        *columns, console=stderr, transient=True, refresh_per_second=2, redirect_stdout=False
    ) as bar:
        task = bar.add_task(description, total=total)
        yield lambda units: bar.advance(task, units)
