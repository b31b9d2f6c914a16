"""What came of each routed question. It is written behind the reply, so no user waits for the database."""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import compress

from sqlalchemy import Connection, insert

from ...core.database import batches, writing
from ...core.records import Interaction, Question
from ...core.store import Store
from ...core.tables.routing import contestants, routed_calls
from ...core.traffic import stored_ids
from ..calibration.label_queue import enqueue
from ..calibration.labels import Answer
from ..recorder import Recorder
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


def comes_with_truth(question: Question) -> bool:
    """A schema would confirm only an answer's form."""
    return question.reference is not None or bool(question.tests)


class Ledger:
    """An entry is written after its call and only if that is stored: not deleted, and not opted out."""

    def __init__(self, store: Store, recorder: Recorder, evidence: Evidence) -> None:
        self._store, self._recorder, self._evidence = store, recorder, evidence
        self._waiting, self._flushing, self._worker = list[Entry](), asyncio.Lock(), Worker("ledger")

    def add(self, entry: Entry) -> None:
        if len(self._waiting) < _MOST_WAITING:
            self._waiting.append(entry)

    async def flush(self) -> None:
        """Entries wait for the next try while their calls do, or if the database refuses them."""
        async with self._flushing:
            for group in batches(self._waiting[:], _GROUP):
                settled = await asyncio.gather(*(self._recorder.is_settled(entry.id) for entry in group))
                if due := {entry.id: entry for entry in compress(group, settled)}:
                    written = await self._worker.run(self._write, due)
                    self._waiting = [entry for entry in self._waiting if entry.id not in due]
                    for entry in written:
                        if entry.verified:
                            await self._evidence.remember(entry.verified, list(entry.transfers), entry.id)

    def _write(self, due: Mapping[str, Entry]) -> list[Entry]:
        with writing(self._store.engine) as connection:
            stored = stored_ids(connection, due)
            if group := [entry for id, entry in due.items() if id in stored]:
                self._insert(connection, group)
        return group

    def _insert(self, connection: Connection, group: Sequence[Entry]) -> None:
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
        connection.execute(insert(routed_calls), calls)
        if rivals:
            connection.execute(insert(contestants), rivals)
        enqueue(connection, open_cases, ARBITER)
