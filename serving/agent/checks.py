"""The answer checks, for any thread and for the event loop."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

from ...core.progress import notice
from ...core.records import Interaction, Verdict
from ...core.settings.root import Settings
from ...data.checks.checker import Checker
from ...data.checks.verdicts import unknown
from ..worker import cause_of

_AT_ONCE = 4
"""So that one answer's slow code does not hold up the others."""


class Checks:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._threads = ThreadPoolExecutor(_AT_ONCE, "checks")
        self._own, self._checkers = threading.local(), ExitStack()

    def verdict(self, interaction: Interaction) -> Verdict:
        return self._threads.submit(self._check, interaction).result()

    async def check(self, interaction: Interaction) -> Verdict:
        return await asyncio.wrap_future(self._threads.submit(self._check, interaction))

    def close(self) -> None:
        self._threads.shutdown(cancel_futures=True)
        self._checkers.close()

    def _check(self, interaction: Interaction) -> Verdict:
        if not hasattr(self._own, "checker"):
            checker = Checker(self._settings.checks, self._settings.fields)
            self._own.checker = self._checkers.enter_context(checker)
        try:
            # As in evaluation: evidence from earlier claims would quote other users' questions.
            return self._own.checker.check(interaction, evaluation=True)
        except Exception as error:  # A user's own check may raise, and the answer must still be given.
            notice(f"An answer could not be checked: {cause_of(error)}")
            return unknown("check_failed", f"The checks failed with {type(error).__name__}.")
