"""Blocking work, kept off the event loop."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar, TypeVarTuple

from ..core.errors import VerdigrisError
from ..core.progress import printable

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")


class Worker:
    """A thread for one kind of work, so that a write that waits for a lock holds up no other kind."""

    def __init__(self, name: str) -> None:
        self._thread = ThreadPoolExecutor(1, name)

    async def run(self, work: Callable[[*Arguments], T], *arguments: *Arguments) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._thread, work, *arguments)


def cause_of(error: Exception) -> str:
    """One printable line. A database error's later lines can quote users' text."""
    cause = getattr(error, "orig", None) or error
    line = printable(str(cause).partition("\n")[0][:600])
    return line if isinstance(error, VerdigrisError) else f"{type(cause).__name__}: {line}".rstrip(": ")
