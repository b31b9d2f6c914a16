"""What came of each routed question. It is written behind the reply, so no user waits for the database."""

import asyncio
from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from sqlalchemy import insert

from ...core.database import writing
from ...core.records import Interaction
from ...core.store import Store
from ...core.tables.routing import contestants, routed_calls
from ..calibration.label_queue import enqueue
from ..calibration.labels import Answer
from ..worker import Worker
from .evidence import Evidence
from .replies import Account

ARBITER = "arbiter"
_MOST_WAITING = 10_000
_GROUP = 500


@dataclass(frozen=True, slots=True)
class Entry:
    id: str
    account: Account
    checkable: bool
    transfers: Mapping[str, float | None] = field(default_factory=dict[str, float | None])
    """For each specialist that answered, if the question fanned out."""
    verified: Interaction | None = None
    undecided: Sequence[Interaction] = ()


class Ledger:
    def __init__(self, store: Store, evidence: Evidence) -> None:
        self._store, self._evidence, self._worker = store, evidence, Worker("ledger")
        self._waiting, self._flushing = deque[Entry](), asyncio.Lock()

    def add(self, entry: Entry) -> None:
        if len(self._waiting) < _MOST_WAITING:
            self._waiting.append(entry)

    async def flush(self) -> None:
        """Entries that the database refuses wait for the next try."""
        async with self._flushing:
            await self._drain()

    async def _drain(self) -> None:
        while group := [self._waiting.popleft() for _ in range(min(len(self._waiting), _GROUP))]:
            try:
                await self._worker.run(self._write, group)
            except Exception:
                self._waiting.extendleft(reversed(group))
                raise
            for entry in group:
                if entry.verified:
                    verified = entry.verified.model_copy(update={"origin": f"gateway {entry.id}"})
                    await self._evidence.remember(verified, list(entry.transfers))

    def _write(self, group: Sequence[Entry]) -> None:
        now, stored = self._store.clock(), {"field", "path", "verdict", "action", "confidence"}
        calls = [
            entry.account.model_dump(include=stored) | {"interaction": entry.id, "checkable": entry.checkable}
            for entry in group
        ]
        rivals = [
            {"interaction": entry.id, "time": now, "field": field, "verdict": entry.account.verdict}
            | {"transfer": transfer}
            for entry in group
            for field, transfer in entry.transfers.items()
        ]
        open_cases = [Answer(interaction=each, call=e.id, time=now) for e in group for each in e.undecided]
        with writing(self._store.engine) as connection:
            connection.execute(insert(routed_calls), calls)
            if rivals:
                connection.execute(insert(contestants), rivals)
            enqueue(connection, open_cases, ARBITER)
