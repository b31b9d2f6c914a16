"""The answers whose truth has been asked for."""

from collections.abc import Iterable, Sequence
from typing import Any

from sqlalchemy import Connection, and_, func, or_, select, update

from ...core.database import batches, upsert
from ...core.hashing import digest
from ...core.store import Store
from ...core.tables.calibration import label_requests as requests
from ...core.tables.calibration import labels
from ...core.tables.cycles import cycles
from ...core.tables.live import rollouts
from .labels import Answer

GATE, CANARY = "gate", "canary"


def ticket(id: str) -> str:
    """What a labeller sees in place of an id. It tells no side, and no spreadsheet takes it for a number."""
    return f"q{digest('ticket', id)[:15]}"


def enqueue(
    connection: Connection,
    answers: Sequence[Answer],
    waiter: str | None,
    cycle: int | None = None,
    until: float | None = None,
) -> None:
    """With no waiter, it only makes their tickets known. A gate or canary takes a request over."""
    claim = {"waiter": waiter, "cycle": cycle, "until": until}
    rows = {
        (id := answer.interaction.id): claim
        | {"id": id, "interaction": answer.call, "ticket": ticket(id), "answer": answer.model_dump_json()}
        for answer in answers
    }
    if rows:
        free = None if waiter in (GATE, CANARY) else requests.c.waiter.is_(None)
        insert = upsert(connection, requests)
        connection.execute(
            insert.on_conflict_do_update(index_elements=["id"], set_=claim, where=free), list(rows.values())
        )


def withdraw(connection: Connection, waiter: str, cycle: int) -> None:
    """The tickets stay known, so a file that is filled in late still imports."""
    theirs = (requests.c.waiter == waiter, requests.c.cycle == cycle)
    connection.execute(update(requests).where(*theirs).values(waiter=None))


class LabelQueue:
    def __init__(self, store: Store) -> None:
        self._store = store

    def waiting(self, most: int | None = None) -> list[Answer]:
        """A gate's first, which are few. Then a canary's in the order of request, as it needs them."""
        waiter = requests.c.waiter
        order = (waiter != GATE, waiter != CANARY, requests.c.number)
        return self._answers(self._waiting(select(requests.c.answer)).order_by(*order).limit(most))

    def counts(self) -> dict[str, int]:
        """By who waits."""
        query = self._waiting(select(requests.c.waiter, func.count().label("count")))
        return {row["waiter"]: row["count"] for row in self._store.rows(query.group_by(requests.c.waiter))}

    def find(self, names: Iterable[str]) -> dict[str, Answer]:
        """By ticket or id, whichever was given."""
        found: dict[str, Answer] = {}
        for batch in batches(names):
            named = or_(requests.c.ticket.in_([name.lower() for name in batch]), requests.c.id.in_(batch))
            answers = {a.interaction.id: a for a in self._answers(select(requests.c.answer).where(named))}
            tickets = {ticket(id): answer for id, answer in answers.items()}
            found |= {name: a for name in batch if (a := answers.get(name) or tickets.get(name.lower()))}
        return found

    def _waiting(self, query: Any) -> Any:
        latest = select(func.max(cycles.c.number)).group_by(cycles.c.field)
        live = select(rollouts.c.cycle).where(rollouts.c.active.is_not(None))
        waiter, cycle = requests.c.waiter, requests.c.cycle
        return query.where(
            waiter.is_not(None),
            or_(
                and_(waiter == GATE, cycle.in_(latest)),
                and_(waiter == CANARY, cycle.in_(live), requests.c.until > self._store.clock()),
                waiter.not_in([GATE, CANARY]),
            ),
            ~select(labels.c.id).where(labels.c.id == requests.c.id).exists(),
        )

    def _answers(self, query: Any) -> list[Answer]:
        return [Answer.model_validate_json(row["answer"]) for row in self._store.rows(query)]
