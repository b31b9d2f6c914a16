"""Whether answers were right, and when that became known."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from statistics import median
from typing import Any, TypeVar

from sqlalchemy import ColumnElement, Connection, Table, case, delete, func, select
from sqlalchemy.dialects import postgresql, sqlite

from ...core.database import writing
from ...core.hashing import digest
from ...core.records import Interaction, Question, Record, Text, Verdict
from ...core.store import Store
from ...core.tables.calibration import labels
from ...data.pairs.sides import answer_of, flat, prompt_key, short_hash

T = TypeVar("T")

_DAY = 86_400
_RATE_DAYS = 7
_AT_ONCE = 2000
_NO_WHOLE_ANSWER = ("cut_off", "no_answer", "hedged", "server_error", "too_long", "check_failed")


class Answer(Record):
    """Something to label. `interaction.id` names it among the labels."""

    interaction: Interaction
    call: str | None = None
    """The stored call that it is, or derives from."""
    time: float | None = None


def is_open(verdict: Verdict) -> bool:
    """A whole answer was given, and no check could judge it."""
    return verdict.status == "unknown" and verdict.kind not in _NO_WHOLE_ANSWER


def is_checkable(question: Question) -> bool:
    return question.reference is not None or bool(question.tests) or question.json_schema is not None


def content_of(question: Question, answer: Text) -> str:
    return short_hash(prompt_key(question).hex(), flat(answer)).hex()


def batches(items: Iterable[T]) -> Iterator[list[T]]:
    """Few enough for one statement."""
    items = iter(items)
    while batch := list(islice(items, _AT_ONCE)):
        yield batch


def upsert(connection: Connection, table: Table) -> postgresql.Insert | sqlite.Insert:
    return (postgresql if connection.dialect.name == "postgresql" else sqlite).insert(table)


class Labels:
    def __init__(self, store: Store) -> None:
        self._store = store

    def save(self, judged: Sequence[tuple[Answer, bool | None]], *, by_hand: bool) -> None:
        """None is "cannot tell", which replaces no label. Nor does a copy replace one given by hand."""
        if not judged:
            return
        now = self._store.clock()
        rows = {
            answer.interaction.id: {
                "id": answer.interaction.id,
                "interaction": answer.call,
                "correct": correct,
                "by_hand": by_hand and correct is not None,
                "content": content_of(answer.interaction, answer_of(answer.interaction)),
                "time": now,
                "delay": None if answer.time is None else max(now - answer.time, 0.0),
            }
            for answer, correct in judged
        }
        with writing(self._store.engine) as connection:
            insert = upsert(connection, labels)
            new = insert.excluded
            differs = new.correct.is_distinct_from(labels.c.correct)
            replaces = case((new.by_hand == labels.c.by_hand, differs), else_=new.by_hand)
            changes = {name: new[name] for name in ("correct", "by_hand", "time", "delay")}
            statement = insert.on_conflict_do_update(
                index_elements=["id"], set_=changes, where=new.correct.is_not(None) & replaces
            )
            connection.execute(statement, list(rows.values()))

    def of(self, ids: Iterable[str]) -> dict[str, bool | None]:
        """Without those that nobody has answered for."""
        query = select(labels.c.id, labels.c.correct)
        return {
            row["id"]: row["correct"]
            for batch in batches(ids)
            for row in self._store.rows(query.where(labels.c.id.in_(batch)))
        }

    def known(self, ids: Iterable[str]) -> dict[str, bool]:
        return {id: correct for id, correct in self.of(ids).items() if correct is not None}

    def by_content(self) -> dict[str, bool]:
        """Of two labels for the same words, the later stands."""
        return self._by(labels.c.content)

    def starting(self, prefix: str) -> dict[str, bool]:
        return self._by(labels.c.id, labels.c.id.startswith(prefix))

    def drop_copies(self, ids: Iterable[str]) -> None:
        for batch in batches(ids):
            with writing(self._store.engine) as connection:
                connection.execute(delete(labels).where(labels.c.id.in_(batch), ~labels.c.by_hand))

    def _by(self, key: ColumnElement[str], *conditions: ColumnElement[bool]) -> dict[str, bool]:
        query = select(key, labels.c.correct).where(labels.c.correct.is_not(None), *conditions)
        with self._store.engine.connect() as connection:
            return {row[0]: row[1] for row in connection.execute(query.order_by(labels.c.time))}

    def exist(self) -> bool:
        return bool(self._store.rows(select(labels.c.id).limit(1)))

    def stamp(self) -> str:
        """Changes when a label comes, changes or is deleted."""
        tally = select(labels.c.correct, func.count(), func.max(labels.c.time)).group_by(labels.c.correct)
        return digest(sorted(map(str, self._store.rows(tally))))

    def rate(self) -> dict[str, Any]:
        """Over the last week, or the days since the first label if that is less."""
        store, verified = self._store, labels.c.correct.is_not(None)
        tally = select(func.count().label("count"), func.min(labels.c.time).label("first"))
        (total,) = store.rows(tally.where(verified))
        since = store.clock() - _RATE_DAYS * _DAY
        with store.engine.connect() as connection:
            recent = connection.scalars(select(labels.c.delay).where(verified, labels.c.time > since)).all()
        days = max((store.clock() - max(total["first"] or since, since)) / _DAY, 1.0)
        delays = [delay for delay in recent if delay is not None]
        return {
            "labels": total["count"],
            "per_day": len(recent) / days,
            "median_delay_hours": median(delays) / 3600 if delays else None,
        }
