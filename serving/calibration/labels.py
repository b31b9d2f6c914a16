"""Whether answers were right, and when that became known."""

from collections.abc import Container, Iterable, Iterator, Sequence
from statistics import fmean
from typing import Any

from sqlalchemy import ColumnElement, case, delete, func, select

from ...core.database import batches, upsert, writing
from ...core.hashing import digest
from ...core.records import Interaction, Question, Record, Text, Verdict
from ...core.store import Store
from ...core.tables.calibration import labels
from ...data.pairs.sides import answer_of, flat, prompt_key, short_hash

_DAY = 86_400
_RATE_DAYS = 7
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


def content_of(question: Question, answer: Text) -> str:
    return short_hash(prompt_key(question).hex(), flat(answer)).hex()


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

    def by_content(self, wanted: Container[str]) -> dict[str, bool]:
        """Of two labels for the same words, the later stands."""
        return {content: correct for content, correct in self._by(labels.c.content) if content in wanted}

    def starting(self, prefix: str) -> dict[str, bool]:
        return dict(self._by(labels.c.id, labels.c.id.startswith(prefix)))

    def drop_copies(self, ids: Iterable[str]) -> None:
        for batch in batches(ids):
            with writing(self._store.engine) as connection:
                connection.execute(delete(labels).where(labels.c.id.in_(batch), ~labels.c.by_hand))

    def _by(self, key: ColumnElement[str], *conditions: ColumnElement[bool]) -> Iterator[tuple[str, bool]]:
        query = select(key, labels.c.correct).where(labels.c.correct.is_not(None), *conditions)
        with self._store.engine.connect() as connection:
            rows = connection.execute(query.order_by(labels.c.time).execution_options(yield_per=10_000))
            yield from ((row[0], row[1]) for row in rows)

    def exist(self) -> bool:
        return bool(self._store.rows(select(labels.c.id).limit(1)))

    def stamp(self) -> str:
        """Changes when a label comes, changes or is deleted."""
        tally = select(labels.c.correct, func.count(), func.max(labels.c.time)).group_by(labels.c.correct)
        return digest(sorted(map(str, self._store.rows(tally))))

    def rate(self) -> dict[str, Any]:
        """Over the last week, or the days since the first label if that is less."""
        now, verified = self._store.clock(), labels.c.correct.is_not(None)
        since = now - _RATE_DAYS * _DAY
        is_recent = labels.c.time > since
        tally = select(func.count(), func.min(labels.c.time), func.count().filter(is_recent)).where(verified)
        delays = select(labels.c.delay).where(verified, is_recent, labels.c.delay.is_not(None))
        with self._store.engine.connect() as connection:
            total, first, recent = connection.execute(tally).one()
            timed = connection.scalar(delays.with_only_columns(func.count())) or 0
            middle = delays.order_by(labels.c.delay).offset(max(timed - 1, 0) // 2).limit(2 - timed % 2)
            medians = connection.scalars(middle).all()
        return {
            "labels": total,
            "per_day": recent / max((now - max(first or since, since)) / _DAY, 1.0),
            "median_delay_hours": fmean(medians) / 3600 if medians else None,
        }
