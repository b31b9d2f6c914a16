"""Storing calls in groups. A database that is down delays the records, and never the users."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice

from sqlalchemy.exc import DataError, IntegrityError

from ..core.live import Served
from ..core.progress import notice
from ..core.traffic import Traffic
from .agent.report import Report, store_answers
from .metrics import Metrics
from .worker import Worker, cause_of

_PATIENCE_SECONDS = 2.0
_RETRY_SECONDS = 0.5
_GROUP = 500
_BYTES_AROUND_TEXT = 2000
_FAULTS_OF_A_RECORD = (ValueError, DataError, IntegrityError)


@dataclass(slots=True)
class _Unstored:
    arrival: float
    keep: bool
    settled: asyncio.Event = field(default_factory=asyncio.Event)
    size: int = 0
    report: Report | None = None


class Recorder:
    def __init__(self, traffic: Traffic, gateway: str, buffer_bytes: float, metrics: Metrics) -> None:
        self._traffic, self._gateway, self._room, self._metrics = traffic, gateway, buffer_bytes, metrics
        self._unstored: dict[str, _Unstored] = {}
        self._waiting: dict[str, Served] = {}
        self._has_work = asyncio.Event()
        self._worker = Worker("recorder")
        self._outage: str | None = None
        self._lost, self._has_skipped = 0, False
        metrics.waiting_records.set_function(lambda: len(self._waiting))

    @property
    def problem(self) -> str | None:
        lost = f", and {self._lost:,} did not fit and are lost" if self._lost else ""
        return self._outage and (
            f"The database takes no calls ({self._outage}): {len(self._waiting):,} wait in memory{lost}."
        )

    def stored_until(self, now: float) -> float:
        return min([now, *(each.arrival for each in self._unstored.values())])

    def expect(self, id: str, arrival: float, *, keep: bool = True) -> None:
        """A promise to `add` or `lose` this call, however it ends. Without `keep`, `add` drops it."""
        self._unstored[id] = _Unstored(arrival, keep)

    def add(self, call: Served, request_bytes: int, report: Report | None = None) -> None:
        id = call.interaction.id
        if not self._unstored[id].keep:
            self._skip(id)
            return
        size = request_bytes + len(call.interaction.response) + _BYTES_AROUND_TEXT
        if size > self._room and self._waiting:
            self._lost += 1
            self.lose(id)
            return
        self._room -= size
        self._unstored[id].size, self._unstored[id].report, self._waiting[id] = size, report, call
        self._has_work.set()

    def lose(self, id: str) -> None:
        self._metrics.lost_records.inc()
        self._settle(id)

    async def is_settled(self, id: str) -> bool:
        """Waits a little for the call to be stored, unless the database is known to be down."""
        if (unstored := self._unstored.get(id)) and not self._outage:
            with suppress(TimeoutError):
                async with asyncio.timeout(_PATIENCE_SECONDS):
                    await unstored.settled.wait()
        return id not in self._unstored

    async def run(self) -> None:
        loop = asyncio.get_running_loop()
        while await self._has_work.wait():
            group = list(islice(self._waiting.values(), _GROUP))
            alarm = loop.call_later(_PATIENCE_SECONDS, self._note_outage, "it is locked or slow")
            try:
                refused = await self._worker.run(self._write, group)
            except Exception as error:
                alarm.cancel()
                self._note_outage(cause_of(error))
                await asyncio.sleep(_RETRY_SECONDS)
                continue
            alarm.cancel()
            if self._outage:
                notice(f"The database takes calls again. {self._lost:,} were lost.")
            self._outage, self._lost = None, 0
            self._metrics.lost_records.inc(refused)
            for call in group:
                self._settle(call.interaction.id)
            if not self._waiting:
                self._has_work.clear()

    async def flush(self, seconds: float) -> None:
        try:
            async with asyncio.timeout(seconds):
                while self._unstored:
                    await next(iter(self._unstored.values())).settled.wait()
        except TimeoutError:
            notice(f"{len(self._unstored):,} calls could not be stored, and are lost.")

    def _skip(self, id: str) -> None:
        if not self._has_skipped:  # Some clients send it unasked, and the operator would wait for data.
            self._has_skipped = True
            notice(
                "A client sends store: false, so its calls are not kept and nothing is learnt from them. "
                "To keep them, turn serve.store_opt_out off."
            )
        self._metrics.opted_out.inc()
        self._settle(id)

    def _note_outage(self, cause: str) -> None:
        earlier, self._outage = self._outage, cause
        if not earlier:
            notice(str(self.problem))

    def _settle(self, id: str) -> None:
        self._waiting.pop(id, None)
        unstored = self._unstored.pop(id)
        self._room += unstored.size
        unstored.settled.set()

    def _write(self, group: Sequence[Served]) -> int:
        """Returns how many can never be stored."""
        try:
            reports = (self._unstored[call.interaction.id].report for call in group)
            store_answers(self._traffic, self._gateway, list(zip(group, reports, strict=True)))
        except _FAULTS_OF_A_RECORD as error:
            if len(group) > 1:
                return sum(self._write([call]) for call in group)
            notice(f"{group[0].interaction.id} cannot be stored ({type(error).__name__}).")
            return 1
        return 0
