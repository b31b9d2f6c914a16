"""Progress bars and notices. Both go to standard error, which leaves standard output to results."""

import os
import time
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from rich.console import Console

T = TypeVar("T")
Advance = Callable[[int], None]

# Of several training processes, the first speaks for all.
_QUIET = os.environ.get("LOCAL_RANK", "0") != "0"
stderr = Console(stderr=True, quiet=_QUIET, markup=False, highlight=False, emoji=False, soft_wrap=True)
_SECONDS_BETWEEN_NOTICES = 30


def notice(message: str) -> None:
    stderr.print(printable(message))


def printable(text: str) -> str:
    """Logs may hold escape sequences, which a terminal would obey."""
    return "".join(letter if letter.isprintable() or letter == "\n" else " " for letter in text)


@contextmanager
def progress_bar(
    description: str, total: int | None = None, clock: Callable[[], float] = time.monotonic
) -> Generator[Advance]:
    """Yield a function that adds finished units. A log file gets a plain line now and then, and no bar."""
    if not stderr.is_terminal:
        yield _plain_progress(description, total, clock)
        return
    from rich.progress import MofNCompleteColumn, Progress, TimeElapsedColumn

    columns = (*Progress.get_default_columns(), MofNCompleteColumn(), TimeElapsedColumn())
    with Progress(
        *columns, console=stderr, transient=True, refresh_per_second=2, redirect_stdout=False
    ) as bar:
        task = bar.add_task(description, total=total)
        yield lambda units: bar.advance(task, units)


def _plain_progress(description: str, total: int | None, clock: Callable[[], float]) -> Advance:
    began = told = clock()
    done = 0

    def advance(units: int) -> None:
        nonlocal done, told
        done += units
        if (now := clock()) - told >= _SECONDS_BETWEEN_NOTICES:
            told = now
            notice(f"{description}: {done:,}{f' of {total:,}' if total else ''} ({now - began:,.0f} s)")

    return advance


def counted(items: Iterable[T], description: str) -> Iterator[T]:
    with progress_bar(description) as advance:
        for item in items:
            yield item
            advance(1)
