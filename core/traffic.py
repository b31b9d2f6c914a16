"""The gateway's stored calls, and the feedback and verdicts that follow them."""

from collections.abc import Iterable, Iterator, Sequence
from enum import IntEnum
from itertools import takewhile
from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, bindparam, delete, func, insert, or_, select, update

from .database import batches, upsert, write_in_turns, writing
from .hashing import digest
from .live import Feedback, GatewayRecord, Logged, Served
from .records import Verdict
from .store import Store
from .tables.live import gateways, interactions

SILENCE_SECONDS = 10.0
"""A gateway that has not reported for this long counts as stopped."""
_OVERDUE_SECONDS = 60.0
_PAGE = 1000
_LOGGED = select(*interactions.c["number", "served", "feedback", "verdict", "changed"])
_HAS_UTILITY = interactions.c.utility.is_not(None)


class Stage(IntEnum):
    """How much of a call its rollout has heard."""

    NEW = 0
    ALARMS = 1
    SETTLED = 2


class Traffic:
    def __init__(self, store: Store) -> None:
        self._store, self._engine, self._clock = store, store.engine, store.clock
        self._insert = upsert(store.engine, interactions).on_conflict_do_nothing(index_elements=["id"])

    def record(self, gateway: str, calls: Sequence[Served]) -> None:
        """Durable when it returns. A call that is stored already is left as it is, so a retry is safe."""
        now = self._clock()
        rows = [
            {
                "id": call.interaction.id,
                "time": call.time,
                "changed": now,
                "gateway": gateway,
                "field": call.interaction.field,
                "model": call.interaction.model,
                "problem": call.interaction.problem and call.interaction.problem[:128],
                "user_hash": call.user and digest(call.user),
                "session_hash": call.interaction.session and digest(call.interaction.session),
                "copy_of": call.copy_of,
                "served": call.model_dump_json(exclude_defaults=True),
                "rollout": call.draw and call.draw.rollout,
                "stage": Stage.NEW,
            }
            for call in calls
        ]
        originals = {call.copy_of for call in calls if call.copy_of}
        with writing(self._engine) if originals else self._engine.begin() as connection:
            connection.execute(self._insert, rows)
            if originals:  # Feedback may have come while a copy was still being answered.
                told = _LOGGED.where(interactions.c.id.in_(originals), interactions.c.feedback.is_not(None))
                for original in map(_logged, connection.execute(told).all()):
                    self._share_truth(connection, original.served.interaction.id, original.feedback)

    def add_feedback(self, id: str, feedback: Feedback) -> bool:
        """Durable when it returns. False if there is no such interaction."""
        with writing(self._engine) as connection:
            self._share_truth(connection, id, feedback)
            return self._amend(connection, id, feedback)

    def add_all(self, feedback: Iterable[tuple[str, Feedback]]) -> None:
        """Many to a transaction, since each waits for the disk. Shadow copies are told nothing."""
        write_in_turns(
            self._engine,
            feedback,
            lambda connection, batch: [self._amend(connection, *each) for each in batch],
        )

    def _share_truth(self, connection: Connection, id: str, feedback: Feedback | None) -> None:
        """What the right answer is, unlike whether this one was right, also judges its unseen copies."""
        if feedback and (shared := Feedback(reference=feedback.reference, tests=feedback.tests)).has_truth:
            for copy in connection.scalars(
                select(interactions.c.id).where(interactions.c.copy_of == id)
            ).all():
                self._amend(connection, copy, shared)

    def _amend(self, connection: Connection, id: str, feedback: Feedback) -> bool:
        found = connection.execute(_LOGGED.where(interactions.c.id == id)).first()
        if found:
            merged = feedback.over(_logged(found).feedback).model_dump_json(exclude_none=True)
            changes = {"feedback": merged, "changed": self._clock(), "verdict": None, "utility": None}
            connection.execute(update(interactions).where(interactions.c.id == id).values(changes))
        return found is not None

    def get(self, id: str) -> Logged | None:
        return next(self.read(interactions.c.id == id), None)

    def read(self, *conditions: ColumnElement[bool]) -> Iterator[Logged]:
        """In the order of storing."""
        return map(_logged, self._store.paged(_LOGGED.where(*conditions), interactions.c.number))

    def last_change(self) -> float | None:
        return self._all(select(func.max(interactions.c.changed)))[0][0]

    def unchecked(self, gateway: str, most: int) -> list[Logged]:
        """This gateway's own, and those of any that has stopped. Then those that another leaves waiting.

        A gateway can live while its checks do not, and one unchecked call holds up a whole rollout.
        """
        columns, others = interactions.c, [each.id for each in self.running() if each.id != gateway]
        query = _LOGGED.where(columns.verdict.is_(None)).order_by(columns.number)
        rows = [*self._all(query.where(columns.gateway.not_in(others)).limit(most))]
        if others and len(rows) < most:
            # As a difference, so that no planner takes the index on `changed`, where nearly all rows are old.
            overdue = self._clock() - columns.changed > _OVERDUE_SECONDS
            rows += self._all(query.where(columns.gateway.in_(others), overdue).limit(most - len(rows)))
        return list(map(_logged, rows))

    def checks_are_overdue(self) -> bool:
        columns = interactions.c
        first = self._all(
            select(columns.changed).where(columns.verdict.is_(None)).order_by(columns.number).limit(1)
        )
        return any(self._clock() - row.changed > _OVERDUE_SECONDS for row in first)

    def set_verdicts(self, judged: Sequence[tuple[Logged, Verdict, float | None]]) -> None:
        """Each with its utility. One that had feedback while it was being checked stays unchecked."""
        unchanged = (interactions.c.id == bindparam("key"), interactions.c.changed == bindparam("seen"))
        rows = [
            {
                "key": logged.served.interaction.id,
                "seen": logged.changed,
                "verdict": verdict.model_dump_json(exclude_defaults=True),
                "utility": utility,
            }
            for logged, verdict, utility in judged
        ]
        with writing(self._engine) as connection:  # Others lock the same rows, in another order.
            connection.execute(update(interactions).where(*unchanged), rows)

    def advance(self, connection: Connection, rollout: int, to: Stage, before: float) -> list[Logged]:
        """Move calls on in the order of request, up to the first that is unchecked or ended too late."""
        columns = interactions.c
        waiting = _LOGGED.where(columns.rollout == rollout, columns.stage == to - 1, columns.time < before)

        def is_ready(call: Logged) -> bool:
            ended = call.served.time + (call.served.latency or 0)
            return call.verdict is not None and (to == Stage.ALARMS or ended < before)

        rows = connection.execute(waiting.order_by(columns.time).limit(_PAGE)).all()
        ready = list(takewhile(is_ready, map(_logged, rows)))
        if ready:
            moved = columns.number.in_([row.number for row in rows[: len(ready)]])
            connection.execute(update(interactions).where(moved).values(stage=to))
        return ready

    def fields_in(self, rollout: int) -> list[str]:
        return self._fields(interactions.c.rollout == rollout)

    def fields_judged(self, model: str) -> list[str]:
        """Those in which this version has an answer with a utility."""
        return self._fields(interactions.c.model == model, _HAS_UTILITY)

    def utilities(self, model: str, field: str, ends: int) -> list[tuple[float, float]]:
        """Time and utility, oldest first, of this version's first `ends` judged answers and its last."""
        columns = interactions.c
        query = select(columns.time, columns.utility, columns.number).limit(ends)
        query = query.where(columns.model == model, columns.field == field, _HAS_UTILITY)
        first, last = (self._all(query.order_by(order)) for order in (columns.time, columns.time.desc()))
        return list({row.number: (row.time, row.utility) for row in (*first, *last[::-1])}.values())

    def _fields(self, *conditions: ColumnElement[bool]) -> list[str]:
        """One look at an index for each. DISTINCT would read every call."""
        column, fields = interactions.c.field, list[str]()
        first = select(column).where(*conditions).order_by(column).limit(1)
        while found := self._all(first.where(column > fields[-1]) if fields else first):
            fields.append(found[0].field)
        return fields

    def report(self, gateway: GatewayRecord) -> None:
        """A gateway's heartbeat. The last row stays, as the sign that this store has live traffic."""
        with self._engine.begin() as connection:
            long_gone = gateways.c.seen < gateway.seen - 10 * SILENCE_SECONDS
            connection.execute(delete(gateways).where(or_(gateways.c.id == gateway.id, long_gone)))
            connection.execute(insert(gateways).values(gateway.model_dump()))

    def gateways(self) -> list[GatewayRecord]:
        return [
            GatewayRecord.model_validate(row, from_attributes=True) for row in self._all(select(gateways))
        ]

    def running(self) -> list[GatewayRecord]:
        return [each for each in self.gateways() if each.seen > self._clock() - SILENCE_SECONDS]

    def stored_until(self) -> float:
        """No request that arrived before this time is still on its way to the store."""
        return min([self._clock(), *(each.stored_until for each in self.running())])

    def _all(self, query: Any) -> Sequence[Row[Any]]:
        with self._engine.connect() as connection:
            return connection.execute(query).all()


