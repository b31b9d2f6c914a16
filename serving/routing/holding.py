"""Keeping calls back from the store until it is known whether the user saw them."""

from collections.abc import Callable
from contextvars import ContextVar

from ...core.live import Served
from ..agent.report import Report
from ..recorder import Recorder

Amend = Callable[[Served], Served]


class Hold:
    """Takes the calls of every task that has entered it, and of the tasks that those start."""

    def __init__(self) -> None:
        self.calls: dict[str, Served] = {}
        self._waiting: list[Callable[[Amend], None]] = []
        self._amend: Amend | None = None

    def enter(self) -> None:
        _HOLD.set(self)

    def take(self, call: Served, store: Callable[[Amend], None]) -> None:
        self.calls[call.interaction.id] = call
        store(self._amend) if self._amend else self._waiting.append(store)

    def release(self, amend: Amend) -> None:
        """Calls that end later are amended likewise."""
        self._amend = amend
        while self._waiting:
            self._waiting.pop(0)(amend)


_HOLD = ContextVar[Hold | None]("hold", default=None)


class HoldingRecorder(Recorder):
    """A held call stays expected, so no rollout counts a later request before it."""

    def add(self, call: Served, request_bytes: int, report: Report | None = None) -> None:
        add = super().add

        def store(amend: Amend) -> None:
            # Failed tries would be copies of a copy, which forgetting the reply does not reach.
            amended = amend(call)
            is_unseen = report and amended.copy_of != call.copy_of
            kept = report.model_copy(update={"failed": ()}) if report and is_unseen else report
            add(amended, request_bytes, kept)

        hold.take(call, store) if (hold := _HOLD.get()) else add(call, request_bytes, report)

    async def is_settled(self, id: str) -> bool:
        return _HOLD.get() is None and await super().is_settled(id)
