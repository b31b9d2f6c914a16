"""A gateway's recurring chores, and which of them fail."""

import asyncio
from collections.abc import Awaitable, Callable

from .worker import cause_of

Chore = Callable[[], Awaitable[None]]


class Upkeep:
    def __init__(self) -> None:
        self._tasks: list[asyncio.Task[None]] = []
        self._troubles: dict[str, str] = {}

    @property
    def problems(self) -> list[str]:
        return [f"{trouble} ({cause})." for trouble, cause in self._troubles.items()]

    def repeat(self, chore: Chore, seconds: float, trouble: str, patience: float | None = None) -> None:
        """`trouble` is listed for as long as the chore raises, or takes longer than `patience`."""

        async def loop() -> None:
            while True:
                await asyncio.sleep(seconds)
                try:
                    async with asyncio.timeout(patience):
                        await chore()
                    self._troubles.pop(trouble, None)
                except Exception as error:
                    self._troubles[trouble] = cause_of(error)

        self._tasks.append(asyncio.create_task(loop()))

    def stop(self) -> None:
        for task in self._tasks:
            task.cancel()