def calls_of(
    *, user: str | None = None, session: str | None = None, id: str | None = None, before: float | None = None
) -> list[ColumnElement[bool]]:
    """A condition for each that is given."""
    columns = interactions.c
    conditions = (
        (user, lambda: columns.user_hash == digest(user)),
        (session, lambda: columns.session_hash == digest(session)),
        (id, lambda: or_(columns.id == id, columns.copy_of.in_([id, shadow_id(id or "")]))),
        (before, lambda: columns.time < before),
    )
    return [condition() for given, condition in conditions if given is not None]


def stored_ids(connection: Connection, ids: Iterable[str]) -> set[str]:
    """Those that are there. Ask under `writing` before storing a copy: one of a deleted call would stay."""
    column = interactions.c.id
    return {
        id for batch in batches(ids) for id in connection.scalars(select(column).where(column.in_(batch)))
    }


def shadow_id(id: str) -> str:
    """Of GREEN's unseen answer to the request that has this id."""
    return f"{id}-shadow"


def _logged(row: Row[Any]) -> Logged:
    return Logged(
        served=Served.model_validate_json(row.served),
        feedback=row.feedback and Feedback.model_validate_json(row.feedback),
        verdict=row.verdict and Verdict.model_validate_json(row.verdict),
        changed=row.changed,
    )
