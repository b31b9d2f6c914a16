"""Charges a running cycle as it goes, and stops it where it can go on from."""

import _thread
import signal
import threading
import time
from collections.abc import Callable, Generator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from sqlalchemy.exc import SQLAlchemyError

from ...core.files import read_records, write_records
from ...core.hashing import digest
from ...core.records import Reply, Task
from ..workspace import Workspace
from .budget import Budget, Idle, pause_in_force

REPLIES = "replies"
"""The workspace's folder of answers that were paid for, and are not yet in a verified phase."""
_CALLS_AT_ONCE = 256
_BEAT_SECONDS = 2.0
_RUNNING_COSTS = ("hours", "cost")


class Meter:
    def __init__(self, workspace: Workspace, *, heeds_pause: bool, resumable: bool = True) -> None:
        self._workspace, self._heeds_pause, self._resumable = workspace, heeds_pause, resumable
        self.budget = Budget(workspace.store, workspace.settings.schedule)
        self._charged_until = time.monotonic()
        self._parts_used: set[Path] = set()

    def require(self, *also: str) -> None:
        """Stop if the schedule is paused, or the day's time, money or one of `also` is used up."""
        if self._heeds_pause and (pause := pause_in_force(self._workspace.store)):
            raise Idle(f"the schedule is paused until `verdigris schedule resume`. {pause.reason}")
        self.budget.require(*_RUNNING_COSTS, *also)

    @contextmanager
    def running(self) -> Generator[None]:
        """Time is charged every few seconds, so that a run that is killed has paid for it."""
        self._workspace.meter, self._charged_until = self, time.monotonic()
        try:
            with _every_beat(self._charge_time):
                yield
        finally:
            self._workspace.meter = None
            with suppress(SQLAlchemyError):  # It must not hide why the run ended.
                self._charge_time()

    def ask(
        self, answer: Callable[[Sequence[Task]], list[Reply]], tasks: Sequence[Task], *request: object
    ) -> list[Reply]:
        """Under a limit, in parts that are kept: a phase that costs more than a day allows still ends."""
        workspace, limits = self._workspace, self.budget.limits
        if {limits.calls, limits.tokens, limits.hours, limits.cost} == {None}:
            return self._paid(answer, tasks)
        if not self._resumable:
            self.require("calls", "tokens")
            if limits.calls is not None and self.budget.today().calls + len(tasks) > limits.calls:
                raise Idle(f"today's budget of calls has no room for {len(tasks):,} more.")
            return self._paid(answer, tasks)
        key = digest(tasks, request, workspace.decoding, workspace.settings.seed)[:32]
        replies: list[Reply] = []
        while (done := len(replies)) < len(tasks):
            part = workspace.root / REPLIES / f"{key}-{done}.jsonl"
            if not part.exists():
                self.require("calls", "tokens")
                left = _CALLS_AT_ONCE if limits.calls is None else limits.calls - self.budget.today().calls
                write_records(part, self._paid(answer, tasks[done : done + min(left, _CALLS_AT_ONCE)]))
            replies += read_records(part, Reply)
            self._parts_used.add(part)
        return replies

    def drop_replies(self) -> None:
        """Those that this run has used. The others wait for a later phase, or for another field's cycle."""
        while self._parts_used:
            self._parts_used.pop().unlink(missing_ok=True)
        with suppress(OSError):
            (self._workspace.root / REPLIES).rmdir()

    @contextmanager
    def stopping_after(self, checkpoint: Path) -> Generator[None]:
        """Training asks no one, so it is interrupted: just after a save, which makes sure of progress."""
        if threading.current_thread() is not threading.main_thread():  # No other takes signals.
            yield
            return
        stop: Idle | None = None
        last_save = _saved_at(checkpoint)

        def look() -> None:
            nonlocal stop, last_save
            if (saved := _saved_at(checkpoint)) not in (None, last_save):
                last_save = saved
                try:
                    self.require()
                except Idle as reason:
                    stop = reason
                    _thread.interrupt_main(signal.SIGUSR1)

        def interrupt(*_: object) -> None:
            if stop and checkpoint.exists():  # It is gone once the adapter is whole.
                raise stop

        earlier = signal.signal(signal.SIGUSR1, interrupt)
        try:
            with _every_beat(look):
                yield
        finally:
            signal.signal(signal.SIGUSR1, earlier)

    def _paid(self, answer: Callable[[Sequence[Task]], list[Reply]], tasks: Sequence[Task]) -> list[Reply]:
        """What is known is charged beforehand, so a kill saves nothing."""
        chat = self._workspace.model.chat
        self.budget.charge(calls=len(tasks), tokens=sum(len(chat.prompt(task)) for task in tasks))
        replies = answer(tasks)
        self.budget.charge(tokens=sum(len(reply.token_logprobs) for reply in replies))
        return replies

    def _charge_time(self) -> None:
        now = time.monotonic()
        self.budget.charge(hours=(now - self._charged_until) / 3600)
        self._charged_until = now


def _saved_at(checkpoint: Path) -> int | None:
    try:
        return checkpoint.stat().st_mtime_ns
    except FileNotFoundError:
        return None


@contextmanager
def _every_beat(work: Callable[[], None]) -> Generator[None]:
    ended = threading.Event()

    def beat() -> None:
        while not ended.wait(_BEAT_SECONDS):
            with suppress(SQLAlchemyError):  # The next beat makes up for it.
                work()

    thread = threading.Thread(target=beat, daemon=True)
    thread.start()
    try:
        yield
    finally:
        ended.set()
        thread.join()
